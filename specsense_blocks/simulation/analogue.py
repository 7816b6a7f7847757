"""AM, FM, a plain carrier and a band of noise."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.simulation.waveform import CHUNK, Positive, Waveform, frequency_modulated, white_noise

_SYLLABLE = 400  # cycles of the highest audio frequency: 130 ms of speech


def _tones(rng: Generator, highest: float) -> Iterator[Array]:
    """Three tones of up to `highest` cycles a sample, which together reach 1."""
    tones, turns = rng.uniform(0.2, 1, (3, 1)) * highest, rng.random((3, 1))
    while True:
        yield np.sin(2 * np.pi * (turns + tones * np.arange(CHUNK))).mean(0)
        turns = (turns + tones * CHUNK) % 1


def _voice(rng: Generator, highest: float) -> Iterator[Array]:
    """Noise and the harmonics of a pitch, with or without pre-emphasis, in syllables and limited to 1."""
    frequencies = np.fft.rfftfreq(CHUNK) / highest
    shape = (frequencies > 0.03) * (frequencies < 1) / (frequencies + 0.1) ** rng.uniform(-0.7, 1.5)
    while True:
        harmonics = np.cos(np.pi * frequencies / rng.uniform(0.04, 0.2)) ** int(rng.choice([0, 2, 40]))
        audio = np.fft.irfft(white_noise(rng, len(shape)) * shape * harmonics)
        knots = np.linspace(0, CHUNK, 2 + int(CHUNK * highest / _SYLLABLE))
        loudness = np.interp(np.arange(CHUNK), knots, rng.uniform(0.1, 0.8, len(knots)))
        yield np.tanh(audio / (audio.std() + 1e-30) * loudness)


class Fm(Waveform, frozen=True, tag="fm"):
    """A carrier modulated by a few audio tones, or by something like a `voice`. The defaults fit 12.5 kHz."""

    deviation_hz: Positive = 2500.0
    audio_hz: Positive = 1500.0
    voice: bool = False
    pilot_hz: Positive | None = None  # a steady tone with a tenth of the deviation, as for stereo or a squelch

    @property
    def native_rate_hz(self) -> float:
        return 8 * (self.deviation_hz + self.audio_hz)

    @property
    def occupied(self) -> float:
        return (2 * self.deviation_hz + self.audio_hz) / self.native_rate_hz

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        def frequencies() -> Iterator[Array]:
            pilot = 2 * np.pi * (self.pilot_hz or 0) / self.native_rate_hz
            for number, wave in enumerate((_voice if self.voice else _tones)(rng, self.audio_hz / self.native_rate_hz)):
                if pilot:
                    wave = 0.9 * wave + 0.1 * np.sin(pilot * (number * CHUNK + np.arange(CHUNK)))
                yield wave * self.deviation_hz / self.native_rate_hz

        return frequency_modulated(frequencies())


class Am(Waveform, frozen=True, tag="am"):
    """A carrier and two sidebands."""

    audio_hz: Positive = 3000.0
    depth: Annotated[float, Meta(gt=0, le=1)] = 0.9
    voice: bool = True

    @property
    def native_rate_hz(self) -> float:
        return 8 * self.audio_hz

    @property
    def occupied(self) -> float:
        return 1 / 4

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        for wave in (_voice if self.voice else _tones)(rng, 1 / 8):
            yield ((1 + self.depth * wave) / np.sqrt(1 + self.depth**2 * np.mean(wave**2))).astype(np.complex64)


class Tone(Waveform, frozen=True, tag="tone"):
    @property
    def occupied(self) -> float:
        return 0.0

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        while True:
            yield np.ones(CHUNK, np.complex64)


class Noise(Waveform, frozen=True, tag="noise"):
    """As from a jammer. Without a width, it fills the band."""

    width_hz: Positive | None = None

    @property
    def native_rate_hz(self) -> float | None:
        return self.width_hz

    @property
    def occupied(self) -> float:
        return 1.0

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        while True:
            yield white_noise(rng, CHUNK)
