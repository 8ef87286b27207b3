"""A verdict in plain words: the same in the log, in the report and in the summary of many species."""

from __future__ import annotations

from collections.abc import Callable

from ..core.feedback import Feedback
from ..core.wording import listed, show
from ..model.verdict import UNPROVEN, Verdict
from .performance import UNVALIDATED

_UNPROVEN = {
    "chance": "the model does little better than chance, if at all. Do not rely on its map.",
    "location": (
        "the model does not clearly beat location alone. Its map may show only where the records cluster, so do not "
        "rely on it far from them or under another climate."
    ),
    "prior": "the predictors add nothing clear to the prior. The map is no better supported than the prior itself.",
}
_POOR = (
    "Poor: the model tells held-out records from other places only weakly. Either the species lives in much of the "
    "study area, or the predictors miss what limits it."
)
_CAUTIONS: dict[str, Callable[..., str]] = {
    "few-records": "With only {} records, the map and the scores are uncertain.".format,
    "few-detections": "With the species found at only {} sites, the map and the scores are uncertain.".format,
    "overfitted": (
        "The AUC falls from {:.2f} on training records to {:.2f} on others: the model is overfitted, or the species "
        "behaves differently from place to place."
    ).format,
    "weak-folds": lambda *folds: (
        f"The model does little better than chance, or worse, in {listed(f'fold {fold}' for fold in folds[:5])}"
        f"{f', and in {len(folds) - 5:,} more' if len(folds) > 5 else ''}."
    ),
    "boyce": lambda boyce: (
        f"The Boyce index is {show(boyce, '.2f')}: records do not grow steadily more frequent as suitability rises, so "
        "read little into differences between suitable places."
    ),
}


def comparison(verdict: Verdict) -> list[str]:
    """Sentences on the model against its baselines."""
    if not verdict.rival:
        return []
    location, prior = verdict.baselines.get("location"), verdict.baselines.get("prior")
    sentences = [
        "Not every row has coordinates, so the model could not be compared with location alone."
        if location is None
        else f"In validation the model's AUC is {verdict.auc:.3f}, and location alone (nearness to the training "
        f"records, with no predictor) scores {location:.3f}."
    ]
    if prior is not None:
        gain = verdict.auc - prior
        change = f"add {gain:.3f} to that" if gain >= 0 else f"lower that by {-gain:.3f}"
        sentences.append(f"The prior alone scores an AUC of {prior:.3f}, and the predictors {change}.")
    return sentences


def summary(verdict: Verdict) -> str:
    return " ".join([f"Verdict: {verdict.grade}.", *comparison(verdict)])


def cautions(verdict: Verdict) -> list[str]:
    """The gravest first."""
    found = [_CAUTIONS[kind](*figures) for kind, figures in verdict.cautions.items()]
    if not verdict.rival:
        return [UNVALIDATED, *found]
    if verdict.grade == UNPROVEN:
        return [f"Unproven: on held-out records {_UNPROVEN[verdict.rival]}", *found]
    if verdict.grade == "poor":
        return [_POOR, *found]
    return found


def log_verdict(verdict: Verdict, feedback: Feedback) -> None:
    """Cautions are warnings, unless the user turned validation off."""
    feedback.info(summary(verdict))
    for caution in cautions(verdict):
        (feedback.warn if verdict.rival else feedback.info)(caution)
