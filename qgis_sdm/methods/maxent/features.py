"""Which features a Maxent model has, and their default penalties. Both follow maxnet 0.1.4."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from ...core.arrays import Array, row_keys
from ...core.samples import Variable
from ..base import TrainingData
from .design import HINGE_END, HINGE_START, KNOTS, Design
from .terms import CATEGORY, HINGE, LINEAR, PRODUCT, QUADRATIC, THRESHOLD, MaxentFit, Terms

# Numbers of presences, and the penalty factor at each.
_FACTORS = {
    LINEAR: ((10, 30, 100), (1.0, 0.2, 0.05)),
    QUADRATIC: ((0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)),
    PRODUCT: ((0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)),
    HINGE: ((0,), (0.5,)),
    THRESHOLD: ((0, 100), (2.0, 1.0)),
    CATEGORY: ((0, 10, 17), (0.65, 0.5, 0.25)),
}


class Features:
    """One fit's features, scaled to [0, 1]. Presences enter the fit only through `target` and `penalty`."""

    def __init__(self, training: TrainingData, classes: str) -> None:
        self._names = [variable.name for variable in training.variables]
        self.terms = _terms(training, classes)
        self.background = Design(self.terms, training.background)
        self.target, spread = Design(self.terms, training.presences).mean_and_sd()
        self.penalty = _penalty(self.terms.kind, self.target, spread, len(training.presences))

    def fitted(self, beta: Array) -> MaxentFit:
        kept = np.flatnonzero(beta)
        return MaxentFit(self.terms.take(kept), beta[kept])

    def coefficients_of(self, fit: MaxentFit, variables: Sequence[Variable]) -> Array:
        """Return the coefficients of a fit with other variables, for the features that it shares with this one."""
        column = np.array([self._names.index(each.name) if each.name in self._names else -1 for each in variables])
        theirs = replace(fit.terms, first=column[fit.terms.first], second=column[fit.terms.second])
        keys = [row_keys(np.column_stack(astuple(terms))) for terms in (self.terms, theirs)]
        _, here, there = np.intersect1d(keys[0], keys[1], return_indices=True)
        beta = np.zeros(len(self.terms))
        beta[here] = fit.coefficient[there]
        return beta


def _terms(training: TrainingData, classes: str) -> Terms:
    continuous = np.flatnonzero([not variable.categorical for variable in training.variables])
    columns = np.concatenate([training.presences.T, training.background.T], axis=1)
    columns = np.ascontiguousarray(columns)
    low, high = columns.min(axis=1), columns.max(axis=1)
    groups = [np.empty((5, 0))]

    def add(kind: int, first: Array | int, second: Array | int, lower: Array | float, upper: Array | float) -> None:
        group = np.empty((5, np.size(lower)))
        group[0], group[1], group[2], group[3], group[4] = kind, first, second, lower, upper
        groups.append(group)

    def add_pairs(kind: int, first: int, second: Array) -> None:
        products = columns[second]
        products *= columns[first]
        lower, upper = products.min(axis=1), products.max(axis=1)
        add(kind, first, second, lower, np.where(upper > lower, upper, lower + np.abs(lower) + 1))

    for variable in continuous.tolist():
        a, b = low[variable], high[variable]
        if "l" in classes:
            add(LINEAR, variable, variable, a, b)
        if "q" in classes:
            add_pairs(QUADRATIC, variable, np.array([variable]))
        if "p" in classes:
            add_pairs(PRODUCT, variable, continuous[continuous > variable])
        if "h" in classes:
            knots = np.linspace(a, b, KNOTS)
            add(HINGE, variable, variable, knots[HINGE_START], knots[HINGE_END])
        if "t" in classes:
            cuts = np.linspace(a, b, KNOTS + 2)[2:-1]  # maxnet skips the first inner cut
            add(THRESHOLD, variable, variable, cuts, cuts)
    for position, described in enumerate(training.variables):
        codes = np.arange(len(described.levels or ()))
        add(CATEGORY, position, position, codes, codes)
    table = np.concatenate(groups, axis=1)
    kind, first, second, lower, upper = table[:, np.argsort(table[0], kind="stable")]
    return Terms(kind.astype(np.int8), first.astype(np.int32), second.astype(np.int32), lower.copy(), upper.copy())


def _penalty(kind: Array, mean: Array, spread: Array, presences: int) -> Array:
    """Return each feature's default penalty, from its mean and sd at the presences (Phillips & Dudík 2008)."""
    factors = np.array([np.interp(presences, *_FACTORS[each]) for each in range(CATEGORY + 1)])
    factors[:HINGE] = factors[kind[kind < HINGE].max(initial=LINEAR)]  # l, q and p share the richest one's table
    spread = np.where(kind == HINGE, np.maximum(spread, presences**-0.5), spread)
    penalty = np.maximum(factors[kind] * spread / np.sqrt(presences), 0.001)
    penalty[(kind == THRESHOLD) & (np.minimum(mean, 1 - mean) < 0.5 / presences)] = 1.0
    return penalty
