"""`calibrate`."""

import math
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from specsense_blocks.calibration import FORMAT, Gain, Point, format_gain, read_points
from specsense_blocks.cli import display
from specsense_blocks.cli.sense import job_from_flags
from specsense_blocks.errors import CutShort, InputError
from specsense_blocks.jobs.run import Run
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.outputs.destinations import check_destinations, writing
from specsense_blocks.outputs.reference_meter import ReferenceMeter
from specsense_blocks.settings import load, read_text
from specsense_blocks.sources.opening import RADIO_SCHEMES
from specsense_blocks.units import format_hz, from_db

_THERMAL_DBM_HZ = -173.98  # kT at 290 K
_LEAST_RISE = 1.26  # 1 dB, when the noise source comes on; less would magnify any drift of the gain fivefold


def run_calibrate(flags: dict[str, Any]) -> None:
    path, off = flags.pop("output").expanduser(), flags.pop("off")
    tone_dbm, density_dbm, enr_db = known = [flags.pop(key) for key in ("tone_dbm", "noise_dbm_hz", "enr_db")]
    if sum(value is not None for value in known) != 1 or not all(abs(value or 0) < 200 for value in known):
        raise InputError("say what the receiver is fed with: give one of --tone-dbm, --noise-dbm-hz and --enr-db")
    if (tone_dbm is None) == (off is None):
        remedy = "give --off with a recording made with the source off, or the radio again"
        raise InputError(f"the receiver's own noise must be taken off: {remedy}" if not off else "--off is for noise")
    check_destinations([(path, None)])
    if path.exists():
        read_points(path)  # any other file is refused, and left alone
    meter, gain_db = _measure(flags)
    if tone_dbm is not None:
        freq_hz, power = meter.tone()
        level_dbm, how, more = tone_dbm, f"a tone of {tone_dbm:g} dBm", ""
    else:
        freq_hz, with_source = meter.noise()
        if off.startswith(RADIO_SCHEMES):
            print("Switch the noise source off, and press Enter.", file=sys.stderr)
            sys.stdin.readline()
        off_hz, without = _measure(flags | {"source": off})[0].noise()
        if abs(off_hz - freq_hz) > 1e-3 * freq_hz or with_source < _LEAST_RISE * without:
            raise InputError(f"the noise must be over 1 dB higher than in {off}, at the same frequency and gain")
        power, level_dbm = with_source - without, _THERMAL_DBM_HZ + enr_db if density_dbm is None else density_dbm
        how = f"noise of {level_dbm:.1f} dBm/Hz"
        figure_db = 10 * math.log10(without / power * from_db(level_dbm)) - _THERMAL_DBM_HZ
        more = f" The receiver's noise figure is {figure_db:.1f} dB."
    values = {"freq_hz": round(freq_hz, -3), "offset_db": round(level_dbm - 10 * math.log10(power), 2)}
    point = load(Point, values | {"gain_db": gain_db, "note": f"{how}, {datetime.now(UTC):%Y-%m-%d}"}, flags["source"])
    _append(path, point)
    gain = f" with a gain of {format_gain(gain_db)}" if gain_db is not None else ""
    print(display.printable(f"At {format_hz(point.freq_hz)}{gain}, 0 dBFS is {point.offset_db:.1f} dBm.{more}"))
    print(display.printable(f"That is now in {path}; use it with --calibration."))


def _measure(flags: dict[str, Any]) -> tuple[ReferenceMeter, Gain]:
    """The samples take the same path as when they are sensed, so the same gain and scale apply."""
    brief = {"duration": flags["duration"] or "2s", "detectors": "ed", "noise_db": 0, "decisions": "/dev/null"}
    wiring = Wiring(job_from_flags(flags | brief), radio="needed")
    meter = ReferenceMeter(wiring.about.name, wiring.about.full_scale)
    (run := Run(wiring, extra=[meter])).run()
    if run.stopping.is_set():
        raise CutShort("stopped before the measurement was complete")
    return meter, wiring.gain_db


def _append(path: Path, point: Point) -> None:
    """As text, so that the user's comments stay."""
    lines = ["", "[[points]]", f'freq = "{format_hz(point.freq_hz, digits=12)}"']
    if point.gain_db is not None:
        gain = format_gain(point.gain_db)
        lines.append(f'gain_db = "{gain}"' if isinstance(point.gain_db, dict) else f"gain_db = {gain}")
    lines += [f"offset_db = {point.offset_db}", f'note = "{point.note}"', ""]
    before = read_text(path) if path.exists() else f"# dBm = dBFS + offset_db\nformat = {FORMAT}"
    with writing(path) as draft:
        draft.write_text(before.rstrip() + "\n" + "\n".join(lines), "utf-8")
        try:
            read_points(draft)
        except InputError:
            raise InputError(f"cannot add to {path}: write each of its points under [[points]]") from None
