"""Giving each row of a table its coordinates and all of them one CRS, and finding those that cannot be right."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.reasons import Reason
from ..core.sources import PointSource
from ..geo.crs import WGS84, is_geographic
from .coordinates import axis_of, coordinate_pairs, find_pair, parse_coordinates, west_or_south
from .numerals import Numbers, distinct_texts, parse_numbers
from .points import NO_DATA, Points
from .zones import in_one_crs, states_crs


def located_by_geometry(points: Points, feedback: Feedback, located: bool) -> Points:
    """Return a layer's points with their coordinates checked. If `located`, a row without any is unusable."""
    if states_crs(points.table) and _placed_by_columns(points):
        points = in_one_crs(points, feedback, located)
    return _check_coordinates(points, feedback, degrees=is_geographic(points.crs), located=located)


def located_by_columns(points: Points, source: PointSource, feedback: Feedback, located: bool) -> Points:
    """Return the points with the coordinates in their columns. If `located`, a row without any is unusable."""
    x_field, y_field = (str(points.column(f).name) if f else None for f in (source.x_field, source.y_field))
    pair = find_pair(points.table, points.name, x_field, y_field)
    if pair is None:
        if located or x_field or y_field:
            raise SdmError(
                f"{points.name} has no columns with the usual names for coordinates, such as longitude and latitude "
                f"or x and y. Its columns are: {points.listed_columns()}. Set X_FIELD and Y_FIELD, or add a "
                "first row of column names if it has none."
            )
        return points
    feedback.note(f"{points.name}: the coordinates are in columns “{pair[0]}” and “{pair[1]}”.")
    degrees = is_geographic(source.crs) if source.crs else {axis_of(name) for name in pair} == {"lon", "lat"}
    (x, x_marks), (y, y_marks) = (parse_coordinates(points.table[name], points.decimal, degrees) for name in pair)
    if x_marks & {"N", "S"} or y_marks & {"E", "W"}:
        raise SdmError(
            f"{points.name}: longitude and latitude look swapped, as “{pair[0]}” has N or S, or “{pair[1]}” has E or "
            "W. Correct those rows, or exchange X_FIELD and Y_FIELD."
        )
    for name, numbers, negative in zip(pair, (x, y), west_or_south(points.table, pair), strict=True):
        _check_readable(points, points.table[name], numbers, feedback, located)
        if negative.any() and not (numbers.values < 0).any():
            feedback.note(f"{points.name}: values of “{name}” that are marked west or south were made negative.")
            numbers.values[negative] *= -1
    degrees = degrees or (bool(x_marks | y_marks) and not source.crs)
    points = in_one_crs(replace(points, xy=np.column_stack([x.values, y.values])), feedback, located)
    degrees = degrees if points.crs == source.crs else is_geographic(points.crs)
    return _check_coordinates(points, feedback, degrees=degrees, located=located)


def _check_readable(points: Points, column: pd.Series, numbers: Numbers, feedback: Feedback, located: bool) -> None:
    """Drop a few rows with unreadable coordinates. Refuse many, as losing them would bias the map."""
    unread = numbers.unread & (points.reason != Reason.TOTALS)
    if not unread.any():
        return
    _, texts = distinct_texts(column[unread])
    remedy = "Write coordinates as decimal numbers, such as -66.125, or leave the cell empty."
    own = axis_of(str(column.name))
    if headings := [text for text in texts if {own, axis_of(text)} in ({"lon", "lat"}, {"x", "y"})]:
        second = "It looks like the start of a second table: put all the rows under one set of column names."
        raise SdmError(points.not_a_number(column, numbers, (column == headings[0]).to_numpy(), second))
    figures = unread.copy()
    figures[unread] = [any(map(str.isdigit, str(cell))) for cell in column[unread]]
    read = np.isfinite(numbers.values).sum()
    if located and (numbers.ambiguous.any() or not read or figures.sum() > max(1, 0.05 * read)):
        raise SdmError(points.not_a_number(column, numbers, figures if figures.any() else unread, remedy))
    feedback.warn(points.not_a_number(column, numbers, unread, remedy) + f" Rows like this: {unread.sum():,}.")
    if located:
        points.reason[unread] = Reason.UNREADABLE_COORDINATES


def _check_coordinates(points: Points, feedback: Feedback, *, degrees: bool, located: bool) -> Points:
    """Set the CRS that the values imply, and blank the coordinates that cannot be right."""
    x, y, crs = points.x, points.y, points.crs
    missing = ~(np.isfinite(x) & np.isfinite(y)) | ((x == NO_DATA) & (y == NO_DATA)) | ~points.usable
    zero = (x == 0) & (y == 0)
    impossible = np.zeros(len(x), bool)
    if degrees:
        missing |= (x == NO_DATA) | (y == NO_DATA)
        count = (~missing & ~zero).sum()
        impossible = ~missing & ((np.abs(y) > 90) | (np.abs(x) > 360))
        swapped = impossible & (np.abs(x) <= 90) & (np.abs(y) <= 360)
        if swapped.sum() > min(count / 2, max(2, count / 10)):
            raise SdmError(
                f"{points.name}: longitude and latitude look swapped. {swapped.sum():,} of {count:,} latitudes are "
                f"beyond ±90°, such as {y[swapped][0]:g} on {points.where(int(swapped.argmax()))}. "
                "Exchange the two columns, or X_FIELD and Y_FIELD."
            )
        if impossible.sum() <= count / 2:
            if crs is None:
                feedback.note(f"{points.name}: the coordinates were taken to be WGS 84 longitude and latitude.")
            crs = crs or WGS84
        elif crs is None:  # Java Maxent's users head projected coordinates "longitude" and "latitude" too
            feedback.note(f"{points.name}: the coordinates are too large to be degrees, whatever their columns' names.")
            impossible[:] = False
        else:
            row = int(impossible.argmax())
            raise SdmError(
                f"{points.name}: its CRS is in degrees, but most coordinates are not, such as {x[row]:.10g}, "
                f"{y[row]:.10g} on {points.where(row)}. Set POINTS_CRS, or the layer's CRS, to the one they are in."
            )
    reasons = Reason.NO_COORDINATES, Reason.ZERO_ZERO, Reason.IMPOSSIBLE_COORDINATES
    for rows, why in zip((missing, zero, impossible), reasons, strict=True):
        points.xy[rows] = np.nan
        if located:
            points.reason[rows & points.usable] = why
    return replace(points, crs=crs)


def _placed_by_columns(points: Points) -> bool:
    """Tell whether a layer's points are just its coordinate columns, as when QGIS gives a whole text file one CRS."""
    for pair in coordinate_pairs(points.table):
        written = np.column_stack([parse_numbers(points.table[name], points.decimal).values for name in pair])
        if np.allclose(written, points.xy, rtol=1e-9, equal_nan=True):
            return True
    return False
