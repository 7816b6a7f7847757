"""Measured rates with confidence intervals, and the rows that hold them."""

import itertools

import msgspec
import numpy as np
from scipy import special

from specsense_blocks.arrays import Floats

Z_95 = 1.96


class Row(msgspec.Struct, kw_only=True):
    panel: str
    curve: str
    x: float
    value: float
    low: float  # the 95% confidence interval
    high: float
    trials: int
    bound: float | None = None  # what no detector can beat
    paper: float | None = None
    requested_pfa_gave: float | None = None  # the false-alarm rate at the detector's own threshold
    training_s: float | None = None


def wilson(share: float, trials: int, z: float = Z_95) -> tuple[float, float]:
    centre, half = share + z**2 / (2 * trials), z * np.sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2))
    return float(max(0, (centre - half) / (1 + z**2 / trials))), float(min(1, (centre + half) / (1 + z**2 / trials)))


def detection_rate(busy: Floats, idle: Floats | None, pfa: float) -> tuple[float, float, float]:
    """The rate and its interval, from log p-values. With `idle` ones, the threshold is measured on those."""
    if idle is None:
        rate = float(np.mean(busy < np.log(pfa)))
        return rate, *wilson(rate, len(busy))
    # The threshold's own error is as large as that of the busy trials.
    strict, rate, lax = (
        float(np.mean(busy < limit)) for limit in np.quantile(idle, np.sort([pfa, *wilson(pfa, len(idle))]))
    )
    low, high = wilson(rate, len(busy))
    return (
        rate,
        max(0, rate - float(np.hypot(rate - low, rate - strict))),
        min(1, rate + float(np.hypot(high - rate, lax - rate))),
    )


def reaches(rows: list[Row], target: float) -> float | None:
    """The x at which one curve's detection rate passes `target`, between the points on each side."""
    for before, after in itertools.pairwise(rows):
        if before.value < target <= after.value:
            z = special.ndtri(np.clip([before.value, target, after.value], 0.5 / after.trials, 1 - 0.5 / after.trials))
            return float(before.x * (after.x / before.x) ** ((z[1] - z[0]) / (z[2] - z[0])))
    return None


def describe_reach(rows: list[Row], target: float) -> str:
    if not rows:
        return "-"
    if x := reaches(rows, target):
        return f"{x:,.0f}"
    return f"at most {rows[0].x:,.0f}" if rows[0].value >= target else f"over {rows[-1].x:,.0f}"
