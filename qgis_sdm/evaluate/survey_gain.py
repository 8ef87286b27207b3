"""What the records and the surveys each bring to a model of both, on surveys that were held out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.storing import stored
from ..methods.learners.cases import logistic
from ..model.model import Model
from ..model.validation import EvaluationSet, defined_mean

_MOST_BINS, _SITES_PER_BIN = 10, 20
_CONTRARY_AUC = 0.35  # records that merely know nothing seldom score so far below 0.5


@stored("report-survey-gain")
@dataclass(frozen=True, eq=False)
class SurveyGain:
    """Scores on held-out surveys. Each AUC is a mean over the folds, and Brier scores are of all sites together."""

    both_auc: float = math.nan
    records_auc: float = math.nan
    surveys_auc: float = math.nan
    brier: float = math.nan
    surveys_brier: float = math.nan
    prevalence_brier: float = math.nan  # of giving every site the share of the other folds' sites with the species
    calibration: Array | None = None  # (bins, 3): the mean probability, the detections and the sites

    @property
    def cautions(self) -> Iterator[str]:
        if self.brier >= self.prevalence_brier:
            yield (
                "On held-out surveys the probabilities were no truer than one figure for every site. Use the map to "
                "rank places at most, or survey more sites across the area."
            )
        if self.records_auc < _CONTRARY_AUC:
            yield (
                f"The surveys contradict the records, whose AUC on them is {self.records_auc:.2f}, so the map follows "
                "the surveys. Check that both are of one species, and that presence and absence are the right way "
                "round."
            )

    def __str__(self) -> str:
        aucs = f"{self.surveys_auc:.3f} for the surveys alone"
        if not math.isnan(self.records_auc):
            aucs = f"{self.records_auc:.3f} for the records alone, {aucs} and {self.both_auc:.3f} for both"
        return (
            f"On held-out surveys the AUC is {aucs}. The Brier score is {self.brier:.4f}, and "
            f"{self.prevalence_brier:.4f} for the prevalence alone; lower is better."
        )


def survey_gain(model: Model, feedback: Feedback) -> SurveyGain:
    """Score the records, the surveys and both on held-out surveys. All is NaN without surveys or validation."""
    fit, samples = model.survey_fit, model.samples
    if fit is None or samples is None or not samples.folds:
        return SurveyGain()
    both = model.fold_fits(feedback.part(0, 0.3))
    alone = {each.fold: each for each in model.surveys_alone(feedback.quiet())}
    records = fit.records_score(samples)
    aucs, chances = [], np.full((3, len(records)), np.nan)
    for joint in both:
        single = alone[joint.fold]
        contrast, held = EvaluationSet.held_out(samples, joint.fold), samples.fold == joint.fold
        aucs.append([contrast.metric("auc", score) for score in (joint.score, records, single.score)])
        chances[:2, held] = logistic(joint.score[held]), logistic(single.score[held])
        chances[2, held] = samples.presence[~held].mean()
    scored = ~np.isnan(chances[0])
    if not scored.any():
        return SurveyGain()
    found, chances = samples.presence[scored], chances[:, scored]
    bins = np.array_split(np.argsort(chances[0]), int(np.clip(len(found) // _SITES_PER_BIN, 2, _MOST_BINS)))
    calibration = np.array([(chances[0, rows].mean(), found[rows].sum(), len(rows)) for rows in bins])
    scores = [*map(defined_mean, zip(*aucs, strict=True)), *np.square(chances - found).mean(axis=1).tolist()]
    gain = replace(SurveyGain(*scores), calibration=calibration)
    # Records that go unused are these very surveys, so none of the sites was held out from their model.
    return gain if fit.uses_records else replace(gain, records_auc=math.nan)
