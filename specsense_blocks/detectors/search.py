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
from specsense_blocks.dsp.framing import Framing, Spans, square
from specsense_blocks.dsp.kernel import copy, inner, kernel
from specsense_blocks.dsp.tails import any_of_log_p, gamma_log_sf
from specsense_blocks.dsp.tiles import STEP, cell_sizes, highest_pair, merge_cells, strongest_tiles

MAX_FRAME = 1024
_SLICE = STEP**2  # samples; the shortest burst searched is two of these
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
        frame, starts = self.framing.length, spans.starts(self.framing.hop)
        summaries = np.zeros((len(spans.size), frame + self._limits.size + self._levels[1]), np.float32)
        _summarise(
            fft.plan(frame), frame, samples.view(np.float32), starts, spans.size, self._limits * frame, summaries
        )
        return summaries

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


@inner
def _pair_peaks(cells: Floats, spare: Floats, size: int, peaks: Floats) -> None:
    """Raise each of `peaks` to the highest mean of two neighbouring cells: of `size`, then STEP times that."""
    for level in range(len(peaks)):
        peaks[level] = max(peaks[level], highest_pair(cells) / (2 * size))
        cells, size = cells[: merge_cells(cells, spare)], size * STEP


@kernel
def _spectrum_peaks(spectra: Floats, levels: int) -> Floats:
    peaks, spare = np.zeros((len(spectra), levels), np.float32), np.empty(spectra.shape[1], np.float32)
    for row in range(len(spectra)):
        _pair_peaks(spectra[row], spare, 1, peaks[row])
    return peaks


@kernel
def _summarise(
    plan: int, frame: int, values: Floats, starts: Indices, sizes: Indices, limits: Floats, summaries: Floats
) -> None:
    window, spectrum = np.empty(2 * frame, np.float32), np.empty(2 * frame, np.float32)
    powers, done = np.empty((sizes.max(), frame), np.float32), 0
    for span in range(len(sizes)):
        summary, rows = summaries[span], powers[: sizes[span]]
        for index in range(len(rows)):
            row = rows[index]
            copy(values[2 * starts[done + index] :], window)
            fft.run(plan, window, spectrum)
            square(spectrum, row)
            for n in range(frame):
                summary[n] += row[n] * np.float32(1 / frame)
            slices = spectrum[:frame]
            square(window, slices)
            for _ in range(2):
                slices = slices[: merge_cells(slices, window)]
            _pair_peaks(slices, window, _SLICE, summary[frame + limits.size :])
        if limits.size:
            for tile in strongest_tiles(rows, limits, np.ones((len(limits), len(rows)), np.bool_)):
                shape = frame + int(tile[3]) * limits.shape[1] + int(tile[4])
                summary[shape] = max(summary[shape], tile[0] / frame)
        done += len(rows)
