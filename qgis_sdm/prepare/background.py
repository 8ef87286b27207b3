"""Background points that are spread evenly per km², so that each can stand for the same area."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.arrays import Array, first_of_each, row_keys
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, Predictors, Region
from ..geo.crs import WGS84, transform
from ..geo.distances import chord, in_space
from ..geo.grid import Grid, Window
from ..rasters.alignment import Layer
from ..rasters.files import Band
from ..rasters.predictors import open_predictors
from ..rasters.regions import region_stack
from ..rasters.sampling import MAX_BACKGROUND, draw_background
from ..rasters.sites import sites_on
from ..rasters.stack import Stack
from ..tables.points import read_points
from .records import remind_of_classes, samples_with_data

_PATCH = 16  # cells a side: most patches are wholly inside a buffer or wholly outside, which their middle shows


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
        xy = sites_on(points, stack, feedback.part(0, 0.1), region).xy[points.reason == ""]
        buffer = _Buffer(xy[np.isfinite(xy).all(axis=1)], buffer_km, grid, points.name)
        allowed += Stack(grid, (buffer,), buffer.bands)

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


class _Buffer(Layer):
    """1 where a cell's centre is within a true distance of any point."""

    def __init__(self, xy: Array, km: float, grid: Grid, name: str) -> None:
        from scipy.spatial import KDTree

        if not len(xy):
            raise SdmError(f"{name} has no usable coordinates to draw a buffer round.")
        self.bands, self.block = (Band("buffer", source=f"the {km:g} km buffer round {name}"),), (256, 256)
        self._grid, self._reach = grid, chord(km) if grid.crs else km
        self._tree = KDTree(self._places(xy[first_of_each(row_keys(xy))]))

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        down, across = (-(-side // _PATCH) + 1 for side in window.shape)
        nodes = self._places(self._centres(window, *(np.indices((down, across)).reshape(2, -1) * _PATCH)))
        nodes = nodes.reshape(down, across, -1)
        corners = np.array([nodes[:-1, :-1], nodes[1:, :-1], nodes[:-1, 1:], nodes[1:, 1:]])
        middle = corners.mean(axis=0)
        radius = 1.5 * np.linalg.norm(corners - middle, axis=-1).max(axis=0)  # with room for the patch to bulge
        distance = self._distance(middle, self._reach + np.nanmax(radius, initial=0))
        sure = (np.abs(distance - self._reach) > radius) & (_PATCH * self._grid.dx < 90 or not self._grid.geographic)
        rows, columns = np.arange(window.height)[:, None] // _PATCH, np.arange(window.width) // _PATCH
        inside, doubtful = (distance <= self._reach)[rows, columns], np.nonzero(~sure[rows, columns])
        inside[doubtful] = self._distance(self._places(self._centres(window, *doubtful)), self._reach) <= self._reach
        out[0][...] = np.where(inside, 1, np.nan)

    def _centres(self, window: Window, rows: Array, columns: Array) -> Array:
        return self._grid.centres(np.column_stack([rows + window.row, columns + window.column]))

    def _places(self, xy: Array) -> Array:
        """In km. A grid without a CRS is a plane in metres."""
        return in_space(*transform(xy, self._grid.crs, WGS84).T) if self._grid.crs else xy / 1000

    def _distance(self, places: Array, limit: float) -> Array:
        """To the nearest point: infinite beyond the limit, and NaN off the globe."""
        distance, known = np.full(places.shape[:-1], np.nan), np.isfinite(places).all(axis=-1)
        distance[known] = self._tree.query(places[known], distance_upper_bound=limit)[0]
        return distance
