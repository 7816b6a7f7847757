"""The noise-only distribution of the CP statistic, by importance sampling.

It is a maximum over correlated timings of a ratio of heavy-tailed sums, and has no closed form. Plain
simulation would need 1e8 trials to reach 1e-6. Trials that contain a prefix of known strength, each
weighted by its likelihood ratio, reach far deeper with thousands.
"""

import functools

import numpy as np
from scipy import special

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.dsp.kernel import kernel

_CELL_BUDGET = 3_000_000
_DEPTHS = np.array([0.0, 0.0, 1.8, 2.4, 3.0, 3.6, 4.4, 5.2])  # the trials' prefixes, in standard deviations
_KNOTS = 96
_GAUSSIAN_FROM = 1024  # products a cell
_LITERAL_UP_TO = 4  # windows; with so few, it matters that a sample is in two products


@kernel
def _prefix_powers(folded: Array, width: int, coherent: bool) -> Floats:
    """|W(t)|^2 for every circular timing t."""
    rows, cells = folded.shape
    powers = np.empty((rows, cells))
    for row in range(rows):
        total = folded[row, :width].sum()
        for t in range(cells):
            powers[row, t] = total.real**2 if coherent else total.real**2 + total.imag**2
            total += folded[row, t + width if t + width < cells else t + width - cells] - folded[row, t]
    return powers


def prefix_shares(folded: Array, width: int, coherent: bool) -> Floats:
    """The share of each row's energy that a prefix at each timing explains."""
    parts = folded.view(np.float64)
    total = np.einsum("ij,ij->i", parts, parts)
    shares: Floats = _prefix_powers(folded, width, coherent) / (width * total[:, None] + 1e-300)
    return shares


Table = tuple[Floats, Floats, float]


def prefix_null(cells: int, width: int, windows: int, cell: int, coherent: bool) -> Table:
    """Arguments for `table_log_sf`, over the statistic's logarithm."""
    literal = cell == 1 and windows <= _LITERAL_UP_TO and 2 * width <= cells
    return _simulate(cells, width, min(windows * cell, _GAUSSIAN_FROM), coherent, literal)


@functools.cache
def _simulate(cells: int, width: int, products: int, coherent: bool, literal: bool) -> Table:
    rng = np.random.default_rng(0)
    # Correlation coefficients that shift W by each depth: W's mean is n c / (1 - c^2), its deviation sqrt(n).
    pairs = width * products
    shift = _DEPTHS / np.sqrt(pairs)
    correlations = 2 * shift / (1 + np.sqrt(1 + 4 * shift**2))
    draw = _folds_of_samples if literal else _folds
    rows = _CELL_BUDGET // cells // len(correlations)
    folds = (draw(rng, rows, cells, width, products, c).astype(np.complex128) for c in correlations)
    values, weights = np.hstack([_weigh(f, width, products, coherent, correlations) for f in folds])
    order = np.argsort(values)
    values, survival = values[order], np.cumsum(weights[order][::-1])[::-1] / weights.sum()
    # The last twentieth is too thin to trust.
    knots = np.linspace(0, 0.95 * len(values), _KNOTS).astype(int)
    values, log_p = values[knots], np.log(survival[knots])
    return values, log_p, float((log_p[-12] - log_p[-1]) / (values[-1] - values[-12]))


def _folds(rng: np.random.Generator, rows: int, cells: int, width: int, products: int, c: float) -> Array:
    """Folds whose prefix has the correlation coefficient `c`."""
    # A sum of products of independent Gaussians is a Gaussian whose variance is a Gamma variable.
    variance = rng.standard_gamma(products, (rows, cells), np.float32)
    variance[:, :width] /= 1 - c**2
    folded = rng.standard_normal((rows, 2 * cells), np.float32).view(np.complex64) * np.sqrt(variance / 2)
    folded[:, :width] += c * variance[:, :width]
    drawn: Array = folded
    return drawn


def _folds_of_samples(rng: np.random.Generator, rows: int, cells: int, width: int, windows: int, c: float) -> Array:
    """The same, from the samples themselves."""
    lag, count = cells - width, windows * cells
    noise = rng.standard_normal((rows, 2 * (count + lag)), np.float32).view(np.complex64)
    noise *= np.float32(np.sqrt(0.5))
    in_prefix = (np.arange(count) - rng.integers(cells, size=(rows, 1))) % cells < width
    early, late = noise[:, :count], noise[:, lag:]
    early[in_prefix] /= np.sqrt(1 - c**2)
    late[in_prefix] += c * early[in_prefix]
    folded: Array = (early.conj() * late).reshape(rows, windows, cells).sum(axis=1)
    return folded


def _weigh(folded: Array, width: int, products: int, coherent: bool, mixture: Floats) -> Floats:
    """Each fold's statistic, and how much likelier noise is to give it than the mixture of correlations."""
    powers = _prefix_powers(folded, width, coherent)
    # The statistic ignores timing and phase, so the likelihood ratio may be averaged over both.
    grid = np.linspace(0, np.sqrt(powers.max()), 2048)
    argument = 2 * mixture[:, None] * grid
    over_phase = (1 + np.exp(-2 * argument)) / 2 if coherent else special.i0e(argument)
    ratios = over_phase * np.exp(argument + width * products * np.log1p(-(mixture[:, None] ** 2)))
    ratio = ratios.mean(axis=0)[(np.sqrt(powers) / grid[1] + 0.5).astype(np.intp)].mean(axis=1)
    return np.array([-np.log1p(-prefix_shares(folded, width, coherent).max(axis=1)), 1 / ratio])
