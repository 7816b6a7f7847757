"""The energy detector, ED: equation 2 of the OFDM paper."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.dsp.framing import Framing, Spans, energies
from specsense_blocks.dsp.tails import gamma_log_sf


class EnergyDetector(WindowDetector):
    """Mean power. On noise it is exactly Gamma(n) / n."""

    def __init__(self, interval: int) -> None:
        super().__init__(interval, Framing(length=1, hop=1))
        self.level_dof = interval

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        return energies(samples.view(np.float32), spans.origin + spans.first, spans.size)

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        return Verdict(summaries[0] / self.interval, gamma_log_sf(self.interval, summaries[0]))


def threshold(samples: int, pfa: float) -> float:
    """The mean power that unit noise exceeds with probability `pfa`."""
    return float(special.gammainccinv(samples, pfa)) / samples


def detection_probability(samples: int, pfa: float, snr: ArrayLike) -> Floats:
    """For a white Gaussian signal; `snr` is a power ratio."""
    probability: Floats = special.gammaincc(samples, samples * threshold(samples, pfa) / (1 + np.asarray(snr)))
    return probability
