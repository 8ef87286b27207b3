"""A quick stand-in for a costly function of a map's cells, learnt from a sample of them."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array
from ..core.linalg import eigh, matmul, solve
from ..methods.columns import Standardiser, moments

_HINGES = 128
_RIDGE = 1e-6
_USUAL = 0.99  # of the sample; the rest is too sparse to learn from
_LEAST_VARIANCE = 1e-4  # along any axis, so that rounding among near copies of a feature is not unusual
_ROWS = 1024  # at once, so that their hinges stay in the processor's cache


class Emulator:
    """A ridge regression of the square root of a positive function, on hinges that each part two rows of a sample.

    Such hinges lie where the data do, and need no training of their own.
    """

    def __init__(self, features: Array, target: Array, emphasis: Array) -> None:
        """Learn the (n,) target from (n, q) float32 features, each of which counts by its (q,) emphasis."""
        self._standardiser = Standardiser.of(features, range(features.shape[1]))
        rows = self._standardiser(features)
        variances, axes = eigh(moments(rows)[1])
        self._whitening = (axes / np.sqrt(variances.clip(_LEAST_VARIANCE))).T.astype(np.float32)
        self._farthest = np.quantile(self._distances(rows.T), _USUAL)
        # Where the function is large it matters more, so more of the hinges go there.
        chance = target + target.mean() + 1e-12
        first, second = rows[np.random.default_rng(0).choice(len(rows), (2, _HINGES), p=chance / chance.sum())]
        steps = (second - first) * emphasis
        slopes = steps * emphasis / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)
        self._hinges = np.c_[slopes, -(slopes * (first + second) / 2).sum(axis=1)].astype(np.float32)
        basis = np.vstack(self._basis(rows.T), dtype=float)
        gram = matmul(basis, basis.T) + _RIDGE * len(rows) * np.eye(len(basis))
        self._coefficients = solve(gram, matmul(basis, np.sqrt(target, dtype=float))).astype(np.float32)
        self._highest = np.quantile(self._coefficients @ basis, _USUAL)  # peaks, which a smooth estimate blunts

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The (n,) estimates at (n, q) features, and a mask of those not to trust: the unusual, and the highest."""
        columns, roots = self._standardiser(features).T, np.empty(len(features), np.float32)
        for start in range(0, len(roots), _ROWS):
            hinges, linear = self._basis(columns[:, start : start + _ROWS])
            on_hinges, on_linear = self._coefficients[:_HINGES], self._coefficients[_HINGES:]
            roots[start : start + _ROWS] = matmul(on_hinges, hinges) + matmul(on_linear, linear)
        return np.square(roots.clip(0)), (self._distances(columns) > self._farthest) | (roots > self._highest)

    def _basis(self, columns: Array) -> tuple[Array, Array]:
        """The hinges of (q, n) standardised features, and those features with a row of ones."""
        linear = np.vstack([columns, np.ones(columns.shape[1], np.float32)])
        hinges = matmul(self._hinges, linear)
        return np.maximum(hinges, 0, out=hinges), linear

    def _distances(self, columns: Array) -> Array:
        """The squared Mahalanobis distances of (q, n) standardised features from the sample."""
        whitened = matmul(self._whitening, columns)
        return np.einsum("ij,ij->j", whitened, whitened)
