"""What every simulated signal has in common."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.settings import Settings

Modulation = Literal["bpsk", "qpsk", "8psk", "16qam", "64qam"]
Positive = Annotated[float, Meta(gt=0)]
CHUNK = 1 << 15


class Waveform(Settings, frozen=True, tag_field="kind"):
    """An endless baseband signal of unit mean power."""

    @property
    def native_rate_hz(self) -> float | None:
        """The rate of `chunks`; None for a signal that is defined in samples."""
        return None

    @property
    def occupied(self) -> float:
        """Bandwidth as a share of the native rate."""
        raise NotImplementedError

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        """Consecutive pieces of the signal, starting on a symbol or frame boundary."""
        raise NotImplementedError


class Reader:
    """Hands out a stream of chunks in pieces of any size."""

    def __init__(self, chunks: Iterator[Samples]) -> None:
        self._chunks = chunks
        self._rest: Samples = np.empty(0, np.complex64)

    def take(self, count: int) -> Samples:
        parts, have = [self._rest], len(self._rest)
        while have < count:
            parts.append(next(self._chunks))
            have += len(parts[-1])
        joined = np.concatenate(parts) if len(parts) > 1 else self._rest
        self._rest = joined[count:]
        return joined[:count]


def white_noise(rng: Generator, *shape: int) -> Samples:
    """Circular Gaussian noise of unit power."""
    parts = rng.standard_normal((*shape[:-1], 2 * shape[-1]), np.float32)
    parts *= np.float32(np.sqrt(0.5))
    return parts.view(np.complex64)


def symbols(rng: Generator, modulation: Modulation, *shape: int) -> Samples:
    """Random constellation points of unit mean power."""
    if modulation == "8psk":
        return unit_power(np.exp(0.25j * np.pi * np.arange(8)))[rng.integers(8, size=shape)]
    side = {"bpsk": 2, "qpsk": 2, "16qam": 4, "64qam": 8}[modulation]
    levels = np.arange(1 - side, side, 2)
    points: Array = levels if modulation == "bpsk" else (levels[:, None] + 1j * levels).ravel()
    return unit_power(points)[rng.integers(len(points), size=shape)]


def frequency_modulated(cycles_per_sample: Iterator[Array]) -> Iterator[Samples]:
    turns = np.zeros(1)
    for frequency in cycles_per_sample:
        turns = turns[-1] % 1 + np.cumsum(frequency)
        yield np.exp(2j * np.pi * turns).astype(np.complex64)


def unit_power(signal: Array) -> Samples:
    scaled: Array = signal / np.sqrt(np.mean(np.abs(signal) ** 2))
    return scaled.astype(np.complex64)
