"""Which values are novel to a model: outside its training ranges, or in a combination that training never saw."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.linalg import eigh, matmul
from ..model.model import Model

# Of standardised predictors. Where one is a sum of others, as bio7 is, rounding alone would otherwise look novel.
_LEAST_VARIANCE = 1e-4
_ROUNDING = 1e-5  # so that no training row passes 1 in single precision


class Mahalanobis:
    """The squared Mahalanobis distance from the (n, p) float32 rows of a reference, in some of their columns."""

    def __init__(self, reference: Array, columns: Sequence[int]) -> None:
        chosen = reference[:, columns].astype(np.float64)
        mean, spread = chosen.mean(axis=0), np.where(np.ptp(chosen, axis=0), chosen.std(axis=0), 1)
        standard = (chosen - mean) / spread
        variances, axes = eigh(matmul(standard.T, standard) / len(standard))
        self._columns, self._mean = list(columns), mean.astype(np.float32)[:, None]
        self._whitening = ((axes / np.sqrt(variances.clip(_LEAST_VARIANCE))).T / spread).astype(np.float32)

    def __call__(self, values: Array) -> Array:
        centred = values.T[self._columns]
        centred -= self._mean
        whitened = matmul(self._whitening, centred)
        return np.einsum("ij,ij->j", whitened, whitened)


class Novelty:
    """A test of which values are novel to a model. Make it once, and call it from any thread.

    `values` are (n, p) float32 rows of all the model's predictors, as `Prediction.runs` gives them. Only those that
    the fit used count. Combinations need the training rows, and are of continuous predictors alone.
    """

    def __init__(self, model: Model) -> None:
        domain, values = model.estimator.domain, model.training_values
        rows = None if values is None else values.astype(np.float32)
        self.ranges: dict[int, Array] = {}  # by predictor: the least and the greatest value in training
        self.unseen: dict[int, Array] = {}  # by categorical predictor: a mask of its codes; the last is UNSEEN
        for j, bounds in zip(domain.columns.tolist(), np.c_[domain.lower, domain.upper], strict=True):
            count = len(model.variables[j].levels or ())
            if count and model.estimator.fit.knows_classes:
                self.unseen[j] = ~np.isin(np.arange(count + 1), np.arange(count) if rows is None else rows[:, j])
            else:
                self.ranges[j] = np.array(bounds if rows is None else [rows[:, j].min(), rows[:, j].max()], np.float32)
        continuous = [j for j, (low, high) in self.ranges.items() if low < high and not model.variables[j].levels]
        self.knows_combinations = rows is not None and bool(continuous)
        if rows is not None and continuous:
            self._distances = Mahalanobis(rows, continuous)
            self._farthest = np.float32(self._distances(rows).max() * (1 + _ROUNDING))

    def outside(self, values: Array) -> Array:
        """Return a mask of the rows with a value outside its training range, or an unseen class: where MESS is
        negative.
        """
        outside = np.zeros(len(values), bool)
        for j, (low, high) in self.ranges.items():
            outside |= (values[:, j] < low) | (values[:, j] > high)
        for j, unseen in self.unseen.items():
            outside |= unseen[values[:, j].astype(np.intp)]
        return outside

    def combinations(self, values: Array) -> Array:
        """Return NT2 (Mesgaran et al. 2014): the squared Mahalanobis distance, over the greatest among the training
        rows.
        """
        return self._distances(values) / self._farthest

    def __call__(self, values: Array) -> Array:
        """Return a mask of the rows that are novel in either way; by range alone, unless it `knows_combinations`."""
        outside = self.outside(values)
        return outside | (self.combinations(values) > 1) if self.knows_combinations else outside
