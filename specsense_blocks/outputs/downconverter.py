"""Mixes one signal to the centre, resamples it and filters it, with no delay from input to output."""

import numpy as np
import soxr
from scipy import signal

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.records import Event
from specsense_blocks.simulation.propagation import oscillator

TRANSITION = 0.25  # from the passband's edge to the stopband's, as a share of the passband
_STOPBAND_DB = 60
_STEP = 1 << 18  # samples that are mixed at once
_SHAPED = ("am", "fm", "psk", "ofdm", "chirp", "noise")  # kinds that have no sharp edges to keep
_SKIRT_HZ, _HARMONICS = 50e3, 8  # the most that is added for keying, and the least in symbol rates
_BINS, _RISE, _ADMITTED = 32, 2.0, 0.1


def passband_hz(event: Event) -> float:
    """An event's edges leave out its skirts, and for weak keying much more. A decoder needs its pulses sharp."""
    width_hz = event.freq_upper_hz - event.freq_lower_hz
    keying_hz = _HARMONICS * (event.symbol_rate_hz or 0) * (event.kind != "fsk")
    return max(1.25 * width_hz, min(max(2 * width_hz, keying_hz), width_hz + _SKIRT_HZ) * (event.kind not in _SHAPED))


class Downconverter:
    def __init__(self, event: Event, offset_hz: float, from_hz: float, to_hz: float) -> None:
        self._turn, self._done, self._rate_hz = -offset_hz / from_hz, 0, to_hz
        self._resampler = soxr.ResampleStream(from_hz, to_hz, 2, quality="MQ")
        self._share, self._keyed = passband_hz(event) / to_hz, event.kind not in _SHAPED
        self._taps: Floats | None = None
        self._history: Samples = np.empty(0, np.complex64)

    def convert(self, parts: list[Samples], last: bool) -> Samples:
        steps = [self._resampled(part[at : at + _STEP], False) for part in parts for at in range(0, len(part), _STEP)]
        samples = np.concatenate([*steps, self._resampled(self._history[:0], last)])
        if self._taps is None:
            self._taps = _low_pass(_clear_share(samples, self._share) if self._keyed else self._share)
            self._history = np.zeros(len(self._taps) // 2, np.complex64)
        joined = np.concatenate([self._history, samples, np.zeros(len(self._taps) // 2 * last, np.complex64)])
        count = max(len(joined) - len(self._taps) + 1, 0)
        self._history = joined[count:]
        return signal.oaconvolve(joined, self._taps, "valid").astype(np.complex64) if count else joined[:0]

    def _resampled(self, samples: Samples, last: bool) -> Samples:
        mixed = samples * oscillator(self._turn, self._done, len(samples)) if len(samples) else samples
        self._done += len(samples)
        pairs = np.nan_to_num(mixed.view(np.float32), nan=0, posinf=0, neginf=0).reshape(-1, 2)
        return np.ascontiguousarray(self._resampler.resample_chunk(pairs, last)).view(np.complex64).ravel()


def _clear_share(samples: Samples, least: float) -> float:
    """A wider passband keeps edges sharper. It grows until it meets a neighbour, or admits much noise."""
    frames = samples[: len(samples) // _BINS * _BINS].reshape(-1, _BINS) * np.hanning(_BINS).astype(np.float32)
    spectrum = (np.abs(np.fft.fft(frames)) ** 2).sum(axis=0)
    core = int(least * _BINS / 2) + 1
    own, admitted, lowest = spectrum[np.abs(np.fft.fftfreq(_BINS)) * _BINS <= core].sum(), 0.0, np.full(2, np.inf)
    for reach in range(core + 1, _BINS // 2):
        sides = spectrum[[reach, -reach]]
        admitted, lowest = admitted + sides.sum(), np.minimum(lowest, sides)
        if admitted > _ADMITTED * own or (sides > _RISE * lowest).any():
            break
    else:
        reach = _BINS // 2
    return max(least, 2 * (reach - 1) / _BINS / (1 + 2 * TRANSITION))


def _low_pass(share: float) -> Floats:
    if share * (1 + 2 * TRANSITION) >= 1:  # the resampler's own filter is as tight
        return np.ones(1, np.float32)
    count, beta = signal.kaiserord(_STOPBAND_DB, 2 * TRANSITION * max(share, 1e-3))
    taps: Floats = signal.firwin(count | 1, share * (1 + TRANSITION), window=("kaiser", beta)).astype(np.float32)
    return taps
