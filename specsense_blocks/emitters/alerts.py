"""Decides when to raise an alert, and when it has ended."""

import math

import msgspec

from specsense_blocks.emitters.grouping import Emitters, Match
from specsense_blocks.emitters.habits import ANOTHER
from specsense_blocks.emitters.profile import LAG_S, Profile
from specsense_blocks.records import Alert, AlertKind, Event, timestamp
from specsense_blocks.units import format_hz, format_seconds

MAX_OPEN = 100  # beyond this the whole band has changed, and more new emitters would only be noise
_CERTAIN = 1e-30  # a p-value that no false event comes near
_CLEARLY_ANOTHER = ANOTHER + 0.5
_CONFIRMING, _CONFIRM_S = 3, 3600.0  # doubtful events, and the time within which they must come
_GONE_S = 60.0  # the least silence that ends the alert of a new emitter
_CHANCE = 1e-7  # that so many bursts in a row are missed; a day of 20 sensors has about 100,000 bursts
_HOPS_S = 10.0  # the longest that an alert waits for a hopper to be recognised
_REGULAR = 5  # events before an emitter can be missed


class Alerts:
    """`now_s` and `band` say when and where the sensor is listening. Records gather in `raised`."""

    def __init__(self, emitters: Emitters, learn_s: float, still_open: list[Alert], last_id: int) -> None:
        self._emitters, self._learn_s, self.last_id = emitters, learn_s, last_id
        self.open = {(alert.kind, alert.emitter.id if alert.emitter else 0): alert for alert in still_open}
        self.raised: list[Alert] = []
        self._waiting: dict[int, Profile] = {}  # newcomers that may be hops of one that has been announced
        self.now_s, self.dated, self.band = 0.0, False, (0.0, 0.0)

    def note(self, event: Event, match: Match, learning: bool) -> None:
        """An event of an emitter that is not known yet."""
        profile, certain = match.profile, (event.p_value or 0) < _CERTAIN
        profile.doubted += not (event.ongoing or match.accompanied)
        lately = profile.recent[-_CONFIRMING:]
        confirmed = profile.doubted >= _CONFIRMING and lately[-1].start_s - lately[0].start_s < _CONFIRM_S
        if learning or profile.name or "floor_rise" in event.flags:
            profile.known = certain or profile.events > 1
        elif confirmed or (certain and _stands_out(event, match)):
            self._waiting[profile.id] = profile
            self._announce([profile])

    def _announce(self, profiles: list[Profile]) -> None:
        for profile in profiles:
            if profile.known or profile.id not in self._emitters.profiles:
                del self._waiting[profile.id]
            elif (crowded := len(self.open) >= MAX_OPEN) or not self._may_hop(profile):
                profile.known, self._emitters.changed[profile.id] = True, self._waiting.pop(profile.id)
                if not crowded and not profile.name:
                    self.begin("new", profile.id, f"New emitter {profile.id}: {_describe(profile)}", profile)

    def _may_hop(self, profile: Profile) -> bool:
        """Whether it is so like another newcomer that the two may yet prove to be one hopper."""
        if not self.open or self.now_s - profile.first_s > _HOPS_S or profile.habits.usual.duration_s > 1:
            return False
        twins = self._emitters.lookalikes(profile)
        newcomers = [twin for twin in twins if abs(twin.first_s - profile.first_s) < _HOPS_S]
        announced = any(twin.known and (twin.hops or ("new", twin.id) in self.open) for twin in newcomers)
        return announced and max(twin.last_s for twin in twins) > self.now_s - LAG_S

    def review(self, observed_s: float, timed: bool) -> None:
        """After `observed_s` more of listening."""
        self._announce(list(self._waiting.values()))
        for profile in self._emitters.profiles.values():
            lower_hz, upper_hz = profile.band
            if upper_hz > self.band[0] and lower_hz < self.band[1] and not profile.on_air:
                profile.quiet_s = max(min((profile.quiet_s or 0) + observed_s, self.now_s - profile.last_s), 0)
                if timed and profile.quiet_s > LAG_S and not profile.missing and self._overdue(profile):
                    profile.missing, self._emitters.changed[profile.id] = True, profile
                    if not profile.name and ("new", profile.id) not in self.open:
                        silence = format_seconds(profile.quiet_s, 3)
                        message = f"Emitter {profile.id} has been missing for {silence}: {_describe(profile)}"
                        self.begin("missing", profile.id, message, profile)
        for kind, number in [key for key in self.open if key[1]]:
            if why := self._over(kind, number):
                self.end(kind, number, f"Emitter {number} {why}", self._emitters.profiles.get(number))

    def begin(self, kind: AlertKind, number: int, message: str, profile: Profile | None = None) -> None:
        """`number` is that of an emitter, or 0."""
        if (kind, number) not in self.open:
            self.last_id += 1
            lower_hz, upper_hz = (round(edge, 1) for edge in (profile.band if profile else self.band))
            self.open[kind, number] = alert = Alert(
                kind=kind,
                id=self.last_id,
                ongoing=True,
                time=self._time,
                time_s=round(self.now_s, 6),
                message=message,
                freq_lower_hz=lower_hz,
                freq_upper_hz=upper_hz,
                emitter=profile.record() if profile else None,
            )
            self.raised.append(alert)

    def end(self, kind: AlertKind, number: int, message: str, profile: Profile | None = None) -> None:
        if alert := self.open.pop((kind, number), None):
            emitter = profile.record() if profile else self._emitters.gone.get(number, alert.emitter)
            changes = {"time": self._time, "time_s": round(self.now_s, 6), "message": message, "emitter": emitter}
            self.raised.append(msgspec.structs.replace(alert, ongoing=False, **changes))

    @property
    def _time(self) -> str | None:
        return timestamp(self.now_s) if self.dated else None

    def _overdue(self, profile: Profile) -> bool:
        """A key fob repeats with a period too, so an emitter must have kept its own for a good while."""
        rhythm = profile.habits.rhythm
        if (
            not (rhythm and profile.regular and profile.known)
            or profile.events < _REGULAR
            or profile.span_s < self._learn_s / 2
        ):
            return False
        periods = max(math.log(_CHANCE) / math.log(rhythm.missed), 3) + 0.5
        return (profile.quiet_s or 0) > max(periods * rhythm.period_s, 2 * profile.longest_quiet_s) + LAG_S

    def _over(self, kind: AlertKind, number: int) -> str | None:
        if (profile := self._emitters.profiles.get(number)) is None:
            gone = self._emitters.gone.get(number)
            return f"is part of emitter {gone.merged_into}" if gone and gone.merged_into else "has been forgotten"
        if profile.name:
            return "has been given a name"
        if kind == "missing":
            return None if profile.missing else "is back"
        if profile.missing or (profile.quiet_s or 0) > max(_GONE_S, 3 * profile.longest_quiet_s):
            return "has gone quiet"
        stayed = profile.last_s - self.open[kind, number].time_s > max(self._learn_s, _GONE_S)
        return "has stayed, and is now known" if stayed else None


def _stands_out(event: Event, match: Match) -> bool:
    """Whether a strong event cannot be a known emitter's odd one."""
    clearly = event.duration_s > 1 or match.departure >= _CLEARLY_ANOTHER or match.profile.doubted > 1
    return clearly and not match.accompanied


def _place(profile: Profile) -> str:
    return format_hz(round(sum(profile.band) / 2, -2), digits=7)


def _describe(profile: Profile) -> str:
    usual, rhythm = profile.habits.usual, profile.habits.rhythm
    facts = [f"{usual.kind or 'a signal'} {'hopping around' if profile.hops else 'at'} {_place(profile)}"]
    facts += [f"{format_hz(usual.width_hz, digits=3)} wide", f"SNR {usual.snr_db:.0f} dB"]
    return ", ".join(facts + ([f"every {format_seconds(rhythm.period_s, 3)}"] if rhythm else []))
