"""Feeds a stream to pools a block at a time, and gathers their summaries interval by interval."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Indices, Samples
from specsense_blocks.detectors.base import Pool
from specsense_blocks.dsp.framing import Spans
from specsense_blocks.dsp.taps import filler


class Grid(NamedTuple):
    """Intervals of the source, seen from a stream at bins / size of its rate. The first starts at `skip`."""

    skip: int
    interval: int
    bins: int = 1
    size: int = 1

    @property
    def length(self) -> int:
        return self.interval * self.bins // self.size

    def starts(self, numbers: Indices) -> Indices:
        whole, part = np.divmod(self.skip + numbers * self.interval, self.size)  # the product could overflow
        starts: Indices = whole * self.bins + part * self.bins // self.size
        return starts

    def touching(self, begin: int, end: int) -> Indices:
        """The numbers of the intervals that overlap the stream's [begin, end), and perhaps a neighbour."""
        first, last = ((at * self.size // self.bins - self.skip) // self.interval for at in (begin, end + 1))
        return np.arange(max(first, 0), last + 1)

    def finished(self, position: int) -> int:
        """How many intervals end within `position` samples of the source."""
        return max(0, (position - self.skip) // self.interval)


class AtOnce(Executor):
    """Runs each job in the caller's thread."""

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(job(*arguments, **keywords))
        return done


class Backlog:
    """Rows, one an interval, that wait for the other columns of their decision."""

    def __init__(self) -> None:
        self._parts: list[Array] = []
        self.count = 0

    def add(self, rows: Array) -> None:
        if len(rows):
            self._parts.append(rows)
            self.count += len(rows)

    def take(self, count: int) -> Array:
        rows = self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)
        self._parts = [rows[count:]] if count < len(rows) else []
        self.count -= count
        return rows[:count]


class Column(Backlog):
    """One pool's summaries, of shape (intervals, channels, ...)."""

    def __init__(self, pool: Pool, grid: Grid) -> None:
        super().__init__()
        self.pool, self._grid, self._windows = pool, grid, pool.framing.windows_in(grid.length)
        self._partial: Array | None = None

    def start(self, samples: Samples, begin: int, end: int, workers: Executor) -> Callable[[], None]:
        """Summarise the windows that the stream's [begin, end) completes; `samples` ends at `end`.

        Returns a function that waits for the result and files it. Those must be called in order.
        """
        framing, (channels, width) = self.pool.framing, samples.shape
        begin, reach = begin - framing.margin, end - framing.margin
        origins = self._grid.starts(self._grid.touching(begin, reach))
        first, last = np.minimum(framing.windows_before(np.array([[begin], [reach]]) - origins), self._windows)
        used = last > first
        if not used.any():
            return lambda: None
        origins, first, last = origins[used] - (end - width), first[used], last[used]
        everywhere = (origins[:, None] + width * np.arange(channels)).ravel()
        spans = Spans(everywhere, first.repeat(channels), (last - first).repeat(channels))
        future = workers.submit(self.pool.summarise, samples.reshape(-1), spans)

        def file() -> None:
            summaries = future.result()
            summaries = summaries.reshape(len(first), channels, *summaries.shape[1:])
            if self._partial is not None:
                summaries[0] = self.pool.merge(self._partial, summaries[0])
            open_ended = last[-1] < self._windows
            self._partial = summaries[-1] if open_ended else None
            self.add(summaries[:-1] if open_ended else summaries)

        return file


class Lane:
    """A stream of shape (channels, n) and the columns that listen to it."""

    def __init__(self, grid: Grid, channels: int) -> None:
        self._grid, self._position = grid, 0
        self._columns: list[Column] = []
        self._tail = np.empty((channels, 0), np.complex64)

    def column(self, pool: Pool) -> Column:
        """Add a listener, before any samples. Noise stands in for the margins beyond the stream's ends."""
        self._columns.append(Column(pool, self._grid))
        keep = max(self._tail.shape[1], pool.framing.length + 2 * pool.framing.margin - 1)
        self._tail = np.resize(filler(), (len(self._tail), keep)) if keep else self._tail
        return self._columns[-1]

    def push(self, samples: Samples, workers: Executor) -> list[Callable[[], None]]:
        begin, keep = self._position, self._tail.shape[1]
        self._position += samples.shape[1]
        joined = np.concatenate([self._tail, samples], axis=1) if keep else np.ascontiguousarray(samples)
        self._tail = joined[:, joined.shape[1] - keep :]
        return [column.start(joined, begin, self._position, workers) for column in self._columns]

    def finish(self, workers: Executor) -> list[Callable[[], None]]:
        margin = max(column.pool.framing.margin for column in self._columns)
        return self.push(np.resize(filler(), (len(self._tail), margin + 1)), workers)
