"""What a decision needs besides the detectors: its samples' flags, and the floor at the time."""

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices
from specsense_blocks.detectors.base import Doubt
from specsense_blocks.dsp.conditioning import GROUP, Flag
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.sensing.plan import Plan
from specsense_blocks.sensing.pooling import Backlog, Grid

_REBASED = int(Flag.FLOOR_REBASED)
FLOOR_FIELDS = np.dtype([("noise", "f8"), ("flags", "i8"), *((field, "f8") for field in Doubt._fields)])


class FlagColumn(Backlog):
    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid, self._position, self._partial = grid, 0, 0

    def push(self, flags: Array) -> None:
        begin, grid = self._position, self._grid
        self._position += GROUP * len(flags)
        starts = grid.starts(grid.finished(begin), grid.finished(self._position) + 1)
        merged = _merge_flags(flags, starts - begin, grid.interval)
        merged[0] |= self._partial
        self._partial = merged[-1]
        self.add(merged[:-1])


@kernel
def _merge_flags(flags: Array, starts: Indices, length: int) -> Indices:
    merged = np.zeros(len(starts), np.int64)
    for index, start in enumerate(starts):
        for bits in flags[max(start, 0) // GROUP : (start + length + GROUP - 1) // GROUP]:
            merged[index] |= bits
    return merged


class FloorColumn(Backlog):
    """FLOOR_FIELDS of shape (intervals, channels), taken at each interval's end."""

    def __init__(self, plan: Plan, grid: Grid, level_offset: float) -> None:
        super().__init__()
        self._plan, self._grid, self._level_offset = plan, grid, level_offset
        self._done = 0
        self._floor: Floor | None = None
        self._template = np.zeros(len(plan.channels), FLOOR_FIELDS)

    def push(self, estimate: Estimate, first_frame: int, position: int) -> None:
        """`position` is how far the estimate reaches, in samples."""
        finished = self._grid.finished(position)
        if finished == self._done or not len(estimate.levels):
            return
        if estimate.floor is not self._floor:
            self._follow(estimate.floor)
        ends, rebased = self._grid.starts(self._done + 1, finished + 1), _REBASED * estimate.rebased
        doubt = estimate.variance, estimate.flutter / self._plan.interval
        rows = np.empty((len(ends), len(self._template)), FLOOR_FIELDS)
        frames = ends // (self._plan.size // 2) - first_frame
        _floor_rows(self._template, estimate.levels, frames, self._level_offset, *doubt, rebased, rows)
        self._done = finished
        self.add(rows)

    def _follow(self, floor: Floor) -> None:
        self._floor, plan, template = floor, self._plan, self._template
        # Summed from the bins themselves: a running sum would lose a stopband beside a strong spur.
        edges = np.stack([plan.lower, plan.upper], axis=1).ravel()

        def means(values: Floats) -> Floats:
            sums: Floats = np.add.reduceat(np.append(values, 0), edges)[::2]
            averages: Floats = sums / (plan.upper - plan.lower)
            return averages

        steady = np.zeros(plan.size)
        for lower, upper, absorbed in floor.steady:
            steady[lower:upper] += not absorbed
        template["noise"] = means(floor.density) * (plan.upper - plan.lower) / plan.size
        template["shape"] = means(1 / floor.frames) * plan.interval / (plan.size // 2)
        masked = (means(floor.fill) > 0.5) & (not plan.whole_band)
        template["flags"] = Flag.STEADY * (means(steady) > 0) | Flag.MASKED * masked


@inner
def _floor_rows(
    template: Array,
    levels: Floats,
    frames: Indices,
    offset: float,
    variance: float,
    flutter: float,
    flags: int,
    rows: Array,
) -> None:
    for index in range(len(rows)):
        gain = np.exp(levels[min(max(frames[index], 0), len(levels) - 1)] - offset)
        for channel in range(len(template)):
            row, usual = rows[index, channel], template[channel]
            row["noise"], row["flags"] = usual["noise"] * gain, usual["flags"] | flags
            row["level"], row["flutter"], row["shape"] = variance, flutter, usual["shape"]
