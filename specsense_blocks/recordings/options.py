"""Options for reading a source, and for correcting the frequencies that it states."""

from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta

from specsense_blocks.calibration import Gain
from specsense_blocks.errors import InputError
from specsense_blocks.settings import Settings


class Correction(NamedTuple):
    """From a receiver's own frequencies to those on the air."""

    ppm: float = 0.0  # by which its crystal is fast. That drives both the tuner and the sampling.
    offset_hz: float = 0.0  # which a converter takes away
    invert: bool = False

    @property
    def scale(self) -> float:
        return 1 + self.ppm * 1e-6

    def on_air(self, tuned_hz: float | None) -> float | None:
        if tuned_hz is None and not self.offset_hz:
            return None
        shifted_hz = (tuned_hz or 0) * self.scale + self.offset_hz
        # A converter whose oscillator lies above the signal mirrors it: on the air is the oscillator less the tuning.
        return round(abs(shifted_hz) if self.invert and self.offset_hz < 0 else shifted_hz, 3)

    def tuned(self, on_air_hz: float) -> float:
        mirrored = self.invert and on_air_hz < -self.offset_hz
        return ((-on_air_hz if mirrored else on_air_hz) - self.offset_hz) / self.scale


class ReadOptions(Settings, frozen=True):
    gain_db: Gain = None  # a radio is set to it; for a recording, it picks the calibration
    ppm: Annotated[float, Meta(ge=-1000, le=1000)] = 0.0
    offset_hz: Annotated[float, Meta(ge=-1e12, le=1e12)] = 0.0
    invert: bool = False
    start_time: str | None = None
    input: Annotated[int, Meta(ge=0, le=1 << 16)] | None = None  # one of a recording's interleaved channels
    skip_bytes: Annotated[int, Meta(ge=0, le=1 << 50)] = 0
    trust_format: bool = False

    def __post_init__(self) -> None:
        _ = self.start_ns

    @property
    def correction(self) -> Correction:
        return Correction(self.ppm, self.offset_hz, self.invert)

    @property
    def start_ns(self) -> int | None:
        if self.start_time is None:
            return None
        example = "write it like 2026-02-21T15:19:16Z, or with +01:00 in place of the Z for a local time"
        try:
            moment = datetime.fromisoformat(self.start_time.strip().upper().replace(" UTC", "Z"))
        except ValueError:
            raise InputError(f"cannot read --start-time {self.start_time!r}: {example}") from None
        if moment.tzinfo is None or not 1970 <= moment.year < 2200:
            raise InputError(f"--start-time needs a time zone, and a year from 1970 to 2199: {example}")
        return int(moment.replace(microsecond=0).timestamp()) * 10**9 + moment.microsecond * 1000
