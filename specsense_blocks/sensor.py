"""The sensor's stages in order, for an unbroken stretch of conditioned samples.

    spectrogram -> noise model -> channeliser -> detectors -> fusion -> decisions
                              \\-> scan -> tracks -> events

There are no threads here. `summarise` and `events.scan` hold what costs per sample, and a scheduler may run them
for several blocks and pages at once. The two steps of `summarise` that keep state are marked `in_order`.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.borders import Borders
from specsense_blocks.context import IntervalFlags, IntervalNoise
from specsense_blocks.decisions import Clock, Table, decide
from specsense_blocks.detectors.base import Uncertainty
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.detectors.pooling import Backlog, Intervals, Parts, Splitter, Summaries
from specsense_blocks.events.pages import Page, Pager
from specsense_blocks.events.reporter import Reporter
from specsense_blocks.events.tracks import Piece
from specsense_blocks.frontend.channeliser import ChannelGroup, Channeliser
from specsense_blocks.frontend.conditioning import Clean
from specsense_blocks.frontend.flags import DEAD, GROUP
from specsense_blocks.frontend.floor import Estimate
from specsense_blocks.frontend.spectrogram import Cut, FrameCutter, Frames, analyse
from specsense_blocks.on_air import Envelope
from specsense_blocks.plan import ChannelSet
from specsense_blocks.records import Decision, Event
from specsense_blocks.sensitivity import Sensitivity
from specsense_blocks.tuning import Tuning

InOrder = Callable[[int], AbstractContextManager[None]]
_DROWNED = 10.0  # times the noise, which no swing of a gain reaches
_BATCH = 256  # decisions that are worth judging at once


@dataclass
class Shared:
    """What outlives a stretch of samples, at every tuning."""

    pfa: float
    events: int = 0
    unusable: int = 0  # samples since the last usable block

    def next_event_id(self) -> int:
        self.events += 1
        return self.events


class Taken(NamedTuple):
    block: Clean
    cut: Cut | None  # None if nothing needs a spectrogram
    position: int  # the source's samples so far
    last: bool = False


class Summarised(NamedTuple):
    taken: Taken
    frames: Frames | None
    estimates: list[Estimate]
    parts: Parts


class Stages:
    def __init__(self, tuning: Tuning, clock: Clock, skip: int, shared: Shared) -> None:
        """`clock` is that of the first sample, and the first interval begins `skip` samples after it."""
        assert tuning.noise is not None
        self.plan = plan = tuning.plan
        self._tuning, self._noise, self._clock, self._shared = tuning, tuning.noise, clock, shared
        self._intervals, self._position, self._decided = Intervals(skip, plan.interval), 0, 0
        self._splitters: dict[ChannelSet, Splitter] = {}
        self._assignments, self._names = tuning.assignments, tuning.names
        self._summaries = [[self._splitter(s).attach(pool) for pool in d.pools] for _, s, d in self._assignments]
        self._raw = Splitter(self._intervals, 1) if plan.whole_band and not plan.white else None
        self._meters = {channels: self._meter(channels) for channels in plan.energy_sets()}
        self._envelopes = [
            (group, envelope, self._splitter(group).attach(envelope))
            for group in plan.energy_sets()
            if (envelope := Envelope(plan.interval * group.bins // plan.size)).useful
        ]
        self._sensitivity = Sensitivity(plan, self._names, tuning.level_offset, tuning.fixed)
        self._flags, self._noises = (
            IntervalFlags(self._intervals),
            IntervalNoise(plan, self._intervals, tuning.level_offset),
        )
        self._backlogs: set[Backlog] = {self._flags, self._noises, *self._meters.values()}.union(*self._summaries)
        self._backlogs |= {summaries for _, _, summaries in self._envelopes}
        # What is heard on a border counts for one of the detectors whose filters are deaf there.
        self._deaf = [self._names.index(name) for name in ("tf", "ed") if name in self._names][:1]
        self._borders = Borders(plan, self._intervals) if self._deaf and not plan.whole_band else None
        self._backlogs |= {self._borders} if self._borders else set()
        # The whole band of known white noise only needs scaling.
        self._filtered = [s for s in self._splitters if not (plan.white and s.bins == plan.size)]
        edges = np.array([plan.centres, plan.lower, plan.upper])
        groups = [ChannelGroup(plan.size, s.bins, *edges[:, list(s.channels)]) for s in self._filtered]
        self._channeliser = Channeliser(groups, [self._splitters[s].lead for s in self._filtered]) if groups else None
        self._cutter = FrameCutter(plan.size) if groups or plan.config.events else None
        self._pager, self._reporter = Pager(plan), Reporter(tuning, clock, shared.next_event_id)
        self.page_samples = self._pager.frames * plan.size // 2
        #: Whether a block is too little work to hand to another thread.
        self.light = not self._cutter and all(isinstance(a.detector, EnergyDetector) for a in self._assignments)
        # Judging has a fixed cost, so a replay lets a few intervals gather.
        self._batch = 1 if plan.config.live else min(_BATCH / len(plan.channels), plan.patience / plan.interval)

    def take(self, block: Clean, count: int) -> Taken:
        """Give a block its place in the stream. `count` of its samples are the source's, and the rest padding."""
        self._position += count
        self._flags.push(block.flags)
        return Taken(block, self._cutter.cut(block) if self._cutter else None, self._position)

    def take_end(self) -> Taken:
        """Silence pushes the last frames through."""
        silence = Clean(np.zeros(self.plan.size, np.complex64), np.full(self.plan.size // GROUP, DEAD, np.uint8))
        return self.take(silence, 0)._replace(last=True)

    def summarise(self, taken: Taken, in_order: InOrder) -> Summarised:
        """From a block to each detector's summaries of it."""
        block, channeliser = taken.block, self._channeliser
        frames = taken.cut and analyse(taken.cut, channeliser.margin if channeliser else None)
        with in_order(0):
            estimates = self._noise.update(frames, block) if frames else [self._noise.constant()]
        whitened = channeliser and frames and channeliser.whiten(frames, estimates)
        streams = {s: self._scaled(block, x.lead) for s, x in self._splitters.items() if s not in self._filtered}
        with in_order(1):
            if channeliser and whitened:
                streams |= zip(self._filtered, channeliser.join(whitened, bool(estimates)), strict=True)
            jobs = [self._raw.push(block.samples[None])] if self._raw else []
            for channels, splitter in self._splitters.items():
                jobs += [splitter.push(streams[channels]), *([splitter.finish()] if taken.last else [])]
        kept = frames._replace(spectra=frames.spectra[:0].copy()) if frames else None
        return Summarised(taken, kept, estimates, [part for job in jobs for part in job()])

    def decide(self, summarised: Summarised) -> tuple[list[Decision], list[Page]]:
        """File a block's summaries, in order. Returns the decisions and the pages of spectrogram that it completes."""
        (block, cut, position, last), frames, estimates, parts = summarised
        for estimate in estimates:
            self._noises.push(estimate, None if cut else position)
            self._tuning.floor = estimate.floor
            if self._borders and frames:
                self._borders.push(frames, estimate)
        frames = frames if self.plan.config.events else None
        for summaries, part in parts:
            summaries.file(part)
        count = min(self._intervals.finished(position) - self._decided, *(b.count for b in self._backlogs))
        decisions, pfa = [], self._shared.pfa
        if count and (count >= self._batch or last):
            taken = {backlog: backlog.take(count) for backlog in self._backlogs}
            decisions = decide(table := self._judge(taken, count), self.plan.channels, self._clock, pfa)
            self._sensitivity.state(decisions, taken[self._noises], pfa)
            self._time(decisions, taken)
            if frames:
                self._pager.note(table, pfa)
        return decisions, self._pager.push(block, frames, estimates, position if last else None) if frames else []

    def report(self, page: Page, pieces: list[Piece]) -> list[Event]:
        """From what the scan found on a page to the events that it ends or goes on with. Pages must come in order."""
        return self._reporter.push(page, pieces)

    def _judge(self, taken: dict[Backlog, Array], count: int) -> Table:
        noise = taken[self._noises]
        power = np.empty(noise.shape)
        for group, meter in self._meters.items():
            channels = list(group.channels)
            power[:, channels] = taken[meter] / (self.plan.interval * group.bins // self.plan.size)
            if not self._raw:  # the filter leaves out a channel's edges, which hold noise but seldom any of its signal
                passed = np.minimum(group.bins / (self.plan.upper - self.plan.lower)[channels], 1)
                power[:, channels] += (1 - passed) * (1 - power[:, channels]) * (power[:, channels] > 1)
        if not self._raw:
            power *= noise["noise"] * np.exp(self._tuning.level_offset)
        # What is not known of the noise's shape and impulses matters only as far as noise fills the interval. That
        # frees the statistics which stop growing with a signal's power; those of `ed` and `tf` do not.
        drowned = noise.copy()
        for field in ("fast", "shape"):
            drowned[field] *= np.fmin(_DROWNED * noise["noise"] / (power + 1e-300), 1)
        verdicts = np.empty((2, len(self._names), *noise.shape))
        for (name, group, detector), pools in zip(self._assignments, self._summaries, strict=True):
            channels = list(group.channels)
            summaries = [taken[pool].reshape(-1, *taken[pool].shape[2:]) for pool in pools]
            known = noise if name in ("ed", "tf") else drowned
            uncertainty = Uncertainty(*(known[field][:, channels].ravel() for field in Uncertainty._fields))
            verdict = detector.judge_uncertain(summaries, uncertainty)
            verdicts[:, self._names.index(name)][..., channels] = np.reshape(verdict, (2, count, -1))
        if self._borders:
            verdicts[1, self._deaf] = np.minimum(verdicts[1, self._deaf], taken[self._borders])
        starts = self._clock.sample + self._intervals.starts(self._decided, self._decided + count)
        self._decided += count
        flags = noise["flags"] | taken[self._flags][:, None]
        return Table(verdicts[0], verdicts[1], power, noise["noise"], flags, self._names, starts, self.plan.interval)

    def _time(self, decisions: list[Decision], taken: dict[Backlog, Array]) -> None:
        """Say when the signal was on in each busy interval."""
        if any(busy := [decision.state == "busy" for decision in decisions]):
            numbers = np.where(busy, np.arange(len(busy)), -1).reshape(-1, len(self.plan.channels))
            for group, envelope, summaries in self._envelopes:
                if (wanted := (own := numbers[:, group.channels]) >= 0).any():
                    envelope.time([decisions[n] for n in own[wanted].tolist()], taken[summaries][wanted])

    def _splitter(self, group: ChannelSet) -> Splitter:
        intervals = self._intervals._replace(bins=group.bins, size=self.plan.size)
        return self._splitters.setdefault(group, Splitter(intervals, len(group.channels)))

    def _meter(self, group: ChannelSet) -> Summaries:
        """What measures a channel's power: unwhitened where that is at hand."""
        meter = EnergyDetector(self.plan.interval * group.bins // self.plan.size)
        return (self._raw or self._splitter(group)).attach(meter)

    def _scaled(self, block: Clean, lead: int) -> Samples:
        """In place, because nothing that comes later depends on the block's scale."""
        whole = block.whole
        if len(whole) < lead + len(block.samples):
            whole = np.concatenate([np.empty(lead, np.complex64), block.samples])
        values = whole[len(whole) - len(block.samples) :].view(np.float32)
        values *= np.float32((self._noise.floor.noise[0] * np.exp(self._tuning.level_offset)) ** -0.5)
        return whole[None, len(whole) - len(block.samples) - lead :]
