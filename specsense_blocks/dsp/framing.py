"""Where windows lie inside intervals, and how to cut them out."""

import math
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.dsp.kernel import copy, inner, kernel


class Framing(NamedTuple):
    """Window k of an interval starts `int(k * hop)` samples into it. It may also read `margin` on each side."""

    length: int
    hop: float
    margin: int = 0

    def windows_in(self, samples: int) -> int:
        return windows_before(samples, self.length, float(self.hop))


@inner
def windows_before(end: int, length: int, hop: float) -> int:
    """How many windows finish within the first `end` samples of an interval."""
    return max(math.ceil((end - length + 1) / hop), 0)


class Spans(NamedTuple):
    """Runs of windows, one run an interval: `size` windows from number `first`.

    `origin` is the interval's start in the sample array, and is negative if it began before the array.
    """

    origin: Indices
    first: Indices
    size: Indices

    def starts(self, hop: float) -> Indices:
        """The start of every window, run after run."""
        return _starts(self.origin, self.first, self.size, float(hop))

    def offsets(self) -> Indices:
        offsets: Indices = self.size.cumsum() - self.size
        return offsets

    def total(self, per_window: Array) -> Floats:
        """Sum a value for each window over each run."""
        return _totals(per_window, self.size)


@kernel
def _totals(values: Floats, sizes: Indices) -> Floats:
    sums, done = np.zeros(len(sizes)), 0
    for span in range(len(sizes)):
        for value in values[done : done + sizes[span]]:
            sums[span] += value
        done += sizes[span]
    return sums


@kernel
def _starts(origin: Indices, first: Indices, size: Indices, hop: float) -> Indices:
    starts, done = np.empty(size.sum(), np.int64), 0
    for span in range(len(size)):
        for number in range(first[span], first[span] + size[span]):
            starts[done] = origin[span] + int(number * hop)
            done += 1
    return starts


def cut(samples: Samples, starts: Indices, length: int) -> Samples:
    """Copy out the (windows, length) array that begins at `starts`."""
    windows = np.empty((len(starts), length), np.complex64)
    _copy_rows(samples.view(np.float32), starts, windows.view(np.float32))
    return windows


@inner
def _copy_rows(values: Floats, starts: Indices, rows: Floats) -> None:
    for index in range(len(starts)):
        copy(values[2 * starts[index] :], rows[index])


@inner
def energy(values: Floats) -> float:
    """The sum of squares, in double precision across stretches and single within."""
    total = 0.0
    for start in range(0, len(values), 2048):
        stretch = values[start : start + 2048]
        part = np.float32(0)
        for n in range(len(stretch)):
            part += stretch[n] * stretch[n]
        total += float(part)
    return total


@kernel
def energies(values: Floats, starts: Indices, lengths: Indices) -> Floats:
    """The energy of each stretch of interleaved I and Q."""
    sums = np.empty(len(starts))
    for index in range(len(starts)):
        sums[index] = energy(values[2 * starts[index] : 2 * (starts[index] + lengths[index])])
    return sums


def power(spectra: Samples) -> Floats:
    """Squared magnitudes, without the square root that `abs` takes."""
    squares = np.empty(spectra.shape, np.float32)
    square(spectra.reshape(-1).view(np.float32), squares.reshape(-1))
    return squares


@inner
def square(values: Floats, squares: Floats) -> None:
    """Fill `squares` with the powers of interleaved I and Q."""
    for n in range(len(squares)):
        squares[n] = values[2 * n] * values[2 * n] + values[2 * n + 1] * values[2 * n + 1]
