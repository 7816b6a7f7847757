"""How high a tile must be to start an event, given how many false events an hour are allowed."""

import functools
import math

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.base import Doubt
from specsense_blocks.dsp.tails import gamma_log_sf


def tile_log_p(mean: Floats, frames: Floats, bins: Floats, doubt: tuple[float, ...]) -> Floats:
    """For flat arrays of tiles. `doubt` is that of one frame.

    Cells of a Hann spectrogram are correlated. Counting them by the covariance's largest eigenvalue keeps
    the far tail on the safe side.
    """
    dof = np.minimum(0.375 * (bins + 1), bins) * frames
    log_p: Floats = Doubt(*np.array(doubt)[:, None]).widen(gamma_log_sf(dof, dof * mean)[None], dof, frames)[0]
    return log_p


def box_log_p(mean: float, frames: int, bins: int, doubt: tuple[float, ...]) -> float:
    """The same for one box. Most are so strong that the answer underflows."""
    level, flutter, shape = doubt
    spread = 3 / (frames * bins) + max(level, flutter / frames) + 3 * shape / bins
    if mean > 1 and math.log(mean) ** 2 > 1600 * spread:
        return -math.inf
    return float(tile_log_p(np.array([mean]), np.array([frames]), np.array([bins]), doubt)[0])


def frame_doubt(*doubts: float) -> tuple[float, ...]:
    """The fields of `Doubt`, rounded up in steps so that limits are seldom worked out again."""
    return tuple([2 ** (math.ceil(2 * math.log2(value)) / 2) if value else 0.0 for value in doubts])


@functools.lru_cache(maxsize=1024)
def tile_limits(
    heights: tuple[int, ...], widths: tuple[int, ...], size: int, budget: float, doubt: tuple[float, ...]
) -> Floats:
    """Limits for `strongest_tiles`, with cells of these sizes. Each shape may fire `budget` times a frame."""
    frames, bins = (grid.ravel().astype(float) for grid in np.meshgrid(heights, widths, indexing="ij"))
    target = np.log(np.minimum(budget * frames * bins / size, 0.01))
    low, high = np.zeros(len(target)), np.full(len(target), 12.0)
    for _ in range(16):
        middle = (low + high) / 2
        passed = tile_log_p(np.exp(middle), 2 * frames, 2 * bins, doubt) < target
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    limits: Floats = np.exp(high).reshape(len(heights), len(widths))
    return limits
