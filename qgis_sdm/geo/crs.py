"""Coordinate reference systems, always with x (longitude) first."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from .libgdal import osr

WGS84 = "EPSG:4326"


def spatial_reference(crs: str) -> osr.SpatialReference:
    """Return a new GDAL object for a CRS. They must not be shared between threads."""
    reference = osr.SpatialReference()
    try:
        reference.SetFromUserInput(crs)
    except RuntimeError as error:
        raise SdmError(f"'{crs[:60]}' is not a known coordinate reference system.") from error
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


@lru_cache(maxsize=64)
def is_geographic(crs: str | None) -> bool:
    return crs == WGS84 or (crs is not None and bool(spatial_reference(crs).IsGeographic()))


@lru_cache(maxsize=64)
def same_crs(first: str | None, second: str | None) -> bool:
    """Return whether two CRSs are equivalent. An unknown one is taken to be the other."""
    if first is None or second is None or first == second:
        return True
    options = ["CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS", "IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]
    return bool(spatial_reference(first).IsSame(spatial_reference(second), options))


def crs_name(crs: str | None) -> str:
    return "no CRS" if crs is None else spatial_reference(crs).GetName()


def transformation(source: str, target: str) -> osr.CoordinateTransformation:
    try:
        return osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
    except (RuntimeError, TypeError) as error:
        raise SdmError(f"Coordinates in {crs_name(source)} cannot be converted to {crs_name(target)}.") from error


def transform(xy: Array, source: str | None, target: str | None) -> Array:
    """Convert (n, 2) coordinates to another CRS, with NaN where they have no place in it."""
    if source is None or target is None or same_crs(source, target):
        return xy
    moved = np.full(xy.shape, np.nan)
    known = np.isfinite(xy).all(axis=1)
    converter = transformation(source, target)
    moved[known] = _converted(converter, xy[known])
    moved[~np.isfinite(moved).all(axis=1)] = np.nan
    return moved


def in_wgs84(xy: Array, crs: str) -> Array:
    """Convert (n, 2) coordinates to longitudes from −180° to 180°, and latitudes."""
    lon, lat = transform(xy, crs, WGS84).T
    return np.column_stack([lon - 360 * np.round(lon / 360), lat])


def _converted(converter: osr.CoordinateTransformation, xy: Array) -> Array:
    """Convert what can be. Depending on GDAL's version, a point that fails is infinite or fails the whole call."""
    try:
        return np.array(converter.TransformPoints(xy.tolist()) if len(xy) else xy)[:, :2]
    except RuntimeError:
        if len(xy) == 1:
            return xy * np.nan
        return np.vstack([_converted(converter, half) for half in np.array_split(xy, 2)])


def fits_degrees(x: Array, y: Array, margin: float = 0.0) -> bool:
    """Return whether some coordinates could all be longitudes and latitudes."""
    return not ((x < -180 - margin) | (x > 360 + margin) | (np.abs(y) > 90 + margin)).any()
