"""The time-frequency detector, TF: the most surprising of many tiles, paying for how many there are.

It hears what ED dilutes: a narrow carrier in a wide band, and a short burst in a long interval. Each tile is
compared with the rest of its interval, so the receiver's gain does not matter. Windows are rectangular and do
not overlap, so on noise a tile's share of the interval's energy is exactly a Beta variable.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from specsense_blocks.arrays import Array, Floats, Indices, Samples
from specsense_blocks.detectors.base import IMPULSIVE, Uncertainty, Verdict, WindowDetector
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import Framing, Spans, square
from specsense_blocks.dsp.kernel import copy, inner, kernel
from specsense_blocks.dsp.tails import UNEVEN_GAIN, any_of_log_p, share_z_score, widen
from specsense_blocks.dsp.tiles import STEP, cell_sizes, highest_pair, merge_cells, strongest_tiles

MAX_WINDOW = 1024
_SLICE = STEP**2  # samples; the shortest burst searched is two of these
_MAX_TIME_LEVELS = 3  # longer tiles would often be cut by the sensor's blocks


class TimeFrequencyDetector(WindowDetector):
    """A summary is the interval's spectrum, and then the highest mean of each shape of shorter tile."""

    def __init__(self, interval: int) -> None:
        window = max(2 * _SLICE, fft.fast_size_below(interval // -(-interval // MAX_WINDOW)))
        if interval % MAX_WINDOW < interval / 32:  # a power of two is much faster, and leaves little out
            window = MAX_WINDOW
        super().__init__(interval, Framing(window, window))
        widths = np.array(cell_sizes(window * 3 // 4))  # a tile needs the rest of the band for comparison
        heights = np.array(cell_sizes(self.windows // 2)[:_MAX_TIME_LEVELS], int)
        slices = np.array(cell_sizes(window // _SLICE // 2), int)
        self._levels = len(widths), len(slices)
        across = window // widths - 1
        # The samples in a tile, and the number of such tiles: long, then in between, then full-band.
        self.tile_samples = np.concatenate(
            [2 * widths * self.windows, 4 * np.outer(heights, widths).ravel(), 2 * _SLICE * slices]
        )
        lengths = [np.full(len(widths), interval), (2 * window * heights).repeat(len(widths)), 2 * _SLICE * slices]
        self.tile_duration = np.concatenate(lengths) / interval
        self._across = np.concatenate(
            [self.tile_duration[: len(self.tile_samples) - len(slices)], np.full(len(slices), np.inf)]
        )
        self._tiles = np.concatenate(
            [
                across,
                np.outer(self.windows // heights - 1, across).ravel(),
                self.windows * (window // _SLICE // slices - 1),
            ]
        )
        # Most intervals of noise have several tiles above these limits, so lower ones need not be located.
        common = special.gammainccinv(self.tile_samples, np.minimum(8 / self._tiles, 1)) / self.tile_samples
        self._limits = common[len(widths) : len(common) - len(slices)].reshape(len(heights), len(widths))

    def summarise(self, samples: Samples, spans: Spans) -> Array:
        window, starts = self.framing.length, spans.starts(self.framing.hop)
        summaries = np.zeros((len(spans.size), window + self._limits.size + self._levels[1]), np.float32)
        _summarise(
            fft.plan(window), window, samples.view(np.float32), starts, spans.size, self._limits * window, summaries
        )
        return summaries

    def merge(self, earlier: Array, later: Array) -> Array:
        window = self.framing.length
        return np.concatenate(
            [earlier[..., :window] + later[..., :window], np.maximum(earlier, later)[..., window:]], axis=-1
        )

    def judge(self, summaries: Sequence[Array]) -> Verdict:
        return self.judge_uncertain(summaries, Uncertainty(*np.zeros((len(Uncertainty._fields), len(summaries[0])))))

    def judge_uncertain(self, summaries: Sequence[Array], uncertainty: Uncertainty) -> Verdict:
        summary, window = summaries[0], self.framing.length
        spectrum = summary[:, :window] / np.float32(self.windows)
        level = spectrum.mean(axis=1, keepdims=True) + np.float32(1e-30)
        ratios = np.hstack([_spectrum_peaks(spectrum, self._levels[0]), summary[:, window:]], dtype=float) / level
        log_p = self.tile_log_p(ratios, uncertainty)
        statistic = ratios[np.arange(len(ratios)), log_p.argmin(axis=1)]
        return Verdict(statistic, any_of_log_p(log_p.min(axis=1), len(self.tile_samples)))

    def tile_log_p(self, ratios: Floats, uncertainty: Uncertainty) -> Floats:
        """That noise raises some tile to these ratios over its interval. The axes are interval and shape of tile."""
        z = share_z_score(ratios, self.tile_samples, float(self.framing.length * self.windows))
        # The gain cancels, but for what it does within the interval and across the band.
        moving = uncertainty.fast[:, None] * (1 / self.tile_duration - 1)
        moving = np.maximum(
            moving, np.minimum(uncertainty.level, UNEVEN_GAIN**2)[:, None] + uncertainty.uneven[:, None] / self._across
        )
        extra = uncertainty.shape[:, None] * self.tile_duration + IMPULSIVE * uncertainty.fast[:, None]
        return any_of_log_p(widen(z, self.tile_samples, moving, extra), self._tiles)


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
    plan: int, window: int, values: Floats, starts: Indices, sizes: Indices, limits: Floats, summaries: Floats
) -> None:
    samples, spectrum = np.empty(2 * window, np.float32), np.empty(2 * window, np.float32)
    powers, done = np.empty((sizes.max(), window), np.float32), 0
    for span in range(len(sizes)):
        summary, rows = summaries[span], powers[: sizes[span]]
        for index in range(len(rows)):
            row = rows[index]
            copy(values[2 * starts[done + index] :], samples)
            fft.run(plan, samples, spectrum)
            square(spectrum, row)
            for n in range(window):
                summary[n] += row[n] * np.float32(1 / window)
            slices = spectrum[:window]
            square(samples, slices)
            for _ in range(2):
                slices = slices[: merge_cells(slices, samples)]
            _pair_peaks(slices, samples, _SLICE, summary[window + limits.size :])
        if limits.size:
            for tile in strongest_tiles(
                rows, limits * (summary[:window].mean() / len(rows)), np.ones((len(limits), len(rows)), np.bool_)
            ):
                shape = window + int(tile[3]) * limits.shape[1] + int(tile[4])
                summary[shape] = max(summary[shape], tile[0] / window)
        done += len(rows)
