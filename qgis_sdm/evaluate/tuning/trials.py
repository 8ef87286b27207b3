"""Scores of many settings on the same folds, by the method's sweep where it has one and by plain fits otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.threads import threaded
from ...methods.settings import Settings, runs_of
from ...model.model import Model
from ...model.training import Problem
from .scoring import Criterion, Score, Scorer, mean_score

_HELD_FOLDS = 12  # folds whose training data stay in memory; leave-one-out has too many to keep them all


class Trials:
    """A scorer of candidate settings, which prepares each fold's rows once."""

    def __init__(self, model: Model, criterion: Criterion, feedback: Feedback, quick: bool = True) -> None:
        self._method, self._seed, self._quick = model.method, model.seed, quick
        self._criterion, self._feedback = criterion, feedback.quiet()
        self._prepared = lru_cache(_HELD_FOLDS)(self._prepare)
        self._start: list[Score] = []

    def start(self, settings: Settings) -> Score:
        """Score the settings that all later candidates are compared with."""
        folds = threaded(lambda fold: self._fold_scores([settings], fold)[0], self._criterion.folds, self._feedback)
        score = mean_score(fold_scores := list(folds))
        self._start = [] if score.failure else fold_scores
        return score

    def scores(self, candidates: Sequence[Settings], feedback: Feedback) -> Iterator[dict[int, Score]]:
        """Yield {position in `candidates`: score} for each group that the method can fit in one sweep."""
        runs, folds = runs_of(candidates, *self._method.swept), self._criterion.folds
        tasks = [(list(run.values()), fold) for run in runs for fold in folds]
        results = threaded(lambda task: self._fold_scores(*task), tasks, feedback)
        for run in runs:
            by_candidate = zip(*islice(results, len(folds)), strict=True)
            yield {at: mean_score(fold_scores, self._start) for at, fold_scores in zip(run, by_candidate, strict=True)}

    def _prepare(self, fold: int) -> tuple[Problem, Scorer]:
        criterion = self._criterion
        problem = Problem(criterion.samples, criterion.rows(fold), self._seed, self._feedback, self._quick)
        return problem, Scorer(criterion, fold)

    def _fold_scores(self, run: Sequence[Settings], fold: int) -> list[Score]:
        method, samples, feedback = self._method, self._criterion.samples, self._feedback
        problem, scorer = self._prepared(fold)
        fold_scores: dict[int, Score] = {}
        if method.sweep is not None and not samples.spatial:  # a sweep knows nothing of place
            with suppress(SdmError):  # plain fits will tell which of the remaining candidates are at fault
                for result in method.sweep(problem.training, run, problem.domain.select(samples.values), feedback):
                    feedback.check()
                    if isinstance(result.log_ratio, SdmError):
                        fold_scores[result.position] = Score(failure=str(result.log_ratio))
                        continue
                    scaled = scorer.metric == "boyce"
                    scaling = problem.scaling(method, result.log_ratio[problem.landscape]) if scaled else None
                    fold_scores[result.position] = scorer.of_log_ratio(
                        result.log_ratio, result.parameter_count, scaling
                    )
        for position, settings in enumerate(run):
            if position not in fold_scores:
                feedback.check()
                try:
                    fold_scores[position] = scorer.of_estimator(problem.train(method, settings, feedback), samples)
                except SdmError as error:
                    fold_scores[position] = Score(failure=str(error))
        return [fold_scores[position] for position in range(len(run))]
