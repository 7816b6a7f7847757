"""The short-time Fourier transform that the floor, the channels and the event search all share.

Frames are Hann-windowed and overlap by half, so adding them up again gives back the samples. Frame t is
centred on sample t * hop. Bins run from the lowest frequency up.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.conditioning import GROUP, Clean, Flag
from specsense_blocks.dsp.kernel import kernel

WINDOW_POWER = 3 / 8


class Frames(NamedTuple):
    first: int
    spectra: Samples  # (frames, bins); a bin's mean power is that of white noise of the same density
    flags: Array  # of the samples under each frame


def noise_variance(bins: ArrayLike, frames: ArrayLike) -> Floats:
    """The variance of the mean of a tile of unit noise. Neighbouring bins and frames are correlated."""
    b, t = np.asarray(bins, float), np.maximum(frames, 1e-3)
    across = 1 + 2 * (4 / 9 * np.maximum(1 - 1 / b, 0) + np.maximum(1 - 2 / b, 0) / 36)
    variance: Floats = across * (1 + 0.086 * np.maximum(1 - 1 / t, 0)) / (b * t)
    return variance


@functools.cache
def _window(size: int) -> Floats:
    """For interleaved I and Q. Its alternating sign moves the centre frequency to the middle bin."""
    hann = np.sin(np.pi * np.arange(size) / size) ** 2 / np.sqrt(WINDOW_POWER * size)
    return np.repeat(hann * (-1) ** np.arange(size), 2).astype(np.float32)


class Spectrogram:
    """Streams conditioned samples into frames. `size` is a multiple of GROUP."""

    def __init__(self, size: int) -> None:
        self.size, self.hop = size, size // 2
        self._next = 0
        self._held = np.zeros(self.hop, np.complex64)
        self._held_flags = np.full(size // GROUP, Flag.DEAD, np.uint8)

    def push(self, block: Clean) -> Frames:
        count = max(0, (len(self._held) + len(block.samples)) // self.hop - 1)
        spectra = fft.empty(count, self.size)
        held, fresh = self._held.view(np.float32), block.samples.view(np.float32)
        _windowed(held, fresh, _window(self.size), spectra.view(np.float32))
        used = count * self.hop
        self._held = np.concatenate([self._held[used:], block.samples[max(0, used - len(self._held)) :]])
        # A hop may be half a group, so flags are kept for half groups.
        per_hop = self.size // GROUP
        flags = np.concatenate([self._held_flags, block.flags.repeat(2)])
        self._held_flags = flags[count * per_hop :]
        of_hops = np.bitwise_or.reduce(flags[: (count + 1) * per_hop].reshape(-1, per_hop), axis=1)
        self._next += count
        return Frames(self._next - count, fft.transform(spectra), of_hops[:-1] | of_hops[1:])


@kernel
def _windowed(held: Floats, fresh: Floats, window: Floats, frames: Floats) -> None:
    size = len(window)
    joined = np.concatenate((held, fresh[:size]))
    for index in range(len(frames)):
        start = index * size // 2
        source = joined[start:] if start < len(held) else fresh[start - len(held) :]
        frame = frames[index]
        for n in range(size):
            frame[n] = source[n] * window[n]
