"""The first estimate of the noise floor, from samples that may be busy most of the time."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from specsense_blocks.arrays import Floats, Mask, Samples
from specsense_blocks.dsp.conditioning import UNUSABLE, Clean
from specsense_blocks.dsp.floor import DYNAMIC_RANGE
from specsense_blocks.dsp.framing import power
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.quiet import MAX_SPREAD, Wander, find_quiet, find_quiet_columns, measure_wander
from specsense_blocks.dsp.spectrogram import Spectrogram, noise_variance

MIN_SAMPLES = 512
_SHORT = 64  # the frame that fits between packets
_GAP_DEPTH = np.log(6.0)  # short gaps this far under every long stretch are the real floor
_ROUGH_CELL = 1024  # samples
_COARSE_NOISE = Wander(0.25**2, rough=True, ceiling=MAX_SPREAD)  # under one bit, the slightest drift changes the power
_LASTING_DC = 30.0  # times the noise
_FEWEST_GAPS = 8
_GAP_SPREAD = 0.25  # of a short frame's log level on noise


class Survey(NamedTuple):
    spectrum: Floats  # mean power of each bin while quiet, with whatever never went away
    frames: Floats  # how many lie behind each bin
    wander: Wander = Wander()


def survey(block: Clean, size: int, cell_frames: int) -> Survey | None:
    """None if too few of the samples are usable."""
    short = _powers(block, _SHORT)
    if len(short) < MIN_SAMPLES // _SHORT:
        return None
    known = _COARSE_NOISE if _under_one_bit(block.samples) else Wander()
    if not known.rough and (gaps := _short_gaps(short)) is not None:
        return _stretched(Survey(gaps.mean(axis=0), np.full(_SHORT, len(gaps))), size)
    del short  # the start-up samples may be millions, so few copies are held at once
    # A short recording gets a coarser spectrum rather than a noisy one.
    fitting = size
    while len(powers := _powers(block, fitting)) < 24 and fitting > _SHORT:
        fitting = 1 << (fitting - 1).bit_length() - 1
    found = _from_quiet_tiles(powers, cell_frames * size // fitting, known)
    return found if fitting == size else _stretched(found, size)


def _powers(block: Clean, size: int) -> Floats:
    frames = Spectrogram(size).push(block)
    usable: Floats = frames.powers[frames.flags & UNUSABLE == 0]
    usable += np.float32(1e-30)
    return usable


def _under_one_bit(samples: Samples) -> bool:
    """Whether the quietest long stretches mostly repeat one value. Such noise is full of false gaps."""
    steps = power(np.diff(samples[: len(samples) // 1024 * 1024].reshape(-1, 1024)))
    means = steps.mean(axis=1)
    quietest = steps[(means > 0) & (means <= np.quantile(means[means > 0], 0.1))] if means.any() else steps
    return bool(quietest.size and np.mean(quietest < 1e-3 * quietest.mean()) > 0.3)


def _short_gaps(short: Floats) -> Floats | None:
    """The frames between packets, where those are the only quiet ones."""
    levels = np.log(short).mean(axis=1)  # across frequency, so that no narrow signal sways it
    stretches = np.exp(levels[: len(levels) // 48 * 48].astype(float)).reshape(-1, 48).mean(axis=1)
    lowest = np.sort(levels)[_FEWEST_GAPS - 1]
    if not len(stretches) or np.log(np.quantile(stretches, 0.05)) < lowest + _GAP_DEPTH + 2 * _GAP_SPREAD:
        return None
    for _ in range(8):
        gaps = levels < lowest + 3 * _GAP_SPREAD
        lowest = levels[gaps].mean()
    # Gaps share one level. Fades and dropouts shade off into the rest instead.
    if np.sum(np.abs(levels - lowest) < 3 * _GAP_SPREAD) < max(_FEWEST_GAPS, 0.8 * gaps.sum()):
        return None
    # A packet's first samples barely lift the level across frequency, but they do lift the total.
    totals = short[gaps].sum(axis=1)
    quiet: Floats = short[gaps][totals < 2.5 * np.quantile(totals, 0.3)]
    return quiet


def _from_quiet_tiles(powers: Floats, cell_frames: int, wander: Wander) -> Survey:
    """Rule out small tiles that are loud, then larger ones among the rest, and at last whole cells."""
    count, size = powers.shape
    relative, quiet, fine = _without_wandering_dc(powers), np.ones(powers.shape, bool), max(2, count // 256)
    relative /= _common_swing(_tile_levels(relative, quiet, fine, 8), fine, wander).repeat(fine)[:count, None]
    for frames, bins in ((fine, 8), (max(4, count // 24), 32)):
        levels = _tile_levels(relative, quiet, frames, bins)
        spread = 1.3 * float(np.sqrt(noise_variance(bins, frames)))
        loud = ndimage.binary_dilation(~find_quiet_columns(levels, spread) & ~np.isnan(levels), [[1, 1, 1]])
        quiet = _narrowed(quiet, ~loud.repeat(frames, axis=0)[:count].repeat(bins, axis=1))
        relative /= _quiet_means(relative, quiet)[0].astype(np.float32)
    del relative
    relative = _without_wandering_dc(powers)
    relative /= _quiet_means(relative, quiet)[0].astype(np.float32)
    spectrum = _quiet_means(powers, quiet)[0]
    passband = spectrum > np.quantile(spectrum, 0.8) / DYNAMIC_RANGE
    # Roughness shows best in many short cells, and a weak signal in long ones.
    short = max(2, min(_ROUGH_CELL * 2 // size, count // 12))
    for frames in sorted({short, max(short, min(cell_frames, count // 16))}):
        levels = _tile_levels(relative, quiet & passband, frames, size)[:, 0]
        ideal = float(noise_variance(passband.sum(), frames))
        cells, wander = measure_wander(levels, ideal, frames * size // 2, wander, centred=False)
        quiet = _narrowed(quiet, cells.repeat(frames)[:count, None])
    spectrum, counts = _quiet_means(powers, quiet)
    return Survey(spectrum, counts, wander)


def _without_wandering_dc(powers: Floats) -> Floats:
    """A copy. What is left of a strong DC level would make its neighbours look loud."""
    copy, size = powers.copy(), powers.shape[1]
    centre = slice(size // 2 - 1, size // 2 + 2)
    at_centre, beside = np.quantile(
        [powers[:, centre].mean(axis=1), powers[:, 3 * size // 8 :][:, :3].mean(axis=1)], 0.1, axis=1
    )
    if at_centre > _LASTING_DC * beside:
        copy[:, centre] = powers[:, centre.stop, None]
    return copy


def _narrowed(quiet: Mask, allowed: Mask) -> Mask:
    """Both, except in bins where that would leave next to nothing."""
    both = quiet & allowed
    emptied = both.view(np.uint8).sum(axis=0, dtype=np.int32) < 4
    both[:, emptied] = quiet[:, emptied]
    return both


def _tile_levels(values: Floats, quiet: Mask, frames: int, bins: int) -> Floats:
    """The log mean of each tile's quiet cells; NaN where most are not."""
    sums, counts = _tile_sums(values, quiet, frames, bins)
    levels: Floats = np.log(sums / np.where(counts > 0.6 * counts.max(), counts, np.nan))
    return levels


@kernel
def _tile_sums(values: Floats, quiet: Mask, frames: int, bins: int) -> Floats:
    """Of the quiet cells, and their number."""
    totals = np.zeros((2, (len(values) + frames - 1) // frames, values.shape[1] // bins))
    for row in range(len(values)):
        for column in range(totals.shape[2]):
            cells, wanted, total, count = values[row][column * bins :], quiet[row][column * bins :], 0.0, 0
            for n in range(bins):
                total, count = total + cells[n] * wanted[n], count + wanted[n]
            totals[0, row // frames, column] += total
            totals[1, row // frames, column] += count
    return totals


@kernel
def _quiet_means(values: Floats, quiet: Mask) -> Floats:
    """For each bin: the mean of its quiet cells, and their number."""
    totals = np.zeros((2, values.shape[1]))
    sums, counts = totals[0], totals[1]
    for row in range(len(values)):
        cells, wanted = values[row], quiet[row]
        for n in range(len(cells)):
            sums[n] += cells[n] * wanted[n]
            counts[n] += wanted[n]
    for n in range(len(sums)):
        sums[n] /= counts[n]
    return totals


def _common_swing(levels: Floats, frames: int, wander: Wander) -> Floats:
    """The factor by which the noise of the whole band is up or down in each row of 8-bin tiles."""
    lows = np.quantile(levels[:-1], 0.1, axis=0)
    passband = lows > np.quantile(lows, 0.8) - np.log(DYNAMIC_RANGE)
    rows = np.median((levels - lows)[:, passband], axis=1)
    rows[np.isnan(rows)] = np.inf
    spread = 1.3 * float(np.sqrt(noise_variance(8 * passband.sum(), frames)))
    quiet = find_quiet(np.minimum(rows, 100), spread, np.sqrt(wander.variance), wander.ceiling)[0]
    swing: Floats = np.exp(np.minimum(rows, rows[quiet].max())).astype(np.float32)
    return swing


def _stretched(coarse: Survey, size: int) -> Survey:
    bins = len(coarse.spectrum)
    at = np.arange(size) * bins / size
    spectrum = np.interp(at, np.arange(bins), coarse.spectrum, period=bins)
    return Survey(spectrum, np.full(size, coarse.frames.mean() * bins / size), coarse.wander)
