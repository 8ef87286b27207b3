"""Text files that QGIS has loaded. GBIF's and eBird's enclose nothing in quotes, so QGIS loses rows at stray ones."""

from __future__ import annotations

import os

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl, QUrlQuery

_ROW_CHOICES = ("xField", "yField", "wktField", "geomType", "subset", "detectTypes")


def coordinate_fields(layer: QgsVectorLayer) -> tuple[str, str] | None:
    """Return the columns that a delimited-text layer is placed by."""
    query = QUrlQuery(QUrl.fromEncoded(layer.source().encode()))
    x, y = (query.queryItemValue(key, QUrl.ComponentFormattingOption.FullyDecoded) for key in ("xField", "yField"))
    return (x, y) if x and y else None


def rows_lost(layer: QgsVectorLayer, path: str) -> int:
    """Count the whole rows of a portal's download that the layer's reader misses, before any filter."""
    if not path.lower().endswith((".csv", ".tsv", ".txt")) or not os.path.isfile(path):
        return 0
    rows, quoted = 0, False
    with open(path, "rb") as file:
        header = file.readline()
        if not (tabs := header.count(b"\t")) or b"latitude" not in header.lower():
            return 0
        for line in file:
            rows += line.count(b"\t") == tabs and not line.isspace()
            quoted = quoted or b'"' in line
    if not quoted:
        return 0
    source = path
    if layer.providerType() == "delimitedtext":
        file_url, _, query = layer.source().partition("?")
        kept = [item for item in query.split("&") if item.partition("=")[0] not in _ROW_CHOICES]
        source = f"{file_url}?{'&'.join([*kept, 'geomType=none', 'detectTypes=no'])}"
    whole = QgsVectorLayer(source, "", layer.providerType())
    return max(0, rows - whole.featureCount()) if whole.isValid() else 0
