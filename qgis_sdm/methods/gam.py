"""Generalised additive and linear models: a point process for records and a background, logistic with absences.

A spline is a natural cubic one, split into a straight line and a part whose ridge penalty is ∫f''². Each has its own
smoothing parameter, so a useless predictor shrinks away (Marra & Wood 2011). Those parameters maximise the restricted
likelihood, by Fellner–Schall updates (Wood & Fasiolo 2017). This is mgcv's `bs="cr", select=TRUE, method="REML"`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, log_sum_exp
from ..core.feedback import Feedback
from ..core.linalg import matmul, solve
from ..core.samples import Variable
from ..core.storing import stored
from .base import Fit, Method, TrainingData
from .learners.cases import cases_of, logistic
from .quantiles import knots_passed, round_quantiles
from .settings import Setting, Settings

_LEAST_PENALTY, _MOST_PENALTY = 1e-5, 1e6  # the least only keeps collinear or separating terms finite
_MOST_ROUNDS = 100
_ROWS_AT_ONCE = 4096  # so that the design matrix is never copied whole
_STALE = 1.0  # most rounds only tune the smoothing, and move the fit too little to change its curvature
_SETTLED = 0.02  # the largest change of a term's degrees of freedom in a round


@stored("gam-term")
@dataclass(frozen=True)
class Term:
    """One predictor's part of the linear predictor: a polynomial in each piece, or a constant for each class."""

    knots: Array | None  # (k,) ascending, so k + 1 pieces; None for classes
    coefficients: Array  # (degree + 1, pieces, ...) from the highest power of x − the piece's first knot

    def __call__(self, x: Array) -> Array:
        """Return the term's (n, ...) values at (n,) values of its predictor."""
        if self.knots is None:  # the last piece, of zeros, is that of an unseen class
            return self.coefficients[0][x.astype(np.intp)]
        x = np.ascontiguousarray(x)
        piece = knots_passed(self.knots, x)
        offset = x - np.r_[self.knots[0], self.knots].take(piece, mode="wrap")  # the quickest mode
        offset = offset.reshape(-1, *[1] * (self.coefficients.ndim - 2))
        total = self.coefficients[0].take(piece, axis=0, mode="wrap")
        for row in self.coefficients[1:]:
            total *= offset
            total += row.take(piece, axis=0, mode="wrap")
        return total


@stored("gam")
@dataclass(frozen=True)
class GamFit(Fit):
    terms: tuple[Term, ...]
    intercept: float
    degrees_of_freedom: float | None  # effective; None with absences, where the AICc of records does not apply

    def log_ratio(self, values: Array) -> Array:
        terms = (term(x) for term, x in zip(self.terms, values.T, strict=True) if term.coefficients.any())
        return sum(terms, np.full(len(values), self.intercept))

    @property
    def parameter_count(self) -> int | None:
        return None if self.degrees_of_freedom is None else round(self.degrees_of_freedom)


class _Likelihood(NamedTuple):
    value: float
    gradient: Array
    information: Callable[[], Array]  # the negative Hessian, which a rejected step does not need


def _basis(variable: Variable, records: Array, others: Array, settings: Settings) -> tuple[Term, list[int]]:
    """Return a term whose last axis runs over basis functions, and the sizes of the groups of them that share a
    penalty.
    """
    if variable.levels is not None:
        return Term(None, np.eye(len(variable.levels) + 1)[None, :, :-1]), [len(variable.levels)]
    # Records and other rows count alike, so that the knots resolve a narrow niche.
    spaced = np.rint(np.linspace(0, 1, len(records)) * (len(others) - 1)).astype(int)
    both = np.sort(np.r_[records, np.sort(others)[spaced]])
    knots = round_quantiles(both, np.linspace(0, 1, settings["KNOTS"] if settings["TERMS"] == "spline" else 5))
    middle, scale = knots[len(knots) // 2], np.ptp(knots) / 4 or 1.0
    if settings["TERMS"] != "spline" or len(knots) < 3:
        degree = 2 if settings["TERMS"] == "quadratic" else 1
        powers = np.eye(degree + 1)[::-1, 1:] * scale ** -np.arange(1.0, degree + 1)
        return Term(np.array([middle]), np.stack([powers, powers], axis=1)), [degree]
    return _natural_spline(knots, (knots - middle) / scale, scale), [1, len(knots) - 2]


def _natural_spline(knots: Array, line: Array, scale: float) -> Term:
    """Return a basis of natural cubic splines: a line, then shapes with ∫f''² = 1 in units of `scale` (Wood 2017,
    5.3.1).
    """
    widths = np.diff(knots)[:, None] / scale
    kinks = np.diff(np.diff(np.eye(len(knots)), axis=0) / widths, axis=0)
    shared = np.diag(widths[1:-1, 0], 1) / 6
    bends = np.linalg.solve(np.diag((widths[:-1] + widths[1:])[:, 0]) / 3 + shared + shared.T, kinks)
    roughness, shapes = np.linalg.eigh(kinks.T @ bends)  # ∫f''² is this quadratic form of the values at the knots
    values = np.column_stack([line, shapes[:, 2:] / np.sqrt(roughness[2:])])
    pieces = np.zeros((4, len(knots) + 1, len(knots) - 1))
    cubic, square, slope, level = pieces
    square[2:-1] = bends @ values / 2
    cubic[1:-1] = np.diff(square[1:], axis=0) / (3 * widths)
    slope[1:-1] = np.diff(values, axis=0) / widths - widths * (2 * square[1:-1] + square[2:]) / 3
    slope[0], slope[-1] = slope[1], slope[-2] + widths[-1] * square[-2]
    level[0], level[1:] = values[0], values
    return Term(knots, pieces / scale ** np.arange(3.0, -1, -1)[:, None, None])


def _point_process(records: Array, background: Array, weights: Array) -> Callable[[Array], _Likelihood]:
    """Return the likelihood Σ η over m records − m · log Σ weights · exp(η) over the background, from design
    matrices.
    """
    count, totals = len(records), records.sum(axis=0)

    def likelihood(beta: Array) -> _Likelihood:
        linear = matmul(background, beta)
        log_total = log_sum_exp(linear, weights)
        shares = weights * np.exp(linear - log_total)
        mean = matmul(shares, background)

        def information() -> Array:
            relevant, total = np.flatnonzero(shares > 1e-9 / len(shares)), np.zeros((len(beta), len(beta)))
            for rows in np.split(relevant, range(_ROWS_AT_ONCE, len(relevant), _ROWS_AT_ONCE)):
                scaled = background.take(rows, axis=0)
                scaled -= mean
                scaled *= np.sqrt(count * shares[rows])[:, None]
                total += matmul(scaled.T, scaled)
            return total

        return _Likelihood(float(totals @ beta) - count * log_total, totals - count * mean, information)

    return likelihood


def _bernoulli(design: Array, present: Array, weights: Array) -> Callable[[Array], _Likelihood]:
    def likelihood(beta: Array) -> _Likelihood:
        linear = matmul(design, beta)
        fitted = logistic(linear)
        return _Likelihood(
            -weights @ np.logaddexp(0, (1 - 2 * present) * linear),
            matmul(design.T, weights * (present - fitted)),
            lambda: matmul(design.T, design * (weights * fitted * (1 - fitted))[:, None]),
        )

    return likelihood


def _maximised(
    likelihood: Callable[[Array], _Likelihood], group: Array, smoothing: float | None, feedback: Feedback
) -> tuple[Array, float]:
    """Return the coefficients and their effective degrees of freedom, by damped Newton steps between smoothing updates.

    `group` numbers each coefficient's penalty. Group 0 is not penalised, and without `smoothing` none is.
    """
    beta, freedom = np.zeros(len(group)), np.zeros(group.max() + 1)
    smoothed = (np.arange(len(freedom)) > 0) & (smoothing is not None)
    penalties, current = np.where(smoothed, 1.0, _LEAST_PENALTY), likelihood(beta)
    moved: Array | float = np.inf  # the gains since the information was last worked out
    for _ in range(_MOST_ROUNDS):
        feedback.check()
        ridge = penalties[group]
        if moved > _STALE or not smoothing:
            information, moved = current.information(), 0.0
        covariance = solve(information + np.diag(ridge), np.eye(len(ridge)))
        gradient, before = current.gradient - ridge * beta, current.value - ridge @ beta**2 / 2
        step = covariance @ gradient
        gain = step @ gradient
        moved += gain
        while (current := likelihood(beta + step)).value - ridge @ (beta + step) ** 2 / 2 < before - 1e-9:
            step /= 2
        beta = beta + step
        earlier, freedom = freedom, np.bincount(group, 1 - ridge * covariance.diagonal(), len(freedom))
        if gain < (1e-2 if smoothing else 1e-8) and np.abs(freedom - earlier).max() < _SETTLED:
            break
        if smoothing and gain < 10:  # far from the optimum, the coefficients say nothing of the smoothness
            wanted = smoothing * freedom / np.maximum(np.bincount(group, beta**2, len(freedom)), 1e-300)
            penalties = np.where(smoothed, wanted.clip(_LEAST_PENALTY, _MOST_PENALTY), penalties)
    return beta, float(freedom.sum())


def fit_gam(training: TrainingData, settings: Settings, feedback: Feedback) -> tuple[GamFit, float]:
    """Fit a GAM, and return it with its effective degrees of freedom."""
    columns = zip(training.variables, training.presences.T, training.background.T, strict=True)
    bases, sizes = zip(*(_basis(*each, settings) for each in columns), strict=True)

    def design(values: Array) -> Array:
        matrix = np.ones((len(values), 1 + sum(map(sum, sizes))))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            matrix[rows, 1:] = np.column_stack([basis(x) for basis, x in zip(bases, values[rows].T, strict=True)])
        return matrix

    if training.absences:
        cases = cases_of(training)
        likelihood = _bernoulli(design(cases.values), cases.present, cases.weights)
    else:
        likelihood = _point_process(design(training.presences), design(training.background), training.weights)
    groups = np.concatenate([[1], *sizes])
    smoothing = settings["SMOOTHING"] if settings["TERMS"] == "spline" else None
    beta, freedom = _maximised(likelihood, np.repeat(np.arange(len(groups)), groups), smoothing, feedback)
    parts = np.split(beta[1:], np.cumsum(list(map(sum, sizes)))[:-1])
    terms = tuple(
        replace(basis, coefficients=basis.coefficients @ part) for basis, part in zip(bases, parts, strict=True)
    )
    return GamFit(terms, float(beta[0]), None if training.absences else freedom), freedom


GAM = Method(
    id="gam",
    label="GAM or GLM",
    help="Adds up one smooth response for each predictor: a generalised additive model, which finds how smooth each "
    "should be. With straight or quadratic terms it is a plain generalised linear model. With absences it gives the "
    "probability of presence. With a background it is a point process, on the same scales as Maxent. Predictors do "
    "not interact.",
    citation="Wood (2017) Generalized Additive Models: An Introduction with R. CRC Press; Warton & Shepherd (2010) "
    "Annals of Applied Statistics 4: 1383–1402",
    transform="cloglog",
    transform_with_absences="odds",
    fit=lambda training, settings, feedback: fit_gam(training, settings, feedback)[0],
    settings=(
        Setting(
            "TERMS",
            "Shape of the responses",
            "'spline': any smooth curve, penalised so that it bends only where the data ask. 'quadratic': a bell or a "
            "slope. 'linear': a slope. The last two are not penalised, so they need about ten records for each term.",
            str,
            "spline",
            choices=("spline", "quadratic", "linear"),
            grid=("spline", "quadratic", "linear"),
            advanced=False,
        ),
        Setting("KNOTS", "Knots", "For splines: the most knots of each, mgcv's k.", int, 10, minimum=3, maximum=50),
        Setting(
            "SMOOTHING",
            "Smoothing multiplier",
            "For splines: larger values give smoother responses. It is mgcv's gamma.",
            float,
            1.0,
            minimum=0.1,
            maximum=100,
            grid=(1.0, 1.5, 2.5, 4.0),
        ),
    ),
    tags=("glm", "generalized additive model", "logistic regression", "spline", "mgcv", "point process"),
)
