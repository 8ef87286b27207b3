"""Background points: spread evenly per km², so that each can stand for the same area, or where people looked."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import RecordCount
from ..core.sources import PointSource, Predictors, Region
from ..fitting.effort import USUAL_CELLS, by_effort
from ..rasters.buffers import buffer_stack
from ..rasters.predictors import open_predictors
from ..rasters.regions import region_stack
from ..rasters.sampling import MAX_BACKGROUND, draw_background
from ..rasters.sites import Sites, sites_on
from ..rasters.stack import Stack
from ..tables.reader import read_further_points, read_points
from .records import remind_of_classes, samples_with_data

GROUP = "target group"  # the species of its rows
_COUNTS = "records"  # the column of a downloaded target group
# Even points keep a fit from guessing about conditions that nobody searched. They also dilute the correction, so their
# share falls once they would be more than _LEAST_POINTS beside the cells that were searched.
_EVEN_SHARES = (0.05, 0.2)
_LEAST_GROUP, _LEAST_POINTS = 50, 500  # cells of a target group; with under the second, even points fill in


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
    """Draw distinct cells that have every predictor, each with a chance in proportion to its true area.

    With a target `group`, its cells come first, as often as they were searched, and the even ones only fill in.
    Returns them as samples with data, with their (n, 2) centres and their CRS. Unless `exported`, nobody will fit
    from its columns.
    """
    if (occurrences is None) != (not buffer_km) and (buffer_km or group is None):
        raise SdmError("A buffer needs both OCCURRENCES and a BUFFER_KM above 0; give both or neither.")
    stack = open_predictors(predictors, feedback)
    grid, region = stack.grid, region_stack(area, stack.grid, feedback)
    recorded = USUAL_CELLS
    if occurrences is not None:
        records = sites_on(read_points(occurrences, feedback), stack, feedback.part(0, 0.1), region)
        recorded = max(1, int(records.one_per_cell().usable.sum()))
        if buffer_km:
            region += buffer_stack(records, buffer_km, grid)
    allowed, share = stack + region, 1.0  # of the even points
    if group is not None:
        sites, counts = _group_sites(group, stack, region, feedback.part(0.1, 0.1))
        known = int(sites.one_per_cell().usable.sum())
        share = max(float(np.clip(_LEAST_POINTS / known, *_EVEN_SHARES)), 1 - known / _LEAST_POINTS)
        size = max(1, int(share * size))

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
    if len(chosen) < size and group is None:
        uneven = ", and the smaller of them must be passed over in proportion" if len(chosen) < len(km2) else ""
        feedback.warn(
            f"There are {len(chosen):,} background points, not {size:,}: about {draw.valid_cells:,.0f} cells can be "
            f"used, each only once{uneven}."
        )
    if exported:
        remind_of_classes(stack, feedback)
    cells, columns = draw.cells[chosen], draw.values[chosen].T[: len(stack.names)].astype(np.float64)
    species = np.full(len(cells), "background", object)
    if group is not None:
        searched = by_effort(sites, counts, recorded, max(1, int(len(cells) * (1 - share) / share)))
        cells, columns = np.r_[searched.cell, cells], np.hstack([searched.columns, columns])
        species = np.r_[np.full(len(searched.xy), GROUP, object), species]
    centres = grid.centres(cells)
    return samples_with_data(species, centres, dict(zip(stack.names, columns, strict=True))), centres, grid.crs


def _group_sites(group: PointSource, stack: Stack, region: Stack, feedback: Feedback) -> tuple[Sites, Array | None]:
    """Return a target group's rows, and the records that each stands for where it is a download of counts."""
    points = read_further_points(group, feedback, located=True, role="background")
    sites = sites_on(points, stack, feedback, region, may_miss=True)
    count, cells = RecordCount.of(GROUP, points.name, sites.reason), int(sites.one_per_cell().usable.sum())
    if cells < _LEAST_GROUP:
        raise SparseGroup(
            f"A target group needs records in at least {_LEAST_GROUP} cells of the area, and has {cells}. {count}."
        )
    feedback.note(f"{count}. They are in {cells:,} cells.")
    if _COUNTS not in points.table:
        return sites, None
    counts = points.values(_COUNTS)
    if not (counts[sites.usable] > 0).all():
        raise SdmError(
            f"The column '{_COUNTS}' of '{points.name}' must give each row's number of records, above 0; correct it, "
            "or rename it if it means something else."
        )
    feedback.note(f"Each row of '{points.name}' counts as often as its column '{_COUNTS}' says.")
    return sites, counts
