"""Puts a ledger's sheets into a history's tables."""

import contextlib
import functools
import sqlite3
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from specsense_blocks.history.histograms import added
from specsense_blocks.history.ledger import QUARTER_S, SLACK_US, Sheet, Sums
from specsense_blocks.history.method import Method
from specsense_blocks.history.transmissions import Key

MINUTE = "%Y-%m-%dT%H:%M"
_ADD_MINUTE = """
INSERT INTO occupancy VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (minute, channel, freq_lower_hz) DO UPDATE SET
    busy_s = busy_s + excluded.busy_s, idle_s = idle_s + excluded.idle_s, unknown_s = unknown_s + excluded.unknown_s
"""
_ADD_QUARTER = (
    f"INSERT INTO quarters VALUES (?, ?{', ?' * len(Sums._fields)}) ON CONFLICT (start, channel) DO UPDATE SET "
)
_ADD_QUARTER += ", ".join(
    f"{name} = added({name}, excluded.{name})" if default == b"" else f"{name} = {name} + excluded.{name}"
    for name, default in Sums._field_defaults.items()
)
_EXTEND_SPAN = f"""
UPDATE coverage SET stop_us = :stop_us,
    freq_lower_hz = min(freq_lower_hz, :lower_hz), freq_upper_hz = max(freq_upper_hz, :upper_hz)
WHERE rowid = (SELECT max(rowid) FROM coverage WHERE setup = :setup)
    AND lost = :lost AND abs(stop_us - :start_us) <= {SLACK_US}
"""


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


@functools.lru_cache(maxsize=16)
def minute_text(minute: int) -> str:
    return time.strftime(MINUTE, time.gmtime(60 * minute))


class Saver:
    """For one sensor. `save` belongs inside a `transaction`."""

    def __init__(self, database: sqlite3.Connection, sensor: str) -> None:
        self._database, self._sensor = database, sensor
        self._ids: dict[tuple[Any, ...], int] = {}
        database.create_function("added", 2, added, deterministic=True)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._database:
                yield
        except BaseException:
            self._ids.clear()  # some of their rows have been rolled back
            raise

    def save(self, sheet: Sheet, run: str) -> None:
        database, setup = self._database, self._setup(sheet.method)
        database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", (run, setup))
        database.executemany(_ADD_MINUTE, [(minute_text(at), *key, *sums[:3]) for at, key, _, sums in sheet.minutes])
        quarters = [
            (60 * minute // QUARTER_S * QUARTER_S, self._channel(setup, key, offset_db), *sums)
            for minute, key, offset_db, sums in sheet.minutes
        ]
        database.executemany(_ADD_QUARTER, quarters)
        for span in sheet.spans:
            if not database.execute(_EXTEND_SPAN, values := vars(span) | {"setup": setup}).rowcount:
                columns = ":setup, :start_us, :stop_us, :lower_hz, :upper_hz, :lost"
                database.execute(f"INSERT INTO coverage VALUES ({columns})", values)
        visits = [(v.start_us, v.stop_us, self._tuning(setup, v.channels), v.levels) for v in sheet.visits]
        database.executemany("INSERT INTO visits VALUES (?, ?, ?, ?)", visits)
        events = [(run, event.id, event.time, json_text(event)) for event in sheet.events]
        database.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", events)

    def _setup(self, method: Method) -> int:
        return self._id("setups", sensor=self._sensor, method=json_text(method))

    def _channel(self, setup: int, key: Key, offset_db: float | None) -> int:
        return self._id(
            "channels", setup=setup, name=key[0], freq_lower_hz=key[1], freq_upper_hz=key[2], offset_db=offset_db
        )

    def _tuning(self, setup: int, channels: tuple[Key, ...]) -> int:
        return self._id("tunings", setup=setup, channels=json_text(channels))

    def _id(self, table: str, **columns: object) -> int:
        """Of the row that has these values, which is added if there is none."""
        if (key := (table, *columns.values())) not in self._ids:
            same = " AND ".join(f"{name} IS :{name}" for name in columns)
            found = self._database.execute(f"SELECT id FROM {table} WHERE {same}", columns).fetchone()
            add = f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"
            self._ids[key] = found[0] if found else self._database.execute(add, columns).lastrowid or 0
        return self._ids[key]
