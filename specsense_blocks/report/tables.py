"""The report's data as CSV and Parquet. docs/report.md lists the columns."""

import contextlib
import csv
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from specsense_blocks.outputs.destinations import PARQUET, writing
from specsense_blocks.records import LIMIT_LENGTHS
from specsense_blocks.report.study import HOUR, PERCENTILES, Study, limits_of, noise_of, ratio
from specsense_blocks.report.view import View

Columns = dict[str, Any]

_BURSTS = ("short", "middle", "long")
_EMITTER_FIELDS = {"id": int, "name": str, "kind": str, "events": int, "hopping": bool}
_EMITTER_FIELDS |= dict.fromkeys(("freq_lower_hz", "freq_upper_hz", "width_hz", "snr_db", "power_dbfs"), float)
_EMITTER_FIELDS |= dict.fromkeys(("power_dbm", "duration_s", "period_s", "duty", "symbol_rate_hz"), float)
_BATCH_ROWS = 1 << 16


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + cell if cell.lstrip()[:1] in ("=", "+", "-", "@") or cell[:1] in ("\t", "\r") else cell


def write_hours(views: Sequence[View], path: Path) -> None:
    """The table that goes beside every report. It names the sensor only if there are several."""
    head = ["hour", "channel", "freq_lower_hz", "freq_upper_hz", "occupancy", "busy_s", "idle_s", "unknown_s"]
    with writing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(head + ["sensor"] * (len(views) > 1))
        for view in views:
            sensor = [as_text(view.name)] * (len(views) > 1)
            for start_s, rows in itertools.groupby(view.hours(), lambda row: row[0]):
                hour = time.strftime("%Y-%m-%dT%H:00:00Z", time.gmtime(start_s))
                for _, (name, lower_hz, upper_hz), busy_s, idle_s, unknown_s in rows:
                    share = round(busy_s / (busy_s + idle_s), 6) if busy_s + idle_s else ""
                    seconds = round(busy_s, 6), round(idle_s, 6), round(unknown_s, 6)
                    writer.writerow([hour, as_text(name), lower_hz, upper_hz, share, *seconds, *sensor])


def _named(view: View, columns: Any = slice(None)) -> Columns:
    names, lower_hz, upper_hz = zip(*view.channels, strict=True)
    edges = {"freq_lower_hz": np.array(lower_hz)[columns], "freq_upper_hz": np.array(upper_hz)[columns]}
    return {"channel": np.array(names, object)[columns]} | edges


def _levels(view: View, sums: Any) -> Columns:
    limits = {f"limit_{burst}": levels for burst, levels in zip(_BURSTS, limits_of(sums), strict=True)}
    return {"unit": np.full(len(sums), view.unit, object), "noise": noise_of(sums)} | limits


def _times(microseconds: Any) -> Any:
    return np.array(microseconds, np.int64).view("datetime64[us]")


def channel_table(study: Study) -> Columns:
    view, (share, low, high, busy_hour, in_busy_hour) = study.view, (values[:-1] for values in study.occupancy)
    intervals_s = np.array(view.intervals_s, float)
    return (
        _named(view)
        | {"occupancy": share, "occupancy_low": low, "occupancy_high": high}
        | {"busy_hour": busy_hour / HOUR, "busy_hour_occupancy": in_busy_hour}
        | {"observed_s": study.observed_s, "watched": study.watched}
        | _levels(view, study.sums)
        | {f"burst_{burst}_s": length * intervals_s for burst, length in zip(_BURSTS, LIMIT_LENGTHS, strict=True)}
        | dict(zip([*(f"level_{percent}" for percent in PERCENTILES), "level_max"], study.levels, strict=True))
        | {"transmissions": study.length_counts[1].sum(axis=1).astype(np.int64)}
        | dict(zip(("length_50_s", "length_90_s", "length_max_s"), study.lengths_s, strict=True))
    )


def _channels(study: Study) -> Iterator[Columns]:
    yield channel_table(study)


def _quarters(study: Study) -> Iterator[Columns]:
    view, quarters = study.view, study.view.quarters()
    while batch := list(itertools.islice(quarters, _BATCH_ROWS // len(view.channels) + 1)):
        sums = np.array([quarter.sums for quarter in batch])
        row, column = np.nonzero(sums["busy_s"] + sums["idle_s"] + sums["unknown_s"])
        sums, starts = sums[row, column], _times([quarter.start_s * 10**6 for quarter in batch])
        times = {name: sums[name] for name in ("busy_s", "idle_s", "unknown_s")}
        share = {"occupancy": ratio(sums["busy_s"], sums["busy_s"] + sums["idle_s"])}
        yield {"start": starts[row]} | _named(view, column) | share | times | _levels(view, sums)


def _lengths(study: Study) -> Iterator[Columns]:
    middles_s, counts = study.length_counts
    column, length = np.nonzero(counts)
    yield _named(study.view, column) | {
        "length_s": middles_s[length],
        "transmissions": counts[column, length].astype(int),
    }


def _gaps(study: Study) -> Iterator[Columns]:
    gaps = study.coverage.gaps
    start, stop = np.array([gap[:2] for gap in gaps], np.int64).reshape(-1, 2).T.copy()
    causes = np.array([",".join(gap.causes) for gap in gaps], object)
    yield {"start": _times(start), "stop": _times(stop), "length_s": (stop - start) / 1e6, "flags": causes}


def _emitters(study: Study) -> Iterator[Columns]:
    emitters = study.view.emitters()
    columns: Columns = {
        field: np.array([getattr(each, field) for each in emitters], object if kind is str else kind)
        for field, kind in _EMITTER_FIELDS.items()
    }
    yield columns | {
        field: _times([round(getattr(each, f"{field}_s") * 1e6) for each in emitters])
        for field in ("first_seen", "last_seen")
    }


TABLES: dict[str, Callable[[Study], Iterator[Columns]]] = {
    "channels": _channels,
    "quarters": _quarters,
    "lengths": _lengths,
    "gaps": _gaps,
    "emitters": _emitters,
}


def write_table(name: str, studies: Sequence[Study], folder: Path) -> None:
    """As NAME.csv and NAME.parquet, a batch at a time."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    def arrow(values: Any, guarded: bool) -> Any:
        if values.dtype == object:
            return pa.array([text and as_text(text) for text in values] if guarded else values, pa.string())
        if values.dtype.kind == "M":
            return pa.array(values, pa.timestamp("us", "UTC"))
        return pa.array(values.round(6) if guarded and values.dtype.kind == "f" else values, from_pandas=True)

    with contextlib.ExitStack() as files:
        writers: list[Any] = []
        for study in studies:
            for columns in TABLES[name](study):
                columns = {"sensor": np.full(len(next(iter(columns.values()))), study.view.name, object)} | columns
                as_csv, as_parquet = (
                    pa.table({key: arrow(values, guarded) for key, values in columns.items()})
                    for guarded in (True, False)
                )
                if not writers:
                    drafts = [files.enter_context(writing(folder / f"{name}.{kind}")) for kind in ("csv", "parquet")]
                    marked = as_parquet.schema.with_metadata({"creator": PARQUET.mark})
                    writers.append(files.enter_context(pyarrow.csv.CSVWriter(drafts[0], as_csv.schema)))
                    writers.append(files.enter_context(pyarrow.parquet.ParquetWriter(drafts[1], marked)))
                writers[0].write_table(as_csv)
                writers[1].write_table(as_parquet)
