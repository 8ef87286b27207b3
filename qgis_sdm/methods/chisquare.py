"""The upper tail of the χ² law, in logs. SciPy's underflows, and would take longer than the rest of a map."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ..core.arrays import Array

_ERFC_LIMIT = 26.0  # erfc underflows beyond this. There the tail is under 1e-290, and only exp(−χ²/2) is kept.


def log_tail(squares: Array, degrees: int) -> Array:
    """log P(χ² > squares), by the finite series of Abramowitz & Stegun, 26.4.4 and 26.4.5."""
    halves = squares.astype(np.float64) / 2
    x = np.minimum(halves, _ERFC_LIMIT**2)
    series = np.full(len(x), float(degrees > 1))
    for order in np.arange(degrees / 2 - 1, 0.75, -1):
        series *= x
        series /= order
        series += 1
    if degrees % 2:
        root = np.sqrt(x)
        series = series * root / math.gamma(1.5) + _scaled_erfc(root)
    return np.minimum(np.log(series) - halves, 0)


def _scaled_erfc(x: Array) -> Array:
    """exp(x²)·erfc(x) on [0, REACH], to 1e-10."""
    t = 3 / (3 + x)
    total = np.zeros(len(x))
    for coefficient in _erfc_polynomial():
        total += coefficient
        total *= t
    return total


@cache
def _erfc_polynomial() -> Array:
    """Highest power first: exp(x²)·erfc(x)/t, which is nearly a polynomial in t = 3/(3 + x)."""
    target = np.vectorize(lambda t: math.exp((3 / t - 3) ** 2) * math.erfc(3 / t - 3) / t)
    series = np.polynomial.Chebyshev.interpolate(target, 13, domain=[3 / (3 + _ERFC_LIMIT), 1])
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1]
