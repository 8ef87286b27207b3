"""A box of a raster on a server, read in pieces that the cache keeps, so that a download can resume."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial
from io import BytesIO
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...geo.libgdal import gdal
from .area import Box
from .catalogue import Remote
from .relay import Relay
from .services import Service

_PIECE_VALUES, _PIECE_DEGREES = 20_000_000, 10  # at most


def read_box(
    service: Service, remote: Remote, box: Box, per_degree: int, feedback: Feedback
) -> Iterator[tuple[Box, Array]]:
    """Yield a box's pieces from the north, with (bands, rows, columns) values in true units and NaN for missing."""
    step = int(np.clip(_PIECE_VALUES // (box.width * per_degree**2 * len(remote.bands)), 1, _PIECE_DEGREES))
    tops = range(box.north, box.south, -step)
    with ExitStack() as stack:

        @cache
        def opened() -> tuple[Relay, gdal.Dataset]:
            """Open the remote file, which is needed only once a piece is not in the cache."""
            relay = stack.enter_context(Relay(service, remote.path, told))
            stack.callback(opened.cache_clear)
            path = f"/vsizip/{{{relay.path}}}/{remote.member}" if remote.member else relay.path
            return relay, relay.run(partial(gdal.OpenEx, path, gdal.OF_RASTER, ["GTiff"]))

        def fetch(piece: Box) -> bytes:
            try:
                relay, raster = opened()
                values = relay.run(partial(_resampled, raster, list(remote.bands.values()), piece, per_degree, told))
            except RuntimeError as error:
                feedback.check()
                name = remote.member or Path(remote.path).name
                raise service.failure(f"{name} was cut short, or is not the expected raster") from error
            np.savez_compressed(saved := BytesIO(), values=values)
            return saved.getvalue()

        for done, north in enumerate(tops):
            piece = box._replace(north=north, south=max(box.south, north - step))
            told = feedback.part(done / len(tops), (done + 1) / len(tops))
            values, _ = service.cache.get((remote, piece, per_degree), partial(fetch, piece), _unpacked)
            told.progress(1)
            yield piece, values


def _unpacked(data: bytes) -> Array:
    return np.load(BytesIO(data))["values"]


def _resampled(raster: gdal.Dataset, bands: list[int], box: Box, per_degree: int, feedback: Feedback) -> Array:
    """Average a file's cells in a box's. An overview may hold single cells, so only a much finer one is used."""

    def going_on(done: float, *_: object) -> bool:
        feedback.on_progress(done)
        return not feedback.is_cancelled()

    warped = gdal.Warp(
        "",
        gdal.Translate("", raster, format="VRT", bandList=bands),
        format="MEM",
        outputBounds=box,
        width=box.width * per_degree,
        height=box.height * per_degree,
        outputType=gdal.GDT_Float32,
        dstNodata=np.nan,
        resampleAlg="average" if raster.GetGeoTransform()[1] * per_degree < 0.99 else "near",
        overviewLevel="AUTO-2",
        warpOptions=["UNIFIED_SRC_NODATA=NO"],
        callback=going_on,
    )
    feedback.check()
    values = warped.ReadAsArray().reshape(len(bands), warped.RasterYSize, -1)
    for layer, band in zip(values, map(raster.GetRasterBand, bands), strict=True):
        layer[:] = layer.astype(float) * (band.GetScale() or 1) + (band.GetOffset() or 0)
    return values
