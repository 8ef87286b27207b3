"""Vector files that hold every column they were given. QGIS's writer drops those that a format cannot take."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsField,
    QgsFields,
    QgsProviderRegistry,
    QgsVectorFileWriter,
)
from qgis.PyQt import sip

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.feedback import Feedback
from ...qgis_sdm.geo.libgdal import gdal

SHEETS = (".csv", ".xlsx", ".ods")  # they have no geometry

# QGIS offers more, such as DXF and GPX, which take no columns of ours or cannot be opened again.
_FORMATS = "gpkg shp csv xlsx ods geojson geojsonl fgb gdb gml kml parquet arrow sqlite tab"
_SHAPEFILE_NAME = 10  # bytes


def vector_formats() -> list[str]:
    """Return the extensions of the formats that we write, as far as this QGIS has their drivers."""
    installed = QgsVectorFileWriter.supportedFormatExtensions()
    return [extension for extension in _FORMATS.split() if extension in installed]


def check_format(name: str, path: Path, geometry: bool = True) -> None:
    extension = path.suffix[1:].lower()
    if extension not in vector_formats() or (not geometry and extension in ("shp", "sqlite")):
        what = name if geometry else f"{name} is a table, which"
        raise SdmError(f"{what} cannot be saved as '{path.suffix}'; end its name with .gpkg or .csv, for example.")


def layer_names(path: str, vectors: bool = False) -> list[str]:
    """Return the names of a file's layers, or of its `vectors` alone, without QGIS's table of styles."""
    gdal.SetThreadLocalConfigOption("GDAL_PAM_ENABLED", "NO")  # or looking rewrites a GeoPackage's .aux.xml
    try:
        found = QgsProviderRegistry.instance().querySublayers(path)
    finally:
        gdal.SetThreadLocalConfigOption("GDAL_PAM_ENABLED", None)
    found = [layer for layer in found if not vectors or layer.type() == Qgis.LayerType.Vector]
    return list(dict.fromkeys(layer.name() for layer in found if layer.name() != "layer_styles"))


@contextmanager
def open_writer(
    path: Path,
    fields: QgsFields,
    shape: Qgis.WkbType,
    crs: QgsCoordinateReferenceSystem,
    context: QgsCoordinateTransformContext,
    feedback: Feedback,
) -> Iterator[QgsVectorFileWriter]:
    """Lend a writer of a vector file.

    The files are made in memory and then copied, since most of OGR's drivers say nothing when a disk is full.
    """
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = QgsVectorFileWriter.driverForExtension(path.suffix), "UTF-8"
    options.layerName = path.stem  # QGIS would cut it at its first dot
    distinct = QgsFields()
    for field in fields:
        renamed = QgsField(field)
        renamed.setName(_unused_name(field.name(), distinct.names()))  # most formats ignore case
        distinct.append(renamed)
    if options.driverName == "GPKG":
        options.layerOptions = [
            f"{key}={_unused_name(usual, distinct.names())}"
            for key, usual in (("FID", "fid"), ("GEOMETRY_NAME", "geom"))
        ]
    elif options.driverName == "FlatGeobuf":
        options.layerOptions = ["SPATIAL_INDEX=NO"]  # an index reorders the rows, and refuses those without a place
    elif options.driverName == "ESRI Shapefile":
        _check_short_names(path, distinct.names(), feedback)
    memory = f"/vsimem/{uuid.uuid4().hex}"
    gdal.Mkdir(memory, 0o700)
    writer = QgsVectorFileWriter.create(f"{memory}/{path.name}", distinct, shape, crs, context, options)
    try:
        try:
            if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
                raise SdmError(
                    f"'{path.name}' could not be written ({writer.errorMessage()}); try a .gpkg or .csv file."
                )
            yield writer
        finally:
            sip.delete(writer)  # which completes the files
        for name in gdal.ReadDirRecursive(memory):
            if name.endswith("/"):
                (path.parent / name).mkdir()
            else:
                (path.parent / name).write_bytes(gdal.VSIGetMemFileBuffer_unsafe(f"{memory}/{name}") or b"")
    finally:
        gdal.RmdirRecursive(memory)


def _unused_name(name: str, taken: Iterable[str]) -> str:
    used = {each.casefold() for each in taken}
    while name.casefold() in used:
        name += "_2"
    return name


def _check_short_names(path: Path, names: list[str], feedback: Feedback) -> None:
    """Refuse names that a shapefile would cut to the same.

    OGR numbers clashing names by position, so two such files could give one name to different predictors.
    """
    short: dict[bytes, str] = {}
    for name in names:
        if (other := short.setdefault(name.encode()[:_SHAPEFILE_NAME].lower(), name)) != name:
            raise SdmError(
                f"A shapefile cuts names to {_SHAPEFILE_NAME} characters, which would confuse '{other}' with '{name}'; "
                f"save '{path.stem}' as .gpkg or .csv."
            )
    if cut := [name for name in names if len(name.encode()) > _SHAPEFILE_NAME]:
        feedback.warn(f"The shapefile cuts these names to {_SHAPEFILE_NAME} characters: {', '.join(cut)}.")
