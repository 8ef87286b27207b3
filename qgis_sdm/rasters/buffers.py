"""The cells within a true distance of the squares that hold some records, as one band on a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..geo.crs import WGS84, transform
from ..geo.distances import chord, in_space
from ..geo.grid import Grid, Window
from ..geo.reach import generalised
from .alignment import Layer
from .files import Band
from .sites import Sites
from .stack import Stack

_PATCH = 16  # cells a side: most patches are wholly inside a buffer or wholly outside, which their middle shows


def buffer_stack(records: Sites, km: float, grid: Grid) -> Stack:
    """1 inside and NaN outside. A record that the rasters have no value for still shows where the species has been."""
    located = np.isfinite(records.xy).all(axis=1)
    if records.points is not None:
        located &= records.points.reason[slice(None) if records.rows is None else records.rows] == ""
    return buffer_round(records.xy[located], km, grid, records.name)


def buffer_round(xy: Array, km: float, grid: Grid, name: str) -> Stack:
    """The same for (n, 2) points in the grid's CRS."""
    layer = _Buffer(xy, km, grid, name)
    return Stack(grid, (layer,), layer.bands)


def _placed(xy: Array, grid: Grid) -> Array:
    """In WGS 84. A grid without a CRS is a plane in metres, and its places are in km."""
    return transform(xy, grid.crs, WGS84) if grid.crs else xy / 1000


class _Buffer(Layer):
    """1 where a cell's centre is within a true distance of the centre of any point's square."""

    def __init__(self, xy: Array, km: float, grid: Grid, name: str) -> None:
        from scipy.spatial import KDTree

        if not len(xy):
            raise SdmError(f"{name} has no usable coordinates to draw a buffer round.")
        self.bands, self.block = (Band("buffer", source=f"the {km:g} km buffer round {name}"),), (256, 256)
        self._grid, self._reach = grid, chord(km) if grid.crs else km
        centres = generalised(_placed(xy, grid), km, bool(grid.crs))
        self._tree = KDTree(in_space(*centres.T) if grid.crs else centres)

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
        """In km."""
        placed = _placed(xy, self._grid)
        return in_space(*placed.T) if self._grid.crs else placed

    def _distance(self, places: Array, limit: float) -> Array:
        """To the nearest point: infinite beyond the limit, and NaN off the globe."""
        distance, known = np.full(places.shape[:-1], np.nan), np.isfinite(places).all(axis=-1)
        distance[known] = self._tree.query(places[known], distance_upper_bound=limit)[0]
        return distance
