"""Tail probabilities as natural logarithms, because p-values underflow."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from specsense_blocks.arrays import Floats

_TINY = 1e-280


def gamma_log_sf(shape: ArrayLike, x: ArrayLike) -> Floats:
    """ln P(X > x) for X ~ Gamma(shape) of unit scale."""
    x = np.maximum(x, 0.0, dtype=float)
    p = special.gammaincc(shape, x)
    log_p: Floats = np.log(np.maximum(p, _TINY))
    if np.count_nonzero(far := p < _TINY):
        a, x = (np.broadcast_to(values, far.shape)[far] for values in (shape, x))
        log_p[far] = a * np.log(x) - x - special.gammaln(a) - np.log(x - a + 1)
    return log_p


def three_moment_log_sf(x: Floats, mean: float, variance: float, third: float) -> Floats:
    """ln P(X > x) for the shifted gamma law with these first three cumulants."""
    scale = third / (2 * variance)
    shape = variance / scale**2
    return gamma_log_sf(shape, shape + (x - mean) / scale)


def any_of_log_p(log_p: Floats, tries: ArrayLike) -> Floats:
    """ln P(at least one of `tries` independent tests reaches `log_p`)."""
    exact = np.log(-np.expm1(np.multiply(tries, np.log1p(-np.exp(log_p.clip(-100, -1e-15))))))
    return np.where(log_p < -100, log_p + np.log(tries), exact)


def table_log_sf(x: Floats, knots: Floats, log_p: Floats, slope: float) -> Floats:
    """Interpolate a measured tail; past its last knot, ln p falls by `slope` for each unit of x."""
    either: Floats = np.interp(x, knots, log_p) - slope * np.maximum(x - knots[-1], 0)
    return either


def z_score(log_p: Floats) -> Floats:
    z: Floats = -special.ndtri_exp(np.minimum(log_p, -1e-12))
    return z


def widen(log_p: Floats, level_dof: ArrayLike, level_variance: ArrayLike, extra: ArrayLike = 0.0) -> Floats:
    """Correct p-values that took the noise floor as known.

    The statistic moves with the noise level as an energy over `level_dof` complex samples does, and the
    level's logarithm has `level_variance`. Errors in the floor's shape add `extra` to the unit variance.
    """
    if not (np.count_nonzero(level_variance) and np.count_nonzero(level_dof)) and not np.count_nonzero(extra):
        return log_p
    z = z_score(log_p)
    # Wilson and Hilferty: the cube root of an energy is normal. `stretch` turns z into a log-ratio.
    step = np.maximum(z, 1e-6) / (3 * np.sqrt(np.maximum(level_dof, 1)))
    stretch = step / np.log1p(step)
    variance = 1 + np.asarray(extra) + np.multiply(level_dof, level_variance) * stretch**2
    widened: Floats = special.log_ndtr(-z / np.sqrt(variance))
    return widened
