"""A sweep's looks at each tuning: how often they come, and their levels in the exchange format of ITU-R SM.1809."""

import itertools
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from specsense_blocks.arrays import Floats, Indices
from specsense_blocks.channels import Channel
from specsense_blocks.history.ledger import SLACK_US
from specsense_blocks.history.saving import json_text
from specsense_blocks.report.view import View

_MOST_TIMED = 50_000  # of the latest visits
_FEWEST = 2  # returns to a tuning that make a revisit time
_VISITS = """
SELECT start_us, stop_us, tuning, {} FROM visits
WHERE start_us >= ? AND start_us < ? AND tuning IN (SELECT value FROM json_each(?)) ORDER BY start_us {}
"""


class Revisit(NamedTuple):
    usual_s: float  # from the start of one look at a channel to the start of the next
    longest_s: float
    look_s: float


class _Tuning(NamedTuple):
    places: Indices  # of the view's channels among its own,
    columns: Indices  # and among the view's
    offsets_db: Floats


class Scan(NamedTuple):
    start_s: float
    length_s: float
    levels: Floats  # for each of the view's channels; NaN where there is none


def _tunings(view: View) -> dict[int, _Tuning]:
    columns, tunings = {channel: n for n, channel in enumerate(view.channels)}, {}
    known = "SELECT setup, name, freq_lower_hz, freq_upper_hz, offset_db FROM channels WHERE offset_db IS NOT NULL"
    offsets_db = {row[:4]: row[4] for row in view.database.execute(known)}
    for number, setup, text in view.database.execute("SELECT * FROM tunings"):
        own = msgspec.json.decode(text, type=list[Channel]) if setup in view.setups else []
        if places := [n for n, channel in enumerate(own) if channel in columns]:
            offsets = [offsets_db.get((setup, *own[n]), np.nan) if view.calibrated else 0 for n in places]
            tunings[number] = _Tuning(np.array(places), np.array([columns[own[n]] for n in places]), np.array(offsets))
    return tunings


def read_revisit(view: View) -> Revisit | None:
    """None for a sensor that stays on one tuning."""
    latest = _VISITS.format("NULL", f"DESC LIMIT {_MOST_TIMED}")
    looks: defaultdict[int, list[list[int]]] = defaultdict(list)
    rows = view.database.execute(latest, (*view.options.period_us, json_text(list(_tunings(view))))).fetchall()
    for start_us, stop_us, tuning, _ in reversed(rows):
        if (own := looks[tuning]) and start_us - own[-1][1] <= SLACK_US:
            own[-1][1] = stop_us
        else:
            own.append([start_us, stop_us])
    spans = [np.array(own) / 1e6 for own in looks.values() if len(own) > _FEWEST]
    if not spans:
        return None
    between, lengths = np.concatenate([np.diff(own[:, 0]) for own in spans]), np.diff(np.concatenate(spans))
    revisit = Revisit(float(np.median(between)), float(between.max()), float(np.median(lengths)))
    return revisit if revisit.look_s < 0.9 * revisit.usual_s else None  # or these are only a few interruptions


def read_scans(view: View) -> Iterator[Scan]:
    """A scan ends when a channel comes round again."""
    tunings, seen, levels = _tunings(view), np.zeros(len(view.channels), bool), np.full(len(view.channels), np.nan)
    begin_us = end_us = 0
    rows = view.database.execute(_VISITS.format("levels", ""), (*view.options.period_us, json_text(list(tunings))))
    for start_us, stop_us, number, blob in rows:
        places, columns, offsets_db = tunings[number]
        if seen[columns].any():
            yield Scan(begin_us / 1e6, (end_us - begin_us) / 1e6, levels)
            seen, levels = np.zeros_like(seen), np.full_like(levels, np.nan)
        begin_us, end_us = begin_us if seen.any() else start_us, stop_us
        seen[columns], levels[columns] = True, np.frombuffer(blob, "<f2")[places] + offsets_db
    if seen.any():
        yield Scan(begin_us / 1e6, (end_us - begin_us) / 1e6, levels)


def sm1809_days(view: View) -> Iterator[tuple[str, Iterator[str]]]:
    """Each date, and the lines of its file. A line has only a time of day, so no file spans midnight."""
    segments = _segments(view.channels)
    for date, scans in itertools.groupby(read_scans(view), lambda scan: _utc(scan, "%Y-%m-%d")):
        first = list(itertools.islice(scans, 9))
        header = _header(view, segments, date, float(np.median([scan.length_s for scan in first])))
        yield date, itertools.chain(header, (_line(scan, segments) for scan in itertools.chain(first, scans)))


def _utc(scan: Scan, form: str) -> str:
    return time.strftime(form, time.gmtime(scan.start_s))


def _line(scan: Scan, segments: list[slice]) -> str:
    texts = [f"{level:.1f}" if level == level else "" for level in scan.levels.tolist()]
    return f"{_utc(scan, '%H:%M:%S')},{'; ,'.join(','.join(texts[segment]) for segment in segments)}\n"


def _segments(channels: list[Channel]) -> list[slice]:
    """The format lists no frequencies, so channels go in runs of one width and one spacing."""
    starts = [0]
    for n in range(1, len(channels)):
        first, before, this = channels[starts[-1]], channels[n - 1], channels[n]
        spacing_hz = channels[starts[-1] + 1].lower_hz - first.lower_hz
        if abs(this.width_hz - first.width_hz) > 1 or abs(this.lower_hz - before.lower_hz - spacing_hz) > 1:
            starts.append(n)
    return [slice(a, b) for a, b in itertools.pairwise([*starts, len(channels)])]


def _header(view: View, segments: list[slice], date: str, scan_s: float) -> list[str]:
    options, runs = view.options, [view.channels[segment] for segment in segments]

    def each(values: Iterator[object]) -> str:
        return ";".join(map(str, values))

    def khz(channel: Channel) -> str:
        return f"{(channel.lower_hz + channel.upper_hz) / 2e3:.3f}"

    fields = {
        "FileType": "Common Exchange Format 2.0",
        "LocationName": options.location or view.name,
        "Latitude": _angle(options.degrees[0], 2, "NS") if options.degrees else "",
        "Longitude": _angle(options.degrees[1], 3, "EW") if options.degrees else "",
        "FreqStart": each(khz(run[0]) for run in runs),
        "FreqStop": each(khz(run[-1]) for run in runs),
        "AntennaType": options.antenna or "",
        "FilterBandwidth": each(f"{run[0].width_hz / 1e3:.3f}" for run in runs),
        "LevelUnits": view.unit,
        "Date": date,
        "DataPoints": each(len(run) for run in runs),
        "ScanTime": f"{scan_s:.3f}",
        "Detector": "RMS",
        "Note": "Written by specsense. Times are UTC.",
        "Multiscan": "Y" if len(runs) > 1 else "N",
    }
    return [*(f"{key} {_ascii(value)}".rstrip() + "\n" for key, value in fields.items()), "\n"]


def _ascii(text: str) -> str:
    bare = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[^ -~]", "?", bare)


def _angle(degrees: float, digits: int, sides: str) -> str:
    minutes, seconds = divmod(round(abs(degrees) * 3600), 60)
    return f"{minutes // 60:0{digits}d}.{minutes % 60:02d}.{seconds:02d}{sides[degrees < 0]}"
