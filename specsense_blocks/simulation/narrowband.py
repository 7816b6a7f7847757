"""Single-carrier signals: QPSK, FM, FSK, on-off keying and a plain carrier."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.simulation.waveform import CHUNK, Waveform, symbols

Positive = Annotated[float, Meta(gt=0)]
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


def _keyed(rng: Generator) -> Iterator[Array]:
    """Random levels of -1 and 1 with rounded edges."""
    step = _KEYING_OVERSAMPLING
    edge = np.hanning(step + 1)
    bits = iter(lambda: rng.choice([-1.0, 1.0], CHUNK // step).tolist(), None)
    return _shaped(map(np.array, bits), np.convolve(np.ones(step), edge / edge.sum()), step)


def _frequency_modulated(cycles_per_sample: Iterator[Array]) -> Iterator[Samples]:
    turns = np.zeros(1)
    for frequency in cycles_per_sample:
        turns = turns[-1] % 1 + np.cumsum(frequency)
        yield np.exp(2j * np.pi * turns).astype(np.complex64)


class Qpsk(Waveform, frozen=True, tag="qpsk"):
    """The MLP paper's signal."""

    samples_per_symbol: Annotated[int, Meta(ge=2, le=1000)] = 10
    roll_off: Annotated[float, Meta(gt=0, le=1)] = 0.35
    symbol_rate_hz: Positive | None = None

    @property
    def native_rate_hz(self) -> float | None:
        return self.symbol_rate_hz and self.symbol_rate_hz * self.samples_per_symbol

    @property
    def occupied(self) -> float:
        return (1 + self.roll_off) / self.samples_per_symbol

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        def payload() -> Iterator[Samples]:
            while True:
                yield symbols(rng, "qpsk", max(32, CHUNK // self.samples_per_symbol))

        pulse = root_raised_cosine(self.samples_per_symbol, self.roll_off)
        return _shaped(payload(), pulse, self.samples_per_symbol)


class Fm(Waveform, frozen=True, tag="fm"):
    """A carrier modulated by a few audio tones. The defaults fit a 12.5 kHz channel."""

    deviation_hz: Positive = 2500.0
    audio_hz: Positive = 1500.0

    @property
    def native_rate_hz(self) -> float:
        return 8 * (self.deviation_hz + self.audio_hz)

    @property
    def occupied(self) -> float:
        return (2 * self.deviation_hz + self.audio_hz) / self.native_rate_hz

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        def audio() -> Iterator[Array]:
            tones = rng.uniform(0.2, 1, (3, 1)) * self.audio_hz / self.native_rate_hz
            turns = rng.random((3, 1))
            while True:
                wave = np.sin(2 * np.pi * (turns + tones * np.arange(CHUNK))).mean(0)
                yield wave * self.deviation_hz / self.native_rate_hz
                turns = (turns + tones * CHUNK) % 1

        return _frequency_modulated(audio())


class Fsk(Waveform, frozen=True, tag="fsk"):
    symbol_rate_hz: Positive = 10e3
    index: Annotated[float, Meta(gt=0, le=8)] = 1.0  # the tones' distance, in symbol rates

    @property
    def native_rate_hz(self) -> float:
        return self.symbol_rate_hz * _KEYING_OVERSAMPLING

    @property
    def occupied(self) -> float:
        return (self.index + 0.8) / _KEYING_OVERSAMPLING

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        return _frequency_modulated(level * self.index / 2 / _KEYING_OVERSAMPLING for level in _keyed(rng))


class Ook(Waveform, frozen=True, tag="ook"):
    symbol_rate_hz: Positive = 10e3

    @property
    def native_rate_hz(self) -> float:
        return self.symbol_rate_hz * _KEYING_OVERSAMPLING

    @property
    def occupied(self) -> float:
        return 1.3 / _KEYING_OVERSAMPLING

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        for level in _keyed(rng):
            yield ((1 + level) / np.sqrt(1 + np.mean(level**2))).astype(np.complex64)


class Tone(Waveform, frozen=True, tag="tone"):
    @property
    def occupied(self) -> float:
        return 0.0

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        while True:
            yield np.ones(CHUNK, np.complex64)
