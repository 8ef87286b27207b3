"""QGIS layers, or their names and paths, as the engine's plain descriptions."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.sources import NO_RANGE, RasterSource
from .textlayers import coordinate_fields, rows_lost
from .vectorfiles import layer_names

# The engine reads these itself: OGR takes every column for text, and loses rows at stray quotes.
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
_LAYER_FILES = ("shp", "gpkg", "geojson", "json", "kml", "kmz", "gpx", "gml", "fgb", "sqlite", "zip", "tif", "tiff")
_OWN_READING = re.compile(r"[?&](useHeader=No|encoding=(?!UTF-8))")  # the user told QGIS what the engine cannot find


@dataclass(frozen=True)
class Vector:
    """A vector input, safe to read on any thread: a table file for the engine, or else QGIS's features."""

    name: str
    path: str | None  # the file behind it, if any
    crs: str | None = None
    features: QgsProcessingFeatureSource | None = None
    uri: str = ""  # how qgis_process would be told of it
    xy_fields: tuple[str, str] | None = None  # the columns that place the points of a layer read as a table file


def crs_text(crs: QgsCoordinateReferenceSystem) -> str | None:
    return crs.toWkt(Qgis.CrsWktVariant.Preferred) if crs.isValid() else None


def file_of(layer: QgsMapLayer) -> str | None:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path") or None


def existing(name: str, path: str) -> str:
    if not os.path.isfile(path):
        raise SdmError(
            f"{name} is '{path}', which {'is a folder, not a file' if os.path.isdir(path) else 'does not exist'}."
        )
    return os.path.abspath(path)


def raster(name: str, value: Any, context: QgsProcessingContext) -> RasterSource:
    layer, text = loaded(value, context)
    if layer is None:
        # Loading a layer would only cost time. GDAL's own names, such as NETCDF:"a.nc":tas, are left for it to judge.
        driver, colon, _ = text.partition(":")
        special = text.startswith("/vsi") or '"' in text or (colon and driver.isupper() and len(driver) > 1)
        path = text if special or os.path.isdir(text) else existing(name, text)
        return RasterSource(path, temporary=is_temporary(path, context))
    if not isinstance(layer, QgsRasterLayer) or layer.providerType() != "gdal":
        raise SdmError(
            f"{name} has the layer '{layer.name()}', which is not a raster file; export it as a GeoTIFF first."
        )
    path = layer.source().partition("|")[0]
    return RasterSource(path, layer.name(), is_temporary(path, context), crs_text(layer.crs()), tuple(_nodata(layer)))


def _nodata(layer: QgsRasterLayer) -> Iterator[tuple[int, float, float]]:
    """Yield the band and range of each NoData value that the user set in QGIS. NO_RANGE turns the file's own off."""
    provider = layer.dataProvider()
    for band in range(1, layer.bandCount() + 1) if provider else ():
        for each in provider.userNoDataValues(band):
            low, high = each.min(), each.max()
            yield band, -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high
        if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band):
            yield (band, *NO_RANGE)


def vector(definition: QgsProcessingParameterDefinition, value: Any, context: QgsProcessingContext) -> Vector:
    name = definition.name()
    limited = is_limited(value)
    layer, text = loaded(value, context)
    if layer is None and (text.startswith("delimitedtext://") or (limited and _is_table(text))):
        layer = QgsProcessingUtils.mapLayerFromString(text, context)
    path: str | None = text.partition("|")[0]
    if layer is not None:
        path = file_of(layer)
    elif "://" not in text and not text.startswith("/vsi") and not os.path.isdir(str(path)):
        path = existing(name, str(path))
    in_project = layer is not None and layer.project() is not None
    label = layer.name() if layer is not None and (in_project or not path) else Path(str(path)).name
    as_saved = not limited and "|" not in text and (layer is None or _as_saved(layer))
    if path and as_saved and _is_table(path):
        if layer is None:
            return Vector(label, path, uri=path)
        if not layer.isSpatial() and not _OWN_READING.search(layer.source()):
            return Vector(label, path, crs_text(layer.crs()), uri=path)
    if path and layer is not None and (lost := rows_lost(layer, path)):
        if as_saved and (fields := coordinate_fields(layer)):
            return Vector(label, path, crs_text(layer.crs()), uri=text, xy_fields=fields)
        raise SdmError(
            f"QGIS lost {lost:,} rows of '{label}' at stray quotes in the file. Load it with Import occurrences, and "
            "filter or select in that layer."
        )
    # Of several layers QGIS would take the first, which is right only for a GPS file's waypoints.
    unchosen = layer is None and "|" not in text and "://" not in text and not text.lower().endswith(".gpx")
    if unchosen and len(held := layer_names(text, vectors=True)) > 1:
        one = f"/vsizip/{path}/{held[0]}" if text.lower().endswith(".zip") else f"{label}|layername={held[0]}"
        raise SdmError(f"'{label}' holds several layers ({', '.join(held)}); choose one, as in {name}='{one}'.")
    features = QgsProcessingParameters.parameterAsSource(
        QgsProcessingParameterFeatureSource(name), value if limited else layer or text, context
    )
    if features is None:
        if path and as_saved and Path(path).suffix[1:].lower() not in _LAYER_FILES and os.path.isfile(path):
            return Vector(label, path, uri=path)  # text under another ending, such as .dat or .tab
        raise SdmError(f"{name} is '{label}', which is not a vector layer or a table that QGIS can read.")
    return Vector(label, path, crs_text(features.sourceCrs()), features, text)


def vector_or_raster(
    definition: QgsProcessingParameterDefinition, value: Any, context: QgsProcessingContext
) -> Vector | RasterSource:
    layer, text = loaded(value, context)
    is_vector = isinstance(layer, QgsVectorLayer) or isinstance(value, QgsProcessingFeatureSourceDefinition)
    if layer is None and not is_vector:
        is_vector = (
            QgsVectorLayer(text, "", "ogr").isValid()
            or text.partition("://")[0] in QgsProviderRegistry.instance().providerList()
        )
    return vector(definition, value, context) if is_vector else raster(definition.name(), value, context)


def is_limited(value: Any) -> bool:
    """Tell whether only some of a layer's features are meant."""
    return isinstance(value, QgsProcessingFeatureSourceDefinition) and bool(
        value.selectedFeaturesOnly or value.featureLimit >= 0 or value.filterExpression
    )


def loaded(value: Any, context: QgsProcessingContext) -> tuple[QgsMapLayer | None, str]:
    """Return the layer that a value means, if it is in the project or made by an earlier step, and its source."""
    if isinstance(value, QgsProcessingFeatureSourceDefinition | QgsProcessingOutputLayerDefinition):
        inner = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value.sink
        value = inner.valueAsString(context.expressionContext())[0]
    if isinstance(value, QgsMapLayer):
        return value, value.source()
    layer = QgsProcessingUtils.mapLayerFromString(str(value), context, False)
    return layer, str(value) if layer is None else layer.source()


def _as_saved(layer: QgsMapLayer) -> bool:
    """Tell whether the layer shows just what its file holds."""
    if not isinstance(layer, QgsVectorLayer) or layer.isModified() or layer.subsetString():
        return False
    added = layer.fields().count() != layer.dataProvider().fields().count()  # by joins or expressions
    return not added and layer.providerType() in ("ogr", "delimitedtext")


def _is_table(path: str) -> bool:
    if path.lower().endswith(".zip"):
        import zipfile

        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return not any(member.lower().endswith((".shp", ".gpkg")) for member in archive.namelist())
    return path.lower().endswith((*_TABLES, ".zip"))


def is_temporary(path: str, context: QgsProcessingContext) -> bool:
    return Path(QgsProcessingUtils.tempFolder(context)) in Path(path).parents
