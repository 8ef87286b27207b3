"""The years of records, from whichever columns hold them."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ..core.arrays import Array
from . import vocabulary as known
from .columns import by_text, columns_named, is_named, some_cells
from .numerals import MISSING

_YEAR = re.compile(r"(?<!\d)(1[5-9]\d\d|20\d\d)(?:[01]\d[0-3]\d)?(?!\d)")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[a-z]{3,9})\3\d{4})([ t].*)?")
_SERIAL = re.compile(r"([1-5]\d{4})([.,]\d+)?")  # a spreadsheet's count of days, from 1927 to 2064
_DAY_ZERO = date(1899, 12, 30)


def date_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that date the records, the best first. Failing the usual names, those that look the part."""
    usual = columns_named(table, known.DATE_COLUMNS)
    if any(set(some_cells(table[name])) - MISSING for name in usual):
        return [name for name in usual if table[name].notna().any()]
    ends = columns_named(table, known.END_DATE_COLUMNS)
    others = [name for name in table if not is_named(name, known.OTHER_DATE_NAME) and name not in ends]
    named = [name for name in others if is_named(name, known.DATE_NAME)]
    named = [name for name in named if _mostly(table[name], _YEAR.search) or _mostly(table[name], _SERIAL.fullmatch)]
    dated = named or [name for name in others if _mostly(table[name], _DATE.fullmatch)]
    return dated + usual or ends


def _mostly(column: pd.Series, test: Callable[[str], object]) -> bool:
    cells = set(some_cells(column)) - MISSING
    return 2 * sum(test(cell) is not None for cell in cells) > len(cells)


def year_spans(column: pd.Series) -> Array:
    """Return each row's first and last year. NaN where no date is given, and infinite where one lacks its century."""
    serials = _mostly(column, _SERIAL.fullmatch)  # among years, a number such as 20011 is a slip
    return by_text(column, lambda text: _year_span(text, serials))


def _year_span(text: str, serials: bool) -> tuple[float, float]:
    if serials and (days := _SERIAL.fullmatch(text.strip())):
        text = str(_DAY_ZERO + timedelta(int(days[1])))
    if years := [float(year) for year in _YEAR.findall(text)]:
        return min(years), max(years)
    stated = re.search(r"[1-9]", text)
    return (np.inf, np.inf) if stated else (np.nan, np.nan)
