"""Means of Maxent's features, without building their matrix.

With evenly spaced knots every hinge of a variable is a fixed mix of 50 tent functions, and a row touches only two of
them. Thresholds are likewise sums of 50 bins. So one sparse matrix, with a few entries per row and variable, stands for
147 dense columns per variable; squares and products come from one small Gram matrix.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...core.arrays import Array
from ...core.linalg import matmul
from .terms import CATEGORY, HINGE, LINEAR, QUADRATIC, THRESHOLD, Terms

KNOTS = 50
# Each hinge's first and last knot: those that rise to the variable's maximum, then those that rise from its minimum.
HINGE_START = np.r_[np.arange(KNOTS - 1), np.zeros(KNOTS - 1, int)]
HINGE_END = np.r_[np.full(KNOTS - 1, KNOTS - 1), np.arange(1, KNOTS)]
_HINGES = np.clip((np.arange(KNOTS)[:, None] - HINGE_START) / (HINGE_END - HINGE_START), 0, 1)  # knots × hinges
_STEPS = np.tri(KNOTS, KNOTS - 1, -1)  # bins × thresholds
_ROWS_AT_ONCE = 2048  # of the basis, so that making it needs no copy of it
_HELD_VALUES = 5_000_000  # of squares and products, at most


class Design:
    """All the features of some rows, which must lie within the ranges that the terms were made for."""

    def __init__(self, terms: Terms, values: Array) -> None:
        self.terms = terms
        self.columns = np.ascontiguousarray(values.T)
        self._origin, self._span = terms.origin, terms.span
        edges = terms.kind.searchsorted([LINEAR, QUADRATIC, HINGE, THRESHOLD, CATEGORY, CATEGORY + 1])
        self._linear, self._pairs, self._hinges, self._steps, self._classes = map(slice, edges[:-1], edges[1:])
        self._pair_cells = terms.first[self._pairs], terms.second[self._pairs]
        self._products: Array | None = None
        self._build_basis()
        self._transposed = self._basis.T

    def _build_basis(self) -> None:
        terms, (_, rows) = self.terms, self.columns.shape
        hinges = range(self._hinges.start, self._hinges.stop, len(HINGE_START))
        steps = range(self._steps.start, self._steps.stop, KNOTS - 1)
        variables, levels = np.unique(terms.first[self._classes], return_counts=True)
        entries = 2 * len(hinges) + len(steps) + len(variables)  # per row: a column of the basis, and the value there
        indices, data = np.empty((rows, entries), np.int32), np.ones((rows, entries))
        self._tents = slice(0, KNOTS * len(hinges))
        self._bins = slice(self._tents.stop, self._tents.stop + KNOTS * len(steps))
        firsts = self._bins.stop + np.r_[0, np.cumsum(levels)]
        for start in range(0, rows, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            columns, index, value = self.columns[:, some], indices[some].T, data[some].T
            position = columns[terms.first[hinges]] - terms.lower[hinges, None]
            position *= (KNOTS - 1) / self._span[hinges, None]
            knot = np.minimum(position.astype(np.int32), KNOTS - 2)
            position -= knot
            knot += KNOTS * np.arange(len(hinges), dtype=np.int32)[:, None]
            left, right = (slice(side, 2 * len(hinges), 2) for side in (0, 1))
            index[left], value[left], index[right], value[right] = knot, 1 - position, knot + 1, position
            for k, step in enumerate(steps):
                passed = terms.lower[step : step + KNOTS - 1].searchsorted(columns[terms.first[step]], "right")
                index[2 * len(hinges) + k] = self._bins.start + KNOTS * k + passed
            index[entries - len(variables) :] = firsts[:-1, None] + columns[variables]
        starts = np.arange(rows + 1, dtype=np.int32) * entries
        self._basis = sparse.csr_matrix((data.ravel(), indices.ravel(), starts), shape=(rows, firsts[-1]))

    def mean(self, shares: Array) -> Array:
        """Return each feature's mean, (..., features), with (..., n) row weights that sum to 1."""
        shape, shares = shares.shape[:-1], np.atleast_2d(shares)
        fits = len(shares)
        mean = np.empty((fits, len(self.terms)))
        mean[:, self._linear] = matmul(shares, self.columns.T)[:, self.terms.first[self._linear]]
        if len(self._pair_cells[0]):
            mean[:, self._pairs] = self._pair_means(shares)
        dense = slice(0, self._pairs.stop)
        mean[:, dense] = (mean[:, dense] - self._origin[dense]) / self._span[dense]
        if self._basis.nnz:
            mass = (self._transposed @ shares.T).T
            mean[:, self._hinges] = matmul(mass[:, self._tents].reshape(-1, KNOTS), _HINGES).reshape(fits, -1)
            mean[:, self._steps] = matmul(mass[:, self._bins].reshape(-1, KNOTS), _STEPS).reshape(fits, -1)
            mean[:, self._classes] = mass[:, self._bins.stop :]
        return mean.reshape(*shape, -1)

    def _pair_means(self, shares: Array) -> Array:
        """Return the means of squares and products, in their own units. For many fits it pays to hold their columns."""
        first, second = self._pair_cells
        if len(shares) == 1 or len(first) * shares.shape[1] > _HELD_VALUES:
            weighted = (self.columns * np.sqrt(own) for own in shares)
            return np.array([matmul(each, each.T)[first, second] for each in weighted])
        if self._products is None:
            self._products = self.columns[first] * self.columns[second]
        return matmul(shares, self._products.T)

    def features(self, chosen: Array, out: Array | None = None) -> Array:
        """Return the dense (terms, n) values of a few features, at ascending positions."""
        features = self.terms.take(chosen).unscaled(self.columns, out=out)
        features -= self._origin[chosen, None]
        features *= 1 / self._span[chosen, None]
        return features

    def mean_and_sd(self) -> tuple[Array, Array]:
        """Return each feature's mean and standard deviation, with equal weights."""
        rows = self.columns.shape[1]
        mean = self.mean(np.full(rows, 1 / rows))
        variance = mean - mean**2  # right for the features that are 0 or 1
        for start in range(0, self._pairs.stop, 32):
            chosen = np.arange(start, min(start + 32, self._pairs.stop))
            variance[chosen] = self.features(chosen).var(axis=1)
        # A row's two tents are neighbours, so a hinge's square needs only these two sums over the rows.
        tents = self._tents.stop
        entries = slice(0, 2 * tents // KNOTS)
        knot, height = (part.reshape(rows, -1)[:, entries] for part in (self._basis.indices, self._basis.data))
        own = np.bincount(knot.ravel(), (height**2).ravel(), tents).reshape(-1, KNOTS)
        shared = np.bincount(knot[:, ::2].ravel(), (height[:, ::2] * height[:, 1::2]).ravel(), tents).reshape(-1, KNOTS)
        squares = own @ _HINGES**2 + 2 * shared[:, :-1] @ (_HINGES[:-1] * _HINGES[1:])
        variance[self._hinges] = squares.ravel() / rows - mean[self._hinges] ** 2
        return mean, np.sqrt(np.maximum(variance, 0) * rows / max(rows - 1, 1))
