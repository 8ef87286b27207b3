"""The true distance from each cell to the edge of a range, in memory that does not grow with the grid."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Array, cell_keys, first_of_each
from ..core.feedback import Feedback
from ..core.sources import Region
from ..core.threads import threaded
from ..geo.grid import Grid, Window
from ..geo.ground import along_ground, apart, cell_sides, places
from ..rasters.regions import region_stack

_BLOCK = 8  # cells a side. Far from the edge, they share the searches made from its corners
_MOST_POINTS = 1_000_000  # a longer edge is thinned
_MOST_MARGIN = 1000  # cells beyond the grid in which the edge is looked for


class Edge:
    """Points midway between the cells inside a range and those outside. Distances are good to about half a cell."""

    def __init__(self, region: Region, grid: Grid, reach: float, feedback: Feedback) -> None:
        """Find the region's edge. Distances beyond `reach` km may come out as anything beyond it."""
        points = places(grid, *_midpoints(region, grid, _surroundings(grid, reach), feedback).T)
        points = points[np.isfinite(points[:, 0])]
        self._grid, self._reach, self._tree = grid, reach, KDTree(points, leafsize=32, balanced_tree=False)
        self._points = np.vstack([points, np.full(3, np.inf)])  # the last is what a failed search finds

    def km(self, window: Window, wanted: Array) -> Array:
        """Return the (n,) km to the edge from the cells of a window that a mask picks."""
        lines = [
            _BLOCK * np.arange(start // _BLOCK, (start + count - 1) // _BLOCK + 2)
            for start, count in zip(window[:2], window.shape, strict=True)
        ]
        corners = places(self._grid, lines[0][:, None] - 0.5, lines[1] - 0.5)
        diagonal = np.fmax(apart(corners[:-1, :-1], corners[1:, 1:]), apart(corners[1:, :-1], corners[:-1, 1:]))
        nearest = self._points[self._search(corners, self._reach + np.fmax.reduce(diagonal, None, initial=0))[1]]

        step = (np.arange(_BLOCK)[:, None] + 0.5) / _BLOCK
        sides = corners[:-1, None] + step[:, None] * np.diff(corners, axis=0)[:, None]
        cells = sides[:, :, :-1, None] + step * np.diff(sides, axis=2)[:, :, :, None]  # block, row, block, column, 3
        straight: Array = np.full(cells.shape[:-1], np.inf)
        for found in (nearest[:-1, :-1], nearest[:-1, 1:], nearest[1:, :-1], nearest[1:, 1:]):
            np.minimum(straight, apart(cells, found[:, None, :, None]), out=straight)
        close: Array = ~(straight > 1.5 * diagonal[:, None, :, None])  # or with a corner off the globe

        covered = Window(lines[0][0], lines[1][0], _BLOCK * len(diagonal), _BLOCK * diagonal.shape[1])
        cells, straight, close = (
            part.reshape(*covered.shape, *part.shape[4:])[window.within(covered)] for part in (cells, straight, close)
        )
        rows, columns = np.nonzero(close & wanted)
        exact = cells[rows, columns]
        lost = np.isnan(exact[:, 0])
        exact[lost] = places(self._grid, window.row + rows[lost], window.column + columns[lost])
        straight[rows, columns] = self._search(exact, self._reach)[0]
        return along_ground(self._grid, straight[wanted])

    def _search(self, positions: Array, reach: float) -> tuple[Array, Array]:
        return self._tree.query(np.nan_to_num(positions, nan=1e9), distance_upper_bound=reach)


def _surroundings(grid: Grid, reach: float) -> Window:
    """Return the grid with a margin, as a range that lies or ends just beyond it still counts."""
    down, across = np.fmin(np.ceil(reach / cell_sides(grid)), _MOST_MARGIN).astype(int).tolist()
    north = south = down
    if grid.geographic:
        north = min(down, max(0, int((90 - grid.top) / grid.dy)))
        south = min(down, max(0, int((90 + grid.top) / grid.dy) - grid.height))
    return Window(-north, -across, north + grid.height + south, grid.width + 2 * across)


def _midpoints(region: Region, grid: Grid, searched: Window, feedback: Feedback) -> Array:
    """Return the edge's (n, 2) rows and columns. A range that ends just on the grid's border has no edge there."""
    inside = region_stack(region, grid.part(searched), feedback.quiet(), outside=0)
    wraps = grid.geographic and grid.width * grid.dx > 360 - grid.dx / 2

    def find(window: Window) -> Array:
        above = min(window.row, 1)
        values = inside.read(Window(window.row - above, 0, window.height + above, window.width))[0]
        down = np.argwhere(values[1:] != values[:-1]) + np.array([0.5 - above, 0])
        across = np.argwhere(values[above:, 1:] != values[above:, :-1]) + np.array([0, 0.5])
        points = np.vstack([down, across]) + np.array([searched.row + window.row, searched.column])
        cropped = np.isin(points[:, 0], (-0.5, grid.height - 0.5))
        return points[~(cropped | (np.isin(points[:, 1], (-0.5, grid.width - 0.5)) & (not wraps)))]

    def thinned(points: Array, spacing: int) -> Array:
        return points[first_of_each(cell_keys((points + _MOST_MARGIN) // spacing))] if spacing > 1 else points

    parts, spacing = [], 1
    for points in threaded(find, inside.grid.whole.tiles(max(1, 2**20 // searched.width), searched.width), feedback):
        parts.append(thinned(points, spacing))
        while sum(map(len, parts)) > _MOST_POINTS:
            spacing *= 2
            parts = [thinned(np.vstack(parts), spacing)]
    if spacing > 1:
        feedback.note(f"The range's edge is so long that distances to it are good only to about {spacing} cells.")
    return np.vstack(parts)
