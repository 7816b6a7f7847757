"""What one sensor has in a history, within a report's period and channels."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices
from specsense_blocks.channels import Channel
from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.history.coverage import Coverage, read_coverage
from specsense_blocks.history.file import naming_damage, reading_history
from specsense_blocks.history.histograms import ENTRY, LEVEL_STEP_DB
from specsense_blocks.history.ledger import Sums
from specsense_blocks.history.method import Method
from specsense_blocks.history.saving import json_text
from specsense_blocks.records import Emitter, by_frequency, parse_time_ns, timestamp
from specsense_blocks.report.options import ReportOptions
from specsense_blocks.units import joined_ranges, parse_ranges

SUMS = np.dtype([(name, "f8") for name in Sums._fields[:-2]])  # the histograms come last
_OF_NOISE = ("noise_s", "noise_db_s")
_OF_LIMIT = ("limit_s", "short_db_s", "middle_db_s", "long_db_s")
_CHANNELS = """
SELECT channels.id, name, freq_lower_hz, freq_upper_hz, offset_db, setup FROM channels JOIN setups ON setups.id = setup
WHERE sensor = :sensor AND channels.id IN (SELECT channel FROM quarters WHERE start >= :start AND start < :stop)
ORDER BY setup
"""
# The plus keeps SQLite reading in the order of the table's key.
_WANTED = "start >= :start AND start < :stop AND +channel IN (SELECT value FROM json_each(:ids))"
_EVENTS = """
SELECT record FROM events INDEXED BY {} CROSS JOIN runs USING (run)
WHERE setup IN (SELECT value FROM json_each(:setups))
"""
_DURING = "time >= :start AND time < :stop"
_LATEST_DAEMON = "SELECT sensor FROM setups WHERE NOT method LIKE '%\"recordings\":true%' ORDER BY id DESC LIMIT 1"


class Histograms(NamedTuple):
    """One entry for each class that is not empty."""

    channels: Indices
    classes: Indices
    weights: Floats


class Quarter(NamedTuple):
    start_s: int
    sums: Array  # SUMS for each channel; levels are in the view's unit
    levels: Histograms
    lengths: Histograms


class Files(NamedTuple):
    """A survey's recordings."""

    counted: int
    undated: int
    unfinished: int
    skipped: list[tuple[str, str]]  # each one's name, and why


@dataclass
class _Rows:
    """Of the table `channels`, by id. One channel has several if it was sensed with several setups."""

    ids: list[int]
    column: Indices
    offset_db: Floats  # to the view's unit; NaN if there is none
    limited: Array  # whether its interval is the channel's latest, and so its limits are for the same bursts


class View:
    def __init__(self, path: Path, database: sqlite3.Connection, sensor: str, options: ReportOptions) -> None:
        self.path, self.database, self.sensor, self.options = path, database, sensor, options
        self.name = sensor or path.stem
        self._period = dict(zip(("start", "stop"), (us // 10**6 for us in options.period_us), strict=True))
        setups = database.execute("SELECT id, method FROM setups WHERE sensor = ?", (sensor,))
        self.setups = {number: msgspec.json.decode(text, type=Method) for number, text in setups}
        rows, ranges = (
            database.execute(_CHANNELS, self._period | {"sensor": sensor}).fetchall(),
            parse_ranges(options.range),
        )
        self.names = {row[1] for row in rows}
        if options.channel or ranges:
            wanted = set(options.channel)
            rows = [r for r in rows if r[1] in wanted or any(r[2] < high and r[3] > low for low, high in ranges)]
        self.channels = sorted({Channel(*row[1:4]) for row in rows}, key=lambda c: (c.lower_hz, c.name, c.upper_hz))
        self.whole_bands = all(channel.name == "band" for channel in self.channels)  # there was no channel plan
        self.bands = joined_ranges(channel[1:] for channel in self.channels)
        self.methods = list(dict.fromkeys(self.setups[row[5]] for row in rows))
        self.old_rows = any(method.version is None for method in self.methods)
        self.calibrated = any(row[4] is not None for row in rows)
        self.out_of_reach = not self.calibrated and any(method.calibration for method in self.methods)
        self.unit = "dBm" if self.calibrated else "dBFS"
        columns, size = (
            {channel: n for n, channel in enumerate(self.channels)},
            max((r[0] for r in rows), default=0) + 1,
        )
        self._rows = _Rows([row[0] for row in rows], np.zeros(size, np.int64), np.zeros(size), np.zeros(size, bool))
        self.intervals_s: list[float | None] = [None] * len(self.channels)
        for number, *channel, offset_db, setup in reversed(rows):
            column, interval_s = columns[Channel(*channel)], self.setups[setup].interval_s
            self.intervals_s[column] = self.intervals_s[column] or interval_s
            self._rows.column[number], self._rows.limited[number] = column, interval_s == self.intervals_s[column]
            self._rows.offset_db[number] = (np.nan if offset_db is None else offset_db) if self.calibrated else 0
        self.coverage = self.coverage_of(self.bands if options.channel or ranges else None) if rows else None

    def coverage_of(self, bands: list[tuple[float, float]] | None) -> Coverage | None:
        return read_coverage(self.database, self.sensor, self.options.period_us, bands)

    def quarters(self) -> Iterator[Quarter]:
        rows = self._select(f"SELECT * FROM quarters WHERE {_WANTED} ORDER BY start")
        for start_s, group in itertools.groupby(rows, itemgetter(0)):
            _, numbers, *fields, levels, lengths = zip(*group, strict=True)
            ids, values = np.array(numbers), dict(zip(SUMS.names or (), np.array(fields), strict=True))
            columns, offsets_db = self._rows.column[ids], self._rows.offset_db[ids]
            known, offsets_db = ~np.isnan(offsets_db), np.nan_to_num(offsets_db)
            values["noise_db_s"] += offsets_db * values["noise_s"]
            sums = np.empty(len(self.channels), SUMS)
            for name, value in values.items():
                used = known if name in _OF_NOISE else known & self._rows.limited[ids] if name in _OF_LIMIT else 1
                sums[name] = np.bincount(columns, value * used, len(sums))
            shifts = np.round(offsets_db / LEVEL_STEP_DB).astype(np.int64)
            yield Quarter(start_s, sums, _unpacked(levels, columns, shifts, known), _unpacked(lengths, columns))

    def hours(self) -> Iterator[tuple[int, Channel, float, float, float]]:
        """Each channel's busy, idle and unknown seconds in each hour."""
        rows = self._select(
            f"SELECT start / 3600, channel, busy_s, idle_s, unknown_s FROM quarters WHERE {_WANTED} ORDER BY start"
        )
        for hour, group in itertools.groupby(rows, itemgetter(0)):
            _, ids, *fields = zip(*group, strict=True)
            columns = self._rows.column[np.array(ids)]
            totals = np.array([np.bincount(columns, field) for field in fields]).T.tolist()
            for column in np.unique(columns).tolist():
                yield 3600 * hour, self.channels[column], *totals[column]

    def events(self, most: int) -> tuple[Iterator[str], int]:
        """The records of the period's events, and how many each stands for. That is 1 unless there are too many."""
        [(count,)] = self._events(f"SELECT count(*) FROM events WHERE {_DURING}", early_us=10**6)
        # The hash keeps the sample out of step with transmitters that take turns.
        sampled = f"{_DURING} AND events.rowid * 2654435761 % 4294967291 % {count // most + 1} = 0"
        lasting = "time < :start AND json_extract(record, '$.duration_s') > 1"
        both = (
            f"{_EVENTS.format('events_by_time')} AND {sampled} UNION ALL {_EVENTS.format('long_events')} AND {lasting}"
        )
        return (row[0] for row in self._events(both, early_us=10**6)), count // most + 1

    def latest_events(self, most: int) -> Iterator[str]:
        latest = f"{_EVENTS.format('events_by_time')} AND {_DURING} ORDER BY time DESC LIMIT {most}"
        return (row[0] for row in self._events(latest))

    def emitters(self) -> list[Emitter]:
        """Those that were first heard before the period's end, and last heard after its start."""
        mine = f"SELECT name, record FROM emitters WHERE coalesce(sensor, ({_LATEST_DAEMON})) = ?"
        rows, (start_us, stop_us) = self.database.execute(mine, (self.sensor,)), self.options.period_us
        emitters = (msgspec.structs.replace(msgspec.json.decode(text, type=Emitter), name=name) for name, text in rows)
        return by_frequency(
            each
            for each in emitters
            if self.touches(each.freq_lower_hz, each.freq_upper_hz)
            and (not each.first_seen or parse_time_ns(each.first_seen) / 1e3 < stop_us)
            and (not each.last_seen or parse_time_ns(each.last_seen) / 1e3 > start_us)
        )

    def files(self) -> Files:
        rows = self.database.execute("SELECT path, stamp, counted, problem FROM files WHERE sensor = ?", (self.sensor,))
        counted, done, waiting, skipped = set[str](), set[str](), list[str | None](), []
        for path, stamp, facts, problem in rows:
            counted.update([facts] if facts else [])
            done.update([facts] if stamp else [])
            if problem:  # a client needs neither our folders nor the remedy
                cause = (problem.rpartition(": ")[0] or problem).replace(path, "it")
                skipped.append((Path(path).name, cause.replace(f"{Path(path).parent}/", "")))
            elif not stamp:
                waiting.append(facts)
        undated = sum(facts.endswith(",null]") for facts in counted)
        return Files(len(counted), undated, sum(not facts or facts not in done for facts in waiting), skipped)

    def touches(self, lower_hz: float, upper_hz: float) -> bool:
        return any(lower_hz < high and upper_hz > low for low, high in self.bands)

    def _events(self, statement: str, early_us: int = 0) -> sqlite3.Cursor:
        assert self.coverage
        start, stop = timestamp((self.coverage.start_us - early_us) / 1e6), timestamp(self.coverage.stop_us / 1e6)
        return self.database.execute(statement, {"start": start, "stop": stop, "setups": json_text(list(self.setups))})

    def _select(self, statement: str) -> Iterator[Any]:
        with naming_damage(self.path):
            yield from self.database.execute(statement, self._period | {"ids": json_text(self._rows.ids)})


def _unpacked(blobs: Sequence[bytes], columns: Indices, shifts: Indices | int = 0, used: Array | int = 1) -> Histograms:
    entries, counts = np.frombuffer(b"".join(blobs), ENTRY), np.array(list(map(len, blobs))) // ENTRY.itemsize
    each = (np.broadcast_to(value, counts.shape).repeat(counts) for value in (columns, shifts, used))
    return Histograms(next(each), entries["class"] + next(each), entries["weight"] * next(each))


@contextlib.contextmanager
def open_views(histories: Sequence[Path], options: ReportOptions) -> Iterator[list[View]]:
    """One for each sensor that has anything to show."""
    with contextlib.ExitStack() as opened:
        sensors = []
        for path in {path.resolve(): path for path in histories}.values():
            database = opened.enter_context(reading_history(path))
            sensors += [(path, database, row[0]) for row in database.execute("SELECT DISTINCT sensor FROM setups")]
        names = [sensor or path.stem for path, _, sensor in sensors]
        for name in set(options.sensor) - set(names):
            raise unknown_name("sensor", name, names)
        chosen = [each for each, name in zip(sensors, names, strict=True) if name in (options.sensor or names)]
        views = [View(*each, options) for each in sorted(chosen, key=lambda each: each[2] or each[0].stem)]
        if known := set().union(*(view.names for view in views)):
            for name in set(options.channel) - known:
                raise unknown_name("channel", name, sorted(known)[:40] if len(known) <= 40 else known)
        for view in views:
            view.name += f" ({view.path.name})" * (names.count(view.name) > 1)
        views = [view for view in views if view.coverage]
        if not views and (options.since or options.until or options.range):
            raise InputError("the history holds nothing in that period and range: check --from, --to and --range")
        yield views
