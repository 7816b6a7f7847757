"""An unbroken stretch of samples at one tuning: cuts it into fixed blocks, and sees it through start-up."""

from collections import deque

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.dsp.conditioning import CONTEXT, GROUP, UNUSABLE, Clean, Flag
from specsense_blocks.records import Decision, Event
from specsense_blocks.sensing.decisions import Clock, unobserved
from specsense_blocks.sensing.pipeline import Pipeline, Shared
from specsense_blocks.sensing.tuning import Tuning


class Segment:
    """Blocks begin at fixed sample indices, which is why records never depend on the caller's chunks."""

    def __init__(self, tuning: Tuning, clock: Clock, shared: Shared) -> None:
        self._tuning, self._plan, self._clock, self._shared = tuning, tuning.plan, clock, shared
        self._buffer = np.empty(self._plan.block + 2 * CONTEXT, np.complex64)
        self._filled, self._fresh = CONTEXT, True  # the first block's earlier context is made up
        self._waiting: deque[tuple[Clean, int]] = deque()
        self._pipeline: Pipeline | None = None
        self._passed_over = self._unknown = 0  # samples that no detector saw, and the intervals said of them
        self._reason = 0
        self.count = 0

    @property
    def decided(self) -> int:
        """The samples that lie in whole intervals."""
        return max(self.count // self._plan.interval, self._unknown) * self._plan.interval

    @property
    def awaited(self) -> int:
        """How many more samples complete the next block and its context."""
        return (self._plan.first_block if self._fresh else self._plan.block) + 2 * CONTEXT - self._filled

    def push(self, samples: Samples) -> list[Decision | Event]:
        records: list[Decision | Event] = []
        self.count += len(samples)
        while len(samples):
            filled, missing = self._filled, self.awaited
            # What completes a block is read where it lies, from the first whole group on.
            copied = len(samples) if len(samples) < missing else max(2 * CONTEXT - filled, -filled % GROUP)
            self._buffer[filled : filled + copied], self._filled = samples[:copied], filled + copied
            if len(samples) >= missing:
                more = len(samples) >= missing + self._plan.block
                head, rest = self._buffer[: self._filled], samples[copied:missing]
                records += self._take(head, rest, filled + missing - 2 * CONTEXT, more)
                kept = np.concatenate([head[-2 * CONTEXT :], rest[-2 * CONTEXT :]])[-2 * CONTEXT :]
                self._buffer[: len(kept)], self._filled = kept, len(kept)
            samples = samples[missing:]
        return records

    def finish(self) -> list[Decision | Event]:
        records: list[Decision | Event] = []
        if count := self._filled - CONTEXT:
            start = CONTEXT * self._fresh
            padding = start, -count % GROUP + CONTEXT
            padded = np.pad(self._buffer[start : self._filled], padding, "symmetric")
            records += self._take(padded, padded[:0], count)
        if not self._tuning.ready and not self._plan.config.live:
            self._tuning.conclude()
        records += self._release(keep=0)
        return records + (self._pipeline.finish() if self._pipeline else [])

    def _take(self, head: Samples, rest: Samples, count: int, more: bool = False) -> list[Decision | Event]:
        if self._fresh:
            head[:CONTEXT], self._fresh = head[2 * CONTEXT - 1 : CONTEXT - 1 : -1], False
        block = self._tuning.conditioner.clean(head, rest)
        self._waiting.append((block, count))
        if not self._tuning.ready:
            self._tuning.learn(block)
            if self._plan.config.live:
                return self._pass_over()
        return self._release(keep=2 + 2 * self._plan.timing.startup // self._plan.block, more=more)

    def _release(self, keep: int, more: bool = False) -> list[Decision | Event]:
        """Sense the waiting blocks if the floor is known; otherwise give up on all but the last `keep`."""
        records: list[Decision | Event] = []
        while self._waiting and self._tuning.ready:
            if self._pipeline is None:
                skip = -self._passed_over % self._plan.interval
                records += self._say_unknown(self._passed_over + skip)
                clock = self._clock.at(self._clock.sample + self._passed_over)
                self._pipeline = Pipeline(self._tuning, clock, skip, self._shared)
            records += self._pipeline.push(*self._waiting.popleft(), more)
        while len(self._waiting) > keep:
            records += self._pass_over()
        return records

    def _pass_over(self) -> list[Decision | Event]:
        block, count = self._waiting.popleft()
        self._passed_over += count
        self._reason = Flag.WARMUP | int(np.bitwise_or.reduce(block.flags)) & UNUSABLE
        return self._say_unknown(self._passed_over)

    def _say_unknown(self, position: int) -> list[Decision | Event]:
        interval, first = self._plan.interval, self._unknown
        self._unknown = position // interval
        starts = self._clock.sample + interval * np.arange(first, self._unknown)
        return [*unobserved(starts, interval, self._plan.channels, self._clock, self._reason)]
