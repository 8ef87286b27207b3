"""Tuning: a grid, random or genetic search of a method's settings, and the winner's refit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...model.model import Model, Step
from ...model.validation import defined_mean
from .genetic import GeneticOptions, random_candidates
from .grid import Candidate, ParameterGrid, described, spelt
from .names import MOST_CANDIDATES, TUNING_METRIC
from .scoring import Criterion, Score
from .trials import Trials

_MOST_SWEPT = 500
_LOGGED = 100  # a larger search logs the best of each run, and not every candidate
_MOST_RESCORED = 100  # how many of the best candidates get both an AICc and validation scores
_LEAST_GAIN = 0.05  # in log likelihood: a record must be 5% likelier for a change of settings to be worth its risk


@dataclass(frozen=True)
class SearchOptions:
    """What to search, how, and by which metric."""

    search: str = "grid"
    metric: str = TUNING_METRIC
    grid: str = ""
    genetic: GeneticOptions = field(default_factory=GeneticOptions)  # a random search uses its population
    overfitted_first: bool = False  # SDMtune's rule: a validation score at or above the training score ranks last
    seed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)  # of the Processing run, for the model's history


class Trial(NamedTuple):
    """A candidate's settings with its score."""

    settings: dict[str, Any]  # those of the grid
    score: Score
    generation: int


class Search:
    """A search in progress, which a live report can show at any time. `run` sets `result`."""

    def __init__(self, model: Model, options: SearchOptions, feedback: Feedback) -> None:
        method = model.method
        if not method.settings:
            raise SdmError(
                f"{method.label} has no settings to tune. Tune a model of a single method, such as Maxent; tuned "
                "models can then be combined into an ensemble."
            )
        self.model, self.options, self._feedback = model, options, feedback
        self.criterion = Criterion(model, options.metric, feedback)
        self.grid = ParameterGrid.parse(options.grid, method)
        self.planned = self._planned()
        self.start = Trial({name: model.settings[name] for name in self.grid.values}, Score(), 0)
        self.tried: dict[Candidate, Trial] = {}
        self.populations: list[list[Candidate]] = []  # of each generation, ranked
        self.result: Model | None = None
        self._cache: dict[Candidate, Score] = {}
        # Quick fits cap a forest's trees, so they cannot compare numbers of trees.
        self._trials = Trials(model, self.criterion, feedback, quick="TREES" not in self.grid.values)
        self._other_scores: dict[int, Score] = {}  # by position in `listed`

    def _planned(self) -> int:
        options, planned = self.options, self.grid.size
        if options.search == "genetic":
            options.genetic.check(self.grid)
            planned = min(planned, options.genetic.population + options.genetic.generations * options.genetic.children)
        elif options.search == "random":
            planned = min(planned, options.genetic.population)
        if planned > MOST_CANDIDATES:
            remedy = "GRID, or a genetic SEARCH" if options.search == "grid" else "POPULATION"
            raise SdmError(
                f"This search would try {planned:,} combinations, and the limit is {MOST_CANDIDATES:,}; "
                f"use a smaller {remedy}."
            )
        return planned

    def run(self, watch: Callable[[], None] = lambda: None) -> Model:
        """Search, and return the model refitted with the best. `watch` is called after each step, on this thread."""
        options, feedback, shape = self.options, self._feedback, self.grid.shape
        feedback.info(
            f"{options.search.capitalize()} search: {self.planned:,} of {self.grid.size:,} settings ({self.grid})."
        )
        self.start = self.start._replace(score=self._starting_score())
        watch()
        rng = np.random.default_rng([options.seed, 3])
        if options.search == "grid":
            population = list(product(*map(range, shape)))
        else:
            population = random_candidates(shape, options.genetic.population, rng)
        for generation in range(1 + options.genetic.generations if options.search == "genetic" else 1):
            if generation:
                population = options.genetic.next_generation(self.populations[-1], shape, self.tried, rng)
            self._try(population, generation, watch)
            self.populations.append(sorted(population, key=self._rank))
            if options.search == "genetic":
                feedback.info(f"Generation {generation}, best: {self._describe(self.ranked[0])}.")
        self._score_by_other_metric()
        return self._refit()

    def _starting_score(self) -> Score:
        model, metric = self.model, self.options.metric
        if hasattr(model.assessment.validation, metric):
            return Score(value=defined_mean(getattr(fold, metric) for fold in model.assessment.folds))
        return self._trials.start(model.settings)

    def _score_by_other_metric(self) -> None:
        """Add the AICc after a search by validation, or validation scores after a search by AICc."""
        model, quiet = self.model, self._feedback.quiet()
        if model.estimator.fit.parameter_count is None:
            return
        criterion = Criterion(model, "auc" if self.criterion.by_aicc else "aicc", quiet, validating=False)
        if criterion.by_aicc or criterion.validated:
            complete = [{**model.settings, **trial.settings} for trial in self.listed[:_MOST_RESCORED]]
            for scores in Trials(model, criterion, quiet).scores(complete, quiet):
                self._other_scores |= scores

    def _try(self, population: Sequence[Candidate], generation: int, watch: Callable[[], None]) -> None:
        new = [candidate for candidate in dict.fromkeys(population) if candidate not in self.tried]
        share = 0.95 / self.planned  # the rest of the bar is the refit's
        progress = self._feedback.part(share * len(self.tried), share * (len(self.tried) + len(new)))
        for scored in self._scores(new, progress):
            run = {each: Trial(self.grid.settings(each), self._cache[each], generation) for each in scored}
            self.tried |= run
            if self.planned <= _LOGGED or len(run) == 1:
                for count, trial in enumerate(run.values(), len(self.tried) - len(run) + 1):
                    self._feedback.info(f"{count:,} of {self.planned:,}: {self._describe(trial)}.")
            else:
                best = self._describe(run[min(run, key=self._rank)])
                self._feedback.info(f"{len(self.tried):,} of {self.planned:,}; the best of these {len(run):,}: {best}.")
            watch()

    def _scores(self, candidates: Sequence[Candidate], progress: Feedback) -> Iterator[list[Candidate]]:
        """Score the candidates into the cache, and yield them in groups as their scores arrive."""
        if known := [candidate for candidate in candidates if candidate in self._cache]:
            yield known
        unknown = dict.fromkeys(candidate for candidate in candidates if candidate not in self._cache)
        asked = list(dict.fromkeys(each for candidate in unknown for each in self._swept_with(candidate)))
        complete = [{**self.model.settings, **self.grid.settings(candidate)} for candidate in asked]
        for scores in self._trials.scores(complete, progress):
            self._cache |= {asked[at]: score for at, score in scores.items()}
            yield [asked[at] for at in scores if asked[at] in unknown]

    def _swept_with(self, candidate: Candidate) -> Iterable[Candidate]:
        """Return the candidate and the others in its sweep. Caching them spares later generations the same forest."""
        method = self.model.method
        if self.options.search != "genetic" or not method.cheap_sweep:
            return [candidate]
        pairs = zip(self.grid.values.items(), candidate, strict=True)
        places = [range(len(values)) if name in method.swept else [at] for (name, values), at in pairs]
        return product(*places) if math.prod(map(len, places)) <= _MOST_SWEPT else [candidate]

    def _rank(self, candidate: Candidate) -> tuple[int, float, float, Candidate]:
        """Return a sort key: clear gains first, then the starting settings, the rest, the suspect and the failed."""
        trial = self.tried[candidate]
        score, utility = trial.score, self.criterion.utility
        if math.isnan(score.value):
            return 4, 0, 0, candidate
        suspect = not self.criterion.by_aicc and utility(score.value) >= utility(score.training)
        if self.options.overfitted_first and suspect:
            return 3, abs(score.value - score.training), 0, candidate
        if score.gain > _LEAST_GAIN:
            return 0, -score.gain, 0, candidate
        if self._needs_clear_gain and trial.settings == self.start.settings:
            return 1, 0, 0, candidate
        if self.options.metric == "omission":  # it moves in steps, so ties are many; ENMeval's users break them by AUC
            return 2, round(score.value, 12), -score.auc, candidate
        return 2, -utility(score.value), 0, candidate

    @property
    def _needs_clear_gain(self) -> bool:
        """Whether only a clear gain counts, as by likelihood: among many candidates, some beat the start by luck."""
        return self.options.metric == "likelihood" and not math.isnan(self.start.score.value)

    @property
    def ranked(self) -> list[Trial]:
        """The trials, best first. Ties go to the one that comes first in the grid."""
        return [self.tried[candidate] for candidate in sorted(self.tried, key=self._rank)]

    @property
    def keeps_start(self) -> bool:
        return self._needs_clear_gain and not any(trial.score.gain > _LEAST_GAIN for trial in self.tried.values())

    @property
    def listed(self) -> list[Trial]:
        """The chosen settings, which may be the starting ones and not in the grid; then the rest, best first."""
        ranked = self.ranked
        if not self.keeps_start:
            return ranked
        start = next((trial for trial in ranked if trial.settings == self.start.settings), self.start)
        return [start, *(trial for trial in ranked if trial is not start)]

    def problem(self, trial: Trial) -> str:
        """Say why a candidate has no score, if it has none."""
        return trial.score.failure or (self.criterion.undefined if math.isnan(trial.score.value) else "")

    def _describe(self, trial: Trial) -> str:
        return f"{described(trial.settings)}: {self.criterion.describe(trial.score)}"

    def table(self) -> dict[str, tuple[Any, ...]]:
        """Return the columns of a table that has a row for each of `listed`."""
        ranked = self.listed
        table = {"rank": tuple(range(1, len(ranked) + 1))}
        table |= {name: tuple(trial.settings[name] for trial in ranked) for name in self.grid.values}
        own = [trial.score for trial in ranked]
        scores = self.criterion.columns(own)
        other_scores = [self._other_scores.get(at, Score()) for at in range(len(own))] if self._other_scores else []
        if self._needs_clear_gain:
            scores["gain_less_se"] = tuple(score.gain for score in own)
        if self.criterion.by_aicc:
            scores["delta_aicc"] = tuple(score.value - own[0].value for score in own)
        if validated := other_scores if self.criterion.by_aicc else own:
            scores["validation_auc"] = tuple(score.auc for score in validated)
            scores["validation_omission"] = tuple(score.omission for score in validated)
        if other_scores and not self.criterion.by_aicc:
            scores["aicc"] = tuple(score.value for score in other_scores)
            scores["parameters"] = tuple(score.parameters for score in other_scores)
        if self.options.search == "genetic":
            table["generation"] = tuple(trial.generation for trial in ranked)
        notes = [f"Failed. {problem}" if (problem := self.problem(trial)) else "" for trial in ranked]
        if self.keeps_start:
            notes[0] = "The starting settings, which no candidate clearly beat"
        elif notes and not notes[0]:
            notes[0] = "Best" if self.criterion.by_aicc else "Best, so its validation score is optimistic"
        return {**table, **scores, "note": tuple(notes)}

    def _refit(self) -> Model:
        feedback, criterion, ranked = self._feedback, self.criterion, self.ranked
        if problem := self.problem(ranked[0]):
            raise SdmError(f"No candidate in GRID has a score. For {described(ranked[0].settings)}: {problem}")
        if failed := [trial for trial in ranked if self.problem(trial)]:
            feedback.warn(
                f"{len(failed):,} of the {len(ranked):,} candidates of tuning failed, and were passed over. For "
                f"{described(failed[0].settings)}: {self.problem(failed[0])}"
            )
        best = self.listed[0]
        if self.keeps_start:
            outcome = "No candidate was clearly better than the starting settings, which were kept"
        else:
            outcome = "The best"
            self._check_winner(best)
        summary = (
            f"Tuned by a {self.options.search} search of {len(ranked):,} candidates, on the {criterion.name}. "
            f"{outcome}: {described(best.settings)}."
        )
        feedback.info(summary)
        facts = {
            "SEARCH": self.options.search,
            "METRIC": self.options.metric,
            "GRID": dict(self.grid.values),
            "CANDIDATES": len(ranked),
            "BEST_SETTINGS": best.settings,
            "KEPT_START": self.keeps_start,
        }
        step = Step("tune", summary, self.options.parameters, self.table(), chose_on_folds=True, facts=facts)
        self.result = self.model.refitted(step, feedback.part(0.95, 1), {**self.model.settings, **best.settings})
        return self.result

    def _check_winner(self, best: Trial) -> None:
        feedback, criterion, start = self._feedback, self.criterion, self.start.score.value
        if criterion.worse(best.score.value, start):
            feedback.warn(
                f"The best candidate's {criterion.label}, {best.score.value:.4f}, is worse than that of the "
                f"model before tuning, {start:.4f}; keep that model, or add its settings to GRID."
            )
        for name, value in best.settings.items():
            setting, values = self.model.method.setting(name), self.grid.values[name]
            at_edge = setting.kind is not str and len(values) > 2 and value in (values[0], values[-1])
            if at_edge and setting.minimum < value < setting.maximum:
                feedback.note(
                    f"The best {name}, {spelt(value)}, is at the edge of the grid; one beyond it may be better."
                )
