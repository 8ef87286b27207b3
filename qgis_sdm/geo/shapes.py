"""Polygons in WGS 84 degrees that stay whole across the date line and round the poles, and their true areas."""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np

from ..core.arrays import Array
from .grid import zone_area
from .libgdal import ogr

_STEP = 0.1  # degrees between vertices, at most, where an area is measured


def polygon(ring: Array) -> ogr.Geometry:
    """From the (n, 2) vertices of a closed ring."""
    return ogr.CreateGeometryFromWkb(struct.pack("<BIII", 1, 3, 1, len(ring)) + ring.astype("<f8").tobytes())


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
    lon, lat = np.unwrap(ring[:, 0], period=360), ring[:, 1]
    lon += turn - 360 * np.floor((lon.min() + 180) / 360)
    if abs(lon[-1] - lon[0]) > 180:
        pole = np.copysign(90, lat.min() + lat.max())
        lon, lat = np.r_[lon, lon[-1], lon[0], lon[0]], np.r_[lat, pole, pole, lat[0]]
    return polygon(np.column_stack([lon, lat])).Buffer(0)


def cut_at_date_line(ring: Array) -> list[ogr.Geometry]:
    """The single polygons of a closed (n, 2) ring, with longitudes from −180° to 180°."""
    if np.ptp(ring[:, 0]) < 180:
        return [polygon(ring)]
    world = box(-180, -90, 180, 90)
    return [part for turn in (0, -360) for part in parts(ring_polygon(ring, turn).Intersection(world))]


def area_km2(shape: ogr.Geometry) -> float:
    """The area on the ellipsoid of polygons that do not overlap, whose edges are straight in degrees."""
    total = 0.0
    for part in parts(shape):
        part.Segmentize(_STEP)
        for number, ring in enumerate(part):
            lon, lat = np.array(ring.GetPoints()).T[:2]
            zones = zone_area(lat)
            total += (-1 if number else 1) * abs(np.radians(np.diff(lon)) @ (zones[1:] + zones[:-1])) / 2
    return float(total)
