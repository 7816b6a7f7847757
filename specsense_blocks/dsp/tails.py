"""Tail probabilities as natural logarithms, because p-values underflow."""

import math

import numpy as np
from numba import types
from numba.extending import get_cython_function_address
from numpy.typing import ArrayLike
from scipy import special

from specsense_blocks.arrays import Floats
from specsense_blocks.dsp.kernel import c_function, inner, kernel

_TINY = 1e-280
# Cython adds the last argument.
_gammaincc = c_function(
    "gammaincc",
    get_cython_function_address("scipy.special.cython_special", "gammaincc"),
    types.float64(types.float64, types.float64, types.intc),
)


def gamma_log_sf(shape: Floats | float, x: Floats) -> Floats:
    """ln P(X > x) for X ~ Gamma(shape) of unit scale. An array of shapes runs along the last axis of `x`."""
    logs = np.array(x, float, order="C")
    _gamma_log_sf(np.array(shape, float, ndmin=1), logs.ravel())
    return logs


@inner
def _gamma_log_sf(shapes: Floats, values: Floats) -> None:
    for index in range(len(values)):
        a, x = shapes[index % len(shapes)], 0.0 if values[index] < 0 else values[index]
        p = _gammaincc(a, x, 0)
        values[index] = a * np.log(x) - x - math.lgamma(a) - np.log(x - a + 1) if p < _TINY else np.log(p)


def three_moment_log_sf(x: Floats, mean: float, variance: float, third: float) -> Floats:
    """ln P(X > x) for the shifted gamma law with these first three cumulants."""
    scale = third / (2 * variance)
    shape = variance / scale**2
    return gamma_log_sf(shape, shape + (x - mean) / scale)


def any_of_log_p(log_p: Floats, tries: ArrayLike) -> Floats:
    """ln P(at least one of `tries` independent tests reaches `log_p`)."""
    exact = np.log(-np.expm1(np.multiply(tries, np.log1p(-np.exp(log_p.clip(-100, -1e-15))))))
    return np.where(log_p < -100, log_p + np.log(tries), exact)


@kernel
def table_log_sf(x: Floats, knots: Floats, log_p: Floats, slope: float) -> Floats:
    """Interpolate a measured tail; past its last knot, ln p falls by `slope` for each unit of x."""
    logs = np.empty(len(x))
    for index in range(len(x)):
        above = np.searchsorted(knots, x[index], "right")
        if above == len(knots):
            logs[index] = log_p[-1] - slope * (x[index] - knots[-1])
        elif above:
            share = (x[index] - knots[above - 1]) / (knots[above] - knots[above - 1])
            logs[index] = log_p[above - 1] + share * (log_p[above] - log_p[above - 1])
        else:
            logs[index] = log_p[0]
    return logs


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
