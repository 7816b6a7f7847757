"""The history's SQLite file: its tables, its versions and its lock. docs/daemon.md describes the tables."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from specsense_blocks.errors import InputError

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
)
VERSION = len(_STEPS)


def connect(path: Path, create: bool = False) -> sqlite3.Connection:
    """Only a writer, who may `create` it, brings it up to date. A reader leaves an older file as it is."""
    if not create and not path.is_file():
        raise InputError(f"there is no history at {path}: give the file that the daemon's `history` names")
    try:
        database = sqlite3.connect(path, check_same_thread=False)
        fresh = create and not database.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not fresh and database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{path} is not a specsense history: choose another file")
        if (version := 0 if fresh else version_of(database)) > VERSION:
            raise InputError(f"{path} is in history format {version}: upgrade specsense")
        if create and version < VERSION:
            steps = "".join(_STEPS[version:])
            database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT")
        database.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error as error:
        raise InputError(f"cannot open the history {path}: {error}; check the path") from None
    return database


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def query(path: Path, statement: str, *parameters: object) -> list[Any]:
    with contextlib.closing(connect(path)) as database, naming_damage(path):
        return database.execute(statement, parameters).fetchall()


def claim(path: Path) -> sqlite3.Connection:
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
