"""The one interface that classical and neural detectors share."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp.framing import Framing, Spans
from specsense_blocks.dsp.quiet import MAX_SPREAD
from specsense_blocks.dsp.tails import widen
from specsense_blocks.errors import InputError


class IntervalTooShort(InputError):
    def __init__(self, needed: int, interval: int) -> None:
        super().__init__(f"needs intervals of at least {needed} samples, not {interval}: raise --interval")


class Verdict(NamedTuple):
    """One value for each interval. `log_p` is the natural logarithm of the p-value."""

    statistic: Floats
    log_p: Floats


class Doubt(NamedTuple):
    """How well the noise floor is known. Arrays have one value for each interval."""

    level: Floats  # variance of the level's logarithm over one cell
    flutter: Floats  # the same over one interval, for the part that grows as the time shrinks
    shape: Floats  # an interval's length over the length of noise that the floor was measured on

    def widen(self, log_p: Floats, level_dof: Floats | float, duration: Floats | float = 1.0) -> Floats:
        """Correct (intervals, tests) p-values, each for a statistic over `duration` intervals."""
        level = np.minimum(np.maximum(self.level[:, None], self.flutter[:, None] / duration), MAX_SPREAD**2)
        return widen(log_p, level_dof, level, self.shape[:, None] * duration)


class Pool(ABC):
    """Reduces windows to a summary of fixed size, so that no interval has to be held whole.

    A pool has no state: any thread may summarise any part of the stream.
    """

    framing: Framing

    @abstractmethod
    def summarise(self, samples: Samples, spans: Spans) -> Array:
        """One summary for each span, along the first axis."""

    def merge(self, earlier: Array, later: Array) -> Array:
        """The summary of two consecutive parts of one interval."""
        merged: Array = earlier + later
        return merged


class Pooled:
    """Something that is computed from summaries of intervals of `interval` samples."""

    interval: int
    pools: Sequence[Pool]

    @functools.cached_property
    def margin(self) -> int:
        """Samples needed on each side of an interval."""
        return max(pool.framing.margin for pool in self.pools)

    def summaries(self, batch: Samples) -> list[Array]:
        """Each pool's summary of each row. The interval is the middle of its row; the rest is margin."""
        batch, needed = np.ascontiguousarray(batch, np.complex64), self.interval + 2 * self.margin
        if batch.ndim > 2 or (width := batch.shape[-1]) < needed:
            raise InputError(f"each row needs {needed} samples, and this array has the shape {batch.shape}")
        origin = np.arange((width - self.interval) // 2, batch.size, width)
        first = np.zeros(len(origin), np.int64)
        return [
            pool.summarise(batch.ravel(), Spans(origin, first, first + pool.framing.windows_in(self.interval)))
            for pool in self.pools
        ]


class Detector(Pooled, ABC):
    """Decides on intervals that are unit white noise when the channel is idle."""

    #: The statistic follows the noise level as an energy over this many samples does; 0 if it ignores level.
    level_dof: float = 0.0
    #: Whether an error in the floor moves the statistic.
    hears_floor: bool = True
    #: The ONNX Runtime provider in use, for a neural detector.
    provider: str | None = None

    @abstractmethod
    def judge(self, summaries: Sequence[Array]) -> Verdict:
        """The verdict on whole intervals, from each pool's summaries of them."""

    def judge_in_doubt(self, summaries: Sequence[Array], doubt: Doubt) -> Verdict:
        """The verdict when the samples were whitened by an estimate of the floor."""
        statistic, log_p = self.judge(summaries)
        if not self.hears_floor:
            return Verdict(statistic, log_p)
        return Verdict(statistic, doubt.widen(log_p[:, None], self.level_dof)[:, 0])

    def detect(self, batch: Samples) -> Verdict:
        """Judge each row of a complex array of shape (intervals, interval + 2 * margin)."""
        return self.judge(self.summaries(batch))


class WindowDetector(Detector, Pool):
    """A detector that is its own only pool."""

    def __init__(self, interval: int, framing: Framing) -> None:
        self.interval, self.framing = interval, framing
        self.windows = framing.windows_in(interval)
        self.pools = [self]
        if not self.windows:
            raise IntervalTooShort(framing.length, interval)
