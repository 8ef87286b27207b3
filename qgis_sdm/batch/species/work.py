"""The species' tasks, the same on threads and on a cluster: fit each, then map them a batch at a time."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...combine.surveys import Shared
from ...core.arrays import Array
from ...core.errors import SdmError, Unwritable
from ...core.feedback import Feedback
from ...core.reuse import reusing
from ...core.samples import Samples
from ...core.storing import stored
from ...core.threads import threaded
from ...evaluate.survey_gain import survey_gain
from ...evaluate.verdict_text import log_verdict
from ...fitting.fit import fit_species
from ...geo.grid import Window
from ...methods.base import Borrowed
from ...model.alternatives import Alternatives
from ...model.file import load_model, save_model
from ...model.intervals import Doubt
from ...model.model import Model
from ...model.thresholds import DEFAULT_RULE
from ...predict.mapping import MapMaker
from ...predict.projection import Projection, Runs
from ...predict.scoring import RUN
from ...predict.threshold import CLASSES, CUT_TAG, MODEL_TAG, cell_thresholds, default_threshold, with_nodata
from ...rasters.areas import areas_km2
from ...rasters.stack import Stack, complete
from ...rasters.writer import MapWriter
from .job import Job, LoadedJob
from .reach import reach_of
from .species import file_stem
from .surveys import NO_SURVEYS, unvalidated

RANGES = "ranges/"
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
    """A finished model, map or range in the scratch folder, or the reason why it failed."""

    species: str
    suffix: str  # .sdm or .tif
    path: str | None = None
    details: dict[str, Any] = field(default_factory=dict)  # for the summary
    failure: str = ""
    subfolder: str = ""  # RANGES, for a range


def failure_message(error: Exception) -> str:
    return str(error) if isinstance(error, SdmError) else f"The computation failed ({type(error).__name__}: {error})."


def run_tasks(
    loaded: LoadedJob, tasks: Sequence[Task], scratch: Path, feedback: Feedback
) -> Generator[TaskResult, None, None]:
    """Fit and map the species, and yield each one's model before its map."""
    batch: list[_Map] = []
    with closing(threaded(lambda task: _fit(loaded, task, scratch, feedback), tasks, feedback.quiet())) as fits:
        for done, (result, unmapped) in enumerate(fits, 1):
            if result is not None:
                yield result
            if unmapped is not None:
                batch.append(unmapped)
            if loaded.stack and batch and (len(batch) == _batch_size(loaded.stack) or done == len(tasks)):
                yield from _map_together(batch, loaded.stack, loaded, feedback)
                batch = []


def _batch_size(stack: Stack) -> int:
    """An open map holds a whole row of windows until the last of them is written."""
    return min(BATCH, max(4, _OPEN_CELLS // (stack.windows[0].height * stack.grid.width)))


def _fit(loaded: LoadedJob, task: Task, scratch: Path, feedback: Feedback) -> tuple[TaskResult | None, _Map | None]:
    feedback.check()
    name, job, result = task.species, loaded.job, None
    try:
        if task.model is None:
            rows, quiet = loaded.species[name], loaded.species_feedback(feedback)
            fit_data = loaded.fit_data_of(name).around(rows, quiet)
            surveys = loaded.surveys if loaded.surveys and name in loaded.surveys.results else None
            fitted = unvalidated(fit_data) if surveys else fit_data
            model = fit_species(fitted, quiet, job.recorded, rows, name, task.borrowed)[0]
            if surveys:
                model = surveys.add(model, fit_data, task.shared, quiet)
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
        if not loaded.stack:
            return result, None
        return result, _Map(name, model, loaded.projection(model), scratch, feedback)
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
        "verdict_auc": verdict.auc,
        "baseline_auc": verdict.baseline_auc,
        "verdict": verdict.grade,
        "effort": verdict.effort,
    }


def _survey_scores(model: Model, feedback: Feedback) -> dict[str, Any]:
    evidence, found = survey_gain(model, feedback), cast(Samples, model.samples).presence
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
    """One map of a batch, with its range. If its model fails, it drops out and the others go on."""

    maker: MapMaker
    _range: MapWriter

    def __init__(self, species: str, model: Model, projection: Projection, scratch: Path, feedback: Feedback) -> None:
        self.species, self.projection, self.path = species, projection, scratch / f"{file_stem(species)}.tiff"
        self._feedback, self._failure = feedback.quiet(), ""
        self._reach, self._range_path = reach_of(model, projection.stack.grid), self.path.with_suffix(".range.tiff")
        self._km2 = np.zeros(3)  # of the range, of all suitable land, and of the whole map
        alternatives = Alternatives.of(model, DEFAULT_RULE, False, self._feedback)
        self._doubt = alternatives and Doubt.of_area(alternatives)
        self._scored: dict[int, Runs] = {}  # of the present window, by the first cell of each part

    def open(self, job: Job) -> MapMaker:
        """A context that closes both files."""
        self.maker = MapMaker(self.projection, self.path, job.scale, job.prevalence)
        self._range = self.maker.enter_context(MapWriter(self._range_path, self.projection.stack.grid, classes=CLASSES))
        cut = f"{DEFAULT_RULE}, within reach" if self._reach else DEFAULT_RULE
        self._range.metadata = {MODEL_TAG: self.maker.tags.model, CUT_TAG: cut} | self.projection.provenance
        return self.maker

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
                self._add_range(window, *predicted)

    def _add_range(self, window: Window, values: Array, log_total: float) -> None:
        """Suitable is what a threshold of the finished map gives. A `ror` map still holds shares of each window."""
        model, tags = self.projection.model, self.maker.tags
        if tags.scale == "ror":
            with np.errstate(over="ignore", invalid="ignore"):
                least = np.exp(cell_thresholds(model, self.projection.prior.state)[DEFAULT_RULE] - log_total)
        else:
            least = default_threshold(model, tags, self._feedback)
        values = values.reshape(window.shape)
        suitable = values >= least
        present = suitable & self._reach.holds(window) if self._reach and suitable.any() else suitable
        self._range.write(window, with_nodata(present.view(np.uint8), np.isnan(values)))
        self._km2 += areas_km2(self.projection.stack.grid, window, [present, suitable, ~np.isnan(values)])

    def finish(self) -> list[TaskResult]:
        try:
            with self.maker:
                if self._failure:
                    raise SdmError(self._failure)
                self.maker.finish(self._feedback)
        except Unwritable:
            raise
        except FAILURES as error:
            return [TaskResult(self.species, ".tif", failure=failure_message(error))]
        km2, suitable, mapped = self._km2.tolist()
        of_range: dict[str, Any] = {"range_km2": km2, "suitable_km2": suitable}
        if self._doubt:
            _, of_range["range_low_km2"], of_range["range_high_km2"] = self._doubt.area(km2, mapped)
        if self._reach:
            of_range |= {"reach_km": self._reach.km, "centres": self._reach.centres.tolist()}
        return [
            TaskResult(self.species, ".tif", str(self.path), {"warnings": self._feedback.warnings}),
            TaskResult(self.species, ".tif", str(self._range_path), of_range, subfolder=RANGES),
        ]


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
            open_maps.enter_context(each.open(job))
        for window, block in stack.scan(lambda _, values: values, feedback.quiet()):
            if job.method.share and not job.inputs.buffer_km:
                _score_in_turn(maps, window, block, feedback.quiet())
            list(threaded(partial(_Map.add, loaded=loaded, window=window, block=block), maps, feedback.quiet()))
        return [result for results in threaded(_Map.finish, maps, feedback.quiet()) for result in results]
