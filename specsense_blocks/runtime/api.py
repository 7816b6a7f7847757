"""The sensor, which is also the Python API."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from specsense_blocks.arrays import Samples
from specsense_blocks.calibration import Calibration, Gain
from specsense_blocks.channels import Channel, load_channels
from specsense_blocks.config import SensorConfig, check_pfa
from specsense_blocks.decisions import Clock, Drift, unobserved
from specsense_blocks.detectors.registry import Factory
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.conditioning import CONTEXT
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.frontend.floor import Floor
from specsense_blocks.plan import Plan
from specsense_blocks.recordings.opening import read_reference
from specsense_blocks.records import Decision, Event
from specsense_blocks.runtime.scheduler import Workers
from specsense_blocks.runtime.segment import Segment
from specsense_blocks.sensor import Shared
from specsense_blocks.tuning import Tuning

MAX_TUNINGS = 4096  # floors remembered
_STEP_NS = 20_000_000  # a clock that is off by more is set at once


class Sensor:
    """Samples in, records out. Every method returns the records that it completed, in order.

    >>> sensor = Sensor(rate="2.4M", pfa=1e-3)
    >>> records = sensor.process(samples) + sensor.flush()

    Options are the fields of `SensorConfig`. `time_ns` is the first sample's time since 1970, `full_scale`
    the amplitude at which the receiver clips, and `reference` noise-only samples in place of `noise`'s file.
    `channels_at` gives each tuning its own channels, and `custom` adds detectors of your own by name.
    `looped` says that the samples repeat on purpose. Without `look_ahead`, a replay starts as soon as a live
    sensor would. `sample_count`, if it is known, keeps a short job off the GPU. `gain_db` picks among the gains in a
    calibration. Without `threads`, all the work is done on the caller's. Call it from one thread at a time.
    """

    def __init__(
        self,
        config: SensorConfig | None = None,
        *,
        time_ns: int | None = None,
        full_scale: float | None = None,
        reference: ArrayLike | None = None,
        channels_at: Callable[[float | None], list[Channel] | None] | None = None,
        custom: Mapping[str, Factory] | None = None,
        looped: bool = False,
        look_ahead: bool = True,
        sample_count: int | None = None,
        gain_db: Gain = None,
        threads: bool = True,
        **options: Any,
    ) -> None:
        if config and options:
            raise InputError("give a SensorConfig or options, not both")
        self.config = config = config or SensorConfig.of(**options)
        self._full_scale, self._looped, self._look_ahead = full_scale, looped, look_ahead
        self._sample_count, self._threads = sample_count, threads
        self.calibration = Calibration(config.calibration, gain_db) if config.calibration else None
        channels = load_channels(config.channels) if config.channels and not channels_at else None
        self._channels_at, self._custom = channels_at or functools.partial(_always, channels), custom or {}
        self._reference = None if reference is None else _as_samples(reference)
        if config.noise is not None and reference is None:
            self._reference = read_reference(config.noise, config.rate_hz, config.format)
        self._tunings: OrderedDict[float | None, Tuning] = OrderedDict()
        self._tuning = self._tuning_at(config.freq_hz)
        if self.calibration and config.freq_hz is None:
            raise InputError(f"{config.calibration} goes by frequency, which the source does not say: give --freq")
        self._clock = Clock(self.plan.rate_hz, 0, time_ns, Drift())
        self._shared = Shared(config.pfa)
        self._workers = Workers.start(threads)
        self._segment: Segment | None = None
        self.position = 0  # samples so far, lost ones included

    def __getstate__(self) -> dict[str, Any]:
        if self._segment:
            raise InputError("a sensor cannot be pickled with samples in flight: call flush() first")
        return vars(self) | {"_workers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _workers=Workers.start(state["_threads"]))

    @property
    def plan(self) -> Plan:
        return self._tuning.plan

    @property
    def clock(self) -> Clock:
        """Of the next sample."""
        return self._clock.at(self.position)

    @property
    def awaited(self) -> int:
        """How many more samples complete a block. Fewer give no records."""
        return self._segment.awaited if self._segment else self.plan.first_block + CONTEXT

    @property
    def unusable(self) -> int:
        """For how many samples in a row the source has stood still, repeated itself or not been finite."""
        return self._shared.unusable

    @property
    def floor(self) -> Floor | None:
        """The noise floor's shape at this tuning; None during start-up."""
        return self._tuning.floor

    @property
    def numerology(self) -> Numerology | None:
        """That of the OFDM which a blind search found in the start-up samples."""
        return self._tuning.ofdm and self._tuning.ofdm.numerology

    @property
    def detectors(self) -> list[str]:
        """The names in use. A blind search may add `cp` after start-up."""
        return self._tuning.names

    @property
    def provider(self) -> str | None:
        """The ONNX Runtime provider in use; None without a neural detector."""
        return max((each.detector.provider or "" for each in self.plan.assignments), default="") or None

    @property
    def pfa(self) -> float:
        """The false-alarm probability of each decision. Any thread may change it while running."""
        return self._shared.pfa

    @pfa.setter
    def pfa(self, value: float) -> None:
        self._shared.pfa = check_pfa(value)

    def twin(self) -> "Sensor":
        """A new sensor with the same settings, which has seen nothing."""
        config = msgspec.structs.replace(self.config, noise=None, calibration=None)
        return Sensor(
            config,
            reference=self._reference,
            channels_at=self._channels_at,
            custom=self._custom,
            looped=True,
            look_ahead=False,
        )

    def process(self, samples: ArrayLike) -> list[Decision | Event]:
        """Take the next complex samples, in a chunk of any size. The array is neither kept nor changed."""
        chunk = _as_samples(samples)
        if self._segment is None:
            self._segment = Segment(self._tuning, self.clock, self._shared, self._workers, self._look_ahead)
        self.position += len(chunk)
        return self._calibrated(self._segment.push(chunk))

    def interrupt(
        self,
        lost: int = 0,
        *,
        reason: Flag = Flag.DROPPED,
        freq_hz: float | EllipsisType | None = ...,
        time_ns: int | EllipsisType | None = ...,
        rate_hz: float | None = None,
    ) -> list[Decision | Event]:
        """Say that the next sample does not follow the last: `lost` were missed, or the tuning or time changed.

        No interval spans the break. What was missed, and the broken interval before it, are `unknown`.
        `freq_hz` and `time_ns` are those of the next sample; None makes them unknown.
        """
        unfinished = self._segment.count - self._segment.decided if self._segment else 0
        records = self.flush()
        if unfinished + lost > 0:
            start = np.array([self.position - unfinished])
            records += unobserved(start, unfinished + lost, self.plan.channels, self._clock, reason)
        self.position += lost
        time_ns = self.clock.utc_ns if time_ns is ... else time_ns
        if rate_hz not in (None, self.config.rate_hz):
            self.config = msgspec.structs.replace(self.config, rate_hz=rate_hz)
            self._tunings.clear()
        self._tuning = self._tuning_at(self.plan.freq_hz if freq_hz is ... else freq_hz)
        self._clock = Clock(self.plan.rate_hz, self.position, time_ns, Drift())
        return records

    def retime(self, time_ns: int) -> None:
        """Say when the next sample was really taken, without a break. Call it every second or so.

        For a small error, the clock goes back by less than an interval, so that decisions stay in order.
        """
        if (believed_ns := self.clock.utc_ns) is not None:
            error_ns, most_ns = time_ns - believed_ns, round(self.plan.interval / self.plan.rate_hz * 1e9 * 0.9)
            self._clock.drift.ns += error_ns if abs(error_ns) > _STEP_NS else max(error_ns, -most_ns)

    def flush(self) -> list[Decision | Event]:
        """End the stream. Samples after the last whole interval get no decision."""
        segment, self._segment = self._segment, None
        return self._calibrated(segment.finish()) if segment else []

    def _calibrated(self, records: list[Decision | Event]) -> list[Decision | Event]:
        if self.calibration and self.plan.freq_hz is not None:
            self.calibration.apply(records)
        return records

    def plan_at(self, freq_hz: float | None) -> Plan:
        """It refuses a frequency that a retune would fail on. Any thread may call it."""
        return Plan(self.config, self._channels_at(freq_hz), freq_hz, self._custom, self._sample_count)

    def _tuning_at(self, freq_hz: float | None) -> Tuning:
        if freq_hz not in self._tunings:
            self._tunings[freq_hz] = Tuning(self.plan_at(freq_hz), self._reference, self._full_scale, self._looped)
        self._tunings.move_to_end(freq_hz)
        if len(self._tunings) > MAX_TUNINGS:
            self._tunings.popitem(last=False)
        return self._tunings[freq_hz]


def _always(channels: list[Channel] | None, freq_hz: float | None) -> list[Channel] | None:
    return channels


def _as_samples(samples: ArrayLike) -> Samples:
    array = np.asarray(samples)
    if array.ndim != 1 or (array.dtype.kind != "c" and array.size):
        raise InputError(f"samples must be a one-dimensional complex array, not {array.dtype} of shape {array.shape}")
    return np.ascontiguousarray(array, np.complex64)
