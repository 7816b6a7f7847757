"""The cyclic-prefix detector, CP: a reconstruction after Axell and Larsson (2011).

R[i] is the mean of conj(y[n]) y[n + fft_len], folded over the symbol period, W(t) the circular sum of one
prefix's worth of it, and E the sum of |R|^2. The statistic is max over t of E / (E - |W(t)|^2 / cp_len).
"""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import Detector, IntervalTooShort, Verdict, WindowDetector
from specsense_blocks.detectors.prefix_null import prefix_null, prefix_shares
from specsense_blocks.dsp.framing import Framing, Spans
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.dsp.tails import any_of_log_p, table_log_sf

# A prefix longer than this is folded in cells of several samples. That costs under 0.1 dB.
MAX_CELLS_PER_PREFIX = 16
MAX_CELLS = 320


class PrefixDetector(WindowDetector):
    """CP for one numerology. `coherent` takes the real part of W, as the papers do: an offset defeats it."""

    hears_floor = False

    def __init__(self, interval: int, numerology: Numerology, coherent: bool = False) -> None:
        self._lag, self._coherent = numerology.fft_len, coherent
        self._cell = int(np.ceil(max(numerology.cp_len / MAX_CELLS_PER_PREFIX, numerology.period / MAX_CELLS)))
        self._cells = int(numerology.period) // self._cell
        self._width = max(1, round(numerology.cp_len / self._cell))
        super().__init__(interval, Framing(self._cells * self._cell + self._lag, numerology.period))
        self._null = prefix_null(self._cells, self._width, self.windows, self._cell, coherent)

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        folded = np.empty((len(spans.size), self._cells), np.complex128)
        starts = spans.starts(self.framing.hop)
        _fold(samples.view(np.float32), starts, spans.size, self._lag, self._cell, folded)
        return folded

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        share = np.minimum(prefix_shares(summaries[0], self._width, self._coherent).max(axis=1), 1 - 1e-9)
        return Verdict(1 / (1 - share), table_log_sf(-np.log1p(-share), *self._null))


class AnyPrefixDetector(Detector):
    """CP for a family with several numerologies: the best of those that fit the interval."""

    hears_floor = False

    def __init__(self, interval: int, numerologies: Sequence[Numerology], coherent: bool = False) -> None:
        self.interval = interval
        self._members = [PrefixDetector(interval, n, coherent) for n in numerologies if fits(n, interval)]
        self.pools = self._members
        if not self._members:
            raise IntervalTooShort(min(n.fft_len + int(n.period) for n in numerologies), interval)

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        verdicts = np.array([member.judge([part]) for member, part in zip(self._members, summaries, strict=True)])
        statistic, log_p = verdicts[verdicts[:, 1].argmin(axis=0), :, np.arange(verdicts.shape[2])].T
        return Verdict(statistic, any_of_log_p(log_p, len(self._members)))


def fits(numerology: Numerology, interval: int) -> bool:
    return interval >= numerology.fft_len + int(numerology.period)


@kernel
def _fold(values: Floats, starts: Indices, sizes: Indices, lag: int, cell: int, folded: Array) -> None:
    width = folded.shape[1] * cell
    real, imag = np.empty(width, np.float32), np.empty(width, np.float32)
    window = 0
    for span in range(len(sizes)):
        real[:] = 0
        imag[:] = 0
        for _ in range(sizes[span]):
            early, late = values[2 * starts[window] :], values[2 * (starts[window] + lag) :]
            for n in range(width):
                real[n] += early[2 * n] * late[2 * n] + early[2 * n + 1] * late[2 * n + 1]
                imag[n] += early[2 * n] * late[2 * n + 1] - early[2 * n + 1] * late[2 * n]
            window += 1
        for index in range(folded.shape[1]):
            total = 0j
            for n in range(index * cell, (index + 1) * cell):
                total += complex(real[n], imag[n])
            folded[span, index] = total
