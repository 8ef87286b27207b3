"""How much a model owes to each predictor: by permutation, by jackknife, or by Maxent's contribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Samples
from ..core.threads import threaded
from ..methods.base import Method
from ..methods.settings import Settings
from ..model.metrics import auc
from ..model.model import Model
from ..model.training import Estimator, Problem, train
from ..model.validation import EvaluationSet, FoldFit, defined_mean, validate

Fold = TypeVar("Fold")

SHUFFLES = 10
MOST_FOLDS = 10  # leave-one-out fits are so alike that a spread of ten gives the same mean
_LEAST_PRESENCES, _LEAST_OTHERS = 300, 1000  # scored in one shuffle


@dataclass(frozen=True, eq=False)
class Importance:
    names: tuple[str, ...]
    by_fit: Array  # (fits, p) percentages; each row sums to 100, or is all zeros

    @property
    def mean(self) -> Array:
        return self.by_fit.mean(axis=0)

    @property
    def sd(self) -> Array:
        return self.by_fit.std(axis=0, ddof=1) if len(self.by_fit) > 1 else np.full(len(self.names), np.nan)

    @property
    def order(self) -> Array:
        """Positions, from the most important predictor."""
        return np.argsort(-self.mean, kind="stable")


def permutation_importance(
    samples: Samples, fits: Sequence[FoldFit] | Estimator, seed: int, feedback: Feedback, shuffles: int = SHUFFLES
) -> Importance:
    """The training AUC lost by shuffling each predictor: for each fold's fit, or for the one fit to all usable rows."""
    if isinstance(fits, Estimator):
        pairs = [(fits, samples.usable)]
    else:
        pairs = [(fit.estimator, samples.without(fit.fold)) for fit in spread_over(fits)]
    losses = []
    for i, (estimator, rows) in enumerate(pairs):
        part = feedback.part(i / len(pairs), (i + 1) / len(pairs))
        losses.append(_auc_losses(samples, rows, estimator, np.random.default_rng([seed, 2, i]), shuffles, part))
    return Importance(samples.names, _percentages(np.array(losses)))


def model_importance(model: Model, seed: int, feedback: Feedback, shuffles: int = SHUFFLES) -> Importance:
    """By permutation: over the model's folds, if it has any."""
    samples = model.require_samples("permutation importance")
    fits = model.fold_fits(feedback.part(0, 0.5)) or model.estimator
    return permutation_importance(samples, fits, seed, feedback.part(0.5, 1), shuffles)


def spread_over(folds: Sequence[Fold]) -> Sequence[Fold]:
    """All the folds, or MOST_FOLDS evenly spaced ones."""
    return [folds[i] for i in np.linspace(0, len(folds) - 1, min(len(folds), MOST_FOLDS)).round().astype(int)]


def _percentages(amounts: Array) -> Array:
    amounts = np.maximum(amounts, 0)
    totals = amounts.sum(axis=-1, keepdims=True)
    return 100 * amounts / np.where(totals > 0, totals, 1)


def _auc_losses(
    samples: Samples, rows: Array, estimator: Estimator, rng: np.random.Generator, shuffles: int, feedback: Feedback
) -> Array:
    """The (p,) mean losses of AUC. Where presences or background rows are many, each shuffle scores one slice of them.

    The AUC is a mean over pairs of those two, so its expectation is the same, and the shuffles together score every
    row. All predictors get the same shuffles, so their order does not matter.
    """
    contrast, fit = EvaluationSet.training(samples, rows), estimator.fit
    count, weights = len(contrast.presences), np.r_[contrast.weights]
    members = np.r_[contrast.presences, contrast.others]
    columns = estimator.domain.select(samples.values[members], clamp=False).T  # training rows need no clamping
    log_prior = np.zeros(len(members)) if samples.prior is None else np.log(samples.prior[members])
    score = fit.score(columns.T, log_prior)
    trials = []
    slices = _slices(count, _LEAST_PRESENCES, shuffles, rng), _slices(len(weights), _LEAST_OTHERS, shuffles, rng)
    for presences, others in zip(*slices, strict=True):
        scored = np.r_[presences, count + others]
        trials.append((scored, rng.permutation(len(members))[scored], weights[others]))

    def trial_auc(score: Array, weights: Array) -> float:
        score = score.astype(np.float32)  # so that rounding in a partial sum breaks no ties
        return auc(np.sort(score[: -len(weights)]), score[-len(weights) :], weights)

    def loss(column: int) -> float:
        used, part, rest = np.arange(len(columns)), fit, log_prior
        if (summand := fit.summand(column)) is not None:
            used, part = summand
            if not len(used):
                return 0.0
            rest = score - part.log_ratio(columns[used].T)
        relevant, total = columns if part is fit else columns[used], 0.0
        for start in range(0, shuffles, SHUFFLES):  # several at once, as a forest is slow on few rows
            feedback.check()
            parts, donor_parts, weights = zip(*trials[start : start + SHUFFLES], strict=True)
            scored, donors = np.concatenate(parts), np.concatenate(donor_parts)
            values = relevant.take(scored, axis=1)
            values[used.searchsorted(column)] = columns[column, donors]
            scores = np.split(
                part.score(values.T, rest[scored]), np.cumsum([len(each) for each in parts[:-1]], dtype=int)
            )
            total += sum(map(trial_auc, scores, weights))
        return (unshuffled - total) / shuffles

    unshuffled = 0.0
    for scored, _, slice_weights in trials:
        unshuffled += trial_auc(score[scored], slice_weights)
    losses = np.zeros(len(samples.variables))
    losses[estimator.domain.columns] = list(threaded(loss, range(len(columns)), feedback))
    return np.where(losses > 1e-9, losses, 0)


def _slices(rows: int, least: int, shuffles: int, rng: np.random.Generator) -> list[Array]:
    """For each shuffle, ascending row numbers: the rows are dealt at random into slices of at least this many."""
    dealt = np.array_split(rng.permutation(rows), min(max(rows // least, 1), shuffles))
    return [np.sort(dealt[shuffle % len(dealt)]) for shuffle in range(shuffles)]


def contribution(samples: Samples, method: Method, settings: Settings, seed: int, feedback: Feedback) -> Importance:
    """Each predictor's share of the gain, in each fold's fit, or without folds in the fit to all usable rows."""
    credit = method.contribution
    if credit is None:
        raise SdmError(f"Contribution is defined for Maxent only, and this model is {method.label}; use 'permutation'.")

    def shares(rows: Array) -> Array:
        problem, amounts = Problem(samples, rows, seed, feedback.quiet()), np.zeros(len(samples.variables))
        amounts[problem.domain.columns] = credit(problem.training, settings, feedback.quiet())
        return amounts

    masks = [samples.without(fold) for fold in spread_over(samples.folds)] or [samples.usable]
    return Importance(samples.names, _percentages(np.array(list(threaded(shares, masks, feedback)))))


class Performance(NamedTuple):
    """A metric's mean over the folds' fits. NaN where no fit succeeded, and for validation without folds."""

    training: float
    validation: float


@dataclass(frozen=True)
class Jackknife:
    names: tuple[str, ...]
    metric: str
    complete: Performance
    without: tuple[Performance, ...]
    alone: tuple[Performance, ...]


def jackknife(
    samples: Samples, method: Method, settings: Settings, seed: int, metric: str, feedback: Feedback
) -> Jackknife:
    """Refit without each predictor, and with it alone."""
    names = samples.names
    subsets = [names, *(names[:j] + names[j + 1 :] for j in range(len(names))), *((name,) for name in names)]
    failures: list[SdmError] = []

    def performance(subset: tuple[str, ...]) -> Performance:
        kept, training, fits = samples.keeping(subset), [], []
        for fold in (samples.folds or [None]) if subset else ():
            feedback.check()
            rows = samples.usable if fold is None else samples.without(fold)
            try:
                estimator = train(kept, rows, method, settings, seed, feedback.quiet(), quick=True)
            except SdmError as error:
                feedback.note(f"Some jackknife fits failed, and are left out. {error}")
                failures.append(error)
                continue
            score = estimator.score_samples(kept)
            training.append(EvaluationSet.training(kept, rows).metric(metric, score, estimator.scaling))
            if fold is not None:
                fits.append(FoldFit(fold, estimator, score))
        return Performance(defined_mean(training), getattr(validate(samples, fits, feedback.quiet())[0], metric))

    complete, *rest = threaded(performance, subsets, feedback)
    if failures and all(np.isnan(each.training) for each in rest):
        raise SdmError(f"No jackknife fit could be made; use permutation importance. {failures[0]}")
    return Jackknife(names, metric, complete, tuple(rest[: len(names)]), tuple(rest[len(names) :]))
