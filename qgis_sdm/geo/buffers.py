"""All that lies within a true distance of some places, as polygons."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from ..core.arrays import Array, first_of_each, row_keys
from ..core.feedback import Feedback
from .distances import chord, in_degrees, in_space
from .ground import MEAN_RADIUS_KM, travelled
from .libgdal import ogr
from .shapes import box, cut_at_date_line, multipolygon, parts, union

_VERTICES, _MORE_VERTICES = 64, 1024  # of a circle; more where it is large or near a pole, and so bends in degrees
_LONGEST_SIDE = 3.0  # degrees of longitude
_BATCH = 500
_SAME_PLACE = 0.001  # of the distance
_SURROUNDED = 0.9  # of the distance: less than 1, as neighbours are found on a sphere


def buffer(lonlat: Array, km: float, feedback: Feedback) -> ogr.Geometry:
    """Return all within `km` of (n, 2) WGS 84 places, as a multipolygon that is cut at the date line."""
    from scipy.spatial import KDTree

    places = in_space(*lonlat.T)
    places = places[first_of_each(row_keys(np.floor(places / (_SAME_PLACE * km))))]
    outer = places[~_surrounded(places, km)]
    shape = union(circles(outer, np.full(len(outer), km), feedback.part(0, 0.5)))
    if len(outer) == len(places):
        return shape
    # The outer places draw the whole outline, so each gap between their circles is all inside or all outside.
    world = box(-180, -90, 180, 90)
    gaps = parts(world.Difference(shape))
    probes = np.array([gap.PointOnSurface().GetPoint_2D() for gap in gaps]).reshape(-1, 2)
    inside = KDTree(places).query(in_space(*probes.T))[0] < chord(km * (1 + _SURROUNDED) / 2)
    return ogr.ForceToMultiPolygon(world.Difference(multipolygon(compress(gaps, ~inside))))


def _surrounded(places: Array, km: float) -> Array:
    """Return which places add nothing to the outline, as their Voronoi cells lie within the distance.

    The facets of a hull of points on a sphere are their Delaunay triangles, whose circumcentres are the cells' corners.
    """
    from scipy.spatial import ConvexHull, QhullError

    surrounded = np.zeros(len(places), bool)
    try:
        hull = ConvexHull(places / np.linalg.norm(places, axis=1, keepdims=True))
    except QhullError:  # too few, or all on one circle
        return surrounded
    surrounded[hull.simplices] = True
    surrounded[hull.simplices[-hull.equations[:, 3] < np.cos(_SURROUNDED * km / MEAN_RADIUS_KM)]] = False
    return surrounded


def circles(places: Array, km: Array, feedback: Feedback) -> Iterator[ogr.Geometry]:
    """Yield single WGS 84 polygons for circles round (n, 3) places, with (n,) radii. Each has its circle's area."""
    for start in range(0, len(places), _BATCH):
        feedback.progress(start / len(places))
        yield from _circles(places[start : start + _BATCH], km[start : start + _BATCH], _VERTICES)


def _circles(places: Array, km: Array, count: int) -> list[ogr.Geometry]:
    step = 2 * np.pi / count
    reach = np.repeat(km * np.sqrt(step / np.sin(step)), count)  # which gives the polygon the circle's area
    bearings = np.tile(step * np.arange(count), len(places))
    ends = travelled(np.repeat(places, count, axis=0), reach, bearings, round_earth=True)
    rings = in_degrees(ends).reshape(-1, count, 2)[:, np.arange(count + 1) % count]
    sides = np.abs((np.diff(rings[..., 0]) + 180) % 360 - 180)
    bent = (sides.max(axis=1) > _LONGEST_SIDE) & (count < _MORE_VERTICES)
    finer = _circles(places[bent], km[bent], _MORE_VERTICES) if bent.any() else []
    return finer + [part for ring in rings[~bent] for part in cut_at_date_line(ring)]
