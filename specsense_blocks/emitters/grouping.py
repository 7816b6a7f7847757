"""Gives each event to the emitter that it departs from least, or to a new one."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.emitters.habits import ANOTHER, SETTLED, Habits, Sighting
from specsense_blocks.emitters.profile import Profile
from specsense_blocks.emitters.regrouping import alike, lodger, one_hopper
from specsense_blocks.records import Emitter, Event, by_frequency

MAX_EMITTERS = 2000
_MAX_CANDIDATES = 12  # for one event, the nearest in frequency
_YOUNG = 32  # events, while the period still reaches back to the first
_HOPPING = 0.75  # the departure of being anywhere in a hopper's range
# Regrouping may be tried this often a second, and this often at once.
_TRIES_HZ, _TRIES = 20.0, 400.0


class Match(NamedTuple):
    profile: Profile
    sighting: Sighting
    departure: float  # from the likeliest of the other emitters
    accompanied: bool  # a neighbour sent at the same time, so this may be a piece of that


class _Candidates(NamedTuple):
    best: Profile | None
    departure: float
    accompanied: bool
    senders: list[Profile]  # those whose regular bursts, disturbed, explain the event better


class Emitters:
    """Give it the events of one sensor, in the order in which they come.

    >>> emitters = Emitters()
    >>> for record in sense(path):
    ...     if record.topic == "event":
    ...         emitters.add(record)
    >>> emitters.records()
    """

    def __init__(self, profiles: Iterable[Profile] = (), last_id: int = 0, timed: bool = True) -> None:
        self.last_id, self._timed = last_id, timed
        self.profiles: dict[int, Profile] = {}
        self.changed: dict[int, Profile] = {}  # these two are for the caller to empty
        self.gone: dict[int, Emitter] = {}
        self._on_air: dict[int, Profile] = {}  # by the id of an event
        # A row for each emitter: its centre, how far from that it may be heard, and the logarithm of its length.
        self._table, self._rows, self._owners = np.empty((3, 64)), dict[int, int](), list[Profile]()
        self._tries, self._tried_s = _TRIES, -math.inf
        for profile in profiles:
            if profile.on_air:  # the last run was killed
                profile.add(profile.on_air, timed)
            self._file(profile)

    def records(self) -> list[Emitter]:
        """In order of frequency."""
        return by_frequency(profile.record() for profile in self.profiles.values())

    def add(self, event: Event) -> Match | None:
        """An event that goes on is placed for the time being, and may move when its length is known."""
        earlier = self._on_air.pop(event.id, None)
        earlier = earlier if earlier and earlier.id in self.profiles else None
        own = earlier if earlier and not earlier.recent else None  # it was made for this event
        if not event.listed:
            self._release(earlier)
            return None
        sighting = Sighting.of(event)
        best, departure, accompanied, senders = self._likeliest(sighting, event.ongoing, own)
        if senders and not (own and own.name):
            self._release(earlier, senders[0])
            self._excuse(sighting, senders, event.ongoing)
            return None
        if best is None or departure >= ANOTHER or (own and own.name):
            best = own or self._create(sighting, bool(event.time))
        if earlier is not best:
            self._release(earlier, best)
        if event.ongoing:
            best.hear(sighting, self._timed)
            self._on_air[event.id] = best
        elif best.add(sighting, self._timed) and self._timed and self._may_try(sighting.start_s):
            best = self._regroup(best, sighting)
        best.offset_db = None if event.power_dbm is None else event.power_dbm - (event.power_dbfs or 0)
        self._file(best)
        return Match(best, sighting, departure, accompanied)

    def forget(self, unwanted: Callable[[float, float], bool]) -> None:
        """Those without a name whose band is `unwanted`."""
        for profile in [each for each in self.profiles.values() if not each.name and unwanted(*each.band)]:
            self._remove(profile)

    def lookalikes(self, profile: Profile) -> list[Profile]:
        usual = profile.habits.usual
        rows = np.flatnonzero(np.abs(self._table[2, : len(self._owners)] - math.log(usual.duration_s)) < 0.2).tolist()
        return [other for row in rows if alike((other := self._owners[row]).habits.usual, usual)]

    def _likeliest(self, sighting: Sighting, ongoing: bool, own: Profile | None) -> _Candidates:
        count = len(self._owners)
        apart = np.abs(self._table[0, :count] - sighting.centre_hz) - self._table[1, :count]
        rows = (apart < 2 * sighting.width_hz).nonzero()[0]
        if len(rows) > _MAX_CANDIDATES:
            rows = rows[apart[rows].argpartition(_MAX_CANDIDATES)[:_MAX_CANDIDATES]]
        best, least, accompanied, touched = None, math.inf, False, []
        for row in rows.tolist():
            if (profile := self._owners[row]) is own:
                continue
            habits, (lower_hz, upper_hz) = profile.habits, profile.band
            due = habits.due(sighting, loosely=not profile.hops)
            departure = _HOPPING if profile.hops else habits.displacement(sighting, due)
            if departure < math.inf:
                departure += habits.departure(sighting, ongoing) + (0 if due is None else -1 if due else 1)
            if departure < least:
                best, least = profile, departure
            if profile.known and not profile.hops and sighting.duration_s < 3 * habits.usual.duration_s:
                latest = profile.on_air or (profile.recent or [habits.usual])[-1]
                accompanied = accompanied or bool(due) or _together(latest, sighting)
            if abs(2 * sighting.centre_hz - lower_hz - upper_hz) < sighting.width_hz + upper_hz - lower_hz:
                touched.append(profile)
        if best and least < 1 and best.habits.rhythm:
            return _Candidates(best, least, accompanied, [])
        senders = [p for p in touched if p.regular and p.habits.due(sighting, loosely=True)]
        outranked = not best or least >= ANOTHER or any(sender.events > 2 * best.events for sender in senders)
        accompanied = accompanied or sum(p.known and not p.hops and p.habits.rhythm is None for p in touched) > 1
        return _Candidates(best, least, accompanied, senders if outranked and _disturbed(senders, sighting) else [])

    def _release(self, earlier: Profile | None, into: Profile | None = None) -> None:
        """An event leaves the emitter that had it for the time being. One that was made for it goes too."""
        if earlier and not earlier.recent:
            self._remove(earlier, into)
        elif earlier:
            earlier.on_air = None

    def _excuse(self, sighting: Sighting, senders: list[Profile], ongoing: bool) -> None:
        """A burst that has collided, or a piece of one, shows that its sender is there, but teaches nothing of it."""
        for sender in senders:
            if not ongoing and sighting.duration_s > sender.habits.usual.duration_s * 0.8:
                sender.credit(sighting)
                self.changed[sender.id] = sender

    def _may_try(self, now_s: float) -> bool:
        self._tries = min(self._tries + _TRIES_HZ * min(abs(now_s - self._tried_s), _TRIES), _TRIES)
        self._tried_s, allowed = now_s, self._tries >= 1
        self._tries -= allowed
        return allowed

    def _regroup(self, profile: Profile, sighting: Sighting) -> Profile:
        """Returns the emitter that has the sighting now."""
        if moved := lodger(profile):
            stay = [each for each in profile.recent if each not in moved]
            if profile.recent[0] in moved and not profile.hops:  # whoever came first keeps the id
                stay, moved = moved, stay
            other = self._create(first := min(moved, key=lambda each: each.start_s), profile.dated)
            other.known = profile.known and bool(profile.hops or 2 * profile.recent.index(first) < len(profile.recent))
            other.doubted = len(moved)
            other.recount(moved, len(moved), self._timed)
            profile.recount(stay, profile.events - len(moved), self._timed)
            centres = [each.centre_hz for each in stay]
            wide = profile.hops and max(centres) - min(centres) > profile.habits.usual.width_hz
            profile.hops = (min(centres), max(centres)) if wide else None
            self._file(other)
            self._file(profile)
            return other if sighting in moved else profile
        if profile.regular and profile.events <= _YOUNG:
            self._clear_up(profile)
        if profile.hops or (profile.events > 2 * SETTLED and profile.events & (profile.events - 1)):
            return profile  # later, it is enough to ask each time that the count has doubled
        self._file(profile)
        members = one_hopper([twin for twin in self.lookalikes(profile) if twin.recent][-64:])
        if not members or sum(bool(member.name) for member in members) > 1:
            return profile
        keeper = min(members, key=lambda member: (not member.name, member.id))
        centres = [edge for member in members for edge in member.hops or [member.habits.usual.centre_hz]]
        keeper.hops, keeper.known = (min(centres), max(centres)), any(member.known for member in members)
        keeper.first_s, keeper.quiet_s = min(member.first_s for member in members), keeper.quiet_s and 0.0
        sightings = [each for member in members for each in member.recent]
        keeper.recount(sightings, sum(member.events for member in members), self._timed)
        for member in members:
            if member is not keeper:
                self._remove(member, keeper)
        self._file(keeper)
        return keeper if profile in members else profile

    def _clear_up(self, sender: Profile) -> None:
        """Before its period was known, its disturbed bursts may have been taken for other emitters."""
        lower_hz, upper_hz = sender.band
        centres = self._table[0, : len(self._owners)]
        for other in [self._owners[row] for row in np.flatnonzero((centres > lower_hz) & (centres < upper_hz))]:
            if 0 < other.events <= min(2 * SETTLED, sender.events / 2) and not (other.name or other.on_air):
                found = [self._likeliest(sighting, False, other) for sighting in other.recent]
                if all(each.senders or (each.best and each.best.regular and each.departure < 1) for each in found):
                    sender.known = sender.known or other.known
                    self._remove(other, sender)

    def _create(self, sighting: Sighting, dated: bool) -> Profile:
        if len(self.profiles) >= MAX_EMITTERS:  # a tenth go at once, since finding them takes time
            unnamed = (profile for profile in self.profiles.values() if not profile.name)
            for profile in sorted(unnamed, key=lambda p: (min(p.events, SETTLED), p.last_s))[: MAX_EMITTERS // 10]:
                self._remove(profile)
        self.last_id += 1
        habits = Habits.of([sighting], self._timed)
        return Profile(id=self.last_id, habits=habits, first_s=sighting.start_s, last_s=sighting.stop_s, dated=dated)

    def _file(self, profile: Profile) -> None:
        self.profiles[profile.id] = self.changed[profile.id] = profile
        if (row := self._rows.setdefault(profile.id, len(self._owners))) == len(self._owners):
            self._owners.append(profile)
            if row == self._table.shape[1]:
                self._table = np.hstack([self._table, self._table])
        usual = profile.habits.usual
        lowest, highest = profile.hops or (usual.centre_hz, usual.centre_hz)
        # A hopper may have channels beyond those seen so far.
        reach_hz = 2 * usual.width_hz + (highest - lowest) * (0.5 + 8 / (profile.events + 8))
        self._table[:, row] = (lowest + highest) / 2, reach_hz, math.log(usual.duration_s)

    def _remove(self, profile: Profile, into: Profile | None = None) -> None:
        row, last = self._rows.pop(profile.id), self._owners.pop()
        if last is not profile:
            self._owners[row], self._rows[last.id], self._table[:, row] = last, row, self._table[:, len(self._owners)]
        del self.profiles[profile.id]
        self.changed.pop(profile.id, None)
        self.gone[profile.id] = profile.record("merged", into.id) if into else profile.record("forgotten")
        if len(self.gone) > MAX_EMITTERS:  # nobody is emptying it
            del self.gone[next(iter(self.gone))]


def _together(a: Sighting, b: Sighting) -> bool:
    """Whether two events start or stop at once."""
    return min(abs(a.start_s - b.start_s), abs(a.stop_s - b.stop_s)) < min(a.duration_s, b.duration_s, 0.1) / 4


def _disturbed(senders: list[Profile], sighting: Sighting) -> bool:
    """Whether the bursts that were due would make this event: run together, broken up, or as a click at their edge."""
    if not (usual := [sender.habits.usual for sender in senders]):
        return False
    length_s, strongest = sum(u.duration_s for u in usual), max(u.power_dbfs for u in usual)
    click = sighting.duration_s < length_s / 8 and sighting.power_dbfs < strongest
    within = sighting.power_dbfs < strongest + 6 and sighting.width_hz < 3 * sum(u.width_hz for u in usual)
    return click or (within and sighting.duration_s < 3 * length_s)
