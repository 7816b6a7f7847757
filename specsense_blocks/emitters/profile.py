"""All that is remembered of one emitter. The history stores it as JSON, so a change here needs a migration there."""

import math
from typing import Literal

import msgspec

from specsense_blocks.emitters.habits import Habits, Sighting
from specsense_blocks.records import Emitter, timestamp

_KEPT, _KEPT_HOPPING = 64, 256  # sightings
_EVERY_TIME = 16  # events after each of which the habits are worked out again; later, once a second will do
LAG_S = 3.0  # by which events may come unevenly, as pages of spectrogram are completed


class Profile(msgspec.Struct, kw_only=True, eq=False):
    id: int
    habits: Habits
    first_s: float
    dated: bool  # times count from 1970
    name: str | None = None
    recent: list[Sighting] = []
    on_air: Sighting | None = None  # an event that has not ended
    events: int = 0
    last_s: float = -math.inf  # when the latest event stopped
    # These count only the time for which its frequency was being observed.
    on_s: float = 0.0
    span_s: float = 0.0  # from the first event's start to the last one's
    quiet_s: float | None = None  # since the last event; None if nobody is counting, and all the time was observed
    longest_quiet_s: float = 0.0
    hops: tuple[float, float] | None = None  # the range of a hopper's centres
    known: bool = False  # it was learnt or has been announced, and so is not new any more
    doubted: int = 0  # events that spoke for its being new, but not surely
    missing: bool = False
    offset_db: float | None = None  # from dBFS to dBm, at its latest event

    @property
    def band(self) -> tuple[float, float]:
        lowest, highest = self.hops or (self.habits.usual.centre_hz,) * 2
        return lowest - self.habits.usual.width_hz / 2, highest + self.habits.usual.width_hz / 2

    @property
    def regular(self) -> bool:
        """Whether it has been heard in a fair share of its periods, ever since it came."""
        rhythm = self.habits.rhythm
        return rhythm is not None and rhythm.missed < 0.6 and self.span_s < 3 * self.events * rhythm.period_s

    def credit(self, sighting: Sighting) -> None:
        """Count a burst of the usual kind, which was seen only as a part of this sighting."""
        self._end_quiet(sighting)
        self.events, self.on_s = self.events + 1, self.on_s + self.habits.usual.duration_s

    def hear(self, sighting: Sighting, timed: bool) -> None:
        """Note an event that is still going on."""
        self._end_quiet(sighting)
        self.on_air = sighting
        if not self.recent:
            self.habits = Habits.of([sighting], timed)

    def add(self, sighting: Sighting, timed: bool) -> bool:
        """Returns whether the habits were worked out again."""
        self._end_quiet(sighting)
        self.events, self.on_s = self.events + 1, self.on_s + sighting.duration_s
        if self.recent and sighting.stop_s < self.recent[-1].start_s - 1:  # the clock has gone back
            self.recent, self.last_s = [], sighting.stop_s
        self.recent.append(sighting)
        del self.recent[: -(_KEPT_HOPPING if self.hops else _KEPT)]
        if self.hops:
            self.hops = min(self.hops[0], sighting.centre_hz), max(self.hops[1], sighting.centre_hz)
        if stale := len(self.recent) <= _EVERY_TIME or abs(sighting.start_s - self.habits.usual.start_s) >= 1:
            self.habits = Habits.of(self.recent, timed)
        return stale

    def recount(self, sightings: list[Sighting], events: int, timed: bool) -> None:
        """Stand for `events` events, of which these are the latest, after a merge or a split."""
        self.recent = sightings = sorted(sightings, key=lambda sighting: sighting.start_s)[-_KEPT_HOPPING:]
        self.habits, self.events = Habits.of(sightings, timed), events
        self.on_s = sum(sighting.duration_s for sighting in sightings) * events / len(sightings)
        self.span_s = (sightings[-1].start_s - sightings[0].start_s) * (events - 1) / max(len(sightings) - 1, 1)
        self.last_s, self.longest_quiet_s = max(sighting.stop_s for sighting in sightings), 0.0
        if events == len(sightings):
            self.first_s = sightings[0].start_s

    def record(self, gone: Literal["merged", "forgotten"] | None = None, merged_into: int | None = None) -> Emitter:
        usual, rhythm, (lower_hz, upper_hz) = self.habits.usual, self.habits.rhythm, self.band
        period_s = rhythm.period_s if rhythm else usual.pulse_period_s
        # The last event's own length lies beyond the span.
        on_s = self.on_s + (
            self.on_air.duration_s if self.on_air else -self.recent[-1].duration_s if self.recent else 0
        )
        span_s = self.span_s + (self.on_air.duration_s if self.on_air else 0)
        return Emitter(
            name=self.name,
            id=self.id,
            state=gone or ("missing" if self.missing else "present"),
            merged_into=merged_into,
            freq_lower_hz=round(lower_hz, 1),
            freq_upper_hz=round(upper_hz, 1),
            width_hz=round(usual.width_hz, 1),
            hopping=bool(self.hops),
            kind=usual.kind,
            symbol_rate_hz=usual.symbol_rate_hz,
            snr_db=usual.snr_db,
            power_dbfs=usual.power_dbfs,
            duration_s=usual.duration_s,
            events=self.events + bool(self.on_air),
            first_seen=timestamp(self.first_s) if self.dated else None,
            last_seen=timestamp(self.last_s) if self.dated else None,
            first_seen_s=round(self.first_s, 6),
            last_seen_s=round(self.last_s, 6),
            duty=float(f"{min(on_s / span_s, 1):.3g}") if span_s > 0 else None,
            period_s=period_s and float(f"{period_s:.5g}"),
            power_dbm=None if self.offset_db is None else round(usual.power_dbfs + self.offset_db, 2),
        )

    def _end_quiet(self, sighting: Sighting) -> None:
        if self.recent and not self.on_air:
            quiet_s = min(sighting.start_s - self.last_s, math.inf if self.quiet_s is None else self.quiet_s + LAG_S)
            self.span_s += max(quiet_s + self.recent[-1].duration_s, 0)
            self.longest_quiet_s = max(self.longest_quiet_s, quiet_s * (not self.missing))
        self.on_air, self.quiet_s, self.missing = None, self.quiet_s and 0.0, False
        self.last_s = max(self.last_s, sighting.stop_s)
