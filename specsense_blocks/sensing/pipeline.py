"""From conditioned blocks to records, over an unbroken stretch of samples whose floor is known."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specsense_blocks.detectors.base import Doubt
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.dsp.conditioning import GROUP, UNUSABLE, Clean, Flag
from specsense_blocks.dsp.spectrogram import Frames
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.records import Decision, Event
from specsense_blocks.sensing.context import FlagColumn, FloorColumn
from specsense_blocks.sensing.decisions import Clock, Table, decide
from specsense_blocks.sensing.events.reporter import Reporter
from specsense_blocks.sensing.plan import TapSpec
from specsense_blocks.sensing.pooling import Backlog, Column, Grid, Lane, Parts
from specsense_blocks.sensing.threads import MAX_WORKERS, Done, Pending, Threads
from specsense_blocks.sensing.tuning import Tuning
from specsense_blocks.sensing.whitening import Whitener

_PLAINLY_BUSY = 4.0  # times the noise power; such an interval says nothing about noise
_LIVE_EVENT_LAG = 1 << 23  # samples, which bounds the memory of a trailing event search
_EVENT_STEPS = 6  # by which the event search may trail a replay; its work comes in lumps
_BATCH = 256  # decisions that are worth judging at once


@dataclass
class Shared:
    """What a sensor lends to each of its pipelines."""

    threads: Threads
    event_ids: Iterator[int]
    pfa: float


class Started(NamedTuple):
    """A block that has been whitened, and is being summarised."""

    block: Clean | None  # kept only for the event search, so that its memory is otherwise reused while in the cache
    position: int
    frames: Frames
    estimate: Estimate
    reach: int
    parts: list[Pending[Parts]]


class Pipeline:
    """Blocks are whitened and summarised on other threads. The caller's files the results in order, and judges."""

    def __init__(self, tuning: Tuning, clock: Clock, skip: int, shared: Shared) -> None:
        """`clock` is that of the first sample, and the first interval begins `skip` samples after it."""
        plan = tuning.plan
        self._tuning, self._plan, self._clock, self._shared = tuning, plan, clock, shared
        self._grid = Grid(skip, plan.interval)
        self._position = self._decided = 0
        self._rough = False
        self._in_flight: deque[Pending[Started]] = deque()
        self._lanes: dict[TapSpec, Lane] = {}
        self._listeners, self._names = tuning.listeners, tuning.names
        self._columns = [[self._lane(tap).column(pool) for pool in d.pools] for _, tap, d in self._listeners]
        self._raw = Lane(self._grid, 1) if plan.whole_band and not plan.white else None
        self._meters = {tap: self._meter(tap) for tap in plan.energy_taps()}
        self._whitener = Whitener(tuning, {spec: lane.lead for spec, lane in self._lanes.items()})
        self._flags, self._floors = FlagColumn(self._grid), FloorColumn(plan, self._grid, tuning.level_offset)
        listening = [*self._meters.values(), *(column for columns in self._columns for column in columns)]
        self._backlogs: set[Backlog] = {self._flags, self._floors, *listening}
        self._reporter = Reporter(tuning, clock, shared.event_ids) if plan.config.events else None
        self._event_jobs: deque[Future[list[Event]]] = deque()
        # Judging has a fixed cost, so a replay lets a few intervals gather.
        self._batch = 1 if plan.config.live else min(_BATCH / len(plan.channels), plan.patience / plan.interval)

    def push(self, block: Clean, count: int, more: bool) -> list[Decision | Event]:
        """Sense a block, of which `count` samples are the source's and the rest padding.

        A live block is decided at once, on this thread, unless `more` are waiting: then the threads help to catch up.
        """
        self._position += count
        self._flags.push(block.flags)
        live = self._plan.config.live
        self._start(block, here=live and not more and not self._in_flight)
        records = self._collect(MAX_WORKERS - 1 if more or not live else 0)
        if live:  # the event search may trail far, so that decisions need not wait for it
            return records + self._found(min(128, _LIVE_EVENT_LAG // self._plan.block), eager=True)
        return records + self._found(_EVENT_STEPS)

    def finish(self) -> list[Decision | Event]:
        # Silence pushes the last frames through.
        size = self._plan.size
        self._start(Clean(np.zeros(size, np.complex64), np.full(size // GROUP, Flag.DEAD, np.uint8)), last=True)
        records = self._collect(0) + self._decide(1) + self._found(0)
        return records + (self._reporter.finish(self._position) if self._reporter else [])

    def _lane(self, tap: TapSpec) -> Lane:
        if tap not in self._lanes:
            self._lanes[tap] = Lane(self._grid._replace(bins=tap.bins, size=self._plan.size), len(tap.channels))
        return self._lanes[tap]

    def _meter(self, tap: TapSpec) -> Column:
        """The column that measures a channel's power: unwhitened where that is at hand."""
        meter = EnergyDetector(self._plan.interval * tap.bins // self._plan.size)
        return (self._raw or self._lane(tap)).column(meter)

    def _start(self, block: Clean, here: bool = False, last: bool = False) -> None:
        threads, position, dc_power = self._shared.threads, self._position, self._tuning.conditioner.dc_power

        def whiten() -> Started:
            frames, estimate, reach, streams = self._whitener.push(block, dc_power, position)
            parts: list[Pending[Parts]] = [Done(self._raw.push(block.samples[None]))] if self._raw else []
            for lane, stream in zip(self._lanes.values(), streams, strict=True):
                job = lane.push(stream)
                parts.append(Done(job) if here or lane.light else threads.pools.submit(job))
                parts += [Done(lane.finish())] if last else []
            return Started(block if self._reporter else None, position, frames, estimate, reach, parts)

        self._in_flight.append(Done(whiten) if here or self._whitener.light else threads.whitening.submit(whiten))

    def _collect(self, depth: int) -> list[Decision | Event]:
        """File all but the last `depth` blocks. Each is judged in turn, so records do not depend on `depth`."""
        records: list[Decision | Event] = []
        while len(self._in_flight) > depth:
            block, position, frames, estimate, reach, parts = self._in_flight.popleft().result()
            if self._reporter:
                self._search(self._reporter.push, block, frames, estimate, position)
            self._floors.push(estimate, frames.first, reach)
            self._tuning.shape, self._rough = estimate.floor, estimate.rough
            for future in parts:
                for column, part in future.result():
                    column.file(part)
            records += self._decide(self._batch)
        return records

    def _decide(self, batch: float) -> list[Decision | Event]:
        """Judge the whole intervals, if there are at least `batch`."""
        count = min([self._grid.finished(self._position) - self._decided] + [b.count for b in self._backlogs])
        if not count or count < batch:
            return []
        table, pfa = self._judge(count), self._shared.pfa
        if self._reporter:
            self._search(self._reporter.push_decisions, table, pfa)
        return [*decide(table, self._plan.channels, self._clock, pfa)]

    def _search(self, step: Callable[..., list[Event]], *arguments: object) -> None:
        self._event_jobs.append(self._shared.threads.events.submit(step, *arguments))

    def _found(self, depth: int, eager: bool = False) -> list[Event]:
        """Wait until at most `depth` steps of the event search are left; if `eager`, also take those done."""
        events = []
        while len(self._event_jobs) > depth or (eager and self._event_jobs and self._event_jobs[0].done()):
            events += self._event_jobs.popleft().result()
        return events

    def _judge(self, count: int) -> Table:
        taken = {backlog: backlog.take(count) for backlog in self._backlogs}
        floors = taken[self._floors]
        verdicts = np.empty((2, len(self._names), *floors.shape))
        for (name, tap, detector), columns in zip(self._listeners, self._columns, strict=True):
            channels = list(tap.channels)
            summaries = [taken[column].reshape(-1, *taken[column].shape[2:]) for column in columns]
            doubt = Doubt(*(floors[field][:, channels].ravel() for field in Doubt._fields))
            verdict = detector.judge_in_doubt(summaries, doubt)
            verdicts[:, self._names.index(name)][..., channels] = np.reshape(verdict, (2, count, -1))
        power = np.empty(floors.shape)
        for tap, meter in self._meters.items():
            power[:, list(tap.channels)] = taken[meter] / (self._plan.interval * tap.bins // self._plan.size)
        if not self._raw:
            power *= floors["noise"] * np.exp(self._tuning.level_offset)
        starts = self._clock.sample + self._grid.starts(self._decided, self._decided + count)
        self._decided += count
        flags = floors["flags"] | taken[self._flags][:, None]
        statistics, log_p = verdicts
        usable = (flags & UNUSABLE == 0) & (power < _PLAINLY_BUSY * floors["noise"])
        log_p = self._tuning.corrected(log_p, usable, self._rough)
        return Table(statistics, log_p, power, floors["noise"], flags, self._names, starts, self._plan.interval)
