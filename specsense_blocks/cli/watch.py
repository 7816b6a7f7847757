"""`watch`."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec
import zmq
from rich.live import Live
from rich.table import Table

from specsense_blocks.cli import display
from specsense_blocks.cli.lines import AlertLines, EmitterLines, EventLines
from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.kinds.model import KINDS
from specsense_blocks.outputs.tally import Tally
from specsense_blocks.records import RECORD_TYPES, Alert, Decision, Record, Status
from specsense_blocks.runtime.ends import Output
from specsense_blocks.units import format_hz, parse_ranges, parse_seconds

_SILENT_S = 3.0
_MAX_CHANNELS = 16  # shown for each sensor


class Wanted:
    """Which records are shown. A test that does not apply to a kind of record lets it pass."""

    def __init__(self, only: str | None, ranges: list[str] | None, kinds: str | None, min_snr_db: float | None) -> None:
        self.topics = (
            {name.strip().removesuffix("s").replace("statu", "status") for name in only.split(",")} if only else None
        )
        for topic in self.topics or ():
            if topic not in RECORD_TYPES:
                raise unknown_name("topic", topic, RECORD_TYPES)
        self._ranges = parse_ranges(text for given in ranges or () for text in given.split(","))
        self._kinds, self._min_snr_db = kinds and {name.strip().lower() for name in kinds.split(",")}, min_snr_db
        for kind in sorted(set(self._kinds or ()) - set(KINDS)):
            print(
                f"specsense: {display.printable(kind)} is no shipped kind; those are {', '.join(KINDS)}",
                file=sys.stderr,
            )

    def covers(self, lower_hz: float, upper_hz: float) -> bool:
        return not self._ranges or any(lower < upper_hz and lower_hz < upper for lower, upper in self._ranges)

    def __call__(self, record: Record) -> bool:
        if self.topics and record.topic not in self.topics:
            return False
        if isinstance(record, Status):
            return True
        if not self.covers(record.freq_lower_hz, record.freq_upper_hz):
            return False
        signal = record.emitter if isinstance(record, Alert) else record
        if signal is None or isinstance(signal, Decision):
            return True
        strong = self._min_snr_db is None or (signal.snr_db is not None and signal.snr_db >= self._min_snr_db)
        return strong and (not self._kinds or (signal.kind or "").lower() in self._kinds)


class _Envelope(msgspec.Struct):
    sensor: str
    run: str
    seq: int
    records: list[msgspec.Raw]


@dataclass
class _Sensor:
    name: str
    run: str
    lines: list[Output]
    tally: Tally = field(default_factory=lambda: Tally(max_events=1))
    status: Status | None = None
    heard_at: float = 0.0
    next_seq: dict[str, int] = field(default_factory=dict)
    missed: int = 0

    @property
    def state(self) -> str:
        state = self.status.state if self.status else "running"
        return "silent" if state != "finished" and time.monotonic() - self.heard_at > _SILENT_S else state


class _Board:
    def __init__(self, wanted: Wanted, say: Callable[[str], None]) -> None:
        self._wanted, self._say = wanted, say
        self.sensors: dict[str, _Sensor] = {}  # by endpoint

    def take(self, endpoint: str, topic: str, message: _Envelope) -> list[Record]:
        if endpoint not in self.sensors or self.sensors[endpoint].run != message.run:

            def say(line: str) -> None:
                self._say(display.printable(f"{message.sensor}  {line}"))

            lines = [EventLines(say), AlertLines(say), *([EmitterLines(say)] if self._wanted.topics else [])]
            self.sensors[endpoint] = _Sensor(message.sensor, message.run, lines)
        sensor = self.sensors[endpoint]
        records: list[Record] = [msgspec.json.decode(raw, type=RECORD_TYPES[topic]) for raw in message.records]
        sensor.missed += message.seq - sensor.next_seq.get(topic, message.seq)
        sensor.next_seq[topic], sensor.heard_at = message.seq + 1, time.monotonic()
        sensor.tally.write(records)
        sensor.status = next((record for record in records if type(record) is Status), sensor.status)
        return list(filter(self._wanted, records))

    def __rich__(self) -> Table:
        rows = []
        for sensor in list(self.sensors.values()):
            notes = [
                sensor.state,
                *(sensor.status.problems if sensor.status else ()),
                *([f"{sensor.missed} messages missed"] if sensor.missed else []),
            ]
            channels = [
                (key, c)
                for key, c in list(sensor.tally.channels.items())
                if self._wanted.covers(c.lower_hz, c.upper_hz)
            ]
            busiest = sorted(
                sorted(channels, key=lambda item: -(item[1].share or 0))[:_MAX_CHANNELS], key=lambda item: item[0][1]
            )
            for index, ((name, _), c) in enumerate(busiest):
                first = not index
                centre, now = format_hz((c.lower_hz + c.upper_hz) / 2), c.last.state if c.last else ""
                rows.append(
                    [sensor.name * first, name, centre, now, display.percent(c.share), "; ".join(notes) * first]
                )
            rows += [] if busiest else [[sensor.name, "", "", "", "", "; ".join(notes)]]
        return display.table(("Sensor", "Channel", "Centre", "Now", "Busy", "Health"), rows, (2, 4))


def _messages(endpoints: list[str], until: float) -> Iterator[tuple[str, str, _Envelope]]:
    with zmq.Context() as context, contextlib.ExitStack() as sockets:
        poller, names = zmq.Poller(), {}
        for endpoint in endpoints:
            subscriber = sockets.enter_context(context.socket(zmq.SUB))
            subscriber.setsockopt(zmq.LINGER, 0)
            try:
                subscriber.connect(endpoint)
            except zmq.ZMQError:
                raise InputError(f"cannot read the endpoint {endpoint!r}: write it like tcp://127.0.0.1:5555") from None
            subscriber.subscribe("")
            poller.register(subscriber, zmq.POLLIN)
            names[subscriber] = endpoint
        while time.monotonic() < until:
            for ready, _ in poller.poll(100):
                frames = ready.recv_multipart()
                if len(frames) != 2 or (topic := frames[0].decode(errors="replace")) not in RECORD_TYPES:
                    raise InputError(
                        f"{names[ready]} is not a specsense publisher: use the endpoint given to --publish"
                    )
                yield names[ready], topic, msgspec.json.decode(frames[1], type=_Envelope)


def run_watch(endpoints: list[str], as_json: bool, duration: str | None, until_finished: bool, wanted: Wanted) -> None:
    console = display.console()
    board = _Board(wanted, lambda line: console.print(line, soft_wrap=True))
    until = time.monotonic() + (parse_seconds(duration) if duration else float("inf"))
    with contextlib.nullcontext() if as_json else Live(board, console=console), contextlib.suppress(KeyboardInterrupt):
        try:
            for endpoint, topic, message in _messages(endpoints, until):
                records, origin = board.take(endpoint, topic, message), {"sensor": message.sensor, "topic": topic}
                if as_json:
                    tables = [origin | msgspec.to_builtins(record) for record in records]
                    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(tables))
                else:
                    for lines in board.sensors[endpoint].lines:
                        lines.write(records)
                sys.stdout.flush()
                if until_finished and [sensor.state for sensor in board.sensors.values()] == ["finished"] * len(
                    set(endpoints)
                ):
                    break
        except msgspec.DecodeError as error:
            raise InputError(
                f"a publisher sent something that is not a specsense record ({error}): check the endpoints"
            ) from None
    if not as_json and not console.is_terminal:
        console.print()
