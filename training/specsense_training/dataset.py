"""Examples turned into a network's inputs, by the same feature code that sensing uses."""

from typing import Protocol

import msgspec
import numpy as np
from numpy.random import Generator

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.card import Contract
from specsense_blocks.detectors.features import WindowFeatures
from specsense_blocks.detectors.registry import signature_features
from specsense_blocks.detectors.signature import FRAME, SignatureFeatures
from specsense_blocks.profiles import find_profile
from specsense_training.examples import Data, Examples, SimulatedExamples, Source

_SAMPLES_AT_ONCE = 1 << 19


class Dataset(Protocol):
    width: int

    def draw(self, rng: Generator, rows: int, busy: bool) -> Floats:
        """Features of shape (rows, width)."""


def labelled(dataset: Dataset, rng: Generator, rows: int) -> tuple[Floats, Floats]:
    """Features and labels, busy and idle in turn."""
    features = np.empty((rows, dataset.width), np.float32)
    features[0::2] = dataset.draw(rng, (rows + 1) // 2, True)[rng.permutation((rows + 1) // 2)]
    features[1::2] = dataset.draw(rng, rows // 2, False)
    return features, np.resize(np.array([1, 0], np.float32), rows)


class WindowDataset:
    def __init__(self, contract: Contract, examples: Examples) -> None:
        self._contract, self._examples, self._features = contract, examples, WindowFeatures(contract)
        self.width = self._features.width

    def draw(self, rng: Generator, rows: int, busy: bool) -> Floats:
        window, margin = self._contract.window, self._contract.margin
        step = max(1, _SAMPLES_AT_ONCE // (window + 2 * margin))
        parts = []
        for done in range(0, rows, step):
            batch = self._examples.draw(rng, min(step, rows - done), window, margin, busy)
            parts.append(self._features(batch.ravel(), np.arange(margin, batch.size, batch.shape[1])))
        return np.concatenate(parts)


class SignatureDataset:
    """Intervals of 1, 2 and 4 times the contract's window.

    The recipe's SNRs hold for the shortest. They fall by 1.5 dB each time that the length doubles, which
    keeps the signal as hard to hear.
    """

    def __init__(self, contract: Contract, data: Data) -> None:
        self._contract, self._data = contract, data
        self.width = signature_features(contract, contract.window, self.rate_hz(data.sources[0])).width

    def rate_hz(self, source: Source) -> float:
        received_hz = source.rate_hz or source.signal.native_rate_hz or 1.0
        return find_profile(self._contract.profile).listening_rate_hz(received_hz)

    def by_missing_cues(self) -> list[SignatureFeatures]:
        """The features of ever shorter intervals: with every cue, without one, and so on."""
        rate_hz = max(map(self.rate_hz, self._data.sources))
        numerologies = find_profile(self._contract.profile).numerologies(rate_hz)
        lengths = [FRAME, 1 << 15, *(max(FRAME, n.fft_len + int(n.period)) for n in numerologies)]
        found = {
            features.missing: features for features in (signature_features(self._contract, n, rate_hz) for n in lengths)
        }
        return [found[missing] for missing in range(len(found))]

    def draw(self, rng: Generator, rows: int, busy: bool) -> Floats:
        """Idle examples get the same lengths as busy ones, or a missing cue would give the label away."""
        parts: list[Floats] = []
        while (left := rows - sum(map(len, parts))) > 0:
            doublings, source = int(rng.integers(3)), self._data.sources[rng.integers(len(self._data.sources))]
            length, (low, high) = self._contract.window << doublings, np.array(self._data.snr_db) - 1.5 * doublings
            features, count = (
                signature_features(self._contract, length, self.rate_hz(source)),
                min(left, 1 + _SAMPLES_AT_ONCE // length),
            )
            if busy:
                data = msgspec.structs.replace(self._data, sources=(source,), snr_db=(low, high))
                parts.append(
                    features.features(features.summaries(SimulatedExamples(data).draw(rng, count, length, 0, True)))
                )
            else:
                parts.append(features.on_noise(rng, count))
        return np.concatenate(parts)[rng.permutation(rows)]
