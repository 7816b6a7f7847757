"""Decides which tracks and runs are signals in their own right, and writes their event records."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.dsp.conditioning import Clean, Flag
from specsense_blocks.dsp.floor import DYNAMIC_RANGE
from specsense_blocks.dsp.spectrogram import Frames
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.records import Event, Ofdm, flag_names
from specsense_blocks.sensing.decisions import Clock, Table
from specsense_blocks.sensing.events.finder import Finder
from specsense_blocks.sensing.events.limits import box_log_p
from specsense_blocks.sensing.events.numerology import describe
from specsense_blocks.sensing.events.runs import Run, RunFinder
from specsense_blocks.sensing.events.track import Track, is_side_effect
from specsense_blocks.sensing.tuning import Tuning

ONGOING_EVERY_S = 1.0
_OUTSIDE = 0.005  # the share of a signal's power that may lie beyond each of its edges


class Reporter:
    """Positions count samples from `clock`'s. Call it from one thread at a time."""

    def __init__(self, tuning: Tuning, clock: Clock, ids: Iterator[int]) -> None:
        plan = tuning.plan
        self._tuning, self._plan, self._clock, self._ids, self._hop = tuning, plan, clock, ids, plan.size // 2
        # The spectrogram and the decisions share the budget.
        budget = plan.config.false_events
        self._finder = Finder(plan.size, plan.rate_hz, 0.8 * budget)
        self._runs = RunFinder(0.2 * budget / 3600 * plan.interval / plan.rate_hz / len(plan.channels))
        self._identifier = tuning.identifier
        self._identifier.restart(2 * self._finder.page_frames * self._hop)
        self._recent: deque[Track] = deque(maxlen=256)
        self._ended_runs: list[Run] = []
        self._estimate: Estimate | None = None
        self._position = 0
        self._spurs: list[Track] = []

    def push(self, block: Clean, frames: Frames, estimate: Estimate, position: int) -> list[Event]:
        if not len(estimate.levels) and self._estimate:
            estimate = estimate._replace(levels=self._estimate.levels)
        self._estimate, self._position, searched = estimate, position, self._finder.searched
        self._identifier.push(block.samples)
        ended = self._finder.push(frames, estimate)
        if self._finder.searched == searched:
            return []
        events = self._report(ended)
        for track in self._finder.open:
            self._identifier.update(track, ended=False)
        for track in [*self._finder.open, *self._steady_spurs()]:
            due = self._due(track, track.first * self._hop, track.stop * self._hop)
            if due and (track.id or not self._is_side_effect(track)):
                events.append(self._track_event(track, ongoing=True))
        return events

    def push_decisions(self, table: Table, pfa: float) -> list[Event]:
        self._ended_runs += self._runs.push(table, pfa)
        # A run waits until the spectrogram has had its say on the same samples.
        searched = self._clock.sample + self._finder.searched * self._hop
        ripe = [run for run in self._ended_runs if run.stop <= searched]
        self._ended_runs = [run for run in self._ended_runs if run.stop > searched]
        events = [self._run_event(run, False) for run in ripe if self._stands_alone(run)]
        due = [run for run in self._runs.open.values() if self._due(run, run.start, min(run.stop, searched))]
        return events + [self._run_event(run, True) for run in due if self._stands_alone(run)]

    def finish(self, position: int) -> list[Event]:
        self._position = position
        events = self._report(self._finder.finish())
        self._identifier.restart(0)
        events += [self._track_event(track, False) for track in self._steady_spurs()]
        runs = [*self._ended_runs, *self._runs.open.values()]
        return events + [self._run_event(run, False) for run in runs if self._stands_alone(run)]

    def _due(self, signal: Track | Run, start: int, stop: int) -> bool:
        if stop - max(start, signal.reported_at) < ONGOING_EVERY_S * self._plan.rate_hz:
            return False
        signal.reported_at = stop
        return True

    def _report(self, ended: list[Track]) -> list[Event]:
        self._recent.extend(ended)
        events = []
        for track in sorted(ended, key=lambda track: track.first):
            if track.id or (track.level > 1 and not self._is_side_effect(track)):
                self._identifier.update(track, ended=True)
                events.append(self._track_event(track, ongoing=False))
            track.samples = []
        return events

    def _is_side_effect(self, track: Track) -> bool:
        # Tracks are remembered in the order in which they ended, give or take a page.
        earliest = track.first - 4 * track.blur
        lately = itertools.takewhile(
            lambda other: other.stop + 2 * self._finder.page_frames >= earliest, reversed(self._recent)
        )
        return any(
            is_side_effect(track, other, self._plan.size, clipped=bool(other.flags))
            for other in (*self._finder.open, *lately)
            if other.stop >= earliest and other.first - 4 < track.stop and other.level > track.level
        )

    def _stands_alone(self, run: Run) -> bool:
        """Whether the spectrogram's events leave most of a run unexplained."""
        start, stop = ((at - self._clock.sample) // self._hop for at in (run.start, run.stop))
        lower, upper = self._plan.lower[run.channel], self._plan.upper[run.channel]
        margin, near = self._plan.interval // self._hop + 1, (*self._finder.open, *self._recent)
        start = (
            max(start, min((track.first for track in self._recent), default=0)) if len(self._recent) == 256 else start
        )
        covered = sum(
            max(0, min(track.stop + margin, stop) - max(track.first - margin, start))
            for track in near
            if track.lower < upper and track.upper > lower and (track.ofdm or not self._tuning.ofdm)
        )
        return bool(run.id) or 2 * covered < stop - start

    def _steady_spurs(self) -> list[Track]:
        """Lines that the floor has absorbed, listed once for each tuning."""
        if self._estimate and not self._tuning.steady_listed:
            floor, self._tuning.steady_listed = self._estimate.floor, True
            for lower, upper, absorbed in floor.steady:
                if absorbed and floor.noise[lower] > floor.passband / DYNAMIC_RANGE:
                    ratio = floor.density[lower:upper] / floor.noise[lower:upper]
                    self._spurs.append(Track(0, 1, lower, upper, ratio, np.ones(1), np.ones(1), searched=True))
        for track in self._spurs:
            frames = self._position // self._hop + 2
            sums, track.stop = track.sums * frames / track.frames, frames
            track.set_sums(sums)
        return self._spurs

    def _track_event(self, track: Track, ongoing: bool) -> Event:
        plan, estimate, finder = self._plan, self._estimate, self._finder
        assert estimate is not None
        floor, excess = estimate.floor, np.maximum(track.sums / track.frames - 1, 0)
        cumulative = np.cumsum(excess) / max(excess.sum(), 1e-30)
        lower, upper = (min(int(cumulative.searchsorted(share)), track.bins - 1) for share in (_OUTSIDE, 1 - _OUTSIDE))
        upper += 1
        bins = slice(track.lower + lower, track.lower + upper)
        noise = floor.noise[bins] * np.exp(estimate.levels[-1]) / plan.size
        ratio = track.sums[lower:upper] / track.frames
        # A frame is centred on its index, and its power says how much of it the signal filled.
        level = max(track.level - 1, 1e-9)
        late, early = (_unfilled(edge, level) for edge in (track.envelope[:2], track.ending[-2:]))
        if track.frames < 4:
            late = early = (
                track.frames - max(1, float(np.sum(track.envelope - 1) / max(track.envelope.max() - 1, 1e-9)))
            ) / 2
        start = 0 if track.first <= 1 else round((track.first - 0.5 + late) * self._hop)
        stop = round((track.stop - 0.5 - early) * self._hop)
        stop = self._position if stop > self._position - plan.size else stop
        steady = (
            start < plan.timing.startup / 8
            and stop >= min(plan.timing.startup, self._position)
            and any(line.lower < track.upper and line.upper > track.lower for line in floor.steady)
        )
        log_p = box_log_p(track.level, track.frames, track.bins, finder.doubt)
        return self._event(
            track,
            ongoing,
            (self._clock.sample + start, self._clock.sample + max(stop, start + 1)),
            tuple(
                plan.lower_hz + (edge - 0.5) * plan.rate_hz / plan.size for edge in (max(bins.start, 0.5), bins.stop)
            ),
            log_p + np.log(finder.shapes * plan.size / track.bins),
            (float(ratio @ noise), float(noise.sum() / np.exp(self._tuning.level_offset))),
            track.flags | int(Flag.STEADY) * steady,
            track.ofdm,
        )

    def _run_event(self, run: Run, ongoing: bool) -> Event:
        plan, found = self._plan, self._tuning.ofdm
        powers = run.power / run.intervals, run.noise / run.intervals
        ofdm = found and describe(found, plan.rate_hz)
        return self._event(
            run, ongoing, (run.start, run.stop), plan.channels[run.channel][1:], run.log_p, powers, 0, ofdm
        )

    def _event(
        self,
        signal: Track | Run,
        ongoing: bool,
        samples: tuple[int, int],
        edges_hz: tuple[float, ...],
        log_p: float,
        powers: tuple[float, float],
        flags: int,
        ofdm: Ofdm | None,
    ) -> Event:
        signal.id = signal.id or next(self._ids)
        (start, stop), (power, noise) = samples, powers
        snr_db, power_dbfs = (
            round(10 * math.log10(value), 2) if value > 0 else None for value in (power / noise - 1, power)
        )
        return Event(
            id=signal.id,
            ongoing=ongoing,
            sample_start=start,
            sample_count=stop - start,
            time=self._clock.times(np.array([start]))[0],
            duration_s=(stop - start) / self._plan.rate_hz,
            freq_lower_hz=round(float(edges_hz[0]), 1),
            freq_upper_hz=round(float(edges_hz[1]), 1),
            p_value=float(np.exp(min(log_p, 0))),
            snr_db=snr_db,
            power_dbfs=power_dbfs,
            flags=flag_names(flags),
            ofdm=ofdm,
        )


def _unfilled(edge: Floats, level: float) -> float:
    """How many of a track's outermost frames were empty, for a signal strong enough to tell."""
    return float(sum(1 - min(max((value - 1) / level, 0), 1) for value in edge.tolist())) if level > 8 else 0.0
