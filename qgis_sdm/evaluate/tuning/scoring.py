"""How candidates are judged: on the model's own folds, or by AICc. Records held apart are never looked at."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.samples import SHARED, Samples
from ...model.metrics import Background
from ...model.model import Model
from ...model.scales import Scaling
from ...model.thresholds import TENTH_PERCENTILE, presence_thresholds
from ...model.training import Estimator
from ...model.validation import POOLED, EvaluationSet, defined_mean, leaves_one_out
from ..aicc import Likelihood
from .likelihood import RecordLikelihood, gain_less_error, held_out_masks
from .names import METRIC_LABELS


class Score(NamedTuple):
    """A candidate's scores on one fold, or their means over the folds."""

    training: float = math.nan
    value: float = math.nan  # the validation metric, or the AICc
    parameters: int | None = None
    auc: float = math.nan  # this and `omission` are of the held-out records, whatever the metric
    omission: float = math.nan
    log_likelihoods: Sequence[Array] = ()  # on one fold: of the held-out records, on each landscape
    sd: float = math.nan  # of `value` over the folds
    gain: float = math.nan  # in log likelihood over the starting model, less its standard error
    failure: str = ""  # why it could not be fitted


def mean_score(folds: Sequence[Score], start: Sequence[Score] = ()) -> Score:
    """Average the folds' scores. One failed fold fails the candidate, as a mean of the rest is not comparable."""
    if failed := [fold for fold in folds if fold.failure]:
        return failed[0]
    training, mean, auc, omission = (
        defined_mean(getattr(fold, name) for fold in folds) for name in ("training", "value", "auc", "omission")
    )
    values = [fold.value for fold in folds if not math.isnan(fold.value)]
    sd = math.sqrt(sum((value - mean) ** 2 for value in values) / (len(values) - 1)) if values[1:] else math.nan
    gain = math.nan
    if start and start[0].log_likelihoods:
        gain = gain_less_error([fold.log_likelihoods for fold in folds], [fold.log_likelihoods for fold in start])
    return Score(training, mean, folds[0].parameters, auc, omission, sd=sd, gain=gain)


class Criterion:
    """A metric and the folds to score it on. With the AICc, or no folds, there is one fit to all usable rows."""

    def __init__(self, model: Model, metric: str, feedback: Feedback, validating: bool = True) -> None:
        self.samples: Samples = model.require_samples("tuning or selection")
        self.metric, self.label = metric, METRIC_LABELS[metric]
        self.by_aicc, self.lower_is_better = metric == "aicc", metric in ("aicc", "omission")
        self.probabilities = self.samples.absences and model.estimator.scaling.transform == "odds"
        self.noise = 0.01 if self.by_aicc else 1e-5  # a smaller difference may come from where a solver stopped
        has_likelihood = model.estimator.fit.parameter_count is not None
        if self.by_aicc and not has_likelihood:
            raise SdmError(
                f"The AICc is defined for GAMs with a background and for Maxent only, and this model is "
                f"{model.method.label}; leave METRIC at its default."
            )
        self.likelihood = Likelihood(self.samples) if self.by_aicc else None
        scored = zip(self.samples.folds, model.assessment.folds, strict=False)
        self.folds = [] if self.by_aicc else [fold for fold, scores in scored if not math.isnan(scores.auc)]
        if (validating or metric == "omission") and not self.by_aicc:
            self._check_folds(", or set METRIC to aicc" if has_likelihood else "", feedback)
        self.validated = bool(self.folds)
        self.folds = self.folds or [SHARED]

    def _check_folds(self, other_remedy: str, feedback: Feedback) -> None:
        samples = self.samples
        if samples.folds and not self.folds:
            raise SdmError(
                f"No fold of this model could be scored; fit it again with another VALIDATION{other_remedy}."
            )
        if not self.folds:
            raise SdmError(
                f"This model has no validation folds to work out the {self.label} on; fit it again with a VALIDATION "
                f"such as 'spatial'{other_remedy}."
            )
        if self.metric in POOLED and leaves_one_out(samples):
            raise SdmError(
                f"This model's folds hold one record each, which has no {self.label}; set METRIC to auc{other_remedy}."
            )
        if unscored := [str(fold) for fold in samples.folds if fold not in self.folds]:
            feedback.note(f"These folds have no score in the starting model, and are left out: {', '.join(unscored)}.")

    def rows(self, fold: int) -> Array:
        return self.samples.usable if fold == SHARED else self.samples.without(fold)

    def utility(self, value: float) -> float:
        """Return the value signed so that higher is better. NaN becomes −inf."""
        return -math.inf if math.isnan(value) else -value if self.lower_is_better else value

    def worse(self, value: float, than: float) -> bool:
        """Tell whether one value is worse than another by more than noise."""
        return self.utility(value) < self.utility(than) - self.noise

    @property
    def name(self) -> str:
        return self.label if self.by_aicc else f"validation {self.label}"

    @property
    def undefined(self) -> str:
        cause = "it has too many parameters for the records" if self.by_aicc else "its prediction hardly varies"
        return f"The {self.label} is undefined, as {cause}."

    def columns(self, scores: Sequence[Score]) -> dict[str, tuple[float | None, ...]]:
        """Return the scores as table columns, by heading."""
        if self.by_aicc:
            fields = {"aicc": "value", "parameters": "parameters"}
        else:
            fields = {f"training_{self.metric}": "training"}
            if self.validated:
                fields |= {f"validation_{self.metric}": "value", "validation_sd": "sd"}
        return {name: tuple(getattr(score, field) for score in scores) for name, field in fields.items()}

    def describe(self, score: Score) -> str:
        """Word a score for the log."""
        if score.failure:
            return f"failed. {score.failure.rstrip('.')}"
        if self.by_aicc:
            return f"AICc {score.value:,.1f} with {score.parameters} parameters".replace("nan", "undefined")
        validation = f", validation {self.label} {score.value:.4f}" if self.validated else ""
        return f"training {self.label} {score.training:.4f}{validation}".replace("nan", "undefined")


class Scorer:
    """A scorer of any number of fits that left out the same fold."""

    def __init__(self, criterion: Criterion, fold: int) -> None:
        samples, rows = criterion.samples, criterion.rows(fold)
        self.metric, self.likelihood = criterion.metric, criterion.likelihood
        self.training = EvaluationSet.training(samples, rows)
        self.held_out = None if fold == SHARED else EvaluationSet.held_out(samples, fold)
        self.log_prior = None if samples.prior is None else np.log(samples.prior)
        self.effort = None if samples.bias is None else samples.bias[self.training.presences]
        self._one_background = self.held_out is not None and np.array_equal(self.training.others, self.held_out.others)
        self.records: list[RecordLikelihood] = []  # the training records, then those held out on each landscape
        if self.metric == "likelihood":
            masks = [rows] if fold == SHARED else [rows, *held_out_masks(samples, fold)]
            self.records = [RecordLikelihood(samples, mask, criterion.probabilities) for mask in masks]

    def of_log_ratio(self, log_ratio: Array, parameters: int | None, scaling: Scaling | None) -> Score:
        """Score a fit from its log ratio at every sample. Only the Boyce index needs `scaling`."""
        if self.likelihood is not None and parameters is not None:
            return Score(math.nan, self.likelihood.aicc(log_ratio, parameters), parameters)
        return self._of_score(log_ratio if self.log_prior is None else log_ratio + self.log_prior, scaling)

    def of_estimator(self, estimator: Estimator, samples: Samples, score: Array | None = None) -> Score:
        """Score a fit. `score` is its score at every sample, if that is at hand."""
        if self.likelihood is not None:
            return self.of_log_ratio(estimator.score(samples.values), estimator.fit.parameter_count, None)
        return self._of_score(estimator.score_samples(samples) if score is None else score, estimator.scaling)

    def _of_score(self, score: Array, scaling: Scaling | None) -> Score:
        training, held_out, metric = self.training, self.held_out, self.metric
        background = Background(score[training.others], training.weights)  # sorted once for all that follows
        fitted = score[training.presences]
        threshold = presence_thresholds(fitted, self.effort)[TENTH_PERCENTILE]
        auc = omission = math.nan
        if held_out is not None:
            new = score[held_out.presences]
            auc = background.auc(new) if self._one_background else held_out.metric("auc", score)
            if threshold > background.scores[0]:  # if every row passes, an omission of 0 would mean nothing
                omission = np.count_nonzero(new < threshold) / len(new)
        log_likelihoods = [each.log_likelihoods(score) for each in self.records]
        if metric == "likelihood":
            own, value = float(log_likelihoods[0].mean()), float(log_likelihoods[1].mean()) if held_out else math.nan
        elif metric == "auc":
            own, value = background.auc(fitted), auc
        elif metric == "omission":
            own, value = float(np.mean(fitted < threshold)), omission
        else:
            own = training.metric(metric, score, scaling)
            value = math.nan if held_out is None else held_out.metric(metric, score, scaling)
        return Score(own, value, None, auc, omission, log_likelihoods[1:])
