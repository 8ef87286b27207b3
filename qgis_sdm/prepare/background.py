"""Background points that are spread evenly per km², so that each can stand for the same area."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, Predictors, Region
from ..rasters.buffers import buffer_stack
from ..rasters.predictors import open_predictors
from ..rasters.regions import region_stack
from ..rasters.sampling import MAX_BACKGROUND, draw_background
from ..rasters.sites import sites_on
from ..tables.points import read_points
from .records import remind_of_classes, samples_with_data


def even_background(
    predictors: Predictors,
    size: int,
    seed: int,
    feedback: Feedback,
    area: Region | None = None,
    occurrences: PointSource | None = None,
    buffer_km: float | None = None,
) -> tuple[pd.DataFrame, Array, str | None]:
    """Distinct cells that have every predictor, each with a chance in proportion to its true area.

    Returns them as samples with data, with their (n, 2) centres and their CRS.
    """
    if (occurrences is None) != (not buffer_km):
        raise SdmError("A buffer needs both OCCURRENCES and a BUFFER_KM above 0; give both or neither.")
    stack = open_predictors(predictors, feedback)
    grid, region = stack.grid, region_stack(area, stack.grid, feedback)
    allowed = stack + region
    if occurrences is not None and buffer_km:
        points = read_points(occurrences, feedback)
        allowed += buffer_stack(sites_on(points, stack, feedback.part(0, 0.1), region), buffer_km, grid)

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
    if len(chosen) < size:
        uneven = ", and the smaller of them must be passed over in proportion" if len(chosen) < len(km2) else ""
        feedback.warn(
            f"There are {len(chosen):,} background points, not {size:,}: about {draw.valid_cells:,.0f} cells can be "
            f"used, each only once{uneven}."
        )
    remind_of_classes(stack, feedback)
    values = dict(zip(stack.names, draw.values[chosen].T.astype(np.float64), strict=False))
    centres = grid.centres(draw.cells[chosen])
    return samples_with_data("background", centres, values), centres, grid.crs
