"""What a decision needs besides the detectors: its samples' flags, and the noise at the time."""

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices
from specsense_blocks.detectors.base import Uncertainty
from specsense_blocks.detectors.pooling import Backlog, Intervals
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.frontend.flags import GROUP, Flag
from specsense_blocks.frontend.floor import Estimate, Floor
from specsense_blocks.plan import Plan

# `loss_db` is how much of a burst's SNR is lost because spurs and stopbands are left out of a channel. It is negative
# where spurs are most of the channel's noise.
NOISE_FIELDS = np.dtype([("flags", "i8"), *((field, "f8") for field in ("noise", "loss_db", *Uncertainty._fields))])


class IntervalFlags(Backlog):
    def __init__(self, intervals: Intervals) -> None:
        super().__init__()
        self._intervals, self._position, self._partial = intervals, 0, 0

    def push(self, flags: Array) -> None:
        begin, intervals = self._position, self._intervals
        self._position += GROUP * len(flags)
        starts = intervals.starts(intervals.finished(begin), intervals.finished(self._position) + 1)
        merged = _merge_flags(flags, starts - begin, intervals.interval)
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


class IntervalNoise(Backlog):
    """NOISE_FIELDS of shape (intervals, channels). The gain is each interval's mean."""

    def __init__(self, plan: Plan, intervals: Intervals, level_offset: float) -> None:
        super().__init__()
        self._plan, self._intervals, self._level_offset = plan, intervals, level_offset
        self._done = 0
        self._floor: Floor | None = None
        self._template, self._open = np.zeros(len(plan.channels), NOISE_FIELDS), np.zeros(2)

    def push(self, estimate: Estimate, position: int | None = None) -> None:
        """`position` is how many samples the estimate covers, where that does not follow from its frames."""
        hop = self._plan.size // 2
        finished = self._intervals.finished(position or (estimate.first + len(estimate.levels) - 1) * hop)
        if estimate.floor is not self._floor:
            self._follow(estimate.floor)
        last_frames = -(-self._intervals.starts(self._done + 1, finished + 1) // hop) - estimate.first
        shared = (
            estimate.variance,
            estimate.fast / self._plan.interval,
            estimate.uneven / self._plan.interval,
            int(Flag.FLOOR_REBASED) * estimate.rebased,
        )
        rows = np.empty((len(last_frames), len(self._template)), NOISE_FIELDS)
        _noise_rows(self._template, estimate.levels, last_frames, self._level_offset, *shared, self._open, rows)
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
        heard = means(floor.noise / floor.divisor) * means(floor.density) / means(floor.noise)
        template["loss_db"] = -10 * np.log10(heard)
        masked = (means(floor.fill) > 0.5) & (not plan.whole_band)
        template["flags"] = Flag.STEADY * (means(steady) > 0) | Flag.MASKED * masked


@inner
def _noise_rows(
    template: Array,
    levels: Floats,
    last_frames: Indices,
    offset: float,
    variance: float,
    fast: float,
    uneven: float,
    flags: int,
    unfinished: Floats,
    rows: Array,
) -> None:
    """`unfinished` holds the sum and the count of the gains of the interval that is under way."""
    index = 0
    for frame in range(len(levels)):
        unfinished[0] += np.exp(levels[frame] - offset)
        unfinished[1] += 1
        gain = unfinished[0] / unfinished[1]
        while index < len(rows) and (last_frames[index] <= frame or frame == len(levels) - 1):
            for channel in range(len(template)):
                row, usual = rows[index, channel], template[channel]
                row["noise"], row["flags"] = usual["noise"] * gain, usual["flags"] | flags
                row["loss_db"] = usual["loss_db"]
                row["level"], row["fast"], row["uneven"], row["shape"] = variance, fast, uneven, usual["shape"]
            index += 1
            unfinished[:] = 0
