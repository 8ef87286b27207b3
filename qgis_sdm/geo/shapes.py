"""Polygons in WGS 84 degrees that stay whole across the date line and round the poles, and their true areas."""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np

from ..core.arrays import Array
from .grid import zone_area
from .libgdal import ogr

_STEP = 0.1  # degrees between vertices, at most, where an area is measured


def polygon(*rings: Array) -> ogr.Geometry:
    """From the (n, 2) vertices of a closed outline, then of any holes."""
    each = (struct.pack("<I", len(ring)) + ring.astype("<f8").tobytes() for ring in rings)
    return ogr.CreateGeometryFromWkb(struct.pack("<BII", 1, 3, len(rings)) + b"".join(each))


def box(west: float, south: float, east: float, north: float) -> ogr.Geometry:
    return polygon(np.array([[west, south], [east, south], [east, north], [west, north], [west, south]]))


def parts(shape: ogr.Geometry) -> list[ogr.Geometry]:
    """Its single polygons."""
    if shape.GetGeometryName() == "POLYGON":
        return [] if shape.IsEmpty() else [shape.Clone()]
    return [part for member in shape for part in parts(member)]


def union(shapes: Iterable[ogr.Geometry]) -> ogr.Geometry:
    """One multipolygon from single polygons."""
    together = ogr.Geometry(ogr.wkbMultiPolygon)
    for shape in shapes:
        together.AddGeometry(shape)
    return together if together.IsEmpty() else ogr.ForceToMultiPolygon(together.UnionCascaded())


def ring_polygon(ring: Array, turn: float = 0) -> ogr.Geometry:
    """The polygon of an (n, 2) ring, with longitudes past 180°. A ring round the globe is closed at its pole."""
    lon, lat = np.round(ring[:, 0] * 2**30) / 2**30, ring[:, 1]  # so that adding 360° is exact, and leaves no seam
    lon -= 360 * np.cumsum(np.round(np.diff(lon, prepend=lon[0]) / 360))
    lon += turn - 360 * np.floor((lon.min() + 180) / 360)
    if abs(lon[-1] - lon[0]) > 180:
        pole = np.copysign(90, lat.min() + lat.max())
        lon, lat = np.r_[lon, lon[-1], lon[0], lon[0]], np.r_[lat, pole, pole, lat[0]]
    return polygon(np.column_stack([lon, lat])).Buffer(0)


def cut_at_date_line(ring: Array) -> list[ogr.Geometry]:
    """The single polygons of a closed (n, 2) ring, with longitudes from −180° to 180°."""
    return [polygon(ring)] if np.ptp(ring[:, 0]) < 180 else within_180(ring_polygon(ring))


def within_180(shape: ogr.Geometry) -> list[ogr.Geometry]:
    """The single polygons of a valid shape, with any that lie beyond the date line moved round the globe."""
    west, east, _, _ = shape.GetEnvelope()
    if west >= -180 and east <= 180:
        return parts(shape)
    moved = []
    for turn in (-360, 0, 360):
        for part in parts(shape.Intersection(box(-180 - turn, -90, 180 - turn, 90))):
            moved.append(polygon(*(ring + np.array([turn, 0]) for ring in rings(part))))
    return moved


def rings(shape: ogr.Geometry) -> list[Array]:
    """The (n, 2) vertices of a single polygon's outline, then of its holes."""
    return [np.array(ring.GetPoints())[:, :2] for ring in shape]


def contains(shape: ogr.Geometry, xy: Array) -> Array:
    """Which of (n, 2) points lie in a single polygon: those with an odd number of its edges to their east."""
    (west, east, south, north), (x, y) = shape.GetEnvelope(), xy.T
    inside, near = np.zeros(len(xy), bool), np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
    near = near[np.argsort(y[near])]
    for ring in rings(shape) if len(near) else ():
        # In order of latitude, the points that are level with an edge are a run.
        first, last = np.sort(np.searchsorted(y[near], [ring[:-1, 1], ring[1:, 1]]), axis=0)
        edge = np.repeat(np.arange(len(first)), last - first)
        point = near[np.arange(len(edge)) + (last - np.cumsum(last - first))[edge]]
        (x0, y0), (dx, dy) = ring[edge].T, np.diff(ring, axis=0)[edge].T
        crossed, times = np.unique(point[x[point] < x0 + (y[point] - y0) / dy * dx], return_counts=True)
        inside[crossed] ^= times % 2 == 1
    return inside


def area_km2(shape: ogr.Geometry) -> float:
    """The area on the ellipsoid of polygons that do not overlap, whose edges are straight in degrees."""
    total = 0.0
    for part in parts(shape):
        part.Segmentize(_STEP)
        for number, ring in enumerate(rings(part)):
            lon, lat = ring.T
            zones = zone_area(lat)
            total += (-1 if number else 1) * abs(np.radians(np.diff(lon)) @ (zones[1:] + zones[:-1])) / 2
    return float(total)
