"""What every source of samples looks like: a recording, a simulation or a radio."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.flags import Flag

if TYPE_CHECKING:
    from specsense_blocks.recordings.layout import Layout

FIRST_DATE_NS = 10**18  # in 2001; a radio's time before that is its own count, not a date


class Break(NamedTuple):
    """The stream's `sample` does not follow the one before. None is unknown, and `...` unchanged."""

    sample: int
    freq_hz: float | EllipsisType | None = ...
    time_ns: int | EllipsisType | None = ...
    lost: int = 0  # samples that indices count although they never arrived
    reason: Flag = Flag.DROPPED
    rate_hz: float | None = None  # only if it changes
    stale: int = 0  # of the samples that follow, how many were taken before it


@dataclass
class SourceInfo:
    """What is known of a source. `notes` tell the user what was assumed."""

    name: str
    rate_hz: float | None = None
    freq_hz: float | None = None
    time_ns: int | None = None
    sample_count: int | None = None
    full_scale: float | None = None  # the amplitude that clips
    live: bool = False
    looped: bool = False
    inverted: bool = False  # its spectrum has been mirrored
    bandwidth_hz: float | None = None  # of a radio's filter
    buffer_samples: int = 0  # that a radio's driver fills before it delivers any
    queued: bool = False  # samples that are late may still come, as over TCP
    profile: str | None = None
    notes: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # that no output may overwrite


class Stream(ABC):
    def __init__(self, about: SourceInfo) -> None:
        self.about = about
        self.breaks: deque[Break] = deque()  # those still ahead, in order
        self.position = 0
        self.layout: Layout | None = None  # if the samples lie raw in a file

    @abstractmethod
    def _fill(self, out: Samples) -> int | None:
        """Write the next samples and say how many: 0 if none came soon, None at the end."""

    def close(self) -> None:  # noqa: B027 - not every stream holds something
        pass

    def tune(self, freq_hz: float) -> None:
        """Retune; a `Break` marks where it takes effect. Any thread may call it."""
        raise InputError(f"{self.about.name} cannot be tuned: use a radio or sim:SCENE")

    def read_into(self, out: Samples) -> tuple[list[Break], int | None]:
        """The breaks before the next samples, and how many of those were written. No read crosses a break."""
        passed = []
        while self.breaks and self.breaks[0].sample <= self.position:
            passed.append(self.breaks.popleft())
        count = self._fill(out[: self.breaks[0].sample - self.position] if self.breaks else out)
        self.position += count or 0
        return passed, count

    def skip_to(self, sample: int) -> None:
        """Go forward in a recording. The breaks up to there are dropped."""
        while self.breaks and self.breaks[0].sample <= sample:
            self.breaks.popleft()
        self._skip(sample - self.position)
        self.position = sample

    def _skip(self, count: int) -> None:
        raise InputError(f"{self.about.name} can only be read in order")

    def chunks(self, size: int = 1 << 19) -> Iterator[Samples | Break]:
        """Everything that is left. Each array is overwritten by the next."""
        buffer = np.empty(size, np.complex64)
        while True:
            passed, count = self.read_into(buffer)
            if count is None:
                return
            yield from passed
            yield buffer[:count]

    def read(self, limit: int | None = None) -> Samples:
        """The next `limit` samples, or all of them, as one array that ignores breaks."""
        parts, left = [np.empty(0, np.complex64)], limit if limit is not None else 1 << 62
        while left > 0:
            buffer = np.empty(min(left, 1 << 18), np.complex64)
            if (count := self.read_into(buffer)[1]) is None:
                break
            parts.append(buffer[:count].copy())
            left -= count
        return np.concatenate(parts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
