"""Running totals for people: occupancy by channel, and the signals found."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from specsense_blocks.feeding.ends import Output
from specsense_blocks.records import Decision, Event, Record

MAX_EVENTS = 100_000


@dataclass
class Occupancy:
    """Samples in each state."""

    lower_hz: float
    upper_hz: float
    busy: int = 0
    idle: int = 0
    unknown: int = 0
    last: Decision | None = None

    @property
    def share(self) -> float | None:
        """Of the time that was observed."""
        return self.busy / (self.busy + self.idle) if self.busy + self.idle else None


class Tally(Output):
    def __init__(self, max_events: int = MAX_EVENTS) -> None:
        self.channels: dict[tuple[str, float], Occupancy] = {}
        self.events: deque[Event] = deque(maxlen=max_events)  # the latest that have ended
        self.ongoing: dict[int, Event] = {}
        self.event_count = self.decision_count = 0
        self.flags: Counter[str] = Counter()

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            if type(record) is Decision:
                self._count(record)
            elif type(record) is Event and record.ongoing:
                self.ongoing[record.id] = record
            elif type(record) is Event:
                self.ongoing.pop(record.id, None)
                self.events.append(record)
                self.event_count += 1

    def _count(self, decision: Decision) -> None:
        key = decision.channel, decision.freq_lower_hz
        channel = self.channels.get(key) or self.channels.setdefault(key, Occupancy(key[1], decision.freq_upper_hz))
        if decision.state == "idle":
            channel.idle += decision.sample_count
        elif decision.state == "busy":
            channel.busy += decision.sample_count
        else:
            channel.unknown += decision.sample_count
        channel.last = decision
        self.decision_count += 1
        if decision.flags:
            self.flags.update(decision.flags)
