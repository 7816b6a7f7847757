"""The emitters and the alerts in a history. A user may name an emitter there while the daemon runs."""

import contextlib
import sqlite3
import threading
from collections import deque
from pathlib import Path

import msgspec

from specsense_blocks.emitters.monitor import Memory
from specsense_blocks.emitters.profile import Profile
from specsense_blocks.errors import InputError
from specsense_blocks.history.file import connect, naming_damage, version_of
from specsense_blocks.history.saving import json_text
from specsense_blocks.records import Alert, Emitter, by_frequency

MAX_NAME = 200  # characters
_MAX_UNSAVED = 10_000  # alerts, while the disk is full
_KEEP = """
INSERT INTO emitters (id, record, profile, sensor) VALUES (?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET record = excluded.record, profile = excluded.profile
"""
# A name that was given just before a merge goes with its emitter.
_HAND_ON = "UPDATE emitters SET name = coalesce(name, (SELECT name FROM emitters WHERE id = ?)) WHERE id = ?"


class EmitterTables:
    """A monitor's `Store`. Changes gather in memory until the history's own thread calls `save`.

    A survey's emitters belong to its `sensor`. The daemon's have none, so that they outlive a change of its name.
    """

    def __init__(self, database: sqlite3.Connection, sensor: str | None = None) -> None:
        self._database, self._sensor, self._lock = database, sensor, threading.Lock()
        self._rows: dict[int, tuple[int, str, str]] = {}
        self._gone: dict[int, int | None] = {}
        self._alerts: deque[Alert] = deque(maxlen=_MAX_UNSAVED)
        self._state: str | None = None
        self._names: dict[int, str | None] = {}
        self._data_version = None
        state = database.execute("SELECT state FROM memory").fetchone()
        self.memory = msgspec.json.decode(state[0], type=Memory) if state else Memory()
        for name, text in database.execute("SELECT name, profile FROM emitters WHERE sensor IS ?", (sensor,)):
            self.memory.profiles.append(profile := msgspec.json.decode(text, type=Profile))
            profile.name = name
        self._stored = {profile.id for profile in self.memory.profiles}

    def remember(self, memory: Memory) -> None:
        rows = {
            profile.id: (profile.id, json_text(profile.record()), json_text(profile)) for profile in memory.profiles
        }
        with self._lock:
            self._rows, self._state = self._rows | rows, json_text(msgspec.structs.replace(memory, profiles=[]))

    def new_names(self) -> dict[int, str | None]:
        with self._lock:
            names, self._names = self._names, {}
        return names

    def note(self, record: Emitter | Alert) -> None:
        with self._lock:
            if type(record) is Alert:
                self._alerts.append(record)
            elif type(record) is Emitter and record.gone:
                self._rows.pop(record.id, None)
                if record.id in self._stored:
                    self._gone[record.id] = record.merged_into

    def save(self) -> None:
        """What cannot be written is kept for the next try."""
        with self._lock:
            rows, gone, alerts, state = dict(self._rows), dict(self._gone), list(self._alerts), self._state
            self._stored |= rows.keys()
        with self._database as database:
            database.executemany(_KEEP, [(*row, self._sensor) for row in rows.values()])
            database.executemany(_HAND_ON, gone.items())
            database.executemany("DELETE FROM emitters WHERE id = ?", [(number,) for number in gone])
            alert_rows = [(alert.id, alert.ongoing, alert.time, json_text(alert)) for alert in alerts]
            database.executemany("INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?)", alert_rows)
            database.executemany("INSERT OR REPLACE INTO memory VALUES (0, ?)", [(state,)] if state else [])
        # This number changes only when another program has written.
        before, self._data_version = self._data_version, database.execute("PRAGMA data_version").fetchone()
        names = dict(database.execute("SELECT id, name FROM emitters")) if before != self._data_version or gone else {}
        with self._lock:
            self._rows = {number: row for number, row in self._rows.items() if row is not rows.get(number)}
            self._gone = {number: into for number, into in self._gone.items() if number not in gone}
            self._stored -= gone.keys()
            saved = set(map(id, alerts))
            self._alerts = deque((alert for alert in self._alerts if id(alert) not in saved), _MAX_UNSAVED)
            self._state, self._names = None if self._state is state else self._state, self._names | names


def read_emitters(path: Path) -> list[Emitter]:
    """In order of frequency."""
    with contextlib.closing(connect(path)) as database, naming_damage(path):
        rows = database.execute("SELECT name, record FROM emitters") if version_of(database) > 1 else ()
        emitters = [msgspec.structs.replace(msgspec.json.decode(text, type=Emitter), name=name) for name, text in rows]
    return by_frequency(emitters)


def name_emitter(path: Path, number: int, name: str) -> None:
    """An empty name takes the old one away."""
    if len(name) > MAX_NAME or not name.isprintable():
        raise InputError(f"a name is one line of at most {MAX_NAME} printable characters: shorten it")
    if number not in {emitter.id for emitter in read_emitters(path)}:
        raise InputError(f"{path} has no emitter {number}: `specsense emitters` lists them")
    try:
        with contextlib.closing(connect(path)) as database, database:
            database.execute("UPDATE emitters SET name = ? WHERE id = ?", (name.strip() or None, number))
    except sqlite3.Error as error:
        raise InputError(f"cannot write the history {path}: {error}; run this as the daemon's user") from None
