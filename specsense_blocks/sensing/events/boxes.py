"""Grows a seed tile into the box of its signal, and wipes a signal with its skirts from a spectrogram.

Spectrograms hold power over the floor. A cell of exactly WIPED has been accounted for, and says nothing.
"""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.dsp.kernel import kernel

WIPED = 1.0
MAX_GAP_S = 0.01  # the longest silence inside one event,
MAX_GAP_SYMBOLS = 60  # and the same in reciprocal bandwidths
_BAND_DEPTH, _TIME_DEPTH = 60.0, 30.0  # a box ends where the power is this many times under its mean
_SKIRT_MARGIN = 3.0
_LEAST_GAP = 1.5  # rows


class Box(NamedTuple):
    first: int
    stop: int
    lower: int
    upper: int
    level: float


@kernel
def mean_across(rows: Floats) -> Floats:
    """Each bin's mean over the cells that are not wiped; NaN where all are."""
    sums, counts = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1], np.float32)
    for index in range(len(rows)):
        row = rows[index]
        for n in range(len(row)):
            sums[n] += row[n] - np.float32(WIPED)
            counts[n] += np.float32(row[n] != np.float32(WIPED))
    means = np.empty(len(sums))
    for n in range(len(sums)):
        means[n] = WIPED + sums[n] / counts[n]
    return means


@kernel
def mean_along(rows: Floats, lower: int, upper: int) -> Floats:
    """The same for each row, over a band."""
    means = np.empty(len(rows))
    for index in range(len(rows)):
        cells, total, count = rows[index][lower:upper], np.float32(0), np.float32(0)
        for n in range(len(cells)):
            total += cells[n] - np.float32(WIPED)
            count += np.float32(cells[n] != np.float32(WIPED))
        means[index] = WIPED + total / count
    return means


@kernel
def measure(rows: Floats, box: Box) -> tuple[Floats, Floats, Floats]:
    """A box's spectrum, its band's level from its start on, and each bin's sum over the rows after it."""
    across = mean_across(rows[box.first : box.stop])[box.lower : box.upper].copy()
    after = mean_across(rows[box.stop :])[box.lower : box.upper].copy()
    for n in range(len(across)):
        across[n] = box.level if np.isnan(across[n]) else across[n]
        after[n] = (WIPED if np.isnan(after[n]) else after[n]) * (len(rows) - box.stop)
    return across, mean_along(rows[box.first :], box.lower, box.upper), after


@kernel
def walk(
    values: Floats, level: float, depth: float, cells: float, gap: float, deficit: float
) -> tuple[int, float, int]:
    """Follow a signal of mean `level` along `values`, each a mean of `cells` cells, by a cumulative sum.

    Silence costs 1 a step. The walk gives up once it is further below its best than both `gap` and what
    chance explains. Returns how many steps are signal, the final deficit, and the step at which it gave up,
    or -1 if it did not.
    """
    level = max(level, 1.02)
    # Where "signal" and "noise" are equally likely, unless the signal is strong enough to be cut higher.
    threshold = level * np.log(level) / (level - 1)
    if depth == _BAND_DEPTH:  # a fade inside a signal still stands above the noise, and a gap between two does not
        threshold = min(threshold, 1.15 + 2.5 / np.sqrt(cells))
    threshold = max(threshold, level / depth)
    variance = 2 * min(level, 2 * threshold) ** 2 / cells
    limit = max(gap, 2.5 * variance / ((threshold - 1) * min(level - threshold, 2 * threshold)))
    reach = 2 + 2 * np.sqrt(variance) / (threshold - 1)
    length = 0
    for n in range(len(values)):
        gain = -0.2 if np.isnan(values[n]) else min((values[n] - threshold) / (threshold - 1), reach)
        deficit -= gain
        if deficit <= 0:
            length, deficit = n + 1, 0.0
        elif deficit > limit:
            return length, deficit, n + 1
        elif values[n] > max(level / 2, 4 * threshold / np.sqrt(min(cells, 4))):
            length, deficit = n + 1, 0.0  # plainly the signal again, however brief
    return length, deficit, -1


@kernel
def gap_frames(across: Floats, longest: float) -> float:
    """The longest silence in a signal with this spectrum. A keyed carrier is narrow, whatever its sidebands."""
    total = squares = 1e-9
    for value in across:
        excess = value - 1 if value > 1 else 0.0
        total, squares = total + excess, squares + excess**2
    return min(longest, 2 * MAX_GAP_SYMBOLS * squares / total**2)  # a frame lasts half a reciprocal bin


@kernel
def _span(
    values: Floats, begin: int, end: int, level: float, depth: float, cells: float, gap: float
) -> tuple[int, int]:
    """The signal around the highest of values[begin:end]."""
    peak = begin
    for n in range(begin, end):
        peak = n if values[n] > values[peak] or np.isnan(values[peak]) else peak
    after = walk(values[peak + 1 :], level, depth, cells, gap, 0.0)[0]
    return peak - walk(values[:peak][::-1].copy(), level, depth, cells, gap, 0.0)[0], peak + 1 + after


@kernel
def _mean(values: Floats) -> float:
    total, count = 0.0, 0
    for value in values:
        if not np.isnan(value):
            total, count = total + value, count + 1
    return total / count if count else WIPED


@kernel
def grow(rows: Floats, seed: Box, frames_per_row: int, longest_gap_frames: float) -> Box:
    """Fit the band and the time in turn."""
    first, stop, lower, upper, level = seed
    for _ in range(3):
        before = first, stop
        across = mean_across(rows[first:stop])
        for _ in range(2):
            cells = (stop - first) * frames_per_row
            lower, upper = _span(across, lower, upper, level, _BAND_DEPTH, cells, 1.5 + 0.05 * (upper - lower))
            level = _mean(across[lower:upper])
        along = mean_along(rows, lower, upper)
        gap = max(_LEAST_GAP, gap_frames(across[lower:upper], longest_gap_frames) / frames_per_row)
        first, stop = _span(along, first, stop, level, _TIME_DEPTH, (upper - lower) * frames_per_row, gap)
        level = _mean(along[first:stop])
        if (first, stop) == before:
            break
    return Box(first, stop, lower, upper, level)


@kernel
def follow(
    along: Floats, across: Floats, least: float, longest_gap_frames: float, deficit: float
) -> tuple[int, float, int]:
    """`walk` on through new frames of a signal whose mean spectrum is `across`, and whose level is at `least` this."""
    gap = max(_LEAST_GAP, gap_frames(across, longest_gap_frames))
    return walk(along, max(across.mean(), least), _TIME_DEPTH, len(across), gap, deficit)


@kernel
def wipe(rows: Floats, box: Box) -> None:
    """Remove a box, and scale down its skirts: whatever keeps falling away on each side of it."""
    first, stop = max(0, box.first - 1), min(len(rows), box.stop + 1)
    if box.level > 8:
        # Switching on and off splashes wider than the signal between.
        inner = min(first + 3, stop), max(stop - 3, min(first + 3, stop))
        for begin, end in ((first, inner[0]), inner, (inner[1], stop)):
            if end > begin:
                _scale_skirts(rows[begin:end], box.lower, box.upper)
    for index in range(first, stop):
        cells = rows[index][max(0, box.lower - 1) : box.upper + 1]
        for n in range(len(cells)):
            cells[n] = WIPED


@kernel
def _scale_skirts(rows: Floats, lower: int, upper: int) -> None:
    across = mean_across(rows)
    scale = np.ones(len(across), np.float32)
    # Looking ahead steps over the nulls between side lobes.
    ahead = min(max(3, (upper - lower) // 2, 32 // len(rows)), 32)
    for edge, direction in ((lower - 1, -1), (upper, 1)):
        skirt, n = np.inf, edge
        while 0 <= n < len(across) and skirt > 1.2:
            near = across[n : n + ahead] if direction > 0 else across[max(0, n - ahead + 1) : n + 1]
            skirt = min(skirt, _mean(near)) if not np.isnan(across[n]) else skirt
            if skirt < np.inf:
                scale[n] = 1 / (1 + _SKIRT_MARGIN * max(skirt - 1, 0))
            n += direction
    for index in range(len(rows)):
        row = rows[index]
        for n in range(len(row)):
            row[n] *= np.float32(1) if row[n] == np.float32(WIPED) else scale[n]
