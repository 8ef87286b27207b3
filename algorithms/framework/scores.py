"""A model's scores as an algorithm's results."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ...qgis_sdm.core.feedback import Feedback
from . import parameters as p
from .base import Definition

if TYPE_CHECKING:
    from ...qgis_sdm.model.model import Model

_LABELS = {
    "OCCURRENCES_USED": "Occurrences used",
    "TRAIN_AUC": "Training AUC",
    "VALIDATION_AUC": "Validation AUC",
    "VALIDATION_TSS": "Validation maximum TSS",
    "VALIDATION_BOYCE": "Validation Boyce index",
    "TEST_AUC": "AUC on the records kept for a final test",
    "VERDICT_AUC": "AUC of the predictors, against places near the records",
    "BASELINE_AUC": "AUC of location alone, or of the prior alone, against the same places",
}


def score_definitions() -> list[Definition]:
    return [
        *(p.number_result(name, label) for name, label in _LABELS.items()),
        p.text_result("VERDICT", "Verdict: good, fair, poor or unproven"),
    ]


def score_results(model: Model, feedback: Feedback) -> dict[str, Any]:
    """The values of `score_definitions`, which are also logged. A score that was not worked out is NaN."""
    from ...qgis_sdm.evaluate.performance import evaluate_samples
    from ...qgis_sdm.evaluate.verdict_text import failed_range, log_verdict, score_summary

    scores, verdict = model.assessment, model.verdict
    counted = model.ledger.records[0].used if model.ledger.records else math.nan
    used = counted if model.samples is None else int(model.samples.presence.sum())
    validation, test = scores.validation, scores.test.auc if scores.test else math.nan
    values = (used, scores.training.auc, validation.auc, validation.tss, validation.boyce, test)
    results = dict(zip(_LABELS, (*values, verdict.auc, verdict.baseline_auc), strict=True))
    parts = [f"{_LABELS[name]} {value:.3f}" for name, value in list(results.items())[1:-2] if not math.isnan(value)]
    if parts:
        folds = f" Validation: {model.partition.scheme}, {model.partition.folds} folds" if model.partition.folds else ""
        caveat = "; optimistic, as the model was chosen on these folds." if model.optimistic else "."
        feedback.info("; ".join(parts) + "." + (folds and folds + caveat))
    log_verdict(verdict, feedback)
    if scores.test and model.can_be_scored and (held := evaluate_samples(model, feedback.quiet()).test):
        (feedback.warn if failed_range(held) else feedback.info)(score_summary(held.label, held.scores, held))
    return results | {"VERDICT": verdict.grade}
