"""A niche as a plateau between limits: the product of logistic curves (after Huisman, Olff & Fresco 1993).

A spline draws slopes on a plateau, and in another climate a rise along one predictor then makes up for passing a limit
on another. Here nothing makes up for a limit. Each may lean a little on other predictors, as heat does on moisture.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.linalg import matmul
from ...core.storing import stored
from ..base import Fit, TrainingData
from ..columns import Standardiser
from ..gam import GamFit
from ..learners.cases import softplus

_MOST_PREDICTORS, _LEAST_EFFECT = 4, 0.2  # the effect is relative to the strongest predictor's
_NEGLIGIBLE = 6  # log rates this far below the records' best are all as good as none
_OWN_PENALTY, _OTHER_PENALTY = 0.05, 0.7  # on a limit's slopes: along its own predictor, and along the others
_MOST_STEPS = 100
_FLAT = 0.3  # a slope, for each standard deviation, that the penalty has all but removed


@stored("limits")
@dataclass(frozen=True)
class LimitsFit(Fit):
    standardiser: Standardiser
    slopes: Array  # (limits, q)
    intercepts: Array  # (limits,)
    class_columns: Array
    classes: GamFit  # of those columns

    def log_ratio(self, values: Array) -> Array:
        beyond = matmul(self.slopes.astype(values.dtype), self.standardiser(values).T)
        beyond += self.intercepts.astype(values.dtype)[:, None]
        return self.classes.log_ratio(values[:, self.class_columns]) - softplus(beyond).sum(axis=0)

    @property
    def freedom(self) -> int:
        """About how many parameters the limits use."""
        steep = np.abs(self.slopes) > _FLAT
        return int(steep.sum() + steep.any(axis=1).sum())


def fit_limits(training: TrainingData, gam: GamFit, feedback: Feedback) -> LimitsFit:
    """Return a point process with two limits on each of the GAM's leading predictors. Classes keep the GAM's terms."""
    from scipy.optimize import minimize

    count, values = len(training.presences), np.r_[training.presences, training.background]
    is_class = np.array([variable.categorical for variable in training.variables])
    terms = (term(column) for term, column in zip(gam.terms, values.T, strict=True))
    effects = np.array([own.clip(own[:count].max() - _NEGLIGIBLE).std() for own in terms]) * ~is_class
    columns = [j for j in np.argsort(-effects)[:_MOST_PREDICTORS] if effects[j] > _LEAST_EFFECT * effects.max()]
    axes, class_columns = np.r_[np.eye(len(columns)), -np.eye(len(columns))], np.flatnonzero(is_class)
    classes = replace(gam, terms=tuple(gam.terms[j] for j in class_columns))
    level = LimitsFit(Standardiser.of(values, columns), axes, np.zeros(len(axes)), class_columns, classes)
    if not columns:
        return level
    inputs = np.r_[level.standardiser(values).T, np.ones((1, len(values)))]
    weights = np.r_[np.full(count, 1 / count), training.weights]  # the records keep the likelihood bounded
    fixed = classes.log_ratio(values[:, class_columns])
    penalty = np.c_[np.where(axes, _OWN_PENALTY, _OTHER_PENALTY), np.zeros(len(axes))]

    def loss(flat: Array) -> tuple[float, Array]:
        feedback.check()
        limits = flat.reshape(penalty.shape)
        beyond, size = matmul(limits, inputs), np.sqrt(limits**2 + 0.01)  # a lasso with its corner rounded
        losses = softplus(beyond)
        log_rate = fixed - losses.sum(axis=0)
        rates = weights * np.exp(log_rate - log_rate.max())
        excess = count * rates / rates.sum() - (np.arange(len(rates)) < count)
        value = count * (np.log(rates.sum()) + log_rate.max()) - log_rate[:count].sum() + (penalty * size).sum()
        return value, (penalty * limits / size - matmul(np.exp(beyond - losses) * excess, inputs.T)).ravel()

    # Each limit starts near the last records on its side.
    along = axes @ inputs[:-1, :count]
    steepness = 2 / along.std(axis=1).clip(0.1)
    start = steepness[:, None] * np.c_[axes, -np.quantile(along, 0.95, axis=1)]
    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS, "ftol": 1e-7})
    limits = found.x.reshape(penalty.shape)
    return replace(level, slopes=limits[:, :-1], intercepts=limits[:, -1])
