"""The fit of the one-click method: a weighted mean of log odds, with weights that follow the density of the data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.linalg import matmul
from ...core.samples import Variable
from ...core.storing import stored
from ..base import Fit
from ..columns import Standardiser, moments
from ..learners.cases import Cases
from ..matching import Matching

_LEAST_VARIANCE = 0.02  # along any axis, so that a slight change among near copies of a predictor is not far away
_HELD = 0.95  # of the data lie within a squared distance of 1
_DENSE, _THIN = 0.5, 1.3  # squared distances


@stored("auto-part")
@dataclass(frozen=True)
class Part:
    fit: Fit
    weight: float = 1.0
    shift: float = 0.0  # turns the fit's log ratio into log odds
    matching: Matching | None = None  # where the fit has columns of its own

    def log_odds(self, values: Array) -> Array:
        return self.fit.log_ratio(values if self.matching is None else self.matching(values)) + self.shift


@stored("auto")
@dataclass(frozen=True)
class AutoFit(Fit):
    """The weighted mean of its parts' log odds."""

    parts: tuple[Part, ...]

    def log_ratio(self, values: Array) -> Array:
        return self.blend(np.array([part.log_odds(values) for part in self.parts]), values)

    def blend(self, log_odds: Array, values: Array) -> Array:
        """Combine the parts' (parts, n) log odds at the (n, p) values into (n,) log odds."""
        total = sum(part.weight for part in self.parts)
        return np.sum([part.weight / total * own for part, own in zip(self.parts, log_odds, strict=True)], axis=0)

    @property
    def voting_trees(self) -> int:
        return sum(part.fit.voting_trees for part in self.parts)

    def unclamped(self) -> AutoFit:
        return replace(self, parts=tuple(replace(part, fit=part.fit.unclamped()) for part in self.parts))


@stored("envelope")
@dataclass(frozen=True)
class Envelope:
    """How far conditions are from the bulk of the data, by Mahalanobis distance over the continuous predictors."""

    standardiser: Standardiser
    whitening: Array  # (q, q)

    @classmethod
    def of(cls, variables: tuple[Variable, ...], cases: Cases) -> Envelope:
        """Return the envelope of some cases.

        Records count as much as the background, as a species may live in its corner.
        """
        columns = [j for j, variable in enumerate(variables) if not variable.categorical]
        if cases.presence_count <= len(columns) + 1:  # a covariance of so few would tell each of them
            cases = cases._replace(weights=cases.weights * (1 - cases.present))
        standardiser = Standardiser.of(cases.values, columns, cases.weights)
        variances, axes = np.linalg.eigh(moments(standardiser(cases.values), cases.weights)[1])
        unscaled = cls(standardiser, (axes / np.sqrt(variances + _LEAST_VARIANCE)).T)
        order = np.argsort(distances := unscaled._squared_distances(cases.values))
        edge = distances[order[np.cumsum(cases.weights[order]).searchsorted(_HELD * cases.weights.sum())]]
        return cls(standardiser, unscaled.whitening / np.sqrt(edge or 1))

    def thinness(self, values: Array) -> Array:
        """Return how thin the data are at each of the (n, p) values: from 0 among them to 1 beyond them."""
        return ((self._squared_distances(values) - _DENSE) / (_THIN - _DENSE)).clip(0, 1)

    def _squared_distances(self, values: Array) -> Array:
        whitened = matmul(self.whitening.astype(values.dtype), self.standardiser(values).T)
        return np.einsum("ij,ij->j", whitened, whitened)


@stored("graded-auto")
@dataclass(frozen=True)
class GradedFit(AutoFit):
    """A blend whose weights pass from the parts' own, where the data are dense, to others where they are thin."""

    thin_weights: Array  # (parts,) with a sum of 1
    envelope: Envelope

    def blend(self, log_odds: Array, values: Array) -> Array:
        dense = super().blend(log_odds, values)
        return dense + self.envelope.thinness(values) * ((self.thin_weights[:, None] * log_odds).sum(axis=0) - dense)
