"""Kernel densities of mixed continuous and categorical predictors (Li & Racine 2003), plain or bagged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array, effective_size, row_keys
from ...core.feedback import Feedback
from ..columns import moments
from .kernels import KernelSum

MAX_CENTRES = 30_000  # a map costs cells × centres, and a density gains little from more


@dataclass(frozen=True)
class WeightedRows:
    """What a density is estimated from: q standardised columns, then the class codes."""

    values: Array
    weights: Array
    q: int
    robust: bool = True  # else the spread is the plain standard deviation, which is steadier in a few rows

    def bandwidths(self, fallback: Array | float, counts: Array | None = None) -> Array:
        """Return the (q,) normal-reference bandwidths of R's np, for a resample's `counts`.

        Constants get `fallback`.
        """
        counts = np.ones(len(self.values), int) if counts is None else counts
        spreads = np.zeros(self.q)
        for j, order in enumerate(self._orders):
            drawn = np.repeat(order, counts[order])
            spreads[j] = _spread(self.values[drawn, j], self.weights[drawn], self.robust)
        size = effective_size(np.repeat(self.weights, counts))
        return np.where(spreads > 0, 1.059224 * spreads * size ** (-1 / (4 + self.q)), fallback)

    @cached_property
    def _orders(self) -> Array:
        return np.argsort(self.values[:, : self.q].T, kind="stable")


def class_kernel(seen: Array, smoothing: float, records: float) -> Array:
    """Return Aitchison & Aitken's kernel, with the λ that adds `smoothing` records to each class.

    At a level that was not seen it is 1 throughout, which leaves the predictor out.
    """
    mismatch = smoothing / (records + smoothing * seen.sum())
    return np.where(seen[:, None], [mismatch, 1 - mismatch * (seen.sum() - 1)], 1.0)


def plain_density(rows: WeightedRows, bandwidths: Array, class_kernels: tuple[Array, ...]) -> KernelSum:
    return _merged(rows.values, rows.weights[None] / rows.weights.sum(), bandwidths[None], class_kernels)


def bootstrap(
    rows: WeightedRows, bags: int, fallback: Array, rng: np.random.Generator, feedback: Feedback
) -> tuple[Array, Array]:
    """Return each bag's share for every row (bags, n), and its own bandwidths (bags, q)."""
    n = len(rows.values)
    shares, bandwidths = np.empty((bags, n)), np.empty((bags, rows.q))
    for bag in range(bags):
        feedback.check()
        counts = np.bincount(rng.integers(n, size=n), minlength=n)
        shares[bag] = counts * rows.weights / (counts @ rows.weights)
        bandwidths[bag] = rows.bandwidths(fallback, counts)
    return shares, bandwidths


def bagged_density(
    rows: WeightedRows, shares: Array, bandwidths: Array, class_kernels: tuple[Array, ...], budget: int
) -> KernelSum:
    """Return the mean of the bags' densities: exact if that takes no more kernels than the budget.

    Otherwise bags with like bandwidths share their mean, which makes them one weighted density. The more rows there
    are, the fewer such groups fit the budget, but the less the bandwidths differ.
    """
    groups = [np.arange(len(shares))]
    exact = np.count_nonzero(shares) <= budget
    logs = np.log(bandwidths)
    while rows.q and len(groups) < (len(shares) if exact else min(len(shares), budget // len(rows.values))):
        widest = max(
            range(len(groups)), key=lambda g: (len(groups[g]) > 1, logs[groups[g]].var(axis=0).sum() * len(groups[g]))
        )
        groups += _halves(logs, groups.pop(widest))
    weights = np.array([shares[group].sum(axis=0) for group in groups]) / len(shares)
    return _merged(rows.values, weights, np.exp([logs[group].mean(axis=0) for group in groups]), class_kernels)


def thinned(rows: WeightedRows, rng: np.random.Generator) -> WeightedRows:
    """Return MAX_CENTRES rows that estimate the same density without bias (priority sampling: Duffield et al. 2007)."""
    priorities = rows.weights / (1 - rng.random(len(rows.weights)))
    order = np.argsort(-priorities)
    kept = order[:MAX_CENTRES]
    return WeightedRows(
        rows.values[kept], np.maximum(rows.weights[kept], priorities[order[MAX_CENTRES]]), rows.q, rows.robust
    )


def _halves(points: Array, group: Array) -> list[Array]:
    """Return the group, cut across its longest axis."""
    centred = points[group] - points[group].mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    below = int(np.clip((along < 0).sum(), 1, len(group) - 1))
    return np.split(group[np.argsort(along)], [below])


def _merged(values: Array, weights: Array, bandwidths: Array, class_kernels: tuple[Array, ...]) -> KernelSum:
    """Return a kernel sum in which equal rows share one kernel, with their summed weight."""
    _, first, same = np.unique(row_keys(values), return_index=True, return_inverse=True)
    return KernelSum(values[first], np.array([np.bincount(same, row) for row in weights]), bandwidths, class_kernels)


def _spread(ascending: Array, weights: Array, robust: bool) -> float:
    """Return the smallest positive of three estimates of a normal's standard deviation, or 0. Unless `robust`, the
    first.
    """
    low, median, high = _quantiles(ascending, weights, [0.25, 0.5, 0.75])
    deviations = np.abs(ascending - median)
    order = np.argsort(deviations, kind="stable")  # two sorted runs, so this is one merge
    estimates = (
        np.sqrt(moments(ascending[:, None], weights)[1].item()),
        (high - low) / 1.3489795003921634,
        1.4826 * _quantiles(deviations[order], weights[order], [0.5])[0],
    )
    return min((estimate for estimate in estimates[: 3 if robust else 1] if estimate > 1e-9), default=0.0)


def _quantiles(ascending: Array, weights: Array, levels: list[float]) -> Array:
    """Return weighted quantiles that are NumPy's own when the weights are equal."""
    middles = np.cumsum(weights) - weights / 2
    return np.interp(middles[0] + np.array(levels) * (middles[-1] - middles[0]), middles, ascending)
