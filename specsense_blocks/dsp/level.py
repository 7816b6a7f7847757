"""Follows the noise level from cell to cell. A cell is about one interval, and at least 1,024 samples."""

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp.conditioning import UNUSABLE
from specsense_blocks.dsp.kernel import kernel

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


@kernel
def follow_level(
    spectra: Samples,
    flags: Array,
    weights: Floats,
    cell_frames: int,
    spread: float,
    allowed: float,
    states: Array,
    recent: Floats,
    errors: Floats,
    sums: Floats,
) -> Floats:
    """The level that each frame had been predicted to have, from the cells before it.

    A cell's level is its spectrum dotted with `weights`. It is judged two cells later, mostly by its
    neighbours, so that choosing the quiet ones does not bias them. `recent` holds the last three spectra,
    `errors` the last HISTORY errors, and `sums` the spectra of the quiet cells and of all.
    """
    state = states[0]
    levels = np.empty(len(spectra))
    for frame in range(len(spectra)):
        levels[frame] = state.level
        values, cell = spectra[frame].view(np.float32), recent[state.cells % 3]
        scale = np.float32(np.exp(-state.level) / cell_frames)
        for n in range(len(cell)):
            cell[n] += scale * (values[2 * n] * values[2 * n] + values[2 * n + 1] * values[2 * n + 1])
        state.spoilt |= flags[frame] & UNUSABLE != 0
        state.frames += 1
        if state.frames < cell_frames:
            continue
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
    return levels


@kernel
def _add(total: Floats, part: Floats) -> None:
    for n in range(len(total)):
        total[n] += part[n]


@kernel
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
