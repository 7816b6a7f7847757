"""Measures a known tone or a known noise in a source's samples, for a calibration."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.floor import NEAR_CENTRE
from specsense_blocks.runtime.ends import Output, Place
from specsense_blocks.units import format_hz

_BINS = 1024
_LEAST_FRAMES = 32
_LOBE = 8  # bins on each side of a tone, which hold its window's main lobe and some drift
_FLAT = 0.3  # of the rate on each side of the centre, where a receiver's filter has not begun to fall
_CLEAR = 10.0  # times the noise beside it, and any other signal, by which the tone must stand out
_STEADY = 1.26  # 1 dB, between the stronger and the weaker stretches
_CLIPPED = 1e-4  # of the samples, which lowers a tone or a noise by under 0.01 dB


class Measured(NamedTuple):
    freq_hz: float
    power: float  # of a tone, or of the noise in one hertz


class ReferenceMeter(Output):
    def __init__(self, name: str, full_scale: float | None) -> None:
        self._name, self._full_scale = name, full_scale
        self._spectra: list[np.ndarray] = []  # of each stretch, as power in each bin
        self._held = np.empty(0, np.complex64)
        self._places: set[tuple[float | None, float]] = set()
        self._clipped = 0

    def see(self, chunk: Samples, place: Place) -> None:
        self._places.add((place.freq_hz, place.clock.rate_hz))
        held, size = np.concatenate([self._held, chunk]), _LEAST_FRAMES * _BINS
        stretches, self._held = held[: len(held) // size * size].reshape(-1, size), held[len(held) // size * size :]
        if len(stretches):
            if self._full_scale:
                self._clipped += int(np.count_nonzero(np.abs(stretches.view(np.float32)) >= 0.99 * self._full_scale))
            density = signal.welch(stretches, 1, "blackmanharris", _BINS, detrend=False, return_onesided=False)[1]
            self._spectra += list(np.fft.fftshift(density, axes=1) / _BINS)

    def tone(self) -> Measured:
        """The strongest line, less the noise under it."""
        spectra, offsets, (centre_hz, rate_hz) = self._checked()
        mean = np.where(np.abs(offsets) > _LOBE / _BINS, spectra.mean(axis=0), 0)  # DC is the receiver's own
        peak, noise = int(mean.argmax()), np.median(mean)
        lobe = np.abs(np.arange(_BINS) - peak) <= _LOBE
        powers, freq_hz = (spectra[:, lobe] - noise).sum(axis=1), centre_hz + offsets[peak] * rate_hz
        if not powers.mean() > _CLEAR * noise * lobe.sum() or mean[peak] < _CLEAR * mean[~lobe].max():
            raise InputError(
                f"no tone stands 10 dB above all else in {self._name}: raise it, and tune"
                f" {format_hz(rate_hz / 8, digits=2)} to one side of it"
            )
        if not 2 * _LOBE / _BINS < abs(offsets[peak]) < _FLAT:
            raise InputError(
                f"the tone at {format_hz(freq_hz, digits=7)} is too near the centre or the edge of the band: tune"
                f" {format_hz(rate_hz / 8, digits=2)} to one side of it"
            )
        return Measured(float(freq_hz), self._steady(powers))

    def noise(self) -> Measured:
        """In the flat part of the band. The median leaves out spurs."""
        spectra, offsets, (centre_hz, rate_hz) = self._checked()
        flat = spectra[:, (np.abs(offsets) > NEAR_CENTRE) & (np.abs(offsets) < _FLAT)]
        self._steady(np.median(flat, axis=1))
        return Measured(centre_hz, float(np.median(flat.mean(axis=0))) * _BINS / rate_hz)

    def _checked(self) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
        if not self._spectra:
            raise InputError(f"{self._name} is too short to measure: give it {_LEAST_FRAMES * _BINS} samples or more")
        (centre_hz, rate_hz), *others = self._places
        if centre_hz is None or others:
            raise InputError(f"{self._name} must stay on one known frequency: give --freq, or use a plain recording")
        if self._clipped > _CLIPPED * len(self._spectra) * _LEAST_FRAMES * _BINS:
            raise InputError(f"the receiver clips in {self._name}: weaken the signal with an attenuator")
        return np.array(self._spectra, float), np.fft.fftshift(np.fft.fftfreq(_BINS)), (centre_hz, rate_hz)

    def _steady(self, powers: np.ndarray) -> float:
        low, usual, high = np.quantile(powers, [0.1, 0.5, 0.9])
        if not 0 < high < _STEADY * low:
            raise InputError(f"the level in {self._name} is not steady: leave the source on, and fix the gain")
        return float(usual)
