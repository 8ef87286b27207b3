"""Whether a model has shown skill beyond its baselines, how much, and what else its scores give reason to doubt."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.samples import TEST, Samples
from ..core.storing import stored
from .baseline import baseline_aucs
from .validation import Scores

UNPROVEN = "unproven"

_GRADES = ((0.8, "good"), (0.7, "fair"), (0, "poor"))  # by the least AUC
_MARGIN = 0.1  # the share of the baseline's errors that a model must put right; relative, to be fair to rare species
_FEW_RECORDS = 25  # learning curves level off at 20 to 30
_OVERFIT = 0.1  # of AUC, between training and held-out records
_WEAK_AUC, _LEAST_FOLD = 0.6, 5  # a fold with fewer records may score low by chance
_WEAK_BOYCE = 0.3


@stored("verdict")
@dataclass(frozen=True)
class Verdict:
    """Facts only, which `evaluation.findings` puts into words. The default is that of an unvalidated model."""

    grade: str = UNPROVEN
    auc: float = math.nan  # the model's, on the rows that the baselines were scored on
    baselines: dict[str, float] = field(default_factory=dict)  # the AUC of 'location' and of 'prior', where known
    rival: str = ""  # what it had to beat: the better of those, or 'chance'
    cautions: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by kind, with the figures behind each

    @property
    def baseline_auc(self) -> float:
        return max(self.baselines.values(), default=math.nan)


@stored("assessment")
@dataclass(frozen=True)
class Assessment:
    """How well a model separates the records from the background or the absences.

    Attributes
    ----------
    training : Scores
        On the records that it was fitted to, and so too good.
    validation : Scores
        On held-out records, over all the folds. NaN if it was not validated.
    folds : tuple of Scores
        The same for each fold.
    test : Scores or None
        On the records that ``test_fraction`` held apart.
    verdict : Verdict or None
        None in version 1 files. `Model.verdict` works for those too.
    """

    training: Scores = field(default_factory=Scores)
    validation: Scores = field(default_factory=Scores)
    folds: tuple[Scores, ...] = ()
    test: Scores | None = None
    verdict: Verdict | None = None


def verdict_from(samples: Samples, scores: Assessment) -> Verdict:
    """The folds decide whether skill is proven, and any records that were held apart grade it."""
    folds = zip(samples.folds, scores.folds, strict=False)
    held_out = {fold: each.auc for fold, each in folds if not math.isnan(each.auc)}
    best = scores.validation
    if scores.test and not math.isnan(scores.test.auc):
        best, held_out = scores.test, held_out or {TEST: scores.test.auc}
    records = int(samples.presence.sum())
    few = "few-detections" if samples.absences else "few-records"
    cautions: dict[str, tuple[float, ...]] = {few: (records,)} if records < _FEW_RECORDS else {}
    if not held_out:
        return Verdict(cautions=cautions)

    aucs, baselines = np.array(list(held_out.values())), baseline_aucs(samples, list(held_out))
    rivals = {"chance": 0.5} | baselines
    rival = max(rivals, key=rivals.__getitem__)
    earned = next(grade for least, grade in _GRADES if best.auc >= least)
    # Trees and kernels always score near 1 on their own records, so the gap matters only where the result is lacking.
    if earned != "good" and scores.training.auc - best.auc > _OVERFIT:
        cautions["overfitted"] = (scores.training.auc, best.auc)
    sizes = np.bincount(samples.fold[samples.presence & samples.usable], minlength=len(samples.folds) + 1)
    weak = [fold for fold, auc in held_out.items() if auc < _WEAK_AUC and sizes[fold] >= _LEAST_FOLD]
    if 0 < len(weak) < len(held_out):
        cautions["weak-folds"] = tuple(weak)
    if best.boyce < _WEAK_BOYCE:
        cautions["boyce"] = (best.boyce,)
    grade = earned if _clearly_beats(aucs, rivals[rival]) else UNPROVEN
    return Verdict(grade, float(aucs.mean()), baselines, rival, cautions)


def _clearly_beats(aucs: Array, rival: float) -> bool:
    """By the margin plus one standard error. The error is over folds, as nearby records are not independent."""
    error = aucs.std(ddof=1) / math.sqrt(len(aucs)) if len(aucs) > 1 else 0
    return bool(aucs.mean() - error > rival + _MARGIN * (1 - rival))
