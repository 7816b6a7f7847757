"""Proves the stated detection limit, by planting bursts in copies of real noise.

    SPECSENSE_FIELD=FOLDER ./run python benchmarks/limits.py [WORD ...]

It takes each recording's longest idle range, if that is long enough. FOLDER is that of scoreboard.py.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from scoreboard import load

from specsense_blocks import SensorConfig
from specsense_blocks.runtime.planting import prove_limit

LEAST_SAMPLES = 60_000


def main(words: list[str]) -> None:
    folder, errors = Path(os.environ["SPECSENSE_FIELD"]), []
    manifest = json.loads((folder / "manifest.json").read_text())
    print(f"| Recording | Channel | Stated SNR, dB | Measured less stated, dB |\n{'|---' * 4}|")
    for entry in manifest:
        start, stop = max(entry["idle"], key=lambda idle: idle[1] - idle[0], default=(0, 0))
        if stop - start < LEAST_SAMPLES or entry["carriers"] or not all(word in entry["file"] for word in words):
            continue
        noise, rate_hz = load(folder, entry)[start:stop], entry["sample_rate"]
        plans = {"the whole band": None, "a tenth of it": f"{-0.25 * rate_hz}:{0.25 * rate_hz}:{0.1 * rate_hz}"}
        for label, channels in plans.items():
            config = SensorConfig.of(rate=rate_hz, channels=channels)
            if proof := prove_limit(noise, config):
                errors.append(np.subtract(proof.measured_snr_db, proof.stated_snr_db))
                cells = (", ".join(f"{value:+.1f}" for value in row) for row in (proof.stated_snr_db, errors[-1]))
                print(f"| {Path(entry['file']).name} | {label} | {' | '.join(cells)} |", flush=True)
    print(f"\nWithin 1 dB: {np.sum(np.abs(errors) <= 1)} of {np.size(errors)}; the mean is {np.mean(errors):+.2f} dB")


if __name__ == "__main__":
    main(sys.argv[1:])
