"""Rounded quantiles. An exact quantile is one row's value, which could reveal a record's cell in the rasters."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array

_ROWS_APART = 5


def round_step(width: Array | float) -> Array:
    """Return the largest power of two within a width. Its multiples are exact in any precision."""
    return np.exp2(np.floor(np.log2(width)))


def knots_passed(knots: Array, x: Array) -> Array:
    """Count the knots, of at most 255, at or below each of (n,) values. It is several times as fast as a search."""
    return (x >= knots.astype(x.dtype)[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)


def round_quantiles(ordered: Array, shares: Array) -> Array:
    """Return distinct numbers that span an ascending column, near its quantiles at these shares and some rows apart."""
    places = np.rint(shares * len(ordered) / _ROWS_APART).astype(int) * _ROWS_APART
    inner = places[places < len(ordered) - _ROWS_APART]
    exact = distinct(ordered[np.concatenate([[0], inner, [-1]])]).astype(float)
    if len(exact) < 2:
        return np.array([float(f"{exact[0]:.1g}")])
    gaps = np.diff(exact, prepend=-np.inf, append=np.inf)
    steps = round_step(np.minimum(gaps[:-1], gaps[1:]))
    counts = np.rint(exact / steps)
    counts[0], counts[-1] = np.floor(exact[0] / steps[0]), np.ceil(exact[-1] / steps[-1])
    return distinct(np.sort(counts * steps))


def distinct(ordered: Array) -> Array:
    """Return the distinct values of an ascending column.

    `np.unique` would sort it again, and takes several times as long.
    """
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]
