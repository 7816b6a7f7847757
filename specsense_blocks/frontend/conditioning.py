"""The front end's first step, in the time domain: DC, IQ imbalance, impulses and unusable samples.

Measuring and correcting are functions of one block. Only the step between them keeps state, and it reads
a few statistics for each group of samples.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.dsp import buffers
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.frontend import impulses
from specsense_blocks.frontend.flags import CLIPPING, DEAD, GROUP, NOT_FINITE

CONTEXT = 8 * GROUP  # samples needed on each side of a block
DC_MEMORY = 8192  # samples
IMBALANCE_MEMORY = 1 << 20
MAX_IMAGE = 0.1  # -20 dB; a stronger "image" is a real-valued signal at the centre, not the receiver
MAX_REPEAT = 1 << 17  # samples; the buffer of the RTL-SDR and HackRF drivers

_EDGE = CONTEXT // GROUP
_LASTING = 16  # groups
_IMBALANCE_GROUPS = 128  # between updates
_JUMP = 0.03  # in the mean square over the power: three times its scatter on noise in one update
_STRONGER = 2.0  # times the usual power, when a new signal has most of it
_DOUBTED = 1 / 32  # the weight of an update that has jumped, so that a lasting change is still followed
_REPEATED = 16  # groups that must equal earlier ones, at one distance, before a buffer counts as stuck
_MEAN_I, _MEAN_Q, _VARIANCE, _SQUARE_I, _SQUARE_Q, _PEAK = range(6)
# The DC level, the weight behind it, its recent error, the usual power, and the groups until errors hold it again.
_I, _Q, _WEIGHT, _ERROR_I, _ERROR_Q, _USUAL, _FREE = range(7)
_NOTHING = np.empty(0, np.complex64)

Parts = tuple[Floats, ...]  # two arrays of (groups, values)


class Clean(NamedTuple):
    samples: Samples
    flags: Array  # uint8, one for each GROUP of samples
    whole: Samples = _NOTHING  # `samples` after their headroom

    def part(self, start: int, stop: int) -> "Clean":
        first, last = start // GROUP, -(-stop // GROUP)
        return Clean(self.samples[first * GROUP : last * GROUP], self.flags[first:last])

    @classmethod
    def join(cls, blocks: Iterable["Clean"]) -> "Clean":
        samples, flags, _ = zip(*blocks, strict=True)
        return cls(np.concatenate(samples), np.concatenate(flags))


class _Repeats(NamedTuple):
    """Finds a driver that delivers one buffer again and again."""

    hashes: Indices  # of the latest groups, as a ring
    latest: Indices  # the number of the group that last had each hash, modulo the length of this table
    run: Indices  # the distance at which groups have been repeating, and how many have
    longest: int  # groups in a buffer. The tables' lengths are powers of two.


class Conditioner:
    def __init__(self, full_scale: float | None, blank_impulses: bool, headroom: int = 0, repeat: int = 0) -> None:
        """`headroom` samples are left unset in front of each block. A buffer of up to `repeat` samples may stick."""
        self._headroom, self._blank = max(headroom, impulses.REACH * GROUP), blank_impulses
        self._clip_level = 0.99 * full_scale if full_scale else np.inf
        self._groups = 0
        self._dc = np.zeros(7)
        # Sums of |x|^2, of x^2 and of the groups: those in use, and those since the last update.
        self._moments = np.zeros((2, 4))
        ring = 1 << (repeat // GROUP).bit_length()
        self._repeats = _Repeats(
            np.zeros(ring, np.int64), np.zeros(2 * ring, np.int64), np.zeros(2, np.int64), repeat // GROUP
        )
        self._impulses = np.full(impulses.RECENT, -1)

    @property
    def dc_power(self) -> float:
        return float(self._dc[_I] ** 2 + self._dc[_Q] ** 2)

    def clean(self, head: Samples, rest: Samples = _NOTHING) -> Clean:
        """Condition the samples between two stretches of CONTEXT. They may come in two parts, each of whole groups."""
        parts = tuple(part.view(np.float32).reshape(-1, 2 * GROUP) for part in (head, rest))
        for part in parts:
            part.flags.writeable = False  # or the kernel would be compiled for each kind of array
        stats = measure(parts)
        flags, corrections = _follow(stats, self._groups, self._dc, self._moments, self._repeats)
        count, margin = len(head) + len(rest) - 2 * CONTEXT, impulses.REACH * GROUP
        whole = buffers.empty((self._headroom + count + margin,), np.complex64)
        wider = whole[self._headroom - margin :]
        correct(parts, stats, corrections, self._clip_level, flags, wider.view(np.float32))
        if self._blank:
            start = self._groups * GROUP - margin
            impulses.blank(wider, stats[:, _VARIANCE], stats[:, _PEAK], flags, start, self._impulses)
        self._groups += count // GROUP
        return Clean(wider[margin:-margin], flags[_EDGE:-_EDGE], whole[:-margin])


@kernel
def measure(parts: Parts) -> Floats:
    """Each group's mean, variance, mean square and peak power."""
    stats = np.empty((len(parts[0]) + len(parts[1]), 6), np.float32)
    _measure(parts[0], stats)
    _measure(parts[1], stats[len(parts[0]) :])
    return stats


@inner
def _measure(groups: Floats, stats: Floats) -> None:
    share = np.float32(1 / GROUP)
    count = groups.shape[1] // 2  # a loop over the constant GROUP would be unrolled, not vectorised
    for group in range(len(groups)):
        values = groups[group]
        mean_i = mean_q = np.float32(0)
        for n in range(count):
            mean_i += values[2 * n]
            mean_q += values[2 * n + 1]
        stats[group, _MEAN_I], stats[group, _MEAN_Q] = mean_i, mean_q = mean_i * share, mean_q * share
        of_i = power = cross = np.float32(0)
        peak = np.int32(0)  # powers sort as their bits do
        for n in range(count):
            i, q = values[2 * n] - mean_i, values[2 * n + 1] - mean_q
            of_i += i * i
            power += i * i + q * q
            cross += i * q
            peak = max(peak, np.float32(i * i + q * q).view(np.int32))
        stats[group, _VARIANCE], stats[group, _PEAK] = power * share, np.int32(peak).view(np.float32)
        stats[group, _SQUARE_I], stats[group, _SQUARE_Q] = (of_i + of_i - power) * share, (cross + cross) * share


@kernel
def _follow(stats: Floats, number: int, dc: Floats, moments: Floats, repeats: _Repeats) -> tuple[Array, Floats]:
    """Each group's flags, and its DC level and image where it starts. The block's first group has this `number`."""
    flags, corrections = np.zeros(len(stats), np.uint8), np.empty((len(stats), 4), np.float32)
    _find_unusable(stats, flags)
    _follow_groups(stats, number, dc, moments, repeats, flags, corrections)
    return flags, corrections


@inner
def _follow_groups(
    stats: Floats, number: int, dc: Floats, moments: Floats, repeats: _Repeats, flags: Array, corrections: Floats
) -> None:
    stop = len(stats) - _EDGE
    if not dc[_WEIGHT] > 0:  # with no history, a rehearsal over the first samples finds where to start
        for group in range(_EDGE, min(stop, _EDGE + DC_MEMORY // GROUP)):
            _follow_dc(stats[group], flags[group], False, dc)
    image, settled = _image(moments[0]), dc[_WEIGHT] > 0
    for group in range(len(stats)):
        row = corrections[group]
        row[0], row[1], row[2], row[3] = dc[_I], dc[_Q], image.real, image.imag
        if _EDGE <= group < stop:
            if _is_repeat(stats[group], number, repeats):
                flags[group] |= DEAD
            _follow_dc(stats[group], flags[group], settled, dc)
            number += 1
            if _follow_imbalance(stats[group], flags[group], number, moments):
                image = _image(moments[0])


@inner
def _find_unusable(stats: Floats, flags: Array) -> None:
    """Noise under one bit can stay constant for a while, so only a whole CONTEXT of it counts as dead."""
    constant = 0
    for group in range(len(stats)):
        variance = stats[group, _VARIANCE]
        if not variance + stats[group, _MEAN_I] ** 2 + stats[group, _MEAN_Q] ** 2 < 1e24:
            flags[group] |= NOT_FINITE
            stats[group] = 0
        rounding = 1e-12 * (stats[group, _MEAN_I] ** 2 + stats[group, _MEAN_Q] ** 2)
        constant = constant + 1 if variance <= rounding else 0
        if constant >= _EDGE - 1:
            # The run may also cover part of the group on each side.
            first = max(0, group - constant) if constant < _EDGE else group
            for dead in range(first, min(group + 2, len(flags))):
                flags[dead] |= DEAD


@inner
def _is_repeat(stats: Floats, number: int, repeats: _Repeats) -> bool:
    hashes, latest, run, longest = repeats
    key = _bits(stats[_VARIANCE]) << 31 ^ _bits(stats[_MEAN_I]) * 65599 ^ _bits(stats[_SQUARE_Q])
    slot, ring = (key ^ key >> 31) & len(latest) - 1, len(hashes) - 1
    if run[0] and hashes[(number - run[0]) & ring] == key:
        run[1] += 1
    else:
        # A noiseless test tone repeats too, but sooner than any driver's buffer.
        distance = number - latest[slot]
        run[0], run[1] = distance * (_EDGE <= distance <= longest and hashes[latest[slot] & ring] == key), 0
    hashes[number & ring], latest[slot] = key, number
    return bool(run[1] >= _REPEATED)


@inner
def _bits(value: float) -> np.int64:
    return np.int64(np.float32(value).view(np.int32))


@inner
def _follow_dc(stats: Floats, flags: int, settled: bool, dc: Floats) -> None:
    """Move the DC level on by one group.

    A group counts in inverse proportion to its power, so a burst barely moves the level and leaves no tail.
    Groups of about the usual power count alike, or noise under one bit would bias the level to a step.
    An error that stays above the noise counts as power too, which holds the level while a carrier is on the centre.
    """
    if flags or not stats[_VARIANCE] + dc[_USUAL] > 0:
        return
    error_i, error_q = stats[_MEAN_I] - dc[_I], stats[_MEAN_Q] - dc[_Q]
    if 0 < _LASTING * stats[_VARIANCE] < dc[_USUAL]:  # a strong signal has ended, and may have led the level astray
        dc[_USUAL], dc[_FREE] = 0, _LASTING
    if dc[_FREE]:
        dc[_FREE], dc[_ERROR_I], dc[_ERROR_Q] = dc[_FREE] - 1, 0, 0
    dc[_USUAL] += (min(stats[_VARIANCE], 4 * dc[_USUAL]) - dc[_USUAL]) / _LASTING if dc[_USUAL] else stats[_VARIANCE]
    dc[_ERROR_I] += (error_i - dc[_ERROR_I]) / _LASTING
    dc[_ERROR_Q] += (error_q - dc[_ERROR_Q]) / _LASTING
    lasting = (
        _LASTING**2 * max(dc[_ERROR_I] ** 2 + dc[_ERROR_Q] ** 2 - dc[_USUAL], 0) if settled and not dc[_FREE] else 0.0
    )
    power, weight = (
        max(stats[_VARIANCE] + error_i**2 + error_q**2, 2 * dc[_USUAL]) + lasting,
        (1 - GROUP / DC_MEMORY) * dc[_WEIGHT],
    )
    dc[_WEIGHT], share = weight + 1 / power, 1 / (1 + weight * power)
    dc[_I] += error_i * share
    dc[_Q] += error_q * share


@inner
def _follow_imbalance(stats: Floats, flags: int, number: int, moments: Floats) -> bool:
    """Add a group to the moments, and say whether those in use were due for an update."""
    used, fresh = moments[0], moments[1]
    if not flags:
        fresh[0] += stats[_VARIANCE]
        fresh[1] += stats[_SQUARE_I]
        fresh[2] += stats[_SQUARE_Q]
        fresh[3] += 1
    if number % _IMBALANCE_GROUPS:
        return False
    ratio, usual = np.hypot(fresh[1], fresh[2]) / fresh[0], np.hypot(used[1], used[2]) / used[0]
    # Two carriers that mirror each other look like an imbalance, but a receiver's own does not jump up. It only
    # comes to light, when a far stronger signal does.
    jumped = ratio > usual + _JUMP and fresh[0] / fresh[3] < _STRONGER * used[0] / used[3]
    weight = 0 if not ratio < 2 * MAX_IMAGE else _DOUBTED if jumped else 1
    for n in range(4):
        used[n] += weight * (fresh[n] - used[n] * (_IMBALANCE_GROUPS * GROUP / IMBALANCE_MEMORY))
        fresh[n] = 0
    return True


@inner
def _image(moments: Floats) -> complex:
    """The w for which x - w conj(x) has no image. Radio signals are circular; an imbalance is not."""
    ratio = complex(moments[1], moments[2]) / max(moments[0], 1e-300)
    return complex(ratio / (1 + np.sqrt(1 - abs(ratio) ** 2)))


@kernel
def correct(parts: Parts, stats: Floats, corrections: Floats, clip_level: float, flags: Array, cleaned: Floats) -> None:
    """Take DC and the image from the middle groups, as many as `cleaned` holds, and flag those that clip."""
    ramp = np.arange(GROUP).astype(np.float32) / np.float32(GROUP)
    _correct(parts, stats, corrections, clip_level, flags, cleaned, ramp)


@inner
def _correct(
    parts: Parts, stats: Floats, corrections: Floats, clip_level: float, flags: Array, cleaned: Floats, ramp: Floats
) -> None:
    (head, rest), count, one = parts, len(cleaned) // (2 * GROUP), np.float32(1)
    for index in range(count):
        group = index + (len(stats) - count) // 2
        values = head[group] if group < len(head) else rest[group - len(head)]
        out = cleaned[2 * GROUP * index : 2 * GROUP * (index + 1)]
        if flags[group]:
            out[:] = 0
            continue
        now, then = corrections[group], corrections[group + 1]
        dc_i, dc_q, slope_i, slope_q = now[0], now[1], then[0] - now[0], then[1] - now[1]
        gain_i, gain_q, cross = one - now[2], one + now[2], -now[3]
        for n in range(len(ramp)):
            i, q = values[2 * n] - dc_i - slope_i * ramp[n], values[2 * n + 1] - dc_q - slope_q * ramp[n]
            out[2 * n], out[2 * n + 1] = gain_i * i + cross * q, gain_q * q + cross * i
        reach = np.sqrt(stats[group, _PEAK]) + max(abs(stats[group, _MEAN_I]), abs(stats[group, _MEAN_Q]))
        if reach >= clip_level and _reaches(values, clip_level):
            flags[group] |= CLIPPING


@inner
def _reaches(values: Floats, level: float) -> bool:
    count = np.int32(0)
    for n in range(len(values)):
        count += np.int32(abs(values[n]) >= level)
    return bool(count)
