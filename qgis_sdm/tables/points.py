"""The one reader for points: rows, their coordinates, and the reasons why some are unusable."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.reasons import Reason
from ..core.sources import PointSource
from ..core.wording import first_few
from ..geo.crs import WGS84, fits_degrees, is_geographic
from . import vocabulary as known
from .columns import is_named, plain
from .coordinates import (
    axis_of,
    coordinate_pairs,
    find_pair,
    name_key,
    names_coordinates,
    parse_coordinates,
    west_or_south,
)
from .files import read_table
from .flags import flagged, has_iucn_codes, obscuring
from .misplaced import country_columns, misplaced
from .numerals import MISSING, Numbers, decimal_mark, distinct_texts, parse_numbers, tidy, with_numbers
from .species import Species, binomial, species_in
from .status import Marks, found_marks, given_marks
from .zones import by_row

Role = Literal["presence", "absence", "background", "site"]

NO_DATA = -9999.0  # Java Maxent's
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_MEASUREMENT = re.compile(r"[<>~≈(]? ?[+-]?(\d+[.,]\d+ ?[^\d]{0,6}|\d+( [^\d]{1,5}|%|°C?|\)|-))")


@dataclass(frozen=True, eq=False)
class Points:
    """Every row of the input, in order. Unusable ones stay, with their reason."""

    name: str
    table: pd.DataFrame  # the input's columns, with a RangeIndex
    x: Array  # (n,) float64 easting or longitude; NaN where a row has no usable coordinates
    y: Array
    crs: str | None  # None where neither the source nor the column names say
    reason: Array  # (n,) object: "" for a usable row, else its `Reason`
    lines: Array | None = None  # (n,) each row's line in its file
    decimal: str = ""  # the table's decimal mark, where it shows one
    obscured_m: Array | None = None  # (n,) how far each row's source moved it to hide the place; 0 for most
    keep_doubtful: bool = False

    @cached_property
    def species(self) -> Species:
        return species_in(self.table)

    def take(self, rows: Array) -> Points:
        """The rows with these numbers."""
        arrays: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True), **arrays)

    def where(self, row: int) -> str:
        """A row as the user would look it up."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, keys: Iterable[str]) -> str | None:
        """The column with the first of these names, given in lower case without punctuation, that is not empty."""
        names = {name_key(name): name for name in reversed(self.table.columns)}
        return next((names[key] for key in keys if key in names and self.table[names[key]].notna().any()), None)

    def column(self, name: str) -> pd.Series:
        """The column that the user means, whatever its case and padding; else an SdmError that lists them."""
        for spelling in (str, lambda text: tidy(text).casefold()):
            found = [c for c in self.table if spelling(c) in (spelling(name), spelling(f"{name} (2)"))]
            if len(found) == 1:
                return self.table[found[0]]
            if found:
                raise SdmError(f"{self.name} has more than one column called “{name}”. Rename or remove one.")
        raise SdmError(f"{self.name} has no column “{name}”. Its columns are: {_listed(self.table.columns)}.")

    def values(self, name: str, *, categorical: bool = False) -> Array:
        """A predictor column: float64 with NaN where it holds numbers, object with None where it holds text.

        A mixture is refused, unless the user has declared the column `categorical`.
        """
        column, usable = self.column(name), self.reason == ""
        numbers = parse_numbers(column, self.decimal)
        words = numbers.unread & usable
        if not words.any() and (np.isfinite(numbers.values).any() or not numbers.unread.any()):
            return np.where((numbers.values == NO_DATA) | ~(np.abs(numbers.values) < 3e38), np.nan, numbers.values)
        codes, texts = distinct_texts(column)
        labels = [None if text.lower() in MISSING or text == "-9999" else text for text in map(tidy, texts)]
        if not categorical:
            measures = np.array([_MEASUREMENT.fullmatch(label or "") is not None for label in labels])[codes]
            counted = (np.isfinite(numbers.values) & (numbers.values != NO_DATA)) | numbers.ambiguous | measures
            if words.any() and 2 * (counted & usable).sum() >= (words & ~counted).sum():
                remedy = "Correct or empty that cell, or list the column in CATEGORICAL if it holds classes."
                raise SdmError(self.not_a_number(column, numbers, words, remedy))
            self._check_spelling(name, [labels[code] for code in np.unique(codes[usable])])
        return np.array(labels, object)[codes]

    def not_a_number(self, column: pd.Series, numbers: Numbers, rows: Array, remedy: str) -> str:
        """A message about the first of these rows."""
        row = int(rows.argmax())
        start = f"{self.name}, {self.where(row)}: “{str(column.iloc[row])[:60]}” in column “{column.name}”"
        if numbers.ambiguous[row]:
            return f"{start} could have a decimal mark or a thousands separator. Save numbers in the form 1234.5."
        return f"{start} is not a number. {remedy}"

    def _check_spelling(self, name: str, labels: list[str | None]) -> None:
        seen: dict[str, str] = {}
        for label in filter(None, labels):
            if (other := seen.setdefault(label.casefold().rstrip("."), label)) != label:
                raise SdmError(
                    f"{self.name}: column “{name}” has both “{other}” and “{label}”. "
                    "Spell them alike, or list the column in CATEGORICAL if they are different classes."
                )


def read_points(
    source: PointSource,
    feedback: Feedback,
    *,
    located: bool = True,
    role: Role = "presence",
    any_basis: bool = False,
    check_places: bool = False,
) -> Points:
    """Read a table or layer of points, and give each unusable row its reason.

    With `located=False` (samples with data) coordinates are optional. The role "presence" drops rows marked absent,
    "absence" drops those marked present, and "background" neither. All three drop the rows that their source flags,
    though not fossils and living specimens with `any_basis`. They also drop rows whose place looks wrong,
    with `check_places` or where the table names countries. The role "site" keeps every row that has a place.
    """
    points = _read_rows(source, feedback)
    if source.x is not None and source.y is not None:
        points = replace(points, x=np.array(source.x, np.float64), y=np.array(source.y, np.float64))
        if _placed_by_columns(points):
            points = _in_one_crs(points, feedback, located)
        points = _check_coordinates(points, feedback, degrees=is_geographic(points.crs), located=located)
    else:
        points = _read_coordinates(points, source, feedback, located)
        points = replace(points, table=with_numbers(points.table, points.decimal, feedback))
    feedback.check()
    if role == "site":
        return points
    surveyed = role == "background" or _drop_marked(points, source, role, located, feedback)
    if not source.keep_doubtful:
        if role == "presence" and not surveyed:  # an absence cannot be planted
            _ask_if_planted(points, source.used_fields)
        _drop_flagged(points, known.FLAGS if any_basis else known.BASIS_FLAGS + known.FLAGS, feedback)
        if check_places or country_columns(points.table):
            _drop_misplaced(points, feedback)
    exact = is_named(source.x_field, known.TRUE_COORDINATES_NAME)
    obscured_m = None if exact else obscuring(points.table, points.name, points.decimal, feedback)
    return replace(points, obscured_m=obscured_m, keep_doubtful=source.keep_doubtful)


def species_names(points: Points) -> list[str]:
    """The distinct spellings of species in the usable rows."""
    return points.species.names(points.reason == "")


def pooled_name(points: Points, feedback: Feedback) -> str:
    """What to call points that are taken as one species, with a warning if they name several."""
    names = species_names(points)
    if len(names) > 1:
        listed = first_few(names, 20)
        feedback.warn(f"The occurrences have {len(names):,} species names, which were pooled as one species: {listed}.")
    species = set(map(binomial, names))
    return names[0] if len(names) == 1 else species.pop() if len(species) == 1 else points.name


def where_found(points: Points, source: PointSource, role: Role, located: bool) -> Marks | None:
    """Whether the species was found at each row, by PRESENCE_FIELD or else by the table; None if neither says."""
    field = tidy(source.presence_field or "")
    if field.lower() == "none" and role != "background":  # beside surveys, it may be meant for the records
        return None
    if field.lower() in ("", "none"):
        return found_marks(points.table, points.species, source, not located, role)
    names, _, present = (field, "", "") if points.find([name_key(field)]) else field.partition("=")
    columns = [names] if points.find([name_key(names)]) else names.split(",")
    return given_marks([points.column(column.strip()) for column in columns], present.strip(), points.name)


def _read_rows(source: PointSource, feedback: Feedback) -> Points:
    """Read the table. The coordinates are still NaN."""
    fields = {name_key(field) for field in (source.x_field, source.y_field) if field}

    def is_header(cells: list[str]) -> bool:
        return fields <= set(map(name_key, cells)) if fields else names_coordinates(cells)

    if source.table is None:
        table = read_table(str(source.path), source.name, is_header, feedback)
        lines = table.index.to_numpy()
        table.index = pd.RangeIndex(len(table))
    else:
        table, lines = source.table.reset_index(drop=True).rename(columns=str), None
    if not (count := len(table) if source.x is None else len(source.x)):
        raise SdmError(f"{source.name} has no rows. Check its filter and selection.")
    if table.columns.empty:
        table = pd.DataFrame(index=pd.RangeIndex(count))
    reason = np.empty(count, object)
    reason[:] = ""  # many times quicker than np.full
    first = next((cell for cell in table.iloc[-1] if not pd.isna(cell)), None)
    if source.x is None and _TOTAL.fullmatch(tidy(first)) and not (table.iloc[:-1][-50:] == first).any(axis=None):
        reason[-1] = Reason.TOTALS
    nowhere = np.full(count, np.nan)
    return Points(source.name, table, nowhere, nowhere.copy(), source.crs, reason, lines, decimal_mark(table))


def _read_coordinates(points: Points, source: PointSource, feedback: Feedback, located: bool) -> Points:
    """Fill in x and y from the table's coordinate columns."""
    x_field, y_field = (str(points.column(f).name) if f else None for f in (source.x_field, source.y_field))
    pair = find_pair(points.table, points.name, x_field, y_field)
    if pair is None:
        if located or x_field or y_field:
            raise SdmError(
                f"{points.name} has no columns with the usual names for coordinates, such as longitude and latitude "
                f"or x and y. Its columns are: {_listed(points.table.columns)}. Set X_FIELD and Y_FIELD, or add a "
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
    points = _in_one_crs(replace(points, x=x.values, y=y.values), feedback, located)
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
    missing = ~(np.isfinite(x) & np.isfinite(y)) | ((x == NO_DATA) & (y == NO_DATA)) | (points.reason != "")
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
        x[rows] = y[rows] = np.nan
        if located:
            points.reason[rows & (points.reason == "")] = why
    return replace(points, crs=crs)


def _placed_by_columns(points: Points) -> bool:
    """Whether a layer's points are just its coordinate columns, as when QGIS gives a whole text file one CRS."""
    xy = np.column_stack([points.x, points.y])
    for pair in coordinate_pairs(points.table):
        written = np.column_stack([parse_numbers(points.table[name], points.decimal).values for name in pair])
        if np.allclose(written, xy, rtol=1e-9, equal_nan=True):
            return True
    return False


def _in_one_crs(points: Points, feedback: Feedback, located: bool) -> Points:
    xy, crs, unstated = by_row(points.table, points.name, np.column_stack([points.x, points.y]), points.crs, feedback)
    if located:
        points.reason[unstated & (points.x != NO_DATA)] = Reason.NO_CRS
    return replace(points, x=xy[:, 0].copy(), y=xy[:, 1].copy(), crs=crs)


def _drop_marked(points: Points, source: PointSource, role: Role, located: bool, feedback: Feedback) -> bool:
    """Returns whether the table says where the species was found."""
    field = source.presence_field or ""
    if role == "absence" and plain(field) != "none" and not points.find(map(name_key, re.split("[,=]", field))):
        source = replace(source, presence_field=None)  # it describes the occurrences, and absences need not have it
    marks = where_found(points, source, role, located)
    if marks and (rows := marks.found == (role == "absence")).any():
        feedback.note(
            f"{points.name}: column “{marks.column}” was taken to say which rows are presences and which absences."
        )
        recorded = name_key(marks.column) == "occurrencestatus"
        absent = Reason.RECORDED_ABSENT if recorded else Reason.MARKED_ABSENT
        present = Reason.RECORDED_PRESENT if recorded else Reason.MARKED_PRESENT
        points.reason[rows] = present if role == "absence" else absent
    if marks and role == "presence" and "=" in field:
        points.reason[np.isnan(marks.found) & (points.reason == "")] = Reason.NO_RESULT
    return marks is not None


def _ask_if_planted(points: Points, used: tuple[str, ...]) -> None:
    for _, column, rows in flagged(points.table, [known.CULTIVATED]):
        if name_key(column) not in map(name_key, used) and (count := (points.reason[rows] == "").sum()):
            raise SdmError(
                f"{points.name}: column “{column}” may say that {count:,} records were planted, or may describe the "
                "land. To leave them out, rename it “captive_cultivated”; to keep them, set KEEP_DOUBTFUL."
            )


def _drop_flagged(points: Points, flags: tuple[known.Flag, ...], feedback: Feedback) -> None:
    flags += known.RANGE_FLAGS if has_iucn_codes(points.table) else ()
    kept = points.reason == ""
    usable, found = kept.sum(), []
    for flag, column, rows in flagged(points.table, flags):
        feedback.check()
        if (rows := rows & kept).any():
            points.reason[rows], kept[rows] = flag.reason, False
            found.append(f"{flag.reason}, in column “{column}”: {rows.sum():,}")
    if not found:
        return
    listed = f"({'; '.join(found)}). Set KEEP_DOUBTFUL to keep them."
    if not kept.any():
        raise SdmError(f"{points.name}: no record is left, as the source flags them all {listed}")
    say = feedback.warn if 2 * kept.sum() < usable else feedback.note
    say(f"{points.name}: rows that their source flags were left out {listed}")


def _drop_misplaced(points: Points, feedback: Feedback) -> None:
    if points.crs is None and not fits_degrees(points.x, points.y):
        feedback.note(f"{points.name}: the places were not checked for errors, as their CRS is not known.")
        return
    xy, dropped = np.column_stack([points.x, points.y]), []
    xy[points.reason != ""] = np.nan
    for rows, why in misplaced(points.name, points.table, xy, points.crs or WGS84, feedback):
        points.reason[rows] = why
        dropped += rows.tolist()
    if dropped:
        feedback.warn(
            f"{points.name}: records were left out because their place looks wrong ({len(dropped):,}). The first is "
            f"{points.where(min(dropped))}: {points.reason[min(dropped)]}. Correct them, or set KEEP_DOUBTFUL."
        )


def _listed(names: Iterable[str]) -> str:
    return first_few([name[:40] for name in names], 60)
