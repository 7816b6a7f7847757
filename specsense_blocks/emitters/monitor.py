"""Stands between the sensor and its outputs, and adds the records of emitters and alerts."""

import threading
import time
from collections.abc import Sequence
from typing import Protocol

import msgspec

from specsense_blocks.arrays import Samples
from specsense_blocks.emitters.alerts import Alerts
from specsense_blocks.emitters.grouping import Emitters
from specsense_blocks.emitters.jamming import Jamming
from specsense_blocks.emitters.profile import Profile
from specsense_blocks.plan import Plan
from specsense_blocks.records import Alert, Decision, Event, Record, Status, parse_time_ns
from specsense_blocks.runtime.ends import Output, Place

LEARN_S = 600.0  # long enough for a few messages from most periodic sensors
_REVIEW_S = 1.0  # of signal, between the records of an emitter that keeps changing
_STORE_S = 10.0  # on the clock, unless an emitter has come or gone
_DEAD_STATUSES = 4  # in a row; a slow radio's buffer may last a few seconds


class Memory(msgspec.Struct):
    """What one run hands on to the next."""

    profiles: list[Profile] = []
    watched: list[tuple[float, float, float]] = []  # bands, each with the seconds for which it has been observed
    open_alerts: list[Alert] = []
    last_emitter: int = 0
    last_alert: int = 0
    floors: list[tuple[float, float, float]] = []  # as they were before a jam that is still going on


class Store(Protocol):
    def remember(self, memory: Memory) -> None:
        """Its `profiles` are only those that have changed."""

    def new_names(self) -> dict[int, str | None]:
        """Those that a user has given since the last call, by emitter."""


class Monitor(Output):
    """A sweep of several `hops` hears each frequency now and then, so it finds no periods and misses nobody."""

    def __init__(
        self,
        inner: Output,
        plan: Plan,
        learn_s: float = LEARN_S,
        live: bool = False,
        hops: int = 1,
        memory: Memory | None = None,
        store: Store | None = None,
    ) -> None:
        memory = memory or Memory()
        self._inner, self._learn_s, self._live, self._hops, self._store = inner, learn_s, live, hops, store
        self.emitters = Emitters(memory.profiles, memory.last_emitter, timed=hops == 1)
        self.emitters.forget(plan.ignores)
        self._alerts = Alerts(self.emitters, learn_s, memory.open_alerts, memory.last_alert)
        self._jamming = Jamming(memory.floors)
        self._alerts.band, self._rate_hz = (plan.lower_hz, plan.lower_hz + plan.rate_hz), plan.rate_hz
        self._watched = {(lower_hz, upper_hz): seconds for lower_hz, upper_hz, seconds in memory.watched}
        self._lock, self._unstored = threading.Lock(), dict[int, Profile]()
        self._unreviewed_s = self._observed_s = self._stored_at = 0.0
        self._silent, self._dead_samples, self._stored_id = 0, False, -1

    def see(self, chunk: Samples, place: Place) -> None:
        self._rate_hz, lower_hz = place.clock.rate_hz, (place.freq_hz or 0) - place.clock.rate_hz / 2
        if (band := (lower_hz, lower_hz + self._rate_hz)) != self._alerts.band:
            with self._lock:
                self._inner.write(self._review())
                self._alerts.band = band
                if self._hops == 1:
                    self._jamming.forget()
        self._inner.see(chunk, place)

    def write(self, records: Sequence[Record]) -> None:
        """Any thread may call it."""
        with self._lock:
            if decisions := [record for record in records if type(record) is Decision]:
                self._advance(decisions)
            for record in records if len(decisions) < len(records) else ():
                if type(record) is Event:
                    self._note(record)
                elif type(record) is Status and self._live:
                    self._check_radio(record)
            status = bool(records) and type(records[-1]) is Status
            due = self._unreviewed_s >= _REVIEW_S or (status and self._live) or self._alerts.raised
            added = self._review() if due else []
            # A subscriber may take the last status for the end.
            self._inner.write([*added, *records] if status else [*records, *added] if added else records)

    def finish(self) -> Memory:
        with self._lock:
            self._stored_id = -1
            self._inner.write(self._review())
            return self._memory(list(self.emitters.profiles.values()))

    def _advance(self, decisions: list[Decision]) -> None:
        first, last, alerts = decisions[0], decisions[-1], self._alerts
        begin, end = first.sample_start, last.sample_start + last.sample_count
        unseen = {d.sample_start: d.sample_count for d in decisions if d.state == "unknown" and "masked" not in d.flags}
        observed_s = max(end - begin - sum(unseen.values()), 0) / self._rate_hz
        start_s = parse_time_ns(last.time) / 1e9 if last.time else last.sample_start / self._rate_hz
        alerts.now_s, alerts.dated = start_s + last.sample_count / self._rate_hz, bool(last.time)
        self._unreviewed_s += (end - begin) / self._rate_hz
        self._observed_s += observed_s
        self._watched[alerts.band] = self._watched.get(alerts.band, 0) + observed_s * self._hops
        self._dead_samples = not observed_s and ("dead" in last.flags or "not_finite" in last.flags)
        if observed_s and last.noise_dbfs is not None:
            learning = self._watched[alerts.band] < self._learn_s
            self._jamming.follow((last.freq_lower_hz, last.freq_upper_hz), last.noise_dbfs, observed_s, learning)

    def _note(self, event: Event) -> None:
        self._jamming.note(event)
        if (match := self.emitters.add(event)) and not match.profile.known:
            centre_hz, (lower_hz, upper_hz) = match.sighting.centre_hz, self._alerts.band
            watched_s = self._watched.get(self._alerts.band, 0) * (lower_hz <= centre_hz <= upper_hz)
            if watched_s < 2 * self._learn_s and len(self._watched) > 1:  # another tuning may have covered it
                watched_s = max(s * (a <= centre_hz <= b) for (a, b), s in self._watched.items())
            learning = watched_s - max(self._alerts.now_s - match.sighting.start_s, 0) < self._learn_s
            self._alerts.note(event, match, learning and self._learn_s > 0)

    def _check_radio(self, status: Status) -> None:
        alerts, silent = self._alerts, status.state == "reconnecting" or not status.received_hz or self._dead_samples
        self._silent = (self._silent + 1) * (silent and not status.observed_share)
        samples_time, (alerts.now_s, alerts.dated) = (
            (alerts.now_s, alerts.dated),
            (parse_time_ns(status.time) / 1e9, True),
        )
        if self._silent >= _DEAD_STATUSES:
            alerts.begin("dead", 0, f"The radio is dead: {'; '.join(status.problems) or 'no samples are arriving'}")
        elif status.observed_share:
            alerts.end("dead", 0, "The radio is working again")
        alerts.now_s, alerts.dated = samples_time

    def _review(self) -> list[Record]:
        emitters, alerts = self.emitters, self._alerts
        for number, name in self._store.new_names().items() if self._store else ():
            if (profile := emitters.profiles.get(number)) and profile.name != name:
                profile.name, emitters.changed[number] = name, profile
        alerts.review(self._observed_s, timed=self._hops == 1)
        self._observed_s = self._unreviewed_s = 0.0
        if (rise_db := self._jamming.take_rise_db()) and self._watched.get(alerts.band, 0) >= self._learn_s:
            alerts.begin("jammed", 0, f"The floor of the whole band has risen by {rise_db:.0f} dB")
        elif self._jamming.over:
            alerts.end("jammed", 0, "The floor has come down again")
        self._unstored |= emitters.changed
        added: list[Record] = [
            *emitters.gone.values(),
            *(p.record() for p in emitters.changed.values()),
            *alerts.raised,
        ]
        for number in emitters.gone:
            self._unstored.pop(number, None)
        urgent = alerts.raised or emitters.gone or emitters.last_id != self._stored_id
        if self._store and (urgent or time.monotonic() - self._stored_at > _STORE_S):
            self._store.remember(self._memory(list(self._unstored.values())))
            self._unstored, self._stored_at, self._stored_id = {}, time.monotonic(), emitters.last_id
        emitters.changed, emitters.gone, alerts.raised = {}, {}, []
        return added

    def _memory(self, profiles: list[Profile]) -> Memory:
        watched = [(*band, seconds) for band, seconds in self._watched.items()]
        alerts, floors = self._alerts, self._jamming.usual if ("jammed", 0) in self._alerts.open else []
        return Memory(profiles, watched, list(alerts.open.values()), self.emitters.last_id, alerts.last_id, floors)
