"""The front end's first step, in the time domain: DC, IQ imbalance, impulses and unusable samples."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp.kernel import inner, kernel

GROUP = 64  # samples that share one set of statistics and flags
CONTEXT = 8 * GROUP  # samples needed on each side of a block
DC_MEMORY = 8192  # samples
IMBALANCE_MEMORY = 1 << 20
MAX_IMAGE = 0.1  # -20 dB; a stronger "image" is a real-valued signal at the centre, not the receiver
IMPULSE_POWER = 16.0  # times the power around it; noise gets there once in five million samples
IMPULSE_SAMPLES = 8  # anything longer is a burst

_LASTING = 16  # groups
_MEAN_I, _MEAN_Q, _VARIANCE, _SQUARE_I, _SQUARE_Q, _PEAK = range(6)
_I, _Q, _WEIGHT, _ERROR_I, _ERROR_Q = range(5)  # the DC level, the weight behind it, and its recent error
_NOT_FINITE, _DEAD, _CLIPPING, _IMPULSE = 1, 2, 4, 8
_NOTHING = np.empty(0, np.complex64)

Parts = tuple[Floats, ...]  # two arrays of (groups, values)


class Flag(enum.IntFlag):
    """What a record says about its samples. The lower-case names are public."""

    NOT_FINITE = _NOT_FINITE
    DEAD = _DEAD
    CLIPPING = _CLIPPING
    IMPULSE = _IMPULSE
    WARMUP = enum.auto()
    DROPPED = enum.auto()
    SETTLING = enum.auto()
    MASKED = enum.auto()
    FLOOR_REBASED = enum.auto()
    STEADY = enum.auto()


UNUSABLE = _NOT_FINITE | _DEAD


class Clean(NamedTuple):
    samples: Samples
    flags: Array  # uint8, one for each GROUP of samples
    whole: Samples = _NOTHING  # `samples` after their headroom

    def head(self, count: int) -> "Clean":
        groups = -(-count // GROUP)
        return Clean(self.samples[: groups * GROUP], self.flags[:groups])

    @classmethod
    def join(cls, blocks: Iterable["Clean"]) -> "Clean":
        samples, flags, _ = zip(*blocks, strict=True)
        return cls(np.concatenate(samples), np.concatenate(flags))


class Conditioner:
    def __init__(self, full_scale: float | None, blank_impulses: bool, headroom: int = 0) -> None:
        """`headroom` samples are left unset in front of each block."""
        self._headroom = headroom
        self._clip_level = 0.99 * full_scale if full_scale else np.inf
        self._impulse_power = IMPULSE_POWER if blank_impulses else np.inf
        self._dc = np.zeros(5)
        self._moments = np.zeros(3)  # running sums of |x|^2 and of x^2

    @property
    def dc_power(self) -> float:
        return float(self._dc[_I] ** 2 + self._dc[_Q] ** 2)

    def clean(self, head: Samples, rest: Samples = _NOTHING) -> Clean:
        """Condition the samples between two stretches of CONTEXT. They may come in two parts, each of whole groups."""
        parts = tuple(part.view(np.float32).reshape(-1, 2 * GROUP) for part in (head, rest))
        for part in parts:
            part.flags.writeable = False  # or the kernel would be compiled for each kind of array
        whole = np.empty(self._headroom + len(head) + len(rest) - 2 * CONTEXT, np.complex64)
        cleaned = whole[self._headroom :]
        flags = _clean(parts, self._dc, self._moments, self._clip_level, self._impulse_power, cleaned.view(np.float32))
        return Clean(cleaned, flags, whole)


@kernel
def _clean(
    parts: Parts, dc: Floats, moments: Floats, clip_level: float, impulse_power: float, cleaned: Floats
) -> Array:
    (head, rest), edge = parts, CONTEXT // GROUP
    stats = np.empty((len(head) + len(rest), 6), np.float32)
    _measure(head, stats)
    _measure(rest, stats[len(head) :])
    flags = _find_unusable(stats)
    image = _follow_imbalance(stats, flags, moments)
    if dc[_WEIGHT] == 0:  # with no history, a rehearsal over the first samples finds where to start
        for group in range(edge, min(len(stats) - edge, edge + DC_MEMORY // GROUP)):
            _follow_dc(stats[group], flags[group], False, dc)
    ramp = np.arange(GROUP).astype(np.float32) / np.float32(GROUP)
    _correct(parts, stats, flags, dc, ramp, image, clip_level, impulse_power, cleaned)
    return flags[edge:-edge]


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
def _find_unusable(stats: Floats) -> Array:
    """Noise under one bit can stay constant for a while, so only a whole CONTEXT of it counts as dead."""
    flags = np.zeros(len(stats), np.uint8)
    constant = 0
    for group in range(len(stats)):
        variance = stats[group, _VARIANCE]
        if not variance + stats[group, _MEAN_I] ** 2 + stats[group, _MEAN_Q] ** 2 < 1e24:
            flags[group] |= _NOT_FINITE
            stats[group] = 0
        rounding = 1e-12 * (stats[group, _MEAN_I] ** 2 + stats[group, _MEAN_Q] ** 2)
        constant = constant + 1 if variance <= rounding else 0
        if constant >= CONTEXT // GROUP - 1:
            # The run may also cover part of the group on each side.
            first = max(0, group - constant) if constant < CONTEXT // GROUP else group
            for dead in range(first, min(group + 2, len(flags))):
                flags[dead] |= _DEAD
    return flags


@inner
def _follow_dc(stats: Floats, flags: int, settled: bool, dc: Floats) -> None:
    """Move the DC level on by one group.

    A group counts in inverse proportion to its power, so a burst barely moves the level and leaves no tail.
    An error that persists counts as power too, which holds the level while a carrier sits on the centre.
    """
    if flags or not stats[_VARIANCE] > 0:
        return
    error_i, error_q = stats[_MEAN_I] - dc[_I], stats[_MEAN_Q] - dc[_Q]
    dc[_ERROR_I] += (error_i - dc[_ERROR_I]) / _LASTING
    dc[_ERROR_Q] += (error_q - dc[_ERROR_Q]) / _LASTING
    lasting = _LASTING**2 * (dc[_ERROR_I] ** 2 + dc[_ERROR_Q] ** 2) if settled else 0.0
    power, weight = stats[_VARIANCE] + error_i**2 + error_q**2 + lasting, (1 - GROUP / DC_MEMORY) * dc[_WEIGHT]
    dc[_WEIGHT], share = weight + 1 / power, 1 / (1 + weight * power)
    dc[_I] += error_i * share
    dc[_Q] += error_q * share


@kernel
def _follow_imbalance(stats: Floats, flags: Array, moments: Floats) -> complex:
    """The w for which x - w conj(x) has no image. Radio signals are circular; an imbalance is not."""
    power = square_i = square_q = 0.0
    edge = CONTEXT // GROUP
    for group in range(edge, len(stats) - edge):
        if not flags[group]:
            power += stats[group, _VARIANCE]
            square_i += stats[group, _SQUARE_I]
            square_q += stats[group, _SQUARE_Q]
    if np.hypot(square_i, square_q) < 2 * MAX_IMAGE * power:
        moments *= np.exp(-GROUP * (len(stats) - 2 * edge) / IMBALANCE_MEMORY)
        moments += np.array([power, square_i, square_q])
    ratio = complex(moments[1], moments[2]) / max(moments[0], 1e-300)
    return complex(ratio / (1 + np.sqrt(1 - abs(ratio) ** 2)))


@inner
def _correct(
    parts: Parts,
    stats: Floats,
    flags: Array,
    dc: Floats,
    ramp: Floats,
    image: complex,
    clip_level: float,
    impulse_power: float,
    cleaned: Floats,
) -> None:
    (head, rest), edge, settled = parts, CONTEXT // GROUP, dc[_WEIGHT] > 0
    gain_i, gain_q, cross = np.float32(1 - image.real), np.float32(1 + image.real), np.float32(-image.imag)
    for index in range(len(stats) - 2 * edge):
        group = index + edge
        values = head[group] if group < len(head) else rest[group - len(head)]
        out = cleaned[2 * GROUP * index : 2 * GROUP * (index + 1)]
        if flags[group]:
            out[:] = 0
            continue
        dc_i, dc_q = np.float32(dc[_I]), np.float32(dc[_Q])
        _follow_dc(stats[group], 0, settled, dc)
        slope_i, slope_q = np.float32(dc[_I]) - dc_i, np.float32(dc[_Q]) - dc_q
        for n in range(len(ramp)):
            i, q = values[2 * n] - dc_i - slope_i * ramp[n], values[2 * n + 1] - dc_q - slope_q * ramp[n]
            out[2 * n], out[2 * n + 1] = gain_i * i + cross * q, gain_q * q + cross * i
        peak = stats[group, _PEAK]
        reach = np.sqrt(peak) + max(abs(stats[group, _MEAN_I]), abs(stats[group, _MEAN_Q]))
        if reach >= clip_level and _reaches(values, clip_level):
            flags[group] |= _CLIPPING
        limit = impulse_power * max(_usual_power(stats, group - 5), _usual_power(stats, group + 2))
        if peak > limit > 0 and _blank(parts, stats, group, limit, out):
            flags[group] |= _IMPULSE


@inner
def _reaches(values: Floats, level: float) -> bool:
    count = np.int32(0)
    for n in range(len(values)):
        count += np.int32(abs(values[n]) >= level)
    return bool(count)


@inner
def _usual_power(stats: Floats, first: int) -> float:
    """Of four groups, without the highest, which may hold another impulse."""
    a, b = stats[first, _VARIANCE], stats[first + 1, _VARIANCE]
    c, d = stats[first + 2, _VARIANCE], stats[first + 3, _VARIANCE]
    return float(min(a, b) + min(c, d) + min(max(a, b), max(c, d))) / 2.87  # which is their sum on unit noise


@inner
def _blank(parts: Parts, stats: Floats, group: int, limit: float, out: Floats) -> bool:
    """Zero the samples above `limit`, unless there are enough of them nearby to be a signal."""
    (head, rest), hot = parts, 0
    for near in range(group - 1, group + 2):
        values = head[near] if near < len(head) else rest[near - len(head)]
        for n in range(GROUP):
            i, q = values[2 * n] - stats[near, _MEAN_I], values[2 * n + 1] - stats[near, _MEAN_Q]
            hot += i * i + q * q > limit
    if hot > IMPULSE_SAMPLES:
        return False
    for n in range(GROUP):
        if out[2 * n] ** 2 + out[2 * n + 1] ** 2 > limit / 2:
            out[2 * n] = out[2 * n + 1] = 0
    return True
