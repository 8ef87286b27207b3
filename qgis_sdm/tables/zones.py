"""Coordinates whose CRS is in a column, as a UTM zone or an EPSG code, and may differ from row to row."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.reasons import Reason
from ..geo.crs import WGS84, crs_name, is_geographic, spatial_reference, transform
from . import vocabulary as known
from .columns import by_text, columns_named, is_named, plain
from .coordinates import axis_of, name_key
from .numerals import MISSING
from .points import NO_DATA, Points

_CODE = re.compile(r"(?:epsg)?(\d{4,5})")
_UTM_NAME = re.compile(r"(?:wgs(?:19)?84)?utm(?:zone)?([0-5]?\d|60)([ns])")
_ZONE = re.compile(r"(?:utm|zone|\s)*(\d\d?)[ -]?(north|south|[c-hj-np-x])?")
_BAND_S = (3_540_000, 4_440_000)  # the northings of 32° to 40° north
_LOWEST_VAGUE_ZONE = 7  # a reserve counts its zones from 1, and UTM's first zones are nearly all sea


def states_crs(table: pd.DataFrame) -> bool:
    """Return whether any column is named as one of coordinate systems or UTM zones."""
    return bool(columns_named(table, known.CRS_COLUMNS)) or any(is_named(name, known.ZONE_NAME) for name in table)


def in_one_crs(points: Points, feedback: Feedback, located: bool) -> Points:
    """Return the points in one CRS, from those that their rows state. If `located`, a row without one is unusable."""
    table, name, xy, crs = points.table, points.name, points.xy, points.crs
    if any(column.endswith("_input") and axis_of(column.removesuffix("_input")) for column in table):
        return points  # we have converted these already
    placed = np.isfinite(xy).all(axis=1)
    degrees = (np.abs(xy[:, 0]) <= 360) & (np.abs(xy[:, 1]) <= 90)
    found = _codes(table, name, degrees, placed & ~degrees) or _zones(table, name, xy, placed & ~degrees, crs)
    if found is None:
        return points
    column, systems = found
    systems[degrees & (systems == "")] = crs if crs and is_geographic(crs) else WGS84
    nonzero = xy.any(axis=1)
    stated = [system for system in pd.unique(systems[placed & nonzero]) if system]
    if not stated or (len(stated) == 1 and crs):
        return points
    if len(stated) == 1:
        feedback.note(
            f"{name}: column “{column}” gives the CRS, {'WGS 84' if stated == [WGS84] else crs_name(stated[0])}."
        )
        return replace(points, crs=stated[0])
    lonlat = np.where(np.expand_dims(nonzero, 1), np.nan, xy)
    for system in stated:
        rows = (systems == system) & nonzero
        lonlat[rows] = transform(xy[rows], system, WGS84)
    feedback.note(
        f"{name}: column “{column}” gives {len(stated)} coordinate systems. Each row was converted from its own."
    )
    if located:
        points.reason[placed & (systems == "") & (points.x != NO_DATA)] = Reason.NO_CRS
    return replace(points, xy=lonlat, crs=WGS84)


def _codes(table: pd.DataFrame, name: str, degrees: Array, metric: Array) -> tuple[str, Array] | None:
    """Return the column that names the CRS, and each row's CRS or "". Beside degrees, a projected CRS is the
    original's.
    """
    for column in [] if columns_named(table, ["gbifid"]) else columns_named(table, known.CRS_COLUMNS):
        systems = by_text(table[column], _epsg).astype(object)
        if column not in columns_named(table, known.DATUM_COLUMNS) and (metric & (systems == "")).any():
            texts = sorted(set(map(plain, table[column][metric].dropna().unique())) - MISSING)
            if len(texts) > 1 and (unknown := [text for text in texts if not _epsg(text)]):
                raise SdmError(
                    f"{name}: column “{column}” has several coordinate systems, and “{unknown[0][:60]}” is not one "
                    "that we know. Write each as its EPSG code, such as EPSG:32633."
                )
        for system in filter(None, pd.unique(systems)):
            systems[(systems == system) & (degrees != is_geographic(system))] = ""
        if (systems != "").any():
            return column, systems
    return None


def _epsg(text: str) -> str:
    """Return a code such as "EPSG:32633" from that, 32633, "WGS 84 / UTM zone 33N" or a datum's name; else ""."""
    key = name_key(plain(text))
    if found := _UTM_NAME.fullmatch(key):
        return _utm(int(found[1]) * (1 if found[2] == "n" else -1), None)
    if not (code := found[1] if (found := _CODE.fullmatch(key)) else known.CRS_NAMES.get(key)):
        return ""
    try:
        is_geographic(f"EPSG:{code}")
    except SdmError:
        return ""
    return f"EPSG:{code}"


def _zones(table: pd.DataFrame, name: str, xy: Array, metric: Array, crs: str | None) -> tuple[str, Array] | None:
    """Return the column of UTM zones, and each row's CRS or "". A UTM `crs` lends its datum, and its hemisphere if need
    be.
    """
    columns = {each: is_named(each, known.VAGUE_ZONE_NAME) for each in table if is_named(each, known.ZONE_NAME)}
    fits = metric & (xy[:, 0] > 100_000) & (xy[:, 0] < 900_000) & (xy[:, 1] >= 0) & (xy[:, 1] <= 10_000_000)
    if not columns or fits.sum() <= 0.9 * metric.sum():
        return None
    own_zone = spatial_reference(crs).GetUTMZone() if crs else 0
    if crs and not own_zone and not is_geographic(crs):
        return None
    for column, vague in sorted(columns.items(), key=lambda item: item[1]):
        parts = by_text(table[column], lambda text: m.groups("") if (m := _ZONE.fullmatch(plain(text))) else ("0", ""))
        zone, letter = parts[:, 0].astype(int), parts[:, 1]
        rows = fits & (zone >= 1) & (zone <= 60)
        if 2 * rows.sum() <= fits.sum() or (vague and not _could_be_utm(zone[rows], own_zone)):
            continue
        side = _hemispheres(table, letter, xy[:, 1], rows)
        if (unknown := rows & (side == 0)).any():
            sides = {int(np.sign(own_zone))} if own_zone else set(side[rows & ~unknown])
            if len(sides) != 1 and len(set(zone[rows])) == 1:
                return None  # one zone, which is taken to be the rasters'
            if len(sides) != 1:
                raise SdmError(
                    f"{name}: column “{column}” has several UTM zones, but does not show whether they are north or "
                    "south of the equator. Set POINTS_CRS to any one of them, or add a column “hemisphere” of N or S."
                )
            side[unknown] = sides.pop()
        systems = np.full(len(zone), "", object)
        for signed in np.unique((zone * side)[rows]).tolist():
            systems[rows & (zone * side == signed)] = _utm(signed, crs)
        return column, systems
    return None


def _could_be_utm(zones: Array, own_zone: int) -> bool:
    """Return whether the numbers in a column that is called just "zone" could be UTM zones."""
    distinct = np.unique(zones)
    if own_zone:
        return abs(own_zone) in distinct and distinct[0] > 1
    return bool(distinct[0] >= _LOWEST_VAGUE_ZONE and (np.diff(distinct) <= 2).all())


def _hemispheres(table: pd.DataFrame, letter: Array, northing: Array, rows: Array) -> Array:
    """Return each row's hemisphere: 1 north, -1 south, 0 unknown. "S" may be the south, or a band of the north."""
    for column in columns_named(table, known.BAND_COLUMNS):
        letter = np.where(
            letter == "", by_text(table[column], lambda t: plain(t) if len(plain(t)) == 1 else ""), letter
        )
    side = np.select([letter == "south", letter >= "n", letter >= "c"], [-1, 1, -1], 0)
    s = rows & (letter == "s")
    if ((northing[s] < _BAND_S[0]) | (northing[s] > _BAND_S[1])).any():
        side[s] = -1
    elif not np.isin(letter[rows], list("pqrtuvwx")).any():
        side[s] = 0
    for column in columns_named(table, known.HEMISPHERE_COLUMNS):
        stated = by_text(table[column], lambda text: {"n": 1, "s": -1}.get(plain(text)[:1], 0))
        side = np.where(stated != 0, stated, side)
    return side


def _utm(signed_zone: int, like: str | None) -> str:
    """Return the CRS of a UTM zone, which is negative in the south, on the datum of another CRS or else WGS 84."""
    if like is None:
        return f"EPSG:{(32600 if signed_zone > 0 else 32700) + abs(signed_zone)}"
    reference = spatial_reference(like).CloneGeogCS()
    reference.SetUTM(abs(signed_zone), signed_zone > 0)
    return str(reference.ExportToWkt())
