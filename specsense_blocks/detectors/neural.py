"""A network that scores single windows, such as SAE-TF or the MLP. Its evidence adds over the interval."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import Verdict, WindowDetector
from specsense_blocks.detectors.card import Contract, Null
from specsense_blocks.detectors.features import WindowFeatures
from specsense_blocks.detectors.network import Network
from specsense_blocks.dsp.framing import Framing, Spans, energies
from specsense_blocks.dsp.tails import gamma_log_sf, table_log_sf


class WindowScorer:
    """Samples to a network's raw scores."""

    def __init__(self, network: Network, contract: Contract) -> None:
        self._network, self._features, self._window = network, WindowFeatures(contract), contract.window
        network.require(self._features.width, len(contract.bank_snr_db) or 1)
        bank_db = np.array(contract.bank_snr_db)
        self._bank_edges = contract.window * (1 + 10 ** ((bank_db[1:] + bank_db[:-1]) / 20))

    def __call__(self, samples: Samples, starts: Indices) -> Floats:
        scores = self._network.score(
            len(starts), lambda first, out: self._features(samples, starts[first : first + len(out)], out)
        )
        if not len(self._bank_edges):
            return scores.ravel()
        energy = energies(samples.view(np.float32), starts, np.full(len(starts), self._window))
        chosen: Floats = scores[np.arange(len(starts)), np.searchsorted(self._bank_edges, energy)]
        return chosen


class NeuralDetector(WindowDetector):
    """Fisher's method: each window's evidence is -ln p, so their sum on noise is a Gamma variable."""

    def __init__(self, interval: int, network: Network, contract: Contract, null: Null) -> None:
        super().__init__(interval, Framing(contract.window, contract.window, contract.margin))
        self._score, self.provider = WindowScorer(network, contract), network.provider
        self._table, self._mean = (np.array(null.scores), np.array(null.log_p), null.slope), null.mean_evidence
        # A filter correlates neighbours, and the calibration's own error adds up over many windows.
        overlap = 2 * null.neighbour_correlation * (1 - 1 / self.windows)
        self._shape = self.windows / (1 + overlap + self.windows / null.trials)
        self.level_dof = null.level_dof * self._shape

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        return -spans.total(table_log_sf(self._score(samples, spans.starts(self.framing.hop)), *self._table))

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        evidence = summaries[0] / (self.windows * self._mean)
        return Verdict(evidence, gamma_log_sf(self._shape, self._shape * evidence))
