"""The ways in which a real receiver differs from white noise at a known level."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.settings import Settings
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.waveform import Positive, white_noise
from specsense_blocks.units import from_db

Decibels = Annotated[float, Meta(ge=-200, le=200)]
MAX_LINES = 200  # of a comb, around the centre
_TAPS = 129
_GAIN_STEP = 32  # samples between changes of automatic gain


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
    filter_impulses: bool = False  # they come from the antenna, and so ring in the filters
    comb_hz: Positive | None = None  # the spacing of lines from a power supply
    comb_db: Decibels = -25.0  # each line, against the whole band's noise
    linewidth_hz: Annotated[float, Meta(ge=0)] = 0.0  # of the oscillator, whose phase walks at random
    intercept_db: Decibels | None = None  # the third-order intercept, above the noise
    bandwidth_hz: Positive | None = None  # of a channel filter,
    stopband_db: Decibels = 60.0  # and how far under its passband the noise outside lies
    agc_db: Decibels | None = None  # automatic gain holds the power at most this far above the noise
    attack_s: Positive = 0.001
    release_s: Positive = 0.02
    transient_db: Decibels = 0.0  # the gain's error at the start,
    transient_s: Positive = 0.002  # and the time in which that falls to 1/e
    clip_db: Decibels | None = None  # full scale, above the noise's amplitude
    quantum: Positive | None = None  # the converter's step; above 2, the noise is under one bit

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
        if faults.bandwidth_hz:
            offsets, share = np.arange(_TAPS) - _TAPS // 2, min(faults.bandwidth_hz / rate_hz, 1)
            channel = share * np.sinc(share * offsets) * np.blackman(_TAPS)
            self._taps = np.convolve(self._taps, channel, "same").astype(np.complex64)
        self._history = white_noise(rng, _TAPS - 1)
        self._phase = self._gain_db = 0.0

    @property
    def delay(self) -> int:
        """Samples by which the passband filter delays the input."""
        faults = self._faults
        return _TAPS // 2 if faults.ripple_db or faults.edge_loss_db or faults.bandwidth_hz else 0

    def receive(self, samples: Samples, start: int) -> Samples:
        """In the order of a receiver's stages. `start` is the number of the first sample."""
        if not len(samples):
            return samples
        samples = self._filtered(self._mixed(samples, start))
        return self._converted(self._amplified(samples, start), start)

    def _mixed(self, samples: Samples, start: int) -> Samples:
        faults, count = self._faults, len(samples)
        if faults.filter_impulses:
            self._add_impulses(samples)
        if faults.intercept_db is not None:
            # A soft limiter with the cubic term of that intercept, which unlike a bare cubic never turns over.
            samples = samples / np.sqrt(1 + 2 * np.abs(samples) ** 2 / np.float32(from_db(faults.intercept_db)))
        if faults.linewidth_hz:
            steps = self._rng.normal(0, np.sqrt(2 * np.pi * faults.linewidth_hz / self._rate_hz), count)
            phases = self._phase + np.cumsum(steps)
            samples, self._phase = samples * np.exp(1j * phases).astype(np.complex64), phases[-1]
        if faults.comb_hz:
            # Squared phases keep the lines from adding up to a pulse. They start a third of a spacing off DC.
            spacing, amplitude = faults.comb_hz / self._rate_hz, np.float32(from_db(faults.comb_db / 2))
            for line in range(-min(int(0.5 / spacing), MAX_LINES // 2), min(int(0.5 / spacing), MAX_LINES // 2)):
                samples += (
                    amplitude * np.complex64(np.exp(1j * line**2)) * oscillator((line + 1 / 3) * spacing, start, count)
                )
        return samples

    def _filtered(self, samples: Samples) -> Samples:
        faults, count = self._faults, len(samples)
        if self.delay:
            joined = np.concatenate([self._history, samples])
            self._history = joined[count:]
            size = len(joined) + -len(joined) % 4096
            product = np.fft.fft(joined, size) * np.fft.fft(self._taps, size)
            samples = np.fft.ifft(product)[_TAPS - 1 : len(joined)].astype(np.complex64)
        if faults.bandwidth_hz:
            samples += white_noise(self._rng, count) * np.float32(from_db(-faults.stopband_db / 2))
        if not faults.filter_impulses:
            self._add_impulses(samples)
        return samples

    def _add_impulses(self, samples: Samples) -> None:
        if self._faults.impulses_hz:
            hits = self._rng.binomial(len(samples), min(1, self._faults.impulses_hz / self._rate_hz))
            pulses = white_noise(self._rng, hits) * from_db(self._faults.impulse_db / 2)
            samples[self._rng.integers(len(samples), size=hits)] += pulses

    def _amplified(self, samples: Samples, start: int) -> Samples:
        faults, count = self._faults, len(samples)
        if faults.agc_db is not None:
            powers = np.add.reduceat(np.abs(samples) ** 2, np.arange(0, count, _GAIN_STEP)) / _GAIN_STEP
            gains_db = np.minimum(faults.agc_db - 10 * np.log10(powers + 1e-30), 0).tolist()
            attack, release = (
                -np.expm1(-_GAIN_STEP / (s * self._rate_hz)) for s in (faults.attack_s, faults.release_s)
            )
            for group, wanted_db in enumerate(gains_db):
                self._gain_db += (wanted_db - self._gain_db) * (attack if wanted_db < self._gain_db else release)
                gains_db[group] = self._gain_db
            samples *= 10 ** (np.repeat(gains_db, _GAIN_STEP)[:count] / 20)
        if faults.transient_db:
            seconds = np.arange(start, start + count) / self._rate_hz
            samples *= 10 ** (faults.transient_db * np.exp(-seconds / faults.transient_s) / 20)
        if faults.steps or faults.ramp_db:
            index = np.arange(start, start + count)
            gain_db = faults.ramp_db * index / self._total
            for step in faults.steps:
                gain_db += step.gain_db * (index >= step.at_s * self._rate_hz)
            samples *= 10 ** (gain_db / 20)
        return samples

    def _converted(self, samples: Samples, start: int) -> Samples:
        faults, count = self._faults, len(samples)
        for spur in faults.spurs:
            samples += from_db(spur.level_db / 2) * oscillator(spur.offset_hz / self._rate_hz, start, count)
        if faults.iq_gain_db or faults.iq_phase_deg:
            skewed = samples * np.complex64(np.exp(1j * np.radians(faults.iq_phase_deg)))
            samples.imag = from_db(faults.iq_gain_db / 2) * skewed.imag
        if faults.dc_drift:
            samples += faults.dc_drift * oscillator(1 / (faults.dc_turn_s * self._rate_hz), start, count)
        samples += np.complex64(complex(faults.dc_i, faults.dc_q))
        values = samples.view(np.float32)
        if faults.quantum:
            values[:] = np.round(values / faults.quantum) * faults.quantum
        if faults.clip_db is not None:
            values.clip(-from_db(faults.clip_db / 2), from_db(faults.clip_db / 2), out=values)
        return samples
