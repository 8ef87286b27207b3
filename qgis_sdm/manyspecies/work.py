"""The species' tasks, the same on threads and on a cluster: fit each, then map them a batch at a time."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError, Unwritable
from ..core.feedback import Feedback
from ..core.reuse import reusing
from ..core.samples import Samples
from ..core.storing import stored
from ..core.threads import threaded
from ..evaluation.evidence import weigh_evidence
from ..evaluation.findings import log_verdict
from ..geo.grid import Window
from ..maps.threshold import cell_thresholds, default_threshold
from ..methods.base import Borrowed
from ..model.file import load_model, save_model
from ..model.model import Model
from ..model.thresholds import DEFAULT_RULE
from ..predict.mapping import MapMaker
from ..predict.projection import Projection, Runs
from ..predict.scoring import RUN
from ..rasters.areas import areas_km2
from ..rasters.stack import Stack, complete
from ..study.fitting import fit_species
from ..surveys.adding import Shared
from .job import LoadedJob
from .species import file_stem
from .surveys import NO_SURVEYS, unvalidated

BATCH = 32  # maps that are open at once, and share each block that is read
_OPEN_CELLS = 2**26  # 256 MB
# What one species' data can cause. LinAlgError is a ValueError.
FAILURES = (SdmError, ArithmeticError, ValueError, MemoryError)


@stored("species-task")
@dataclass(frozen=True)
class Task:
    species: str
    model: str | None = None  # its file, where only the map is missing
    borrowed: Borrowed | None = None
    shared: Shared | None = None  # from the surveys


@stored("species-result")
@dataclass(frozen=True)
class TaskResult:
    """A finished model or map in the scratch folder, or the reason why it failed."""

    species: str
    suffix: str  # .sdm or .tif
    path: str | None = None
    details: dict[str, Any] = field(default_factory=dict)  # for the summary
    failure: str = ""


def failure_message(error: Exception) -> str:
    return str(error) if isinstance(error, SdmError) else f"The computation failed ({type(error).__name__}: {error})."


def run_tasks(
    loaded: LoadedJob, tasks: Sequence[Task], scratch: Path, feedback: Feedback
) -> Generator[TaskResult, None, None]:
    """Fit and map the species, and yield each one's model before its map."""
    batch: list[_Map] = []
    with closing(threaded(lambda task: _fit(loaded, task, scratch, feedback), tasks, feedback.quiet())) as fits:
        for done, (result, projection) in enumerate(fits, 1):
            if result is not None:
                yield result
            if projection is not None:
                batch.append(_Map(tasks[done - 1].species, projection, scratch, feedback))
            if loaded.stack and batch and (len(batch) == _batch_size(loaded.stack) or done == len(tasks)):
                yield from _map_together(batch, loaded.stack, loaded, feedback)
                batch = []


def _batch_size(stack: Stack) -> int:
    """An open map holds a whole row of windows until the last of them is written."""
    return min(BATCH, max(4, _OPEN_CELLS // (stack.windows[0].height * stack.grid.width)))


def _fit(
    loaded: LoadedJob, task: Task, scratch: Path, feedback: Feedback
) -> tuple[TaskResult | None, Projection | None]:
    feedback.check()
    name, job, result = task.species, loaded.job, None
    try:
        if task.model is None:
            rows, quiet = loaded.species[name], loaded.species_feedback(feedback)
            study = loaded.study_of(name).around(rows, quiet)
            surveys = loaded.surveys if loaded.surveys and name in loaded.surveys.results else None
            model = fit_species(unvalidated(study) if surveys else study, quiet, job.step, rows, name, task.borrowed)[0]
            if surveys:
                model = surveys.add(model, study, task.shared, quiet)
            elif loaded.surveys:
                quiet.warn(NO_SURVEYS)
            details = _scores(model) | (_survey_scores(model, quiet) if surveys else {"surveys": 0})
            if loaded.stack:  # for its range; the file keeps them, so that nothing need fit them again
                model.range_thresholds(quiet.quiet())
            path = scratch / f"{file_stem(name)}.part"
            save_model(model, path)
            log_verdict(model.verdict, quiet)
            warnings = [warning for warning in quiet.warnings if warning not in loaded.warnings]
            result = TaskResult(name, ".sdm", str(path), details | {"warnings": warnings})
        else:
            model = load_model(task.model)
        return result, loaded.projection(model) if loaded.stack else None
    except FAILURES as error:
        return TaskResult(name, ".sdm", failure=failure_message(error)), None


def _scores(model: Model) -> dict[str, Any]:
    scores, verdict = model.assessment, model.verdict
    return {
        "validation": model.partition.scheme,
        "folds": model.partition.folds,
        "train_auc": scores.training.auc,
        "validation_auc": scores.validation.auc,
        "validation_tss": scores.validation.tss,
        "validation_boyce": scores.validation.boyce,
        "test_auc": scores.test and scores.test.auc,
        "baseline_auc": verdict.baseline_auc,
        "verdict": verdict.grade,
    }


def _survey_scores(model: Model, feedback: Feedback) -> dict[str, Any]:
    evidence, found = weigh_evidence(model, feedback), cast(Samples, model.samples).presence
    for caution in evidence.cautions:
        feedback.warn(caution)
    return {
        "surveys": len(found),
        "detections": int(found.sum()),
        "records_alone_auc": evidence.records_auc,
        "surveys_alone_auc": evidence.surveys_auc,
        "brier": evidence.brier,
    }


class _Map:
    """One map of a batch. If its model fails, it drops out and the others go on."""

    maker: MapMaker

    def __init__(self, species: str, projection: Projection, scratch: Path, feedback: Feedback) -> None:
        self.species, self.projection, self.path = species, projection, scratch / f"{file_stem(species)}.tiff"
        self._feedback, self._failure = feedback.quiet(), ""
        self._km2 = 0.0
        self._scored: dict[int, Runs] = {}  # of the present window, by the first cell of each part

    def score(self, window: Window, cells: Array, block: Array) -> None:
        """A part of a window, ahead of `add`: the (bands, n) values at these flat positions. Safe on any thread."""
        if not self._failure:
            grid = self.projection.stack.grid.part(window)
            try:
                at = self.projection.locate(grid, np.column_stack(np.divmod(cells, window.width)))
                runs = self.projection.score(block, at, self._feedback)
                self._scored[cells[0]] = [(cells[where], score) for where, score in runs]
            except FAILURES as error:
                self._failure = failure_message(error)

    def add(self, loaded: LoadedJob, window: Window, block: Array) -> None:
        runs = [run for first in sorted(self._scored) for run in self._scored.pop(first)]
        if not self._failure:
            try:
                if not runs:
                    block = loaded.block_for(self.projection, window, block)
                predicted = self.maker.convert(
                    runs or self.projection.score_window(window, block, self._feedback), window
                )
            except FAILURES as error:
                self._failure = failure_message(error)
            else:
                self.maker.add(window, *predicted)  # a full disk is no fault of the species, and ends the run
                self._km2 += self._range_km2(window, *predicted)

    def _range_km2(self, window: Window, values: Array, log_total: float) -> float:
        """As a threshold of the finished map would give. A `ror` map's values are still shares of their window."""
        model, tags = self.projection.model, self.maker.tags
        if tags.scale == "ror":
            with np.errstate(over="ignore", invalid="ignore"):
                least = np.exp(cell_thresholds(model, self.projection.prior.state)[DEFAULT_RULE] - log_total)
        else:
            least = default_threshold(model, tags, self._feedback)
        return areas_km2(self.projection.stack.grid, window, [values.reshape(window.shape) >= least]).item()

    def finish(self) -> TaskResult:
        try:
            with self.maker:
                if self._failure:
                    raise SdmError(self._failure)
                self.maker.finish(self._feedback)
        except Unwritable:
            raise
        except FAILURES as error:
            return TaskResult(self.species, ".tif", failure=failure_message(error))
        details = {"warnings": self._feedback.warnings, "range_km2": self._km2}
        return TaskResult(self.species, ".tif", str(self.path), details)


def _score_in_turn(maps: list[_Map], window: Window, block: Array, feedback: Feedback) -> None:
    """For models with a part in common: a thread scores a run of cells with them all, and computes that part once."""

    def score(cells: Array) -> None:
        values = block.reshape(len(block), -1).take(cells, axis=1)
        with reusing():
            for each in maps:
                each.score(window, cells, values)

    if len(cells := np.flatnonzero(complete(block))):
        list(threaded(score, np.split(cells, range(RUN, len(cells), RUN)), feedback))


def _map_together(maps: list[_Map], stack: Stack, loaded: LoadedJob, feedback: Feedback) -> list[TaskResult]:
    """The threads share out the species, so memory holds a few blocks however large the batch."""
    job = loaded.job
    with ExitStack() as open_maps:
        for each in maps:
            each.maker = open_maps.enter_context(MapMaker(each.projection, each.path, job.scale, job.prevalence))
        for window, block in stack.scan(lambda _, values: values, feedback.quiet()):
            if job.method.share and not job.inputs.buffer_km:
                _score_in_turn(maps, window, block, feedback.quiet())
            list(threaded(partial(_Map.add, loaded=loaded, window=window, block=block), maps, feedback.quiet()))
        return list(threaded(_Map.finish, maps, feedback.quiet()))
