"""The standard error of suitability: the jackknife's variance and bias, plus the error of calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, log_sum_exp
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Samples
from ..geo.locations import Locations
from .model import Model
from .scales import Scaling, calibrate
from .training import Estimator, train
from .validation import FoldFit

_STUDENT = 1.39  # t with 4 degrees of freedom over 2, so that ± 2 standard errors is still a 95% interval
_MOST_BIAS = 3  # jackknife standard errors
_RANK_ERROR = 0.03  # what smoothing does to ranks, which no calibration can show; measured on virtual species
_SLOPES = np.geomspace(1 / 4, 4, 57)
_LEAST_LOG_RATE = -10.0  # one record in an impossible place must not decide the slope


class StandardError:
    """The error of the 0 to 1 suitability, from k refits that each leave out a fold (Efron & Tibshirani 1993).

    The variance is (k − 1) × var(refits), and the bias is (k − 1) × (mean(refits) − fit). Added to these are the
    squared change that recalibration would make, and for an ensemble the variance of its members. A model with
    surveys has a posterior, which gives the error instead.
    """

    MOST = 0.5  # at which ± 2 standard errors span the whole scale already

    def __init__(self, model: Model, without_prior: bool, feedback: Feedback) -> None:
        self._model, self._fits, self._slope = model, list[FoldFit](), 1.0
        self._share = 1.0  # of the refits' variance, that fits as large as the model would have
        self._calibrated: Scaling | None = None
        self._posterior = None
        if model.samples is not None and model.survey_fit:
            self._posterior = model.survey_fit.standard_error(model.samples)
        elif model.samples is not None:
            samples, self._fits = model.resampled(feedback)
            if len(self._fits) < 2:
                raise SdmError(
                    "The records are too few or too alike to refit the model without some of them, which "
                    "OUTPUT_UNCERTAINTY needs; leave it empty."
                )
            self._slope = calibration_slope(samples, self._fits)
            self._share = _share_without_chance(model, samples, self._fits, feedback)
            samples = replace(samples, prior=None) if without_prior else samples
            self._calibrated = _recalibrated(model, samples, self._slope)
        elif len(model.estimator.members) < 2:
            raise SdmError(
                "OUTPUT_UNCERTAINTY refits the model, and this one holds no records and background; use the file "
                "that the fit wrote, rather than an exported or imported one, or leave OUTPUT_UNCERTAINTY empty."
            )
        else:
            feedback.warn("The ensemble holds no records, so its uncertainty is only how far its models disagree.")

    def __call__(
        self,
        values: Array,
        prior: Array | None,
        score: Array,
        clamp: bool,
        feedback: Feedback,
        at: Locations | None = None,
    ) -> Array:
        """Return the (n,) errors at (n, p) values, given the model's (n,) score there. Safe on any thread."""
        if self._posterior:
            return self._posterior(values, prior, at, score)
        estimator, variance, refits = self._model.estimator, np.zeros(len(values)), []
        suitability = estimator.scale(prior)(score)
        for fit in self._fits:
            feedback.check()
            refits.append(fit.estimator.scale(prior)(fit.estimator.score(values, prior, clamp, at)))
        if refits:
            spread = (len(refits) - 1) * np.var(refits, axis=0)
            bias = (len(refits) - 1) * (np.mean(refits, axis=0) - suitability)
            # The bias is capped, because refits also differ by lacking what the model borrowed from other species.
            variance += self._share * (_STUDENT**2 * spread + np.minimum(bias**2, _MOST_BIAS**2 * spread))
        if self._calibrated:
            variance += np.square(self._calibrated.apply(self._slope * score) - suitability)
        elif estimator.scaling.transform == "rank":
            variance += _RANK_ERROR**2
        return np.minimum(np.sqrt(variance + estimator.disagreement(values, prior, clamp, at)), self.MOST)


def _share_without_chance(model: Model, samples: Samples, fits: Sequence[FoldFit], feedback: Feedback) -> float:
    """Return the share of the refits' variance that is not owed to their having few trees (Wager et al. 2014).

    The first refit is made again with all its trees. The change is what chance adds to each.
    """
    if fits[0].estimator.fit.voting_trees >= model.estimator.fit.voting_trees:
        return 1.0

    def suitability(estimator: Estimator, score: Array) -> Array:
        return estimator.scaling.apply(score[~samples.presence | samples.absences])

    full = train(samples, samples.without(fits[0].fold), model.method, model.settings, model.seed, feedback.quiet())
    quick = np.array([suitability(fit.estimator, fit.score) for fit in fits])
    chance = np.mean(np.square(quick[0] - suitability(full, full.score_samples(samples))))
    total = np.var(quick, axis=0, ddof=1).mean()
    least = fits[0].estimator.fit.voting_trees / full.fit.voting_trees  # if chance were all that there is
    return float(max(1 - chance / total, least)) if total else 1.0


def calibration_slope(samples: Samples, fits: Sequence[FoldFit]) -> float:
    """Return the factor on the score that makes the held-out rows likeliest: over 1 if the model is too flat (Cox
    1958).
    """
    likelihood = np.zeros(len(_SLOPES))
    for fit in fits:
        held, scaling = samples.fold == fit.fold, fit.estimator.scaling
        log_rate = np.maximum(scaling.log_rate(fit.score), _LEAST_LOG_RATE)
        records = log_rate[held & samples.presence]
        if samples.absences:
            wrong = np.r_[-records, log_rate[held & ~samples.presence]]
            likelihood -= np.logaddexp(0, np.outer(_SLOPES, wrong)).sum(axis=1)
        else:
            others = np.flatnonzero(~samples.presence)
            saturation = 1 if samples.saturation is None else samples.saturation[others]
            weights = samples.background_weights(others) * saturation
            totals = np.array([log_sum_exp(slope * log_rate[others], weights) for slope in _SLOPES])
            likelihood += _SLOPES * records.sum() - len(records) * totals
    return float(_SLOPES[likelihood.argmax()])


def _recalibrated(model: Model, samples: Samples, slope: float) -> Scaling | None:
    """Return the scale of `slope` × the score. None where the suitability is no rate or probability."""
    transform = model.estimator.scaling.transform
    if transform == "odds" and samples.absences:
        return Scaling(transform, slope * model.estimator.scaling_for(samples.prior is None).log_normaliser)
    if transform not in ("cloglog", "odds") or samples.absences:
        return None
    landscape, area = samples.landscape(model.training_rows)
    score = slope * model.estimator.score_samples(samples, landscape)
    if transform == "cloglog":
        return calibrate(transform, score, area, None, None)
    weights = area * replace(samples, prior=None, saturation=None).offset(landscape)
    return Scaling(transform, log_sum_exp(score, weights / weights.sum()))
