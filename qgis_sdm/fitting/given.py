"""From what a script passes (paths, DataFrames and arrays) to the engine's descriptions of inputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_type_hints

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.sources import PointSource, PolygonSource, Predictors, RasterSource, Region
from ..geo.libgdal import gdal
from ..rasters.names import split_list

FilePath = str | os.PathLike[str]
Table: TypeAlias = FilePath | pd.DataFrame | Array
Paths = FilePath | Sequence[FilePath] | None
Names = str | Sequence[str]
Renaming = str | Sequence[str] | Mapping[str, str]  # as NAMES is typed, a name for each band, or {old: new}
Inputs = TypeVar("Inputs")

# They apply to every table.
POINT_OPTIONS = ("x_field", "y_field", "points_crs", "presence_field", "keep_doubtful")


def described(kind: type[Inputs], **given: Any) -> Inputs:
    """A dataclass of inputs, such as `Options`, from a script's values. Each is converted by its field's type."""
    reading = {name: given.pop(name) for name in POINT_OPTIONS if name in given}
    columns = listed(given.get("fields", ()))
    jobs = (value for name, value in given.items() if name.endswith(("_field", "fields")) and value is not None)
    used = tuple(field for value in jobs for field in listed(value))
    values: dict[str, Any] = {"predictors": _predictors(given)}
    types = get_type_hints(kind)
    for name, value in given.items():
        if value is not None and types.get(name) in (PointSource, PointSource | None):
            value = replace(table_source(value, name, columns, **reading), used_fields=used)
        values[name] = _CONVERSIONS[types[name]](value) if types.get(name) in _CONVERSIONS else value
    return kind(**values)


def _predictors(given: dict[str, Any]) -> Predictors:
    """Takes the arguments that describe the predictors out of `given`."""
    rasters, today = (raster_sources(given.pop(name, ())) for name in ("predictors", "present_predictors"))
    names, names_today = (_as_typed(given.pop(name, "")) for name in ("names", "present_names"))
    categorical, unchanging = (listed(given.pop(name, ())) for name in ("categorical", "unchanging"))
    return Predictors(rasters, names, categorical, Predictors(today, names_today) if today else None, unchanging)


def _as_typed(names: Renaming) -> str:
    return ",".join([f"{old}={new}" for old, new in names.items()] if isinstance(names, Mapping) else listed(names))


def listed(names: Names) -> tuple[str, ...]:
    return split_list(names) if isinstance(names, str) else tuple(map(str, names))


def raster_sources(paths: Paths) -> tuple[RasterSource, ...]:
    """Absolute where they are files, so that a cluster's workers find them."""
    each = [paths] if isinstance(paths, str | os.PathLike) else () if paths is None else paths
    return tuple(RasterSource(os.path.abspath(path) if os.path.exists(path) else os.fspath(path)) for path in each)


def table_source(
    table: Table,
    name: str,
    names: Sequence[str],
    x_field: str | None = None,
    y_field: str | None = None,
    points_crs: str | None = None,
    presence_field: str | None = None,
    keep_doubtful: bool = False,
) -> PointSource:
    """An array's columns are the `names`; or without any, x and y. A GeoDataFrame's points are its coordinates."""
    source = PointSource(name, crs=points_crs, presence_field=presence_field, keep_doubtful=keep_doubtful)
    if isinstance(table, str | os.PathLike):
        return replace(source, name=Path(table).name, path=os.path.abspath(table), x_field=x_field, y_field=y_field)
    if isinstance(table, pd.DataFrame) and hasattr(type(table), "geometry"):
        shapes, rest = table.geometry, pd.DataFrame(table.drop(columns=table.geometry.name))
        crs = shapes.crs.to_wkt() if shapes.crs else points_crs
        return replace(source, table=rest, x=shapes.x.to_numpy(), y=shapes.y.to_numpy(), crs=crs)
    if isinstance(table, pd.DataFrame):
        return replace(source, table=table, x_field=x_field, y_field=y_field)
    values, columns = np.ma.asarray(table), list(names or ("x", "y"))
    if values.ndim != 2 or values.shape[1] != len(columns):
        raise SdmError(
            f"The array of {name} has shape {values.shape}, but needs a column for each of: {', '.join(columns)}."
        )
    return replace(source, table=pd.DataFrame(values, columns=columns))


def region_source(path: FilePath | None) -> Region | None:
    """A file with one layer of polygons, or a raster."""
    if path is None:
        return None
    name = Path(path).name
    try:
        dataset = gdal.OpenEx(os.fspath(path), gdal.OF_RASTER | gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
    except RuntimeError as error:
        raise SdmError(f"'{name}' cannot be read as polygons or a raster ({error}).") from error
    if not dataset.GetLayerCount():
        return raster_sources(path)[0]
    if dataset.GetLayerCount() > 1:
        raise SdmError(
            f"'{name}' has {dataset.GetLayerCount()} layers; save the one that is meant as a file of its own."
        )
    layer = dataset.GetLayer(0)
    features = [feature for feature in layer if feature.GetGeometryRef()]
    shapes = tuple(bytes(feature.GetGeometryRef().ExportToIsoWkb()) for feature in features)
    columns = tuple(
        (field.GetName(), tuple(feature.GetFieldAsString(j) for feature in features))
        for j, field in enumerate(layer.schema)
    )
    reference = layer.GetSpatialRef()
    return PolygonSource(name, shapes, reference.ExportToWkt() if reference else None, columns)


_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    tuple[str, ...]: listed,
    tuple[RasterSource, ...]: raster_sources,
    Region | None: region_source,
}
