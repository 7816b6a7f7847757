"""A matched filter for a known preamble, at unknown time, phase, gain and carrier offset."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import Framing, Spans, cut
from specsense_blocks.dsp.kernel import kernel, largest
from specsense_blocks.dsp.tails import any_of_log_p

_FRAME = 1024
_OFFSETS = (-1.0, 0.0, 1.0)  # in cycles over the preamble: +-90 kHz for Wi-Fi


class PreambleDetector(WindowDetector):
    """The best match in the interval, as a power over the mean of its frame."""

    def __init__(self, interval: int, preamble: Samples) -> None:
        self._timings = _FRAME - len(preamble) + 1
        super().__init__(interval, Framing(_FRAME, self._timings))
        ramps = np.exp(2j * np.pi * np.outer(_OFFSETS, np.arange(len(preamble))) / len(preamble))
        filters = np.fft.fft(ramps * preamble / np.linalg.norm(preamble), _FRAME).conj()
        self._filters = filters.astype(np.complex64)

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        spectra = fft.transform(cut(samples, spans.starts(self._timings), _FRAME))
        matches, best = fft.empty(*spectra.shape), np.zeros(len(spectra))
        for response in self._filters:
            np.multiply(spectra, response, out=matches)
            _raise_to_peak(fft.transform(matches, inverse=True).view(np.float32), self._timings, best)
        peaks: Floats = np.maximum.reduceat(best, spans.offsets())
        return peaks

    def merge(self, earlier: Array, later: Array) -> Array:
        higher: Array = np.maximum(earlier, later)
        return higher

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        tries = self.windows * self._timings * len(_OFFSETS)
        return Verdict(summaries[0], any_of_log_p(-summaries[0], tries))


@kernel
def _raise_to_peak(matches: Floats, timings: int, best: Floats) -> None:
    """Keep each row's highest power over its mean power, which makes the match ignore gain and colour."""
    powers = np.empty(matches.shape[1] // 2, np.float32)
    for row in range(len(matches)):
        values = matches[row]
        total = np.float32(1e-30)
        for n in range(len(powers)):
            powers[n] = values[2 * n] * values[2 * n] + values[2 * n + 1] * values[2 * n + 1]
            total += powers[n]
        best[row] = max(best[row], largest(powers[:timings]) * len(powers) / total)
