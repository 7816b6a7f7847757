"""What a network sees of one window. Training and sensing both call this."""

import numpy as np
from scipy import special

from specsense_blocks.arrays import Floats, Indices, Samples
from specsense_blocks.detectors.base import Detector
from specsense_blocks.detectors.card import Contract
from specsense_blocks.detectors.covariance import CovarianceDetector
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.detectors.prefix import PrefixDetector
from specsense_blocks.dsp.framing import cut, energy
from specsense_blocks.dsp.kernel import inner
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.dsp.tails import z_score

CYCLIC_SHAPE = (8, 10)  # lags, cycle frequencies


class WindowFeatures:
    """Turns windows into a float32 array of shape (windows, width)."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        window, self._numerology = contract.window, Numerology(*contract.ofdm or (0, 0))
        self._added: list[Detector] = [
            EnergyDetector(window)
            if name == "ed"
            else {"cp": PrefixDetector, "cm": CovarianceDetector}[name](window, self._numerology)
            for name in contract.added
        ]
        widths = {"energy-zhang": 4, "cyclic": CYCLIC_SHAPE[0] * CYCLIC_SHAPE[1]}
        self.width = widths.get(contract.features, 2 * (window + 2 * contract.margin)) + len(self._added)

    def __call__(self, samples: Samples, starts: Indices, out: Floats | None = None) -> Floats:
        contract, window = self.contract, self.contract.window
        features = np.empty((len(starts), self.width), np.float32) if out is None else out
        if contract.features == "energy-zhang":
            both = [_energy_and_zhang(cut(samples, starts - back, window)) for back in (0, window)]
            return np.concatenate(both, axis=1, out=features)
        if contract.features == "cyclic":
            features[:] = _cyclic_correlations(cut(samples, starts, window), self._numerology)
            return features
        length, unit = window + 2 * contract.margin, contract.features == "iq-unit"
        _split_iq(samples.view(np.float32), starts, contract.margin, length, unit, features)
        for column, detector in enumerate(self._added, 2 * length):
            # As a z-score, every statistic has the scale of the samples beside it.
            features[:, column] = np.clip(z_score(detector.detect(cut(samples, starts, window)).log_p), -5, 20)
        return features


@inner
def _split_iq(values: Floats, starts: Indices, margin: int, length: int, unit_power: bool, features: Floats) -> None:
    """Each row becomes a window's I samples, then its Q samples."""
    for row in range(len(starts)):
        window = values[2 * (starts[row] - margin) :][: 2 * length]
        scale = np.float32(np.sqrt(length / (energy(window) + 1e-30)) if unit_power else 1)
        real, imag = features[row][:length], features[row][length:]
        for n in range(len(real)):
            real[n], imag[n] = window[2 * n] * scale, window[2 * n + 1] * scale


def _energy_and_zhang(windows: Samples) -> Floats:
    """Log energy, and Zhang's Z_C distance of the I and Q values from the noise's distribution."""
    values = np.sort(windows.view(np.float32), axis=1)
    count = values.shape[1]
    cdf = np.clip(special.ndtr(values * np.float32(np.sqrt(2))), 1e-7, 1 - 1e-7)
    expected = (count - 0.5) / (np.arange(1, count + 1, dtype=np.float32) - 0.75) - 1
    zhang = np.sum(np.log((1 / cdf - 1) / expected) ** 2, axis=1)
    level = np.log(np.mean(values**2, axis=1) * 2 + 1e-30) * np.sqrt(count / 2)
    return np.stack([level, np.log(zhang) - 3], axis=1)


def _cyclic_correlations(windows: Samples, numerology: Numerology) -> Floats:
    """Magnitudes of the cyclic autocorrelation near lag 0 and the FFT length; the first is the energy."""
    count, lag_count = windows.shape[1], CYCLIC_SHAPE[0] // 2
    cycles = np.arange(CYCLIC_SHAPE[1]) / numerology.period
    basis = np.exp(-2j * np.pi * np.outer(np.arange(count), cycles)).astype(np.complex64)
    rows = []
    for lag in [*range(lag_count), *range(numerology.fft_len - 1, numerology.fft_len + lag_count - 1)]:
        products = windows[:, : count - lag].conj() * windows[:, lag:] - (lag == 0)
        sums = products @ basis[: count - lag] / np.sqrt(count - lag)
        rows.append(np.abs(sums) - 0.9)
        if lag == 0:
            rows[0][:, 0] = sums[:, 0].real
    return np.hstack(rows, dtype=np.float32)
