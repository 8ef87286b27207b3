"""The rows that their source flags as not wild, not exact or not valid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from ..core.arrays import Array
from .columns import by_text, columns_named, plain
from .numerals import parse_numbers
from .vocabulary import OBSCURED, UNCERTAINTY_COLUMNS, USUAL_OBSCURING_M, Flag

_DISTANCE = re.compile(r"(\d[\d,]*(?:\.\d+)?) ?(km|kilomet|m\b|met|degree|°)")
_METRES = {"k": 1000, "m": 1, "d": 111_000, "°": 111_000}  # by the unit's first letter


def flagged(table: pd.DataFrame, flags: Iterable[Flag]) -> Iterator[tuple[Flag, str, Array]]:
    """Each flag that some rows have, with its column and those rows."""
    for flag in flags:
        names = columns_named(table, flag.columns, cut=True)
        if not names or (flag.beside and not columns_named(table, flag.beside, cut=True)):
            continue
        if not columns_named(table, flag.unless):
            for name in names:
                if (rows := by_text(table[name], _matcher(flag.cells))).any():
                    yield flag, name, rows


def _matcher(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern, re.IGNORECASE)
    return lambda text: compiled.fullmatch(plain(text)) is not None


def obscuring(table: pd.DataFrame, decimal: str) -> Array | None:
    """The metres by which each row's source moved it to hide the place; 0 for most. None if it moved none."""
    metres = np.zeros(len(table))
    for flag, name, rows in flagged(table, OBSCURED):
        stated = np.full(len(table), np.nan)
        for column in columns_named(table, UNCERTAINTY_COLUMNS):
            stated = np.where(stated > 0, stated, parse_numbers(table[column], decimal).values)
        rows = rows & (metres == 0)
        if flag.uncertainty:
            rows &= (stated >= flag.uncertainty[0]) & (stated <= flag.uncertainty[1])
        far = flag.metres or by_text(table[name][rows], _distance)
        metres[rows] = np.where(far > 0, far, np.where(stated[rows] > 0, stated[rows], USUAL_OBSCURING_M))
    return metres if metres.any() else None


def _distance(text: str) -> float:
    """The metres in a remark such as "Generalised to 10km", or 0."""
    found = _DISTANCE.search(text.lower())
    if found is None:
        return 0.0
    number = re.sub(r",(?=\d{3})", "", found[1]).replace(",", ".")
    return float(number) * _METRES[found[2][0]] if number.count(".") < 2 else 0.0
