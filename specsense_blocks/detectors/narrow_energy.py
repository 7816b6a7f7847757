"""The MLP paper's baseline: energy after the MLP's own low-pass filter."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.dsp import blas
from specsense_blocks.dsp.framing import Framing, Spans, cut
from specsense_blocks.dsp.tails import three_moment_log_sf

WINDOW, TAPS, BANDWIDTH = 111, 201, 0.135


def low_pass_matrix(window: int, taps: int, bandwidth: float) -> Floats:
    """The (window + taps - 1, window) matrix that filters a window with its margins to unit noise power."""
    response = np.sinc(bandwidth * (np.arange(taps) - taps // 2)) * np.hamming(taps)
    response /= np.linalg.norm(response)
    return np.stack([np.pad(response, (n, window - 1 - n)) for n in range(window)], axis=1).astype(np.float32)


class NarrowEnergyDetector(WindowDetector):
    def __init__(self, interval: int) -> None:
        super().__init__(interval, Framing(WINDOW, WINDOW, TAPS // 2))
        self._filter = low_pass_matrix(WINDOW, TAPS, BANDWIDTH).astype(np.complex64)
        # Cumulants are sums of powers of the covariance's eigenvalues; past a few windows they grow evenly.
        measured = min(self.windows, 6)
        matrix = low_pass_matrix(measured * WINDOW, TAPS, BANDWIDTH)
        eigenvalues = np.linalg.eigvalsh(matrix.T @ matrix)
        cumulants = [np.sum(eigenvalues), np.sum(eigenvalues**2), 2 * np.sum(eigenvalues**3)]
        self._cumulants = np.array(cumulants, float) * self.windows / measured
        self.level_dof = self._cumulants[0] ** 2 / self._cumulants[1]

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        with blas.single_threaded():
            filtered = cut(samples, spans.starts(WINDOW) - TAPS // 2, len(self._filter)) @ self._filter
        return spans.total(np.sum(np.abs(filtered) ** 2, axis=1))

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        return Verdict(summaries[0] / self._cumulants[0], three_moment_log_sf(summaries[0], *self._cumulants))
