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
    """The gain may be changed at a restart, so the `usual` floors are handed on only in the middle of a jam."""

    def __init__(self, usual: list[tuple[float, float, float]]) -> None:
        self._floors = {(lower, upper): _Floor(dbfs, _MEMORY_S, raised=True) for lower, upper, dbfs in usual}
        self._rises: dict[int, float] = {}  # in dB, by the id of an event
        self._ended: list[float] = []
        self._raised: dict[tuple[float, float], float] = {}
        # An event also ends when the samples do, so only a floor that is then heard says that the jam is over.
        self._calm_s = 0.0

    def take_rise_db(self) -> float | None:
        """The highest since the last call."""
        rises, self._ended = [*self._rises.values(), *self._raised.values(), *self._ended], []
        return max(rises, default=None)

    @property
    def over(self) -> bool:
        return self._calm_s > _HELD_S

    @property
    def usual(self) -> list[tuple[float, float, float]]:
        """Each channel's edges and floor."""
        return [(*channel, floor.usual_db) for channel, floor in self._floors.items()]

    def note(self, event: Event) -> None:
        self._rises.pop(event.id, None)
        if event.duration_s >= _LASTING_S and "floor_rise" in event.flags and event.listed:
            rise_db, self._calm_s = event.snr_db or _RISE_DB, 0.0
            if event.ongoing:
                self._rises[event.id] = rise_db
            else:
                self._ended.append(rise_db)

    def follow(self, channel: tuple[float, float], noise_dbfs: float, seconds: float, learning: bool) -> None:
        floor = self._floors.setdefault(channel, _Floor(noise_dbfs))
        rise_db = noise_dbfs - floor.usual_db
        up = not learning and rise_db > (_OVER_DB if floor.raised else _RISE_DB)
        floor.changed_s = (floor.changed_s + seconds) * (up != floor.raised)
        floor.raised = up if floor.changed_s > _HELD_S else floor.raised
        if floor.raised and up:
            self._raised[channel] = rise_db
        elif not floor.raised:
            self._raised.pop(channel, None)
        self._calm_s = 0.0 if self._rises or self._raised else self._calm_s + min(seconds, 1)
        if not up and not floor.raised and seconds:
            floor.seconds = min(floor.seconds + seconds, _MEMORY_S)
            floor.usual_db += rise_db * min(seconds / floor.seconds, 1)

    def forget(self) -> None:
        """The radio has been retuned for good."""
        self._floors, self._raised = {}, {}
