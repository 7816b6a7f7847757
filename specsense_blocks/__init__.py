"""specsense: spectrum sensing at the false-alarm probability that you ask for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from specsense_blocks.config import SensorConfig
    from specsense_blocks.emitters.grouping import Emitters
    from specsense_blocks.errors import InputError, SpecsenseError
    from specsense_blocks.recordings.opening import open_recording
    from specsense_blocks.records import Decision, Event
    from specsense_blocks.runtime.api import Sensor
    from specsense_blocks.runtime.replay import sense

__all__ = [
    "Decision",
    "Emitters",
    "Event",
    "InputError",
    "Sensor",
    "SensorConfig",
    "SpecsenseError",
    "open_recording",
    "sense",
]

_HOMES = {
    "Decision": "records",
    "Emitters": "emitters.grouping",
    "Event": "records",
    "InputError": "errors",
    "Sensor": "runtime.api",
    "SensorConfig": "config",
    "SpecsenseError": "errors",
    "open_recording": "recordings.opening",
    "sense": "runtime.replay",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `specsense --help` need not load NumPy and Numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
