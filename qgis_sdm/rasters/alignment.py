"""A raster's bands as they fall on another grid. Missing values are masked before any resampling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..geo.crs import crs_name, same_crs, spatial_reference, transform
from ..geo.grid import Grid, Window
from ..geo.libgdal import gdal, gdal_array
from .directions import compass
from .files import Band, Raster

_TILE = 256
_WIDEST = 120  # degrees of longitude that are reprojected at once: a tile that spans more may hold a pole
_SOURCE_VALUES = 2**22  # read at once to resample one tile; a much finer source is taken in parts


class AlignedBands(ABC):
    """Bands on a stack's grid that are best read together."""

    bands: tuple[Band, ...]
    block: tuple[int, ...]  # the rows and columns that are decoded as one
    cost: int = 1  # the bands that a read decodes
    how: str = ""  # a phrase for the log that says how it was aligned
    held: Array | None = None  # (bands, rows, columns), if it is kept in memory

    @abstractmethod
    def fill(self, window: Window, out: Sequence[Array]) -> None:
        """Fill a float32 array per band, with NaN where there is no value."""


@dataclass(eq=False)
class Computed(AlignedBands):
    """One band whose (rows, columns) values in a window are given by a function."""

    values: Callable[[Window], Array]
    bands: tuple[Band, ...]
    block: tuple[int, ...]
    cost: int = 1
    how: str = ""

    def fill(self, window: Window, out: Sequence[Array]) -> None:
        out[0][...] = self.values(window)


def aligned(raster: Raster, bands: Sequence[Band], grid: Grid) -> AlignedBands:
    """Return a raster's bands on a grid, resampled only if its cells are not the grid's."""
    native = replace(raster.grid, crs=raster.grid.crs or grid.crs)
    places = [grid.placed(copy) for copy in native.wrapped()]
    if places[0] is None:
        return _Resampled(raster, tuple(bands), grid, native)
    return _Shifted(raster, tuple(bands), grid, [place for place in places if place is not None])


def memory_dataset(values: Array, grid: Grid) -> gdal.Dataset:
    """Return a GDAL view of an array."""
    dataset = gdal_array.OpenArray(values)
    dataset.SetGeoTransform(grid.geotransform)
    if grid.crs:
        dataset.SetSpatialRef(spatial_reference(grid.crs))
    return dataset


class _Shifted(AlignedBands):
    """A raster with the grid's own cells, perhaps over another extent."""

    def __init__(self, raster: Raster, bands: tuple[Band, ...], grid: Grid, places: list[Window]) -> None:
        self.bands, self.block, self.cost = bands, raster.decoder.block, max(len(bands), raster.decoder.interleaved)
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


class _Resampled(AlignedBands):
    """A raster with other cells. It is warped in fixed tiles, so that values do not depend on the window read."""

    def __init__(self, raster: Raster, bands: tuple[Band, ...], grid: Grid, native: Grid) -> None:
        self._raster, self._grid, self._native = raster, grid, native
        self.bands, self.cost = bands, 4 * len(bands)
        in_strips = raster.decoder.block[1] >= native.width and same_crs(grid.crs, native.crs)
        self.block = (max(1, 4 * _TILE**2 // grid.width), grid.width) if in_strips else (_TILE, _TILE)
        # Average where a cell at the middle of the grid spans over 1.4 source cells each way.
        middle = grid.centres(np.add([[0, 0], [0, 1], [1, 0]], (grid.height // 2, grid.width // 2)))
        here, east, south = transform(middle, grid.crs, native.crs) / (native.dx, native.dy)
        self._resampling = "average" if min(np.hypot(*(east - here)), np.hypot(*(south - here))) > 1.4 else "bilinear"
        origin = f"{native.dx:g} × {native.dy:g} cells in {crs_name(native.crs)}"
        rule = "nearest cell" if all(band.categorical for band in bands) else self._resampling
        self._compasses = {band: compass(raster, band) for band in bands}
        rule += ", as directions" if any(self._compasses.values()) else ""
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
        lattice = self._lattice(target)
        placed = lattice[~np.isnan(lattice[:, 0])]
        if not len(placed):
            return
        # Where the tile runs off the globe, its true edge lies up to a lattice step beyond the last point placed.
        on_globe = len(placed) == len(lattice)
        slack = 0 if same_crs(target.crs, self._native.crs) else (0.01 if on_globe else 0.5) * np.ptp(placed, axis=0)
        footprints = self._footprints(*(placed.min(axis=0) - slack), *(placed.max(axis=0) + slack))
        wide = self._native.geographic and not target.geographic and np.ptp(placed[:, 0]) > _WIDEST
        polar = wide and (on_globe or max(tile.shape) > _TILE // 4)  # a world map's rim is wide however it is cut
        large = any(needed.height * needed.width * len(self.bands) > _SOURCE_VALUES for _, needed in footprints)
        if footprints and (polar or large) and max(tile.shape) > 1:
            for part in tile.tiles((tile.height + 1) // 2, (tile.width + 1) // 2):
                self._warp(part, out[(slice(None), *part.within(tile))])
            return
        for native, needed in footprints:
            for band, values, warped in zip(self.bands, self._read(needed), out, strict=True):
                # GDAL averages between a cell's corners, which cannot enclose a pole.
                method = "near" if band.categorical or polar else self._resampling
                warp = partial(_warped, source=native.part(needed), target=target, method=method)
                circle = self._compasses[band]
                np.copyto(warped, circle.resampled(values, warp) if circle else warp(values), where=np.isnan(warped))

    def _read(self, needed: Window) -> Array:
        """Read the source's cells. Where it goes round the globe, columns beyond one edge come from the other."""
        source = np.empty((len(self.bands), *needed.shape), np.float32)
        turn, done = self._native.turn or self._native.width, 0
        while done < needed.width:
            column = (needed.column + done) % turn
            part = Window(needed.row, column, needed.height, min(needed.width - done, turn - column))
            self._raster.read(part, self.bands, list(source[:, :, done : done + part.width]))
            done += part.width
        return source

    def _lattice(self, target: Grid) -> Array:
        """Return points across a tile, in the source's CRS. Over the date line, longitudes run on beyond 180°."""
        x, y = np.meshgrid(np.linspace(0, target.width * target.dx, 17), np.linspace(0, target.height * target.dy, 17))
        points = transform(
            np.column_stack([target.left + x.ravel(), target.top - y.ravel()]), target.crs, self._native.crs
        )
        east = points[~np.isnan(points[:, 0]), 0]
        wraps = self._native.geographic and not same_crs(target.crs, self._native.crs)
        if wraps and len(east) and np.ptp(east % 360) < np.ptp(east) - 90:
            points[:, 0] %= 360
        return points

    def _footprints(self, west: float, south: float, east: float, north: float) -> list[tuple[Grid, Window]]:
        """Return the source cells in a box, with a margin for the resampling kernel."""
        footprints, turn = [], self._native.turn
        for native in [self._native] if turn else self._native.wrapped():
            row, column = int((native.top - north) // native.dy) - 2, int((west - native.left) // native.dx) - 2
            height, width = int((north - south) // native.dy) + 6, int((east - west) // native.dx) + 6
            there = Window(0, column, native.height, width) if turn else native.whole
            if needed := Window(row, column, height, width).overlap(there):
                footprints.append((native, needed))
        return footprints


def _warped(values: Array, source: Grid, target: Grid, method: str) -> Array:
    result = np.full(target.whole.shape, np.nan, np.float32)
    options = f"-r {method} -srcnodata nan -dstnodata nan -wo XSCALE=1 -wo YSCALE=1".split()
    gdal.Warp(memory_dataset(result, target), memory_dataset(values, source), options=options)
    return result
