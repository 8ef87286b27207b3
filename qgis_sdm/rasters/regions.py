"""Polygons or a 0/1 raster as one band on a grid: study areas and expert maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import Footprint, PolygonSource, Region
from ..geo.grid import Grid, Window
from .alignment import AlignedBands
from .burning import PolygonMask
from .clips import with_clips
from .files import Band, open_bands
from .polygons import geometries
from .stack import Stack, complete


def region_stack(region: Region | None, grid: Grid, feedback: Feedback, outside: float = np.nan) -> Stack:
    """Return a band that is 1 where a cell's centre is in the region, and `outside` elsewhere; none without a region.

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


class _Rasterised(AlignedBands):
    def __init__(self, polygons: PolygonSource, grid: Grid, outside: float) -> None:
        self.bands = (Band(polygons.name, source=polygons.name),)
        self.block = (1, grid.width)  # filling costs by the row, however short
        self._grid, self._outside, self._mask = grid, outside, PolygonMask(geometries(polygons, grid))

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        # Always whole rows: rounding at a polygon's edge must not depend on where a window starts.
        rows = Window(window.row, 0, window.height, self._grid.width)
        out[0][...] = np.where(self._mask.on(self._grid.part(rows))[window.within(rows)], 1, self._outside)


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
