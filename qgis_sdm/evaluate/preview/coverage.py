"""The part of a map that a model's points cover, which is the area that it was fitted on. The rest is projection."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array, first_of_each, row_keys
from ...geo.grid import Grid

_NEIGHBOURS = 20  # a circle that usually holds this many random points is all but never empty
_MOST_PROBES = 2000


def beyond_points(grid: Grid, land: Array, xy: Array) -> Array:
    """Return a mask of the `land` pixels that lie outside the area over which the points are scattered.

    This is a morphological closing: pixels far from every point are outside, and that region is then grown back to
    the outermost points. So gaps between points stay inside, and the edge is not moved.
    """
    from scipy.ndimage import distance_transform_edt
    from scipy.spatial import KDTree

    xy, pixel = xy[np.isfinite(xy).all(axis=1)], (grid.dy, grid.dx)
    xy = xy[first_of_each(row_keys(xy))]
    cells = grid.cells(xy)
    empty = np.ones(land.shape, bool)
    empty[tuple(cells[cells[:, 0] >= 0].T)] = False
    if empty.all():
        return land
    if len(xy) <= _NEIGHBOURS:
        return np.zeros_like(land)
    distances = KDTree(xy).query(xy[:: 1 + len(xy) // _MOST_PROBES], [2, _NEIGHBOURS + 1])[0]
    # A high quantile, as a target group's points are much sparser in some parts than in others.
    spacing, reach = np.median(distances[:, 0]), max(np.quantile(distances[:, 1], 0.95), 2 * max(pixel))
    far = land & (distance_transform_edt(empty, pixel) > reach)
    return land & empty & (distance_transform_edt(~far, pixel) <= reach - spacing / 2) if far.any() else far
