"""Refusing, before the fit, the inputs that a study needs only after it."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from ..batch.scenarios.files import close, find_scenarios
from ..combine.survey_table import SurveyTable
from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource
from ..model.units import units_differ
from ..predict.matching import require_change
from ..predict.scenarios import scenario_bands
from ..rasters.predictors import named_bands, open_predictors
from ..rasters.regions import region_stack
from ..rasters.sampling import draw_background
from ..rasters.sites import on_grid
from ..rasters.stack import Stack
from ..tables.points import Points, pooled_name
from ..tables.reader import read_points
from .plan import Plan

_FIRST_LOOK, _CLOSER_LOOK = 20, 2000  # cells


def check_later_inputs(plan: Plan, feedback: Feedback) -> None:
    """The plan must have its records, predictors and area. The steps themselves will say all that is not an error."""
    quiet = feedback.quiet()
    if plan.surveys or plan.has_scenarios:
        records = read_points(cast(PointSource, plan.occurrences), quiet)
        if plan.surveys:
            name = plan.species_name or pooled_name(records, quiet)
            found = SurveyTable(plan.surveys, True, quiet).of_one_species(name).found
            if not ((found == 1).any() and (found == 0).any()):
                raise SdmError(
                    f"SURVEYS found the species at {'every' if (found == 1).any() else 'no'} site, so a study could "
                    "not score its map; run it without them, and then give its model and the surveys to sdm:addsurveys."
                )
        if plan.has_scenarios:
            _check_scenarios(plan, records, quiet)


def _check_scenarios(plan: Plan, records: Points, feedback: Feedback) -> None:
    present = open_predictors(plan.predictors, feedback)
    grid, names = present.grid, present.names
    found = find_scenarios(plan.scenario_files, plan.predictors, names, feedback)
    labelled = {f"the scenario '{identity.label}'": bands for identity, bands in found.items()}
    chosen = scenario_bands(names, named_bands(plan.predictors), labelled, plan.unchanging, feedback)
    area = region_stack(plan.study_area, grid, feedback)
    xy = np.column_stack([records.x, records.y])[:_FIRST_LOOK]
    cells = grid.cells(on_grid(xy, records.crs, grid, records.name, feedback))
    today = present.sample(cells, feedback)
    for label, bands in chosen.items():
        pairs = zip(bands, present.bands, strict=True)
        later = Stack.of(
            [replace(band, name=own.name, categorical=own.categorical) for band, own in pairs], feedback, grid
        )
        values = later.sample(cells, feedback)
        try:
            # A few records nearly always show that all is well, without reading the rasters through.
            if np.isnan(values).any(axis=1).all() or not (np.abs(values - today) > 0).any():
                require_change(later + area, present + area, feedback)
            elif _in_other_units(present, today, values):
                _check_units(present + area, later, feedback)
        except SdmError as error:
            raise SdmError(f"In {label}: {error}") from error
        close(bands)


def _check_units(present: Stack, later: Stack, feedback: Feedback) -> None:
    drawn = draw_background(present, _CLOSER_LOOK, 0, feedback)
    today = drawn.values[:, : len(later.bands)]
    if changes := _in_other_units(later, today, later.sample(drawn.cells, feedback), _FIRST_LOOK):
        raise SdmError(f"The rasters seem to be in other units than today's: {'; '.join(changes)}. Convert them.")


def _in_other_units(stack: Stack, today: Array, later: Array, fewest: int = 2) -> list[str]:
    """From (cells, bands) values at both dates."""
    known = ~np.isnan(today + later).any(axis=1)
    columns = zip(stack.bands, today[known].T.astype(float), later[known].T.astype(float), strict=True)
    return [
        f"'{band.name}' is {now.min():.4g} to {now.max():.4g} today, and {then.min():.4g} to {then.max():.4g} there"
        for band, now, then in columns
        if known.sum() >= fewest and not band.categorical and np.ptp(now) and units_differ(now, then, np.ptp(now))
    ]
