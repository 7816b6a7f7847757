"""Each fast statistic against its formula, written out slowly."""

import numpy as np
import pytest
from support import noise

from specsense_blocks.detectors.covariance import CovarianceDetector
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.detectors.prefix import PrefixDetector
from specsense_blocks.dsp.ofdm import Numerology

CASES = [(64, 8, 144), (64, 16, 1000), (16, 4, 333), (48, 6, 500)]


def test_energy():
    y = noise(3, 5000)
    expected = [sum(abs(complex(value)) ** 2 for value in row) / len(row) for row in y]
    assert EnergyDetector(5000).detect(y).statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("coherent", [False, True])
@pytest.mark.parametrize(("nd", "nc", "length"), CASES)
def test_prefix(nd, nc, length, coherent):
    y, period = noise(length).astype(complex), nd + nc
    symbols = (length - nd) // period
    r = [
        np.mean([y[k * period + i].conjugate() * y[k * period + i + nd] for k in range(symbols)]) for i in range(period)
    ]
    total = sum(abs(value) ** 2 for value in r)
    sums = [sum(r[(t + i) % period] for i in range(nc)) for t in range(period)]
    expected = max(total / (total - abs(w.real if coherent else w) ** 2 / nc) for w in sums)
    assert PrefixDetector(length, Numerology(nd, nc), coherent).detect(y).statistic[0] == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(("nd", "nc", "length"), CASES)
def test_covariance(nd, nc, length):
    y, period = noise(length), nd + nc
    carriers = [np.fft.fft(y[k * period + nc : (k + 1) * period], norm="ortho") for k in range(length // period)]
    covariance = np.mean([np.outer(symbol, symbol.conj()) for symbol in carriers], axis=0)
    expected = np.abs(covariance * (1 - np.eye(nd))).sum() / np.sqrt(nd**2 - nd)
    assert CovarianceDetector(length, Numerology(nd, nc)).detect(y).statistic[0] == pytest.approx(expected, rel=1e-4)
