"""Writes and reads a history: occupancy by the minute, and every event."""

import contextlib
import math
import sqlite3
import threading
import uuid
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from specsense_blocks.outputs.history_emitters import EmitterTables
from specsense_blocks.outputs.history_file import claim, connect, naming_damage, query
from specsense_blocks.outputs.lines import Policy
from specsense_blocks.records import UNLISTED, Alert, Decision, Emitter, Event, Record, Status
from specsense_blocks.runtime.ends import Output

_COMMIT_S = 0.4
_MAX_UNSAVED = 100_000  # rows of each kind, while the disk is full
_MAX_CHECKED_BYTES = 200_000_000  # a larger file would take too long to check for damage at each start
_STATES = {"busy": 0, "idle": 1, "unknown": 2}
_MINUTE = "%Y-%m-%dT%H:%M"
_ADD_OCCUPANCY = """
INSERT INTO occupancy VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (minute, channel, freq_lower_hz) DO UPDATE SET
    busy_s = busy_s + excluded.busy_s, idle_s = idle_s + excluded.idle_s, unknown_s = unknown_s + excluded.unknown_s
"""
# The minute that lies a number of recorded minutes before a given one. Each step is one look in the index.
_MINUTES_BACK = """
WITH RECURSIVE back (minute, steps) AS (
    SELECT ?, ? UNION ALL
    SELECT (SELECT max(minute) FROM occupancy WHERE minute < back.minute), steps - 1 FROM back
    WHERE steps > 0 AND minute IS NOT NULL
) SELECT minute FROM back ORDER BY steps LIMIT 1
"""

Minutes = dict[tuple[str, str, float, float], list[float]]


class History(Output):
    """Totals build up in memory, and a thread saves them, so that no decision waits for the disk."""

    def __init__(self, path: Path, rate_hz: float, retention_s: float, policy: Policy) -> None:
        self._path, self._rate_hz, self._retention_s, self._policy = path, rate_hz, retention_s, policy
        with contextlib.ExitStack() as opened:
            opened.callback(claim(path).close)
            self._database = opened.enter_context(contextlib.closing(connect(path, create=True)))
            with naming_damage(path):
                small = path.stat().st_size < _MAX_CHECKED_BYTES
                if small and self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("some of its pages are damaged")
                self.emitters = EmitterTables(self._database)
            self._opened = opened.pop_all()
        self._run, self._pruned = str(uuid.uuid4()), ""
        self._minutes: Minutes = {}
        self._events: deque[Event] = deque(maxlen=_MAX_UNSAVED)
        self._lock, self._saving, self._closing = threading.Lock(), threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, name="specsense-history", daemon=True)
        self._thread.start()

    def write(self, records: Sequence[Record]) -> None:
        with self._lock:
            for record in records:
                if type(record) is Decision and record.time:
                    self._count(record, record.time)
                elif type(record) is Event:
                    self._events.append(record)
                elif type(record) is Status:
                    self._rate_hz = record.rate_hz
                elif type(record) is Emitter or type(record) is Alert:
                    self.emitters.note(record)
        if not self._policy.live and max(len(self._minutes), len(self._events)) > _MAX_UNSAVED / 2:
            self._save()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with self._opened:
            self._save()

    def _count(self, decision: Decision, time: str) -> None:
        """Each minute gets the part of the decision that fell in it."""
        minute, left_s, room_s = time[:16], decision.sample_count / self._rate_hz, 60 - float(time[17:-1])
        while True:
            key = minute, decision.channel, decision.freq_lower_hz, decision.freq_upper_hz
            if key in self._minutes or len(self._minutes) < _MAX_UNSAVED or not self._policy.live:
                self._minutes.setdefault(key, [0, 0, 0])[_STATES[decision.state]] += min(left_s, room_s)
            if (left_s := left_s - room_s) < 1e-6:  # times are rounded to this
                return
            minute, room_s = _shifted(minute, 60), 60

    def _keep_saving(self) -> None:
        while not self._closing.wait(_COMMIT_S):
            try:
                self._save()
            except sqlite3.Error as error:
                self._policy.problems.report(f"cannot write {self._path}: {error}")

    def _save(self) -> None:
        with self._saving:
            with self._lock:
                minutes, events = self._minutes, self._events
                self._minutes, self._events = {}, deque(maxlen=_MAX_UNSAVED)
            try:
                with self._database as database:
                    database.executemany(_ADD_OCCUPANCY, [(*key, *seconds) for key, seconds in minutes.items()])
                    rows = [(self._run, event.id, event.time, msgspec.json.encode(event).decode()) for event in events]
                    database.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", rows)
                    self._prune(max((key[0] for key in minutes), default=self._pruned))
            except sqlite3.Error:
                with self._lock:  # kept for the next try
                    for key, seconds in self._minutes.items():
                        minutes[key] = [a + b for a, b in zip(minutes.get(key, [0, 0, 0]), seconds, strict=True)]
                    events.extend(self._events)
                    self._minutes, self._events = minutes, events
                raise
            self.emitters.save()

    def _prune(self, newest: str) -> None:
        """A row goes only when a whole retention has been recorded after it, so no leap of the date can expire it."""
        if newest == self._pruned:
            return
        self._pruned, database = newest, self._database
        if newest > datetime.now(UTC).strftime(_MINUTE):
            return  # a recording from the future has the wrong date
        expired = "SELECT 1 FROM occupancy WHERE minute < ?", (_shifted(newest, -self._retention_s),)
        if database.execute(*expired).fetchone():
            oldest = database.execute(_MINUTES_BACK, (newest, math.ceil(self._retention_s / 60))).fetchone()
            database.execute("DELETE FROM occupancy WHERE minute < ?", oldest)
            database.execute("DELETE FROM events WHERE time < ?", oldest)
            database.execute("DELETE FROM alerts WHERE time < ?", oldest)


def _shifted(minute: str, seconds: float) -> str:
    return (datetime.fromisoformat(minute) + timedelta(seconds=seconds)).strftime(_MINUTE)


class Period(msgspec.Struct):
    """One channel's totals over an hour or a minute."""

    start: str
    channel: str
    freq_lower_hz: float
    freq_upper_hz: float
    busy_s: float
    idle_s: float
    unknown_s: float

    @property
    def occupancy(self) -> float | None:
        return self.busy_s / (self.busy_s + self.idle_s) if self.busy_s + self.idle_s else None


def read_periods(path: Path, hourly: bool, last_minutes: int | None = None) -> list[Period]:
    """All, or the `last_minutes` up to the newest row that is not dated far into the future."""
    newest = "(SELECT max(minute) FROM occupancy WHERE minute < strftime('%Y-%m-%dT%H:%M', 'now', '+1 day'))"
    recent = f"WHERE minute <= {newest} AND minute > strftime('%Y-%m-%dT%H:%M', {newest}, ?)" if last_minutes else ""
    totals = f"""
        SELECT substr(minute, 1, ?) || ? AS start, channel, freq_lower_hz, max(freq_upper_hz),
               sum(busy_s), sum(idle_s), sum(unknown_s)
        FROM occupancy {recent} GROUP BY start, freq_lower_hz, channel ORDER BY start, freq_lower_hz, channel
    """
    cut = (13, ":00:00Z") if hourly else (16, ":00Z")
    return [Period(*row) for row in query(path, totals, *cut, *[f"-{last_minutes} minutes"] * bool(last_minutes))]


def read_events(path: Path, limit: int) -> tuple[int, list[Event]]:
    """How many signals there are, and the newest. Those that are not listed are left out."""
    flags = """record NOT LIKE '%"flags":[%"{}"%]%'"""  # a kind of the user's own may have the same name
    listed = f"FROM events WHERE {' AND '.join(map(flags.format, sorted(UNLISTED)))}"
    rows = query(path, f"SELECT record {listed} ORDER BY time DESC LIMIT ?", limit)
    with naming_damage(path):
        events = [msgspec.json.decode(row[0], type=Event) for row in rows]
    return query(path, f"SELECT count(*) {listed}")[0][0], events
