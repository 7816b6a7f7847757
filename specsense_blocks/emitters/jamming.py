"""Notices that the whole band has come up: at once, or so slowly that the noise model has followed it."""

from dataclasses import dataclass

from specsense_blocks.records import Event

_RISE_DB, _OVER_DB = 3.0, 1.5  # above the usual floor, to begin and to end
_LASTING_S = 1.0  # of an event
_HELD_S = 3.0  # of a floor, which automatic gain moves for a moment
_MEMORY_S = 3600.0  # a receiver's own drift with temperature is slower than this


@dataclass
class _Floor:
    usual_db: float
    seconds: float = 0.0
    changed_s: float = 0.0  # for which `raised` has seemed wrong
    raised: bool = False


class Jamming:
    """The usual floors are not kept over a restart, because the gain may have been changed."""

    def __init__(self) -> None:
        self._floors: dict[tuple[float, float], _Floor] = {}
        self._rises: dict[int, float] = {}  # in dB, by the id of an event
        self._raised: dict[tuple[float, float], float] = {}

    @property
    def rise_db(self) -> float | None:
        return max([*self._rises.values(), *self._raised.values()], default=None)

    def note(self, event: Event) -> None:
        if event.ongoing and event.duration_s >= _LASTING_S and "floor_rise" in event.flags and event.listed:
            self._rises[event.id] = event.snr_db or _RISE_DB
        else:
            self._rises.pop(event.id, None)

    def follow(self, channel: tuple[float, float], noise_dbfs: float, seconds: float, learning: bool) -> None:
        floor = self._floors.setdefault(channel, _Floor(noise_dbfs))
        rise_db = noise_dbfs - floor.usual_db
        up = not learning and rise_db > (_OVER_DB if floor.raised else _RISE_DB)
        floor.changed_s = (floor.changed_s + seconds) * (up != floor.raised)
        if floor.changed_s > _HELD_S:
            floor.raised = up
            self._raised.update({channel: rise_db}) if up else self._raised.pop(channel, None)
        if not up and not floor.raised and seconds:
            floor.seconds = min(floor.seconds + seconds, _MEMORY_S)
            floor.usual_db += rise_db * min(seconds / floor.seconds, 1)

    def forget(self) -> None:
        """The radio has been retuned for good."""
        self._floors, self._raised = {}, {}
