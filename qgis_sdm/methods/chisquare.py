"""The upper tail of the χ² law, in logs. SciPy's underflows, and would take longer than the rest of a map."""

from __future__ import annotations

import math

import numpy as np

from ..core.arrays import Array

_MOST_HALVES = 676.0  # beyond it the tail is under 1e-290, and only exp(−χ²/2) changes, so the series cannot overflow


def log_tail(squares: Array, degrees: int) -> Array:
    """Return the log of P(χ² > squares) for (n,) squares, by the finite series of Abramowitz & Stegun, 26.4.4 and
    26.4.5.
    """
    halves = squares.astype(np.float64) / 2
    x = np.minimum(halves, _MOST_HALVES)
    series = np.full(len(x), float(degrees > 1))
    for order in np.arange(degrees / 2 - 1, 0.75, -1):
        series *= x
        series /= order
        series += 1
    if degrees % 2:
        from scipy.special import erfcx

        root = np.sqrt(x)
        series = series * root / math.gamma(1.5) + erfcx(root)
    return np.minimum(np.log(series) - halves, 0)
