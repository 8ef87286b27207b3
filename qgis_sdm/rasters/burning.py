"""Which cells of a grid have their centres in some polygons, at a cost that only the polygons nearby add to."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from ..core.arrays import Array
from ..geo.crs import spatial_reference
from ..geo.grid import Grid
from ..geo.libgdal import gdal, ogr
from ..geo.shapes import meeting, polygon_wkb, rings
from .alignment import memory_dataset

_PLANE = 'LOCAL_CS["plane"]'  # polygons are on the grid's CRS by the time they are burnt, and this one is quick to make
_LONG = 500  # vertices of a ring that is worth trimming


def memory_store() -> gdal.Dataset:
    """Return an in-memory dataset for vector layers. Keep a reference to it while they are in use."""
    driver = gdal.GetDriverByName("MEM" if int(gdal.VersionInfo()) >= 3110000 else "Memory")
    return driver.Create("", 0, 0, 0, gdal.GDT_Unknown)


class PolygonMask:
    """All that some single polygons cover. They may overlap or cross themselves. Safe on any thread."""

    def __init__(self, shapes: Iterable[ogr.Geometry]) -> None:
        self._rings: list[tuple[int, Array]] = []  # each with its polygon's number
        boxes = []
        for number, shape in enumerate(shapes):
            self._rings += [(number, ring) for ring in rings(shape)]
            boxes += [ring.GetEnvelope() for ring in shape]
        self._boxes = np.array(boxes).reshape(-1, 4)

    def on(self, grid: Grid, all_touched: bool = False) -> Array:
        """Mark the (rows, columns) cells of a grid in the polygons' CRS that have their centres inside, or any part."""
        inside = np.zeros(grid.whole.shape, np.uint8)
        for copy in grid.wrapped():
            frame = copy.left, copy.left + grid.width * grid.dx, grid.top - grid.height * grid.dy, grid.top
            near = groupby((self._rings[i] for i in np.flatnonzero(meeting(self._boxes, *frame))), lambda pair: pair[0])
            if each := [polygon_wkb(_trimmed(ring, *frame) for _, ring in own) for _, own in near]:
                _burn(each, memory_dataset(inside, replace(copy, crs=_PLANE)), all_touched)
        return inside.view(bool)


def _trimmed(ring: Array, west: float, east: float, south: float, north: float) -> Array:
    """Return a ring that is the same within a box, with short cuts outside it. GDAL visits every edge for every row."""
    if len(ring) < _LONG:
        return ring
    x, y = ring.T
    side = np.select([y < south, y > north, x < west, x > east], [1, 2, 3, 4])
    side[y == y.min()] = 0  # GDAL tells a ring's direction from its lowest corner
    skipped = (side[1:-1] > 0) & (side[1:-1] == side[:-2]) & (side[1:-1] == side[2:])
    return ring[np.r_[True, ~skipped, True]]


def _burn(polygons: list[bytes], raster: gdal.Dataset, all_touched: bool) -> None:
    """Set the cells in some WKB polygons to 1. GDAL fills each part of a whole by itself, so overlaps do not cancel."""
    whole = struct.pack("<BII", 1, ogr.wkbMultiPolygon, len(polygons)) + b"".join(polygons)
    store = memory_store()
    layer = store.CreateLayer("region", spatial_reference(_PLANE))
    feature = ogr.Feature(layer.GetLayerDefn())
    feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(whole))
    layer.CreateFeature(feature)
    gdal.RasterizeLayer(raster, [1], layer, burn_values=[1], options=[f"ALL_TOUCHED={all_touched}"])
