"""From what a script passes (paths, DataFrames and arrays) to the engine's descriptions of inputs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.sources import PointSource, PolygonSource, RasterSource, Region
from ..geo.libgdal import gdal
from ..rasters.names import split_list

FilePath = str | os.PathLike[str]
Table: TypeAlias = FilePath | pd.DataFrame | Array
Paths = FilePath | Sequence[FilePath] | None
Names = str | Sequence[str]


def listed(names: Names) -> tuple[str, ...]:
    return split_list(names) if isinstance(names, str) else tuple(map(str, names))


def raster_sources(paths: Paths) -> tuple[RasterSource, ...]:
    """Absolute where they are files, so that a cluster's workers find them."""
    each = [paths] if isinstance(paths, str | os.PathLike) else () if paths is None else paths
    return tuple(RasterSource(os.path.abspath(path) if os.path.exists(path) else os.fspath(path)) for path in each)


def table_source(
    table: Table, name: str, fields: Sequence[str], x_field: str | None, y_field: str | None, crs: str | None
) -> PointSource:
    """An array's columns are the `fields`; or without any, x and y. A GeoDataFrame's points are its coordinates."""
    if isinstance(table, str | os.PathLike):
        return PointSource(Path(table).name, os.path.abspath(table), crs=crs, x_field=x_field, y_field=y_field)
    if isinstance(table, pd.DataFrame) and hasattr(type(table), "geometry"):
        shapes, rest = table.geometry, pd.DataFrame(table.drop(columns=table.geometry.name))
        crs = shapes.crs.to_wkt() if shapes.crs else crs
        return PointSource(name, table=rest, x=shapes.x.to_numpy(), y=shapes.y.to_numpy(), crs=crs)
    if isinstance(table, pd.DataFrame):
        return PointSource(name, table=table, crs=crs, x_field=x_field, y_field=y_field)
    values, columns = np.ma.asarray(table), list(fields or ("x", "y"))
    if values.ndim != 2 or values.shape[1] != len(columns):
        raise SdmError(
            f"The array of {name} has shape {values.shape}, but needs a column for each of: {', '.join(columns)}."
        )
    return PointSource(name, table=pd.DataFrame(values, columns=columns), crs=crs)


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
    shapes = tuple(bytes(shape.ExportToIsoWkb()) for feature in layer if (shape := feature.GetGeometryRef()))
    reference = layer.GetSpatialRef()
    return PolygonSource(name, shapes, reference.ExportToWkt() if reference else None)
