"""A box of a raster on a server, read in pieces that the cache keeps, so that a download can resume."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.libgdal import gdal
from .area import Box
from .catalogue import Remote
from .services import TIMEOUT, USER_AGENT, Service

_PIECE_VALUES, _PIECE_DEGREES = 20_000_000, 10  # at most


def read_box(
    service: Service, remote: Remote, box: Box, per_degree: int, feedback: Feedback
) -> Iterator[tuple[Box, Array]]:
    """Each piece from north to south, and its (bands, rows, columns) values in true units, with NaN for missing."""
    step = int(np.clip(_PIECE_VALUES // (box.width * per_degree**2 * len(remote.bands)), 1, _PIECE_DEGREES))
    tops = range(box.north, box.south, -step)
    with ExitStack() as stack:
        opened: list[gdal.Dataset] = []  # only once a piece is not in the cache

        def write(piece: Box, told: Feedback, file: Path) -> None:
            try:
                if not opened:
                    opened.append(stack.enter_context(_opened(service, remote, told)))
                    stack.callback(opened.clear)
                values = _resampled(opened[0], list(remote.bands.values()), piece, per_degree, told)
            except RuntimeError as error:
                feedback.check()
                name = remote.member or Path(remote.path).name
                raise service.failure(f"{name} was cut short, or is not the expected raster ({error})") from error
            with file.open("wb") as saved:
                np.savez_compressed(saved, values=values)

        for done, north in enumerate(tops):
            piece = box._replace(north=north, south=max(box.south, north - step))
            told = feedback.part(done / len(tops), (done + 1) / len(tops))
            with np.load(service.cached((remote, piece, per_degree), partial(write, piece, told))) as saved:
                values = saved["values"]
            told.progress(1)
            yield piece, values


@contextmanager
def _opened(service: Service, remote: Remote, feedback: Feedback) -> Iterator[gdal.Dataset]:
    url = service.address + remote.path
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
        "GDAL_HTTP_USERAGENT": USER_AGENT,
        "GDAL_HTTP_MAX_RETRY": "3",
        "GDAL_HTTP_RETRY_DELAY": "1",
        "GDAL_HTTP_CONNECTTIMEOUT": str(TIMEOUT),
        "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT),
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
        "GDAL_HTTP_MULTIRANGE": "SERIAL",  # WorldClim asks for no parallel downloads
        "GTIFF_IGNORE_READ_ERRORS": "NO",
    }
    if service.proxy is not None:
        options |= dict.fromkeys(("GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY"), service.proxy)
    with service.open(remote.path, feedback, {"Range": "bytes=0-0"}) as reply:
        ranged = reply.status == 206
        if reply.headers.get_content_type() == "text/html":
            raise service.unexpected(f"sent a web page in place of {remote.path}")
    path = f"/vsicurl/{url}" if ranged else _whole(service, remote, feedback)
    try:
        for option, value in options.items():
            gdal.SetThreadLocalConfigOption(option, value)
        inner = f"/vsizip/{{{path}}}/{remote.member}" if remote.member else str(path)
        yield gdal.OpenEx(inner, gdal.OF_RASTER, ["GTiff"])
    except BaseException as error:
        if not ranged and isinstance(error, RuntimeError | SdmError):
            Path(path).unlink(missing_ok=True)
        raise
    finally:
        for option in options:
            gdal.SetThreadLocalConfigOption(option, None)
        gdal.VSICurlPartialClearCache(f"/vsicurl/{url}")  # GDAL would remember a failure until QGIS closes


def _whole(service: Service, remote: Remote, feedback: Feedback) -> Path:
    def write(file: Path) -> None:
        feedback.info(f"{service.name} does not send parts of {Path(remote.path).name}, so all of it is fetched.")
        with file.open("wb") as saved, service.open(remote.path, feedback) as reply:
            size = reply.length
            while chunk := reply.read(2**18):
                saved.write(chunk)
                feedback.progress(saved.tell() / size if size else 0)
            if reply.length:
                raise service.failure(f"{Path(remote.path).name} was cut short")

    return service.cached(remote.path, write)


def _resampled(raster: gdal.Dataset, bands: list[int], box: Box, per_degree: int, feedback: Feedback) -> Array:
    """Means of the file's cells. An overview may hold single cells, so only one that is much finer is used."""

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
