"""The file formats that a map can be saved in."""

from __future__ import annotations

import os
from pathlib import Path

from ..core.errors import SdmError

FORMATS = {
    ".tif": "GTiff",
    ".tiff": "GTiff",
    ".asc": "AAIGrid",
    ".img": "HFA",
    ".nc": "netCDF",
    ".gpkg": "GPKG",
    ".bil": "EHdr",
    ".sdat": "SAGA",
}


def raster_format(path: str | os.PathLike[str]) -> str:
    """Return the GDAL driver for a map's path. Image formats are refused, as they would round it to 256 levels."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise SdmError(f"A map cannot be saved as '{suffix}'; end its name with one of: {', '.join(FORMATS)}.")
    return FORMATS[suffix]
