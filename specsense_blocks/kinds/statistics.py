"""The small statistics that a signal's features are made of. Each fills `out`, and returns the rest of it."""

from typing import Any

import numpy as np

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import square
from specsense_blocks.dsp.kernel import inner, kernel

BINS = 14  # of a histogram
LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)
TINY: Any = np.float32(1e-12)  # single precision keeps the loops that use it so
_STRETCH = 16  # the fewest bins against which a line is judged


@kernel
def put(value: float, out: Floats) -> Floats:
    out[0] = value
    return out[1:]


@inner
def dot(a: Floats, b: Floats) -> float:
    """Over the length of `b`."""
    total = np.float32(0)
    for n in range(len(b)):
        total += a[n] * b[n]
    return float(total)


@inner
def total(values: Floats) -> float:
    summed = np.float32(0)
    for n in range(len(values)):
        summed += values[n]
    return float(summed)


@kernel
def smoothed(values: Floats, width: int) -> Floats:
    """The running mean of an odd number of values, with zeros beyond the ends."""
    means, share = np.zeros(len(values), np.float32), np.float32(1 / width)
    for shift in range(-(width // 2), width // 2 + 1):
        source, target = values[max(shift, 0) :], means[max(-shift, 0) :]
        for n in range(min(len(source), len(target))):
            target[n] += share * source[n]
    return means


@kernel
def centred(values: Floats, weights: Floats) -> tuple[Floats, float]:
    """With a weighted mean of 0 and a weighted variance of 1, and the standard deviation that they had."""
    weight = total(weights) + TINY
    result, mean, variance = np.empty(len(values), np.float32), np.float32(dot(values, weights) / weight), np.float32(0)
    for n in range(len(values)):
        result[n] = values[n] - mean
        variance += weights[n] * result[n] * result[n]
    deviation = np.sqrt(variance / weight) + 1e-6
    for n in range(len(values)):
        result[n] *= np.float32(1 / deviation)
    return result, float(deviation)


@kernel
def roots(powers: Floats) -> Floats:
    result = np.empty(len(powers), np.float32)
    for n in range(len(powers)):
        result[n] = np.sqrt(powers[n])
    return result


@kernel
def product(a: Floats, b: Floats) -> Floats:
    result = np.empty(len(b), np.float32)
    for n in range(len(b)):
        result[n] = a[n] * b[n]
    return result


@kernel
def histogram(values: Floats, weights: Floats, low: float, high: float, stride: int, out: Floats) -> Floats:
    """The roots of the shares, whose errors are alike in full and in empty bins. The outer bins take what is beyond."""
    scale, counts = np.float32(BINS / (high - low)), out[:BINS]
    for n in range(0, len(values), stride):
        counts[np.uint32(min(max((values[n] - np.float32(low)) * scale, np.float32(0)), np.float32(BINS - 1)))] += (
            weights[n]
        )
    everything = total(counts) + TINY
    for n in range(BINS):
        counts[n] = np.sqrt(counts[n] / everything)
    return out[BINS:]


@kernel
def autocorrelation(values: Floats, out: Floats) -> Floats:
    """At each of LAGS."""
    power = dot(values, values) + TINY
    for lag in LAGS:
        out = put(dot(values, values[lag:]) / power, out)
    return out


@inner
def steady_for(correlation: Floats) -> int:
    """An odd width that smoothing may have, from an `autocorrelation`. The noise is gone from it by the lag of 3."""
    width = 1
    for index in range(3, len(LAGS) - 2):
        if correlation[2] < 0.05 or correlation[index] < 0.6 * correlation[2]:
            break
        width = LAGS[index] // 2 | 1
    return width


@kernel
def spectrum_of(handle: int, size: int, samples: Samples) -> Samples:
    padded, spectrum = np.zeros(size, np.complex64), np.empty(size, np.complex64)
    for n in range(len(samples)):
        padded[n] = samples[n]
    fft.run(handle, padded.view(np.float32), spectrum.view(np.float32))
    return spectrum


@kernel
def powers_of(samples: Samples) -> Floats:
    powers = np.empty(len(samples), np.float32)
    square(samples.view(np.float32), powers)
    return powers


@kernel
def real_spectra(handle: int, size: int, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The one-sided power spectra of two real signals, from one transform."""
    both = np.empty(len(a), np.complex64)
    for n in range(len(a)):
        both[n] = complex(a[n], b[n])
    spectrum = spectrum_of(handle, size, both)
    of_a, of_b = np.zeros(size // 2, np.float32), np.zeros(size // 2, np.float32)
    for n in range(1, size // 2):
        x, y = spectrum[n], spectrum[size - n]
        of_a[n] = (x.real + y.real) * (x.real + y.real) + (x.imag - y.imag) * (x.imag - y.imag)
        of_b[n] = (x.real - y.real) * (x.real - y.real) + (x.imag + y.imag) * (x.imag + y.imag)
    return of_a, of_b


@inner
def peak(powers: Floats) -> int:
    """Non-negative floats sort as their bits do, and integer maxima vectorise."""
    bits, top = powers.view(np.int32), np.int32(0)
    for n in range(len(bits)):
        top = max(top, bits[n])
    for n in range(len(bits)):
        if bits[n] == top:
            return n
    return 0


@inner
def between_bins(powers: Floats, at: int) -> float:
    """Where a line really is. Without a window, its amplitude is shared between two bins by nearness."""
    before, after = powers[at - 1], powers[(at + 1) % len(powers)]
    side = np.sqrt(max(before, after))
    return float(at + (1 if after > before else -1) * side / (side + np.sqrt(powers[at]) + TINY))


@inner
def prominence(powers: Floats, at: int) -> float:
    """How many times a bin stands above the higher of its two sides."""
    reach = max(_STRETCH, at // 8)
    below, above = powers[max(at - reach, 1) : max(at - 1, 1)], powers[at + 2 : at + 1 + reach]
    return float(powers[at] / (max(total(below) / max(len(below), 1), total(above) / max(len(above), 1)) + TINY))


@inner
def _plainest_line(powers: Floats) -> tuple[int, float]:
    """The bin with the greatest `prominence`, and that. One in each quarter of an octave or so is tried."""
    first, best, at = 4, 0.0, 1
    while first < len(powers) - 2:
        stop = min(first + max(_STRETCH // 2, first // 5), len(powers) - 2)
        candidate = first + peak(powers[first:stop])
        height = prominence(powers, candidate)
        if height > best:
            best, at = height, candidate
        first = stop
    return at, best


@kernel
def line(powers: Floats, out: Floats) -> tuple[Floats, int, float]:
    """The plainest line of a one-sided spectrum: its prominence, its share of the power and its frequency.

    Also returns its bin and its prominence.
    """
    at, height = _plainest_line(powers)
    out = put(np.sqrt(total(powers[at - 1 : at + 2]) / (total(powers) + TINY)), put(np.log(height + 1), out))
    return put(np.log(at / len(powers)), out), at, height


@kernel
def two_lines(powers: Floats, out: Floats) -> Floats:
    """The shares of the two highest lines, which are then gone from `powers`, and their distance."""
    everything, places = total(powers) + TINY, 0
    for sign in (1, -1):
        at, share = peak(powers), 0.0
        for n in range(at - 2, at + 3):
            share, powers[n % len(powers)] = share + powers[n % len(powers)] / everything, 0
        out, places = put(np.log(share + 1e-3), out), places + sign * at
    return put(np.sqrt(min(abs(places), len(powers) - abs(places)) / len(powers)), out)
