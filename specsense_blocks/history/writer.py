"""The daemon's output to a history."""

import contextlib
import math
import sqlite3
import threading
import uuid
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from specsense_blocks.history.emitters import EmitterTables
from specsense_blocks.history.file import naming_damage, writing_history
from specsense_blocks.history.ledger import QUARTER_S, Ledger, Sheet
from specsense_blocks.history.method import Method
from specsense_blocks.history.saving import MINUTE, Saver, minute_text
from specsense_blocks.outputs.lines import Policy
from specsense_blocks.records import Alert, Decision, Emitter, Event, Record, Status
from specsense_blocks.runtime.ends import Output

_COMMIT_S = 0.4
_MAX_UNSAVED = 100_000  # rows of each kind, while the disk is full
# The minute that lies a number of recorded minutes before a given one. Each step is one look in the index.
_MINUTES_BACK = """
WITH RECURSIVE back (minute, steps) AS (
    SELECT ?, ? UNION ALL
    SELECT (SELECT max(minute) FROM occupancy WHERE minute < back.minute), steps - 1 FROM back
    WHERE steps > 0 AND minute IS NOT NULL
) SELECT minute FROM back ORDER BY steps LIMIT 1
"""


class History(Output):
    """Totals build up in memory, and a thread saves them, so that no decision waits for the disk."""

    def __init__(self, path: Path, sensor: str, method: Method, retention_s: float, policy: Policy) -> None:
        self._path, self._retention_s, self._policy = path, retention_s, policy
        with contextlib.ExitStack() as opened:
            self._database = opened.enter_context(writing_history(path))
            with naming_damage(path), self._database:
                self.emitters = EmitterTables(self._database)
                # What was stored before sensors had names is this daemon's.
                self._database.execute("UPDATE setups SET sensor = ? WHERE sensor = ''", (sensor,))
            self._opened = opened.pop_all()
        self._run, self._pruned = str(uuid.uuid4()), ""
        self._ledger, self._saver = Ledger(method, policy.live), Saver(self._database, sensor)
        self._events: deque[Event] = deque(maxlen=_MAX_UNSAVED)
        self._unsaved: Sheet | None = None  # while the disk refuses it, the ledger goes on adding up
        self._lock, self._saving, self._closing = threading.Lock(), threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, name="specsense-history", daemon=True)
        self._thread.start()

    def write(self, records: Sequence[Record]) -> None:
        decisions = [record for record in records if type(record) is Decision]
        with self._lock:
            if self._ledger.rows < _MAX_UNSAVED or not self._policy.live:
                self._ledger.add(decisions)
            for record in records if len(decisions) < len(records) else ():
                if type(record) is Event:
                    self._events.append(record)
                elif type(record) is Status:
                    self._ledger.rate_hz = record.rate_hz
                elif type(record) is Emitter or type(record) is Alert:
                    self.emitters.note(record)
        if not self._policy.live and max(self._ledger.rows, len(self._events)) > _MAX_UNSAVED / 2:
            self._save()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with self._opened:
            self._save(last=True)

    def _keep_saving(self) -> None:
        while not self._closing.wait(_COMMIT_S):
            try:
                self._save()
            except sqlite3.Error as error:
                self._policy.problems.report(f"cannot write {self._path}: {error}")

    def _save(self, last: bool = False) -> None:
        with self._saving:
            if self._unsaved:
                self._commit(self._unsaved)
            with self._lock:
                self._unsaved = sheet = self._ledger.take(last)
                sheet.events, self._events = list(self._events), deque(maxlen=_MAX_UNSAVED)
            self._commit(sheet)
            self.emitters.save()

    def _commit(self, sheet: Sheet) -> None:
        with self._saver.transaction():
            self._saver.save(sheet, self._run)
            if sheet.minutes:
                self._prune(minute_text(max(row[0] for row in sheet.minutes)))
        self._unsaved = None

    def _prune(self, newest: str) -> None:
        """A row goes only when a whole retention has been recorded after it, so no leap of the date can expire it."""
        if newest == self._pruned:
            return
        self._pruned, database = newest, self._database
        if newest > datetime.now(UTC).strftime(MINUTE):
            return  # a recording from the future has the wrong date
        expired = "SELECT 1 FROM occupancy WHERE minute < ?", (_shifted(newest, -self._retention_s),)
        if database.execute(*expired).fetchone():
            oldest = database.execute(_MINUTES_BACK, (newest, math.ceil(self._retention_s / 60))).fetchone()
            database.execute("DELETE FROM occupancy WHERE minute < ?", oldest)
            database.execute("DELETE FROM events WHERE time < ?", oldest)
            database.execute("DELETE FROM alerts WHERE time < ?", oldest)
            # These tables cannot be cut finer than the quarter of an hour.
            kept_s = datetime.fromisoformat(f"{oldest[0] or '1970-01-01T00:00'}Z").timestamp() // QUARTER_S * QUARTER_S
            database.execute("DELETE FROM quarters WHERE start < ?", (kept_s,))
            database.execute("DELETE FROM visits WHERE start_us < ?", (kept_us := round(kept_s * 1e6),))
            database.execute("DELETE FROM coverage WHERE stop_us <= ?", (kept_us,))
            database.execute("UPDATE coverage SET start_us = :us WHERE start_us < :us", {"us": kept_us})


def _shifted(minute: str, seconds: float) -> str:
    return (datetime.fromisoformat(minute) + timedelta(seconds=seconds)).strftime(MINUTE)
