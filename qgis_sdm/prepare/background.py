"""Background points: spread evenly per km², so that each can stand for the same area, or where people looked."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import RecordCount
from ..core.sources import PointSource, Predictors, Region
from ..rasters.buffers import buffer_stack
from ..rasters.predictors import open_predictors
from ..rasters.regions import region_stack
from ..rasters.sampling import MAX_BACKGROUND, draw_background
from ..rasters.sites import Sites, sites_on
from ..rasters.stack import Stack
from ..study.study import read_further_points
from ..tables.points import read_points
from .records import remind_of_classes, samples_with_data

GROUP = "target group"  # the species of its rows
_GROUP_SHARE = 0.8  # at most; the even rest keeps a fit from guessing about conditions that nobody searched
_LEAST_GROUP, _LEAST_POINTS = 50, 500  # cells of a target group, and of a background that has one


class SparseGroup(SdmError):
    """A target group has too few places to show where people looked."""


def even_background(
    predictors: Predictors,
    size: int,
    seed: int,
    feedback: Feedback,
    area: Region | None = None,
    occurrences: PointSource | None = None,
    buffer_km: float | None = None,
    group: PointSource | None = None,
    exported: bool = True,
) -> tuple[pd.DataFrame, Array, str | None]:
    """Distinct cells that have every predictor, each with a chance in proportion to its true area.

    With a target `group`, the cells where it was recorded come first, and the even ones only fill in.
    Returns them as samples with data, with their (n, 2) centres and their CRS. Unless `exported`, nobody will fit
    from its columns.
    """
    if (occurrences is None) != (not buffer_km):
        raise SdmError("A buffer needs both OCCURRENCES and a BUFFER_KM above 0; give both or neither.")
    stack = open_predictors(predictors, feedback)
    grid, region = stack.grid, region_stack(area, stack.grid, feedback)
    if occurrences is not None and buffer_km:
        points = read_points(occurrences, feedback)
        region += buffer_stack(sites_on(points, stack, feedback.part(0, 0.1), region), buffer_km, grid)
    allowed, searched = stack + region, None
    if group is not None:
        searched = _searched(group, stack, region, max(1, int(_GROUP_SHARE * size)), seed, feedback.part(0.1, 0.1))
        count = len(searched.xy)
        size = max(1, min(size, max(round(count / _GROUP_SHARE), _LEAST_POINTS)) - count)

    edges = np.linspace(0, 1, 9)
    corners = grid.areas((edges[:, None] * (grid.height - 1)).astype(int), (edges * (grid.width - 1)).astype(int))
    spare = 0 if np.ptp(corners) == 0 else size // 2
    while True:
        draw = draw_background(allowed, size, seed, feedback.part(0.1, 1), spare)
        km2 = grid.areas(*draw.cells.T)
        chosen = np.flatnonzero(np.random.default_rng([seed, 3]).random(len(km2)) * km2.max() < km2)[:size]
        if len(chosen) == size or len(km2) < size + spare or spare == 3 * MAX_BACKGROUND:
            break
        spare = min(int(1.2 * len(km2) * size / len(chosen)) - size + 10, 3 * MAX_BACKGROUND)
    if len(chosen) < size and searched is None:
        uneven = ", and the smaller of them must be passed over in proportion" if len(chosen) < len(km2) else ""
        feedback.warn(
            f"There are {len(chosen):,} background points, not {size:,}: about {draw.valid_cells:,.0f} cells can be "
            f"used, each only once{uneven}."
        )
    if exported:
        remind_of_classes(stack, feedback)
    cells, columns = draw.cells[chosen], draw.values[chosen].T[: len(stack.names)].astype(np.float64)
    species = np.full(len(cells), "background", object)
    if searched is not None:
        cells, columns = np.r_[searched.cell, cells], np.hstack([searched.columns, columns])
        species = np.r_[np.full(len(searched.xy), GROUP, object), species]
    centres = grid.centres(cells)
    return samples_with_data(species, centres, dict(zip(stack.names, columns, strict=True))), centres, grid.crs


def _searched(group: PointSource, stack: Stack, region: Stack, most: int, seed: int, feedback: Feedback) -> Sites:
    """One site in each cell where the group was recorded, as a fit keeps one record in each."""
    points = read_further_points(group, feedback, located=True, role="background")
    sites = sites_on(points, stack, feedback, region, may_miss=True).one_per_cell()
    count = RecordCount.of(GROUP, points.name, sites.reason)
    if count.used < _LEAST_GROUP:
        raise SparseGroup(f"A target group needs records in at least {_LEAST_GROUP} cells of the area. {count}.")
    feedback.note(f"{count}.")
    return sites.take(np.random.default_rng([seed, 12]).permutation(np.flatnonzero(sites.usable))[:most])
