"""The covariance detector, CM: a reconstruction of equation 4 of the OFDM paper.

Each symbol loses its prefix and is transformed. The statistic is the sum of the off-diagonal magnitudes
of the carriers' sample covariance, over the square root of their number. It grows with the received
power, so it needs the noise level just as ED does.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.dsp import blas, fft
from specsense_blocks.dsp.framing import Framing, Spans
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.dsp.tails import three_moment_log_sf

# A longer FFT is split into groups of neighbouring carriers: the whole matrix of DVB-T would take 500 MB.
MAX_GROUP = 64


class CovarianceDetector(WindowDetector):
    def __init__(self, interval: int, numerology: Numerology) -> None:
        super().__init__(interval, Framing(int(numerology.period), numerology.period))
        self._fft_len = numerology.fft_len
        self._groups = -(-self._fft_len // MAX_GROUP)
        self._size = self._fft_len // self._groups
        self._cumulants = self._groups * _null_cumulants(self._size, self.windows)
        self.level_dof = self._cumulants[0] ** 2 / self._cumulants[1]

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        starts = spans.starts(self.framing.hop) + self.framing.length - self._fft_len
        carriers = fft.of_windows(samples, starts, self._fft_len).view(np.float32)
        # On interleaved I and Q the product is real and symmetric, which halves the work.
        grouped = carriers[:, : 2 * self._groups * self._size].reshape(len(starts), self._groups, -1)
        products = np.empty((len(spans.size), self._groups, 2 * self._size, 2 * self._size), np.float32)
        with blas.single_threaded():
            for product, offset, size in zip(products, spans.offsets(), spans.size, strict=True):
                part = grouped[offset : offset + size].transpose(1, 0, 2)
                np.matmul(part.transpose(0, 2, 1), part, out=product)
        return products

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        total = _off_diagonal_sums(summaries[0]) / (self.windows * self._fft_len)
        entries = self._groups * self._size * (self._size - 1)
        return Verdict(total / np.sqrt(entries), three_moment_log_sf(total, *self._cumulants))


@kernel
def _off_diagonal_sums(products: Floats) -> Floats:
    sums = np.zeros(len(products))
    for interval in range(len(products)):
        for group in range(products.shape[1]):
            for row in range(1, products.shape[2] // 2):
                of_i, of_q = products[interval, group, 2 * row], products[interval, group, 2 * row + 1]
                for column in range(row):
                    real = np.float64(of_i[2 * column] + of_q[2 * column + 1])
                    imag = np.float64(of_q[2 * column] - of_i[2 * column + 1])
                    sums[interval] += 2 * np.sqrt(real * real + imag * imag)
    return sums


def _null_cumulants(size: int, symbols: int) -> Floats:
    """The first three cumulants of the sum of |R_ij| over i != j, on unit noise.

    |R_ij| = a_i a_j r_ij, where a^2 ~ Gamma(symbols) / symbols and r^2 ~ Beta(1, symbols - 1). All are
    independent, except for three r that form a triangle. So each cumulant is a sum over the ways in which
    two or three pairs (i, j) can share indices.
    """
    m, n = float(symbols), float(size)
    a1, a3 = special.poch(m, 0.5) / m**0.5, special.poch(m, 1.5) / m**1.5
    r1, r2, r3 = (special.gamma(1 + k / 2) / special.poch(m, k / 2) for k in (1, 2, 3))
    # The leading term of the triangle's expansion in zonal polynomials.
    triangle = r1**3 + (((r3 - r1 * r2) * m / (m - 1)) ** 3 * (m**2 - 1) if symbols > 1 else 0)
    mean = a1**2 * r1
    same, sharing = r2, a1**2 * r1**2

    def third(moment: float, *pair_moments: float) -> float:
        return float(moment - mean * sum(pair_moments) + 2 * mean**3)

    pairs, triples, quadruples = (special.poch(n - k + 1, k) for k in (2, 3, 4))
    variance = pairs / 2 * (same - mean**2) + triples * (sharing - mean**2)
    skew = (
        pairs / 2 * third(a3**2 * r3, same, same, same)
        + 3 * triples * third(a3 * a1 * r2 * r1, same, sharing, sharing)
        + triples * third(triangle, sharing, sharing, sharing)
        + quadruples * third(a3 * a1**3 * r1**3, sharing, sharing, sharing)  # a star
        + 3 * quadruples * third(a1**2 * r1**3, sharing, sharing, mean**2)  # a path
    )
    return np.array([pairs * mean, 4 * variance, 8 * skew])
