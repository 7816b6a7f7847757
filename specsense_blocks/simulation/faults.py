"""The ways in which a real receiver differs from white noise at a known level."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.settings import Settings
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.waveform import white_noise
from specsense_blocks.units import from_db

Decibels = Annotated[float, Meta(ge=-200, le=200)]
_TAPS = 129


class Step(Settings, frozen=True):
    at_s: float
    gain_db: Decibels


class Spur(Settings, frozen=True):
    offset_hz: float
    level_db: Decibels  # against the whole band's noise


class Faults(Settings, frozen=True):
    """Amplitudes are in units of the noise's. The defaults make an ideal receiver."""

    dc_i: float = 0.0
    dc_q: float = 0.0
    dc_drift: float = 0.0  # radius of a circle that the DC level runs around
    dc_turn_s: Annotated[float, Meta(gt=0)] = 1.0  # time for one turn
    ripple_db: Decibels = 0.0  # peak to peak
    edge_loss_db: Decibels = 0.0  # over the outer tenth of the band on each side
    steps: tuple[Step, ...] = ()
    ramp_db: Decibels = 0.0  # over the whole scene
    iq_gain_db: Decibels = 0.0
    iq_phase_deg: float = 0.0
    spurs: tuple[Spur, ...] = ()
    impulses_hz: Annotated[float, Meta(ge=0)] = 0.0  # how many a second
    impulse_db: Decibels = 25.0

    def response_db(self, frequency: Floats) -> Floats:
        """The passband's gain at frequencies given in cycles a sample."""
        edge = np.clip((np.abs(frequency) - 0.4) / 0.1, 0, 1)
        ripple = self.ripple_db / 2 * np.sin(2 * np.pi * 4 * frequency + 1)
        response: Floats = ripple - self.edge_loss_db * np.sin(np.pi / 2 * edge) ** 2
        return response


class Receiver:
    """Applies `Faults` to consecutive blocks of signal plus unit noise."""

    def __init__(self, faults: Faults, rate_hz: float, total: int, rng: Generator) -> None:
        self._faults, self._rate_hz, self._total, self._rng = faults, rate_hz, total, rng
        amplitude = 10 ** (faults.response_db(np.fft.fftfreq(_TAPS)) / 20)
        self._taps = np.fft.fftshift(np.fft.ifft(amplitude)).astype(np.complex64)
        self._history = white_noise(rng, _TAPS - 1)

    @property
    def delay(self) -> int:
        """Samples by which the passband filter delays the input."""
        return _TAPS // 2 if self._faults.ripple_db or self._faults.edge_loss_db else 0

    def receive(self, samples: Samples, start: int) -> Samples:
        faults, count = self._faults, len(samples)
        if self.delay:
            joined = np.concatenate([self._history, samples])
            self._history = joined[count:]
            size = len(joined) + -len(joined) % 4096
            product = np.fft.fft(joined, size) * np.fft.fft(self._taps, size)
            samples = np.fft.ifft(product)[_TAPS - 1 : len(joined)].astype(np.complex64)
        if faults.impulses_hz:
            hits = self._rng.binomial(count, min(1, faults.impulses_hz / self._rate_hz))
            pulses = white_noise(self._rng, hits) * from_db(faults.impulse_db / 2)
            samples[self._rng.integers(count, size=hits)] += pulses
        if faults.steps or faults.ramp_db:
            index = np.arange(start, start + count)
            gain_db = faults.ramp_db * index / self._total
            for step in faults.steps:
                gain_db += step.gain_db * (index >= step.at_s * self._rate_hz)
            samples *= 10 ** (gain_db / 20)
        for spur in faults.spurs:
            samples += from_db(spur.level_db / 2) * oscillator(spur.offset_hz / self._rate_hz, start, count)
        if faults.iq_gain_db or faults.iq_phase_deg:
            skewed = samples * np.complex64(np.exp(1j * np.radians(faults.iq_phase_deg)))
            samples.imag = from_db(faults.iq_gain_db / 2) * skewed.imag
        if faults.dc_drift:
            samples += faults.dc_drift * oscillator(1 / (faults.dc_turn_s * self._rate_hz), start, count)
        samples += np.complex64(complex(faults.dc_i, faults.dc_q))
        return samples
