"""The short-time Fourier transform that the floor, the channels and the event search all share.

Frames are Hann-windowed and overlap by half, so adding them up again gives back the samples. Frame t is
centred on sample t * hop. Bins run from the lowest frequency up.
"""

import functools
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.conditioning import GROUP, Clean, Flag
from specsense_blocks.dsp.framing import square
from specsense_blocks.dsp.kernel import inner, kernel

WINDOW_POWER = 3 / 8


class Frames(NamedTuple):
    first: int
    powers: Floats  # (frames, bins); a bin's mean is the power of white noise of the same density
    flags: Array  # of the samples under each frame


@inner
def noise_variance(bins: float, frames: float) -> float:
    """The variance of the mean of a tile of unit noise. Neighbouring bins and frames are correlated."""
    across = 1 + 2 * (4 / 9 * max(1 - 1 / bins, 0) + max(1 - 2 / bins, 0) / 36)
    frames = max(frames, 1e-3)
    return across * (1 + 0.086 * max(1 - 1 / frames, 0)) / (bins * frames)


@functools.cache
def _window(size: int) -> Floats:
    """For interleaved I and Q. Its alternating sign moves the centre frequency to the middle bin."""
    hann = np.sin(np.pi * np.arange(size) / size) ** 2 / np.sqrt(WINDOW_POWER * size)
    return np.repeat(hann * (-1) ** np.arange(size), 2).astype(np.float32)


class Cutter(NamedTuple):
    """What `analyse` needs for the frames of one block. Arrays interleave I and Q."""

    plan: int
    window: Floats
    held: int  # values from before the block,
    seam: Floats  # which start this array, and are followed by the block's first
    fresh: Floats
    frame: Floats
    spectrum: Floats
    padded: Floats  # the spectrum between its margins


class Spectrogram:
    """Streams conditioned samples into frames. `size` is a multiple of GROUP.

    A spectrum has `margin` empty bins on each side, for filters that reach beyond the band.
    """

    def __init__(self, size: int, margin: int = 0) -> None:
        self.size, self.hop = size, size // 2
        self._next = 0
        self._held = np.zeros(size, np.float32)
        self._held_flags = np.full(size // GROUP, Flag.DEAD, np.uint8)
        padded = fft.scratch(2 * (size + 2 * margin))
        self._scratch = fft.scratch(2 * size), padded[2 * margin :][: 2 * size], padded

    def push(self, block: Clean) -> Frames:
        """The frames that this block completes."""
        first, flags, cutter = self.cut(block)
        return Frames(first, _powers(cutter, len(flags)), flags)

    def cut(self, block: Clean) -> tuple[int, Array, Cutter]:
        """The same, not yet analysed: the first one's number, their flags, and where they lie."""
        held, fresh, size = self._held, block.samples.view(np.float32), self.size
        count = max(0, (len(held) + len(fresh)) // size - 1)
        self._held = np.concatenate([held[count * size :], fresh[max(0, count * size - len(held)) :]])
        flags, self._held_flags = _frame_flags(self._held_flags, block.flags, size // GROUP, count)
        self._next += count
        seam = np.concatenate([held, fresh[: 2 * size]])
        return self._next - count, flags, Cutter(fft.plan(size), _window(size), len(held), seam, fresh, *self._scratch)


@inner
def analyse(cutter: Cutter, index: int, powers: Floats) -> None:
    """Leave one frame's spectrum in the cutter, and its powers in `powers`."""
    window, frame, start = cutter.window, cutter.frame, index * len(powers)
    source = cutter.seam[start:] if start < cutter.held else cutter.fresh[start - cutter.held :]
    for n in range(len(frame)):
        frame[n] = source[n] * window[n]
    fft.run(cutter.plan, frame, cutter.spectrum)
    square(cutter.spectrum, powers)


@kernel
def _powers(cutter: Cutter, count: int) -> Floats:
    powers = np.empty((count, len(cutter.frame) // 2), np.float32)
    for index in range(count):
        analyse(cutter, index, powers[index])
    return powers


@kernel
def _frame_flags(held: Array, fresh: Array, per_hop: int, count: int) -> tuple[Array, Array]:
    """Those of `count` frames, and those still to be held. A hop may be half a group, so held ones are halves."""
    halves = np.empty(len(held) + 2 * len(fresh), np.uint8)
    for n in range(len(halves)):
        halves[n] = held[n] if n < len(held) else fresh[(n - len(held)) // 2]
    flags = np.zeros(count, np.uint8)
    for frame in range(count):
        for bits in halves[frame * per_hop : (frame + 2) * per_hop]:
            flags[frame] |= bits
    return flags, halves[count * per_hop :].copy()
