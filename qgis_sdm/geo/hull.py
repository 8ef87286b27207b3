"""The convex hull of places on the globe. Its edges are the shortest ways between its corners."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from .distances import in_degrees, in_space
from .ground import MEAN_RADIUS_KM, compass, travelled
from .libgdal import ogr
from .shapes import cut_at_date_line, union

_STEPS = 500  # vertices along each edge, so that it keeps its curve in degrees
_FAN = np.radians(2)  # between the vertices of a margin round a corner
_TOO_WIDE = "The records{} span more than half of the globe, so they have no convex hull; take each region by itself."


def convex_hull(lonlat: Array, margin_km: float = 0.0) -> ogr.Geometry:
    """Return the hull of (n, 2) WGS 84 places and all within a margin of it, as a multipolygon cut at the date line.

    Without a margin it is empty where the places lie on one line.
    """
    places = in_space(*lonlat.T)
    least = max(1e-6, np.sin(margin_km / MEAN_RADIUS_KM))
    middle, nearest = _middle(places, max(least, 0.5))
    if nearest <= least:
        raise SdmError(_TOO_WIDE.format(" and their buffer" if nearest > 1e-6 else ""))
    corners = _corners(places, middle)
    if len(corners) < 3 and not margin_km:
        return union([])
    following, steps = np.roll(corners, -1, axis=0), np.linspace(0, 1, _STEPS)[:, None]
    edges = [in_space(*in_degrees(a + steps * (b - a)).T) for a, b in zip(corners, following, strict=True)]
    ring = in_degrees(_widened(edges, margin_km) if margin_km else np.vstack([edge[:-1] for edge in edges]))
    return union(cut_at_date_line(np.vstack([ring, ring[:1]])))


def _middle(places: Array, enough: float) -> tuple[Array, float]:
    """Return the centre of a cap that holds the places, and the cosine of its radius; 0 if there is no such cap.

    Their mean serves if its cosine is `enough`. Otherwise it is the smallest cap, whose centre is the direction of the
    point of their hull in space that is nearest to the Earth's centre.
    """
    unit = places / np.linalg.norm(places, axis=1, keepdims=True)
    mean = unit.mean(axis=0) / max(np.linalg.norm(unit.mean(axis=0)), 1e-12)
    if (nearest := float((unit @ mean).min())) > enough:
        return mean, nearest
    from scipy.optimize import nnls  # importing it takes longer than all the rest

    # The last row is zeros: SciPy 1.15's nnls can miss the optimum once it has used as many columns as rows.
    weights = nnls(np.vstack([unit.T, np.ones(len(unit)), np.zeros(len(unit))]), np.array([0.0, 0, 0, 1, 0]))[0]
    point = weights @ unit / weights.sum()
    nearest = float(np.linalg.norm(point))
    return point / max(nearest, 1e-12), nearest


def _corners(places: Array, middle: Array) -> Array:
    """Find the hull's corners, anticlockwise, in the gnomonic projection, where its edges are straight."""
    from scipy.spatial import ConvexHull, QhullError

    across = np.cross(np.eye(3)[np.abs(middle).argmin()], middle)
    plane = places @ np.column_stack([across, np.cross(middle, across)]) / (places @ middle)[:, None]
    along = plane[:, np.ptp(plane, axis=0).argmax()]
    ends = np.unique([along.argmin(), along.argmax()])
    try:
        hull = ConvexHull(plane)
    except QhullError:  # one or two places, or a line of them
        return places[ends]
    return places[hull.vertices if hull.volume > 1e-9 * hull.area**2 else ends]


def _widened(edges: list[Array], km: float) -> Array:
    """Return the places at this distance outside anticlockwise edges, with an arc round each corner."""
    outward = [_bearings(edge, np.cross(edge[-1], edge[0] - edge[-1])) for edge in edges]
    starts, bearings = [], []
    for edge, own, following in zip(edges, outward, outward[1:] + outward[:1], strict=True):
        turn = (own[-1] - following[0] + 1) % (2 * np.pi) - 1 if len(edges) > 1 else 2 * np.pi
        fan = own[-1] - np.arange(_FAN, turn - _FAN / 2, _FAN)
        starts += [edge, np.tile(edge[-1], (len(fan), 1))]
        bearings += [own, fan]
    bearing = np.concatenate(bearings)
    return travelled(np.vstack(starts), np.full(len(bearing), km), bearing, round_earth=True)


def _bearings(places: Array, direction: Array) -> Array:
    """Return the bearing in radians of one direction in space, at each of (n, 3) places."""
    east, north = compass(places)
    return np.arctan2(east @ direction, north @ direction)
