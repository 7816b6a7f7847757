"""Estimates noise among signals. Signals only add power, so the noise is the lowest cluster of readings.

The method is forward consecutive mean excision (FCME; Saarnisaari, Henttu and Juntti, 2005): start from the
lowest readings, and take in all that noise at their level would explain, until no more join.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from specsense_blocks.arrays import Floats, Indices, Mask
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.dsp.smoothing import boxcar, runs
from specsense_blocks.dsp.tails import MAX_LEVEL_SPREAD, hann_variance

SIGMAS = 4.0  # what is this far above the noise is left out, which biases a mean by less than 0.01 dB
DYNAMIC_RANGE = 10**3.5  # a stopband deeper than this holds rounding and leakage, not noise
DB = np.log(10) / 10  # one decibel, as a natural logarithm
_TIGHT = 1.5 * DB  # readings this close form a cluster; a gain that is recovering passes through it quickly
LINE_BINS = 15  # a line is narrower than half of this
_TILE = 8  # bins, and rows: the small and the large tiles that are tested for signals


class Quiet(NamedTuple):
    spectrum: Floats  # each bin's mean power while it was quiet, with whatever never went away
    frames: Floats  # how many lie behind each bin
    rows: Mask  # the rows that were used


@kernel
def lowest_cluster(levels: Floats, spread: float, share: float) -> tuple[float, float]:
    """The centre and spread of the lowest cluster of log powers that holds a `share` of them.

    `spread` is that of ideal noise. The cluster's own is measured below its centre, where signals cannot reach.
    """
    ordered = np.sort(levels)
    least = min(max(3, int(share * len(ordered))), len(ordered))
    spans = ordered[least - 1 :] - ordered[: len(ordered) - least + 1]
    first = int(np.argmax(spans <= max(_TIGHT, SIGMAS * spread, spans.min())))
    stop, centre, width = first + least, 0.0, spread
    for _ in range(32):
        centre = ordered[(first + stop) // 2]
        quartile = (centre - ordered[(3 * first + stop) // 4]) / 0.6745  # in standard deviations of a normal law
        width = max(spread, min(quartile, MAX_LEVEL_SPREAD))
        lower, upper = np.searchsorted(ordered, centre - 3 * width), np.searchsorted(ordered, centre + 3 * width)
        if upper <= stop:
            break
        first, stop = lower, upper
    return centre, width


@inner
def censored_mean(powers: Floats, spread: float) -> float:
    """The mean of those few `powers` that noise with this relative `spread` explains. They are reordered."""
    mean = powers.sum() / len(powers)
    if max(powers) < mean * (1 + SIGMAS * spread) and min(powers) > mean / (1 + SIGMAS * spread):
        return float(mean)
    sort(powers)
    count = len(powers) // 4 + 1
    while count < len(powers) and powers[count] * count < powers[:count].sum() * (1 + SIGMAS * spread):
        count += 1
    return float(powers[:count].sum() / count)


@inner
def sort(values: Floats) -> None:
    """By insertion, which is quickest for a few."""
    for end in range(1, len(values)):
        at, value = end, values[end]
        while at and values[at - 1] > value:
            values[at], at = values[at - 1], at - 1
        values[at] = value


def passband(spectrum: Floats) -> float:
    """The noise in a typical bin that the receiver's filter lets through, if that is a tenth of them or more."""
    return float(np.partition(spectrum, rank := len(spectrum) * 15 // 16)[rank])


def quiet_spectrum(sums: Floats, counts: Floats) -> Quiet:
    """The noise in float32 (rows, bins) sums of power, taken as gain(row) x shape(bin).

    `counts` are the frames in each row. Clipped ones were left out, and a row of mostly those is not used.
    """
    sound = counts > counts.max() / 2
    tiles, spread = (
        _tile_means(sums) / np.maximum(counts, 1, dtype=np.float32)[:, None],
        hann_variance(_TILE, counts[sound].mean()) ** 0.5,
    )
    # The strongest part of the spectrum shows a signal even when clipping or automatic gain holds the total.
    peaks = np.log(tiles.reshape(len(sums), min(32, tiles.shape[1] // 8), -1).mean(axis=2).max(axis=1), dtype=float)
    peaks[~sound] = np.inf
    chosen = _recovered(tiles, peaks, _in_lowest(peaks, DB, 1 / 32, sound))
    tiles = tiles[chosen]
    shape = np.partition(tiles, len(tiles) // 2, axis=0)[len(tiles) // 2]
    tiles /= shape
    passed = tiles[:, shape > passband(shape) / DYNAMIC_RANGE]
    gains = np.partition(passed, passed.shape[1] // 2)[:, passed.shape[1] // 2]
    tiles /= gains[:, None]
    centre, width = lowest_cluster(np.log(gains).astype(float), 1.25 * spread / passed.shape[1] ** 0.5, 1 / 4)
    usual = gains <= np.exp(centre + 3 * width)  # the others hold a weak signal, whose colour must not be learnt
    chosen[chosen], tiles, gains = usual, tiles[usual], gains[usual]
    loud = _stands_out(tiles, spread)
    if len(tiles) >= 4 * _TILE:
        loud |= _stands_out(ndimage.uniform_filter1d(tiles, _TILE, axis=0), spread / _TILE**0.5)
    kept = ~ndimage.maximum_filter1d(loud, 3)
    kept[:, ~kept.any(axis=0)] = True
    numbers, weights = np.flatnonzero(chosen), gains * counts[chosen]
    shape, plain = _kept_sums(sums, numbers, kept) / [
        (weights @ kept).repeat(_TILE),
        np.full(sums.shape[1], weights.sum()),
    ]
    # A line that is there for much of the time stays in the spectrum, because spurs flicker.
    flickering = lines_in(plain)[1] & (kept.mean(axis=0) < 3 / 4).repeat(_TILE)
    return Quiet(np.where(flickering, plain, shape) * np.exp(centre), (counts[chosen] @ kept).repeat(_TILE), chosen)


def lines_in(spectrum: Floats) -> tuple[Floats, Mask]:
    """The spectrum without its narrow lines, and where they were."""
    median = ndimage.median_filter(spectrum, LINE_BINS, mode="nearest")
    lines = ndimage.maximum_filter1d(spectrum > 2 * median, 3) & (spectrum > median)
    return np.where(lines, median, spectrum), lines


def _recovered(tiles: Floats, peaks: Floats, low: Mask) -> Mask:
    """The `low` rows, unless automatic gain had turned them down: then those in which it had recovered.

    That is so if a higher cluster has the same spectrum, and the low rows only ever follow something stronger still.
    """
    above = (peaks > peaks[low].max()) & np.isfinite(peaks)
    if above.sum() < len(peaks) / 8:
        return low
    higher = above & _in_lowest(peaks, DB, 1 / 8, above)
    before = [
        peaks[max(0, first - 3) : first + 1].max()
        for first, stop in runs(peaks < peaks[higher].min())
        if low[first:stop].any()
    ]
    if min(before, default=-np.inf) <= peaks[higher].max():
        return low
    least, most = np.quantile(
        boxcar(np.log(tiles[higher].mean(axis=0) / tiles[low].mean(axis=0), dtype=float), 4), [0.1, 0.9]
    )
    return higher if most - least < 2 * _TIGHT else low


def _in_lowest(levels: Floats, spread: float, share: float, among: Mask) -> Mask:
    centre, width = lowest_cluster(levels[among], spread, share)
    inside: Mask = np.abs(levels - centre) <= 3 * width
    return inside


def _stands_out(tiles: Floats, spread: float) -> Mask:
    """Against each column's lowest fifth. The cube root of a power is normal (Wilson and Hilferty)."""
    fifth = np.partition(tiles, len(tiles) // 5, axis=0)[len(tiles) // 5]
    loud: Mask = tiles > fifth * np.float32(((1 + SIGMAS * spread / 3) / (1 - 0.84 * spread / 3)) ** 3)
    return loud


def _tile_means(rows: Floats) -> Floats:
    means = rows.reshape(-1, _TILE) @ np.full(_TILE, 1 / _TILE, np.float32) + np.float32(1e-30)
    tiles: Floats = means.reshape(len(rows), -1)
    return tiles


@kernel
def _kept_sums(rows: Floats, numbers: Indices, kept: Mask) -> Floats:
    """Of the kept tiles in these rows, and of all."""
    sums = np.full((2, rows.shape[1]), 1e-30)
    for index in range(len(numbers)):
        row, wanted, some, every = rows[numbers[index]], kept[index].repeat(_TILE), sums[0], sums[1]
        for n in range(len(row)):
            some[n] += row[n] * wanted[n]
            every[n] += row[n]
    return sums
