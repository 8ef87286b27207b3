"""Polygons or a 0/1 raster as one band on a grid: study areas and expert maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import Footprint, PolygonSource, Region
from ..geo.crs import spatial_reference
from ..geo.grid import Grid, Window
from ..geo.libgdal import gdal, ogr
from .alignment import AlignedBands, memory_dataset
from .clips import with_clips
from .files import Band, open_bands
from .polygons import geometries
from .stack import Stack, complete

_PLANE = 'LOCAL_CS["plane"]'  # polygons are on the grid's CRS by the time they are burnt, and this one is quick to make


def region_stack(region: Region | None, grid: Grid, feedback: Feedback, outside: float = np.nan) -> Stack:
    """1 where a cell's centre is in the region, and `outside` elsewhere. No bands where there is no region.

    With the default, adding this to a stack leaves the cells outside incomplete.
    """
    if region is None:
        return Stack(grid)
    layer: AlignedBands
    if isinstance(region, PolygonSource):
        if region.crs is None:
            feedback.note(f"'{region.name}' has no CRS, and was taken to be in that of the rasters.")
        layer = _Rasterised(region, grid, outside)
    elif isinstance(region, Footprint):
        firsts = with_clips([open_bands(source)[0] for source in region.rasters])
        layer = _ValidCells(Stack.of(firsts, feedback, grid) + region_stack(region.within, grid, feedback), outside)
    else:
        band = replace(open_bands(region)[0], categorical=True)
        layer = _Mask(Stack.of([band], feedback, grid).layers[0], outside)
    return Stack(grid, (layer,), layer.bands)


def memory_store() -> gdal.Dataset:
    """An in-memory dataset for vector layers. Keep a reference to it while they are in use."""
    driver = gdal.GetDriverByName("MEM" if int(gdal.VersionInfo()) >= 3110000 else "Memory")
    return driver.Create("", 0, 0, 0, gdal.GDT_Unknown)


class _Rasterised(AlignedBands):
    def __init__(self, polygons: PolygonSource, grid: Grid, outside: float) -> None:
        self.bands = (Band(polygons.name, source=polygons.name),)
        self.block = (1, grid.width)  # filling costs by the row, however short
        self._grid, self._outside, self._lock = grid, outside, Lock()
        self._store = memory_store()
        self._layer = self._store.CreateLayer("region", spatial_reference(_PLANE))
        for shape in geometries(polygons, grid):
            feature = ogr.Feature(self._layer.GetLayerDefn())
            feature.SetGeometry(shape)
            self._layer.CreateFeature(feature)
        west, east = self._layer.GetExtent()[:2] if self._layer.GetFeatureCount() else (np.nan, np.nan)
        self._lefts = [c.left for c in grid.wrapped() if west < c.left + grid.width * grid.dx and east > c.left]

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        # Always whole rows: rounding at a polygon's edge must not depend on where a window starts.
        inside = np.zeros((window.height, self._grid.width), np.uint8)
        rows = Window(window.row, 0, *inside.shape)
        with self._lock:
            for left in self._lefts:
                plane = replace(self._grid, left=left, crs=_PLANE).part(rows)
                gdal.RasterizeLayer(memory_dataset(inside, plane), [1], self._layer, burn_values=[1])
        out[0][...] = np.where(inside[window.within(rows)], 1, self._outside)


class _ValidCells(AlignedBands):
    def __init__(self, stack: Stack, outside: float) -> None:
        self.bands = (Band("template", source=", ".join(band.source for band in stack.bands)),)
        self.block, self.cost = stack.layers[0].block, sum(layer.cost for layer in stack.layers)
        self._stack, self._outside = stack, outside

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        out[0][...] = np.where(complete(self._stack.read(window)), 1, self._outside)


class _Mask(AlignedBands):
    """A 0/1 raster. Rasterising tools write either 0 or NoData round a range, so both mean outside."""

    def __init__(self, raster: AlignedBands, outside: float) -> None:
        self.bands, self.block, self.cost, self.how = raster.bands, raster.block, raster.cost, raster.how
        self._raster, self._outside = raster, outside

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        self._raster.fill(window, out)
        values = out[0]
        if (other := (values < 0) | ((values > 0) & (values != 1))).any():
            raise SdmError(
                f"'{self.bands[0].source}' holds the value {values[other][0]:g}, but a region must be 1 inside and 0 "
                "or NoData outside; give a graded map as PRIOR instead."
            )
        values[values != 1] = self._outside
