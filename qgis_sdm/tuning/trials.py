"""Scores of many settings on the same folds, by the method's sweep where it has one and by plain fits otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.threads import threaded
from ..methods.settings import Settings, runs_of
from ..model.model import Model
from ..model.training import Problem
from .scoring import Criterion, Measure, Score, Scorer

_HELD_FOLDS = 12  # kept prepared; leave-one-out can have too many to hold


class Trials:
    def __init__(self, model: Model, criterion: Criterion, feedback: Feedback) -> None:
        self._method, self._seed, self._criterion, self._feedback = (
            model.method,
            model.seed,
            criterion,
            feedback.quiet(),
        )
        self._prepared = lru_cache(_HELD_FOLDS)(self._prepare)
        self._start: list[Measure] = []

    def start(self, settings: Settings) -> Score:
        """The score of the settings that all later candidates are compared with."""
        folds = threaded(lambda fold: self._measures([settings], fold)[0], self._criterion.folds, self._feedback)
        score = Score.of(measures := list(folds))
        self._start = [] if score.failure else [each for each in measures if isinstance(each, Measure)]
        return score

    def scores(self, candidates: Sequence[Settings], feedback: Feedback) -> Iterator[dict[int, Score]]:
        """Scores by position, for one run of candidates after another: those that the method fits together."""
        runs, folds = runs_of(candidates, *self._method.swept), self._criterion.folds
        tasks = [(list(run.values()), fold) for run in runs for fold in folds]
        results = threaded(lambda task: self._measures(*task), tasks, feedback)
        for run in runs:
            by_candidate = zip(*islice(results, len(folds)), strict=True)
            yield {at: Score.of(measures, self._start) for at, measures in zip(run, by_candidate, strict=True)}

    def _prepare(self, fold: int) -> tuple[Problem, Scorer]:
        criterion = self._criterion
        return Problem(criterion.samples, criterion.rows(fold), self._seed, self._feedback), criterion.scorer(fold)

    def _measures(self, run: Sequence[Settings], fold: int) -> list[Measure | SdmError]:
        method, samples, feedback = self._method, self._criterion.samples, self._feedback
        problem, scorer = self._prepared(fold)
        measures: dict[int, Measure | SdmError] = {}
        if method.sweep is not None:
            with suppress(SdmError):  # plain fits will tell which of the remaining candidates are at fault
                for swept in method.sweep(problem.training, run, problem.domain.select(samples.values), feedback):
                    feedback.check()
                    if isinstance(swept.log_ratio, SdmError):
                        measures[swept.position] = swept.log_ratio
                        continue
                    scaled = scorer.metric == "boyce"
                    scaling = problem.scaling(method, swept.log_ratio[problem.landscape]) if scaled else None
                    measures[swept.position] = scorer.of_log_ratio(swept.log_ratio, swept.parameter_count, scaling)
        for position, settings in enumerate(run):
            if position not in measures:
                feedback.check()
                try:
                    measures[position] = scorer.of_trained(problem.train(method, settings, feedback), samples)
                except SdmError as error:
                    measures[position] = error
        return [measures[position] for position in range(len(run))]
