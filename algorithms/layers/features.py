"""Between QGIS's features and the engine's tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from qgis.core import Qgis, QgsFeature, QgsFeatureRequest, QgsField, QgsFields, QgsGeometry, QgsPoint
from qgis.PyQt.QtCore import QDate, QDateTime, QMetaType, Qt, QTime

from ...qgis_sdm.core.arrays import Array
from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.feedback import Feedback
from ...qgis_sdm.core.sources import PointSource, PolygonSource
from .inputs import Vector

if TYPE_CHECKING:
    import pandas as pd

_TYPES = {
    "b": QMetaType.Type.Bool,
    "i": QMetaType.Type.LongLong,
    "u": QMetaType.Type.LongLong,
    "f": QMetaType.Type.Double,
}
_DATES = (QMetaType.Type.QDate, QMetaType.Type.QDateTime, QMetaType.Type.QTime)


def point_source(
    vector: Vector, x_field: str | None, y_field: str | None, crs: str | None, feedback: Feedback
) -> PointSource:
    """Describe a vector input as a table with a row for each point. The fields and the CRS place a table's rows."""
    import pandas as pd

    source = vector.features
    if vector.xy_fields:
        (x_field, y_field), crs = vector.xy_fields, vector.crs or crs
    if source is None:
        return PointSource(vector.name, vector.path, crs=crs or vector.crs, x_field=x_field, y_field=y_field)
    spatial = source.wkbType() != Qgis.WkbType.NoGeometry
    rows, places = [], []
    for feature in _features(vector, feedback):
        geometry = feature.geometry()
        if not geometry.isEmpty() and geometry.type() != Qgis.GeometryType.Point:
            raise SdmError(
                f"'{vector.name}' holds lines or polygons, but points are needed; run Centroids on it first."
            )
        for place in [(point.x(), point.y()) for point in geometry.vertices()] or [(np.nan, np.nan)]:
            rows.append(feature.attributes())
            places.append(place)
    fields = source.fields()
    columns = zip(*rows, strict=True) if rows else [()] * len(fields)
    table = pd.DataFrame(
        {field.name(): _column(field, column) for field, column in zip(fields, columns, strict=True)},
        index=range(len(rows)),
    )
    if not spatial:
        return PointSource(vector.name, table=table, crs=crs or vector.crs, x_field=x_field, y_field=y_field)
    if x_field or y_field or (crs and vector.crs):
        feedback.note(
            f"'{vector.name}' is placed by its own geometry and CRS; X_FIELD, Y_FIELD and POINTS_CRS are for tables."
        )
    x, y = np.array(places, float).reshape(-1, 2).T
    return PointSource(vector.name, table=table, x=x, y=y, crs=vector.crs or crs)


def polygon_source(vector: Vector, feedback: Feedback) -> PolygonSource:
    if vector.features is None:
        raise SdmError(f"'{vector.name}' is a table, but a layer with shapes is needed.")
    shapes, rows = [], []
    for feature in _features(vector, feedback):
        if feature.hasGeometry():
            shapes.append(bytes(feature.geometry().asWkb()))
            rows.append([str(value) if isinstance(value, str | float | int) else "" for value in feature.attributes()])
    columns = zip(vector.features.fields().names(), zip(*rows, strict=True), strict=False)
    return PolygonSource(vector.name, tuple(shapes), vector.crs, tuple(columns))


def fields_of(table: pd.DataFrame, known: Sequence[QgsField] = ()) -> QgsFields:
    """Return a table's fields. Dates come as text, and get their type back from the inputs' `known` fields."""
    dates = {field.name(): field.type() for field in known if field.type() in _DATES}
    fields = QgsFields()
    for name, column in table.items():
        fields.append(QgsField(str(name), _TYPES.get(column.dtype.kind) or dates.get(name, QMetaType.Type.QString)))
    return fields


def features_of(table: pd.DataFrame, fields: QgsFields, places: Array | Sequence[bytes] | None) -> Iterator[QgsFeature]:
    """Yield a feature for each row. `places` is (n, 2) coordinates, or each row's WKB."""
    columns = [column.astype(object).where(column.notna(), None).tolist() for _, column in table.items()]
    for j, field in enumerate(fields):
        if field.type() in _DATES:
            columns[j] = [None if value is None else field.convertCompatible(value) for value in columns[j]]
    shapes = places.tolist() if isinstance(places, np.ndarray) else places
    for row in range(len(table)):
        feature = QgsFeature(fields)
        feature.setAttributes([column[row] for column in columns])
        if shapes is not None:
            feature.setGeometry(_geometry(shapes[row]))
        yield feature


def _geometry(shape: Any) -> QgsGeometry:
    if not isinstance(shape, bytes):
        return QgsGeometry() if np.isnan(shape[0] + shape[1]) else QgsGeometry(QgsPoint(*shape))
    geometry = QgsGeometry()
    geometry.fromWkb(shape)
    geometry.convertToMultiType()
    return geometry


def _features(vector: Vector, feedback: Feedback) -> Iterator[QgsFeature]:
    # Range maps are seldom valid, and burn well enough.
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    for number, feature in enumerate(
        vector.features.getFeatures(QgsFeatureRequest(), unchecked) if vector.features else ()
    ):
        if not number % 1000:
            feedback.check()
        yield feature


def _column(field: QgsField, values: Sequence[Any]) -> Any:
    """Return a field's values as a column. Nulls are None in QGIS 4, and an empty QVariant before."""
    import pandas as pd

    if field.isNumeric():
        numbers = [value if isinstance(value, int | float) else None for value in values]
        return np.array(numbers, float) if field.type() == QMetaType.Type.Double else pd.array(numbers, "Int64")
    if field.type() == QMetaType.Type.Bool:
        return pd.array([value if isinstance(value, bool) else None for value in values], "boolean")
    return np.array([_text(value) for value in values], object)


def _text(value: Any) -> str | None:
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODate) or None
    return str(value) if isinstance(value, str | list | dict) else None
