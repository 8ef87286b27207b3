"""The engine for notebooks and scripts. Arguments are the toolbox's parameters in lower case."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import pandas as pd

from .core.arrays import Array
from .core.feedback import Feedback
from .core.sources import PointSource, Predictors, RasterSource
from .core.staging import Staging
from .core.threads import single_threaded_blas
from .evaluation.findings import log_verdict
from .manyspecies.job import Job
from .manyspecies.run import model_many
from .methods import method_named
from .methods.settings import Settings
from .model.file import HOLDS_LOCATIONS, load_model, save_model
from .model.folds import Partition
from .model.model import Model
from .model.verdict import verdict_of
from .predict.mapping import predict_map
from .predict.points import predict_points
from .predict.projection import Projection, ProjectionInputs
from .rasters.files import files_of
from .study.fitting import Recipe, fit_species
from .study.given import FilePath, Names, Paths, Table, listed, raster_sources, region_source, table_source
from .study.inputs import StudyInputs
from .study.study import Study
from .tables.points import read_points

Renaming = str | Sequence[str] | Mapping[str, str]  # as NAMES is typed, a name for each band, or {old: new}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `fit` and `fit_many`."""

    predictors: Paths = ()
    fields: Names = ()
    names: Renaming = ""
    categorical: Names = ()
    x_field: str | None = None
    y_field: str | None = None
    points_crs: str | None = None
    background: Table | None = None
    background_size: int = StudyInputs.background_size
    absences: Table | None = None
    study_area: FilePath | None = None
    bias: Paths = ()
    prior: Paths = ()
    bias_field: Names = ()
    prior_field: Names = ()
    expert_map: FilePath | None = None
    expert_share: float = StudyInputs.expert_share
    keep_duplicates: bool = StudyInputs.keep_duplicates
    add_occurrences: bool = StudyInputs.add_occurrences
    added_weight: float | None = StudyInputs.added_weight
    method: str = "maxent"
    settings: Settings = field(default_factory=dict)
    validation: str = Partition.scheme
    folds: int = Partition.folds
    fold_field: str | None = None
    test_fraction: float = Partition.test_fraction
    seed: int = StudyInputs.seed

    def source(self, table: Table | None, name: str) -> PointSource | None:
        if table is None:
            return None
        return table_source(table, name, listed(self.fields), self.x_field, self.y_field, self.points_crs)

    def inputs(self, occurrences: Table, target_group: bool = False) -> StudyInputs:
        fields = listed(self.fields)
        return StudyInputs(
            table_source(occurrences, "occurrences", fields, self.x_field, self.y_field, self.points_crs),
            Predictors(raster_sources(self.predictors), _as_typed(self.names), listed(self.categorical)),
            fields,
            background=self.source(self.background, "background"),
            absences=self.source(self.absences, "absences"),
            target_group=target_group,
            background_size=self.background_size,
            study_area=region_source(self.study_area),
            bias=raster_sources(self.bias),
            prior=raster_sources(self.prior),
            bias_fields=listed(self.bias_field),
            prior_fields=listed(self.prior_field),
            expert_map=region_source(self.expert_map),
            expert_share=self.expert_share,
            keep_duplicates=self.keep_duplicates,
            add_occurrences=self.add_occurrences,
            added_weight=self.added_weight,
            fold_field=self.fold_field,
            seed=self.seed,
        )

    def recipe(self) -> Recipe:
        method = method_named(self.method)
        return Recipe(method, method.resolve(self.settings), Partition(self.validation, self.folds, self.test_fraction))


def fit(occurrences: Table, *, species_name: str | None = None, **options: Any) -> Model:
    """Fit and validate one species. See `Options`."""
    chosen = Options(**options)
    recipe = chosen.recipe()
    inputs = replace(chosen.inputs(occurrences), presence_only=recipe.method.presence_only)
    with _running() as feedback:
        model = fit_species(Study(inputs, feedback), recipe, feedback, name=species_name).model
        log_verdict(verdict_of(model), feedback)
        return model


def fit_many(
    occurrences: Table,
    output_folder: FilePath,
    *,
    species_field: str | None = None,
    target_group_background: bool = False,
    sites: Table | None = None,
    scale: str = "suitability",
    prevalence: float | None = None,
    clamp: bool = True,
    scheduler: str | None = None,
    rasters_changed: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Model every species into a folder, resuming what is there, and return its summary. See `Options`."""
    chosen = Options(**options)
    job = Job(
        chosen.inputs(occurrences, target_group_background), chosen.recipe(), species_field, scale, prevalence, clamp
    )
    with _running() as feedback:
        source = chosen.source(sites, "sites")
        return model_many(job, output_folder, feedback, source, scheduler, rasters_changed=rasters_changed).summary


def predict_raster(
    model: Model,
    predictors: Paths,
    output: FilePath,
    *,
    scale: str = "suitability",
    prevalence: float | None = None,
    **options: Any,
) -> None:
    """Write the model's map.

    Options: names, prior, expert_map, without_prior, study_area, trust_units, clamp; and for another date,
    present_predictors, present_names and unchanging.
    """
    inputs = _projection_inputs(predictors, **options)
    today = inputs.predictors.present or Predictors()
    read = (*inputs.predictors.rasters, *today.rasters, *inputs.prior, inputs.expert_map, inputs.study_area)
    files = (path for source in read if isinstance(source, RasterSource) for path in files_of(source))
    polygons = (os.fspath(path) for path in map(options.get, ("expert_map", "study_area")) if path)
    with _running() as feedback, Staging(chain(files, polygons)) as staging:
        path = staging.file(output)
        predict_map(Projection.open(model, inputs, feedback), path, scale, prevalence, feedback)


def predict_table(
    model: Model,
    table: Table,
    predictors: Paths = (),
    *,
    scale: str = "suitability",
    prevalence: float | None = None,
    x_field: str | None = None,
    y_field: str | None = None,
    points_crs: str | None = None,
    **options: Any,
) -> Array:
    """A value for each row, NaN where a predictor is missing: from rasters if given, else from the table's columns.

    An array holds x and y, or without rasters the columns of `model.names`. Options: `predict_raster`'s, prior_field.
    """
    inputs = _projection_inputs(predictors, **options)
    located = bool(inputs.predictors.rasters)
    source = table_source(table, "table", () if located else model.names, x_field, y_field, points_crs)
    with _running() as feedback:
        points = read_points(source, feedback, located=located, role="site")
        return predict_points(model, points, inputs, scale, prevalence, feedback)[0]


def save(model: Model, path: FilePath) -> None:
    """Write a .sdm file, which the toolbox reads too."""
    with Staging() as staging:
        save_model(model, staging.file(path))
    if model.samples is not None:
        logging.getLogger("qgis_sdm").info(HOLDS_LOCATIONS)


def load(path: FilePath) -> Model:
    return load_model(path)


def _projection_inputs(
    predictors: Paths,
    *,
    names: Renaming = "",
    present_predictors: Paths = (),
    present_names: Renaming = "",
    unchanging: Names = (),
    prior: Paths = (),
    prior_field: Names = (),
    expert_map: FilePath | None = None,
    study_area: FilePath | None = None,
    **flags: bool,
) -> ProjectionInputs:
    today = raster_sources(present_predictors)
    present = Predictors(today, _as_typed(present_names)) if today else None
    return ProjectionInputs(
        Predictors(raster_sources(predictors), _as_typed(names), (), present, listed(unchanging)),
        (),
        raster_sources(prior),
        listed(prior_field),
        region_source(expert_map),
        study_area=region_source(study_area),
        **flags,
    )


def _as_typed(names: Renaming) -> str:
    return ",".join([f"{old}={new}" for old, new in names.items()] if isinstance(names, Mapping) else listed(names))


@contextmanager
def _running() -> Iterator[Feedback]:
    """Steps go to the log. Reasons for doubt become Python warnings, at the caller's line."""
    feedback = Feedback(on_info=logging.getLogger("qgis_sdm").info)
    try:
        with single_threaded_blas():
            yield feedback
    finally:
        for message in feedback.warnings:
            warnings.warn(message, stacklevel=4)
