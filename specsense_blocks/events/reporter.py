"""Follows tracks from page to page, says what each one is, and writes their event records."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from specsense_blocks.decisions import Clock
from specsense_blocks.events.naming import name_of
from specsense_blocks.events.numerology import describe
from specsense_blocks.events.pages import Page
from specsense_blocks.events.runs import follow_runs
from specsense_blocks.events.scan import box_log_p, errors_of
from specsense_blocks.events.tracks import MAX_TRACKS, Piece, Track, link
from specsense_blocks.frontend.censoring import DYNAMIC_RANGE, passband
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.frontend.floor import FAINT, NEAR_CENTRE, Steady
from specsense_blocks.records import Event, decibels, flag_names
from specsense_blocks.tuning import Tuning

ONGOING_EVERY_S = 1.0
_ANNOUNCE_S, _ANNOUNCE = 0.1, 1 << 21  # a signal is first reported once it has lasted this time, or these samples
_OUTSIDE = 0.005  # the share of a signal's power that may lie beyond each of its edges
_LINE_WIDTH = 4.0  # the equivalent bandwidth of a line, in bins: two for the window, and two for drift
_CLEAR = 4.0  # the SNR above which something steady and wider than a line is taken for a station
_LASTING = 0.1  # seconds; a rise of the whole band that is shorter than this is a packet or a pulse


class Reporter:
    """Frames count from `clock`'s sample. Pages must come in order."""

    def __init__(self, tuning: Tuning, clock: Clock, next_id: Callable[[], int]) -> None:
        self._tuning, self._plan, self._clock, self._next_id = tuning, tuning.plan, clock, next_id
        self._hop = self._plan.size // 2
        self._open: list[Track] = []
        self._ended: deque[Track] = deque(maxlen=256)
        self._runs: dict[int, Track] = {}
        self._ended_runs: list[Track] = []
        self._absorbed: list[Track] = []

    def push(self, page: Page, pieces: list[Piece]) -> list[Event]:
        last, identifier = page.end is not None, self._tuning.identifier
        for piece in pieces:  # the empty symbols of OFDM that is always on are no pause
            piece.gap = max(piece.gap, identifier.shortest / self._hop)
        ended = link(self._open, pieces, page.first)
        stations = [each for each in page.parts[-1][1].floor.steady if not each.absorbed]
        for track in self._open:
            # One that was on from the start has not ended until the noise model has seen the floor under it.
            if track.start < 2 and _lies_on(track, stations):
                piece, number, _ = track.recent[-1]
                piece.gap, track.recent[-1] = (
                    max(piece.gap, 2 * page.stop - page.first - piece.stop),
                    (piece, number, page.stop),
                )
            track.recent = [entry for entry in track.recent if entry[2] >= page.stop - page.context]
        ended += [track for count, track in enumerate(self._open) if last or not track.recent or count >= MAX_TRACKS]
        self._open = [track for track in self._open if track not in ended]
        ended = self._identify(page, ended)
        self._ended.extend(track for track in ended if track.sure)
        for table, pfa in page.tables:
            self._ended_runs += follow_runs(self._runs, table, pfa, self._plan, self._clock.sample)
        # A run waits until the scan has had its say on the same samples.
        ripe = [run for run in self._ended_runs if last or run.stop < page.first]
        self._ended_runs = [run for run in self._ended_runs if run not in ripe]
        lasting = [*self._open, *self._follow_absorbed(page), *filter(self._stands_alone, self._runs.values())]
        ended += [*filter(self._stands_alone, ripe), *lasting * last]
        due = filter(self._is_due, lasting * (not last))
        events = [
            self._event(track, page, False) for track in sorted(ended, key=lambda t: t.start) if track.sure or track.id
        ]
        return events + [self._event(track, page, True) for track in due if track.sure]

    def _identify(self, page: Page, ended: list[Track]) -> list[Track]:
        """Say what each track is. Returns the ended ones that are still to be reported, since that may merge some."""
        identifier, namer, samples = self._tuning.identifier, self._tuning.namer, (page.stop - page.first) * self._hop
        identifier.earn(samples)
        if namer:
            namer.earn(samples)
        tracks, twins = [*self._open, *ended], list[Track]()
        for track in tracks:
            track.sure = track.sure or self._has_lasted(track, page)
            if not track.sure or track.votes > 0 or track in twins:
                continue
            over = not track.recent or page.end is not None or bool(track.successor)
            identifier.update(track, page, over)
            # Bursts that are too short to show the symbols of OFDM that is always on are its parts.
            part = identifier.shortest and (track.stop - track.start - 2) * self._hop < identifier.shortest
            if not namer or part or track.successor:
                continue
            if twin := namer.update(track, page, over, self._is_due(track), tracks):
                track.absorb(twin)
                twins.append(twin)
                track.id, twin.id = (track.id, twin.id) if track.id else (twin.id, None)
        if twins:
            self._open = [track for track in tracks if track.recent and not track.successor and page.end is None]
            ended = [track for track in tracks if track not in self._open and (track.id or track not in twins)]
        return ended

    def _is_due(self, track: Track) -> bool:
        """Whether it is time to say that a track goes on."""
        rate_hz = self._plan.rate_hz
        wait = ONGOING_EVERY_S * rate_hz if track.reported_at else min(_ANNOUNCE_S * rate_hz, _ANNOUNCE)
        return (track.stop - max(track.start, track.reported_at)) * self._hop >= wait

    def _has_lasted(self, track: Track, page: Page) -> bool:
        """Whether a track that no single tile made sure is so now. Noise does not repeat a box for three pages."""
        budget = self._plan.config.false_events / 3600 * self._hop / self._plan.rate_hz
        return bool(track.flat or track.stop - track.start > 2.5 * (page.stop - page.first)) and self._log_p(
            track, page
        ) < np.log(budget)

    def _log_p(self, track: Track, page: Page) -> float:
        frames, bins = max(track.stop - track.start, 1), track.upper - track.lower
        mean = 1 + np.mean(track.energy / track.noise[track.lower : track.upper]) / frames
        box = np.array([[mean], [frames], [bins]])
        return float(
            box_log_p(box[0], box[1], box[2], errors_of(page.parts[-1][1]))[0] + np.log(self._plan.size / bins)
        )

    def _stands_alone(self, run: Track) -> bool:
        """Whether the scan's events leave most of a run unexplained."""
        margin = self._plan.interval / self._hop + 1
        start = max(run.start, self._ended[0].start) if len(self._ended) == self._ended.maxlen else run.start
        covered = sum(
            max(0, min(track.stop + margin, run.stop) - max(track.start - margin, start))
            for track in (*self._open, *self._ended)
            if track.lower < run.upper and track.upper > run.lower and (track.ofdm or not self._tuning.ofdm)
        )
        run.ofdm = self._tuning.ofdm and describe(self._tuning.ofdm, self._plan.rate_hz)
        return bool(run.id) or 2 * covered < run.stop - start

    def _follow_absorbed(self, page: Page) -> list[Track]:
        """What the noise model has absorbed. It is listed once for each tuning, and lasts as long as the samples."""
        floor, _, levels = page.parts[0][1][:3]
        if not self._tuning.steady_listed:
            self._tuning.steady_listed, gain = True, np.exp(levels.max())
            for lower, upper, absorbed in floor.steady:
                if absorbed and floor.noise[lower] > floor.passband / DYNAMIC_RANGE:
                    energy = (floor.density - floor.noise)[lower:upper] * gain
                    at_centre = abs(lower + energy.argmax() - len(floor.noise) / 2) < NEAR_CENTRE * len(floor.noise)
                    self._absorbed.append(
                        Track(0, 1, lower, upper, energy, floor.noise * gain, Flag.SPUR * bool(at_centre))
                    )
        for track in self._absorbed:
            stop = page.stop if page.end is None else page.end / self._hop
            track.energy, track.stop = track.energy * stop / track.stop, stop
        return self._absorbed

    def _flags(self, track: Track, page: Page, length: int) -> int:
        plan, energy, frames = self._plan, np.maximum(track.energy, 1e-300), max(track.stop - track.start, 1)
        snr = energy.sum() / (frames * track.noise[track.lower : track.upper].sum())
        # What stands above a reference may be weak, but is on the air. A tracked floor leaves faint errors of its own.
        throughout = track.start < 2 and length >= min(plan.timing.startup, page.end or np.inf) * 0.9
        steady = throughout and (_lies_on(track, page.parts[-1][1].floor.steady) or snr < 1) and not self._tuning.fixed
        line = (energy / energy.max()).sum() ** 2 < _LINE_WIDTH * ((energy / energy.max()) ** 2).sum()
        at_dc = abs(track.lower + int(energy.argmax()) - plan.size // 2) <= 1
        # Where the filter rolls off, the converter's own noise shows, and that does not move with the gain.
        rolled_off = 4 * track.noise[track.lower : track.upper].mean() < passband(track.noise)
        suspect = line or snr < _CLEAR if steady else (line and at_dc) or (snr < 1 and (line or rolled_off))
        flags = track.flags | Flag.STEADY * bool(steady)
        if track.votes > 0 and track.parent is not None and track.parent.root is not track:
            return flags | Flag.GHOST
        if 2 * track.flat > energy.sum() and length > _LASTING * plan.rate_hz and not track.ofdm:
            return flags | Flag.FLOOR_RISE
        return flags | Flag.SPUR * bool(
            suspect and track.log_p is None and energy.sum() < FAINT * frames * track.noise.sum()
        )

    def _event(self, track: Track, page: Page, ongoing: bool) -> Event:
        plan, end, track.reported_at = self._plan, page.end or np.inf, track.stop
        start, stop = (0 if track.start < 1.5 else round(track.start * self._hop)), round(track.stop * self._hop)
        length = max(int(end if stop > end - plan.size and track.log_p is None else stop) - start, 1)
        lower, upper, cumulative = 0, len(track.energy), np.cumsum(np.maximum(track.energy, 0))
        if track.log_p is None and cumulative[-1] > 0:
            lower, upper = cumulative.searchsorted(cumulative[-1] * np.array([_OUTSIDE, 1 - _OUTSIDE])) + np.arange(2)
        noise = track.noise[track.lower + lower : track.lower + upper].sum() / plan.size
        above = track.energy[lower:upper].sum() / plan.size / max(track.stop - track.start, 1)
        snr_db, power_dbfs = decibels(
            np.array([(above + noise) / noise * np.exp(self._tuning.level_offset) - 1, above + noise])
        )
        edges = plan.lower_hz + np.maximum(track.lower + np.array([lower, upper]) - 0.5, 0) * plan.rate_hz / plan.size
        flags = self._flags(track, page, length) | Flag.IGNORED * plan.ignores(*edges.tolist())
        parent = track.parent.root if track.parent and flags & Flag.GHOST else None
        for each in filter(None, (parent, track)):
            each.id = each.id or self._next_id()
        if not track.dated or track.dated[0] != start:  # a live clock is corrected, but only for recent samples
            track.dated = start, self._clock.times(np.array([self._clock.sample + start]))[0]
        return Event(
            id=track.id or 0,
            ongoing=ongoing,
            sample_start=self._clock.sample + start,
            sample_count=length,
            time=track.dated[1],
            duration_s=length / plan.rate_hz,
            freq_lower_hz=round(float(edges[0]), 1),
            freq_upper_hz=round(float(edges[1]), 1),
            p_value=float(np.exp(min(self._log_p(track, page) if track.log_p is None else track.log_p, 0))),
            snr_db=snr_db,
            power_dbfs=power_dbfs,
            flags=flag_names(flags),
            ofdm=track.ofdm,
            parent=parent.id if parent else None,
            **name_of(track)._asdict(),
        )


def _lies_on(track: Track, steady: Iterable[Steady]) -> bool:
    return any(each.lower < track.upper and each.upper > track.lower for each in steady)
