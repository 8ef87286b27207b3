"""The one-click method: a fixed blend of models whose errors differ."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, log_sum_exp
from ...core.feedback import Feedback
from ...core.storing import stored
from ..base import Borrowed, Fit, Method, TrainingData
from ..learners.boosting import BOOSTED_TREES
from ..learners.cases import CANCELS_PRIORS
from ..learners.forest import RANDOM_FOREST
from ..matching import Matching
from ..maxent import MAXENT
from ..settings import Settings
from .community import share_network
from .process import fit_process

FOREST = {"SPLITS": "random", "NODE_SIZE": 10}
# Trees on many records are large and costly, but agree closely, so fewer of them are enough.
LEAST_TREES, MOST_TREES, RECORDS_IN_ALL_TREES = 150, 300, 300_000
# Maxent weighs 1. The others span fewer log odds, so they need more weight to have as much say.
PROCESS_WEIGHT, FOREST_WEIGHT, NETWORK_WEIGHT = 1.5, 2.5, 2.5


@stored("auto-part")
@dataclass(frozen=True)
class Part:
    fit: Fit
    weight: float = 1.0
    shift: float = 0.0  # turns the fit's log ratio into log odds
    matching: Matching | None = None  # where the fit has columns of its own

    def log_odds(self, values: Array) -> Array:
        return self.fit.log_ratio(values if self.matching is None else self.matching(values)) + self.shift


@stored("auto")
@dataclass(frozen=True)
class AutoFit(Fit):
    """The weighted mean of its parts' log odds."""

    parts: tuple[Part, ...]

    def log_ratio(self, values: Array) -> Array:
        total = sum(part.weight for part in self.parts)
        return np.sum([part.weight / total * part.log_odds(values) for part in self.parts], axis=0)

    @property
    def voting_trees(self) -> int:
        return sum(part.fit.voting_trees for part in self.parts)

    def unclamped(self) -> AutoFit:
        return AutoFit(tuple(replace(part, fit=part.fit.unclamped()) for part in self.parts))


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> AutoFit:
    trees = min(max(RECORDS_IN_ALL_TREES // len(training.presences), LEAST_TREES), MOST_TREES)
    forest = RANDOM_FOREST.fit(training, RANDOM_FOREST.resolve(FOREST | {"TREES": trees}), feedback.part(0, 0.6))
    parts = [Part(forest, FOREST_WEIGHT), Part(fit_process(training, feedback), PROCESS_WEIGHT)]
    if training.absences:  # Maxent estimates no probability of presence
        parts.append(Part(BOOSTED_TREES.fit(training, BOOSTED_TREES.resolve({}), feedback.part(0.7, 1))))
    else:
        maxent = MAXENT.fit(training, MAXENT.resolve({}), feedback.part(0.7, 1))
        shares = training.weights / training.weights.sum()
        parts.append(Part(maxent, shift=-log_sum_exp(maxent.log_ratio(training.background), shares)))
        if training.borrowed is not None:
            parts += _borrow(training, training.borrowed, feedback)
    return AutoFit(tuple(parts))


def _borrow(training: TrainingData, borrowed: Borrowed, feedback: Feedback) -> list[Part]:
    if {variable.name for variable in borrowed.variables} - {variable.name for variable in training.variables}:
        feedback.note("The network shared by the species was left out: it needs a predictor that this fit dropped.")
        return []
    feedback.note(
        f"The model includes a network shared by {borrowed.species:,} species. Having seen all their records, it is "
        "left out of validation, and of any later refit: validation scores describe the model without it."
    )
    return [Part(borrowed.fit, NETWORK_WEIGHT, matching=Matching.of(training.variables, borrowed.variables))]


AUTO = Method(
    id="auto",
    label="Automatic ensemble",
    help="The most accurate recipe that we know, with nothing to set. It blends Maxent (with absences, boosted trees), "
    "a forest of extremely randomised trees and a Gaussian process. Among many species it adds a neural network that "
    "they all share, which helps the rare ones most. Its suitability is on Maxent's cloglog scale, or with "
    "absences the probability of presence." + CANCELS_PRIORS,
    citation="Phillips et al. (2017) Ecography 40: 887–893; Geurts et al. (2006) Machine Learning 63: 3–42; Rasmussen "
    "& Williams (2006) Gaussian Processes for Machine Learning. MIT Press; Ryckewaert et al. (2025) arXiv:2412.19217",
    transform="cloglog",
    transform_with_absences="odds",
    fit=_fit,
    share=share_network,
    guide=MAXENT,
    tags=("ensemble", "best", "default", "one click"),
)
