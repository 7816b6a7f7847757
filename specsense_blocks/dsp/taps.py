"""From the shared spectrogram back to whitened samples: the whole band, or channels at a rate of their own."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.kernel import inner
from specsense_blocks.dsp.spectrogram import WINDOW_POWER

EDGE_BINS = 3  # a channel's filter rolls off over this many on each side of its edge
_FILLER = 1 << 17
# One channel of one tap. Positions and widths count floats, because arrays interleave I and Q.
_ROW = np.dtype(
    [(name, "i8") for name in ("plan", "first", "width", "edge", "shift", "gains", "fills", "pieces", "end")]
)


@functools.cache
def filler() -> Samples:
    """Unit noise that stands in for what cannot be observed."""
    noise = np.random.default_rng(0).standard_normal(2 * _FILLER, np.float32).view(np.complex64)
    scaled: Samples = noise / np.sqrt(np.mean(np.abs(noise) ** 2))
    return scaled


class Tap:
    """Several channels, each of `bins` bins around its centre, at bins / size of the source's rate.

    Only the bins in [lower, upper) are let through. The filter's edges are root-Nyquist, so white noise
    stays white when they fold over.
    """

    def __init__(self, size: int, bins: int, centres: Indices, lower: Indices, upper: Indices) -> None:
        self.bins = bins
        self._edge = edge = 0 if bins == size else EDGE_BINS
        offsets = np.arange(-bins // 2 - edge, bins // 2 + edge)
        sources = centres[:, None] + offsets
        self._sources = np.clip(sources, 0, size - 1)
        self._passed = (sources >= np.maximum(lower, 0)[:, None]) & (sources < np.minimum(upper, size)[:, None])
        inside = np.clip((bins / 2 + edge - np.abs(offsets + 0.5)) / max(2 * edge, 0.5), 0, 1)
        self._response = np.sin(np.pi / 2 * inside) / np.sqrt(bins)
        self.rows = rows = np.zeros(len(centres), _ROW)
        rows["plan"], rows["width"], rows["edge"] = fft.plan(bins, inverse=True), 2 * bins, 2 * edge
        rows["first"], rows["shift"] = 2 * sources[:, 0], centres - size // 2

    def gains(self, floor: Floor) -> Floats:
        """(2, values): for sound frames, and for spoilt ones."""
        gains = self._passed * self._response * np.sqrt(WINDOW_POWER / floor.divisor[self._sources])
        # Samples that stop dead splash into the stopband, so such frames get less gain there.
        gentle = np.minimum(gains, np.sqrt(10 * WINDOW_POWER / floor.passband / self.bins))
        return np.stack([gains.ravel(), gentle.ravel()]).repeat(2, axis=1)

    def filling(self, floor: Floor) -> tuple[Indices, Indices, Floats]:
        """How many bins of each channel get made-up noise, which they are, and how much."""
        # Each sample is the sum of two frames, and their filling is independent.
        amounts = self._response * np.sqrt(np.where(self._passed, floor.fill[self._sources], 1) / 2)
        channel, position = np.nonzero(amounts)
        return np.count_nonzero(amounts, axis=1), (position - self._edge) % self.bins, amounts[channel, position]


class Bank(NamedTuple):
    """What `synthesise` works on: the channels of all taps, end to end."""

    rows: Array
    gains: Floats
    fill_bins: Array
    fill_amounts: Floats
    noise: Samples
    pieces: Floats  # each channel's last two frames, in the time domain
    bins: Floats
    signs: Floats  # bins start at the lowest frequency, which alternates the samples' sign
    samples: Floats


class Taps:
    """Streams taps. Each one's samples follow `lead` that are left unset."""

    def __init__(self, taps: Sequence[Tap], leads: Sequence[int]) -> None:
        self._taps, self._leads = taps, leads
        rows = np.concatenate([np.empty(0, _ROW), *(tap.rows for tap in taps)])
        lengths, widest = rows["width"] + 2 * rows["edge"], rows["width"].max(initial=0)
        rows["gains"], rows["pieces"] = np.cumsum(lengths) - lengths, np.cumsum(rows["width"]) - rows["width"]
        # In bins, and whole cache lines.
        self.margin = -(-int(lengths.max(initial=0)) // 32) * 8
        rows["first"] += 2 * self.margin
        nothing = np.empty(0, np.float32)
        self._bank = Bank(
            rows,
            nothing.reshape(2, 0),
            np.empty(0, np.uint64),
            nothing,
            filler(),
            fft.scratch(2 * rows["width"].sum()).reshape(2, -1),
            fft.scratch(widest),
            np.resize(np.array([1, 1, -1, -1], np.float32), widest // 2),
            nothing,
        )
        self._floor: Floor | None = None
        self._hops = -1

    def prepare(self, floor: Floor, hops: int) -> tuple[Bank, list[Samples]]:
        """For the next frames, which complete `hops` hops: the bank, and each tap's (channels, n) samples."""
        if floor is not self._floor and self._taps:
            self._follow(floor)
        shapes = [
            (len(tap.rows), lead + hops * tap.bins // 2) for tap, lead in zip(self._taps, self._leads, strict=True)
        ]
        if hops != self._hops:
            self._hops, self._bank.rows["end"] = hops, 2 * np.cumsum([n for count, n in shapes for _ in range(count)])
        samples, streams, used = np.empty(sum(count * n for count, n in shapes), np.complex64), [], 0
        for count, n in shapes:
            streams.append(samples[used : used + count * n].reshape(count, n))
            used += count * n
        return Bank(*self._bank[:-1], samples.view(np.float32)), streams

    def _follow(self, floor: Floor) -> None:
        counts, bins, amounts = map(np.concatenate, zip(*(tap.filling(floor) for tap in self._taps), strict=True))
        self._floor, self._bank.rows["fills"] = floor, np.cumsum(counts)
        self._bank = self._bank._replace(
            gains=np.hstack([tap.gains(floor) for tap in self._taps], dtype=np.float32),
            fill_bins=bins.astype(np.uint64),
            fill_amounts=amounts.astype(np.float32),
        )


@inner
def synthesise(bank: Bank, spectrum: Floats, number: int, to_go: int, level: float, spoilt: bool) -> None:
    """Select, fill, transform back and overlap each channel of a frame, which is `to_go` hops from the block's end."""
    scale, gains, signs = np.float32(np.exp(-level / 2)), bank.gains[int(spoilt)], bank.signs
    now, before = bank.pieces[number & 1], bank.pieces[~number & 1]
    filled, noise = np.uint64(0), _scrambled(number)
    for channel in range(len(bank.rows)):
        row = bank.rows[channel]
        bins, half = bank.bins[: row.width], row.width // 2
        # A shift by an odd number of bins turns every other frame over.
        _select(spectrum[row.first :], gains[row.gains :], -scale if row.shift & number & 1 else scale, row.edge, bins)
        for n in range(filled, np.uint64(row.fills)):
            value, at = bank.noise[(noise + n) % np.uint64(_FILLER)], bank.fill_bins[n] + bank.fill_bins[n]
            bins[at] += bank.fill_amounts[n] * value.real
            bins[at + np.uint64(1)] += bank.fill_amounts[n] * value.imag
        filled = np.uint64(row.fills)
        early, late = now[row.pieces :], before[row.pieces + half :]
        fft.run(row.plan, bins, early)
        if number:  # the first frame completes only what came before the start
            out, late_sign = bank.samples[row.end - to_go * half :], np.float32(1 - (half & 2))
            for n in range(half):
                out[n] = (early[n] + late[n] * late_sign) * signs[n]


@inner
def _scrambled(number: int) -> np.uint64:
    """A hash of a frame's number: the filling must not depend on how frames were batched."""
    mixed = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(40)


@inner
def _select(spectrum: Floats, gains: Floats, scale: np.float32, edge: int, bins: Floats) -> None:
    """Copy the first bins with their gains, and fold the filter's edges over."""
    source, gain = spectrum[edge:], gains[edge:]
    for n in range(len(bins)):
        bins[n] = source[n] * gain[n] * scale
    if edge:
        above, gain, top = source[len(bins) :], gain[len(bins) :], bins[-edge:]
        for n in range(2 * EDGE_BINS):
            top[n] += spectrum[n] * gains[n] * scale
            bins[n] += above[n] * gain[n] * scale
