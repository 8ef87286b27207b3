"""A model that Java Maxent fitted, which predicts as Java does."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.storing import stored
from ..base import Fit
from .terms import MaxentFit


@stored("imported-maxent")
@dataclass(frozen=True, eq=False)
class ImportedFit(Fit):
    """A fit by Java Maxent. Unlike ours, its hinges keep rising when unclamped, and its raw output stops at 1."""

    formula: MaxentFit
    opening: Array  # for each term: 1 for a hinge that is open above, −1 for one that is open below, and else 0
    ceiling: float  # the log ratio at which raw is 1

    knows_classes = False  # Java lists only those that have an effect

    @property
    def parameter_count(self) -> int:
        return self.formula.parameter_count

    def unclamped(self) -> ImportedFit:
        return replace(self, formula=self.formula.unclamped())

    def log_ratio(self, values: Array) -> Array:
        eta, terms = self.formula.log_ratio(values), self.formula.terms
        for k in () if self.formula.clamped else np.flatnonzero(self.opening):
            x = values[:, terms.first[k]].astype(np.float64)
            beyond = np.maximum(x - terms.upper[k], 0) if self.opening[k] > 0 else np.minimum(x - terms.lower[k], 0)
            eta += self.formula.coefficient[k] / (terms.upper[k] - terms.lower[k]) * beyond
        return np.minimum(eta, self.ceiling)
