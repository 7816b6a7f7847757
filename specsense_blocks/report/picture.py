"""Occupancy against time and frequency: by channel and quarter of an hour, or more finely from the events."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from specsense_blocks.arrays import Floats, Indices
from specsense_blocks.records import UNLISTED, parse_time_ns
from specsense_blocks.report.study import Study, ratio

_COARSE_S = 6 * 3600  # under this, quarters of an hour are too few to draw
_ROWS, _COLUMNS = 384, 1000
_MOST_EVENTS = 200_000
_MOST_TUNINGS = 64  # whose own coverage is looked up


class Picture(NamedTuple):
    """Rows follow the channels in order of frequency, and leave out what lies between them."""

    edges_s: Floats
    centres_hz: Floats  # of each row
    shares: Floats  # (rows, columns); NaN where nothing was observed
    of_events: bool


class _Box(msgspec.Struct, gc=False):
    time: str
    duration_s: float
    freq_lower_hz: float
    freq_upper_hz: float
    flags: tuple[str, ...]


def draw_picture(study: Study) -> Picture:
    channels, grid = study.view.channels, study.grid
    whole_bands = study.view.whole_bands and len(channels) <= _MOST_TUNINGS
    if (whole_bands or study.period_s < _COARSE_S) and (picture := _of_events(study, whole_bands)):
        return picture
    firsts = -(-np.arange(len(grid.occupancy)) * len(channels) // len(grid.occupancy))
    centres_hz = np.array([(channel.lower_hz + channel.upper_hz) / 2 for channel in channels])
    return Picture(grid.edges_s, centres_hz[firsts], grid.occupancy, False)


def _of_events(study: Study, whole_bands: bool) -> Picture | None:
    view, coverage, decode = study.view, study.coverage, msgspec.json.Decoder(_Box).decode
    texts, weight = view.events(_MOST_EVENTS)
    boxes = [
        (parse_time_ns(box.time) / 1e9, box.duration_s, box.freq_lower_hz, box.freq_upper_hz)
        for box in map(decode, texts)
        if UNLISTED.isdisjoint(box.flags)
    ]
    if not boxes and not whole_bands:
        return None
    start_s, duration_s, lower_hz, upper_hz = np.array(boxes).reshape(-1, 4).T
    # Short recordings that are far apart get a column each, or they would be too thin to see.
    step_s = max(study.period_s / _COLUMNS, study.cadence_s)
    edges_s = coverage.start_us / 1e6 + step_s * np.arange(math.ceil(study.period_s / step_s - 1e-6) + 1)
    # Each whole band gets as many rows as any other, however narrow it is.
    widths = np.array([1 if whole_bands else high - low for low, high in view.bands])
    counts = np.maximum(np.round(_ROWS * widths / widths.sum()), 1).astype(int).tolist()
    strips, centres_hz = [], []
    for (low, high), count in zip(view.bands, counts, strict=True):
        edges_hz = np.linspace(low, high, count + 1)
        inside = (lower_hz < high) & (upper_hz > low)
        rows = (edges_hz.searchsorted(lower_hz[inside], "right") - 1).clip(0), edges_hz.searchsorted(upper_hz[inside])
        on_s = _seconds_in(edges_s, start_s[inside], (start_s + duration_s)[inside], *rows, count) * weight
        own = (view.coverage_of([(low, high)]) if whole_bands else None) or coverage
        (begin_s, end_s), row = own.observed.T / 1e6, np.zeros(len(own.observed), np.int64)
        observed_s = _seconds_in(edges_s, begin_s, end_s, row, row + 1, 1)
        strips.append(ratio(on_s, observed_s * (observed_s > 1e-5)).clip(0, 1))
        centres_hz.append((edges_hz[1:] + edges_hz[:-1]) / 2)
    return Picture(edges_s, np.concatenate(centres_hz), np.vstack(strips), True)


def _seconds_in(edges_s: Floats, start_s: Floats, stop_s: Floats, first: Indices, stop: Indices, rows: int) -> Floats:
    """How long boxes cover each cell. Each adds to its four corners, and sums along both axes fill in the rest."""
    corners, step_s = np.zeros((rows + 1, len(edges_s) + 1)), edges_s[1] - edges_s[0]
    for times_s, sign in ((start_s, 1), (stop_s, -1)):
        into, column = np.modf(((times_s - edges_s[0]) / step_s).clip(0, len(edges_s) - 1))
        for row, side in ((first, sign), (stop.clip(max=rows), -sign)):
            np.add.at(corners, (row, column.astype(int)), side * (1 - into))
            np.add.at(corners, (row, column.astype(int) + 1), side * into)
    seconds: Floats = corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-2] * step_s
    return seconds
