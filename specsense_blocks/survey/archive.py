"""A survey's side of the history: which files it holds, and adding a part in one transaction."""

import hashlib
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from specsense_blocks.errors import InputError
from specsense_blocks.history.saving import Saver, json_text
from specsense_blocks.survey.finding import stamp_of, text_of
from specsense_blocks.survey.parts import Claims, Part, Recording
from specsense_blocks.survey.seams import sew
from specsense_blocks.survey.sensing import Options, Sensed

_HASHED_BYTES = 1 << 22  # of a file that an option names
_NOTE_FILE = """
INSERT INTO files VALUES (:sensor, :path, :stamp, :options, :counted, :problem)
ON CONFLICT (sensor, path) DO UPDATE SET
    stamp = :stamp, problem = :problem, options = coalesce(:options, options), counted = coalesce(:counted, counted)
"""
_AGAIN = "start another --history to count it as it is now"


class _Counted(NamedTuple):
    """What a file was when it was counted."""

    content: str
    line: str
    band: tuple[float, float]
    time_ns: int | None  # if it states one

    @classmethod
    def of(cls, recording: Recording) -> "_Counted":
        return cls(recording.content, recording.line, recording.band, recording.time_ns if recording.dated else None)


class Task(NamedTuple):
    """What is to be done with a recording. With no `ranges` and no `problem`, the history has it already."""

    recording: Recording
    ranges: list[tuple[int, int]] = []  # noqa: RUF012 - it is never changed
    trimmed: bool = False  # another file covers some of its time
    problem: str | None = None


class Archive:
    """In the table `files`, `options` is set once any of a file is counted, and `stamp` once all of it is."""

    def __init__(self, database: sqlite3.Connection, sensor: str, options: Options) -> None:
        self._database, self._sensor, self._options = database, sensor, _describe(options)
        self._saver, self._claims = Saver(database, sensor), Claims()
        claimed = "SELECT line, freq_lower_hz, freq_upper_hz, begin_ns, end_ns, path FROM parts WHERE sensor = ?"
        for line, lower_hz, upper_hz, *claim in database.execute(f"{claimed} ORDER BY begin_ns", (sensor,)):
            self._claims.add(line, (lower_hz, upper_hz), *claim)
        # By the hash of their first samples, each with its path and options.
        self._counted = defaultdict[str, list[tuple[_Counted, str, str]]](list)
        files = database.execute("SELECT counted, path, options FROM files WHERE sensor = ?", (sensor,)).fetchall()
        for text, path, given in files:
            if text:
                counted = msgspec.json.decode(text, type=_Counted)
                self._counted[_beginning(counted.content)].append((counted, path, given))
        gone = [(sensor, path) for text, path, _ in files if not text and not Path(path).exists()]
        with database:
            database.executemany("DELETE FROM files WHERE sensor = ? AND path = ?", gone)

    def holds(self, path: Path) -> bool:
        """Whether the file is there whole, and has not changed since."""
        known = "SELECT stamp, options FROM files WHERE sensor = ? AND path = ?"
        stamp, options = self._database.execute(known, (self._sensor, text_of(path))).fetchone() or (None, None)
        self._require_same(path, options)
        return bool(stamp) and stamp == stamp_of(path)

    def plan(self, recordings: Iterable[Recording]) -> list[Task]:
        """In order of time. Where two files have the same samples, the one that states its time counts."""
        by_right = sorted(recordings, key=lambda each: (not each.dated, each.time_ns, -each.samples, each.path))
        tasks = sorted(map(self._plan, by_right), key=lambda task: task.recording.time_ns)
        with self._database:  # so that a report can tell if the survey was never finished
            for task in tasks:
                self._note(task.recording.path)
        return tasks

    def add(self, part: Part, sensed: Sensed) -> None:
        recording, database = part.recording, self._database
        place = self._sensor, text_of(recording.path), recording.line, *recording.band
        claims = [stretch[2:] for stretch in recording.stretches(part.start, part.stop)]
        run = str(uuid.uuid5(uuid.NAMESPACE_OID, repr((self._sensor, recording.line, recording.band, claims[0]))))
        with self._saver.transaction():
            sew(database, self._sensor, run, sensed)
            self._saver.save(sensed.sheet, run)
            database.executemany(
                "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)", [(run, *place, *c) for c in claims]
            )
            self._note(recording.path, recording.stamp if part.last else None, self._options, _Counted.of(recording))

    def note_copy(self, recording: Recording) -> None:
        with self._database:
            self._note(recording.path, recording.stamp, self._options)

    def note_problem(self, path: Path, problem: str) -> None:
        with self._database:
            self._note(path, problem=problem)

    def _plan(self, recording: Recording) -> Task:
        now, path, familiar = _Counted.of(recording), text_of(recording.path), False
        alike = self._counted[_beginning(now.content)]
        for then, earlier_path, options in alike:
            same_place = then.band == now.band and (then.time_ns == now.time_ns or None in (then.time_ns, now.time_ns))
            if then.content == now.content and same_place:
                self._require_same(recording.path, options)
                if (then.time_ns is None) != (now.time_ns is None):
                    return Task(recording)
                familiar, recording = True, recording._replace(line=then.line)
            elif then.content == now.content and earlier_path == path:
                return Task(
                    recording, problem=f"its time, rate or frequency was changed after it was counted: {_AGAIN}"
                )
            elif then[2:] == now[2:] and (earlier_path == path or not Path(earlier_path).exists()):
                familiar, recording = True, recording._replace(line=then.line)  # it has grown
        ranges, holders = self._claims.take(recording)
        if ranges:
            alike.append((_Counted.of(recording), path, self._options))
        if ranges or familiar:
            return Task(recording, ranges, trimmed=bool(holders - {path}) and not familiar)
        if others := holders - {path}:
            return Task(
                recording, problem=f"{min(others)} covers the same time: if another receiver made it, use --name"
            )
        return Task(recording, problem=f"its samples were changed after it was counted: {_AGAIN}")

    def _note(
        self,
        path: Path,
        stamp: str | None = None,
        options: str | None = None,
        counted: _Counted | None = None,
        problem: str | None = None,
    ) -> None:
        values = {"sensor": self._sensor, "path": text_of(path), "stamp": stamp, "options": options}
        texts = {"counted": json_text(counted) if counted else None, "problem": problem and text_of(problem)}
        self._database.execute(_NOTE_FILE, values | texts)

    def _require_same(self, path: Path, options: str | None) -> None:
        if options not in (None, self._options):
            then, now = (msgspec.json.decode(text or "") for text in (options, self._options))
            names = sorted(key for key in then | now if then.get(key) != now.get(key))
            flags = ", ".join(f"--{name.removesuffix('_hz').removesuffix('_s').replace('_', '-')}" for name in names)
            raise InputError(
                f"this history has {path.name} as it was sensed with another {flags.replace('gain-db', 'gain')}:"
                " give the same options, name only the new files, or start again with another --history"
            )


def _beginning(content: str) -> str:
    return content.partition(":")[0]


def _describe(options: Options) -> str:
    """The options that were given, as JSON. A file is known by its contents, wherever it lies."""

    def known_by(value: object) -> object:
        if isinstance(value, list | tuple):
            return [known_by(item) for item in value]
        if value in options.config.files and (path := Path(str(value))).is_file():
            with path.open("rb") as file:
                return hashlib.sha256(file.read(_HASHED_BYTES)).hexdigest()
        return value

    given = {
        field.name: known_by(value)
        for settings in options
        for field in msgspec.structs.fields(settings)
        if (value := getattr(settings, field.name)) != field.default and field.name not in ("device", "trust_format")
    }
    return json_text(given)
