"""Signals and alerts, a line each, as they happen."""

from collections.abc import Callable, Sequence

from specsense_blocks.cli import display
from specsense_blocks.records import Alert, Emitter, Event, Record
from specsense_blocks.runtime.ends import Output
from specsense_blocks.units import format_seconds


class EventLines(Output):
    """A signal that lasts has one line as it starts, and another as it ends."""

    def __init__(self, say: Callable[[str], None], all_events: bool = False) -> None:
        self._say, self._all_events, self._started = say, all_events, set[int]()

    def write(self, records: Sequence[Record]) -> None:
        for event in [record for record in records if type(record) is Event]:
            shown = event.id in self._started
            if not event.ongoing:
                self._started.discard(event.id)
            if (event.listed or self._all_events) and not (shown and event.ongoing):
                cells = display.event_cells(
                    event, _when(event.time, event.sample_start * event.duration_s / event.sample_count)
                )
                state = "started" if event.ongoing else "ended" * shown
                notes = ", ".join(filter(None, (state, cells[-1])))
                self._say("  ".join([*(cell.rjust(12) for cell in cells[1:-2]), cells[-2].ljust(7), notes]).rstrip())
                self._started.update([event.id] * event.ongoing)


class EmitterLines(Output):
    """A line for each emitter when it is first heard of, and when its kind, period or state changes."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._shown = say, dict[int, object]()

    def write(self, records: Sequence[Record]) -> None:
        for emitter in [record for record in records if type(record) is Emitter]:
            facts = emitter.kind, emitter.state, emitter.name, bool(emitter.period_s)
            if self._shown.pop(emitter.id, None) != facts:
                cells = zip(display.EMITTER_HEAD, display.emitter_cells(emitter), strict=True)
                self._say(", ".join([*(f"{head.lower()} {cell}" for head, cell in cells if cell), emitter.state]))
            if not emitter.gone:
                self._shown[emitter.id] = facts


class AlertLines(Output):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def write(self, records: Sequence[Record]) -> None:
        for alert in [record for record in records if type(record) is Alert]:
            state = "ALERT" if alert.ongoing else "over"
            self._say(display.printable(f"{_when(alert.time, alert.time_s):>12}  {state}: {alert.message}"))


def _when(time: str | None, seconds: float) -> str:
    return time[11:23] if time else format_seconds(seconds, 5)
