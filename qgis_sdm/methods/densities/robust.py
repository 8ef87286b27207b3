"""Minimum covariance determinant (MCD) and minimum volume ellipsoid (MVE) estimates, as R's MASS defines them.

Thousands of trial subsets are worked on at once. With x = (1, z) and M the mean of x·xᵀ over a subset, det M is the
determinant of the subset's covariance and xᵀM⁻¹x = 1 + D². Both the M of every subset and the D² of every row from
every subset are therefore one matrix product with the rows' products x·xᵀ.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from ...core.arrays import Array, first_of_each, row_keys
from ...core.feedback import Feedback
from ...core.linalg import matmul
from ..columns import Unusable, moments
from .gaussian import Gaussian, require_independent, require_rows

ALL_STARTS_BELOW = 5000
SCREENING_ROWS = 600  # MCD tries its starts on this many rows (Rousseeuw & Van Driessen 1999)
BATCH_VALUES = 150_000  # keeps a batch of trials in the cache
KEPT_SHARE = 0.975  # of normal rows, by the reweighting
SINGULAR = 1e-11
GROSS = 30  # interquartile ranges from the median


def subset_size(values: Array, share: float | None, rows: str) -> int:
    """Return the subset size h for (m, p) values.

    Without a share, (m + p + 1) // 2, which has the highest breakdown point.
    """
    m, p = values.shape
    require_rows(values, p + 2, rows)
    size = (m + p + 1) // 2 if share is None else math.floor(share * m + 1e-9)
    return min(max(size, p + 1), m - 1)


def without_repeats(values: Array) -> Array:
    """Return positions of the rows that a robust estimate should see: repeats of one site would draw it to themselves.

    Where the predictors are so few and so coarse that different sites must coincide, repeats carry the shape of the
    distribution, and stay.
    """
    keys = row_keys(values)
    distinct = first_of_each(keys)
    lattice = math.prod(len(np.unique(column)) for column in values.T)
    crowded = 10 * len(distinct) > lattice and 4 * np.unique(keys, return_counts=True)[1].max() < len(values)
    return np.arange(len(values)) if crowded else distinct


def robust_rows(values: Array, kind: str, h: int, rows: str, rng: np.random.Generator, feedback: Feedback) -> Array:
    """Return a mask of the rows whose plain mean and covariance are the robust estimate.

    `rows` names them in messages.
    """
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    if (low == high).any():
        raise Unusable(int(np.argmax(low == high)), f"has one value in half or more of the {rows}")
    scaled = (values - median) / (high - low)
    # One wild row can make any two columns look dependent, or hide that they are.
    tame = (np.abs(scaled) < GROSS).all(axis=1)
    require_independent(scaled[tame] if tame.sum() >= h else scaled, rows)
    best = best_subset(scaled, kind, h, rng, feedback)
    require_independent(scaled[best], f"most typical {rows}", limit=1e9)
    return reweighted(scaled, best)


def reweighted(values: Array, best: Array) -> Array:
    """Return a mask of the rows within the 97.5% ellipsoid of the best subset, inflated to match the χ² law."""
    from scipy.special import chdtri

    p, share = values.shape[1], len(best) / len(values)
    distances = Gaussian.of(*moments(values[best])).squared_distances(values)
    kept = distances < chdtri(p, 1 - KEPT_SHARE) * np.quantile(distances, share) / chdtri(p, 1 - share)
    if kept.sum() <= p:
        kept[best] = True
    return kept


def consistency(share: float, p: int) -> float:
    """Return the factor by which the covariance of a normal law exceeds that of its central `share`."""
    from scipy.special import chdtr, chdtri

    return float(share / chdtr(p + 2, chdtri(p, 1 - share)))


def best_subset(values: Array, kind: str, h: int, rng: np.random.Generator, feedback: Feedback) -> Array:
    """Return positions of the h rows that are most tightly packed. `values` are centred and of about unit spread."""
    m, p = values.shape
    everything = _Trials(values, h, feedback)
    if kind == "mve":
        inverses, logs = everything.starts(rng)
        volumes = logs + p * np.log(everything.radii(inverses))
        return everything.nearest(inverses[:, np.argmin(volumes)])

    screen, size = everything, max(SCREENING_ROWS, 20 * p)
    if m > size:
        screen = _Trials(values[rng.choice(m, size, replace=False)], max(h * size // m, p + 1), feedback)
    inverses, logs = screen.starts(rng)
    for survivors in (400, 100):
        inverses, logs = screen.concentrate(inverses)
        inverses = inverses[:, np.unique(logs.round(9), return_index=True)[1][:survivors]]
    inverses = screen.converge(inverses)
    if screen is not everything:
        inverses = everything.converge(inverses[:, :10])
    return everything.nearest(inverses[:, 0])


class _Trials:
    """Trial ellipsoids on one set of rows. Each is a column that holds the upper triangle of its M⁻¹."""

    def __init__(self, values: Array, h: int, feedback: Feedback) -> None:
        self.h, self.feedback = h, feedback
        self.rows = np.column_stack([np.ones(len(values)), values])
        self.upper = np.triu_indices(self.rows.shape[1])
        self.products = self.rows[:, self.upper[0]] * self.rows[:, self.upper[1]]
        self.batch = max(16, BATCH_VALUES // max(len(values), self.rows.shape[1] ** 2))

    def starts(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return ellipsoids through p + 1 rows, and their log determinants."""
        m, size = self.rows.shape
        if math.comb(m, size) < ALL_STARTS_BELOW:
            subsets = np.array(list(itertools.combinations(range(m), size))).T
        else:
            subsets = _random_subsets(m, size, min(500 * size, 3000), rng)
        parts = [self._invert(sum(self.products[row] for row in part).T / size) for part in self._batches(subsets)]
        inverses, logs, regular = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        if not regular.any():  # heavily tied values: start from all the rows
            return self._invert(self.products.mean(axis=0)[:, None])[:2]
        return inverses[:, regular], logs[regular]

    def radii(self, inverses: Array) -> Array:
        """Return the D² that takes in h rows."""
        radii = [self._radii(matmul(part.T, self.products.T)) for part in self._batches(inverses)]
        return np.maximum(np.concatenate(radii) - 1, SINGULAR)

    def concentrate(self, inverses: Array) -> tuple[Array, Array]:
        """Take the C-step: refit each ellipsoid to its h nearest rows, which never raises the determinant."""
        parts = []
        for part in self._batches(inverses):
            distances = matmul(part.T, self.products.T)
            inside = np.less_equal(distances, self._radii(distances.copy())[:, None], out=distances)
            sums = matmul(self.products.T, inside.T)
            parts.append(self._invert(sums / sums[0]))
        return np.hstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def converge(self, inverses: Array) -> Array:
        """Return the distinct fixed points of `concentrate`, the best first."""
        before = np.empty(0)
        for _ in range(100):
            inverses, logs = self.concentrate(inverses)
            logs, distinct = np.unique(logs.round(9), return_index=True)
            inverses = inverses[:, distinct]
            if np.array_equal(logs, before):
                break
            before = logs
        return inverses

    def nearest(self, inverse: Array) -> Array:
        return np.sort(np.argsort(matmul(self.products, inverse), kind="stable")[: self.h])

    def _radii(self, distances: Array) -> Array:
        distances.partition(self.h - 1, axis=1)
        return distances[:, self.h - 1].copy()

    def _batches(self, trials: Array) -> list[Array]:
        return [trials[:, start : start + self.batch] for start in range(0, trials.shape[1], self.batch)]

    def _invert(self, triangles: Array) -> tuple[Array, Array, Array]:
        """Return inverses, log determinants and which are regular, by the sweep operator across the whole batch.

        LAPACK takes several times longer over matrices this small, and stops at the first singular one.
        """
        self.feedback.check()
        size, (i, j) = self.rows.shape[1], self.upper
        matrices = np.empty((size, size, triangles.shape[1]))
        matrices[i, j] = matrices[j, i] = triangles
        floors = SINGULAR * (1 + triangles[i == j])
        pivots = np.empty_like(floors)
        for k in range(size):
            pivots[k] = np.maximum(matrices[k, k], floors[k])
            scaled = matrices[k] / pivots[k]
            matrices -= matrices[k][:, None] * scaled
            matrices[k] = matrices[:, k] = scaled
            matrices[k, k] = -1 / pivots[k]
        inverses = matrices[i, j] * np.where(i == j, -1, -2)[:, None]
        return inverses, np.log(pivots).sum(axis=0), (pivots > floors).all(axis=0)


def _random_subsets(rows: int, size: int, count: int, rng: np.random.Generator) -> Array:
    """Draw (size, count) subsets of rows, all at once, by Floyd's sampling without replacement."""
    subsets = np.empty((size, count), int)
    for k, last in enumerate(range(rows - size, rows)):
        draws = rng.integers(last + 1, size=count)
        subsets[k] = np.where((subsets[:k] == draws).any(axis=0), last, draws)
    return subsets
