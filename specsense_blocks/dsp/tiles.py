"""The time-frequency search: sums of a spectrogram over tiles of many shapes.

A tile is two cells high and two wide, and cells grow by a factor of four in each direction separately. So
tiles of one shape overlap by half, and any signal is within a factor of two of some tile.
"""

import numpy as np

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.kernel import kernel, largest

STEP = 4


def cell_sizes(extent: int) -> list[int]:
    """The sizes of which at least two cells fit."""
    return [STEP**level for level in range(16) if 2 * STEP**level <= extent]


@kernel
def strongest_tiles(powers: Floats, limits: Floats, wanted: Mask) -> Floats:
    """The best tile in each row of tiles, where its mean is above `limits[time level, frequency level]`.

    Each result is (mean, first frame, first bin, time level, frequency level). Only the rows marked in
    `wanted[time level]` are searched, and those with no result are unmarked.
    """
    found = np.empty((2 * len(powers) * limits.shape[1], 5))
    count = 0
    rows = powers
    cells, pairs = np.empty(powers.shape[1], np.float32), np.empty(powers.shape[1], np.float32)
    spare = np.empty(powers.shape[1] // STEP, np.float32)
    for time_level in range(limits.shape[0]):
        for row in range(len(rows) - 1):
            if not wanted[time_level, row]:
                continue
            wanted[time_level, row] = False
            upper, lower = rows[row], rows[row + 1]
            for n in range(len(cells)):
                cells[n] = upper[n] + lower[n]
            width = len(cells)
            for level in range(limits.shape[1]):
                left, right, tiles = cells[: width - 1], cells[1:width], pairs[: width - 1]
                for n in range(len(tiles)):
                    tiles[n] = left[n] + right[n]
                mean = largest(tiles) / (4 * STEP ** (time_level + level))
                if mean > limits[time_level, level]:
                    best = found[count]
                    best[0], best[1], best[2] = mean, row * STEP**time_level, tiles.argmax() * STEP**level
                    best[3], best[4] = time_level, level
                    wanted[time_level, row] = True
                    count += 1
                width //= STEP
                for n in range(width):
                    spare[n] = cells[4 * n] + cells[4 * n + 1] + cells[4 * n + 2] + cells[4 * n + 3]
                for n in range(width):
                    cells[n] = spare[n]
        if not wanted[time_level + 1 :].any():
            break
        rows = _sum_rows(rows)
    return found[:count]


@kernel
def _sum_rows(rows: Floats) -> Floats:
    sums = np.empty((len(rows) // STEP, rows.shape[1]), np.float32)
    for index in range(len(sums)):
        a, b, c, d, total = rows[4 * index], rows[4 * index + 1], rows[4 * index + 2], rows[4 * index + 3], sums[index]
        for n in range(len(total)):
            total[n] = a[n] + b[n] + c[n] + d[n]
    return sums
