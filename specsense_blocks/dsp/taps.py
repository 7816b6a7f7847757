"""From the shared spectrogram back to whitened samples: the whole band, or channels at a rate of their own."""

import functools

import numpy as np

from specsense_blocks.arrays import Floats, Indices, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.conditioning import UNUSABLE
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.spectrogram import WINDOW_POWER, Frames
from specsense_blocks.dsp.tracker import Estimate

EDGE_BINS = 3  # a channel's filter rolls off over this many on each side of its edge
_FILLER = 1 << 17


@functools.cache
def filler() -> Samples:
    """Unit noise that stands in for what cannot be observed."""
    noise = np.random.default_rng(0).standard_normal(2 * _FILLER, np.float32).view(np.complex64)
    scaled: Samples = noise / np.sqrt(np.mean(np.abs(noise) ** 2))
    return scaled


class Tap:
    """Streams several channels, each of `bins` bins around its centre, at bins / size of the source's rate.

    Only the bins in [lower, upper) are let through. The filter's edges are root-Nyquist, so white noise
    stays white when they fold over.
    """

    def __init__(self, size: int, bins: int, centres: Indices, lower: Indices, upper: Indices) -> None:
        self._bins, self._centres, self._size = bins, centres, size
        self._edge = 0 if bins == size else EDGE_BINS
        offsets = np.arange(-bins // 2 - self._edge, bins // 2 + self._edge)
        self._sources = centres[:, None] + offsets
        self._passed = (self._sources >= np.maximum(lower, 0)[:, None]) & (
            self._sources < np.minimum(upper, size)[:, None]
        )
        inside = np.clip((bins / 2 + self._edge - np.abs(offsets + 0.5)) / max(2 * self._edge, 0.5), 0, 1)
        self._response = np.sin(np.pi / 2 * inside) / np.sqrt(bins)
        self._floor: Floor | None = None
        self._overlap = np.zeros((len(centres), bins // 2), np.complex64)

    def push(self, frames: Frames, estimate: Estimate) -> Samples:
        """The (channels, n) samples that these frames complete."""
        if estimate.floor is not self._floor:
            self._follow(estimate.floor)
        channels, count, hop = len(self._centres), len(frames.spectra), self._bins // 2
        pieces = fft.empty(channels * count, self._bins)
        shaped = pieces.reshape(channels, count, self._bins)
        scales = np.exp(-estimate.levels / 2).astype(np.float32)
        spoilt = (frames.flags & UNUSABLE != 0).astype(np.int64)
        _select(
            frames.spectra.view(np.float32),
            scales,
            spoilt,
            self._sources[:, 0].copy(),
            self._gains,
            shaped.view(np.float32),
        )
        _fill(frames.first, *self._filled, filler(), shaped)
        shaped = fft.transform(pieces, inverse=True).reshape(shaped.shape)
        samples = np.empty((channels, count * hop), np.complex64)
        shifts = self._centres - self._size // 2
        _overlap_add(
            shaped.view(np.float32), frames.first, shifts, self._overlap.view(np.float32), samples.view(np.float32)
        )
        return samples[:, hop:] if frames.first == 0 else samples

    def _follow(self, floor: Floor) -> None:
        self._floor, sources = floor, np.clip(self._sources, 0, self._size - 1)
        gains = self._passed * self._response * np.sqrt(WINDOW_POWER / floor.divisor[sources])
        # Samples that stop dead splash into the stopband, so such frames get less gain there.
        gentle = np.minimum(gains, np.sqrt(10 * WINDOW_POWER / np.quantile(floor.noise, 0.8) / self._bins))
        self._gains = np.stack([gains, gentle]).repeat(2, axis=2).astype(np.float32)
        # Each sample is the sum of two frames, and their filling is independent.
        amounts = self._response * np.sqrt(np.where(self._passed, floor.fill[sources], 1) / 2)
        channel, position = np.nonzero(amounts)
        self._filled = (
            channel.copy(),
            (position - self._edge) % self._bins,
            amounts[channel, position].astype(np.float32),
        )


@kernel
def _select(spectra: Floats, scales: Floats, spoilt: Indices, firsts: Indices, gains: Floats, pieces: Floats) -> None:
    """Copy each channel's bins with their gains, and fold the edges over. All arrays interleave I and Q."""
    width, size = pieces.shape[2], spectra.shape[1]
    edge = (gains.shape[2] - width) // 2
    for channel in range(len(firsts)):
        first = 2 * firsts[channel] + edge
        begin, end = max(0, -first), min(width, size - first)
        for frame in range(len(spectra)):
            piece, scale = pieces[channel, frame], scales[frame]
            source, target = spectra[frame, first + begin :], piece[begin:end]
            row = gains[spoilt[frame], channel]
            gain = row[edge + begin :]
            piece[:begin] = 0
            piece[end:] = 0
            for n in range(len(target)):
                target[n] = source[n] * gain[n] * scale
            for n in range(edge):
                if first - edge + n >= 0:
                    piece[width - edge + n] += spectra[frame, first - edge + n] * row[n] * scale
                if first + width + n < size:
                    piece[n] += spectra[frame, first + width + n] * row[edge + width + n] * scale


@kernel
def _fill(first: int, channels: Indices, positions: Indices, amounts: Floats, noise: Samples, pieces: Samples) -> None:
    for frame in range(pieces.shape[1]):
        # A hash of the frame's number: the filling must not depend on how frames were batched.
        mixed = np.uint64(first + frame) * np.uint64(0x9E3779B97F4A7C15)
        offset = int((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(40))
        for n in range(len(amounts)):
            pieces[channels[n], frame, positions[n]] += amounts[n] * noise[(offset + n) & (_FILLER - 1)]


@kernel
def _overlap_add(pieces: Floats, first: int, shifts: Indices, overlap: Floats, samples: Floats) -> None:
    half = overlap.shape[1]
    # Bins start at the lowest frequency, which alternates the samples' sign.
    signs = np.empty(half, np.float32)
    for n in range(half):
        signs[n] = 1 - 2 * (n // 2 % 2)
    for channel in range(len(pieces)):
        tail = overlap[channel]
        for frame in range(pieces.shape[1]):
            # A shift by an odd number of bins turns every other frame over.
            turn = np.float32(1 - 2 * (shifts[channel] * (first + frame) & 1))
            late_turn = turn * np.float32(1 - 2 * (half // 2 % 2))
            early, late, out = pieces[channel, frame], pieces[channel, frame, half:], samples[channel, frame * half :]
            for n in range(half):
                out[n] = tail[n] + early[n] * signs[n] * turn
                tail[n] = late[n] * signs[n] * late_turn
