"""From what a raster stores to its true values, with all that is missing as NaN."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from ..core.arrays import Array
from ..core.sources import NO_RANGE, RasterSource
from ..geo.grid import Window
from ..geo.libgdal import gdal

# Fill values that files often hold without declaring them. One counts only when far from all other values.
_FILLS = (-2147483648.0, -999999.0, -99999.0, -32768.0, -32767.0, -9999.9, -9999.0, -999.9, -999.0)
_TOP_FILLS = {"Byte": 255.0, "Int16": 32767.0, "UInt16": 65535.0, "Int32": 2.0**31, "UInt32": 2.0**32}
_HUGE = 1e20  # no measurement is this large: ±3.4e38, netCDF's 1e36 and 1e20, and infinities are always missing
_SAMPLED_WINDOWS, _WINDOW_CELLS = 32, 2**14
_CACHED_VALUES = 2**21  # that one read may leave in GDAL's cache


class Band(Protocol):
    """What decoding needs of a `files.Band`."""

    @property
    def number(self) -> int: ...
    @property
    def categorical(self) -> bool: ...


class Decoder:
    """Applies one file's scale, offset, masks and NoData values, through any of its dataset handles."""

    def __init__(self, dataset: gdal.Dataset, source: RasterSource, ours: bool) -> None:
        self._nodata, self._ours = source.nodata, ours
        self._driver = dataset.GetDriver().ShortName
        self._whole = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
        self._fills: dict[int, tuple[float, ...]] = {}
        self.changes: dict[int, set[str]] = {}  # by band: what reading does to its values
        numbers = range(1, dataset.RasterCount + 1)
        self.alpha = [n for n in numbers if dataset.GetRasterBand(n).GetColorInterpretation() == gdal.GCI_AlphaBand]
        self.block = tuple(dataset.GetRasterBand(1).GetBlockSize()[::-1])
        # Where bands are interleaved by pixel, reading one decodes them all.
        by_pixel = dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE") == "PIXEL"
        self.interleaved = dataset.RasterCount if by_pixel else 1

    def read(self, dataset: gdal.Dataset, window: Window, bands: Sequence[Band], out: Sequence[Array]) -> None:
        self._read_stored(dataset, window, bands, out)
        for described, values in zip(bands, out, strict=True):
            band = dataset.GetRasterBand(described.number)
            if not self._ours:  # our own maps declare their NoData, and can hold huge true values
                self._mask_undeclared(dataset, described, values, bands)
            scale, offset = band.GetScale() or 1.0, band.GetOffset() or 0.0
            if (scale, offset) != (1, 0):
                values[...] = values * np.float64(scale) + offset
                change = f"its stored values were multiplied by {scale:g} and {offset:g} was added, as the file says"
                self._record(described, change)

    def _read_stored(self, dataset: gdal.Dataset, window: Window, bands: Sequence[Band], out: Sequence[Array]) -> None:
        """Read a few blocks at a time, because a wide, flat window touches many tiles that GDAL would cache."""
        height, width = self.block
        across = width * max(1, _CACHED_VALUES // (height * width * max(len(bands), self.interleaved)))
        end = window.column + window.width
        for left, right in pairwise([window.column, *range((window.column // across + 1) * across, end, across), end]):
            part = Window(window.row, left, window.height, right - left)
            for band, values in zip(bands, out, strict=True):
                self._read_declared(dataset, dataset.GetRasterBand(band.number), part, values[part.within(window)])
            # Small blocks are read only once, so caching them wastes memory. Large ones serve several windows.
            if height * width <= 2**20:
                dataset.FlushCache()

    def _read_declared(self, dataset: gdal.Dataset, band: gdal.Band, window: Window, values: Array) -> None:
        place = (window.column, window.row, window.width, window.height)
        band.ReadAsArray(*place, buf_obj=values)
        declared = [] if (band.GetBand(), *NO_RANGE) in self._nodata else [band.GetNoDataValue()]
        if self._driver == "netCDF":  # GDAL heeds only _FillValue where there are both
            declared += map(float, re.findall(r"-?\d[\d.e+-]*", band.GetMetadataItem("missing_value") or ""))
        for nodata in set(declared):
            if nodata is not None and abs(nodata) < _HUGE:
                np.copyto(values, np.nan, where=values == np.float32(nodata))
        # GDAL makes a mask of an alpha band only for unsigned whole numbers, but its clipping adds one to any raster.
        masks = [dataset.GetRasterBand(number) for number in self.alpha]
        if not masks and (band.GetMaskFlags() & gdal.GMF_PER_DATASET or not band.GetMaskFlags()):
            masks.append(band.GetMaskBand())
        for mask in masks:
            np.copyto(values, np.nan, where=mask.ReadAsArray(*place) == 0)
        for number, low, high in self._nodata:
            if number == band.GetBand():
                low, high = np.clip([low, high], -_HUGE, _HUGE).astype(np.float32)
                np.copyto(values, np.nan, where=(values >= low) & (values <= high))

    def _mask_undeclared(self, dataset: gdal.Dataset, band: Band, values: Array, others: Sequence[Band]) -> None:
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if low <= -_HUGE or high >= _HUGE:
            np.copyto(values, np.nan, where=np.abs(values) >= _HUGE)
            self._record(band, "values of 1e20 or more in size were taken as NoData")
        for fill in (*_FILLS, _top_fill(dataset, band)):
            if low <= np.float32(fill) <= high and (found := values == np.float32(fill)).any():
                if band.number not in self._fills:
                    self._find_fills(dataset, others if self.interleaved > 1 else [band])
                if fill in self._fills[band.number]:
                    np.copyto(values, np.nan, where=found)
                    self._record(band, f"{fill:.10g}, far from its other values, was taken as NoData")

    def _find_fills(self, dataset: gdal.Dataset, bands: Sequence[Band]) -> None:
        """Decide which fill values are NoData, from a fixed sample of windows, so that every read agrees."""
        side = self.block[1] if self.block[1] >= self._whole.width else max(self.block[1], 256)
        windows = self._whole.tiles(max(1, _WINDOW_CELLS // side), side)
        tops = [_top_fill(dataset, band) for band in bands]
        lows, highs = np.full(len(bands), np.inf), np.full(len(bands), -np.inf)
        for position in np.random.default_rng(0).permutation(len(windows))[:_SAMPLED_WINDOWS]:
            sample = np.empty((len(bands), *windows[position].shape), np.float32)
            self._read_stored(dataset, windows[position], bands, list(sample))
            for j, values in enumerate(sample):
                real = values[(np.abs(values) < _HUGE) & ~np.isin(values, np.array([*_FILLS, tops[j]], np.float32))]
                lows[j], highs[j] = real.min(initial=lows[j]), real.max(initial=highs[j])
        for band, top, low, high in zip(bands, tops, lows, highs, strict=True):
            fills = [fill for fill in _FILLS if fill < 4 / 3 * min(low, 0)]
            meant = top == 255 and (band.categorical or low >= high)  # it may be a class, or "yes"
            self._fills[band.number] = (*fills, top) if top > 4 / 3 * high and not meant else tuple(fills)

    def _record(self, band: Band, change: str) -> None:
        self.changes.setdefault(band.number, set()).add(change)


def _top_fill(dataset: gdal.Dataset, band: Band) -> float:
    return _TOP_FILLS.get(gdal.GetDataTypeName(dataset.GetRasterBand(band.number).DataType), np.nan)
