"""When a sensor was observing, and the gaps between."""

import sqlite3
from collections import Counter
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Indices, Mask
from specsense_blocks.history.ledger import SLACK_US

_SPANS = """
SELECT start_us, stop_us, freq_lower_hz, freq_upper_hz, lost FROM coverage JOIN setups ON setups.id = setup
WHERE sensor = ? AND stop_us > ? AND start_us < ? ORDER BY start_us
"""
ABSENT = "absent"
EVER = -(1 << 62), 1 << 62


class Gap(NamedTuple):
    start_us: int
    stop_us: int
    causes: tuple[str, ...]  # the flags of its `unknown` decisions, and ABSENT for a time with no decisions at all


class Coverage(NamedTuple):
    observed: Indices  # (stretches, 2): the start and stop of each, in microseconds since 1970
    gaps: list[Gap]
    start_us: int
    stop_us: int


def read_coverage(
    database: sqlite3.Connection,
    sensor: str,
    period_us: tuple[int, int] = EVER,
    bands: list[tuple[float, float]] | None = None,
) -> Coverage | None:
    """From the first decision to the last. With `bands`, only tunings that reach one of them count."""
    rows = [
        row
        for row in database.execute(_SPANS, (sensor, *period_us))
        if bands is None or any(row[2] < upper_hz and row[3] > lower_hz for lower_hz, upper_hz in bands)
    ]
    if not rows:
        return None
    spans = np.array([row[:2] for row in rows], np.int64).clip(*period_us)
    lost: Mask = np.array([bool(row[4]) for row in rows])
    observed, start_us, stop_us = _union(spans[~lost]), int(spans.min()), int(spans.max())
    between = np.concatenate([[start_us], observed.ravel(), [stop_us]]).reshape(-1, 2)
    between = between[np.diff(between).ravel() > SLACK_US]
    causes = [Counter[str]() for _ in between]
    for index in np.flatnonzero(lost).tolist():
        (begin_us, end_us), flags = spans[index].tolist(), rows[index][4].split(",")
        for gap in range(between[:, 1].searchsorted(begin_us, "right"), between[:, 0].searchsorted(end_us)):
            causes[gap].update(dict.fromkeys(flags, min(end_us, between[gap, 1]) - max(begin_us, between[gap, 0])))
    gaps = [
        Gap(start, stop, _main(why, stop - start)) for (start, stop), why in zip(between.tolist(), causes, strict=True)
    ]
    return Coverage(observed, gaps, start_us, stop_us)


def observed_spans(database: sqlite3.Connection, sensor: str) -> Indices:
    coverage = read_coverage(database, sensor)
    return coverage.observed if coverage else np.empty((0, 2), np.int64)


def _main(causes: Counter[str], length_us: int) -> tuple[str, ...]:
    """Those that account for a tenth of a gap, the largest first."""
    causes[ABSENT] = length_us - causes.total()
    return tuple(cause for cause, time_us in causes.most_common() if time_us >= length_us / 10)


def _union(spans: Indices) -> Indices:
    """They are in order of their starts."""
    if not len(spans):
        return spans
    reach = np.maximum.accumulate(spans[:, 1])
    apart = np.flatnonzero(spans[1:, 0] > reach[:-1] + SLACK_US)
    return np.stack([spans[np.append(0, apart + 1), 0], reach[np.append(apart, -1)]], axis=1)
