"""Polygons brought to a grid's CRS, whole across the date line, the poles and the edge of a projection."""

from __future__ import annotations

import re

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.sources import PolygonSource
from ..geo.crs import WGS84, same_crs, spatial_reference, transform, transformation
from ..geo.grid import Grid
from ..geo.libgdal import ogr
from ..geo.shapes import box, parts, ring_polygon

_LATTICE = 33  # points along each side of a grid, to find what part of the globe it shows
_CLEARANCE = 1e-3  # degrees from a projection's edge: more than a change of datum moves most points


def geometries(polygons: PolygonSource, grid: Grid) -> list[ogr.Geometry]:
    """The single polygons in the grid's CRS. Parts far from the grid may be cut away."""
    shapes = [ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry() for wkb in polygons.wkb]
    shapes = [part for shape in shapes for part in parts(shape)]
    if not shapes:
        raise SdmError(f"'{polygons.name}' holds no polygons.")
    if not polygons.crs or not grid.crs or same_crs(polygons.crs, grid.crs):
        return shapes
    try:
        degrees = grid.crs if grid.geographic else WGS84
        if not same_crs(polygons.crs, degrees):
            shapes = [_unwrapped(shape) for shape in _reprojected(shapes, polygons.crs, degrees)]
        return (
            shapes
            if grid.geographic
            else _reprojected(_clipped(shapes, *_bounds_in_degrees(grid, grid.crs)), WGS84, grid.crs)
        )
    except RuntimeError as error:
        raise SdmError(
            f"'{polygons.name}' reaches beyond what the rasters' CRS can show; check its CRS, or clip it to the region."
        ) from error


def _reprojected(shapes: list[ogr.Geometry], source: str, target: str) -> list[ogr.Geometry]:
    """Reproject in place. Long edges get more vertices first, because they bend."""
    converter = transformation(source, target)
    for shape in shapes:
        west, east, south, north = shape.GetEnvelope()
        shape.Segmentize(max(east - west, north - south) / 200)
        shape.Transform(converter)
    return shapes


def _bounds_in_degrees(grid: Grid, crs: str) -> tuple[float, float, float, float]:
    """West, east, south and north of a box round a projected grid. Beyond it the projection may tear or fold."""
    steps = np.linspace(0, 1, _LATTICE)
    cells = np.stack(np.meshgrid(steps * grid.height, steps * grid.width), axis=-1).reshape(-1, 2) - 0.5
    lon, lat = transform(grid.centres(cells), crs, WGS84).T
    south, north = -90.0, 90.0
    if np.isfinite(lon).all():
        south, north = np.clip(_padded(lat), -90, 90)
        middle = lon[len(lon) // 2]
        west, east = _padded(middle + (lon - middle + 180) % 360 - 180)
        if east - west < 180:
            return west, east, south, north
    found = re.search(r"\+lon_0=(\S+)", spatial_reference(crs).ExportToProj4())
    west, east = (float(found[1]) if found else 0) + np.array([_CLEARANCE - 180, 180 - _CLEARANCE])
    level = (south + north) / 2
    left, right = transform(np.array([[west, level], [east, level]]), WGS84, crs)
    if np.hypot(*(right - left)) < 1000:  # it has no edge there, as round a pole
        return -np.inf, np.inf, south, north
    return west, east, south, north


def _padded(degrees: Array) -> Array:
    return np.array([degrees.min(), degrees.max()]) + np.array([-0.1, 0.1]) * np.ptp(degrees)


def _clipped(shapes: list[ogr.Geometry], west: float, east: float, south: float, north: float) -> list[ogr.Geometry]:
    spans = [(west + turn, east + turn) for turn in (-360, 0, 360)] if np.isfinite(west) else [(-720, 720)]
    kept = []
    for left, right in spans:
        frame = box(left, south, right, north)
        for shape in shapes:
            x0, x1, y0, y1 = shape.GetEnvelope()
            if left <= x0 and x1 <= right and south <= y0 and y1 <= north:
                kept.append(shape)
            elif x0 < right and left < x1 and y0 < north and south < y1:
                kept += [part for valid in parts(shape.MakeValid()) for part in parts(valid.Intersection(frame))]
    return kept


def _unwrapped(polygon: ogr.Geometry) -> ogr.Geometry:
    """A polygon whose longitudes jump at the date line would be filled the long way round the globe."""
    rings = [np.array(ring.GetPoints())[:, :2] for ring in polygon]
    if all(np.abs(np.diff(ring[:, 0])).max() <= 180 for ring in rings):
        return polygon.Clone()
    whole = ring_polygon(rings[0])
    for hole in rings[1:]:
        for turn in (-360, 0, 360):
            whole = whole.Difference(ring_polygon(hole, turn))
    return whole
