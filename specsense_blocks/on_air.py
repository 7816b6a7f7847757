"""When a signal was on within a busy interval, so that occupancy does not depend on the interval's length.

The whitened channel's power is kept in slices. Each is noise, a Gamma variable of mean 1, or noise and signal, of mean
1 + s. The likeliest sequence of the two states is found by Viterbi's algorithm, with a price on each change of state.
"""

import math
from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Mask, Samples
from specsense_blocks.detectors.base import Pool
from specsense_blocks.dsp.framing import Framing, Spans, energy
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.records import Decision

_SLICE = 16  # samples, at least; a channel's filter smears an edge over about this many
_MAX_SLICES = 1024
_FEWEST_SLICES = 4  # a shorter interval is taken as it is
# The values of s that are tried. With the first, whatever is 2.7 dB above the noise is on, however strong the rest.
_SNRS = (3.0, 1.0, 0.4, 0.15)
_SKIRT = 3  # slices of the shortest length, over which a strong signal's smeared edge may stay above the noise
_LEFT_OVER = 4.0  # standard deviations, and
_WANDER = 0.05  # a share of the noise, above which the time between bursts holds another signal


class Envelope(Pool):
    """A summary is the energy in each slice of the interval. The last slice takes what is left over."""

    framing = Framing(length=1, hop=1)

    def __init__(self, interval: int) -> None:
        self.interval = interval
        self._length = _SLICE * max(math.isqrt(interval) // (2 * _SLICE), -(-interval // (_SLICE * _MAX_SLICES)))
        self._slices = interval // self._length

    @property
    def useful(self) -> bool:
        return self._slices >= _FEWEST_SLICES

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        energies = np.zeros((len(spans.size), self._slices), np.float32)
        _add_slices(samples.view(np.float32), *spans, self._length, energies)
        return energies

    def time(self, decisions: Sequence[Decision], energies: Floats) -> None:
        """Set `on_air` in those busy decisions, one for each row, whose signal was not on throughout."""
        edges = np.append(self._length * np.arange(self._slices), self.interval)
        runs = _runs(np.divide(energies, np.diff(edges), dtype=np.float32), self._length)
        runs[:, 1:] = edges[runs[:, 1:]] * (decisions[0].sample_count / self.interval) + 0.5
        found: dict[int, list[tuple[int, int]]] = {}
        for row, start, stop in runs.tolist():
            found.setdefault(row, []).append((start, stop))
        for row, stretches in found.items():
            decisions[row].on_air = tuple(stretches)


@inner
def _add_slices(values: Floats, origins: Indices, firsts: Indices, sizes: Indices, length: int, sums: Floats) -> None:
    for span in range(len(sizes)):
        at, end, last = firsts[span], firsts[span] + sizes[span], sums.shape[1] - 1
        index = min(at // length, last)
        while at < end:
            stop = end if index == last else min((index + 1) * length, end)
            sums[span, index] = energy(values[2 * (origins[span] + at) : 2 * (origins[span] + stop)])
            at, index = stop, index + 1


@kernel
def _runs(powers: Floats, length: int) -> Indices:
    """(row, first slice, stop) for each run of slices that are on, in the rows where not all are."""
    rows, slices = powers.shape
    runs, count = np.empty((rows * (slices + 1) // 2 + 1, 3), np.int64), 0
    on, changed = np.empty(slices, np.bool_), np.empty((slices, 2), np.bool_)
    for row in range(rows):
        if _separate(powers[row], length, on, changed):
            first = 0
            for n in range(1, slices + 1):
                if n == slices or on[n] != on[first]:
                    if on[first]:
                        start, stop = _trimmed(powers[row], first, n, max(_SKIRT * _SLICE // length, 1))
                        runs[count, 0], runs[count, 1], runs[count, 2] = row, start, stop
                        count += 1
                    first = n
    return runs[:count]


@inner
def _separate(powers: Floats, length: int, on: Mask, changed: Mask) -> bool:
    """Mark the slices that are `on`. False if they cannot be told from the rest: the whole interval then counts."""
    # Noise has a chance to look like a change at every slice, so the price grows with their number.
    price, mean = 1 + np.log(len(powers)), max(powers.sum() / len(powers), 1)
    snr, best = 0.0, length * len(powers) * (mean - 1 - np.log(mean))  # the evidence for a signal throughout
    if mean > 1 + _SNRS[0]:
        snr, best = _SNRS[0], np.inf
    for index in range(len(_SNRS) + 1):
        tried = _SNRS[index] if index < len(_SNRS) else mean - 1  # which suits a signal that is on for most of it
        if not max(mean - 1, _SNRS[-1]) <= tried <= _SNRS[0]:
            continue
        score = _viterbi(powers, length, tried, price, on, changed)
        if score > best:
            snr, best = tried, score
    evidence = _viterbi(powers, length, snr, price, on, changed)
    off, between = 0, 0.0
    for n in range(len(powers)):
        off, between = off + (not on[n]), between + (powers[n] - 1) * (not on[n])
    if snr == 0 or off % len(powers) == 0 or evidence < price * (on[0] | on[-1]):
        return False
    return bool(between / off < _WANDER + _LEFT_OVER / np.sqrt(off * length))


@inner
def _viterbi(powers: Floats, length: int, snr: float, price: float, on: Mask, changed: Mask) -> float:
    """Returns the log-likelihood of the best sequence over that of noise alone, less the price of its changes."""
    slope, cost = length * snr / (1 + snr), length * np.log1p(snr)
    score = lead = 0.0  # of the best sequence that ends off, and how far that which ends on is ahead
    for n in range(len(powers)):
        changed[n, 0], changed[n, 1] = lead > price, lead < -price
        score += max(lead - price, 0)
        lead = min(max(lead, -price), price) + slope * powers[n] - cost
    state = lead > 0
    for n in range(len(powers) - 1, -1, -1):
        on[n] = state
        state ^= changed[n, int(state)]
    return score + max(lead, 0)


@inner
def _trimmed(powers: Floats, first: int, stop: int, skirt: int) -> tuple[int, int]:
    """A strong signal's edges are where it has half of its power, as the filter's smearing leaves those in place."""
    total = squares = 0.0
    for power in powers[first:stop]:
        total, squares = total + power, squares + power * power
    half, start, end = squares / total / 2, first, stop
    if half > 1 + _SNRS[0]:
        while first > 0 and start < min(first + skirt, end - 1) and powers[start] < half:
            start += 1
        while stop < len(powers) and end > max(stop - skirt, start + 1) and powers[end - 1] < half:
            end -= 1
    return start, end
