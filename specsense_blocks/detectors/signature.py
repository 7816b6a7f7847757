"""Our learned detector: a small network on what a signal family leaves behind over a whole interval.

Its inputs ignore gain, phase, timing and carrier offset: the spectrum's shape, the evidence for each of the
family's prefixes, and for its preamble. Each is scaled so that its law on noise is the same at every
interval length and sample rate. One calibration therefore serves all that are long enough for the same cues.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import Detector, IntervalTooShort, Pool, Pooled, Verdict, WindowDetector
from specsense_blocks.detectors.card import Null
from specsense_blocks.detectors.network import Network
from specsense_blocks.detectors.preamble import PreambleDetector
from specsense_blocks.detectors.prefix import PrefixDetector, fits
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import Framing, Spans, energy
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.dsp.tails import table_log_sf

FRAME = 256


class ShapePool(Pool):
    """Each band's share of a frame's power, summed over frames, from the lowest frequency up."""

    framing = Framing(FRAME, FRAME)

    def __init__(self, bands: int) -> None:
        self._bands = bands

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        spectra = fft.of_windows(samples, spans.starts(FRAME), FRAME)
        shares = np.fft.fftshift(_sum_shares(spectra.view(np.float32), spans.size), axes=1)
        banded: Array = shares.reshape(len(shares), self._bands, -1).sum(axis=2)
        return banded


class SignatureFeatures(Pooled):
    """The network's inputs, of shape (intervals, bands + cues)."""

    def __init__(self, interval: int, bands: int, numerologies: Sequence[Numerology], preamble: Samples | None) -> None:
        if interval < FRAME:
            raise IntervalTooShort(FRAME, interval)
        self.interval, self._bands = interval, bands
        self._cues: list[WindowDetector | None] = [
            PrefixDetector(interval, n) if fits(n, interval) else None for n in numerologies
        ]
        if preamble is not None:
            try:
                self._cues.append(PreambleDetector(interval, preamble))
            except IntervalTooShort:
                self._cues.append(None)
        self.pools = [ShapePool(bands), *filter(None, self._cues)]
        self.width = bands + len(self._cues)
        self.cues, self.missing = len(self._cues), self._cues.count(None)  # those that need a longer interval

    def features(self, summaries: Sequence[Array]) -> Floats:
        shares, *cued = summaries
        # A band's power is a Gamma variable, whose cube root is close to normal.
        frames = self.interval // FRAME
        shape = 3 * np.sqrt(frames * FRAME / self._bands) * np.cbrt(shares * self._bands / frames)
        evidence = np.zeros((len(shares), len(self._cues)))
        for column, cue in enumerate(self._cues):
            if cue:
                evidence[:, column] = -cue.judge([cued.pop(0)]).log_p
        return _inputs(shape, evidence)

    def on_noise(self, rng: Generator, rows: int) -> Floats:
        """Draw from the features' law on noise, which is far cheaper than drawing the noise."""
        shape = rng.standard_normal((rows, self._bands), np.float32)
        return _inputs(shape, rng.standard_exponential((rows, self.cues)) * [cue is not None for cue in self._cues])


class SignatureDetector(Detector):
    def __init__(self, features: SignatureFeatures, network: Network, null: Null) -> None:
        network.require(features.width, 1)
        self.interval, self.pools, self.provider = features.interval, features.pools, network.provider
        self._features, self._network = features, network
        self._table = np.array(null.scores), np.array(null.log_p), null.slope

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        scores = self._network(self._features.features(summaries))[:, 0].astype(np.float64)
        return Verdict(scores, table_log_sf(scores, *self._table))


def _inputs(shape: Floats, evidence: Floats) -> Floats:
    return np.hstack([shape - shape.mean(axis=1, keepdims=True), evidence - 1], dtype=np.float32)


@kernel
def _sum_shares(spectra: Floats, sizes: Indices) -> Floats:
    sums = np.zeros((len(sizes), spectra.shape[1] // 2), np.float32)
    frame = 0
    for span in range(len(sizes)):
        total = sums[span]
        for _ in range(sizes[span]):
            values = spectra[frame]
            # Frames count alike, so noise that swells and fades keeps the same law.
            scale = np.float32(1 / (energy(values) + 1e-30))
            for n in range(len(total)):
                total[n] += scale * (values[2 * n] * values[2 * n] + values[2 * n + 1] * values[2 * n + 1])
            frame += 1
    return sums.astype(np.float64)
