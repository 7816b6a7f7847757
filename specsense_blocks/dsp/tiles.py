"""The time-frequency search: sums of a spectrogram over tiles of many shapes.

A tile is two cells high and two wide, and cells grow by a factor of four in each direction separately. So
tiles of one shape overlap by half, and any signal is within a factor of two of some tile.
"""

import numpy as np

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.kernel import copy, inner, kernel

STEP = 4


def cell_sizes(extent: int) -> tuple[int, ...]:
    """The sizes of which at least two cells fit."""
    return tuple(STEP**level for level in range(16) if 2 * STEP**level <= extent)


@inner
def highest_pair(cells: Floats) -> float:
    """The highest sum of two neighbours. Powers sort as their bits do, and integer maxima vectorise."""
    top, right = np.int32(0), cells[1:]
    for n in range(len(right)):
        top = max(top, np.float32(cells[n] + right[n]).view(np.int32))
    return float(np.int32(top).view(np.float32))


@inner
def merge_cells(cells: Floats, spare: Floats) -> int:
    """Write the sums of STEP cells over the first cells, and count them. Adding pairs twice vectorises best."""
    halves, sums = spare[: len(cells) // 2], cells[: len(cells) // STEP]
    for n in range(len(halves)):
        halves[n] = cells[2 * n] + cells[2 * n + 1]
    for n in range(len(sums)):
        sums[n] = halves[2 * n] + halves[2 * n + 1]
    return len(sums)


@kernel
def strongest_tiles(powers: Floats, limits: Floats, wanted: Mask) -> Floats:
    """The best tile in each row of tiles, where its mean is above `limits[time level, frequency level]`.

    Each result is (mean, first frame, first bin, time level, frequency level). Only the rows marked in
    `wanted[time level]` are searched, and those with no result are unmarked.
    """
    found, count = np.empty((2 * len(powers) * limits.shape[1], 5)), 0
    rows, scratch = powers, np.empty((2, powers.shape[1]), np.float32)
    sums = np.empty((len(powers) // STEP, powers.shape[1]), np.float32)
    for time_level in range(len(limits)):
        count += _search_rows(rows, time_level, limits[time_level], wanted[time_level], scratch, found[count:])
        if not wanted[time_level + 1 :].any():
            break
        _sum_rows(rows, sums, scratch[0])
        rows = sums[: len(rows) // STEP]
    return found[:count]


@inner
def _search_rows(rows: Floats, time_level: int, limits: Floats, wanted: Mask, scratch: Floats, found: Floats) -> int:
    count, height = 0, STEP**time_level
    for row in range(len(rows) - 1):
        if not wanted[row]:
            continue
        wanted[row] = False
        upper, lower, cells, width = rows[row], rows[row + 1], scratch[0], 1
        for n in range(len(cells)):
            cells[n] = upper[n] + lower[n]
        for level in range(len(limits)):
            peak = highest_pair(cells)
            if peak > limits[level] * 4 * height * width:
                best = found[count]
                best[0], best[1], best[2] = peak / (4 * height * width), row * height, _find_pair(cells, peak) * width
                best[3], best[4], wanted[row] = time_level, level, True
                count += 1
            cells, width = cells[: merge_cells(cells, scratch[1])], width * STEP
    return count


@inner
def _find_pair(cells: Floats, total: float) -> int:
    right, least = cells[1:], np.float32(total)
    first = last = np.int32(len(right) - 1)
    for n in range(len(right)):
        first = min(first, np.int32(n) if cells[n] + right[n] >= least else last)
    return int(first)


@inner
def _sum_rows(rows: Floats, sums: Floats, total: Floats) -> None:
    """Sums of STEP rows. `sums` may be where `rows` lie."""
    for index in range(len(rows) // STEP):
        a, b, c, d = rows[4 * index], rows[4 * index + 1], rows[4 * index + 2], rows[4 * index + 3]
        for n in range(len(total)):
            total[n] = a[n] + b[n] + c[n] + d[n]
        copy(total, sums[index])
