"""Joins the transmissions and events that go on from one part into the next, or from one file into the next.

What a part's begin or end has cut is kept in the history as a piece, until its neighbour comes, in whichever order.
"""

import sqlite3
from collections.abc import Iterator

import msgspec

from specsense_blocks.history.histograms import length_class, packed
from specsense_blocks.history.ledger import SLACK_US, Sheet, Sums
from specsense_blocks.history.saving import json_text
from specsense_blocks.history.transmissions import Key, Transmission
from specsense_blocks.records import Event, parse_time_ns
from specsense_blocks.survey.parts import share_a_band
from specsense_blocks.survey.sensing import Sensed

_NEIGHBOURS = "SELECT rowid, piece FROM pieces WHERE {} BETWEEN ? AND ? AND sensor = ?"


class _Piece(msgspec.Struct, omit_defaults=True):
    """A transmission in the channel `key`, or an event of a `run`. The times are those of the cuts that it has."""

    begin_us: int | None
    end_us: int | None
    key: Key | None = None
    transmission: Transmission | None = None
    run: str = ""
    event: Event | None = None


def sew(database: sqlite3.Connection, sensor: str, run: str, sensed: Sensed) -> None:
    """Before the sheet is saved, since this changes it and the events that are already stored."""
    sheet, _, begin_us, end_us = sensed
    reach_us = (sheet.method.interval_s or 0) * 1e6 + SLACK_US  # a file's last samples make no whole interval

    def neighbours(side: str, at_us: int) -> dict[int, _Piece]:
        rows = database.execute(_NEIGHBOURS.format(side), (at_us - reach_us, at_us + reach_us, sensor))
        return {row: msgspec.json.decode(text, type=_Piece) for row, text in rows}

    def take(stored: dict[int, _Piece], piece: _Piece) -> _Piece | None:
        for row, other in stored.items():
            if other.key == piece.key and (piece.key or _continues(other, piece)):
                database.execute("DELETE FROM pieces WHERE rowid = ?", (row,))
                return stored.pop(row)
        return None

    before, after = neighbours("end_us", begin_us), neighbours("begin_us", end_us)
    for piece in list(_pieces(sensed, run, reach_us)):
        if piece.begin_us is not None and (earlier := take(before, piece)):
            piece = _joined(earlier, piece, database, sheet)
        if piece.end_us == end_us and (later := take(after, piece)):
            piece = _joined(piece, later, database, sheet)
        if piece.begin_us is not None or piece.end_us is not None:
            row = sensor, piece.begin_us, piece.end_us, json_text(piece)
            database.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", row)
        elif piece.key and piece.transmission and (seconds := piece.transmission.seconds):
            _add(sheet, piece.key, Sums(lengths=packed({length_class(seconds): 1})))


def _pieces(sensed: Sensed, run: str, reach_us: float) -> Iterator[_Piece]:
    sheet, cut, begin_us, end_us = sensed
    for key, transmission, at_end in cut:
        yield _Piece(begin_us if transmission.at_begin else None, end_us if at_end else None, key, transmission)
    for event in sheet.events:
        start_us, stop_us = _times_us(event)
        # Events are cut at the part's own samples, and decisions at the next whole interval.
        cuts = begin_us if start_us <= begin_us + SLACK_US else None, end_us if stop_us >= end_us - reach_us else None
        if cuts != (None, None):
            yield _Piece(*cuts, run=run, event=event)


def _times_us(event: Event) -> tuple[float, float]:
    start_us = parse_time_ns(event.time or "") / 1000
    return start_us, start_us + event.duration_s * 1e6


def _continues(one: _Piece, other: _Piece) -> bool:
    assert one.event and other.event
    a, b = sorted((one.event, other.event), key=_times_us)
    same = share_a_band((a.freq_lower_hz, a.freq_upper_hz), (b.freq_lower_hz, b.freq_upper_hz))
    return same and a.listed == b.listed and abs(_times_us(b)[0] - _times_us(a)[1]) <= SLACK_US


def _joined(a: _Piece, b: _Piece, database: sqlite3.Connection, sheet: Sheet) -> _Piece:
    if a.key and a.transmission and b.transmission:
        first, second = a.transmission, b.transmission
        _add(sheet, a.key, Sums(transmissions=-(first.sure and second.sure)))
        joined = Transmission(first.start_us, second.stop_us, whole=True, sure=first.sure or second.sure)
        return _Piece(a.begin_us, b.end_us, a.key, joined)
    assert a.event and b.event
    duration_s = round((_times_us(b.event)[1] - _times_us(a.event)[0]) / 1e6, 6)
    event = msgspec.structs.replace(
        max(a.event, b.event, key=lambda event: event.duration_s),  # whose measurements are the better
        id=a.event.id,
        parent=a.event.parent,
        time=a.event.time,
        sample_start=a.event.sample_start,
        sample_count=round(a.event.sample_count * duration_s / a.event.duration_s),
        duration_s=duration_s,
    )
    sheet.events = [each for each in sheet.events if each is not a.event and each is not b.event]
    database.execute("DELETE FROM events WHERE run = ? AND id = ?", (b.run, b.event.id))
    database.execute(
        "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", (a.run, event.id, event.time, json_text(event))
    )
    return _Piece(a.begin_us, b.end_us, run=a.run, event=event)


def _add(sheet: Sheet, key: Key, sums: Sums) -> None:
    """To the first minute that the channel has."""
    sheet.minutes.append(
        next((minute, key, offset_db, sums) for minute, own, offset_db, _ in sheet.minutes if own == key)
    )
