"""Checks and times a survey and its report, through the command line.

    ./run python benchmarks/survey.py FOLDER [week|workers|month ...]

The recordings are made in FOLDER, about 4 GB in all, and are kept for the next run.
"""

import contextlib
import csv
import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from specsense_blocks.history.file import writing_history
from specsense_blocks.history.histograms import packed
from specsense_blocks.history.ledger import QUARTER_S, Sheet, Span, Sums, Visit
from specsense_blocks.history.method import Method
from specsense_blocks.history.saving import Saver
from specsense_blocks.outputs.sigmf import new_metadata, write_metadata
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.records import Event, timestamp
from specsense_blocks.settings import load
from specsense_blocks.simulation.scene import Scene

COMMAND = [sys.executable, "-m", "specsense_blocks"]
MONDAY_S = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp())
CENTRE_HZ, RATE_HZ, FILE_S, EVERY_S = 446.05e6, 125e3, 5, 480
SLOTS = [*range(400), *range(660, 1260)]  # the rest are the outage
BUSY_HOUR, DEAF = 17, range(900, 945)  # for those slots, the noise is 6 dB higher
PLAN = "446.00625M:446.09375M:12.5k"
CALIBRATION = '[[points]]\nfreq = "446M"\noffset_db = -82\n'


def traffic(slot: int) -> list[dict]:
    """Channels 1, 5 and 8 stay empty."""
    hour = slot * EVERY_S // 3600 % 24
    fsk, calls = {"kind": "fsk", "symbol_rate": 2400}, 0.6 if hour == BUSY_HOUR else 0.25 if 8 <= hour < 20 else 0.05
    rng, rows = np.random.default_rng(slot), []
    for channel, signal_, snr_db, on_s, duty in (
        (2, fsk, 20, 0.027, 0.11),
        (3, {"kind": "fm"}, 12, 0.8, calls),
        (4, fsk, 3, 0.3, 0.4),
        (6, {"kind": "fm"}, 25, None, 1),
        (7, fsk, 12, 0.01, 0.02),
    ):
        row = {"signal": signal_, "offset": (channel - 4.5) * 12.5e3, "snr_db": snr_db - 6 * (slot in DEAF)}
        if on_s:
            row |= {"on": on_s, "off": on_s / duty - on_s, "start": rng.uniform(0, on_s / duty), "jitter": 0.2}
        rows.append(row | {"snr_bandwidth": 12.5e3})
    return rows


def week_scene(slot: int) -> Scene:
    table = {"rate": RATE_HZ, "duration": FILE_S, "noise_db": -36 + 6 * (slot in DEAF), "seed": slot}
    return load(Scene, table | {"emitters": traffic(slot), "faults": {"dc_i": 0.3, "ripple_db": 1}})


def record(path: Path, scene: Scene, freq_hz: float, start_s: float, repeats: int = 1) -> None:
    if not path.with_suffix(".sigmf-meta").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        data = bytes(sample_format("ci8").encode(scene.samples()))
        with path.with_suffix(".sigmf-data").open("wb") as file:
            file.writelines([data] * repeats)
        write_metadata(
            path.with_suffix(".sigmf-meta"), new_metadata("ci8", scene.rate_hz, freq_hz, round(start_s * 1e9)), []
        )


def record_slot(folder: Path, slot: int) -> None:
    record(
        folder / f"day{slot * EVERY_S // 86400}" / f"{slot:04d}", week_scene(slot), CENTRE_HZ, MONDAY_S + slot * EVERY_S
    )


def measured(*arguments: object, kill_after_s: float | None = None) -> tuple[float, float]:
    """The seconds that a command takes, and the most megabytes that any one of its processes had."""
    began = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak_kb = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for pid in (process.pid, *children):
                peak_kb = max(peak_kb, int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]))
            if kill_after_s and time.perf_counter() - began > kill_after_s:
                kill_after_s = os.kill(int(children[-1]), signal.SIGKILL)
        time.sleep(0.05)
    assert process.returncode == 0, arguments
    return time.perf_counter() - began, peak_kb / 1024


def survey(folder: Path, name: str, *arguments: object, kill_after_s: float | None = None) -> tuple[float, float]:
    (folder / f"{name}.sqlite").unlink(missing_ok=True)
    return measured("survey", *arguments, "-o", folder / f"{name}.html", kill_after_s=kill_after_s)


def contents(history: Path) -> list[str]:
    with contextlib.closing(sqlite3.connect(history)) as database:
        return list(database.iterdump())


def make_week(folder: Path) -> list[object]:
    with ProcessPoolExecutor() as pool:
        list(pool.map(record_slot, [folder / "week"] * len(SLOTS), SLOTS))
    (folder / "calibration.toml").write_text(CALIBRATION)
    return ["--channels", PLAN, "--calibration", folder / "calibration.toml"]


def week(folder: Path) -> None:
    options = [*make_week(folder), "--export", folder / "tables", "--title", "A simulated week of PMR446"]
    seconds, _ = survey(folder, "week", folder / "week", *options)
    again, _ = measured("survey", folder / "week", *options, "-o", folder / "week.html")
    on_s = np.zeros(8)
    for burst in (burst for slot in SLOTS for burst in week_scene(slot).bursts()):
        on_s[int((burst.lower_hz + burst.upper_hz) / 25e3 + 4)] += (burst.stop - burst.start) / RATE_HZ
    print(f"{len(SLOTS)} files in {seconds:.1f} s, and again in {again:.1f} s\n")
    print(f"| Channel | True | Reported | 95% confidence | Busy hour |\n{'|---' * 5}|")
    channels, gaps = (
        list(csv.DictReader((folder / "tables" / f"{n}.csv").read_text().splitlines())) for n in ("channels", "gaps")
    )
    for row, true in zip(channels, on_s / len(SLOTS) / FILE_S, strict=True):
        share, low, high = (f"{float(row[f'occupancy{end}']):.2%}" for end in ("", "_low", "_high"))
        print(f"| {row['channel']} | {true:.2%} | {share} | {low} to {high} | {row['busy_hour']} |")
    found = [[datetime.fromisoformat(gap[end]).timestamp() - MONDAY_S for end in ("start", "stop")] for gap in gaps]
    expected = np.array([SLOTS[:-1], SLOTS[1:]]).T * EVERY_S + [FILE_S, 0]
    print(f"\n{len(found)} gaps of {len(expected)}, wrong by at most {np.abs(found - expected).max():g} s")


def workers(folder: Path) -> None:
    options = make_week(folder)
    emitters = [
        {"signal": {"kind": "fsk", "symbol_rate": "50k"}, "offset": "300k", "on": "20ms", "off": "0.2s", "start": 0.1}
    ]
    scene = load(Scene, {"rate": "2.4M", "duration": 10, "emitters": emitters})
    record(folder / "long" / "a", scene, 868.3e6, MONDAY_S, repeats=50)
    survey(folder, "warm", folder / "week" / "day2", *options)
    print(f"| Input | One worker | Two | Ratio | Peak MB | The same with a worker killed |\n{'|---' * 6}|")
    for label, arguments in (
        ("180 of the week's files", [folder / "week" / "day0", *options]),
        ("All 1,000", [folder / "week", *options]),
        ("One file of 1,200 million samples", [folder / "long"]),
    ):
        (one, _), (two, peak_mb) = (survey(folder, f"by{n}", *arguments, "--workers", n) for n in (1, 2))
        survey(folder, "killed", *arguments, "--workers", 2, kill_after_s=two / 2)
        same = contents(folder / "by1.sqlite") == contents(folder / "by2.sqlite") == contents(folder / "killed.sqlite")
        print(
            f"| {label} | {one:.1f} s | {two:.1f} s | {one / two:.2f} | {peak_mb:.0f} | {'yes' if same else 'NO'} |",
            flush=True,
        )


def month(folder: Path) -> None:
    """The history is written directly, as a sweep of 13 hops with a million events would leave it."""
    path, rng = folder / "month.sqlite", np.random.default_rng(0)
    keys = [(f"{88 + n / 10:.1f}", 88e6 + n * 1e5 - 5e4, 88e6 + n * 1e5 + 5e4) for n in range(200)]
    method, hops = (
        Method("0.1.0", 2.4e6, 0.1, 1e-3, ("ed", "tf"), dwell_s=0.1),
        [tuple(keys[n : n + 16]) for n in range(0, 200, 16)],
    )
    levels = [packed(dict(enumerate(rng.random(40).tolist(), -130 + n % 40))) for n in range(200)]
    lengths, usual = packed(dict(enumerate([1.0] * 12, -90))), rng.random(200) ** 3
    with contextlib.ExitStack() as opened:
        saver = None if path.exists() else Saver(opened.enter_context(writing_history(path)), "roof")
        for quarter in range(30 * 96) if saver else ():
            start_us, sheet = (MONDAY_S + quarter * QUARTER_S) * 10**6, Sheet(method)
            shares = usual * (0.6 - 0.4 * np.cos(quarter / 96 * 2 * np.pi)) * rng.uniform(0.8, 1, 200)
            for key, share, level in zip(keys, shares.tolist(), levels, strict=True):
                sums = Sums(
                    35 * share, 35 - 35 * share, 35, 0, 350, 12, 35, -62 * 35, 35, -70, -210, -420, level, lengths
                )
                sheet.minutes.append((start_us // 60_000_000, key, None, sums))
            sheet.spans.append(Span(start_us, start_us + QUARTER_S * 10**6, keys[0][1], keys[-1][2], ""))
            for n in range(4500):
                at_us, hop = start_us + n * 200_000, hops[n % 13]
                sheet.visits.append(Visit(at_us, at_us + 100_000, hop, bytes(2 * len(hop))))
            for n in range(350):
                facts = {
                    "sample_start": 0,
                    "sample_count": 1,
                    "p_value": 0,
                    "snr_db": 9,
                    "power_dbfs": -50,
                    "ofdm": None,
                }
                edges = dict(zip(("freq_lower_hz", "freq_upper_hz"), keys[n % 200][1:], strict=True))
                when = {"time": timestamp(start_us / 1e6 + 2.5 * n), "duration_s": 0.05}
                sheet.events.append(Event(id=350 * quarter + n, ongoing=False, flags=(), **facts | edges | when))
            with saver.transaction():
                saver.save(sheet, "run")
    measured("report", path, "-o", folder / "month.html")
    seconds, peak_mb = measured("report", path, "-o", folder / "month.html")
    print(
        f"A month of 200 channels ({path.stat().st_size / 1e6:.0f} MB) reports in {seconds:.1f} s, in {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    for check in (week, workers, month):
        if check.__name__ in (sys.argv[2:] or [check.__name__]):
            Path(sys.argv[1]).mkdir(exist_ok=True)
            check(Path(sys.argv[1]))
