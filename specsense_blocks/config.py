"""The one configuration that serves the flags, the TOML file, the blocks and the API."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from specsense_blocks.errors import InputError
from specsense_blocks.settings import Settings, load
from specsense_blocks.units import parse_ranges

MAX_RATE_HZ = 1e10
MAX_FREQ_HZ = 1e12
MAX_IGNORED = 10_000


class SensorConfig(Settings, frozen=True):
    """docs/options.md describes each field. None means "choose for me", or "the source says"."""

    rate_hz: float | None = None
    freq_hz: float | None = None
    format: str | None = None  # of raw recordings, the noise reference included
    pfa: float = 1e-3
    interval_s: float | None = None
    detectors: tuple[str, ...] | None = None
    profile: str | None = None
    ofdm: tuple[int, ...] | None = None
    channels: str | None = None
    noise: str | None = None
    noise_db: Annotated[float, Meta(ge=-200, le=200)] | None = None
    noise_uncertainty_db: Annotated[float, Meta(ge=0, le=30)] = 0.0
    hold_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None  # None never takes a large rise for the floor
    blank_impulses: bool = True
    events: bool = True
    false_events: Annotated[float, Meta(ge=1e-9, le=1e6)] = 1.0  # an hour
    kinds: str | None = None  # a model of the user's own kinds, or "none" to name nothing
    ignore: tuple[str, ...] = ()  # ranges of frequency
    calibration: str | None = None  # a file, with which levels are in dBm too
    device: Literal["auto", "cpu", "cuda"] = "auto"
    live: bool = False  # decide promptly in small blocks, and call the start-up samples unknown

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 1 <= self.rate_hz <= MAX_RATE_HZ:
            raise InputError(f"a sample rate of {self.rate_hz:g} Hz is not possible: give --rate between 1 and 10G")
        if self.freq_hz is not None and not abs(self.freq_hz) <= MAX_FREQ_HZ:
            raise InputError(f"a frequency of {self.freq_hz:g} Hz is not possible: give --freq below 1000G")
        check_pfa(self.pfa)
        if self.interval_s is not None and not 0 < self.interval_s <= 3600:
            raise InputError("--interval must be above 0 and at most an hour, such as 1ms")
        if self.ofdm is not None and not (len(self.ofdm) == 2 and 1 <= self.ofdm[1] <= self.ofdm[0] <= 32768):
            raise InputError("--ofdm takes an FFT length up to 32768 and a prefix no longer, such as 64,16")
        if self.ofdm and self.ofdm[0] < 4:
            raise InputError("--ofdm needs an FFT length of at least 4, such as 64,16")
        if self.ofdm and self.profile:
            raise InputError("--profile already names a numerology: give it or --ofdm, not both")
        if self.noise is not None and self.noise_db is not None:
            raise InputError("--noise and --noise-db each give the floor: keep one")
        if len(self.ignore) > MAX_IGNORED:
            raise InputError(f"--ignore takes at most {MAX_IGNORED} ranges: join some")
        parse_ranges(self.ignore)
        if self.kinds is not None and self.kinds != "none" and not self.kinds.lower().endswith(".onnx"):
            raise InputError("--kinds takes the .onnx file that `specsense train kinds` made, or none")
        if self.detectors is not None and not self.detectors:
            raise InputError("--detectors is empty: name some, such as ed,cp")

    @property
    def numerology(self) -> tuple[int, int] | None:
        return (self.ofdm[0], self.ofdm[1]) if self.ofdm else None

    @property
    def files(self) -> list[str]:
        """Those that it may read."""
        names = [self.noise, self.channels, self.calibration, self.kinds, *(self.detectors or ())]
        pair = [str(Path(self.noise).with_suffix(s)) for s in (".sigmf-meta", ".sigmf-data")] if self.noise else []
        return [name for name in names if name] + pair

    @classmethod
    def of(cls, **options: Any) -> "SensorConfig":
        """From options as users write them, such as `rate="2.4M"`. None leaves the default."""
        return load(cls, {key: value for key, value in options.items() if value is not None})


def check_pfa(pfa: float) -> float:
    if not 0 < pfa < 1:
        raise InputError(f"--pfa is a probability and cannot be {pfa:g}: give one between 0 and 1, such as 1e-3")
    return pfa
