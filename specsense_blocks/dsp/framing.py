"""Where windows lie inside intervals, and how to cut them out."""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.kernel import kernel


class Framing(NamedTuple):
    """Window k of an interval starts `int(k * hop)` samples into it. It may also read `margin` on each side."""

    length: int
    hop: float
    margin: int = 0

    def windows_in(self, samples: int) -> int:
        return int(self.windows_before(np.array(samples)))

    def windows_before(self, end: Indices) -> Indices:
        """How many windows finish within the first `end` samples of an interval."""
        return np.maximum(np.ceil((end - self.length + 1) / self.hop), 0).astype(np.int64)


class Spans(NamedTuple):
    """Runs of windows, one run an interval: `size` windows from number `first`.

    `origin` is the interval's start in the sample array, and is negative if it began before the array.
    """

    origin: Indices
    first: Indices
    size: Indices

    def starts(self, hop: float) -> Indices:
        """The start of every window, run after run."""
        number = np.arange(self.size.sum()) + np.repeat(self.first - self.offsets(), self.size)
        starts: Indices = np.repeat(self.origin, self.size) + (number * hop).astype(np.int64)
        return starts

    def offsets(self) -> Indices:
        return np.cumsum(self.size) - self.size

    def total(self, per_window: Array) -> Floats:
        """Sum a value for each window over each run. No run is empty."""
        sums: Floats = np.add.reduceat(per_window, self.offsets(), dtype=np.float64)
        return sums


def cut(samples: Samples, starts: Indices, length: int) -> Samples:
    """Copy out the (windows, length) array that begins at `starts`, ready for an FFT."""
    windows = fft.empty(len(starts), length)
    _copy_rows(samples.view(np.float32), starts, windows.view(np.float32))
    return windows


@kernel
def _copy_rows(values: Floats, starts: Indices, rows: Floats) -> None:
    for index in range(len(starts)):
        source, row = values[2 * starts[index] :], rows[index]
        for n in range(len(row)):
            row[n] = source[n]


@kernel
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
    _square(spectra.reshape(-1).view(np.float32), squares.reshape(-1))
    return squares


@kernel
def _square(values: Floats, squares: Floats) -> None:
    for n in range(len(squares)):
        squares[n] = values[2 * n] * values[2 * n] + values[2 * n + 1] * values[2 * n + 1]
