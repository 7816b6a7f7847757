"""The time-frequency detector, TF: the most surprising of many tiles, paying for how many there are.

It hears what ED dilutes: a narrow carrier in a wide band, and a short burst in a long interval. Frames are
rectangular and do not overlap, so on noise every tile's sum is exactly a Gamma variable.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import Doubt, Verdict, WindowDetector
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import Framing, Spans, cut, power
from specsense_blocks.dsp.kernel import kernel, largest
from specsense_blocks.dsp.tails import any_of_log_p, gamma_log_sf
from specsense_blocks.dsp.tiles import STEP, cell_sizes, strongest_tiles

MAX_FRAME = 1024
_SLICE = 16  # samples; the shortest burst searched is two of these
_MAX_TIME_LEVELS = 3  # longer tiles would often be cut by the sensor's blocks


class TimeFrequencyDetector(WindowDetector):
    """A summary is the interval's spectrum, and then the highest mean of each shape of shorter tile."""

    def __init__(self, interval: int) -> None:
        frame = max(2 * _SLICE, fft.fast_size_below(interval // -(-interval // MAX_FRAME)))
        if interval % MAX_FRAME < interval / 32:  # a power of two is much faster, and leaves little out
            frame = MAX_FRAME
        super().__init__(interval, Framing(frame, frame))
        widths = np.array(cell_sizes(frame))
        heights = np.array(cell_sizes(self.windows // 2)[:_MAX_TIME_LEVELS], int)
        slices = np.array(cell_sizes(frame // _SLICE // 2), int)
        self._levels = len(widths), len(slices)
        across = frame // widths - 1
        # The samples in a tile, and the number of such tiles: long, then in between, then full-band.
        self._dof = np.concatenate(
            [2 * widths * self.windows, 4 * np.outer(heights, widths).ravel(), 2 * _SLICE * slices]
        )
        lengths = [np.full(len(widths), interval), (2 * frame * heights).repeat(len(widths)), 2 * _SLICE * slices]
        self._duration = np.concatenate(lengths) / interval
        self._tiles = np.concatenate(
            [
                across,
                np.outer(self.windows // heights - 1, across).ravel(),
                self.windows * (frame // _SLICE // slices - 1),
            ]
        )
        # Most intervals of noise have several tiles above these limits, so lower ones need not be located.
        common = special.gammainccinv(self._dof, np.minimum(8 / self._tiles, 1)) / self._dof
        self._limits = common[len(widths) : len(common) - len(slices)].reshape(len(heights), len(widths))

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        frames = cut(samples, spans.starts(self.framing.hop), self.framing.length)
        bursts = _burst_peaks(frames.view(np.float32), spans.size, self._levels[1])
        return np.hstack([_tile_peaks(power(fft.transform(frames)), spans.size, self._limits), bursts])

    def merge(self, earlier: Array, later: Array) -> Array:
        frame = self.framing.length
        return np.concatenate(
            [earlier[..., :frame] + later[..., :frame], np.maximum(earlier, later)[..., frame:]], axis=-1
        )

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        return self._best(*self._shapes(summaries[0]))

    def judge_in_doubt(self, summaries: Sequence[Array], doubt: Doubt) -> Verdict:
        means, log_p = self._shapes(summaries[0])
        return self._best(means, doubt.widen(log_p, self._dof, self._duration))

    def _shapes(self, summary: Array) -> tuple[Floats, Floats]:
        """The highest mean of each shape of tile, and the p-value that one such tile would have."""
        frame = self.framing.length
        spectrum = summary[:, :frame] / np.float32(self.windows)
        means = np.hstack([_spectrum_peaks(spectrum, self._levels[0]), summary[:, frame:]], dtype=float)
        return means, gamma_log_sf(self._dof, means * self._dof)

    def _best(self, means: Floats, log_p: Floats) -> Verdict:
        log_p = any_of_log_p(log_p, self._tiles)
        statistic = means[np.arange(len(means)), log_p.argmin(axis=1)]
        return Verdict(statistic, any_of_log_p(log_p.min(axis=1), len(self._dof)))


@kernel
def _pair_peaks(cells: Floats, peaks: Floats) -> None:
    """Raise each of `peaks` to the highest mean of two neighbouring cells, for cells STEP times larger each time."""
    width = len(cells)
    pairs = np.empty(width, np.float32)
    for level in range(len(peaks)):
        left, right, tiles = cells[: width - 1], cells[1:width], pairs[: width - 1]
        for n in range(len(tiles)):
            tiles[n] = left[n] + right[n]
        peaks[level] = max(peaks[level], largest(tiles) / (2 * STEP**level))
        width //= STEP
        for n in range(width):
            cells[n] = cells[4 * n] + cells[4 * n + 1] + cells[4 * n + 2] + cells[4 * n + 3]


@kernel
def _spectrum_peaks(spectra: Floats, levels: int) -> Floats:
    peaks = np.zeros((len(spectra), levels), np.float32)
    for row in range(len(spectra)):
        _pair_peaks(spectra[row], peaks[row])
    return peaks


@kernel
def _burst_peaks(frames: Floats, sizes: Indices, levels: int) -> Floats:
    peaks = np.zeros((len(sizes), levels), np.float32)
    slices = np.empty(frames.shape[1] // (2 * _SLICE), np.float32)
    frame = 0
    for span in range(len(sizes)):
        for _ in range(sizes[span]):
            for index in range(len(slices)):
                values, total = frames[frame, 2 * _SLICE * index :], np.float32(0)
                for n in range(2 * _SLICE):
                    total += values[n] * values[n]
                slices[index] = total / np.float32(_SLICE)
            _pair_peaks(slices, peaks[span])
            frame += 1
    return peaks


@kernel
def _tile_peaks(powers: Floats, sizes: Indices, limits: Floats) -> Floats:
    frame = powers.shape[1]
    summaries = np.zeros((len(sizes), frame + limits.size), np.float32)
    first = 0
    for span in range(len(sizes)):
        rows, summary = powers[first : first + sizes[span]], summaries[span]
        for row in rows:
            for n in range(frame):
                summary[n] += row[n]
        for tile in strongest_tiles(rows, limits * frame, np.ones((len(limits), len(rows)), np.bool_)):
            shape = frame + int(tile[3]) * limits.shape[1] + int(tile[4])
            summary[shape] = max(summary[shape], tile[0])
        first += sizes[span]
    return summaries / np.float32(frame)
