"""An even sample of the cells, gathered during a scan. The report's maps and the refits use it, and read no raster."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.sources import Region
from ...geo.grid import Grid, Window
from ...rasters.regions import region_stack

_MOST_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Lattice:
    """Every `step`th row and column of a box of the `source` grid."""

    source: Grid
    rows: Array
    columns: Array
    step: int

    @classmethod
    def over(cls, grid: Grid, area: Region | None, feedback: Feedback) -> Lattice:
        """Lay a lattice over the box round the area, or else over the whole grid."""
        rows, columns = np.zeros(grid.height, bool), np.zeros(grid.width, bool)
        if area is not None:
            for window, inside in region_stack(area, grid, feedback).scan(lambda _, block: block[0] == 1, feedback):
                down, across = window.within(grid.whole)
                rows[down] |= inside.any(axis=1)
                columns[across] |= inside.any(axis=0)
        top, left = rows.argmax(), columns.argmax()
        bottom, right = grid.height - rows[::-1].argmax(), grid.width - columns[::-1].argmax()
        held = np.flatnonzero(columns)
        if grid.turn == grid.width and (gaps := np.diff(held)).max(initial=0) > grid.width / 2:  # across the date line
            left, right = held[gaps.argmax() + 1], held[gaps.argmax()] + 1 + grid.width
        step = math.ceil(math.sqrt((bottom - top) * (right - left) / _MOST_CELLS))
        return cls(grid, np.arange(top, bottom, step), np.arange(left, right, step) % grid.width, step)

    @property
    def grid(self) -> Grid:
        """The coarse grid that has a cell centred on each point."""
        ((x, y),) = self.source.centres(np.array([[self.rows[0], self.columns[0]]])).tolist()
        dx, dy = self.source.dx * self.step, self.source.dy * self.step
        return Grid(x - dx / 2, y + dy / 2, dx, dy, *self.shape, self.source.crs)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def cells(self) -> Array:
        """The points' (n, 2) rows and columns in the source, row by row."""
        return np.reshape(np.meshgrid(self.rows, self.columns, indexing="ij"), (2, -1)).T

    @property
    def areas(self) -> Array:
        return self.source.areas(self.rows[:, None], self.columns)

    def gather(self, window: Window, values: Array, into: Array) -> None:
        """Copy the lattice's cells from a window's (..., rows, columns) values."""
        top, bottom = self.rows.searchsorted([window.row, window.row + window.height])
        across = np.flatnonzero((self.columns >= window.column) & (self.columns < window.column + window.width))
        rows, columns = self.rows[top:bottom] - window.row, self.columns[across] - window.column
        into[..., top:bottom, across] = values[..., rows[:, None], columns]
