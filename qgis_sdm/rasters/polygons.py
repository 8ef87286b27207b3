"""Polygons brought to a grid's CRS, whole across the date line, the poles and the edge of a projection."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.sources import PolygonSource
from ..geo.crs import WGS84, is_geographic, same_crs, spatial_reference, transform, transformation
from ..geo.grid import Grid
from ..geo.ground import WORLD, bounds_in_degrees
from ..geo.libgdal import ogr
from ..geo.shapes import box, clipped, envelopes, parts, polygon, rings, union, unwrapped, valid_parts, within_180

_STEP_METRES, _STEP_DEGREES = 2000, 0.02  # an edge of this length bends by about 10 cm in another CRS
_MOST_STEPS = 20_000  # across one polygon, lest coordinates in the wrong units fill the memory

_Step = Callable[["ogr.Geometry"], list["ogr.Geometry"]]


def features(polygons: PolygonSource, grid: Grid = WORLD) -> Iterator[list[ogr.Geometry]]:
    """Yield the single flat polygons of each feature, in the grid's CRS. Parts far from the grid may be cut away."""
    steps, empty = _steps(polygons.crs, grid), True
    for wkb in polygons.wkb:
        shape = ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry()
        shape.FlattenTo2D()
        shape.CloseRings()
        shapes = [part for each in parts(shape) for part in _without_stubs(each)]
        empty &= not shapes
        try:
            for step in steps:
                shapes = [part for each in shapes for part in step(each)]
        except RuntimeError as error:
            raise SdmError(
                f"'{polygons.name}' reaches beyond what the rasters' CRS can show; check its CRS, or clip it to the "
                "region."
            ) from error
        yield shapes
    if empty:
        raise SdmError(f"'{polygons.name}' holds no polygons.")


def geometries(polygons: PolygonSource, grid: Grid = WORLD) -> Iterator[ogr.Geometry]:
    """Return the single polygons of all `features`."""
    return chain.from_iterable(features(polygons, grid))


def dissolved(polygons: PolygonSource) -> ogr.Geometry:
    """Return all that a layer covers, as one valid multipolygon in WGS 84 that is cut at the date line.

    It is merged in its own CRS first. In another, the borders that neighbours share would part into slivers.
    """
    whole = union(valid_parts(geometries(replace(polygons, crs=None))))
    if whole.IsEmpty():
        raise SdmError(f"'{polygons.name}' holds no polygons.")
    if same_crs(polygons.crs, WGS84) and (np.abs(whole.GetEnvelope()) <= (180, 180, 90, 90)).all():
        return whole
    shapes = valid_parts(geometries(replace(polygons, wkb=(bytes(whole.ExportToWkb()),))))
    require_degrees(envelopes(shapes), polygons.name)
    return union(within_180(shapes))


def require_degrees(boxes: Array, name: str) -> None:
    """Refuse a layer whose (n, 4) envelopes cannot be in degrees. Longitudes may be a turn of the globe out."""
    if (np.abs(boxes) > (540, 540, 90.5, 90.5)).any():
        raise SdmError(f"'{name}' has no CRS or a wrong one, so its place and area are unknown; set its CRS.")


def _without_stubs(shape: ogr.Geometry) -> list[ogr.Geometry]:
    """Drop a polygon's rings that have too few vertices to enclose anything. GEOS cannot even read them."""
    if all(ring.GetPointCount() > 3 for ring in shape):
        return [shape]
    return parts(polygon(*(ring for ring in rings(shape) if len(ring) > 3)))


def _steps(crs: str | None, grid: Grid) -> list[_Step]:
    """Return the steps that bring a polygon from a CRS to a grid's, by way of degrees."""
    if not crs or not grid.crs or same_crs(crs, grid.crs):
        return []
    degrees = grid.crs if grid.geographic else WGS84
    steps: list[_Step] = []
    if not same_crs(crs, degrees):
        steps += [_reprojection(crs, degrees), partial(_mended, _only_pole(crs, degrees))]
    if not grid.geographic:
        steps += [partial(_clipped, *bounds_in_degrees(grid, grid.crs)), _reprojection(WGS84, grid.crs)]
    return steps


def _reprojection(source: str, target: str) -> _Step:
    """Return a step that reprojects in place. Long edges get more vertices first, because they bend."""
    converter = transformation(source, target)
    longest = _STEP_DEGREES if is_geographic(source) else _STEP_METRES / spatial_reference(source).GetLinearUnits()

    def reprojected(shape: ogr.Geometry) -> list[ogr.Geometry]:
        west, east, south, north = shape.GetEnvelope()
        shape.Segmentize(max(longest, max(east - west, north - south) / _MOST_STEPS))
        shape.Transform(converter)
        return [shape]

    return reprojected


def _clipped(west: float, east: float, south: float, north: float, shape: ogr.Geometry) -> list[ogr.Geometry]:
    """Return the parts of a polygon in a box, or in its copies one turn of the globe away."""
    spans = [(west + turn, east + turn) for turn in (-360, 0, 360)] if np.isfinite(west) else [(-720, 720)]
    (x0, x1, y0, y1), kept = shape.GetEnvelope(), []
    for left, right in spans:
        if left <= x0 and x1 <= right and south <= y0 and y1 <= north:
            kept.append(shape)
        elif x0 < right and left < x1 and y0 < north and south < y1:
            kept += clipped(shape, box(left, south, right, north))
    return kept


def _only_pole(crs: str, degrees: str) -> float:
    """Return the latitude of the pole that a ring in this CRS can go round, or 0 if it could be either."""
    first, second = (transform(np.array([[lon, 90.0], [lon, -90.0]]), degrees, crs) for lon in (0, 180))
    is_point = np.linalg.norm(first - second, axis=1) < 1
    return float(np.array([90, -90])[is_point].sum())


def _mended(pole: float, shape: ogr.Geometry) -> list[ogr.Geometry]:
    """Mend a polygon whose longitudes jump at the date line. It would be filled the long way round the globe."""
    west, east, _, _ = shape.GetEnvelope()
    if east - west <= 180 or all(np.abs(np.diff(ring[:, 0])).max() <= 180 for ring in rings(shape)):
        return [shape]
    outline, *holes = rings(shape)
    gaps = union(part for hole in holes for turn in (-360, 0, 360) for part in unwrapped(hole, turn, pole))
    return parts(union(unwrapped(outline, 0, pole)).Difference(gaps))
