"""From conditioned blocks to records, over an unbroken stretch of samples whose floor is known."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.detectors.base import Doubt
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.dsp.conditioning import GROUP, UNUSABLE, Clean, Flag
from specsense_blocks.dsp.spectrogram import Frames, Spectrogram
from specsense_blocks.dsp.taps import Tap
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.records import Decision, Event
from specsense_blocks.sensing.context import FlagColumn, FloorColumn
from specsense_blocks.sensing.decisions import Clock, Table, decide
from specsense_blocks.sensing.events.reporter import Reporter
from specsense_blocks.sensing.plan import TapSpec
from specsense_blocks.sensing.pooling import Backlog, Column, Grid, Lane
from specsense_blocks.sensing.tuning import Tuning

_DEPTH = 2  # blocks in flight during a replay
_PLAINLY_BUSY = 4.0  # times the noise power; such an interval says nothing about noise
_LIVE_EVENT_LAG = 1 << 23  # samples, which bounds the memory of a trailing event search


class Shared(NamedTuple):
    """What a sensor lends to each of its pipelines."""

    workers: Executor
    event_worker: Executor  # one thread, because the event search keeps state
    event_ids: Iterator[int]
    pfa: Callable[[], float]


class Pipeline:
    """The caller's thread runs the front end. Workers summarise, and their results are filed in order."""

    def __init__(self, tuning: Tuning, clock: Clock, skip: int, shared: Shared) -> None:
        """`clock` is that of the first sample, and the first interval begins `skip` samples after it."""
        plan = tuning.plan
        self._tuning, self._plan, self._clock, self._shared = tuning, plan, clock, shared
        self._grid = Grid(skip, plan.interval)
        self._position = self._decided = 0
        self._in_flight: deque[list[Callable[[], None]]] = deque()
        self._lanes: dict[TapSpec, Lane] = {}
        self._listeners, self._names = tuning.listeners, tuning.names
        self._columns = [[self._lane(tap).column(pool) for pool in d.pools] for _, tap, d in self._listeners]
        self._white = plan.config.noise_db is not None
        self._raw = None if self._white or not plan.whole_band else Lane(self._grid, 1)
        self._meters = {tap: self._meter(tap) for tap in plan.energy_taps()}
        # Known white noise needs no whitening, which saves both transforms.
        self._taps = {
            spec: Tap(
                plan.size, spec.bins, *(edges[list(spec.channels)] for edges in (plan.centres, plan.lower, plan.upper))
            )
            for spec in self._lanes
            if not (self._white and plan.whole_band and spec.bins == plan.size)
        }
        self._spectrogram = Spectrogram(plan.size) if self._taps or plan.config.events else None
        self._flags, self._floors = FlagColumn(self._grid), FloorColumn(plan, self._grid, tuning.level_offset)
        self._backlogs: list[Backlog] = [self._flags, self._floors, *self._meters.values()]
        self._backlogs += [column for columns in self._columns for column in columns]
        self._reporter = Reporter(tuning, clock, shared.event_ids) if plan.config.events else None
        self._event_jobs: deque[Future[list[Event]]] = deque()

    def push(self, block: Clean, count: int) -> list[Decision | Event]:
        """Sense a block, of which `count` samples are the source's and the rest padding."""
        self._position += count
        self._flags.push(block.flags)
        self._start(block)
        if self._plan.config.live:  # a decision never waits for the event search
            records = self._collect(0 if self._plan.prompt else 1)
            return records + self._found(min(128, _LIVE_EVENT_LAG // self._plan.block), eager=True)
        return self._collect(_DEPTH) + self._found(2 * _DEPTH)

    def finish(self) -> list[Decision | Event]:
        # Silence pushes the last frames through.
        size = self._plan.size
        self._start(Clean(np.zeros(size, np.complex64), np.full(size // GROUP, Flag.DEAD, np.uint8)))
        self._in_flight.append([job for lane in self._lanes.values() for job in lane.finish(self._shared.workers)])
        records = self._collect(0) + self._found(0)
        return records + (self._reporter.finish(self._position) if self._reporter else [])

    def _lane(self, tap: TapSpec) -> Lane:
        if tap not in self._lanes:
            self._lanes[tap] = Lane(self._grid._replace(bins=tap.bins, size=self._plan.size), len(tap.channels))
        return self._lanes[tap]

    def _meter(self, tap: TapSpec) -> Column:
        """The column that measures a channel's power: unwhitened where that is at hand."""
        meter = EnergyDetector(self._plan.interval * tap.bins // self._plan.size)
        return (self._raw or self._lane(tap)).column(meter)

    def _start(self, block: Clean) -> None:
        workers, floor = self._shared.workers, self._tuning.floor
        assert floor is not None
        if self._spectrogram:
            frames = self._spectrogram.push(block)
            reach = (frames.first + len(frames.flags) - 1) * self._spectrogram.hop
        else:
            frames, reach = Frames(0, np.empty((1, 0), np.complex64), block.flags[:1]), self._position
        estimate = floor.follow(block, frames, self._tuning.conditioner.dc_power)
        self._floors.push(estimate, frames.first, reach)
        jobs = self._raw.push(block.samples[None], workers) if self._raw else []
        if self._reporter:
            self._search(self._reporter.push, block, frames, estimate, self._position)
        for spec, lane in self._lanes.items():
            jobs += lane.push(self._whitened(spec, block, frames, estimate), workers)
        self._in_flight.append(jobs)

    def _whitened(self, spec: TapSpec, block: Clean, frames: Frames, estimate: Estimate) -> Samples:
        if spec in self._taps:
            return self._taps[spec].push(frames, estimate)
        scale = np.float32((estimate.floor.noise[0] * np.exp(self._tuning.level_offset)) ** -0.5)
        return (block.samples.view(np.float32) * scale).view(np.complex64)[None]

    def _collect(self, depth: int) -> list[Decision | Event]:
        while len(self._in_flight) > depth:
            for file in self._in_flight.popleft():
                file()
        count = min(self._grid.finished(self._position) - self._decided, *(b.count for b in self._backlogs))
        records: list[Decision | Event] = []
        if count:
            table, pfa = self._judge(count), self._shared.pfa()
            records += decide(table, self._plan.channels, self._clock, pfa)
            if self._reporter:
                self._search(self._reporter.push_decisions, table, pfa)
        return records

    def _search(self, step: Callable[..., list[Event]], *arguments: object) -> None:
        self._event_jobs.append(self._shared.event_worker.submit(step, *arguments))

    def _found(self, depth: int, eager: bool = False) -> list[Event]:
        """Wait until at most `depth` steps of the event search are left; if `eager`, also take those done."""
        events = []
        while len(self._event_jobs) > depth or (eager and self._event_jobs and self._event_jobs[0].done()):
            events += self._event_jobs.popleft().result()
        return events

    def _judge(self, count: int) -> Table:
        floors = self._floors.take(count)
        verdicts = np.empty((2, len(self._names), *floors.shape))
        for (name, tap, detector), columns in zip(self._listeners, self._columns, strict=True):
            channels = list(tap.channels)
            summaries = [(rows := column.take(count)).reshape(-1, *rows.shape[2:]) for column in columns]
            doubt = Doubt(*(floors[field][:, channels].ravel() for field in Doubt._fields))
            verdict = detector.judge_in_doubt(summaries, doubt)
            verdicts[:, self._names.index(name)][..., channels] = np.reshape(verdict, (2, count, -1))
        power = np.empty(floors.shape)
        for tap, meter in self._meters.items():
            power[:, list(tap.channels)] = meter.take(count) / (self._plan.interval * tap.bins // self._plan.size)
        if not self._raw:
            power *= floors["noise"] * np.exp(self._tuning.level_offset)
        starts = self._clock.sample + self._grid.starts(np.arange(self._decided, self._decided + count))
        self._decided += count
        flags = floors["flags"] | self._flags.take(count)[:, None]
        statistics, log_p = verdicts
        log_p = self._tuning.corrected(log_p, (flags & UNUSABLE == 0) & (power < _PLAINLY_BUSY * floors["noise"]))
        return Table(statistics, log_p, power, floors["noise"], flags, self._names, starts, self._plan.interval)
