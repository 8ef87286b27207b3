"""Limits on the records to keep, read from Darwin Core's columns or their older names."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..tables.coordinates import name_key
from ..tables.numerals import distinct_texts, parse_numbers
from ..tables.points import Points

_UNCERTAINTY = (
    *("coordinateuncertaintyinmeters", "coordinateuncertaintyinmetres", "coorduncertaintym", "coordinateuncertaintym"),
    *("coordinateuncertainty", "uncertaintym", "uncertainty", "publicpositionalaccuracy", "positionalaccuracy"),
)
DATE_COLUMNS = ("year", "eventdate", "earliestdatecollected", "datecollected", "observedon", "observationdate", "date")
_YEAR = re.compile(r"(?<!\d)(1[5-9]\d\d|20\d\d)(?:[01]\d[0-3]\d)?(?!\d)")
_BASES = {  # the first that is part of a record's basis
    "fossil": "fossil",
    "living": "living",
    "germplasm": "living",
    "machine": "machine",
    "observation": "observation",
    "specimen": "specimen",
    "sample": "sample",
    "citation": "literature",
    "literature": "literature",
}


@dataclass(frozen=True)
class Limits:
    uncertainty_m: float | None = None
    first_year: int | None = None
    last_year: int | None = None
    excluded_bases: tuple[str, ...] = ("fossil",)
    keep_unknown: bool = True  # records that do not state what a limit asks about


def apply_limits(points: Points, limits: Limits, feedback: Feedback) -> Array:
    """Each row's reason for being left out, or "". A row has the first reason that applies."""
    reason = points.reason.copy()
    kept = reason == ""

    def drop(rows: Array, why: str) -> None:
        feedback.check()
        reason[rows & kept] = why
        kept[rows] = False

    def unknown(rows: Array, what: str) -> None:
        if not limits.keep_unknown:
            drop(rows, f"no {what}")
        elif count := (rows & kept).sum():
            feedback.warn(f"{points.name}: {count:,} records state no {what} and were kept. KEEP_UNKNOWN decides this.")

    excluded = {text: _basis(text) for text in limits.excluded_bases if text.lower() != "none"}
    for text, basis in excluded.items():
        if basis == "unknown" and text.lower() not in ("unknown", "occurrence"):
            kinds = ", ".join(dict.fromkeys(_BASES.values()))
            raise SdmError(f"EXCLUDE_BASIS has “{text}”, but takes: {kinds}, unknown, or none.")
    if column := points.find(["basisofrecord"]):
        bases = by_text(points, column, _basis)
        for basis in excluded.values():
            drop(bases == basis, f"basis of record: {basis}")
        if count := ((bases == "living") & kept).sum():
            feedback.warn(
                f"{points.name}: {count:,} living specimens were kept, which may be in zoos or gardens. "
                "EXCLUDE_BASIS can leave them out."
            )
    elif set(excluded.values()) - set(Limits.excluded_bases):
        raise _no_column(points, "basisOfRecord", "EXCLUDE_BASIS")

    if limits.first_year is not None or limits.last_year is not None:
        first, last = limits.first_year or -np.inf, limits.last_year or np.inf
        if first > last:
            raise SdmError(f"MIN_YEAR ({first}) is after MAX_YEAR ({last}). Exchange them.")
        earliest, latest, unread = _years(points, kept, feedback)
        drop(unread, "unreadable date")
        drop(earliest < first, f"before {first}")
        drop(latest > last, f"after {last}")
        unknown(np.isnan(earliest), "year")

    if limits.uncertainty_m is not None:
        if not (names := _columns_named(points, _UNCERTAINTY)):
            raise _no_column(points, "coordinateUncertaintyInMeters", "MAX_UNCERTAINTY_M")
        name = names[0]
        metres = parse_numbers(points.table[name], points.decimal)
        if (unread := metres.unread & kept).any():
            feedback.warn(points.not_a_number(points.table[name], metres, unread, "Give it in metres, with no unit."))
        drop(unread, "unreadable uncertainty")
        drop(metres.values > limits.uncertainty_m, f"uncertainty over {limits.uncertainty_m:,.10g} m")
        unknown(~(metres.values >= 0), "coordinate uncertainty")
    return reason


def _columns_named(points: Points, keys: tuple[str, ...]) -> list[str]:
    """The columns with these names, in this order but with empty ones last."""
    names = [name for key in keys for name in points.table if name_key(name) == key]
    return sorted(names, key=lambda name: points.table[name].isna().all())


def _no_column(points: Points, usual: str, parameter: str) -> SdmError:
    return SdmError(f"{points.name} has no column such as “{usual}” to apply {parameter} to. Add it, or clear that.")


def by_text(points: Points, column: str, read: Callable[[str], object]) -> Array:
    """`read` applied to each cell of a column, but called only once for each distinct text."""
    codes, texts = distinct_texts(points.table[column])
    return np.array([read(text) for text in texts])[codes]


def _basis(text: str) -> str:
    return next((basis for part, basis in _BASES.items() if part in text.lower()), "unknown")


def _years(points: Points, usable: Array, feedback: Feedback) -> tuple[Array, Array, Array]:
    """The first and last year of each record, from the first column that states them, and the unreadable rows."""
    if not (columns := _columns_named(points, DATE_COLUMNS)):
        raise _no_column(points, "year", "MIN_YEAR or MAX_YEAR")
    spans = np.full((len(usable), 2), np.nan)
    for column in columns:
        if (wanted := np.isnan(spans[:, 0]) & usable).any():
            spans[wanted] = by_text(points, column, year_span)[wanted]
            if len(unread := np.flatnonzero(wanted & np.isinf(spans[:, 0]))):
                feedback.warn(
                    f"{points.name}, {points.where(unread[0])}: “{points.table[column].iloc[unread[0]]}” in column "
                    f"“{column}” has no four-digit year. Write dates in the form 2001-02-03."
                )
    return spans[:, 0], spans[:, 1], np.isinf(spans[:, 0])


def year_span(text: str) -> tuple[float, float]:
    """NaN where no date is given, and infinite where one is given without its century."""
    if years := [float(year) for year in _YEAR.findall(text)]:
        return min(years), max(years)
    stated = re.search(r"[1-9]", text)
    return (np.inf, np.inf) if stated else (np.nan, np.nan)
