"""The front end's first step, in the time domain: DC, IQ imbalance, impulses and unusable samples."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp.kernel import kernel, largest

GROUP = 64  # samples that share one set of statistics and flags
CONTEXT = 8 * GROUP  # samples needed on each side of a block
DC_MEMORY = 8192  # samples
IMBALANCE_MEMORY = 1 << 20
MAX_IMAGE = 0.1  # -20 dB; a stronger "image" is a real-valued signal at the centre, not the receiver
IMPULSE_POWER = 16.0  # times the power around it; noise gets there once in five million samples
IMPULSE_SAMPLES = 8  # anything longer is a burst

_LASTING = 16  # groups
_MEAN_I, _MEAN_Q, _VARIANCE, _SQUARE_I, _SQUARE_Q, _PEAK = range(6)
_NOT_FINITE, _DEAD, _CLIPPING, _IMPULSE = 1, 2, 4, 8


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

    def head(self, count: int) -> "Clean":
        groups = -(-count // GROUP)
        return Clean(self.samples[: groups * GROUP], self.flags[:groups])

    @classmethod
    def join(cls, blocks: Iterable["Clean"]) -> "Clean":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))


class Conditioner:
    def __init__(self, full_scale: float | None, blank_impulses: bool) -> None:
        self._clip_level = 0.99 * full_scale if full_scale else np.inf
        self._impulse_power = IMPULSE_POWER if blank_impulses else np.inf
        self._dc = np.zeros(5)  # I, Q, the weight behind them, and their recent errors
        self._moments = np.zeros(3)  # running sums of |x|^2 and of x^2

    @property
    def dc_power(self) -> float:
        return float(self._dc[0] ** 2 + self._dc[1] ** 2)

    def clean(self, raw: Samples) -> Clean:
        """Condition a whole number of groups, which `raw` holds between two stretches of CONTEXT."""
        groups = raw.view(np.float32).reshape(-1, 2 * GROUP)
        stats = _measure(groups)
        flags = _find_unusable(stats)
        dc = _follow_dc(stats, flags, self._dc)
        cleaned = np.empty(len(raw) - 2 * CONTEXT, np.complex64)
        image = _follow_imbalance(stats, flags, self._moments)
        _correct(groups, stats, flags, dc, image, self._clip_level, self._impulse_power, cleaned.view(np.float32))
        return Clean(cleaned, flags[CONTEXT // GROUP : -CONTEXT // GROUP])


@kernel
def _measure(groups: Floats) -> Floats:
    stats = np.empty((len(groups), 6), np.float32)
    powers = np.empty(groups.shape[1] // 2, np.float32)
    share = np.float32(1 / GROUP)
    for group in range(len(groups)):
        values = groups[group]
        mean_i = mean_q = of_i = of_q = cross = np.float32(0)
        for n in range(len(powers)):
            mean_i += values[2 * n]
            mean_q += values[2 * n + 1]
        mean_i, mean_q = mean_i * share, mean_q * share
        for n in range(len(powers)):
            i, q = values[2 * n] - mean_i, values[2 * n + 1] - mean_q
            of_i += i * i
            of_q += q * q
            cross += i * q
            powers[n] = i * i + q * q
        stats[group, _MEAN_I], stats[group, _MEAN_Q] = mean_i, mean_q
        stats[group, _VARIANCE] = (of_i + of_q) * share
        stats[group, _SQUARE_I], stats[group, _SQUARE_Q] = (of_i - of_q) * share, (cross + cross) * share
        stats[group, _PEAK] = largest(powers)
    return stats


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


@kernel
def _follow_dc(stats: Floats, flags: Array, state: Floats) -> Floats:
    """The DC level at each boundary between groups.

    A group counts in inverse proportion to its power, so a burst barely moves the level and leaves no tail.
    An error that persists counts as power too, which holds the level while a carrier sits on the centre.
    """
    edge, keep = CONTEXT // GROUP, 1 - GROUP / DC_MEMORY
    levels = np.empty((len(stats) - 2 * edge + 1, 2), np.float32)
    dc_i, dc_q, total, lasting_i, lasting_q = state[0], state[1], state[2], state[3], state[4]
    # With no history, a rehearsal over the first samples finds where to start.
    for count in (min(len(levels) - 1, DC_MEMORY // GROUP) if total == 0 else 0, len(levels) - 1):
        levels[0, 0], levels[0, 1], settled = dc_i, dc_q, total > 0
        for index in range(count):
            group = index + edge
            error_i, error_q = stats[group, _MEAN_I] - dc_i, stats[group, _MEAN_Q] - dc_q
            if stats[group, _VARIANCE] > 0 and not flags[group]:
                lasting_i += (error_i - lasting_i) / _LASTING
                lasting_q += (error_q - lasting_q) / _LASTING
                lasting = _LASTING**2 * (lasting_i**2 + lasting_q**2) if settled else 0.0
                weight = 1 / (stats[group, _VARIANCE] + error_i**2 + error_q**2 + lasting)
                total = keep * total + weight
                dc_i += error_i * weight / total
                dc_q += error_q * weight / total
            levels[index + 1, 0], levels[index + 1, 1] = dc_i, dc_q
    state[0], state[1], state[2], state[3], state[4] = dc_i, dc_q, total, lasting_i, lasting_q
    return levels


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


@kernel
def _correct(
    groups: Floats,
    stats: Floats,
    flags: Array,
    dc: Floats,
    image: complex,
    clip_level: float,
    impulse_power: float,
    cleaned: Floats,
) -> None:
    edge = CONTEXT // GROUP
    ramp = np.arange(groups.shape[1] // 2).astype(np.float32) / np.float32(GROUP)
    gain_i, gain_q, cross = np.float32(1 - image.real), np.float32(1 + image.real), np.float32(-image.imag)
    for index in range(len(groups) - 2 * edge):
        group = index + edge
        values, out = groups[group], cleaned[2 * GROUP * index : 2 * GROUP * (index + 1)]
        if flags[group]:
            out[:] = 0
            continue
        dc_i, dc_q = dc[index, 0], dc[index, 1]
        slope_i, slope_q = dc[index + 1, 0] - dc_i, dc[index + 1, 1] - dc_q
        for n in range(len(ramp)):
            i, q = values[2 * n] - dc_i - slope_i * ramp[n], values[2 * n + 1] - dc_q - slope_q * ramp[n]
            out[2 * n], out[2 * n + 1] = gain_i * i + cross * q, gain_q * q + cross * i
        peak = stats[group, _PEAK]
        reach = np.sqrt(peak) + max(abs(stats[group, _MEAN_I]), abs(stats[group, _MEAN_Q]))
        if reach >= clip_level and np.abs(values).max() >= clip_level:
            flags[group] |= _CLIPPING
        limit = impulse_power * max(_usual_power(stats, group - 5), _usual_power(stats, group + 2))
        if peak > limit > 0 and _blank(groups, stats, group, limit, out):
            flags[group] |= _IMPULSE


@kernel
def _usual_power(stats: Floats, first: int) -> float:
    """Of four groups, without the highest, which may hold another impulse."""
    a, b = stats[first, _VARIANCE], stats[first + 1, _VARIANCE]
    c, d = stats[first + 2, _VARIANCE], stats[first + 3, _VARIANCE]
    return float(min(a, b) + min(c, d) + min(max(a, b), max(c, d))) / 2.87  # which is their sum on unit noise


@kernel
def _blank(groups: Floats, stats: Floats, group: int, limit: float, out: Floats) -> bool:
    """Zero the samples above `limit`, unless there are enough of them nearby to be a signal."""
    hot = 0
    for near in range(group - 1, group + 2):
        for n in range(GROUP):
            i, q = groups[near, 2 * n] - stats[near, _MEAN_I], groups[near, 2 * n + 1] - stats[near, _MEAN_Q]
            hot += i * i + q * q > limit
    if hot > IMPULSE_SAMPLES:
        return False
    for n in range(GROUP):
        if out[2 * n] ** 2 + out[2 * n + 1] ** 2 > limit / 2:
            out[2 * n] = out[2 * n + 1] = 0
    return True
