"""Linear interpolation for maps. NumPy's search among 10,000 knots takes as long as decompressing the rasters."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array

_BUCKETS = 2**16


class Lookup:
    """`np.interp(x, knots, shares, left=0, right=1)`, with a table that tells most values their interval at once."""

    def __init__(self, knots: Array, shares: Array) -> None:
        low, self._middle, high = knots[[len(knots) // 4, len(knots) // 2, 3 * len(knots) // 4]]
        self._spread = high - low or 1.0
        # Interval i runs from edge i − 1 up to edge i. The last knot has one to itself, so that its share is not 1.
        self._edges = np.r_[knots, np.nextafter(knots[-1], np.inf), np.nan]
        self._starts, self._shares = np.r_[0, self._edges[:-1]], np.r_[0, shares, 1]
        self._slopes = np.r_[0, np.diff(shares) / np.maximum(np.diff(knots), 1e-300), 0, 0]
        counts = np.bincount(self._bucket(self._edges[:-1]), minlength=_BUCKETS + 1)
        self._first = (np.cumsum(counts) - counts).astype(np.int32)

    def __call__(self, x: Array) -> Array:
        x = np.clip(x, -1e300, 1e300, dtype=np.float64)
        interval = self._first.take(self._bucket(x), mode="clip").astype(np.intp)
        interval += x >= self._edges.take(interval)
        crowded = x >= self._edges.take(interval)
        interval[crowded] = np.searchsorted(self._edges, x[crowded], "right")
        return self._shares.take(interval) + self._slopes.take(interval) * (x - self._starts.take(interval))

    def _bucket(self, x: Array) -> Array:
        """Never decreasing in x, even after rounding, and finest where most knots are."""
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = (x - self._middle) / self._spread
            from_middle = np.copysign(_BUCKETS / 2 - _BUCKETS / 2 / (1 + np.abs(offsets)), offsets)
            return (_BUCKETS / 2 + from_middle).astype(np.intp)
