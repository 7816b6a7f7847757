"""A calibration file, which turns dBFS into dBm at the receiver's input. docs/levels.md describes it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from specsense_blocks.errors import InputError
from specsense_blocks.records import Decision, Event
from specsense_blocks.settings import Settings, load, read_toml
from specsense_blocks.units import format_hz

FORMAT = 1
REACH = 0.05  # of its frequency, by which the outermost point also holds beyond itself
_Decibels = Annotated[float, Meta(ge=-100, le=200)]
Gain = _Decibels | dict[str, _Decibels] | None  # of all elements together, or of each by name


class Point(Settings, frozen=True):
    freq_hz: Annotated[float, Meta(ge=1e4, le=1e12)]  # less is a frequency in MHz that lacks its unit
    offset_db: Annotated[float, Meta(ge=-300, le=300)]  # dBm less dBFS
    gain_db: Gain = None
    note: str = ""


class CalibrationFile(Settings, frozen=True):
    format: int = FORMAT
    points: tuple[Point, ...] = ()

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise InputError(f"calibration format {self.format} is newer than this specsense: upgrade it")


def read_points(path: Path) -> tuple[Point, ...]:
    return load(CalibrationFile, read_toml(path), path).points


def format_gain(gain_db: Gain) -> str:
    """As --gain takes it."""
    if isinstance(gain_db, dict):
        return ",".join(sorted(f"{name.upper()}={value:g}" for name, value in gain_db.items()))
    return "" if gain_db is None else f"{gain_db:g}"


class Calibration:
    """A file's offsets at one gain. They are interpolated between its gains and frequencies, and not extrapolated."""

    def __init__(self, name: str, gain_db: Gain) -> None:
        self._channels: dict[float, float | None] = {}  # the offset at each one's centre
        curves: dict[str, dict[float, float]] = {}
        points = read_points(Path(name).expanduser())
        for point in points:  # a later measurement replaces an earlier one
            curves.setdefault(format_gain(point.gain_db), {})[point.freq_hz] = point.offset_db
        if not curves:
            raise InputError(f"{name} has no points: make some with `specsense calibrate`")
        weights = {format_gain(gain_db): 1.0}
        if weights.keys() - curves.keys():
            gains = [point.gain_db for point in points if isinstance(point.gain_db, float)]
            if not (isinstance(gain_db, float | int) and gains and min(gains) < gain_db < max(gains)):
                known = " or ".join(f"--gain {gain}" if gain else "no --gain" for gain in list(curves)[:8])
                remedy = "say which the samples were taken with" if gain_db is None else "calibrate at this gain too"
                raise InputError(f"{name} holds for {known}: {remedy}")
            below, above = max(g for g in gains if g < gain_db), min(g for g in gains if g > gain_db)
            share = (gain_db - below) / (above - below)
            weights = {format_gain(below): 1 - share, format_gain(above): share}
        self._curves = [(weight, np.array(sorted(curves[gain].items())).T) for gain, weight in weights.items()]
        self.lower_hz = max(float(curve[0, 0]) for _, curve in self._curves) * (1 - REACH)
        self.upper_hz = min(float(curve[0, -1]) for _, curve in self._curves) * (1 + REACH)

    @property
    def reach(self) -> str:
        return f"{format_hz(self.lower_hz, digits=4)} to {format_hz(self.upper_hz, digits=4)}"

    def offset_db(self, freq_hz: float) -> float | None:
        if not self.lower_hz <= freq_hz <= self.upper_hz:
            return None
        return round(sum(weight * float(np.interp(freq_hz, *curve)) for weight, curve in self._curves), 2)

    def apply(self, records: Iterable[Decision | Event]) -> None:
        for record in records:
            freq_hz = (record.freq_lower_hz + record.freq_upper_hz) / 2
            if type(record) is Decision:
                if freq_hz not in self._channels:
                    self._channels[freq_hz] = self.offset_db(freq_hz)
                record.noise_dbm = _dbm(record.noise_dbfs, offset_db := self._channels[freq_hz])
            else:
                offset_db = self.offset_db(freq_hz)
            record.power_dbm = _dbm(record.power_dbfs, offset_db)


def _dbm(level_dbfs: float | None, offset_db: float | None) -> float | None:
    return None if level_dbfs is None or offset_db is None else round(level_dbfs + offset_db, 2)
