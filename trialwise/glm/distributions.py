"""Test statistics as z scores, right even where the tail probability underflows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from trialwise.arrays import Floats

_SMALLEST_TAIL = 1e-280
# The series below starts beyond z = 35, where it settles in under 20 terms.
_FRACTION_TERMS = 40
_FEWEST_INTERPOLATED, _STEP = 8192, 1 / 256


def t_to_z(t: ArrayLike, df: ArrayLike) -> Floats:
    """Return the z scores with the same tail probabilities as Student's `t`. NaN stays NaN.

    >>> t_to_z([-2.228, 0.0, 1e6], 10).round(2).tolist()
    [-1.96, 0.0, 15.81]
    """
    values = np.asarray(t, dtype=np.float64)
    sizes = np.abs(values)
    if np.ndim(df) or sizes.size < _FEWEST_INTERPOLATED or not np.isfinite(sizes).all():
        return np.asarray(np.copysign(_z_of_size(sizes, df), values))
    # For a whole map, a cubic through exact values is as good to 1e-9, and several times faster.
    places = np.arcsinh(sizes) / _STEP
    node = places.astype(np.intp)
    exact, rest = _z_of_size(np.sinh(_STEP * np.arange(node.max() + 4)), df), places - node
    z = np.zeros_like(rest)
    for order in (3, 2, 1, 0):
        z = np.diff(exact, order)[node] + (rest - order) / (order + 1) * z
    return np.asarray(np.copysign(z, values))


def _z_of_size(sizes: Floats, df: ArrayLike) -> Floats:
    return np.asarray(-special.ndtri_exp(_log_f_tail(np.square(sizes), 1.0, df) - np.log(2)))


def f_to_z(f: ArrayLike, df_numerator: ArrayLike, df_denominator: ArrayLike) -> Floats:
    """Return the z scores with the same upper-tail probabilities as `f`. NaN stays NaN.

    >>> f_to_z([3.708], 3, 10).round(2).tolist()
    [1.64]
    """
    upper = _log_f_tail(f, df_numerator, df_denominator)
    # An F of exactly 0 has an upper tail of 1, and would put an infinity in a map.
    return np.asarray(-special.ndtri_exp(np.minimum(upper, -np.finfo(np.float64).epsneg)))


def _log_f_tail(f: ArrayLike, df_numerator: ArrayLike, df_denominator: ArrayLike) -> Floats:
    values, k, v = np.broadcast_arrays(
        *(np.asarray(x, np.float64) for x in (f, df_numerator, df_denominator))
    )
    tail = special.fdtrc(k, v, values)
    far = (tail < _SMALLEST_TAIL) & np.isfinite(values)
    with np.errstate(divide="ignore"):
        logs = np.array(np.log(tail))
    if far.any():
        logs[far] = _log_incomplete_beta(v[far] / 2, k[far] / 2, v[far] / (v[far] + k[far] * values[far]))
    return logs


def _log_incomplete_beta(a: Floats, b: Floats, x: Floats) -> Floats:
    """Return ln I_x(a, b) for x below the mean, by the continued fraction DLMF 8.17.22."""
    fraction = np.ones_like(x)
    for m in range(_FRACTION_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    return np.asarray(a * np.log(x) + b * np.log1p(-x) - np.log(a * fraction) - special.betaln(a, b))
