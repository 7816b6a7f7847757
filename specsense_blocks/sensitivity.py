"""Gives each decision its detection limit. That is worked out only when the noise model's errors have changed."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from specsense_blocks.arrays import Array, Indices
from specsense_blocks.detectors.base import Uncertainty
from specsense_blocks.detectors.limits import LIMITED, weakest_snr_db
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.plan import Plan
from specsense_blocks.records import Decision

_STEPS = 3  # to an octave of the statistics' variance, which rounds a limit by up to 0.25 dB
_LOSS_STEP_DB = 0.1
_MOST_LEARNT = 0.25  # the start-up lasts four intervals, unless the recording is shorter


class Sensitivity:
    def __init__(self, plan: Plan, names: Sequence[str], level_offset: float, fixed: bool) -> None:
        # A narrow channel is held against the whole band, of which its own signal is a small part.
        self._band = None if fixed else plan.interval if plan.timing.narrow else math.inf
        self._names, self._fused = tuple(name for name in LIMITED if name in names), len(names)
        self._margin, self._samples = math.exp(level_offset), np.empty(len(plan.channels), np.int64)
        for group in plan.energy_sets():
            self._samples[list(group.channels)] = plan.interval * group.bins // plan.size
        self._intervals: list[int] = self._samples.tolist()

    def state(self, decisions: Sequence[Decision], noise: Array, pfa: float) -> None:
        """`noise` has the NOISE_FIELDS of each decision, as (intervals, channels)."""
        if not self._names:
            return
        # Simes's rule lets one detector of k decide alone at 1 / k of the false-alarm probability.
        limit = _limits(self._names, pfa / self._fused, self._margin, self._band)
        limits = map(limit, self._intervals * len(noise), _keys(noise, self._samples).tolist())
        for decision, snrs_db in zip(decisions, limits, strict=True):
            if decision.state != "unknown":
                decision.limit_snr_db = snrs_db


@functools.lru_cache(maxsize=16)
def _limits(
    names: tuple[str, ...], pfa: float, margin: float, band: float | None
) -> Callable[[int, int], tuple[float, ...] | None]:
    """`band` is the samples that an interval's level is measured on; None if the floor is fixed."""

    @functools.lru_cache(maxsize=1 << 14)
    def limit(interval: int, key: int) -> tuple[float, ...] | None:
        steps, loss = list((key >> 16).to_bytes(len(Uncertainty._fields), "big")), (key & 0xFFFF) - 0x8000
        errors = (2 ** (np.array(steps) / _STEPS) - 1) / [interval, interval, interval, 1]
        learnt = 0.0 if band is None else min(float(errors[-1]), _MOST_LEARNT) + interval / band
        snrs_db = weakest_snr_db(interval, names, pfa, tuple(errors), margin, float(learnt)) + loss * _LOSS_STEP_DB
        return tuple(snrs_db.round(1).tolist()) if np.isfinite(snrs_db).all() else None

    return limit


@kernel
def _keys(noise: Array, samples: Indices) -> Indices:
    """A byte for the factor by which each error widens an energy's variance, and two for the loss."""
    keys = np.empty(noise.shape, np.int64)
    for interval in range(len(noise)):
        for channel in range(len(samples)):
            row, n, key = noise[interval, channel], samples[channel], 0
            for added in (n * row["level"], n * row["fast"], n * row["uneven"], row["shape"]):
                key = key << 8 | min(round(_STEPS * math.log2(1 + added)), 255)
            keys[interval, channel] = key << 16 | 0x8000 + round(row["loss_db"] / _LOSS_STEP_DB)
    return keys.ravel()
