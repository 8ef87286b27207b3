"""A raster's bands as they fall on another grid. Missing values are masked before any resampling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..geo.crs import crs_name, same_crs, spatial_reference, transform
from ..geo.grid import Grid, Window
from ..geo.libgdal import gdal, gdal_array
from .files import Band, Raster

_TILE = 256
_SOURCE_VALUES = 2**22  # read at once to resample one tile; a much finer source is taken in parts


class Layer(ABC):
    """Bands on a stack's grid that are best read together."""

    bands: tuple[Band, ...]
    block: tuple[int, ...]  # the rows and columns that are decoded as one
    cost: int = 1  # the bands that a read decodes
    how: str = ""  # it was brought to the grid
    held: Array | None = None  # all its values, where they are few enough to keep

    @abstractmethod
    def fill(self, window: Window, out: Sequence[Array]) -> None:
        """Fill a float32 array per band, with NaN where there is no value."""


def aligned(raster: Raster, bands: Sequence[Band], grid: Grid) -> Layer:
    native = replace(raster.grid, crs=raster.grid.crs or grid.crs)
    places = [grid.placed(turned) for turned in _turns(native)]
    if places[0] is None:
        return _Resampled(raster, tuple(bands), grid, native)
    return _Shifted(raster, tuple(bands), grid, [place for place in places if place is not None])


def memory_dataset(values: Array, grid: Grid) -> gdal.Dataset:
    """A GDAL view of an array."""
    dataset = gdal_array.OpenArray(values)
    dataset.SetGeoTransform(grid.geotransform)
    if grid.crs:
        dataset.SetSpatialRef(spatial_reference(grid.crs))
    return dataset


def _turns(grid: Grid) -> list[Grid]:
    """The grid, and if it is in degrees its copies one turn of the globe away, for those that count from 0 to 360."""
    return [replace(grid, left=grid.left + turn) for turn in ((0, -360, 360) if grid.geographic else (0,))]


class _Shifted(Layer):
    """The same cells, perhaps over another extent."""

    def __init__(self, raster: Raster, bands: tuple[Band, ...], grid: Grid, places: list[Window]) -> None:
        self.bands, self.block, self.cost = bands, raster.decoder.block, max(len(bands), raster.decoder.together)
        self._raster, self._places = raster, places
        if places[0] != grid.whole:
            self.how = "aligned to the first predictor's extent, without resampling"

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        parts = [(part, place) for place in self._places if (part := window.overlap(place))]
        if not parts or parts[0][0] != window:
            for values in out:
                values.fill(np.nan)
        else:
            del parts[1:]
        for part, place in parts:
            native = Window(part.row - place.row, part.column - place.column, *part.shape)
            self._raster.read(native, self.bands, [values[part.within(window)] for values in out])


class _Resampled(Layer):
    """Other cells. Warped in fixed tiles, so that a cell's value does not depend on the window that asks for it."""

    def __init__(self, raster: Raster, bands: tuple[Band, ...], grid: Grid, native: Grid) -> None:
        self._raster, self._grid, self._native = raster, grid, native
        self.bands, self.cost = bands, 4 * len(bands)
        in_strips = raster.decoder.block[1] >= native.width and same_crs(grid.crs, native.crs)
        self.block = (max(1, 4 * _TILE**2 // grid.width), grid.width) if in_strips else (_TILE, _TILE)
        # Judged at the middle of the grid: how many source cells span one of ours.
        middle = grid.centres(np.add([[0, 0], [0, 1], [1, 0]], (grid.height // 2, grid.width // 2)))
        here, east, south = transform(middle, grid.crs, native.crs) / (native.dx, native.dy)
        self._smooth = "average" if min(np.hypot(*(east - here)), np.hypot(*(south - here))) > 1.4 else "bilinear"
        origin = f"{native.dx:g} × {native.dy:g} cells in {crs_name(native.crs)}"
        rule = "nearest cell" if all(band.categorical for band in bands) else self._smooth
        self.how = f"aligned to the first predictor's grid by resampling ({rule}) from {origin}"

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        height, width = self.block
        row, column = window.row // height * height, window.column // width * width
        reach = Window(row, column, window.row + window.height - row, window.column + window.width - column)
        for corner in reach.tiles(height, width):
            tile = Window(corner.row, corner.column, height, width).overlap(self._grid.whole) or corner
            warped = np.full((len(self.bands), *tile.shape), np.nan, np.float32)
            self._warp(tile, warped)
            part = tile.overlap(window) or window
            for values, band in zip(out, warped, strict=True):
                values[part.within(window)] = band[part.within(tile)]

    def _warp(self, tile: Window, out: Array) -> None:
        target = self._grid.part(tile)
        for native, needed in self._footprints(target):
            if needed.height * needed.width * len(self.bands) > _SOURCE_VALUES and max(tile.shape) > 1:
                for part in tile.tiles((tile.height + 1) // 2, (tile.width + 1) // 2):
                    self._warp(part, out[(slice(None), *part.within(tile))])
                return
            source = np.empty((len(self.bands), *needed.shape), np.float32)
            self._raster.read(needed, self.bands, list(source))
            for band, values, warped in zip(self.bands, source, out, strict=True):
                result = np.full(tile.shape, np.nan, np.float32)
                gdal.Warp(
                    memory_dataset(result, target),
                    memory_dataset(values, native.part(needed)),
                    options=[
                        "-r",
                        "near" if band.categorical else self._smooth,
                        *["-srcnodata", "nan", "-dstnodata", "nan", "-wo", "XSCALE=1", "-wo", "YSCALE=1"],
                    ],
                )
                np.copyto(warped, result, where=np.isnan(warped))

    def _footprints(self, target: Grid) -> list[tuple[Grid, Window]]:
        """The source cells under a tile, with a margin for the resampling kernel."""
        x, y = np.meshgrid(np.linspace(0, target.width * target.dx, 17), np.linspace(0, target.height * target.dy, 17))
        points = transform(
            np.column_stack([target.left + x.ravel(), target.top - y.ravel()]), target.crs, self._native.crs
        )
        placed = points[~np.isnan(points[:, 0])]
        if not len(placed):
            return []
        # Where the tile runs off the globe, its true edge lies up to a lattice step beyond the last point placed.
        slack = (
            np.ptp(placed, axis=0)
            * (0.01 if len(placed) == len(points) else 0.5)
            * (not same_crs(target.crs, self._native.crs))
        )
        (west, south), (east, north) = placed.min(axis=0) - slack, placed.max(axis=0) + slack
        footprints = []
        for native in _turns(self._native):
            row, column = int((native.top - north) // native.dy) - 2, int((west - native.left) // native.dx) - 2
            height, width = int((north - south) // native.dy) + 6, int((east - west) // native.dx) + 6
            if needed := Window(row, column, height, width).overlap(native.whole):
                footprints.append((native, needed))
        return footprints
