"""Cuts a signal out of the band, at two samples for each cycle of its width."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import energy
from specsense_blocks.dsp.kernel import inner, kernel

OVERSAMPLING = 2
LONGEST = 2048  # reciprocal widths: enough for a symbol rate's line to stand out at 5 dB
SHORTEST = 12
# A first filter keeps three times the width. Its Blackman window of six output samples puts aliases 60 dB down.
_MARGIN, _SPAN = 3, 6
_FEWEST_BINS = 16
_SHARES = np.array([0.005, 0.025, 0.975, 0.995])


class Band(NamedTuple):
    """In cycles a sample."""

    centre: float
    width: float


class Baseband(NamedTuple):
    samples: Samples  # the noise has unit power
    size: int  # of a transform that holds them
    rate_hz: float
    power: float  # above the noise, on the scale of the band's own samples


def band_of(energies: Floats, lower: float, bin_width: float) -> Band:
    """Where a signal lies, from its energy in bins that start at `lower`.

    Hard keying spreads its last few percent very widely, and a cut that wide would last only a few symbols.
    """
    cumulative = np.cumsum(np.maximum(energies, 0))
    outer, near, far, farthest = cumulative.searchsorted(cumulative[-1] * _SHARES).tolist()
    width = min(1.25 * (farthest + 1 - outer), 2.0 * (far + 1 - near))
    return Band(lower + (near + far + 1) / 2 * bin_width, width * bin_width)


def cut_out(parts: Sequence[Samples], band: Band, density: float, rate_hz: float) -> Baseband:
    """From consecutive arrays. `density` is the power that the noise would have if it filled the whole band."""
    samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
    step = int(1 / (_MARGIN * band.width))
    step = step if step > 2 and len(samples) > 4 * _SPAN * step else 1
    count = (len(samples) - 1) // step + 1
    size = _quick_size(max(count, _FEWEST_BINS))
    kept = min(_quick_size(max(round(size * step * band.width), _FEWEST_BINS)), size)
    wide = np.zeros(2 * size, np.float32)
    _decimate(samples.view(np.float32), band.centre, step, wide[: 2 * count])
    noise = density * kept / size / step
    handles = fft.plan(size), fft.plan(OVERSAMPLING * kept, True)
    narrow = _select(*handles, wide, round(band.centre * step * size), kept, noise**-0.5 / size)
    share = OVERSAMPLING * kept / size
    narrow = narrow[: max(round(count * share), 1)]
    power = (energy(narrow.view(np.float32)) / len(narrow) - 1) * noise
    return Baseband(narrow, OVERSAMPLING * kept, rate_hz / step * share, power)


@functools.lru_cache(maxsize=4096)
def _quick_size(least: int) -> int:
    """The next of four sizes an octave, so that few transforms are ever planned."""
    return int(least + -least % (1 << max(least.bit_length() - 3, 1)))


@kernel
def _decimate(values: Floats, centre: float, step: int, out: Floats) -> None:
    """Filter around `centre`, and keep every `step`th sample. The band stays where it aliases to."""
    length = _SPAN * step if step > 1 else 1
    real, imaginary, total = np.empty(2 * length, np.float32), np.empty(2 * length, np.float32), 0.0
    for n in range(length):
        at = (n + 0.5) / length - 0.5
        window = 0.42 + 0.5 * np.cos(2 * np.pi * at) + 0.08 * np.cos(4 * np.pi * at)
        tap = window * (np.sin(np.pi * _SPAN * at) / (np.pi * _SPAN * at) if at else 1.0)
        cosine, sine = tap * np.cos(2 * np.pi * centre * n), tap * np.sin(2 * np.pi * centre * n)
        real[2 * n], real[2 * n + 1], imaginary[2 * n], imaginary[2 * n + 1] = cosine, sine, -sine, cosine
        total += tap
    _filter(values, real, imaginary, step, np.float32(1 / total), out)


@inner
def _filter(values: Floats, real: Floats, imaginary: Floats, step: int, gain: np.float32, out: Floats) -> None:
    if step == 1:
        for n in range(len(out)):
            out[n] = values[n]
        return
    for index in range(len(out) // 2):
        first = 2 * (index * step - len(real) // 4)
        skipped = max(-first, 0)
        window, of_i, of_q = values[first + skipped : first + len(real)], real[skipped:], imaginary[skipped:]
        i = q = np.float32(0)
        for n in range(len(window)):
            i += window[n] * of_i[n]
            q += window[n] * of_q[n]
        out[2 * index], out[2 * index + 1] = gain * i, gain * q


@kernel
def _select(forward: int, backward: int, values: Floats, centre: int, kept: int, scale: float) -> Samples:
    """The samples of the `kept` bins around bin `centre`."""
    size = len(values) // 2
    spectrum, padded = np.empty(size, np.complex64), np.zeros(OVERSAMPLING * kept, np.complex64)
    fft.run(forward, values, spectrum.view(np.float32))
    source = (centre - kept // 2) % size
    for n in range(-(kept // 2), kept // 2):
        padded[n], source = spectrum[source] * np.float32(scale), source + 1 if source + 1 < size else 0
    samples = np.empty(len(padded), np.complex64)
    fft.run(backward, padded.view(np.float32), samples.view(np.float32))
    return samples
