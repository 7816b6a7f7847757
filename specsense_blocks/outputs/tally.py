"""Running totals for people: occupancy by channel, and the signals found."""

from collections import Counter, deque
from collections.abc import Sequence

from specsense_blocks.records import Decision, Event, Record
from specsense_blocks.runtime.ends import Output
from specsense_blocks.totals import Totals

MAX_EVENTS = 100_000
_FOLDED = {"spur": "spur", "ghost": "ghost", "ignored": "ignored signal"}


class Tally(Output):
    def __init__(self, max_events: int = MAX_EVENTS, all_events: bool = False) -> None:
        """Spurs and ghosts are only counted, unless `all_events` are wanted."""
        self._all_events = all_events
        self.folded: Counter[str] = Counter()
        self.channels: dict[tuple[str, float], Totals] = {}
        self.events: deque[Event] = deque(maxlen=max_events)  # the latest that have ended
        self.ongoing: dict[int, Event] = {}
        self.event_count = self.decision_count = 0
        self.flags: Counter[str] = Counter()

    @property
    def summary(self) -> str:
        """Such as "3 signals (1 spur and 4 ghosts not shown)"."""
        counts = [(self.event_count, "event" if self._all_events else "signal")]
        counts += [(self.folded[kind], kind) for kind in _FOLDED.values() if self.folded[kind]]
        listed, *folded = (f"{count} {kind}{'s' * (count != 1)}" for count, kind in counts)
        return f"{listed} ({' and '.join(folded)} not shown)" if folded else listed

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            if type(record) is Decision:
                self._count(record)
            elif type(record) is Event and not (record.listed or self._all_events):
                self.ongoing.pop(record.id, None)
                self.folded[
                    next(kind for flag, kind in reversed(_FOLDED.items()) if flag in record.flags)
                ] += not record.ongoing
            elif type(record) is Event and record.ongoing:
                self.ongoing[record.id] = record
            elif type(record) is Event:
                self.ongoing.pop(record.id, None)
                self.events.append(record)
                self.event_count += 1

    def _count(self, decision: Decision) -> None:
        key = decision.channel, decision.freq_lower_hz
        (self.channels.get(key) or self.channels.setdefault(key, Totals(decision))).add(decision, decision.sample_count)
        self.decision_count += 1
        if decision.flags:
            self.flags.update(decision.flags)
