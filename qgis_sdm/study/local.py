"""A study's folder may come from anyone, so it may name only files on this computer, which name no others elsewhere."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import SdmError
from ..geo.libgdal import gdal

LAYER_FILES = (".gpkg", ".shp", ".geojson", ".fgb")
FORMS = re.compile(r'\{\}(\|layername=[^|]+)?|(NETCDF|HDF5):"\{\}":[\w/. -]+')  # of a `Source`

_SELF_CONTAINED = {
    *("GTiff", "COG", "netCDF", "HDF5", "HDF5Image", "HDF4", "HDF4Image", "GRIB", "AAIGrid", "AIG", "EHdr", "ENVI"),
    *("RRASTER", "HFA", "SAGA", "RST", "JP2OpenJPEG", "PNG", "XYZ", "GPKG", "ESRI Shapefile", "FlatGeobuf", "GeoJSON"),
}
_ELSEWHERE = re.compile(r"^\s*[\\/]{2}|[\\/]vsi|://|^\s*\w\w+:|^\s*<|\0")
_MOST_NESTED = 5  # virtual rasters


def is_local(path: str) -> bool:
    """Tell whether a path is no address, network share or name of GDAL's own. Nothing is opened to tell."""
    return not _ELSEWHERE.search(path)


def is_self_contained(path: str, depth: int = 0) -> bool:
    """Tell whether GDAL would read a raster or a layer from local files alone."""
    driver = gdal.IdentifyDriverEx(path) if os.path.exists(path) and depth < _MOST_NESTED else None
    kind, named = driver and driver.ShortName, []
    try:
        if kind == "VRT":
            root = gdal.ParseXMLString(Path(path).read_text("utf-8", "replace"))
            sources = list(_sources(root))
            if not sources or not all(is_local(name) for name, _ in sources):
                return False
            if re.search(r"(?i)/vsi|http|geoloc|dempath", gdal.SerializeXMLTree(root)):
                return False
            named = [os.path.join(os.path.dirname(path) if relative else "", name) for name, relative in sources]
        elif kind == "GeoJSON" and (json.loads(Path(path).read_bytes()).get("crs") or {}).get("type", "name") != "name":
            return False  # its CRS is a link
    except (ValueError, AttributeError, RuntimeError):
        return False
    if (notes := Path(f"{path}.aux.xml")).is_file() and b"OVERVIEW_FILE" in notes.read_bytes().upper():
        return False
    named += [path + ending for ending in (".ovr", ".msk", ".OVR", ".MSK") if os.path.exists(path + ending)]
    return kind in {"VRT", *_SELF_CONTAINED} and all(is_self_contained(each, depth + 1) for each in named)


def _sources(node: list[Any]) -> Iterator[tuple[str, bool]]:
    """Yield each file under a node of a virtual raster's XML, and whether its path starts from the raster's folder."""
    kind, tag, *children = node
    if kind != gdal.CXT_Text and tag.lower() in ("sourcefilename", "sourcedataset"):
        name = "".join(child[1] for child in children if child[0] == gdal.CXT_Text)
        relative = [gdal.CXT_Attribute, "relativeToVRT", [gdal.CXT_Text, "1"]] in children
        yield re.sub(r'^(?:NETCDF|HDF5):"(.*)":[\w/]+$', r"\1", name), relative
    for child in children:
        yield from _sources(child)


def require_plain_crs(name: str, crs: str | None) -> None:
    """Refuse a CRS that is neither a code nor WKT, as GDAL would fetch one that is an address or a file."""
    if crs is not None and not re.fullmatch(r"[A-Za-z_0-9]+:\w+|[A-Z_]+\[.*\]\s*|\+proj=[^/\\:]*", crs, re.DOTALL):
        raise SdmError(f"{name} has the CRS '{crs[:60]}', but it must be a code such as EPSG:4326, or WKT.")
