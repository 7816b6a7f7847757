"""Whether rtl_433 decodes our extracts of eight devices that were mixed into one band, all sending at once.

    SPECSENSE_FIELD=FOLDER ./run python benchmarks/decoding.py [[FIRST] STOP]    the seeds of the mixtures

Each mixture draws eight devices from the labelled 250 kS/s recordings, and one recording of each that rtl_433 decodes.
A message counts only if all its fields equal the original's, and no more often than the original gives it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy import signal

from specsense_blocks import open_recording
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.waveform import white_noise

DEVICES, UP = 8, 8
LEAD = 1_000_000  # samples
# The band's own noise, in amplitude. Each recording's noise stands about 20 dB above the first, and near the last.
NOISES = (0.01, 0.05, 0.2)


def decoded(path: Path) -> Counter[str]:
    command = ["rtl_433", "-c", "0", "-r", path.name, "-F", "json"]
    lines = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=True).stdout.splitlines()
    return Counter(json.dumps({k: v for k, v in json.loads(line).items() if k != "time"}) for line in lines)


def mix(paths: list[Path], rng: np.random.Generator, noise: float) -> bytes:
    """Each recording keeps its whole band, its level and its noise, and is moved to a channel of its own."""
    parts = []
    for channel, path in enumerate(paths):
        with open_recording(path) as stream:
            samples = stream.read()
        wide = signal.resample_poly(samples - samples.mean(), UP, 1).astype(np.complex64)
        parts.append(wide * oscillator((channel - (DEVICES - 1) / 2) * 0.118, 0, len(wide)))
    band = noise * white_noise(rng, max(map(len, parts)) + 2 * LEAD)
    for part in parts:
        band[(first := LEAD + rng.integers(100_000)) : first + len(part)] += part
    return sample_format("cu8").encode(band / np.abs(band.view(np.float32)).max())


def main() -> None:
    folder, devices = Path(os.environ["SPECSENSE_FIELD"]), defaultdict[str, dict[Path, Counter[str]]](dict)
    for entry in json.loads((folder / "manifest.json").read_text()):
        if entry["file"].endswith("433.92M_250k.cu8") and (messages := decoded(folder / entry["file"])):
            devices[Path(entry["file"]).name.partition("-")[0]][folder / entry["file"]] = messages
    print(f"rtl_433 decodes recordings of {len(devices)} devices\n")
    print("| Mixture | Noise | From the originals | From the mixed file | From the extracts |\n|---|---|---|---|---|")
    totals = np.zeros(3, int)
    for seed in range(*map(int, sys.argv[1:] or ["12"])):
        rng = np.random.default_rng(seed)
        names = rng.choice(sorted(devices), DEVICES, replace=False)
        chosen = [list(devices[name].items())[rng.integers(len(devices[name]))] for name in names]
        original = sum((messages for _, messages in chosen), Counter[str]())
        with tempfile.TemporaryDirectory() as scratch:
            mixed, extracts = Path(scratch) / "mixed_433.92M_2000k.cu8", Path(scratch) / "extracts"
            mixed.write_bytes(mix([path for path, _ in chosen], rng, noise := NOISES[seed % len(NOISES)]))
            options = "--extract", extracts, "--extract-format", "cu8", "--quiet"
            subprocess.run([sys.executable, "-m", "specsense_blocks", "sense", mixed, *options], check=True)
            found = sum(map(decoded, extracts.iterdir()), Counter[str]())
            counts = [original.total(), (decoded(mixed) & original).total(), (found & original).total()]
        lost = [f"{path.name[:20]} {(messages - found).total()}" for path, messages in chosen if messages - found]
        print(f"| {seed} | {noise} |", " | ".join(map(str, counts)), "|", *lost, flush=True)
        totals += counts
    print("| All | |", " | ".join(map(str, totals)), "|")


if __name__ == "__main__":
    main()
