"""Cuts the spectrogram into overlapping pages, each of which can be scanned on its own."""

import itertools
from typing import NamedTuple

from specsense_blocks.arrays import Samples
from specsense_blocks.decisions import Table
from specsense_blocks.frontend.conditioning import Clean
from specsense_blocks.frontend.floor import Estimate
from specsense_blocks.frontend.spectrogram import Frames
from specsense_blocks.plan import Plan


class Page(NamedTuple):
    """Frames [first, stop) are its own. It also sees `context` more on each side."""

    plan: Plan
    first: int
    stop: int
    context: int
    parts: list[tuple[Frames, Estimate]]
    blocks: list[tuple[int, Samples]]  # each with the number of its first sample
    tables: list[tuple[Table, float]]  # the decisions since the last page, and their false-alarm probability
    end: int | None  # the samples in all, on the last page

    def samples(self, begin: int, end: int) -> list[Samples]:
        """Those that it holds of a range."""
        return [held[max(0, begin - at) : end - at] for at, held in self.blocks if begin - len(held) < at < end]


class Excerpt:
    """Consecutive samples, gathered page by page. It begins at `begin`, or where the first page that it meets does."""

    def __init__(self, begin: int) -> None:
        self.begin = self._stop = begin
        self._parts: list[Samples] = []

    def collect(self, page: Page, length: int, end: int) -> int:
        """Grow to `length` samples, but not beyond `end`. Returns where it stops."""
        if not self._parts:  # a page holds more than its context at times, but no result may depend on that
            self.begin = self._stop = max(self.begin, (page.first - page.context) * page.plan.size // 2, 0)
        if (stop := min(self.begin + length, end)) > self._stop:
            self._parts += page.samples(self._stop, stop)
            self._stop = stop
        return self._stop

    def first(self, length: int) -> list[Samples]:
        starts = itertools.accumulate(map(len, self._parts), initial=0)
        return [part[: length - start] for part, start in zip(self._parts, starts, strict=False) if start < length]


class Pager:
    def __init__(self, plan: Plan) -> None:
        # The longest tile is half a page. Slow or wide frames get short pages, to bound delay and memory.
        self.frames = 256 if plan.size <= 4096 and 256 * plan.size / 2 < plan.rate_hz else 64
        self._next, self._position = Page(plan, 0, self.frames, max(self.frames // 16, 8), [], [], [], None), 0

    def note(self, table: Table, pfa: float) -> None:
        self._next.tables.append((table, pfa))

    def push(self, block: Clean, frames: Frames, estimates: list[Estimate], end: int | None) -> list[Page]:
        """The pages that a block completes. The last block gives the `end` of the samples."""
        page, pages, reach = self._next, [], frames.first + len(frames.flags)
        page.parts.extend((frames, estimate) for estimate in estimates)
        page.blocks.append((self._position, block.samples))
        self._position += len(block.samples)
        while page.stop + page.context <= reach or (end is not None and page.first < reach):
            pages.append(page._replace(end=end if page.stop >= reach else None))
            kept = page.stop - page.context
            parts = [(f, e) for f, e in page.parts if e.first + len(e.levels) > kept]
            blocks = [(at, held) for at, held in page.blocks if at + len(held) > (kept - 1) * page.plan.size // 2]
            page = page._replace(first=page.stop, stop=page.stop + self.frames, parts=parts, blocks=blocks, tables=[])
        self._next = page
        return pages
