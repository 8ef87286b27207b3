"""GDAL's modules, or stand-ins that explain their absence. After `pip install`, tables work without them."""

from __future__ import annotations

from typing import NoReturn

from ..core.errors import SdmError

__all__ = ["gdal", "gdal_array", "ogr", "osr"]


class _Absent:
    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # tools that inspect a module ask for these
            raise AttributeError(name)
        raise SdmError(
            "Rasters, polygons, workbooks and coordinate systems need GDAL: pip install 'qgis-sdm[rasters]', or "
            "install gdal from conda-forge."
        )


try:
    from osgeo import gdal, gdal_array, ogr, osr
except ModuleNotFoundError:
    gdal = gdal_array = ogr = osr = _Absent()
else:
    # As QGIS's own DB Manager does, and as GDAL 4 will by default.
    gdal.UseExceptions()
    ogr.UseExceptions()
    osr.UseExceptions()
