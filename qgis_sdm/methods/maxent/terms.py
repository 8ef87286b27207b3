"""Maxent's features as formulas in the predictors' own units, and the fitted model that sums a few of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.linalg import matmul
from ...core.storing import stored
from ..base import Fit

LINEAR, QUADRATIC, PRODUCT, HINGE, THRESHOLD, CATEGORY = range(6)

_RUN_VALUES = 100_000  # feature values per run of rows: they stay in the processor's cache
_LEAST_RUN = 3072  # NumPy buffers shorter rows, and then clips them five times slower


@stored("maxent-terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """Features, sorted by kind. With x and y the `first` and `second` variable, each is one of:

    - x (linear, hinge) or x·y (quadratic, product), held to [lower, upper] and rescaled to [0, 1];
    - x ≥ lower (threshold), or x = lower (category).
    """

    kind: Array
    first: Array
    second: Array
    lower: Array
    upper: Array

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, chosen: Array) -> Terms:
        """Return the terms at these ascending positions."""
        return Terms(*(part[chosen] for part in (self.kind, self.first, self.second, self.lower, self.upper)))

    @property
    def origin(self) -> Array:
        return np.where(self.kind < THRESHOLD, self.lower, 0.0)

    @property
    def span(self) -> Array:
        return np.where(self.kind < THRESHOLD, self.upper - self.lower, 1.0)

    def unscaled(self, columns: Array, clamped: bool = True, out: Array | None = None) -> Array:
        """Return the (terms, n) origin + span·feature at (p, n) values. Unclamped, only hinges keep to their bounds."""
        squares, hinges, steps, classes = self.kind.searchsorted([QUADRATIC, HINGE, THRESHOLD, CATEGORY])
        held = slice(0 if clamped else hinges, steps)
        lower = self.lower[:, None]
        features = columns[self.first] if out is None else columns.take(self.first, 0, out, "clip")  # unbuffered
        features[squares:hinges] *= columns[self.second[squares:hinges]]
        np.clip(features[held], lower[held], self.upper[held, None], out=features[held])
        features[steps:classes] = features[steps:classes] >= lower[steps:classes]
        features[classes:] = features[classes:] == lower[classes:]
        return features

    def sum(self, coefficients: Array, values: Array, clamped: bool = True) -> Array:
        """Return the (..., n) Σ coefficient·feature, from (..., terms) coefficients and (n, p) values."""
        slope = coefficients / self.span
        eta = np.empty((*slope.shape[:-1], len(values)))
        run = max(_LEAST_RUN, _RUN_VALUES // max(1, len(self)))
        for start in range(0, len(values), run):
            # float64, since squares and products in raw units cancel, and thresholds must fall as they did in training
            columns = np.ascontiguousarray(values[start : start + run].T, np.float64)
            eta[..., start : start + run] = matmul(slope, self.unscaled(columns, clamped))
        eta -= (slope @ self.origin)[..., None]
        return eta


@stored("maxent")
@dataclass(frozen=True, eq=False)
class MaxentFit(Fit):
    """A fitted Maxent model: η = Σ coefficient·feature, over the features that kept a coefficient."""

    terms: Terms
    coefficient: Array
    clamped: bool = True

    @property
    def parameter_count(self) -> int:
        return len(self.terms)

    def unclamped(self) -> MaxentFit:
        return replace(self, clamped=False)

    def log_ratio(self, values: Array) -> Array:
        return self.terms.sum(self.coefficient, values, self.clamped)
