"""Countries and provinces, from the copy of Natural Earth that QGIS ships as world_map.gpkg."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from .crs import WGS84, transform
from .grid import Grid
from .libgdal import ogr

COUNTRIES, PROVINCES = "countries", "states_provinces"
Box = tuple[float, float, float, float]  # west, south, east, north; east may pass 180

_STEP = 0.5  # degrees between vertices, at most, so that long borders bend with a projection
_DETAIL = 800  # vertices closer than this fraction of a map are merged
_CUT = 179.89, 89.89  # the file cuts its polygons at this longitude and latitude, where there is no coast


_qgis_folders = [f"{sys.prefix}/share/qgis", f"{sys.prefix}/Library", "/usr/share/qgis"]  # conda's, and Linux's
_chosen: ContextVar[str | None] = ContextVar("borders", default=None)


def set_qgis_folder(folder: str) -> None:
    """Say where the running QGIS keeps its data. Until then, the usual places of an installed one are tried."""
    _qgis_folders[:] = [folder]


@contextmanager
def borders_from(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Use this file instead of QGIS's, on this thread and within the block. If it is missing there are no borders."""
    token = _chosen.set(os.path.abspath(path) if path else None)
    try:
        yield
    finally:
        _chosen.reset(token)


def borders_file() -> str | None:
    """The path of the borders, or None if there is no such file, as in some Linux packages of QGIS."""
    installed = [os.path.join(folder, "resources", "data", "world_map.gpkg") for folder in _qgis_folders]
    chosen = _chosen.get()
    return next(filter(os.path.isfile, [chosen] if chosen else installed), None)


def territories(layer: str = COUNTRIES, box: Box = (-180, -90, 180, 90)) -> Iterator[tuple[str, str, ogr.Geometry]]:
    """The ISO code of the country, the name and the WGS 84 polygons of each unit in a box. None without the file."""
    if not (path := borders_file()):
        return
    source, seen = ogr.Open(path), set()
    units, (west, south, east, north) = source.GetLayerByName(layer), box
    for turn in (-360, 0, 360):
        units.SetSpatialFilterRect(west + turn, south, east + turn, north)
        for unit in units:
            if unit.GetFID() not in seen:
                seen.add(unit.GetFID())
                yield unit.GetField("iso_a2"), unit.GetField("name"), unit.GetGeometryRef().Clone()


def border_lines(grid: Grid) -> Array:
    """(n, 2) vertices of the coasts and national borders in and near a grid, in its CRS. NaN separates the lines."""
    box, rings = _box_around(grid), []
    for _, _, polygons in territories(COUNTRIES, box) if box else ():
        polygons.Segmentize(_STEP)
        rings += [np.array([*ring.GetPoints(), (np.nan, np.nan)]) for polygon in polygons for ring in polygon]
    if not box or not rings:
        return np.empty((0, 2))
    lonlat, (west, south, east, north) = np.concatenate(rings), box
    outside = ((lonlat[:, 0] - west) % 360 > east - west) | (lonlat[:, 1] < south) | (lonlat[:, 1] > north)
    lonlat[outside | (np.abs(lonlat) > _CUT).any(axis=1)] = np.nan
    cells = np.nan_to_num(np.floor(lonlat / (max(east - west, north - south) / _DETAIL)), nan=0.5)
    lonlat = lonlat[np.r_[True, np.diff(cells, axis=0).any(axis=1)]]
    xy = transform(lonlat, WGS84, grid.crs).copy()
    if grid.geographic:
        start = grid.left + grid.width * grid.dx / 2 - 180
        xy[:, 0] = start + (xy[:, 0] - start) % 360
    # A line that leaves one edge of the world and comes back at the other must not be drawn across the map.
    stretch = np.hypot(*np.diff(xy, axis=0).T) / np.hypot(*np.diff(lonlat, axis=0).T)
    if np.isnan(stretch).all():
        return np.empty((0, 2))
    return np.insert(xy, np.flatnonzero(stretch > 50 * np.nanmedian(stretch)) + 1, np.nan, axis=0)


def _box_around(grid: Grid) -> Box | None:
    """Longitudes and latitudes that hold the grid with a margin. None if it has no known place on Earth."""
    if grid.crs is None:
        return None
    cells = np.indices((21, 21)).reshape(2, -1).T / 20 * (grid.height - 1, grid.width - 1)
    try:
        lonlat = transform(grid.centres(cells), grid.crs, WGS84)
    except SdmError:  # a local CRS
        return None
    if np.isnan(lonlat).any():  # the corners of a world map are off the globe
        return -180, -90, 180, 90
    middle, latitudes = (lonlat[len(lonlat) // 2, 0] + 180) % 360 - 180, lonlat[:, 1]
    east = (lonlat[:, 0] - middle + 180) % 360 - 180
    margin = 2 * _STEP + 0.1 * max(np.ptp(east), np.ptp(latitudes))
    return (
        middle + east.min() - margin,
        latitudes.min() - margin,
        middle + east.max() + margin,
        latitudes.max() + margin,
    )
