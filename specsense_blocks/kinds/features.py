"""What the network is told of a signal: how its envelope and its frequency are spread, and what repeats in them.

No feature depends on the signal's level, phase or absolute rate, but for the last few, which only models of users'
own kinds are given. A change here needs a new FORMAT in model.py.
"""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats, Indices, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.kinds import statistics as st
from specsense_blocks.kinds.baseband import Baseband
from specsense_blocks.kinds.statistics import BINS, LAGS, TINY, put

ABSOLUTE = 3
COUNT = 8 * BINS + 2 * len(LAGS) + 44 + ABSOLUTE
_SCALES = (1, 5, 17)  # samples of smoothing, since a signal may be much slower than its cut is wide
_LEAST = 16  # samples
_LOUDEST = 1e3  # an SNR above this tells more of the transmitter's faults than of its kind
_LINE = 16.0  # a prominence that noise reaches in about one spectrum of 100


class Clues(NamedTuple):
    """The features, and what they measured on the way. Rates are in cycles a sample, and 0 if they are not seen."""

    features: Floats
    edges: Indices  # where the envelope rises and falls, in turn
    tone: float  # the share of the frequency's swing that is one pure tone
    envelope_rate: float  # of a line in the envelope, which PSK has at its symbol rate
    keying_rate: float  # of a line in the changes of frequency, which FSK has
    shift: float  # between the outer tones
    slope: float  # of a chirp, in cycles a sample squared


def examine(baseband: Baseband) -> Clues:
    features = np.zeros(COUNT, np.float32)
    clues = Clues(features, *_examine(fft.plan(baseband.size), baseband.size, baseband.samples, features))
    shortest = np.diff(clues.edges).min() if len(clues.edges) > 1 else 1
    rates = 1, clues.keying_rate or clues.envelope_rate or 1, 1 / max(shortest, 1)
    features[-ABSOLUTE:] = np.log(np.multiply(rates, baseband.rate_hz))
    return clues


@kernel
def _examine(
    handle: int, size: int, samples: Samples, out: Floats
) -> tuple[Indices, float, float, float, float, float]:
    first, stop, level = _extent(st.powers_of(samples))
    samples = samples[first:stop]
    for n in range(len(samples)):
        samples[n] *= np.float32(level**-0.5)
    powers, count = st.powers_of(samples), len(samples)
    out = put(np.log(min(level, _LOUDEST) + 0.1), put(np.log(count), out))
    out, envelope, width = _envelope(powers, out)
    edges = _edges(powers, max(width, 3))
    out = _pulses(edges, count, out)
    out, frequency, weights, width = _frequency(samples, powers, out)
    envelope_lines, tones = st.real_spectra(
        handle, size, envelope, st.product(st.centred(frequency, weights)[0], weights)
    )
    out, at, height = st.line(envelope_lines, out)
    out, _, _ = st.line(tones, out)
    envelope_rate = st.between_bins(envelope_lines, at) / size * (height > _LINE)
    out, keying_rate, shift = _keying(handle, size, frequency, weights, width, out)
    out, slope = _chirp(handle, size, samples, _phase(handle, size, samples, powers, out))
    assert len(out) == ABSOLUTE
    at = max(st.peak(tones), 2)
    return edges, st.total(tones[at - 2 : at + 3]) / (st.total(tones) + TINY), envelope_rate, keying_rate, shift, slope


@kernel
def _extent(powers: Floats) -> tuple[int, int, float]:
    """Where the signal starts and stops, and its power while it is on."""
    smooth = st.smoothed(powers, 5)
    level = st.dot(smooth, smooth) / (st.total(smooth) + TINY) + TINY
    first, stop = 0, len(powers)
    while stop - first > _LEAST and smooth[first] < level / 3:
        first += 1
    while stop - first > _LEAST and smooth[stop - 1] < level / 3:
        stop -= 1
    return first, stop, level


@kernel
def _envelope(powers: Floats, out: Floats) -> tuple[Floats, Floats, int]:
    """Also the standardised power, and how much it may be smoothed."""
    ones = np.ones(len(powers), np.float32)
    for scale in _SCALES:
        amplitudes = st.roots(st.smoothed(powers, scale))
        out = st.histogram(amplitudes, ones, 0.0, 1.75, 1 + (len(ones) > 256) * (1 + scale // 4), out)
    envelope, deviation = st.centred(powers, ones)
    out = put(np.log(deviation + 0.02), out)
    return st.autocorrelation(envelope, out), envelope, st.steady_for(out)


@kernel
def _edges(powers: Floats, width: int) -> Indices:
    """At half the amplitude, with hysteresis."""
    amplitudes, edges, count = st.smoothed(st.roots(powers), width), np.empty(len(powers) + 1, np.int64), 0
    for n in range(len(powers)):
        if amplitudes[n] < 0.45 if count % 2 else amplitudes[n] > 0.6:
            edges[count], count = n, count + 1
    edges[count] = len(powers)
    return edges[: count + count % 2]


@kernel
def _pulses(edges: Indices, length: int, out: Floats) -> Floats:
    """The number of pulses; and the mean and the spread of their widths, their gaps and their periods."""
    out = put(np.log(1 + len(edges) / 2), out)
    for first, apart in ((0, 1), (1, 1), (0, 2)):
        count = mean = squares = alike = last = 0.0
        for n in range(first, len(edges) - apart, 2):
            run = np.log(edges[n + apart] - edges[n])
            count, mean, squares = count + 1, mean + run, squares + run * run
            alike, last = alike + (abs(run - last) < 0.1), run
        mean /= max(count, 1)
        out = put(
            alike / max(count - 1, 1), put(np.sqrt(max(squares / max(count, 1) - mean * mean, 0)), put(mean, out))
        )
    return out


@kernel
def _frequency(samples: Samples, powers: Floats, out: Floats) -> tuple[Floats, Floats, Floats, int]:
    """Also the frequency at each sample, how surely the signal is on there, and how much it may be smoothed."""
    values, count = samples.view(np.float32), len(samples)
    frequency, weights, smooth = np.zeros(count, np.float32), np.zeros(count, np.float32), st.smoothed(powers, 5)
    for n in range(count - 1):
        i = values[2 * n + 2] * values[2 * n] + values[2 * n + 3] * values[2 * n + 1]
        q = values[2 * n + 3] * values[2 * n] - values[2 * n + 2] * values[2 * n + 1]
        # The tangent of half the step, and a rational arctangent that is good to 1% within the cut.
        half = min(max(q / (np.sqrt(i * i + q * q) + i + TINY), np.float32(-1.9)), np.float32(1.9))
        frequency[n] = half / (np.float32(np.pi) + np.float32(0.28 * np.pi) * half * half)
        on = min(smooth[n], smooth[n + 1]) * np.float32(4) - np.float32(1)
        weights[n] = min(max(on, np.float32(0)), np.float32(1))
    mean = np.float32(st.dot(frequency, weights) / (st.total(weights) + TINY))
    for n in range(count):
        frequency[n] = (frequency[n] - mean) * min(np.float32(16) * weights[n], np.float32(1))
    for scale in _SCALES:
        spread, deviation = st.centred(st.smoothed(frequency, scale), weights)
        out = st.histogram(spread, weights, -2.8, 2.8, 1 + (count > 256) * (1 + scale // 4), out)
        out = put(np.log(deviation + 1e-3), out)
    out = put(st.total(weights) / count, out)
    return st.autocorrelation(st.product(frequency, weights), out), frequency, weights, st.steady_for(out)


@kernel
def _keying(
    handle: int, size: int, frequency: Floats, weights: Floats, width: int, out: Floats
) -> tuple[Floats, float, float]:
    """FSK changes frequency only between symbols, and has a few values in their middles. Also its rate and shift."""
    smooth, changes, reach = st.smoothed(frequency, width), np.zeros(len(frequency), np.float32), (width + 1) // 2
    for n in range(reach, len(smooth) - reach):
        changes[n] = (smooth[n + reach] - smooth[n - reach]) * (smooth[n + reach] - smooth[n - reach])
    changes = st.product(st.centred(changes, weights)[0], weights)
    squares = st.product(st.centred(st.product(smooth, smooth), weights)[0], weights)
    of_changes, of_squares = st.real_spectra(handle, size, changes, squares)
    out, at, height = st.line(of_changes, out)
    out, other, rival = st.line(of_squares, out)
    lines, timing, sign = of_changes, changes, -1.0
    if rival > height:
        lines, timing, sign, at, height = of_squares, squares, 1.0, other, rival
    # Sharp changes give harmonics that are as plain as the rate itself.
    place = highest = st.between_bins(lines, at)
    for divisor in range(2, 9):
        near = int(highest / divisor + 0.5)
        if near > 3 and lines[near] > 0.3 * lines[at] and st.prominence(lines, near) > _LINE / 2:
            place = highest / divisor
    turn, phasor, phase = np.exp(2j * np.pi * place / size), 1 + 0j, 0j
    for n in range(len(timing)):
        phase, phasor = phase + sign * timing[n] * phasor, phasor * turn
    period = size / max(place, 1.0)
    middle = np.arctan2(phase.imag, phase.real) / (2 * np.pi) % 1 * period
    count = max(int((len(smooth) - 1 - middle) / period), 0)
    levels, sure = np.empty(count, np.float32), np.empty(count, np.float32)
    for n in range(count):
        whole, part = int(middle + n * period), (middle + n * period) % 1
        levels[n], sure[n] = smooth[whole] * (1 - part) + smooth[whole + 1] * part, weights[whole]
    spread, deviation = st.centred(levels, sure)
    out = st.histogram(spread, sure, -2.1, 2.1, 1, out)
    if height <= _LINE:
        return out, 0.0, _shift(smooth, weights)
    # A filter lets the frequency settle on its tone only between symbols that are the same.
    for n in range(count):
        for other in (max(n - 1, 0), min(n + 1, count - 1)):
            sure[n] *= 1 if abs(levels[other] - levels[n]) < deviation / 2 else 0.05
    return out, 1 / period, _shift(levels, sure)


@kernel
def _shift(levels: Floats, weights: Floats) -> float:
    """The distance between the outer tones, each found as the mean of the levels around it (Lloyd's iteration)."""
    spread, deviation = st.centred(levels, weights)
    low, high = -1.2, 1.2
    for _ in range(3):
        sums, counts, reach = np.zeros(2), np.full(2, 1e-9), (high - low) / 6
        for n in range(0, len(spread), 1 + len(spread) // 512):
            if not low + reach < spread[n] < high - reach:
                side = int(spread[n] > 0)
                sums[side], counts[side] = sums[side] + weights[n] * spread[n], counts[side] + weights[n]
        low, high = sums[0] / counts[0], sums[1] / counts[1]
    return (high - low) * deviation


@kernel
def _phase(handle: int, size: int, samples: Samples, powers: Floats, out: Floats) -> Floats:
    """The spectrum, a prefix's echo in the autocorrelation, and the lines that PSK gives when raised to 2 and 4."""
    spectrum = st.powers_of(st.spectrum_of(handle, size, samples))
    everything = st.total(spectrum) + TINY
    for index in range(BINS):
        first = (index * (size // 2) // BINS - size // 4) % size
        out = put(np.log(st.total(spectrum[first : first + size // 2 // BINS]) / everything + 1e-4), out)
    lagged = np.empty(size, np.complex64)
    for n in range(size):
        lagged[n] = spectrum[n] / np.float32(everything)
    echoes = st.powers_of(st.spectrum_of(handle, size, lagged))[12 : size // 2]
    out = put(np.log(echoes[st.peak(echoes)] + 1e-4), put(np.log(st.total(echoes) / len(echoes) + 1e-5), out))
    out, raised = st.two_lines(spectrum, out), np.empty(len(samples), np.complex64)
    for n in range(len(samples)):
        raised[n] = samples[n] * samples[n] * np.float32(1 / (np.sqrt(powers[n]) + TINY))
    out = st.two_lines(st.powers_of(st.spectrum_of(handle, size, raised)), out)
    for n in range(len(samples)):
        raised[n] *= raised[n]
    return st.two_lines(st.powers_of(st.spectrum_of(handle, size, raised)), out)


@kernel
def _chirp(handle: int, size: int, samples: Samples, out: Floats) -> tuple[Floats, float]:
    """A chirp times its own delayed conjugate is a tone, whose frequency is the slope times the delay."""
    slope, best = 0.0, 0.0
    for lag in (4, 40):
        products = np.empty(max(len(samples) - lag, 0), np.complex64)
        for n in range(len(products)):
            products[n] = samples[n + lag] * samples[n].conjugate()
        powers = st.powers_of(st.spectrum_of(handle, size, products))
        everything, lobe = st.total(powers) + TINY, min(1 + size // max(len(products), 1), size // 4)
        steady = (st.total(powers[: lobe + 1]) + st.total(powers[size - lobe :])) / everything
        at = lobe + 1 + st.peak(powers[lobe + 1 : size - lobe])
        share = st.total(powers[at - 1 : at + 2]) / everything
        out = put(np.log(share + 1e-3), put(np.log(steady + 1e-3), out))
        if share > best:
            slope, best = ((st.between_bins(powers, at) / size + 0.5) % 1 - 0.5) / lag, share
    return out, _refined(samples, slope) if best > 0.05 else 0.0


@kernel
def _refined(samples: Samples, slope: float) -> float:
    """Each new sweep breaks that tone's phase, which moves its line. Its steps of phase are not moved."""
    lag, turned = int(np.sqrt(0.2 / abs(slope))) + 1, 0j
    for n in range(len(samples) - 2 * lag):
        turned += samples[n + 2 * lag] * samples[n] * (samples[n + lag] * samples[n + lag]).conjugate()
    refined = np.arctan2(turned.imag, turned.real) / (2 * np.pi * lag * lag)
    return float(refined if abs(refined / slope - 1) < 0.6 else slope)
