"""Sensing a recording or an array in one call."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from specsense_blocks.config import SensorConfig
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.fitting import MIN_SAMPLES
from specsense_blocks.recordings.names import Named
from specsense_blocks.recordings.opening import open_with, read_reference
from specsense_blocks.recordings.options import ReadOptions
from specsense_blocks.records import Decision, Event
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.settings import keys_of, load
from specsense_blocks.stream import Break, SourceInfo, Stream
from specsense_blocks.units import format_seconds


def sensor_for(about: SourceInfo, config: SensorConfig, read: ReadOptions | None = None, **keywords: Any) -> Sensor:
    """A sensor with the rate, frequency and time that a source has settled on."""
    config = msgspec.structs.replace(
        config,
        rate_hz=about.rate_hz,
        freq_hz=about.freq_hz,
        live=config.live or about.live,
        profile=config.profile or (None if config.ofdm else about.profile),
    )
    if config.noise:
        keywords["reference"] = read_reference(config.noise, config.rate_hz, config.format, read)
    keywords.setdefault("gain_db", read and read.gain_db)
    keywords.setdefault("sample_count", None if about.looped else about.sample_count)
    return Sensor(config, time_ns=about.time_ns, full_scale=about.full_scale, looped=about.looped, **keywords)


def check_length(about: SourceInfo, sensor: Sensor) -> None:
    plan, count = sensor.plan, about.sample_count
    if count is not None and count < plan.interval:
        raise InputError(
            f"{about.name} has only {count} samples, less than one interval of {plan.interval}"
            f" ({format_seconds(plan.interval / plan.rate_hz)}): shorten --interval, or record longer"
        )
    if count is not None and count < 2 * MIN_SAMPLES and sensor.floor is None:
        raise InputError(f"{about.name} has only {count} samples, too few to learn the noise from: give --noise-db")


def apply_break(sensor: Sensor, at: Break) -> list[Decision | Event]:
    return sensor.interrupt(at.lost, reason=at.reason, freq_hz=at.freq_hz, time_ns=at.time_ns, rate_hz=at.rate_hz)


def replay(stream: Stream, sensor: Sensor) -> Iterator[Decision | Event]:
    for item in stream.chunks():
        yield from apply_break(sensor, item) if isinstance(item, Break) else sensor.process(item)
    yield from sensor.flush()


def sense(source: str | os.PathLike[str] | ArrayLike, **options: Any) -> Iterator[Decision | Event]:
    """Every decision and event in a recording or an array of samples.

    Options are those of `Sensor`, and for a recording those of `ReadOptions` too.
    """
    if isinstance(source, str | os.PathLike):
        read = load(ReadOptions, {key: options.pop(key) for key in keys_of(ReadOptions) if key in options})
        config = SensorConfig.of(**options)
        with open_with(source, Named(config.rate_hz, config.freq_hz, None, config.format), read) as stream:
            yield from replay(stream, sensor_for(stream.about, config, read))
    else:
        sensor = Sensor(sample_count=np.size(source), **options)
        yield from sensor.process(source)
        yield from sensor.flush()
