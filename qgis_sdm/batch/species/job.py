"""What a run is asked for, read once, and the keys that tell whether a result still belongs to it."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.history import Step
from ...core.sources import PointSource
from ...core.version import VERSION
from ...fitting.data import FitData
from ...fitting.options import Options
from ...geo.grid import Window
from ...methods import method_named
from ...methods.base import Method
from ...model.model import Model
from ...predict.projection import Projection
from ...rasters.buffers import buffer_stack
from ...rasters.sites import DUPLICATE, Sites
from ..keys import digest
from .species import absence_rows, species_rows
from .surveys import SpeciesSurveys


@dataclass(frozen=True)
class Job:
    inputs: Options
    step: Step | None = None  # the run, for the models' history
    species_field: str | None = None  # None: found from the usual names
    scale: str = "suitability"
    prevalence: float | None = None
    clamp: bool = True
    surveys: PointSource | None = None

    @property
    def recorded(self) -> Step:
        """With BUFFER_KM even from a script, as a species' reach is read from its history."""
        km = self.inputs.buffer_km
        return self.step or Step(self.inputs.method, "", {} if km is None else {"BUFFER_KM": km})

    @property
    def method(self) -> Method:
        return method_named(self.inputs.method)


class LoadedJob:
    """All that the species of a job share. Keys are digests of values, so moving or touching a file changes none."""

    def __init__(self, job: Job, feedback: Feedback) -> None:
        self.job = job
        inputs = job.inputs
        self.fit_data = fit_data = FitData(
            inputs, feedback.part(0, 0.6), many_species=True, species_field=job.species_field
        )
        self.warnings = list(feedback.warnings)  # those about other species' names belong in no model
        records, others = fit_data.occurrences.points, fit_data.others.points
        self.species = species_rows(records, job.species_field, feedback) if records else {}
        self._absence_rows = (
            absence_rows(others, job.species_field, self.species, feedback) if inputs.absences and others else None
        )
        self.surveys = None
        if job.surveys is not None:
            self.surveys = SpeciesSurveys(
                job.surveys, fit_data, self.species, job.species_field, feedback.part(0.6, 0.6)
            )
            self.warnings = list(feedback.warnings)
        self._notes = list(feedback.notes)
        environment = fit_data.environment
        self.stack = environment.mapped
        rasters = self._rasters(feedback.part(0.6, 1))
        self.fit_key = digest(
            [VERSION, inputs.method, inputs.settings, inputs.partition, inputs.seed],
            [inputs.keep_duplicates, inputs.add_occurrences, inputs.absences is None, inputs.expert_share],
            [(band.name, band.categorical, sorted(band.class_names.items())) for band in environment.bands],
            [(offset.role, offset.origin, offset.tags and offset.tags.metadata()) for offset in environment.offsets],
            [inputs.added_weight, environment.expert_levels, fit_data.inflation or environment.cell_count],
            None if self._absence_rows else _content(fit_data, fit_data.others),
            *["spatial"] * inputs.spatial,
            *([self.surveys.content] if self.surveys else []),
            # Each species then draws its own background, from cells that the shared one may have missed.
            *([inputs.buffer_km, "squares", rasters] if inputs.buffer_km is not None else []),
        )
        self.records_keys = {name: self._records_key(rows, name, feedback) for name, rows in self.species.items()}
        self.all_records_key = digest(self.records_keys)
        self.prediction_key = digest(job.scale, job.prevalence, job.clamp, rasters, "within reach")

    def _records_key(self, rows: Array, name: str, feedback: Feedback) -> str:
        feedback.check()
        records = _content(self.fit_data, self.fit_data.occurrences.take(rows))
        if self._absence_rows is None:
            return digest(name, records)
        own = self.fit_data_of(name)
        return digest(name, records, _content(own, own.others))

    def fit_data_of(self, name: str) -> FitData:
        """With the species' own absences, where they name their species."""
        if self._absence_rows is None:
            return self.fit_data
        fit_data, others = copy(self.fit_data), self.fit_data.others.take(self._absence_rows(name))
        # The row that came first in a cell may have been another species'.
        others = replace(others, reason=np.where(others.reason == DUPLICATE, "", others.reason))
        fit_data.others = others if self.job.inputs.keep_duplicates else others.one_per_cell()
        return fit_data

    def records(self, name: str) -> Sites:
        """A species' rows, with the reason for each that a fit would drop."""
        sites = self.fit_data.occurrences.take(self.species[name])
        return sites if self.job.inputs.keep_duplicates else sites.one_per_cell()

    def projection(self, model: Model) -> Projection:
        """The model's projection without its samples, so that a batch of maps does not hold many backgrounds."""
        whole = Projection.of_fit(model, self.fit_data, self.job.clamp)
        if km := self.job.inputs.buffer_km:
            whole.stack += buffer_stack(self.records(model.name), km, whole.stack.grid)
        return whole.without_samples()

    def block_for(self, projection: Projection, window: Window, shared: Array) -> Array:
        """A block of the shared stack, with the band of the species' own buffer if it has one."""
        if not self.job.inputs.buffer_km:
            return shared
        block = np.concatenate([shared, shared[:1]])
        projection.stack.layers[-1].fill(window, [block[-1]])
        return block

    def species_feedback(self, feedback: Feedback) -> Feedback:
        """A silent feedback for one species. It starts with the shared inputs' messages, for the model's ledger."""
        return replace(feedback.quiet(), notes=list(self._notes), warnings=list(self.warnings))

    def _rasters(self, feedback: Feedback) -> Any:
        if self.stack is None:
            return None
        blocks = [block for _, block in self.stack.scan(lambda _, values: digest(values), feedback)]
        return self.stack.grid.geotransform, self.stack.grid.whole, blocks


def _content(fit_data: FitData, sites: Sites) -> Any:
    """What a fit takes from the sites. The CRS is left out, as a cluster's workers may word it differently."""
    folds = fit_data.fold_labels(sites) if fit_data.inputs.fold_field else None
    return sites.columns, sites.reason, sites.xy, sites.cell, folds
