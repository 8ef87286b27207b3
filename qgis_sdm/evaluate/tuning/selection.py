"""Dropping predictors one at a time: the correlated ones, or the unimportant ones (Vignali et al. 2020)."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, NamedTuple

from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.threads import threaded
from ...methods.base import WarmStart
from ...model.model import Model, Step
from ...model.training import Problem
from ...model.validation import FoldFit
from ...rasters.names import find
from ..importance import contribution, permutation_importance
from .scoring import Criterion, Score, Scorer, mean_score


@dataclass(frozen=True)
class SelectionOptions:
    """How a selection ranks and scores predictors, and which ones it must keep."""

    metric: str = "auc"
    keep: Sequence[str] = ()
    importance: str = "permutation"  # or contribution
    seed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)  # of the Processing run, for the model's history


class Subset(NamedTuple):
    """Some of the predictors, fitted on each fold."""

    names: tuple[str, ...]
    fits: list[FoldFit]
    score: Score


class Attempt(NamedTuple):
    """A fit without one more predictor. The first is of the starting model."""

    step: int
    without: str
    importance: float
    score: Score
    removed: bool
    note: str


class Selection(ABC):
    """Backward elimination in progress, which a live report can show at any time. `run` sets `result`."""

    algorithm: ClassVar[str]
    title: ClassVar[str]
    purpose: str  # says which predictors go, to follow the word 'predictors'

    def __init__(self, model: Model, options: SelectionOptions, feedback: Feedback, validating: bool) -> None:
        self.model, self.options, self.feedback = model, options, feedback
        self.method, self.settings = model.method, model.settings  # of the fits that are compared
        self.guided = ""  # says so, where that is not the model's own method
        self.criterion = Criterion(model, options.metric, feedback, validating)
        self.keep = {model.names[find(name, [[each] for each in model.names], "KEEP")] for name in options.keep}
        self.current = Subset(model.names, [], Score())
        self.attempts: list[Attempt] = []
        self.importances: list[dict[str, float]] = []  # before each step, most important first
        self.result: Model | None = None

    @abstractmethod
    def choose(self, importance: dict[str, float]) -> Subset | None:
        """Try removals, `record` each, and give the one to go on with. None ends the selection."""

    @abstractmethod
    def progress(self) -> float:
        """Estimate the share of the selection that is done."""

    def run(self, watch: Callable[[], None] = lambda: None) -> Model:
        """Select, and return the refitted model. `watch` is called after each step, on this thread."""
        self._watch = watch
        watch()
        (chosen,) = self._fitted([self.model.names])
        if chosen.score.failure:
            raise SdmError(chosen.score.failure)
        self.attempts.append(Attempt(0, "", math.nan, chosen.score, False, "The starting model"))
        self.feedback.info(f"With all {len(chosen.names)} predictors: {self.criterion.describe(chosen.score)}.")
        following: Subset | None = chosen
        while following is not None:
            self.current = following
            self.importances.append(self._importance())
            self.feedback.progress(0.95 * self.progress())
            watch()
            following = self.choose(self.importances[-1]) if len(self.current.names) > 1 else None
        return self._refit()

    def without_each(self, names: Sequence[str]) -> Iterator[Subset]:
        return self._fitted([tuple(each for each in self.current.names if each != name) for name in names])

    def record(self, name: str, score: Score, removed: bool, note: str) -> None:
        if score.failure:
            self.feedback.note(f"The model could not be fitted without '{name}'. {score.failure}")
            note = f"Failed. {score.failure}"
        step, importance = len(self.importances), self.importances[-1][name]
        self.attempts.append(Attempt(step, name, importance, score, removed, note))
        verb = "removed" if removed else "tried without"
        self.feedback.info(
            f"Step {step}: {verb} '{name}' (importance {importance:.1f}%): {self.criterion.describe(score)}."
        )
        self._watch()

    def _fitted(self, subsets: Sequence[tuple[str, ...]]) -> Iterator[Subset]:
        model, criterion, quiet = self.model, self.criterion, self.feedback.quiet()
        variables = [model.variables[model.names.index(name)] for name in self.current.names]
        warm_start = {
            fit.fold: WarmStart(tuple(variables[j] for j in fit.estimator.domain.columns), fit.estimator.fit)
            for fit in self.current.fits
        }

        def fit(task: tuple[tuple[str, ...], int]) -> tuple[FoldFit | None, Score]:
            samples, fold = criterion.samples.keeping(task[0]), task[1]
            try:
                problem = Problem(samples, criterion.rows(fold), model.seed, quiet, quick=True)
                estimator = problem.train(self.method, self.settings, quiet, warm_start=warm_start.get(fold))
            except SdmError as error:
                return None, Score(failure=str(error))
            score = estimator.score_samples(samples)
            return FoldFit(fold, estimator, score), Scorer(criterion, fold).of_estimator(estimator, samples, score)

        results = threaded(fit, [(names, fold) for names in subsets for fold in criterion.folds], quiet)
        for names in subsets:
            fits, fold_scores = zip(*islice(results, len(criterion.folds)), strict=True)
            yield Subset(names, list(fits), mean_score(fold_scores))

    def _importance(self) -> dict[str, float]:
        model, fits, quiet = self.model, self.current.fits, self.feedback.quiet()
        samples = self.criterion.samples.keeping(self.current.names)
        if self.options.importance == "contribution":
            found = contribution(samples, model.method, model.settings, model.seed, quiet)
        else:
            scored = fits if self.criterion.validated else fits[0].estimator
            found = permutation_importance(samples, scored, self.options.seed, quiet)
        return {found.names[j]: float(found.mean[j]) for j in found.order}

    @property
    def removed(self) -> list[str]:
        return [attempt.without for attempt in self.attempts if attempt.removed]

    def table(self) -> dict[str, tuple[Any, ...]]:
        steps, names, importance, scores, removed, _ = zip(*self.attempts, strict=True)
        notes = [attempt.note for attempt in self.attempts]
        if self.criterion.validated and any(removed):
            last = max(at for at, gone in enumerate(removed) if gone)
            notes[last] += "; the final model, whose validation score is optimistic"
        columns = {"step": steps, "without": names, "removed": tuple(map(int, removed)), "importance": importance}
        return {**columns, **self.criterion.columns(scores), "note": tuple(notes)}

    def _refit(self) -> Model:
        names, removed = self.current.names, self.removed
        gone = f"Removed {len(removed)} of {len(self.model.names)} predictors" if removed else "Removed no predictor"
        summary = f"{gone}, looking for those {self.purpose}{': ' if removed else ''}{', '.join(removed)}."
        self.feedback.info(f"{summary} Kept: {', '.join(names)}.")
        facts = {"METRIC": self.options.metric, "REMOVED": tuple(removed), "VARIABLES": names}
        step = Step(self.algorithm, summary, self.options.parameters, self.table(), len(self.attempts) > 1, facts)
        self.result = self.model.refitted(
            step, self.feedback.part(0.95, 1), samples=self.criterion.samples.keeping(names)
        )
        return self.result
