"""The centre of a range on the globe, and how far and which way it moves."""

from __future__ import annotations

import math

import numpy as np

from ...core.arrays import Array
from ...geo.distances import ECCENTRICITY, in_space
from ...geo.grid import Grid, Window
from ...geo.ground import along_ground, apart, on_earth, places

_KNOTS = 33  # along a window's side. Cells between them are placed by interpolation, as projecting each is slow


class Moments:
    """A function from a mask of one window to the (3,) sum of its cells' places, each times its area."""

    def __init__(self, grid: Grid, window: Window) -> None:
        (rows, self._down), (columns, self._across) = _knots(window.height), _knots(window.width)
        self._places = np.nan_to_num(places(grid, window.row + rows[:, None], window.column + columns))
        self._areas = grid.window_areas(window).astype(np.float32)

    def __call__(self, mask: Array) -> Array:
        if not mask.any():
            return np.zeros(3)
        return np.tensordot(self._down.T @ ((self._areas * mask) @ self._across), self._places, 2)


def _knots(cells: int) -> tuple[Array, Array]:
    """Return the knots' positions along a side, and the (cells, knots) weights of linear interpolation."""
    count = min(cells, _KNOTS)
    steps = np.linspace(0, count - 1, cells, dtype=np.float32)[:, None]
    return np.linspace(0, cells - 1, count), (1 - np.abs(steps - np.arange(count, dtype=np.float32))).clip(0)


def shift(grid: Grid, before: Array, after: Array) -> tuple[float, float]:
    """Return the km between two (3,) mean places, and the bearing in degrees clockwise from north."""
    east, north = np.eye(3)[:2]
    if on_earth(grid):
        x, y, z = np.transpose([before, after])
        lon, lat = np.arctan2(y, x), np.arctan2(z, (1 - ECCENTRICITY**2) * np.hypot(x, y))
        before, after = in_space(np.degrees(lon), np.degrees(lat))
        east = np.array([-np.sin(lon[0]), np.cos(lon[0]), 0])
        north = np.array([-np.sin(lat[0]) * east[1], np.sin(lat[0]) * east[0], np.cos(lat[0])])
    km, move = float(along_ground(grid, apart(before, after))), after - before
    return km, math.degrees(math.atan2(move @ east, move @ north)) % 360 if km else math.nan
