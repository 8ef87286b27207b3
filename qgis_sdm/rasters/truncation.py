"""Rasters that were cut short, as by a broken download, in the formats whose missing cells GDAL would make up."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from typing import IO

from ..core.errors import SdmError
from ..geo.libgdal import gdal

_NETCDF_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)
_PCRASTER_HEADER = 256  # bytes


def check_complete(dataset: gdal.Dataset) -> None:
    """Refuse a file that is smaller than its header implies."""
    driver = dataset.GetDriver().ShortName
    if driver == "VRT":
        for path in dataset.GetFileList()[1:]:
            if not path.lower().endswith((".tif", ".tiff", ".vrt")):
                with suppress(RuntimeError):  # reading it will say why
                    check_complete(gdal.OpenEx(path.split('"')[1] if '"' in path else path, gdal.OF_RASTER))
    if driver not in ("netCDF", "ENVI", "EHdr", "PCRaster") or not dataset.GetFileList():
        return
    path = dataset.GetFileList()[0]
    if driver != "netCDF":
        needed = _raw_size(dataset) + (_PCRASTER_HEADER if driver == "PCRaster" else 0)
    elif os.path.isfile(path):
        with open(path, "rb") as file:
            needed = _netcdf_size(file)
    else:
        return
    if (size := gdal.VSIStatL(path).size) < needed:
        raise SdmError(
            f"'{os.path.basename(path)}' is incomplete: it has {size:,} of its {needed:,} bytes; download or copy it "
            "again."
        )


def _raw_size(dataset: gdal.Dataset) -> int:
    header, band = dataset.GetMetadata("ENVI"), dataset.GetRasterBand(1)
    if header.get("file_compression", "0") != "0":
        return 0
    bits = int(band.GetMetadataItem("NBITS", "IMAGE_STRUCTURE") or gdal.GetDataTypeSize(band.DataType))
    cells = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount
    return int(header.get("header_offset") or 0) + cells * bits // 8


def _netcdf_size(file: IO[bytes]) -> int:
    """Return where the last value of a classic file ends. 0 for netCDF-4, whose own library checks the size.

    The header's grammar is in the NetCDF User's Guide, "File Format Specifications".
    """
    magic = file.read(4)
    if magic[:3] != b"CDF":
        return 0
    width = 8 if magic[3] == 5 else 4

    def number(size: int = width) -> int:
        return int.from_bytes(file.read(size), "big")

    def skip(item_bytes: int = 1) -> None:
        file.seek(_padded(number() * item_bytes), os.SEEK_CUR)

    def items() -> range:
        number(4)  # the kind of list
        return range(number())

    def skip_attributes() -> None:
        for _ in items():
            skip()
            skip(_NETCDF_TYPE_BYTES[number(4)])

    records, lengths = number(), []
    for _ in items():
        skip()
        lengths.append(number())  # 0 for the dimension that grows, record by record
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    growing: list[tuple[int, int]] = []
    for _ in items():
        skip()
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = _NETCDF_TYPE_BYTES[number(4)] * math.prod(filter(None, shape))
        number()  # the size again, which overflows for large variables
        (growing if 0 in shape else fixed).append((number(4 if magic[3] == 1 else 8), size))
    if 0 < records < 256**width - 1:  # the largest number stands for "unknown"
        stride = sum(_padded(size) if len(growing) > 1 else size for _, size in growing)
        fixed += [(start + (records - 1) * stride, size) for start, size in growing]
    return max((start + size for start, size in fixed), default=0)


def _padded(size: int) -> int:
    return -(-size // 4) * 4
