"""A matched filter for a known preamble, at unknown time, phase, gain and carrier offset."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import Framing, Spans, energy, square
from specsense_blocks.dsp.kernel import copy, kernel, largest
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
        plans, starts = (fft.plan(_FRAME), fft.plan(_FRAME, inverse=True)), spans.starts(self._timings)
        best = _best_matches(*plans, samples.view(np.float32), starts, self._filters.view(np.float32), self._timings)
        peaks: Floats = np.maximum.reduceat(best, spans.offsets())
        return peaks

    def merge(self, earlier: Array, later: Array) -> Array:
        higher: Array = np.maximum(earlier, later)
        return higher

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        tries = self.windows * self._timings * len(_OFFSETS)
        return Verdict(summaries[0], any_of_log_p(-summaries[0], tries))


@kernel
def _best_matches(forward: int, back: int, values: Floats, starts: Indices, filters: Floats, timings: int) -> Floats:
    """Each frame's highest power over its mean power, which makes the match ignore gain and colour."""
    frame, spectrum = np.empty(2 * _FRAME, np.float32), np.empty(2 * _FRAME, np.float32)
    matches, powers = np.empty(2 * _FRAME, np.float32), np.empty(_FRAME, np.float32)
    best = np.zeros(len(starts))
    for index in range(len(starts)):
        copy(values[2 * starts[index] :], frame)
        fft.run(forward, frame, spectrum)
        for offset in range(len(filters)):
            response = filters[offset]
            for n in range(_FRAME):
                frame[2 * n] = spectrum[2 * n] * response[2 * n] - spectrum[2 * n + 1] * response[2 * n + 1]
                frame[2 * n + 1] = spectrum[2 * n] * response[2 * n + 1] + spectrum[2 * n + 1] * response[2 * n]
            fft.run(back, frame, matches)
            square(matches, powers)
            best[index] = max(best[index], largest(powers[:timings]) * _FRAME / (energy(matches) + 1e-30))
    return best
