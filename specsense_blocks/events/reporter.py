"""Follows tracks from page to page, has each one identified, and says when to report it."""

from collections import deque
from collections.abc import Callable

import numpy as np

from specsense_blocks.decisions import Clock
from specsense_blocks.events.describing import Describer, lies_on, log_p_of, sums_of
from specsense_blocks.events.numerology import describe
from specsense_blocks.events.pages import Page
from specsense_blocks.events.runs import follow_runs
from specsense_blocks.events.tracks import MAX_TRACKS, Piece, Track, link
from specsense_blocks.frontend.censoring import DYNAMIC_RANGE
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.frontend.floor import NEAR_CENTRE
from specsense_blocks.records import Event
from specsense_blocks.tuning import Tuning

ONGOING_EVERY_S = 1.0
_ANNOUNCE_S, _ANNOUNCE = 0.1, 1 << 21  # a signal is first reported once it has lasted this time, or these samples


class Reporter:
    """Frames count from `clock`'s sample. Pages must come in order."""

    def __init__(self, tuning: Tuning, clock: Clock, next_id: Callable[[], int]) -> None:
        self._tuning, self._plan, self._clock = tuning, tuning.plan, clock
        self._describer = Describer(tuning, clock, next_id)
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
            if track.start < 2 and lies_on(track, stations):
                piece, number, _ = track.recent[-1]
                piece.gap, track.recent[-1] = (
                    max(piece.gap, 2 * page.stop - page.first - piece.stop),
                    (piece, number, page.stop),
                )
            track.recent = [entry for entry in track.recent if entry[2] >= page.stop - page.context]
        ended += [track for count, track in enumerate(self._open) if last or not track.recent or count >= MAX_TRACKS]
        self._open = [track for track in self._open[: MAX_TRACKS * (not last)] if track.recent]
        ended = self._identify(page, ended)
        self._ended.extend(track for track in ended if track.sure)
        for table, pfa in page.tables:
            self._ended_runs += follow_runs(self._runs, table, pfa, self._plan, self._clock.sample)
        # A run waits until the scan has had its say on the same samples.
        ripe = [run for run in self._ended_runs if last or run.stop < page.first]
        self._ended_runs = [run for run in self._ended_runs if run not in ripe]
        lasting = [*self._open, *self._follow_absorbed(page), *filter(self._stands_alone, self._runs.values())]
        ended += [*filter(self._stands_alone, ripe), *lasting * last]
        due = [track for track in lasting * (not last) if track.sure and self._is_due(track)]
        ended = sorted((track for track in ended if track.sure or track.id), key=lambda track: track.start)
        return self._describer.events(ended, due, page)

    def _identify(self, page: Page, ended: list[Track]) -> list[Track]:
        """Say what each track is. Returns the ended ones that are still to be reported, since that may merge some."""
        identifier, namer, samples = self._tuning.identifier, self._tuning.namer, (page.stop - page.first) * self._hop
        identifier.earn(samples)
        if namer:
            namer.earn(samples)
        tracks, twins = [*self._open, *ended], list[Track]()
        for track in tracks:
            track.sure = track.sure or self._has_lasted(track, page)
            if not track.sure or track.votes > 0 or (twins and track in twins):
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
        # A run of decisions waits longer, because the scan may yet explain it.
        wait = (
            ONGOING_EVERY_S * rate_hz
            if track.reported_at or track.log_p is not None
            else min(_ANNOUNCE_S * rate_hz, _ANNOUNCE)
        )
        return (track.stop - max(track.start, track.reported_at)) * self._hop >= wait

    def _has_lasted(self, track: Track, page: Page) -> bool:
        """Whether a track that no single tile made sure is so now. Noise does not repeat a box for three pages."""
        budget = self._plan.config.false_events / 3600 * self._hop / self._plan.rate_hz
        lasted = track.flat or track.stop - track.start > 2.5 * (page.stop - page.first)
        return bool(lasted and log_p_of([track], [sums_of(track)], page)[0] < np.log(budget))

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
