"""The history's SQLite file: its tables, its versions and its lock. docs/history.md describes the tables."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from specsense_blocks.errors import InputError

_MAX_CHECKED_BYTES = 200_000_000  # a larger file would take too long to check for damage at each start
_APPLICATION = 0x53505353  # "SPSS", so that another program's database is never written to
# Each step leads to the next version, and the first from an empty file.
_STEPS = (
    f"""
    CREATE TABLE occupancy (
        minute TEXT, channel TEXT, freq_lower_hz REAL, freq_upper_hz REAL, busy_s REAL, idle_s REAL, unknown_s REAL,
        PRIMARY KEY (minute, channel, freq_lower_hz)
    ) WITHOUT ROWID;
    CREATE TABLE events (run TEXT, id INTEGER, time TEXT, record TEXT, PRIMARY KEY (run, id));
    CREATE INDEX events_by_time ON events (time);
    PRAGMA application_id = {_APPLICATION};
    """,
    """
    CREATE TABLE emitters (id INTEGER PRIMARY KEY, name TEXT, record TEXT, profile TEXT);
    CREATE TABLE alerts (id INTEGER, ongoing INTEGER, time TEXT, record TEXT, PRIMARY KEY (id, ongoing));
    CREATE TABLE memory (id INTEGER PRIMARY KEY CHECK (id = 0), state TEXT);
    """,
    """
    CREATE TABLE setups (id INTEGER PRIMARY KEY, sensor TEXT, method TEXT);
    CREATE TABLE runs (run TEXT PRIMARY KEY, setup INTEGER) WITHOUT ROWID;
    CREATE TABLE channels (
        id INTEGER PRIMARY KEY, setup INTEGER, name TEXT, freq_lower_hz REAL, freq_upper_hz REAL, offset_db REAL
    );
    CREATE INDEX channels_by_frequency ON channels (freq_lower_hz, name);
    CREATE TABLE quarters (
        start INTEGER, channel INTEGER, busy_s REAL, idle_s REAL, unknown_s REAL, clipped_s REAL, decisions REAL,
        transmissions REAL, noise_s REAL, noise_db_s REAL, limit_s REAL, short_db_s REAL, middle_db_s REAL,
        long_db_s REAL, levels BLOB, lengths BLOB, PRIMARY KEY (start, channel)
    ) WITHOUT ROWID;
    CREATE TABLE coverage (
        setup INTEGER, start_us INTEGER, stop_us INTEGER, freq_lower_hz REAL, freq_upper_hz REAL, lost TEXT
    );
    CREATE INDEX coverage_by_setup ON coverage (setup);
    CREATE TABLE tunings (id INTEGER PRIMARY KEY, setup INTEGER, channels TEXT);
    CREATE TABLE visits (start_us INTEGER, stop_us INTEGER, tuning INTEGER, levels BLOB);
    CREATE INDEX visits_by_time ON visits (start_us);
    CREATE TABLE files (
        sensor TEXT, path TEXT, stamp TEXT, options TEXT, counted TEXT, problem TEXT, PRIMARY KEY (sensor, path)
    );
    CREATE TABLE parts (
        run TEXT, sensor TEXT, path TEXT, line TEXT, freq_lower_hz REAL, freq_upper_hz REAL,
        begin_ns INTEGER, end_ns INTEGER, grouped INTEGER
    );
    CREATE TABLE pieces (sensor TEXT, begin_us INTEGER, end_us INTEGER, piece TEXT);
    CREATE INDEX pieces_by_begin ON pieces (begin_us);
    CREATE INDEX pieces_by_end ON pieces (end_us);
    CREATE INDEX long_events ON events (time) WHERE json_extract(record, '$.duration_s') > 1;
    ALTER TABLE emitters ADD COLUMN sensor TEXT;

    -- Older rows get a setup that states nothing, and coverage that is known only to the minute.
    INSERT INTO setups SELECT 1, '', '{}' WHERE EXISTS (SELECT 1 FROM occupancy UNION ALL SELECT 1 FROM events);
    INSERT INTO runs SELECT DISTINCT run, 1 FROM events;
    INSERT INTO channels SELECT NULL, 1, channel, freq_lower_hz, max(freq_upper_hz), NULL
        FROM occupancy GROUP BY freq_lower_hz, channel;
    INSERT INTO quarters
        SELECT strftime('%s', minute) / 900 * 900 AS quarter, id, sum(busy_s), sum(idle_s), sum(unknown_s),
            0, 0, 0, 0, 0, 0, 0, 0, 0, x'', x''
        FROM occupancy JOIN channels ON name = channel AND channels.freq_lower_hz = occupancy.freq_lower_hz
        GROUP BY quarter, id;
    INSERT INTO coverage
        SELECT 1, min(second) * 1000000, (max(second) + 60) * 1000000, min(lowest), max(highest), '' FROM (
            SELECT *, second - 60 * row_number() OVER (ORDER BY second) AS stretch FROM (
                SELECT strftime('%s', minute) + 0 AS second, min(freq_lower_hz) AS lowest, max(freq_upper_hz) AS highest
                FROM occupancy WHERE busy_s + idle_s > 0 GROUP BY minute
            )
        ) GROUP BY stretch;
    """,
)
VERSION = len(_STEPS)


def connect(path: Path, create: bool = False) -> sqlite3.Connection:
    """Only a writer, who may `create` it, brings it up to date. A reader leaves an older file as it is."""
    if not create and not path.is_file():
        raise InputError(f"there is no history at {path}: give the file that a survey or a daemon wrote")
    try:
        database = sqlite3.connect(path, check_same_thread=False)
        fresh = create and not database.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not fresh and database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{path} is not a specsense history: choose another file")
        if (version := 0 if fresh else version_of(database)) > VERSION:
            raise InputError(f"{path} is in history format {version}: upgrade specsense")
        if create and version < VERSION:
            _upgrade(database)
        database.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error as error:
        raise InputError(f"cannot open the history {path}: {error}; check the path") from None
    return database


def _upgrade(database: sqlite3.Connection) -> None:
    steps = "".join(_STEPS[version_of(database) :])
    database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT")


@contextlib.contextmanager
def reading_history(path: Path) -> Iterator[sqlite3.Connection]:
    """In today's format, and as it stood at one moment. An older file is brought up to date in a temporary copy."""
    with contextlib.ExitStack() as opened:
        database = opened.enter_context(contextlib.closing(connect(path)))
        with naming_damage(path):
            if version_of(database) < VERSION:
                database.backup(copy := opened.enter_context(contextlib.closing(sqlite3.connect(""))))
                _upgrade(database := copy)
            database.execute("BEGIN")
            yield database


@contextlib.contextmanager
def writing_history(path: Path) -> Iterator[sqlite3.Connection]:
    """As its only writer."""
    with contextlib.closing(_claim(path)), contextlib.closing(connect(path, create=True)) as database:
        with naming_damage(path):
            small = path.stat().st_size < _MAX_CHECKED_BYTES
            if small and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("some of its pages are damaged")
        yield database


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def query(path: Path, statement: str, *parameters: object) -> list[Any]:
    with contextlib.closing(connect(path)) as database, naming_damage(path):
        return database.execute(statement, parameters).fetchall()


def _claim(path: Path) -> sqlite3.Connection:
    """Be a history's only writer until this is closed. SQLite's lock works everywhere, and ends with the process."""
    try:
        lock = sqlite3.connect(f"{path.resolve()}.lock", timeout=0, check_same_thread=False)
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        cause = "another specsense is writing it" if "locked" in str(error) else f"it cannot be locked ({error})"
        raise InputError(f"cannot use the history {path}: {cause}; give each sensor its own") from None
    return lock


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, msgspec.MsgspecError) as error:
        remedy = "restore a copy, or rescue it with the sqlite3 program's .recover"
        raise InputError(f"the history {path} cannot be read ({error}): {remedy}") from None
