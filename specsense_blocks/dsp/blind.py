"""Finds OFDM of unknown numerology by its prefix.

Echoes, pilots and preambles also give peaks in the plain autocorrelation, often higher ones. Only a prefix
makes the correlation come and go once a symbol, for just as long as the symbol exceeds the lag.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp import buffers, fft
from specsense_blocks.dsp.framing import power
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.dsp.smoothing import boxcar, quantile

MIN_CARRIERS = 12
MAX_FFT_LEN = 32768
# Noise passes this in about one search in a million: some 40 lags, 1,000 periods and 50 timings.
THRESHOLD = 28.0
_SPACINGS_HZ = (1e3, 1e6 / 896, 1e6 / 224, 15e3, 30e3, 60e3, 120e3, 78125.0, 312.5e3)
_PREFIX_SHARES = (1 / 36, 0.27)  # of the FFT length
_LEAST_SWING = 0.55  # of the power; FM and FSK are steadier than even single-carrier FDMA
_MOST_SWING = 1.1  # what swings more is peaky; so are symbols of a few pilots, but their prefix is very plain
_LEAST_FILL = 0.1  # of its band, by equivalent bandwidth. Noise-like spectra fill half, and keyed carriers far less.
_GLIMPSE = 512  # samples at the signal's own rate
_CELLS = 96  # in one FFT length


class Found(NamedTuple):
    fft_len: float  # in the caller's samples
    period: float
    score: float  # -ln p of this one hypothesis

    @property
    def numerology(self) -> Numerology:
        return Numerology(round(self.fft_len), self.period - round(self.fft_len))


Map = Callable[[Callable[[float], Found], Iterable[float]], Iterable[Found]]


def find_ofdm(
    samples: Samples,
    rate_hz: float,
    band: tuple[float, float] = (-0.5, 0.5),
    only: float | None = None,
    each: Map = map,
) -> Found | None:
    """Search within `band`, in cycles a sample; `only` tries just that FFT length. `each` goes through the lags."""
    if (band[1] - band[0]) * (1 << (len(samples) - 1).bit_length()) < 8 * MIN_CARRIERS:
        return None
    # Most narrow signals are FM or FSK, which a glimpse of the middle shows.
    glimpse = 1 << round(np.log2(_GLIMPSE / (band[1] - band[0])))
    if 4096 <= glimpse <= len(samples) / 4 and _narrowed(samples[len(samples) // 2 :][:glimpse], band) is None:
        return None
    if (narrowed := _narrowed(samples, band)) is None:
        return None
    inside, size, step = narrowed
    flat = _flattened(inside)
    signal = _levelled(_transform(flat, size // step, inverse=True)[: len(samples) // step])
    spectrum = functools.cache(lambda: _transform(signal, size // step))
    shortest, longest = MIN_CARRIERS * size / len(inside), min(len(samples) / 3.5, MAX_FFT_LEN)
    lags = [only] if only else _candidate_lags(flat, size, step, rate_hz, shortest, longest)
    found = each(functools.partial(_try_lag, signal, spectrum), [n / step for n in lags if shortest <= n <= longest])
    for best in sorted((one for one in found if one.score > THRESHOLD), key=lambda one: -one.score)[:3]:
        if only:  # it has passed the tests below before
            return Found(best.fft_len * step, best.period * step, best.score)
        # An OFDM symbol matches itself at one lag only. Keyed carriers also repeat, but at the lags around.
        aside = max(3 * size / step / len(inside), (best.period - best.fft_len) / 3)
        # What is periodic, such as a comb or a repeated word, also matches itself further on.
        offsets = (-aside, aside, best.period, best.fft_len)
        rivals = (_try_lag(signal, spectrum, round(best.fft_len + by), best).score for by in offsets)
        # A lag that was picked from the autocorrelation is the best of very many, and pays for that.
        usual = any(abs(best.fft_len * step - lag) < 0.01 for lag in _usual_lags(rate_hz))
        # Once a keyed carrier is flattened, its edges are left, and they match each other by rule and not by chance.
        needed = THRESHOLD * (4 if _swing(signal) > _MOST_SWING else 1) + (not usual) * np.log(MAX_FFT_LEN)
        if best.score > needed and max(rivals) < best.score / 3:
            return Found(best.fft_len * step, best.period * step, best.score)
    return None


def _narrowed(samples: Samples, band: tuple[float, float]) -> tuple[Samples, int, int] | None:
    """The band's part of a spectrum, the spectrum's size and the decimation. None if it cannot be OFDM."""
    size = 1 << (len(samples) - 1).bit_length()
    lower, upper = (round(size * (edge + 0.5)) for edge in band)
    step = 1 << int(np.log2(size / (upper - lower)))
    inside = np.fft.fftshift(_transform(samples, size))[lower:upper]
    lines = power(inside).astype(float)
    if upper - lower < size and lines.sum() ** 2 < _LEAST_FILL * len(lines) * (lines @ lines):
        return None
    swing = _swing(_transform(inside, size // step, inverse=True)[: len(samples) // step])
    return (inside, size, step) if swing > _LEAST_SWING else None


def _swing(signal: Samples) -> float:
    """The power's standard deviation over its mean, which is 1 for noise and for OFDM.

    It is taken within stretches, because a steady signal that comes and goes would swing otherwise.
    """
    count = min(max(len(signal) // 128, 1), 64)
    stretches = power(signal[: len(signal) // count * count]).astype(float).reshape(count, -1)
    return float(np.sqrt(stretches.var(axis=1).sum() / (np.sum(stretches.mean(axis=1) ** 2) + 1e-300)))


def _transform(values: Array, size: int, inverse: bool = False) -> Samples:
    padded = buffers.empty((1, size), np.complex64)
    padded[0, : len(values)], padded[0, len(values) :] = values, 0
    row: Samples = fft.transform(padded, inverse)[0]
    return row


def _flattened(spectrum: Samples) -> Samples:
    """Even out colour and cut down lines: both correlate at every lag."""
    powers = power(spectrum).astype(float)
    powers /= powers.mean() + 1e-300
    coarse = boxcar(powers, max(32, len(powers) // 64))
    divisor = np.maximum(np.maximum(coarse, powers / 8), 1e-3 * quantile(coarse[::16], 0.8) + 1e-30)
    flat: Samples = spectrum / np.abs(spectrum).max(initial=1e-30) / np.sqrt(divisor).astype(np.float32)
    return flat


def _levelled(signal: Samples) -> Samples:
    """Strong stretches are turned down, so that no one burst decides."""
    local = boxcar(power(signal).astype(float), 64)
    levelled: Samples = signal / np.sqrt(np.maximum(local, local.mean()) + 1e-30).astype(np.float32)
    return levelled


def _usual_lags(rate_hz: float) -> list[float]:
    """The usual FFT sizes, and the standards' carrier spacings at this rate."""
    sizes = [base * 2.0**exponent for base in (8, 12) for exponent in range(13)]
    return sizes + [round(rate_hz / spacing, 2) for spacing in _SPACINGS_HZ]


def _candidate_lags(
    flat: Samples, size: int, step: int, rate_hz: float, shortest: float, longest: float
) -> list[float]:
    """The usual lags, and the autocorrelation's peaks."""
    lags = _usual_lags(rate_hz)
    stride = max(1, step // 16)  # a narrow signal's peaks are broad
    lagged = _transform(power(flat), size // stride, inverse=True)
    correlation = power(lagged[: int(longest / stride) + 2]).astype(float)
    correlation[: int(shortest / stride)] = 0
    guard = int(shortest / MIN_CARRIERS / stride) + 1
    for _ in range(4):
        peak = int(correlation[:-1].argmax())
        if correlation[peak] > 0 and all(abs(peak - lag / stride) > 0.6 * guard for lag in lags):
            lags.append(peak * stride)
        correlation[max(0, peak - guard) : peak + guard + 1] = 0
    return sorted(set(lags))


def _try_lag(signal: Samples, spectrum: Callable[[], Samples], lag: float, like: Found | None = None) -> Found:
    """The best period for a lag; or, to compare with `like`, any pulse at its period."""
    whole = int(lag)
    later = signal[whole:]
    if lag - whole > 0.01:
        advanced = _ramp(len(spectrum()), lag - whole)
        advanced *= spectrum()
        later = fft.transform(advanced[None], inverse=True)[0, whole : len(signal)]
    cell = max(1, whole // _CELLS)
    products = _products(signal.view(np.float32), later.view(np.float32), cell)
    cyclic = _cyclic_spectrum(products - products.mean())
    # The products' own variance, at the cycle frequencies that matter.
    near = max(16, min(int(len(cyclic) * 12 * cell / lag), len(cyclic) // 2))
    beside = np.concatenate([cyclic[1 : near : 1 + near // 512], cyclic[-near :: 1 + near // 512]])
    variance = quantile(beside, 0.5) / np.log(2) + 1e-30
    period = like.period / cell if like else _best_period(cyclic, variance, lag / cell)
    prefix, variance = period - (like.fft_len if like else lag) / cell, variance / len(products)
    score, pulse = _prefix_score(products, products, period, prefix, variance)
    if score > THRESHOLD and not like:  # only then is it worth looking at the power in the prefix
        powers = _products(signal.view(np.float32), signal[: len(later)].view(np.float32), cell)
        score, pulse = _prefix_score(products, powers, period, prefix, variance)
    return Found(lag, period * cell, score if pulse or like else 0)


def _cyclic_spectrum(products: Samples) -> Floats:
    """The power spectrum, padded to twice the length. Its odd bins are a second transform, which stays in the cache."""
    size = 1 << (len(products) - 1).bit_length()
    cyclic = buffers.empty((size, 2), np.float32)
    cyclic[:, 0] = power(_transform(products, size))
    products *= _half_bin(size)[: len(products)]
    cyclic[:, 1] = power(_transform(products, size))
    return cyclic.ravel()


@functools.cache
def _half_bin(size: int) -> Samples:
    return _ramp(size, -0.5) * np.float32(size)


def _ramp(size: int, advance: float) -> Samples:
    """What advances a spectrum's samples, and scales its inverse. An outer product saves most of the exponentials."""
    fine, turn = min(size, 256), 2j * np.pi * advance / size
    parts = np.exp(turn * np.arange(0, size, fine)) / size, np.exp(turn * np.arange(fine))
    ramp: Samples = np.outer(*(part.astype(np.complex64) for part in parts)).ravel()
    return ramp


@kernel
def _products(early: Floats, late: Floats, cell: int) -> Samples:
    """conj(early) * late, summed in cells."""
    count = len(late) // 2
    parts = np.empty(2 * count, np.float32)
    for n in range(count):
        parts[2 * n] = early[2 * n] * late[2 * n] + early[2 * n + 1] * late[2 * n + 1]
        parts[2 * n + 1] = early[2 * n] * late[2 * n + 1] - early[2 * n + 1] * late[2 * n]
    products = parts.view(np.complex64)
    for index in range(count // cell if cell > 1 else 0):
        total = np.complex64(0)
        for n in range(index * cell, (index + 1) * cell):
            total += products[n]
        products[index] = total
    return products[: count // cell]


@kernel
def _best_period(cyclic: Floats, variance: float, lag: float) -> float:
    """The period whose harmonics stand highest. A shorter prefix has more of them."""
    size, best, best_period = len(cyclic), -np.inf, lag * 1.25
    frequency = size / (lag * (1 + _PREFIX_SHARES[1]))
    highest = size / (lag + max(lag * _PREFIX_SHARES[0], 0.9))
    while frequency < highest:
        period = size / frequency
        count = max(1, min(int(0.7 * period / (period - lag)), int(period / 2) - 1))
        total = 0.0
        for harmonic in range(1, count + 1):
            index = int(harmonic * frequency + 0.5)
            total += cyclic[index] + cyclic[size - index] - 2 * variance
        if total / np.sqrt(count) > best:
            best, best_period = total / np.sqrt(count), period
        frequency += min(0.5 / count, frequency / 500)
    return best_period


@kernel
def _prefix_score(
    products: Samples, powers: Samples, period: float, prefix: float, variance: float
) -> tuple[float, bool]:
    """Fold over the period, and score the best prefix-long stretch. Also, whether the fold is one such pulse."""
    slots = max(4, min(int(period), int(6 * period / prefix)))
    sums, counts, energies = np.zeros(slots, np.complex128), np.zeros(slots), np.zeros(slots)
    phase = 0.0
    for n in range(len(products)):
        slot, phase = int(phase), phase + slots / period
        phase -= slots * (phase >= slots)
        sums[slot] += products[n]
        counts[slot] += 1
        energies[slot] += powers[n].real
    mean, width = sums.sum() / counts.sum(), max(1, round(prefix / period * slots))
    best, inside, outside, louder = 0.0, 0j, 0j, 0.0
    for first in range(slots):
        at = (first + np.arange(width)) % slots
        total, count = sums[at].sum(), counts[at].sum()
        score = abs(total - mean * count) ** 2 / (variance * count * (1 - count / counts.sum()) + 1e-30)
        if score > best:
            best, inside, outside = score, total / count, (sums.sum() - total) / (counts.sum() - count)
            louder = energies[at].sum() / count - (energies.sum() - energies[at].sum()) / (counts.sum() - count)
    everything = (np.abs(sums - mean * counts) ** 2 / (variance * np.maximum(counts, 1))).sum() - slots
    # A prefix is no louder than the rest of its symbol. The edges of keyed pulses, bits and chips are.
    # A symbol of a few pilots may be, but then its prefix is plainly a copy.
    exact = abs(inside) > 0.8 * (louder + energies.sum() / counts.sum())
    return best, best > 0.4 * everything and abs(outside) < 0.5 * abs(inside) and (louder < 0.5 * abs(inside) or exact)
