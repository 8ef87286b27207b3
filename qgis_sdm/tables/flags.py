"""The rows that their source flags as not wild, not exact or not valid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.feedback import Feedback
from . import vocabulary as known
from .columns import by_text, columns_named, plain
from .numerals import parse_numbers
from .vocabulary import Flag

_METRES = {"km": 1000, "m": 1, "degree": 111_000}


def flagged(table: pd.DataFrame, flags: Iterable[Flag]) -> Iterator[tuple[Flag, str, Array]]:
    """Return each flag that some rows have, with its column and those rows."""
    for flag in flags:
        names = columns_named(table, flag.columns, cut=True)
        if not names or (flag.beside and not columns_named(table, flag.beside, cut=True)):
            continue
        if not columns_named(table, flag.unless):
            for name in names:
                if (rows := by_text(table[name], _matcher(flag.cells))).any():
                    yield flag, name, rows


def has_iucn_codes(table: pd.DataFrame) -> bool:
    """Return whether the column `presence` holds IUCN's codes. They have no 0, which a survey's results have."""
    return any(flagged(table, known.IUCN_SIGNS)) and not any(flagged(table, known.RANGE_FLAGS[:1]))


def not_native(table: pd.DataFrame) -> Array:
    """Return each row's `Reason` if a standard marks it as introduced, vagrant or extinct there; empty for the rest."""
    return first_flags(table, known.INTRODUCED_FLAGS + (known.RANGE_FLAGS if has_iucn_codes(table) else ()))


def first_flags(table: pd.DataFrame, flags: Iterable[Flag]) -> Array:
    """Return for each row the `Reason` of the first of these flags that it has, or ""."""
    reason = np.full(len(table), "", object)
    for flag, _, rows in flagged(table, flags):
        reason[rows & (reason == "")] = flag.reason
    return reason


def _matcher(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern, re.IGNORECASE)
    return lambda text: compiled.fullmatch(plain(text)) is not None


def obscuring(table: pd.DataFrame, table_name: str, decimal: str, feedback: Feedback) -> Array | None:
    """Return the metres by which each row's source moved it to hide the place; 0 for most. None if it moved none."""
    metres = np.zeros(len(table))
    for flag, name, rows in flagged(table, known.OBSCURED):
        stated = np.full(len(table), np.nan)
        for column in columns_named(table, known.UNCERTAINTY_COLUMNS):
            stated = np.where(stated > 0, stated, parse_numbers(table[column], decimal).values)
        rows = rows & (metres == 0)
        if flag.uncertainty:
            rows &= (stated >= flag.uncertainty[0]) & (stated <= flag.uncertainty[1])
        far = flag.metres or by_text(table[name][rows], _distance)
        metres[rows] = np.where(far > 0, far, np.where(stated[rows] > 0, stated[rows], known.USUAL_OBSCURING_M))
    for _, name, rows in flagged(table, [known.REMARK]):
        if (rows := rows & (metres == 0)).any():
            feedback.warn(
                f"{table_name}: {rows.sum():,} rows have a remark in column “{name}”, such as "
                f"“{str(table[name][rows].iloc[0])[:80]}”. Their places were taken as they stand."
            )
    return metres if metres.any() else None


def _distance(text: str) -> float:
    """Return the metres in a remark such as "Generalised to 10km", or 0."""
    found = re.search(known.GENERALISED, plain(text))
    if found is None:
        return 0.0
    number = re.sub(r",(?=\d{3})", "", found[1]).replace(",", ".")
    return float(number) * _METRES[found[2]] if number.count(".") < 2 else 0.0
