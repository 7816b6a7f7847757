"""A survey from start to end: look at what is new, sense it, and group its events."""

import functools
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from specsense_blocks.errors import SpecsenseError
from specsense_blocks.history.file import writing_history
from specsense_blocks.survey.archive import Archive
from specsense_blocks.survey.emitters import group_emitters
from specsense_blocks.survey.parts import Part, Recording, parts_of
from specsense_blocks.survey.sensing import Options, Sensed, attempt, inspect, sense_part
from specsense_blocks.survey.workers import Workers, start_workers

# Less work than this is done before other processes could have started.
_FEW_FILES, _FEW_BYTES = 8, 1 << 25


@dataclass
class Progress:
    """Counts of files, but for the samples."""

    stage: str = "Looking"
    done: int = 0
    total: int = 0
    sensed: int = 0
    known: int = 0  # that the history had already
    trimmed: int = 0  # whose beginning or end another file covers
    skipped: set[Path] = field(default_factory=set)


class Survey:
    """`on_progress` is called after each step, and `on_skip` with each bad file and the reason."""

    def __init__(
        self, options: Options, on_progress: Callable[[Progress], None], on_skip: Callable[[Path, str], None]
    ) -> None:
        self._options, self._on_progress, self._on_skip, self.progress = options, on_progress, on_skip, Progress()

    def run(self, paths: Sequence[Path], history: Path, sensor: str, workers: int, cluster: str | None) -> None:
        try:
            with writing_history(history) as database:
                self._archive = Archive(database, sensor, self._options)
                new = [path for path in paths if not self._archive.holds(path)]
                self.progress.known = len(paths) - len(new)
                if new:
                    few = len(new) <= _FEW_FILES and sum(map(_size, new)) <= _FEW_BYTES
                    with start_workers(0 if few else workers, cluster) as started:
                        self._sense(self._look(new, started), started)
                self._begin("Grouping", 0)
                group_emitters(database, sensor)
        except sqlite3.Error as error:
            raise SpecsenseError(f"cannot write {history}: {error}; run this again to go on") from None

    def _look(self, paths: list[Path], workers: Workers) -> list[Recording]:
        recordings: list[Recording] = []

        def done(path: Path, found: Recording | str) -> None:
            self._skip(path, found) if isinstance(found, str) else recordings.append(found)
            self._advance(1)

        self._begin("Looking", len(paths))
        workers.each(functools.partial(attempt, inspect, self._options), paths, done)
        return recordings

    def _sense(self, recordings: list[Recording], workers: Workers) -> None:
        archive, progress, tasks = self._archive, self.progress, self._archive.plan(recordings)

        def done(part: Part, sensed: Sensed | str) -> None:
            path = part.recording.path
            if isinstance(sensed, str):
                self._skip(path, sensed)
            elif path not in progress.skipped:
                archive.add(part, sensed)
                progress.sensed += part.last
            self._advance(part.stop - part.start)

        self._begin("Sensing", sum(stop - start for task in tasks for start, stop in task.ranges))
        parts = (part for task in tasks for part in parts_of(task.recording, task.ranges))
        wanted = (part for part in parts if part.recording.path not in progress.skipped)
        workers.each(functools.partial(attempt, sense_part, self._options), wanted, done)
        for recording, ranges, trimmed, problem in tasks:
            progress.trimmed += bool(ranges and trimmed)
            if problem:
                self._skip(recording.path, problem)
            elif not ranges:
                archive.note_copy(recording)
                progress.known += 1

    def _skip(self, path: Path, problem: str) -> None:
        if path not in self.progress.skipped:
            self.progress.skipped.add(path)
            self._archive.note_problem(path, problem)
            self._on_skip(path, problem)

    def _begin(self, stage: str, total: int) -> None:
        self.progress.stage, self.progress.done, self.progress.total = stage, 0, total
        self._on_progress(self.progress)

    def _advance(self, step: int) -> None:
        self.progress.done += step
        self._on_progress(self.progress)


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in {path, path.with_suffix(".sigmf-data")} if file.is_file())
