"""Follows the noise level from cell to cell. A cell is about one interval, and at least 1,024 samples."""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.dsp.conditioning import UNUSABLE
from specsense_blocks.dsp.kernel import inner

GAIN = 1 / 20  # the share of each quiet cell's error that the level takes up
HISTORY = 512  # cells

STATE = np.dtype(
    [
        ("level", "f8"),  # natural logarithm of the power, against the floor's shape
        ("slope", "f8"),  # a cell
        ("quiet_cells", "f8"),  # that the level rests on
        ("cells", "i8"),
        ("frames", "i8"),  # so far in this cell
        ("spoilt", "?"),
        ("starved", "i8"),  # cells since the last quiet one
        ("low", "f8"),  # a fading count of cells well under the floor
        ("quiet_count", "i8"),  # cells in each of the two sums of spectra
        ("any_count", "i8"),
    ]
)


class Follower(NamedTuple):
    """What `follow_level` works on. With no `weights`, the level stays where it is."""

    states: Array  # one STATE
    recent: Floats  # the spectra of the last three cells
    errors: Floats  # the last HISTORY
    sums: Floats  # the spectra of the quiet cells, and of all
    weights: Floats = np.empty(0, np.float32)  # a cell's level is its spectrum dotted with these
    cell_frames: int = 1
    spread: float = 0.0  # of a cell's level on ideal noise,
    allowed: float = 0.0  # and on this receiver's

    @classmethod
    def at(cls, level: float, size: int) -> "Follower":
        states = np.zeros(1, STATE)
        states["level"] = level
        return cls(states, np.zeros((3, size), np.float32), np.full(HISTORY, np.nan), np.zeros((2, size), np.float32))


@inner
def follow_level(follower: Follower, powers: Floats, flags: int) -> float:
    """Take in a frame, and return the level that the cells before it had predicted.

    A cell is judged two cells later, mostly by its neighbours, so that choosing the quiet ones does not bias them.
    """
    states, recent, errors, sums, weights, cell_frames, spread, allowed = follower
    state = states[0]
    predicted: float = state.level
    if not len(weights):
        return predicted
    cell, scale = recent[state.cells % 3], np.float32(np.exp(-predicted) / cell_frames)
    for n in range(len(cell)):
        cell[n] += scale * powers[n]
    state.spoilt |= flags & UNUSABLE != 0
    state.frames += 1
    if state.frames < cell_frames:
        return predicted
    mean = np.float32(1e-30)
    for n in range(len(cell)):
        mean += cell[n] * weights[n]
    errors[state.cells % HISTORY] = np.nan if state.spoilt else np.log(mean) + spread**2 / 2
    if not state.spoilt:
        _add(sums[1], cell)
        state.any_count += 1
    oldest = recent[(state.cells + 1) % 3]
    if state.cells >= 2 and _update(state, errors, spread, allowed):
        _add(sums[0], oldest)
        state.quiet_count += 1
    oldest[:] = 0
    state.cells += 1
    state.frames, state.spoilt = 0, False
    return predicted


@inner
def _add(total: Floats, part: Floats) -> None:
    for n in range(len(total)):
        total[n] += part[n]


@inner
def _update(state: np.record, errors: Floats, spread: float, allowed: float) -> bool:
    """Take up the error of the cell before last if it was quiet: an alpha-beta filter, which has no lag on a ramp."""
    error = errors[(state["cells"] - 2) % HISTORY]
    if np.isnan(error):
        return False
    gain = max(GAIN, 1 / (state["quiet_cells"] + 1))
    doubt = gain * spread**2
    limit = 4 * np.sqrt(allowed**2 + doubt)
    around, beside = 0.0, 0.0
    for age in (0, 1, 3, 4):
        neighbour = errors[(state["cells"] - age) % HISTORY]
        if not np.isnan(neighbour):
            around += min(max(neighbour, -limit / 2), limit) / 4
            beside = max(beside, neighbour if age % 2 else 0.0)
    quiet = error < limit and beside < 0.8 * limit and around < 2.8 * np.sqrt(allowed**2 - 0.75 * spread**2 + doubt)
    low = error <= -limit
    state["low"] = state["low"] * (1 - 1 / 64) + low
    if quiet or low:
        # A deep dip may be a glitch, so it pulls no harder than a shallow one.
        state["level"] += gain * (-limit / 2 if low else error)
        state["quiet_cells"] += 1
        state["starved"] = 0
    else:
        state["starved"] += 1
    if quiet and not low:
        state["slope"] += GAIN**2 / 3 * min(max(error, -limit / 3), limit / 3)
    else:
        state["slope"] *= 1 - 1 / 32
    state["level"] += state["slope"]
    return bool(quiet and not low)
