"""Which of a run of power readings are noise, when signals can only add to it."""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.kernel import kernel

MAX_SPREAD = 0.5  # of the noise's own log power, 2.2 dB; what swings more is taken for a signal
_SHORT_CELL = 2048  # samples
_ROUGH = 1.45  # times the spread that theory gives
_NEAR = 1.4  # 6 dB


class Wander(NamedTuple):
    """How much more the noise's log level varies than that of ideal noise."""

    variance: float = 0.0  # from one cell to the next
    flutter: float = 0.0  # over short stretches, times their length in samples
    rough: bool = False  # whether that is the noise's own doing, so that high cells still count as noise
    ceiling: float = MAX_SPREAD / 2  # only noise under one bit may swing as far as MAX_SPREAD


def measure_wander(levels: Floats, ideal: float, samples: int, known: Wander, centred: bool) -> tuple[Mask, Wander]:
    """The quiet ones among cells of `samples` each, and what they add to what is `known` from shorter cells.

    `ideal` is their variance on ideal noise. `centred` levels should average zero, and their lag counts too.
    """
    short = samples <= _SHORT_CELL
    least = (
        np.sqrt(ideal + max(known.variance, known.flutter / samples))
        if known.rough and not (short and centred)
        else 0.0
    )
    quiet, allowed = find_quiet(levels, np.sqrt(ideal), least, known.ceiling)
    if quiet.sum() < 6:
        return quiet, known
    rough, middle = allowed**2 > 1.01 * ideal, float(np.median(levels[quiet]))
    if centred and not rough and middle > 1.5 * allowed:
        return quiet, known  # even the lowest cells held a signal
    offsets = levels[quiet] - middle
    # Weak signals blur the upper half. Noise that is not rough is alike on both sides.
    variance = float(np.mean(offsets**2, where=(offsets <= 0) | rough))
    excess = max(0.0, variance + centred * min(max(0.0, middle), allowed) ** 2 - ideal)
    return quiet, Wander(
        excess, excess * samples if short else known.flutter, rough or (known.rough and not short), known.ceiling
    )


@kernel
def find_quiet(levels: Floats, spread: float, least: float, ceiling: float) -> tuple[Mask, float]:
    """The readings in the lowest cluster of log powers, and the spread that was allowed for it.

    Ideal noise has the standard deviation `spread`, and a second level above it is a signal. Some real
    noise swings more, but it does so from each reading to the next, which a signal that comes and goes
    does not. Only then may the cluster be wider. NaN is a missing reading. A
    `least` above zero is a spread that the noise is already known to have, and `ceiling` the most
    that it may have.
    """
    known = ~np.isnan(levels)
    found = np.zeros(len(levels), np.bool_)
    if not known.any():
        return found, spread
    levels, widest = levels[known], max(spread, ceiling)
    low = np.sort(levels)[len(levels) // 20]
    near = levels < low + _NEAR + 4 * spread
    steps = np.abs(levels[1:] - levels[:-1])[near[1:] & near[:-1]]
    roughness = np.median(steps) / 0.954 if len(steps) >= 16 else 0.0
    rough, roughness = roughness > _ROUGH * spread or least > 0, max(roughness, least)
    mode = _clean_mode(levels, low, spread) if rough and not least else np.inf
    if np.isfinite(mode):
        found[known] = levels < mode + 2.5 * spread
        return found, spread
    if roughness > 1.5 * widest and not least:  # too wild for noise: a signal that hardly pauses
        found[known] = levels < low + widest
        return found, max(spread, widest / 3)
    allowed = min(roughness, widest) if rough else spread
    quiet = levels < low + 3 * allowed
    for _ in range(12):
        centre = levels[quiet].mean()
        if rough:
            allowed = min(max(levels[quiet].std(), roughness), widest)
        limit = centre + (3 if rough else 4) * allowed
        # The readings around each one show a weak signal that the reading itself hides.
        around = _neighbours(np.minimum(levels, limit))
        quiet = (levels < limit) & (around < centre + 2.5 * np.sqrt(allowed**2 - 0.75 * spread**2))
        if quiet.sum() * 8 < (levels < limit).sum() or not quiet.any():
            quiet = levels < centre + 2.5 * allowed  # every gap is too short to have quiet neighbours
    found[known] = quiet
    return found, allowed


@kernel
def _clean_mode(levels: Floats, low: float, spread: float) -> float:
    """The lowest peak of the readings if it is as narrow as `spread`, with a dip above it; else infinity.

    Readings that jump about are then a signal in short bursts.
    """
    mode = low + spread
    for _ in range(12):
        mode = levels[np.abs(levels - mode) <= 1.5 * spread].mean()
    offsets = (levels - mode) / spread
    below, peak, dip = offsets[offsets <= 0], np.sum(np.abs(offsets) < 1), np.sum(np.abs(offsets - 2.6) < 0.7)
    narrow = len(below) > max(7, len(levels) / 20) and np.mean(below**2) < 1.3**2
    return mode if narrow and dip < 0.55 * peak else np.inf


@kernel
def _neighbours(levels: Floats) -> Floats:
    """The mean of two readings on each side."""
    means = levels.copy()
    for n in range(len(levels) if len(levels) > 1 else 0):
        part = levels[max(0, n - 2) : n + 3]
        means[n] = (part.sum() - levels[n]) / (len(part) - 1)
    return means


@kernel
def find_quiet_columns(levels: Floats, spread: float) -> Mask:
    quiet = np.empty(levels.shape, np.bool_)
    for column in range(levels.shape[1]):
        quiet[:, column] = find_quiet(levels[:, column].copy(), spread, 0.0, MAX_SPREAD)[0]
    return quiet
