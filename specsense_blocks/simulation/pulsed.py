"""The pulses of remote controls and sensors, chirps, and radar."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.simulation.waveform import CHUNK, Positive, Waveform, frequency_modulated, unit_power

_STEP = 16  # samples in the shortest pulse
_SWEEP_OVERSAMPLING = 2
Symbols = Annotated[float, Meta(ge=0, le=1000)]


class Pwm(Waveform, frozen=True, tag="pwm"):
    """One word again and again, keyed on and off. Lengths are in symbols, and a symbol is the shortest pulse."""

    symbol_rate_hz: Positive = 2500.0
    # A bit chooses the width of a pulse, the gap after it, or the half of the bit in which it lies.
    coding: Literal["width", "position", "manchester"] = "width"
    ratio: Annotated[float, Meta(ge=1.2, le=16)] = (
        3.0  # of a long pulse; or of a short gap, and a long one is twice that
    )
    bits: Annotated[int, Meta(ge=1, le=1024)] = 24
    sync: Symbols = 1.0  # the pulse before each word,
    gap: Symbols = 10.0  # and the silence after that

    @property
    def native_rate_hz(self) -> float:
        return self.symbol_rate_hz * _STEP

    @property
    def occupied(self) -> float:
        return 2 / _STEP

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        ratio = self.ratio
        # The lengths for a 0 and a 1: on, off and on again.
        codes: dict[str, list[tuple[float, float, float]]] = {
            "width": [(1, ratio, 0), (ratio, 1, 0)],
            "position": [(1, ratio, 0), (1, 2 * ratio, 0)],
            "manchester": [(1, 1, 0), (0, 1, 1)],
        }
        lengths = np.array(
            [(self.sync, self.gap, 0), *(codes[self.coding][n] for n in rng.integers(2, size=self.bits))]
        )
        word = np.repeat(np.tile([1.0, 0.0, 1.0], len(lengths)), np.round(lengths.ravel() * _STEP).astype(int))
        return itertools.repeat(np.tile(unit_power(word), 1 + CHUNK // len(word)))


class Chirp(Waveform, frozen=True, tag="chirp"):
    """A carrier that sweeps `width_hz` in `sweep_s`, again and again."""

    width_hz: Positive = 125e3
    sweep_s: Positive = 1.024e-3
    # `lora` starts each sweep at a random frequency, and wraps it round.
    shape: Literal["up", "down", "triangle", "lora"] = "up"

    @property
    def native_rate_hz(self) -> float:
        return _SWEEP_OVERSAMPLING * self.width_hz

    @property
    def occupied(self) -> float:
        return 1 / _SWEEP_OVERSAMPLING

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        def frequencies() -> Iterator[Array]:
            starts = rng.random(1009) * (self.shape == "lora")
            for first in itertools.count(0, CHUNK):
                sweeps, done = np.divmod((first + np.arange(CHUNK)) / (self.sweep_s * self.native_rate_hz), 1)
                falling = (self.shape == "down") | (self.shape == "triangle") & (sweeps % 2 == 1)
                place = (done + starts[sweeps.astype(int) % len(starts)]) % 1 - 0.5
                yield np.where(falling, -place, place) / _SWEEP_OVERSAMPLING

        return frequency_modulated(frequencies())


class Radar(Waveform, frozen=True, tag="radar"):
    """A train of pulses, each of which may sweep `chirp_hz`."""

    pulse_s: Positive = 20e-6
    period_s: Positive = 1e-3
    chirp_hz: Annotated[float, Meta(ge=0)] = 0.0

    def __post_init__(self) -> None:
        if self.pulse_s >= self.period_s:
            raise ValueError("a radar's pulse must be shorter than its period")

    @property
    def native_rate_hz(self) -> float:
        return _STEP / self.pulse_s + 2 * self.chirp_hz

    @property
    def occupied(self) -> float:
        return (2 / self.pulse_s + self.chirp_hz) / self.native_rate_hz

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        for first in itertools.count(0, CHUNK):
            since = (first + np.arange(CHUNK)) / self.native_rate_hz % self.period_s
            on, samples = since < self.pulse_s, np.zeros(CHUNK, np.complex64)
            turns = self.chirp_hz / self.pulse_s / 2 * (since[on] - self.pulse_s / 2) ** 2
            samples[on] = np.sqrt(self.period_s / self.pulse_s) * np.exp(2j * np.pi * turns)
            yield samples
