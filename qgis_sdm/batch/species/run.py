"""A whole run: decide what is missing from the folder, have it made, then sum up."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.ledger import RecordCount
from ...core.sources import PointSource
from ...geo.grid import Grid
from ...model.folds import MIN_RECORDS
from ...model.scales import SCALES, check_prevalence
from ...rasters.buffers import Buffer
from ...rasters.sites import DUPLICATE, Sites
from ...tables.files import write_table
from ..cluster import connected
from ..folder import Folder, open_folder
from ..keys import digest
from .community import borrow
from .job import Job, LoadedJob
from .overview import RunOverview
from .rerun import require_same_rasters
from .richness import write_richness
from .sitetable import SiteTable
from .species import file_stem
from .work import RANGES, Task, TaskResult, run_tasks

SUMMARY, SITES, RICHNESS, REPORT = "summary.csv", "sites.csv", "richness.tif", "report.html"
MODEL, MAP, RANGE = "{}.sdm", "{}.tif", RANGES + "{}.tif"  # a species' files, from its stem
_COLUMNS = (
    *("species", "status", "reason", "records", "occurrences_used", "validation", "folds", "train_auc"),
    *("validation_auc", "validation_tss", "validation_boyce", "test_auc", "verdict_auc", "baseline_auc", "verdict"),
    *("range_km2", "range_low_km2", "range_high_km2", "suitable_km2", "reach_km"),
    *("model", "map", "range", "warnings"),
)
_SURVEY_COLUMNS = ("surveys", "detections", "records_alone_auc", "surveys_alone_auc", "brier")

Styler = Callable[[Path, str, Path], None]  # given a map and its scale or "richness", writes its QGIS style to a path
Reporter = Callable[[RunOverview, Path], None]  # writes the report to the path


@dataclass(frozen=True, eq=False)
class RunSummary:
    summary: pd.DataFrame
    modelled: int
    reused: int  # of those, how many an earlier run had finished
    overview: RunOverview


def model_many(
    job: Job,
    path: str | os.PathLike[str],
    feedback: Feedback,
    sites: PointSource | None = None,
    scheduler: str | None = None,
    styler: Styler | None = None,
    rasters_changed: bool = False,
    reporter: Reporter | None = None,
) -> RunSummary:
    _check(job, feedback)
    with ExitStack() as stack:
        cluster = stack.enter_context(connected(scheduler, feedback)) if scheduler else None
        loaded = LoadedJob(job, feedback.part(0, 0.03))
        table = SiteTable(sites, loaded, feedback.part(0.03, 0.03)) if sites else None
        plan = _Plan(loaded, table, feedback)
        folder = stack.enter_context(open_folder(Path(path).resolve(), _input_files(job, sites), feedback))
        if cluster:
            cluster.share(_input_files(job, None), folder.scratch)
        if not rasters_changed:
            require_same_rasters(folder, loaded.fit_data.environment, feedback.part(0.03, 0.03))
        tasks = plan.tasks(folder)
        reused = len(plan.viable) - len(tasks)
        feedback.info(
            f"Species: {len(tasks):,} to do, {reused:,} done already, {len(plan.failures):,} that cannot be fitted."
        )
        if plan.shared and any(task.model is None for task in tasks):
            borrowed = borrow(loaded, feedback.part(0.03, 0.1))
            tasks = [task if task.model else replace(task, borrowed=borrowed.get(task.species)) for task in tasks]
        if loaded.surveys and any(task.model is None for task in tasks):
            shared = loaded.surveys.share(feedback.part(0.1, 0.1))
            tasks = [task if task.model else replace(task, shared=shared) for task in tasks]
        results = (cluster.run_tasks if cluster else run_tasks)(loaded, tasks, folder.scratch, feedback)
        with closing(results):
            plan.collect(results, tasks, folder, feedback.part(0.1, 0.9))
        summary = plan.summarise(folder, styler, feedback.part(0.9, 1))
        overview = plan.report(folder, summary, reporter)
        folder.finish()
    failed = len(plan.failures)
    if failed:
        name, reason = next(iter(sorted(plan.failures.items(), key=lambda item: item[0] not in plan.viable)))
        message = f"{failed:,} of {len(summary):,} species failed; {SUMMARY} has the reasons. For '{name}': {reason}"
        if failed == len(summary):
            raise SdmError(message)
        feedback.warn(message)
    if doubtful := int((summary["warnings"] != "").sum()):
        feedback.warn(f"{doubtful:,} species have warnings; read them in {SUMMARY} before relying on their results.")
    return RunSummary(summary, len(summary) - failed, reused, overview)


def _check(job: Job, feedback: Feedback) -> None:
    """Refuse at once what would fail for every species."""
    method, inputs = job.method, job.inputs
    scales = SCALES[method.transform_for(inputs.absences is not None)]
    if job.scale not in scales:
        raise SdmError(f"{method.label} has no '{job.scale}' scale; set SCALE to one of: {', '.join(scales)}.")
    if job.surveys and job.scale != "suitability":
        raise SdmError("With SURVEYS each map is the probability of presence; leave SCALE at 'suitability'.")
    check_prevalence(job.scale, job.prevalence)
    inputs.partition.check(inputs.fold_field is not None)
    if not method.presence_only:
        return
    if inputs.bias or inputs.bias_field or inputs.prior or inputs.prior_field or inputs.expert_map:
        raise SdmError(
            f"{method.label} looks at the records alone, so it cannot apply BIAS, PRIOR or EXPERT_MAP; leave them out, "
            "or choose another METHOD."
        )
    if inputs.target_group_background:
        feedback.warn(f"{method.label} uses the target group only for scoring: the maps keep any sampling bias.")


def _input_files(job: Job, sites: PointSource | None) -> list[str]:
    given = job.inputs
    tables = (given.occurrences, given.background, given.absences, job.surveys, sites)
    rasters = (*given.predictors.rasters, *given.bias, *given.prior, given.expert_map, given.study_area)
    return [path for source in (*tables, *rasters) if (path := getattr(source, "path", None))]


class _Plan:
    """The key that each file should have, and what became of each species."""

    def __init__(self, loaded: LoadedJob, sites: SiteTable | None, feedback: Feedback) -> None:
        self._loaded, self._sites, inputs = loaded, sites, loaded.job.inputs
        if inputs.target_group_background and len(loaded.species) < 2:
            raise SdmError("TARGET_GROUP_BACKGROUND needs the records of other species too, and there is only one.")
        self.shared = loaded.job.method.share is not None and inputs.absences is None
        if self.shared and inputs.buffer_km:
            # It would contrast each species with the land that its buffer is meant to leave out.
            feedback.info("With BUFFER_KM each species has its own background, so they share no network.")
            self.shared = False
        self.failures: dict[str, str] = {}
        self._counts: dict[str, RecordCount] = {}
        for name in loaded.species:
            feedback.check()
            records = loaded.records(name)
            self._counts[name] = count = RecordCount.of("occurrences", records.name, records.reason)
            if reason := _refusal(records, count, inputs.study_area is not None):
                self.failures[name] = reason
        self.viable = {name: file_stem(name) for name in loaded.species if name not in self.failures}
        community_key = loaded.all_records_key if self.shared or loaded.surveys else None
        crs = loaded.fit_data.occurrences.crs  # correcting it changes no value, but the files state it
        self._keys = {}
        for name, stem in self.viable.items():
            key = self._keys[MODEL.format(stem)] = digest(loaded.fit_key, crs, loaded.records_keys[name], community_key)
            if loaded.stack:
                maps = MAP.format(stem), RANGE.format(stem), f"{stem}.qml"
                self._keys |= dict.fromkeys(maps, digest(key, loaded.prediction_key))

    def tasks(self, folder: Folder) -> list[Task]:
        keys = self._keys | self._overall_keys()
        folder.require_ours(keys)
        for name, key in keys.items():
            folder.done(name, key)
        folder.begin()
        tasks = []
        for name, stem in self.viable.items():
            files = [file.format(stem) for file in (MODEL, MAP, RANGE)]
            made = [folder.done(file, self._keys[file]) for file in files if file in self._keys]
            if not all(made):
                tasks.append(Task(name, str(folder.path / files[0]) if made[0] else None))
        return tasks

    def collect(self, results: Iterator[TaskResult], tasks: list[Task], folder: Folder, feedback: Feedback) -> None:
        expected = sum(task.model is None for task in tasks) + (2 * len(tasks) if self._loaded.stack else 0)
        for done, result in enumerate(results, 1):
            name = result.subfolder + self.viable[result.species] + result.suffix
            if result.path is None:
                self.failures[result.species] = result.failure
            elif not folder.done(name, self._keys[name]):
                folder.add(name, self._keys[name], {name: Path(result.path)}, result.details)
            feedback.progress(done / expected)

    def summarise(self, folder: Folder, styler: Styler | None, feedback: Feedback) -> pd.DataFrame:
        keys, stack = self._overall_keys(), self._loaded.stack
        models = {
            name: folder.path / MODEL.format(stem) for name, stem in self.viable.items() if name not in self.failures
        }
        surveys = self._loaded.surveys
        summed = [name for name in models if not surveys or name in surveys.results]
        if stack and summed:
            reaches = {models[name]: self._reach(name, folder, stack.grid) for name in summed}
            write = partial(write_richness, reaches, self._loaded, stack, feedback=feedback.part(0, 0.5))
            folder.make(RICHNESS, keys[RICHNESS], lambda path: {"meaning": write(path)})
        if self._sites and models:
            folder.make(SITES, keys[SITES], partial(self._sites.write, models, feedback=feedback.part(0.5, 1)))
        if stack and models and styler:
            for name in (*["richness.qml"] * bool(summed), *(f"{self.viable[name]}.qml" for name in models)):
                self._style(folder, name, keys.get(name) or self._keys[name], styler)
                feedback.check()
        at_sites = folder.details(SITES)
        columns = [*_COLUMNS[:5], *_SURVEY_COLUMNS * bool(surveys), *_COLUMNS[5:]]
        summary = pd.DataFrame([self._row(name, folder, at_sites) for name in self._counts], columns=columns)
        folder.make(SUMMARY, keys[SUMMARY], partial(write_table, summary))
        return summary

    def report(self, folder: Folder, summary: pd.DataFrame, reporter: Reporter | None) -> RunOverview:
        key, meaning = self._overall_keys()[REPORT], folder.details(RICHNESS).get("meaning", "")
        richness = folder.where(RICHNESS) if meaning else None
        overview = RunOverview(
            summary, self._loaded.job.method.label + " with surveys" * bool(self._loaded.surveys), richness, meaning
        )
        models = (folder.details(MODEL.format(stem)) for stem in self.viable.values())
        overview = replace(overview, uncorrected=any(details.get("effort") for details in models))
        if reporter:
            folder.make(REPORT, key, partial(reporter, overview))
        return overview

    def _reach(self, name: str, folder: Folder, grid: Grid) -> Buffer | None:
        """From the journal, which saves loading each model."""
        details = folder.details(RANGE.format(self.viable[name]))
        return Buffer(np.array(details["centres"]), details["reach_km"], grid) if "centres" in details else None

    def _style(self, folder: Folder, name: str, key: str, styler: Styler) -> None:
        raster = (folder.path / name).with_suffix(".tif")
        folder.make(
            name, key, partial(styler, raster, "richness" if raster.name == RICHNESS else self._loaded.job.scale)
        )

    def _overall_keys(self) -> dict[str, str]:
        """For the files that all species share, given the failures so far."""
        loaded, sites = self._loaded, self._sites
        made = [self._keys[MODEL.format(stem)] for name, stem in self.viable.items() if name not in self.failures]
        predictions = digest(made, loaded.prediction_key)
        keys = {SUMMARY: digest(predictions, loaded.all_records_key, self.failures, sites and sites.key)}
        keys[REPORT] = keys[SUMMARY]
        if loaded.stack:
            keys[RICHNESS] = keys["richness.qml"] = predictions
        if sites:
            keys[SITES] = digest(predictions, list(loaded.species), sites.key)
        return keys

    def _row(self, name: str, folder: Folder, at_sites: dict[str, list[str]]) -> dict[str, Any]:
        count = self._counts[name]
        row = {"species": name, "records": count.read, "occurrences_used": count.used}
        if name in self.failures:
            return row | {"status": "failed", "reason": self.failures[name], "warnings": ""}
        model, map_name, range_name = (file.format(self.viable[name]) for file in (MODEL, MAP, RANGE))
        details, of_map = folder.details(model), folder.details(map_name) | folder.details(range_name)
        warnings = [*details["warnings"], *of_map.get("warnings", ()), *at_sites.get(name, ())]
        files = {"model": model} | ({"map": map_name, "range": range_name} if self._loaded.stack else {})
        return row | details | of_map | files | {"status": "ok", "reason": "", "warnings": " ".join(warnings)}


def _refusal(records: Sites, count: RecordCount, has_study_area: bool) -> str:
    """Why a fit of this species alone would be refused, if its records show that."""
    if count.used < MIN_RECORDS:
        return count.too_few(MIN_RECORDS)
    if records.cell is None or records.points is None or has_study_area:
        return ""
    located = (records.points.reason[records.rows] == "").sum()
    if 2 * (count.used + count.dropped.get(DUPLICATE, 0)) < located:
        return f"Most of its records miss the rasters; check them, or give a STUDY_AREA if this is meant. {count}."
    return ""
