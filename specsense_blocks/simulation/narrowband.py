"""Single-carrier digital signals: PSK, FSK and on-off keying."""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.simulation.waveform import CHUNK, Modulation, Positive, Waveform, frequency_modulated, symbols

_KEYING_OVERSAMPLING = 16


def root_raised_cosine(samples_per_symbol: int, roll_off: float, span: int = 8) -> Floats:
    """The pulse over `span` symbols on each side, scaled so that unit symbols give unit power."""
    # The nudge steps around the formula's removable singularities.
    t = np.arange(-span * samples_per_symbol, span * samples_per_symbol + 1) / samples_per_symbol + 1e-7
    top = np.sin(np.pi * t * (1 - roll_off)) + 4 * roll_off * t * np.cos(np.pi * t * (1 + roll_off))
    pulse = top / (np.pi * t * (1 - (4 * roll_off * t) ** 2))
    scaled: Floats = pulse * np.sqrt(samples_per_symbol / np.sum(pulse**2))
    return scaled


def _shaped(values: Iterator[Array], pulse: Floats, step: int) -> Iterator[Array]:
    """Pulse-shape a stream of symbols; the first sample is at a pulse's peak."""
    pulse = np.pad(pulse, (-(len(pulse) // 2) % step, 0))
    phases = np.pad(pulse, (0, -len(pulse) % step)).reshape(-1, step)[::-1].astype(np.float32)
    history = next(values)[: len(phases) - 1]
    for fresh in values:
        joined = np.concatenate([history, fresh])
        history = joined[len(fresh) :]
        windows = np.lib.stride_tricks.sliding_window_view(joined, len(phases))
        yield (np.ascontiguousarray(windows) @ phases).ravel()


def _levels(rng: Generator, count: int, levels: int = 2, word: int | None = None, zeros: float = 0) -> Iterator[Array]:
    """Random levels from -1 to 1, at least `count` at a time. `word` and `zeros` are as for `Fsk`."""
    while True:
        drawn = rng.choice(np.linspace(-1, 1, levels), word or count)
        if zeros:  # whole bytes, as in the unused fields of a packet
            drawn[(rng.random(len(drawn)) < zeros).repeat(8)[: len(drawn)]] = -1 / (levels - 1)
        yield from itertools.repeat(np.tile(drawn, 1 + count // word)) if word else [drawn]


def _rounded(step: int, edge: Floats | None = None) -> Floats:
    """A symbol of `step` samples whose edges are smoothed by a window; by default, over a whole symbol."""
    edge = np.hanning(step + 1) if edge is None else edge
    return np.convolve(np.ones(step), edge / edge.sum())


class Qpsk(Waveform, frozen=True, tag="qpsk"):
    """By default the MLP paper's signal."""

    samples_per_symbol: Annotated[int, Meta(ge=2, le=1000)] = 10
    roll_off: Annotated[float, Meta(gt=0, le=1)] = 0.35
    symbol_rate_hz: Positive | None = None
    modulation: Modulation = "qpsk"

    @property
    def native_rate_hz(self) -> float | None:
        return self.symbol_rate_hz and self.symbol_rate_hz * self.samples_per_symbol

    @property
    def occupied(self) -> float:
        return (1 + self.roll_off) / self.samples_per_symbol

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        def payload() -> Iterator[Samples]:
            while True:
                yield symbols(rng, self.modulation, max(32, CHUNK // self.samples_per_symbol))

        pulse = root_raised_cosine(self.samples_per_symbol, self.roll_off)
        return _shaped(payload(), pulse, self.samples_per_symbol)


class Fsk(Waveform, frozen=True, tag="fsk"):
    symbol_rate_hz: Positive = 10e3
    index: Annotated[float, Meta(gt=0, le=64)] = 1.0  # the outer tones' distance, in symbol rates
    tones: Literal[2, 4] = 2
    bt: Annotated[float, Meta(ge=0.2, le=8)] | None = None  # of a Gaussian filter, which makes it GFSK
    roll_off: Annotated[float, Meta(gt=0, le=1)] | None = None  # of a root-raised-cosine filter, as DMR has
    manchester: bool = False
    preamble: Annotated[int, Meta(ge=0, le=256)] = 0  # symbols that alternate
    word: Annotated[int, Meta(ge=8, le=10_000)] | None = None  # symbols after which the data repeat
    zeros: Annotated[float, Meta(ge=0, le=0.9)] = 0.0  # the share of the data that is empty

    def __post_init__(self) -> None:
        if self.bt and self.roll_off:
            raise ValueError("bt and roll_off each choose the filter: keep one")

    @property
    def _step(self) -> int:
        return _KEYING_OVERSAMPLING * math.ceil(self.index / 8)

    @property
    def native_rate_hz(self) -> float:
        return self.symbol_rate_hz * self._step

    @property
    def occupied(self) -> float:
        return (self.index + 0.8) / self._step

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        step = self._step
        pulse = root_raised_cosine(step, self.roll_off) if self.roll_off else _rounded(step)
        if self.bt:
            deviation = step * np.sqrt(np.log(2)) / (2 * np.pi * self.bt)
            pulse = _rounded(step, np.exp(-0.5 * (np.arange(-2 * step, 2 * step + 1) / deviation) ** 2))

        def payload() -> Iterator[Array]:
            levels = _levels(rng, CHUNK // step, self.tones, self.word, self.zeros)
            if self.manchester:
                levels = (np.stack([bits, -bits], axis=1).ravel() for bits in levels)
            yield next(levels)  # it fills the filter
            yield np.concatenate([(-1.0) ** np.arange(self.preamble), next(levels)])
            yield from levels

        return frequency_modulated(level * self.index / 2 / step for level in _shaped(payload(), pulse, step))


class Ook(Waveform, frozen=True, tag="ook"):
    symbol_rate_hz: Positive = 10e3

    @property
    def native_rate_hz(self) -> float:
        return self.symbol_rate_hz * _KEYING_OVERSAMPLING

    @property
    def occupied(self) -> float:
        return 1.3 / _KEYING_OVERSAMPLING

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        step = _KEYING_OVERSAMPLING
        for level in _shaped(_levels(rng, CHUNK // step), _rounded(step), step):
            yield ((1 + level) / np.sqrt(1 + np.mean(level**2))).astype(np.complex64)
