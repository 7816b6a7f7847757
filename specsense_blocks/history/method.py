"""How a sensor was set up. A history keeps this beside its figures, so that a report can state its method."""

from importlib.metadata import version
from pathlib import Path

import msgspec

from specsense_blocks.calibration import Gain, format_gain
from specsense_blocks.runtime.api import Sensor


class Method(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is empty for what was stored before format 3."""

    version: str | None = None  # of specsense
    rate_hz: float | None = None
    interval_s: float | None = None
    pfa: float | None = None
    detectors: tuple[str, ...] = ()
    noise: str | None = None  # the reference; None for a tracked floor
    calibration: str | None = None
    gain: str | None = None
    dwell_s: float | None = None  # of a sweep
    recordings: bool = False  # it is a survey's
    offsets: bool = False  # the centre frequency was not known

    @classmethod
    def of(cls, sensor: Sensor, gain_db: Gain, dwell_s: float | None = None, recordings: bool = False) -> "Method":
        config, plan = sensor.config, sensor.plan
        known = None if config.noise_db is None else f"{config.noise_db:g} dBFS"
        return cls(
            version("specsense"),
            plan.rate_hz,
            plan.interval / plan.rate_hz,
            config.pfa,
            tuple(dict.fromkeys(assignment.name for assignment in plan.assignments)),
            Path(config.noise).name if config.noise else known,
            config.calibration and Path(config.calibration).name,
            format_gain(gain_db) or None,
            dwell_s,
            recordings,
            plan.freq_hz is None,
        )
