"""Rasters that GDAL opens without complaint, but with values in the wrong place or of its own making."""

from __future__ import annotations

import os
import re

import numpy as np

from ..core.errors import SdmError
from ..geo.libgdal import gdal

_ASCII_HEADER = re.compile(rb"(?:\W*[a-zA-Z_]{2,}[ \t]+\S+[ \t]*[\r\n])*")
_NUMERALS = b"0123456789.,+-eE \t\r\n\x1a"
_NOT_FINITE = re.compile(rb"(?i)nan|null|inf(inity)?|#(ind|inf|qnan)")  # the words that GDAL knows
_CHUNK = 2**22  # bytes


def check_ascii_grid(dataset: gdal.Dataset, name: str) -> None:
    """Refuse an ASCII grid that holds a word, or the wrong number of values.

    GDAL reads any other word as 0, and shifts the rows of a grid that has more values than its header says.
    """
    if not os.path.isfile(path := dataset.GetDescription()):
        return
    count = 0
    with open(path, "rb") as file:
        header = _ASCII_HEADER.match(file.read(1024))
        file.seek(header.end() if header else 0)
        while chunk := file.read(_CHUNK) + file.readline():
            if _NOT_FINITE.sub(b"", chunk.translate(None, _NUMERALS)):
                cells = (cell for cell in chunk.split() if _NOT_FINITE.sub(b"", cell).translate(None, _NUMERALS))
                raise SdmError(
                    f"'{name}' holds '{next(cells, b'')[:20].decode('latin_1')}', which is not a number; write "
                    "missing cells as -9999, with 'NODATA_value -9999' in the header."
                )
            filled = np.frombuffer(b" " + chunk, np.uint8) > ord(" ")
            count += int(np.count_nonzero(filled[1:] > filled[:-1]))
    if count != dataset.RasterXSize * dataset.RasterYSize:
        raise SdmError(
            f"'{name}' has {count:,} values, but its header says {dataset.RasterYSize:,} rows of "
            f"{dataset.RasterXSize:,}; if it is incomplete, download it again, or else export it with spaces between "
            "the values."
        )


def check_netcdf_spacing(dataset: gdal.Dataset, name: str) -> None:
    """Refuse a netCDF variable whose rows or columns are unevenly spaced.

    GDAL spaces rows evenly if their steps differ by under 0.1°, which can move a fine grid by whole degrees.
    """
    variable = dataset.GetRasterBand(1).GetMetadataItem("NETCDF_VARNAME")
    root = gdal.OpenEx(dataset.GetFileList()[0], gdal.OF_MULTIDIM_RASTER).GetRootGroup()
    if variable not in (root.GetMDArrayNames() or ()):
        return
    for dimension in root.OpenMDArray(variable).GetDimensions()[-2:]:
        if (axis := dimension.GetIndexingVariable()) is None or dimension.GetSize() < 3:
            continue
        places = axis.ReadAsArray().astype(np.float64)
        if np.abs(places).max() <= 360:
            places = np.unwrap(places, period=360)
        even, step = np.linspace(places[0], places[-1], len(places), retstep=True)
        if np.abs(places - even).max() > abs(step) / 2:
            raise SdmError(
                f"'{name}' has unevenly spaced values of '{dimension.GetName()}', so its cells would be misplaced; "
                "regrid it to even cells first, as with CDO's remapbil."
            )
