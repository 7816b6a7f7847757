"""Scores the defaults on labelled real recordings. docs/scoreboard.md defines each figure.

    SPECSENSE_FIELD=FOLDER ./run python benchmarks/scoreboard.py [--half develop|check] [WORD ...]

FOLDER holds manifest.json and the recordings that it names. Only the documented Python API is used.
"""

import argparse
import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from specsense_blocks import Sensor
from specsense_blocks.arrays import Samples

PFA = 0.01
INTERVAL = 1000  # samples
# The stored type, its zero and its full scale.
FORMATS = {
    "cu8": ("u1", 127.5, 128),
    "ci8": ("i1", 0, 128),
    "ci16_le": ("<i2", 0, 32768),
    "ci16_be": (">i2", 0, 32768),
    "cf32_le": ("<f4", 0, None),
}
# When `count` out of `total` is a fault of one recording.
LIMITS = {
    "found": lambda count, total: count < 0.9 * total,
    "whole": lambda count, total: count < 0.75 * total,
    "false idle": lambda count, total: count > 0.05 * total + 1,
    "false alarms": lambda count, total: count > 2 * PFA * total + 3 * (2 * PFA * total) ** 0.5,
    "listed": lambda count, total: count > 3 * total + 2,
    "misnamed": lambda count, total: count > 0.1 * total,
    "live": lambda count, total: count < 0.99 * total,
    "shifted": lambda count, total: count < total,
    "narrow": lambda count, total: count < total / 2,
    "flat": lambda count, total: count < 0.75 * total,
}

Entry = dict[str, Any]
Ranges = list[tuple[int, int]]
Figures = dict[str, tuple[int, int]]  # each as a count, and what it is out of
States = list[tuple[int, int, str]]


class Listed(NamedTuple):
    start: int
    end: int
    lower_hz: float
    upper_hz: float
    kind: str | None


def load(folder: Path, entry: Entry) -> Samples:
    stored, zero, scale = FORMATS[entry["datatype"]]
    values = np.fromfile(folder / entry["file"], stored, offset=entry.get("header_bytes", 0)).astype(np.float32)
    return ((values[: len(values) // 2 * 2] - zero) / (scale or 1)).view(np.complex64)


def hear(samples: Samples, entry: Entry, skip: int = 0, live: bool = False) -> tuple[States, list[Listed]]:
    """The decisions and the listed signals, in the recording's own sample indices."""
    rate_hz, full_scale = entry["sample_rate"], 0.99 if FORMATS[entry["datatype"]][2] else None
    sensor = Sensor(rate=rate_hz, pfa=PFA, interval=INTERVAL / rate_hz, live=live, full_scale=full_scale)
    chunks = np.array_split(samples[skip:], len(samples) // 8192 + 1 if live else 1)
    states, listed = [], []
    for record in [record for chunk in chunks for record in sensor.process(chunk)] + sensor.flush():
        span = record.sample_start + skip, record.sample_start + record.sample_count + skip
        if record.topic == "decision":
            states += [] if live and "warmup" in record.flags else [(*span, record.state)]
        elif not record.ongoing and not {"spur", "ghost"} & set(record.flags):
            listed.append(Listed(*span, record.freq_lower_hz, record.freq_upper_hz, record.kind))
    return states, listed


def inside(states: States, ranges: Ranges) -> list[str]:
    return [state for start, end, state in states if any(a <= start and end <= b for a, b in ranges)]


def pieces(
    listed: list[Listed], start: int, end: int, peak_hz: float | None, rate_hz: float, idle: Ranges
) -> list[Listed]:
    """The events that make up a signal; none if they span under half of it, or run on through idle time."""
    slack_hz = rate_hz / 160
    hits = [
        event
        for event in listed
        if event.start < end
        and event.end > start
        and (peak_hz is None or event.lower_hz - slack_hz <= peak_hz <= event.upper_hz + slack_hz)
        and sum(max(0, min(event.end, b) - max(event.start, a)) for a, b in idle) < 5 * INTERVAL
    ]
    spanned = hits and min(end, max(hit.end for hit in hits)) - max(start, min(hit.start for hit in hits))
    return hits if hits and spanned >= (end - start) / 2 else []


def judge(entry: Entry, states: States, listed: list[Listed], skip: int = 0) -> Figures:
    signals = [s for s in entry["signals"] if s["end"] - max(skip, s["start"]) >= (s["end"] - s["start"]) / 2]
    found = [
        (s, pieces(listed, max(skip, s["start"]), s["end"], s["peak_hz"], entry["sample_rate"], entry["idle"]))
        for s in signals
    ]
    kinds = [
        (max(hits, key=lambda hit: (hit.end - hit.start) * (hit.upper_hz - hit.lower_hz)).kind, signal["kind"])
        for signal, hits in found
        if hits and signal["kind"]
    ]
    quiet = [] if entry["carriers"] else inside(states, entry["idle"])
    solid = inside(states, [(s["start"], s["end"]) for s in signals if s["solid"]])
    return {
        "found": (sum(bool(hits) for _, hits in found), len(signals)),
        "whole": (sum(0 < len(hits) <= signal["pieces"] for signal, hits in found), len(signals)),
        "false idle": (solid.count("idle"), len(solid)),
        "false alarms": (len(quiet) - quiet.count("idle"), len(quiet)) if len(quiet) >= 8 else (0, 0),
        **{
            f"named {kind}": (kinds.count((kind, kind)), sum(true == kind for _, true in kinds))
            for kind in ("fsk", "ofdm", "ook")
        },
        "misnamed": (sum(said not in (true, None) for said, true in kinds), len(kinds)),
        "listed": (len(listed), len(signals)) if entry["complete"] else (0, 0),
    }


def plant_narrow(samples: Samples, entry: Entry, rng: np.random.Generator) -> tuple[int, int]:
    """A burst of 5,000 samples and 1/25 of the band, 3 dB over the noise there, in each long idle range."""
    samples, rate_hz, length, planted = samples.copy(), entry["sample_rate"], 5 * INTERVAL, []
    for a, b in [(a, b) for a, b in entry["idle"] if b - a >= 3 * length][:4]:
        centre, start = rng.choice([-1, 1]) * rng.uniform(0.08, 0.25), a + (b - a - length) // 2
        band, stretch = abs(np.fft.fftfreq(length) - centre) < 0.02, samples[start : start + length]
        noise_power = np.mean(abs(np.fft.fft(stretch * np.hanning(length))[band]) ** 2) / 0.375
        stretch += np.fft.ifft(band * np.sqrt(2 * noise_power) * np.exp(2j * np.pi * rng.random(length)))
        planted.append((start, start + length, centre * rate_hz))
    listed = hear(samples, entry)[1] if planted else []
    small = [e for e in listed if e.upper_hz - e.lower_hz < rate_hz / 4 and e.end - e.start < 4 * length]
    return sum(bool(pieces(small, *burst, rate_hz, [])) for burst in planted), len(planted)


def plant_flat(samples: Samples, entry: Entry, rng: np.random.Generator) -> tuple[int, int]:
    """More of the receiver's own noise in one idle interval of eight, so much that plain energy clearly shows it."""
    samples, planted = samples.copy(), []
    for a, b in [] if entry["carriers"] else entry["idle"]:
        starts = np.arange(-(-a // INTERVAL), b // INTERVAL) * INTERVAL
        if len(starts) < 40:
            continue
        rows = samples[starts[0] : starts[-1] + INTERVAL].reshape(-1, INTERVAL)
        noise = rows - rows.mean(axis=1, keepdims=True)
        powers = np.mean(abs(noise) ** 2, axis=1)
        level = max(0.63 * powers.mean(), 2 * np.ptp(powers))
        for row in range(4, len(rows), 8):
            other = np.fft.ifft(abs(np.fft.fft(noise[row - 3])) * np.exp(2j * np.pi * rng.random(INTERVAL)))
            rows[row] += other * np.sqrt(level / powers[row - 3])
            planted.append((starts[row], starts[row] + INTERVAL))
    return inside(hear(samples, entry)[0], planted).count("busy") if planted else 0, len(planted)


def score(samples: Samples, entry: Entry) -> dict[str, Figures]:
    """`late` starts inside the first signal. A live sensor may still be warming up when short signals pass."""
    first, rng = next(iter(entry["signals"]), None), np.random.default_rng(1)
    ends_early = first and any(start > first["end"] for start, _ in entry["idle"])
    skip = first["start"] + (first["end"] - first["start"]) // 3 if ends_early else 333
    replayed, heard_live = hear(samples, entry), hear(samples, entry, live=True)
    late, live = judge(entry, *hear(samples, entry, skip), skip), judge(entry, *heard_live)
    counts = [len(hear(samples, entry, dropped)[1]) for dropped in (1, 333, 1000)]
    steady = [abs(count - len(replayed[1])) <= max(1, len(replayed[1]) / 20) for count in counts]
    return {
        "replay": judge(entry, *replayed),
        "same": {"live": (len(set(heard_live[0]) & set(replayed[0])), len(heard_live[0])), "shifted": (sum(steady), 3)},
        "late": {name: late[name] for name in ("found", "whole", "false idle", "false alarms")},
        "live": {name: live[name] for name in ("false idle", "false alarms")},
        "planted": {"narrow": plant_narrow(samples, entry, rng), "flat": plant_flat(samples, entry, rng)},
    }


def halves(manifest: list[Entry]) -> dict[str, list[Entry]]:
    """Every other device, in order of name, is kept for checking. Wi-Fi is needed for development."""
    names = [re.split(r"-\d\d-gfile|_", Path(entry["file"]).name.lower())[0] for entry in manifest]
    kept = set(sorted(set(names))[1::2]) - {"wifi"}
    return {
        half: [entry for entry, name in zip(manifest, names, strict=True) if (name in kept) == checking]
        for half, checking in (("develop", False), ("check", True))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the recordings whose name has one of these")
    parser.add_argument("--half", choices=["develop", "check"])
    arguments, folder = parser.parse_args(), Path(os.environ.get("SPECSENSE_FIELD", "field"))
    if not (folder / "manifest.json").exists():
        parser.error("set SPECSENSE_FIELD to a folder of labelled recordings, with its manifest.json")
    manifest, shares = json.loads((folder / "manifest.json").read_text()), defaultdict(list)
    for entry in halves(manifest).get(arguments.half, manifest):
        if arguments.words and not any(word in entry["file"] for word in arguments.words):
            continue
        for mode, figures in score(load(folder, entry), entry).items():
            figures = {name: figure for name, figure in figures.items() if figure[1]}
            faults = [f"{name} {k}/{n}" for name, (k, n) in figures.items() if name in LIMITS and LIMITS[name](k, n)]
            for name, (count, total) in figures.items():
                shares[f"{mode}: {name}"].append(count / total)
            if mode == "replay":
                shares["replay: recordings right"].append(not faults)
            if faults:
                print(f"{Path(entry['file']).name}, {mode}: {', '.join(faults)}", flush=True)
    for name, values in sorted(shares.items()):
        print(f"{name:26}{np.mean(values):8.3f}  over {len(values)} recordings")


if __name__ == "__main__":
    main()
