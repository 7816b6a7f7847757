"""The detection limit: how weak a burst `ed` and `tf` catch nine times in ten, at their present thresholds.

The burst is noise-like, fills the channel and starts at a random time. That is the hardest case, since a narrower
signal of the same power stands out more. It is caught if any interval that it touches is busy. Each test that the two
detectors make compares a tile's mean power with a threshold, and the cube root of that power is normal (Wilson and
Hilferty).
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.base import Uncertainty
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.detectors.search import TimeFrequencyDetector
from specsense_blocks.records import LIMIT_LENGTHS

CAUGHT = 0.9
LIMITED = ("ed", "tf")  # the other detectors listen for structure, which such a burst does not have
_STARTS = np.arange(0.5, 21) * (math.sqrt(5) - 1) / 2 % 1  # evenly spread, and in step with no grid of tiles
_NARROWEST = 1 / 8  # of the channel; narrower tiles add nothing for a burst that fills it
_RATIOS = 1 + np.geomspace(1e-6, 1e4, 160)  # the thresholds that are tried
_MOST_DB = 60.0


class _Tests(NamedTuple):
    """One value for each shape of tile."""

    duration: Floats  # in intervals
    samples: Floats
    threshold: Floats  # over the noise for `ed`, and over the rest of the interval for `tf`
    relative: Floats  # 1 for `tf`
    window: Floats  # in intervals; no tile crosses from one into the next


@functools.lru_cache(maxsize=4096)
def weakest_snr_db(
    interval: int, names: tuple[str, ...], pfa: float, uncertainty: tuple[float, ...], margin: float, learnt: float
) -> Floats:
    """For each of LIMIT_LENGTHS; infinite where no burst is caught. `pfa` is what one detector must reach on its own.

    `uncertainty` has the fields of `Uncertainty`, and the samples were whitened by `margin` times their noise.
    The noise model takes the share `learnt` of a weak signal that fills an interval for noise.
    """
    known = Uncertainty(*np.outer(uncertainty, np.ones(len(_RATIOS))))
    found = [(_energy if name == "ed" else _tiles)(interval, known, math.log(pfa)) for name in names]
    tests = _Tests(*np.hstack(found))
    tests.threshold[tests.relative == 0] *= margin
    caught = _chance_of_catching(tests, interval, learnt)
    snr_db, step = np.full(len(LIMIT_LENGTHS), -_MOST_DB), _MOST_DB
    while step > 0.05:
        snr_db, step = snr_db + step * (caught(10 ** ((snr_db + step) / 10)) < CAUGHT), step / 2
    return np.where(snr_db < _MOST_DB - 1, snr_db + step, np.inf)


def _threshold(log_p: Floats, wanted: float) -> float:
    """The ratio at which `log_p`, given for each of _RATIOS, falls to `wanted`."""
    evidence = np.log(np.maximum.accumulate(1e-9 - log_p))
    return 1 + float(np.exp(np.interp(math.log(-wanted), evidence, np.log(_RATIOS - 1), right=30)))


def _energy(interval: int, known: Uncertainty, log_pfa: float) -> Floats:
    log_p = EnergyDetector(interval).judge_uncertain([interval * _RATIOS], known).log_p
    return np.array([[1], [interval], [_threshold(log_p, log_pfa)], [0], [1]])


def _tiles(interval: int, known: Uncertainty, log_pfa: float) -> Floats:
    detector = TimeFrequencyDetector(interval)
    duration, samples = detector.tile_duration, detector.tile_samples
    log_p = detector.tile_log_p(np.outer(_RATIOS, np.ones(len(samples))), known) + math.log(len(samples))
    ratio = np.array([_threshold(np.minimum(column, 0), log_pfa) for column in log_p.T])
    share = samples / interval
    wanted = (share >= _NARROWEST * duration) & (duration < 1) & (ratio * share < 1)
    over_rest = ratio * (1 - share) / np.where(wanted, 1 - ratio * share, 1)
    window = np.where(samples <= detector.framing.length, detector.framing.length / interval, 1)
    window[duration > window] = 1
    return np.array([duration, samples, over_rest, np.ones(len(samples)), window])[:, wanted]


def _chance_of_catching(tests: _Tests, interval: int, learnt: float) -> Callable[[Floats], Floats]:
    """As a function of the SNR for each of LIMIT_LENGTHS.

    Tiles that do not overlap are independent chances. Of those that do, only the best counts, which is cautious.
    The axes are: kind of tile, length, start, interval, grid of tiles, and test.
    """
    length = np.array(LIMIT_LENGTHS)[:, None]
    # A burst that ends in the next interval is missed far more often, so those starts are counted on their own.
    start = np.hstack([_STARTS * (1 - length), 1 - length + _STARTS * length])
    weight = np.hstack([1 - length, length]).repeat(len(_STARTS), axis=1) / len(_STARTS)
    begin, end = (np.clip(np.dstack([t, t - 1]), 0, 1)[..., None, None] for t in (start, start + length))
    shift = np.array([[0], [0.5]]) * tests.relative  # tiles overlap by half, and so form two grids
    first, last = begin / tests.duration + shift, end / tests.duration + shift
    head = np.minimum(np.floor(first) + 1, last) - first
    whole = np.floor(last - first - head + 1e-9)
    covered = np.array([head, np.ones(head.shape), last - first - head - whole])
    share = tests.samples / interval
    at = (np.floor(first) + np.array([0 * whole, 0 * whole + 1, whole + 1]) - shift) * tests.duration
    crosses = (at + 1e-9) % tests.window + tests.duration > tests.window + 1e-6
    tiles = np.maximum(np.array([head > 0, whole, covered[2] > 1e-9]) - crosses, 0)
    tiles *= np.floor(tests.duration / share + 1e-6)  # side by side in frequency
    rest = np.maximum(1 - share, 1e-9)
    in_rest = np.clip((end - begin - covered * share) / rest, 0, 1)
    covered_rest = np.where(tests.relative, in_rest, (end - begin) * learnt)

    def cube_root(snr: Floats, covered: Floats, samples: Floats) -> tuple[Floats, Floats]:
        mean = 1 + snr * covered
        spread, root = (1 + snr * (2 + snr) * covered) / (9 * samples * mean**2), np.cbrt(mean)
        return root * (1 - spread), root**2 * spread

    def caught(snrs: Floats) -> Floats:
        snr, scale = snrs[:, None, None, None, None], np.cbrt(tests.threshold)
        mean, variance = cube_root(snr, covered, tests.samples)
        level, doubt = cube_root(snr, covered_rest, np.where(tests.relative, rest * interval, np.inf))
        log_miss = tiles * special.log_ndtr((scale * level - mean) / np.sqrt(variance + scale**2 * doubt))
        missed: Floats = (weight * np.exp(log_miss.sum(axis=0).min(axis=(3, 4), initial=0).sum(axis=2))).sum(axis=1)
        return 1 - missed

    return caught
