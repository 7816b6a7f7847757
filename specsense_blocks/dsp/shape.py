"""The noise floor across frequency: smoothing it, and telling it from what is always on the air."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.spectrogram import noise_variance

LINE_BINS = 15  # a line is narrower than half of this
SIGNAL_DB = 4.0  # a bump with steep sides that is this high is a signal
NOISE_SLOPE_DB = 35.0  # over the whole band; a receiver's passband is no steeper, away from its edges
FAINT = 0.1  # of a channel's noise power; a bump under this is interference in the receiver itself
NEAR_CENTRE = 0.02  # of the band


class Steady(NamedTuple):
    """Something that was there throughout the start-up samples, in bins [lower, upper)."""

    lower: int
    upper: int
    absorbed: bool  # it counts as part of the receiver, and makes nothing busy


def runs(mask: Mask) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@kernel
def boxcar(values: Floats, width: int) -> Floats:
    """The running mean of `width` values, which are mirrored at the ends."""
    size, before = len(values), width // 2
    sums, total = np.empty(size + width), 0.0
    for n in range(len(sums)):
        sums[n], at = total, n - before
        if not 0 <= at < size:
            at = min(at % (2 * size), (-1 - at) % (2 * size))
        total += values[np.uint64(at)]
    means: Floats = (sums[width:] - sums[:size]) / width
    return means


def quantile(values: Floats, share: float) -> float:
    """Of the nearest rank, which takes a fraction of np.quantile's time."""
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


@kernel
def smooth(spectrum: Floats, frames: Floats) -> Floats:
    """Average each bin over the widest neighbourhood that agrees with all narrower ones.

    Flat stretches become precise, while lines and filter edges stay sharp. `frames` is how many lie behind
    each bin.
    """
    size, least = len(spectrum), spectrum.min()
    best, low, high = spectrum.copy(), np.zeros(size), np.full(size, np.inf)
    width, widest, factor = 1, size // 8, 1.0
    while width <= widest + 1:
        means = boxcar(spectrum, width)
        for n in range(size):
            if not n or frames[n] != frames[n - 1]:
                factor = np.exp(2 * np.sqrt(noise_variance(width, frames[n])))
            mean = max(means[n], least)
            low[n], high[n] = max(low[n], mean / factor), min(high[n], mean * factor)
            best[n] = mean if low[n] <= high[n] else best[n]
        width = 2 * width + 1
    # Wide averages flatten ripple a little; put back what they took.
    restore = max(1, widest // 4) | 1
    return best * boxcar(boxcar(spectrum / best, restore), restore)


@kernel
def dilated(mask: Mask, reach: int) -> Mask:
    """With each run longer by `reach` at both ends."""
    wider = mask.copy()
    for n in range(len(mask)):
        if mask[n]:
            wider[max(0, n - reach) : n + reach + 1] = True
    return wider


def without_lines(floor: Floats) -> tuple[Floats, Mask]:
    """The floor with its narrow lines removed, and where they were."""
    median = ndimage.median_filter(floor, LINE_BINS, mode="nearest")
    lines = dilated(floor > 2 * median, 1) & (floor > median)
    return np.where(lines, median, floor), lines


def find_steady(floor: Floats, channel_bins: float, dc_power: float) -> tuple[list[Steady], Floats]:
    """The signals and spurs in a smoothed spectrum, and the noise that would lie under them."""
    size = len(floor)
    continuum, lines = without_lines(floor)
    level_db = 10 * np.log10(continuum)
    under_db = _noise_envelope(level_db)
    noise, found = continuum.copy(), []
    for lower, upper in runs(level_db > under_db + 1):
        rise_db = level_db[lower:upper] - under_db[lower:upper]
        if rise_db.max() > SIGNAL_DB and not _is_centre_hump(rise_db, lower, size):
            lower, upper = max(0, lower - 2), min(size, upper + 2)
            bridge_db = np.linspace(under_db[max(0, lower - 1)], under_db[min(size - 1, upper)], upper - lower)
            noise[lower:upper] = 10 ** (np.minimum(bridge_db, under_db[lower:upper]) / 10)
            lines[lower:upper] = False
            faint = np.sum(floor[lower:upper] / noise[lower:upper] - 1) < FAINT * channel_bins
            found.append(Steady(lower, upper, absorbed=bool(faint)))
    excess = floor - noise
    centre_power = max(dc_power * size, excess[size // 2 - 1 : size // 2 + 2].sum())
    for lower, upper in runs(lines):
        if abs(lower + floor[lower:upper].argmax() - size // 2) <= 1:
            continue  # what is left of DC
        power = excess[lower:upper].sum()
        sideband = abs(lower + upper - size) / 2 < NEAR_CENTRE * size and power < centre_power
        faint = power < noise[lower:upper].mean() * channel_bins
        found.append(Steady(lower, upper, absorbed=bool(sideband or faint)))
    return found, noise


def _noise_envelope(level_db: Floats) -> Floats:
    """The highest curve under the spectrum that is nowhere steeper than a passband can be."""
    size = len(level_db)
    distance = np.abs(np.arange(size) - size // 2) / size
    core = distance < 0.7 * _passband_reach(level_db, distance)
    # Filter edges and a notch at DC are dips in the noise, and must not drag the curve down.
    trusted = core & (distance > NEAR_CENTRE)
    anchors = np.where(trusted, level_db, np.maximum(level_db, np.quantile(level_db[trusted], 0.1)))
    ramp = NOISE_SLOPE_DB * np.arange(size) / size
    rising = np.minimum.accumulate(anchors - ramp) + ramp
    falling = np.minimum.accumulate((anchors + ramp)[::-1])[::-1] - ramp
    envelope: Floats = np.minimum(level_db, np.minimum(rising, falling))
    return envelope


def _passband_reach(level_db: Floats, distance: Floats) -> float:
    """Half the width of the receiver's passband. It is the whole band, unless a filter clearly cut it."""
    stop_db = np.median(level_db[distance > 0.45])
    if np.median(level_db[distance < 0.125]) < stop_db + 25:
        return 0.5
    passed = level_db > stop_db + 20
    lower, upper = next((run for run in runs(passed) if run[1] > 0.55 * len(passed)), (0, 0))
    reach = (upper - lower) / len(passed) / 2
    return reach if reach > 0.125 and abs(lower + upper - len(passed)) < 0.05 * len(passed) else 0.5


def _is_centre_hump(rise_db: Floats, lower: int, size: int) -> bool:
    """Flicker noise: a weak cusp on DC. A modulated signal is rounded or flat on top."""
    excess = 10 ** (rise_db / 10) - 1
    top = np.flatnonzero(excess > excess.max() / 2)
    on_centre = abs(lower + top.mean() - size // 2) <= max(2, size / 256)
    return bool(on_centre and len(top) <= max(LINE_BINS, len(excess) / 4) and excess.sum() < size)
