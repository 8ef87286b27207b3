"""The engine for notebooks and scripts. Arguments are the toolbox's parameters in lower case.

A refusal raises `SdmError`, a reason for doubt is a Python warning, and the steps go to the ``qgis_sdm`` logger.
"""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from typing import Any

import pandas as pd

from .batch.species.job import Job
from .batch.species.run import model_many
from .combine import surveys as adding
from .core.arrays import Array
from .core.feedback import Feedback
from .core.running import running
from .core.sources import Predictors, RasterSource
from .core.staging import Staging
from .evaluate.verdict_text import log_verdict
from .fitting.data import FitData
from .fitting.fit import fit_species
from .fitting.given import POINT_OPTIONS, FilePath, Paths, Table, described, table_source
from .fitting.options import Options
from .geo.borders import borders_from
from .model.file import HOLDS_LOCATIONS, load_model, save_model
from .model.model import Model
from .predict.mapping import predict_map
from .predict.points import predict_points
from .predict.projection import Projection, ProjectionInputs
from .rasters.files import files_of
from .report.manyspecies import write_run_report
from .tables.reader import read_points


def fit(occurrences: Table, *, world_map: FilePath | None = None, **options: Any) -> Model:
    """Fit and validate a model of one species.

    Parameters
    ----------
    occurrences : path, DataFrame or array
        The records. An array's columns are the `fields`, or with rasters x and y.
    world_map : path, optional
        QGIS's ``resources/data/world_map.gpkg``, to check the records against the countries that they name. It is
        found by itself where QGIS was installed by conda or by Linux.
    **options
        The predictors, the method and all else: see `Options`.

    Returns
    -------
    Model
        Its scores and verdict are in ``assessment``, and what was read, dropped and assumed is in ``ledger``.

    Examples
    --------
    >>> model = fit("occurrences.csv", predictors=["temperature.tif", "rainfall.tif"], bias="effort.tif")
    >>> model.names
    ('temperature', 'rainfall')
    >>> model.assessment.validation.auc > 0.7
    True
    """
    with _running() as feedback, borders_from(world_map):
        model, _ = fit_species(FitData(described(Options, occurrences=occurrences, **options), feedback), feedback)
        log_verdict(model.verdict, feedback)
        return model


def add_surveys(
    model: Model, surveys: Table, *, species_name: str | None = None, seed: int = 0, **options: Any
) -> Model:
    """Turn a model of records into a model of the probability of presence.

    Parameters
    ----------
    model : Model
    surveys : path or DataFrame
        A row for each site, with a column that says whether the species was found.
    species_name : str, optional
        For a table of several species: its name for this one, if that is not the model's.
    seed : int
    **options
        ``predictors`` and the priors, as in `predict_table`; without rasters, the table's own columns are used.
        ``presence_field`` and the coordinates, as in `Options`.

    Returns
    -------
    Model
        Its ``assessment`` is on held-out surveys.

    Examples
    --------
    >>> rasters = ["temperature.tif", "rainfall.tif"]
    >>> both = add_surveys(fit("occurrences.csv", predictors=rasters), "survey.csv", predictors=rasters)
    >>> both.assessment.validation.auc > 0.7
    True
    """
    reading = {name: options.pop(name) for name in POINT_OPTIONS if name in options}
    source, inputs = table_source(surveys, "surveys", (), **reading), described(ProjectionInputs, **options)
    with _running() as feedback:
        both = adding.add_surveys(model, source, inputs, feedback, None, species_name, seed)
        log_verdict(both.verdict, feedback)
        return both


def fit_many(
    occurrences: Table,
    output_folder: FilePath,
    *,
    species_field: str | None = None,
    sites: Table | None = None,
    surveys: Table | None = None,
    scale: str = "suitability",
    prevalence: float | None = None,
    clamp: bool = True,
    scheduler: str | None = None,
    rasters_changed: bool = False,
    world_map: FilePath | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit, validate and map every species into a folder, resuming what is there.

    Parameters
    ----------
    occurrences : path or DataFrame
        The records of all the species.
    output_folder : path
        A new folder, or that of an earlier run.
    species_field : str, optional
        The column that names each record's species. Found from its name if left out.
    sites : path, DataFrame or array, optional
        Places to predict at. ``sites.csv`` gets a column for each species.
    surveys : path or DataFrame, optional
        With a column for each species, or a row for each site and species. Maps are then probabilities of presence.
    scale, prevalence, clamp
        As in `predict_raster`.
    scheduler : str, optional
        The address of a Dask scheduler, to work on a cluster.
    rasters_changed : bool
        Refit a folder whose predictors were changed on purpose.
    world_map : path, optional
        As in `fit`.
    **options
        See `Options`.

    Returns
    -------
    DataFrame
        A row for each species, as in ``summary.csv``.

    Examples
    --------
    >>> summary = fit_many("target_group.csv", "birds", predictors="temperature.tif", validation="none")
    >>> len(summary)
    8
    """
    inputs = described(Options, occurrences=occurrences, **options)
    reading = {name: options[name] for name in POINT_OPTIONS if name in options}
    source = None if sites is None else table_source(sites, "sites", inputs.fields, **reading)
    surveyed = None if surveys is None else table_source(surveys, "surveys", (), **reading)
    reporter = write_run_report if find_spec("jinja2") else None  # an extra, which tables alone do not need
    job = Job(inputs, None, species_field, scale, prevalence, clamp, surveyed)
    with _running() as feedback, borders_from(world_map):
        return model_many(job, output_folder, feedback, source, scheduler, None, rasters_changed, reporter).summary


def predict_raster(
    model: Model,
    predictors: Paths,
    output: FilePath,
    *,
    scale: str = "suitability",
    prevalence: float | None = None,
    **options: Any,
) -> None:
    """Write a model's map.

    Parameters
    ----------
    model : Model
    predictors : path or list of paths
        Rasters of any place or date. They are matched to the model's predictors by name.
    output : path
        Its ending gives the format.
    scale : str
        "suitability" (0 to 1), "ror" (sums to 1), "raw", "logistic", "cumulative" or "probability".
    prevalence : float, optional
        For "probability": the share of all sites that the species occupies.
    **options
        ``names``, ``prior``, ``expert_map`` and ``study_area``, as in `Options`. ``without_prior=True`` leaves the
        model's prior out, ``trust_units=True`` skips the check of units, and ``clamp=False`` extrapolates. For another
        date, layers that do not change come from ``present_predictors``, with ``present_names`` and ``unchanging``.

    Examples
    --------
    >>> model = fit("occurrences.csv", predictors=["temperature.tif", "rainfall.tif"])
    >>> predict_raster(model, ["future/temperature.tif", "future/rainfall.tif"], "later.tif")
    >>> os.path.exists("later.tif")
    True
    """
    inputs = described(ProjectionInputs, predictors=predictors, **options)
    today = inputs.predictors.present or Predictors()
    read = (*inputs.predictors.rasters, *today.rasters, *inputs.prior, inputs.expert_map, inputs.study_area)
    files = (path for source in read if isinstance(source, RasterSource) for path in files_of(source))
    polygons = (os.fspath(path).split("|")[0] for path in options.values() if isinstance(path, str | os.PathLike))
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
    presence_field: str | None = None,
    **options: Any,
) -> Array:
    """Predict at each row of a table.

    Parameters
    ----------
    model : Model
    table : path, DataFrame or array
        An array holds x and y, or without rasters the columns of ``model.names``.
    predictors : path or list of paths, optional
        Rasters to read the values from. Without them, the table's own columns are used.
    scale, prevalence, **options
        As in `predict_raster`. Without rasters, ``prior_field`` names the columns that hold the priors.
    x_field, y_field, points_crs, presence_field : str, optional
        As in `Options`. Absences get a prediction too.

    Returns
    -------
    ndarray of shape (rows,)
        NaN where a predictor is missing.

    Examples
    --------
    >>> model = fit("occurrences.csv", predictors="temperature.tif")
    >>> predict_table(model, pd.DataFrame({"temperature": [12, 18, None]})).shape
    (3,)
    """
    inputs = described(ProjectionInputs, predictors=predictors, **options)
    located = bool(inputs.predictors.rasters)
    source = table_source(table, "table", () if located else model.names, x_field, y_field, points_crs, presence_field)
    with _running() as feedback:
        points = read_points(source, feedback, located=located, role="site")
        return predict_points(model, points, inputs, scale, prevalence, feedback)[0]


def save(model: Model, path: FilePath) -> None:
    """Write a model file, which the toolbox reads too. It holds the records' exact locations.

    Parameters
    ----------
    model : Model
    path : path
        Ending in ``.sdm``.

    Examples
    --------
    >>> save(fit("occurrences.csv", predictors="temperature.tif"), "bird.sdm")
    >>> os.path.exists("bird.sdm")
    True
    """
    with Staging() as staging:
        save_model(model, staging.file(path))
    if model.samples is not None:
        logging.getLogger("qgis_sdm").info(HOLDS_LOCATIONS)


def load(path: FilePath) -> Model:
    """Read a model file of this or any earlier version. Doing so runs no code from the file.

    Parameters
    ----------
    path : path

    Returns
    -------
    Model

    Examples
    --------
    >>> save(fit("occurrences.csv", predictors="temperature.tif"), "bird.sdm")
    >>> load("bird.sdm").name
    'Avis exemplaris'
    """
    return load_model(path)


@contextmanager
def _running() -> Iterator[Feedback]:
    """Steps go to the log. Reasons for doubt become Python warnings, at the caller's line."""
    feedback = Feedback(on_info=logging.getLogger("qgis_sdm").info)
    try:
        with running():
            yield feedback
    finally:
        for message in feedback.warnings:
            warnings.warn(message, stacklevel=4)
