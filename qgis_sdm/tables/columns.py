"""Finding a table's columns by their usual names, and reading each distinct cell once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ..core.arrays import Array
from .coordinates import name_key
from .numerals import SAMPLE_ROWS, distinct_texts, tidy

_SHAPEFILE_NAME = 10  # characters, at which it cuts a column's name


def column_key(name: object) -> str:
    """Return a column's name as the vocabulary spells it: "dwc:eventDate" is "eventdate"."""
    return name_key(name).removeprefix("dwc").removesuffix("processed")


def is_named(name: object, pattern: str) -> bool:
    """Return whether a column's name, as the vocabulary spells it, matches a pattern in full."""
    return re.fullmatch(pattern, column_key(name)) is not None


def columns_named(table: pd.DataFrame, keys: Iterable[str], cut: bool = False) -> list[str]:
    """Return the columns with these names, in this order.

    With `cut`, also those that a shapefile may have cut from them.
    """
    own = {str(name): column_key(name) for name in table}
    shortened = {name for name, key in own.items() if cut and len(name) == _SHAPEFILE_NAME and len(key) > 7}
    found = (
        name for key in keys for name in own if own[name] == key or (name in shortened and key.startswith(own[name]))
    )
    return list(dict.fromkeys(found))


def filled_columns(table: pd.DataFrame, keys: Iterable[str]) -> list[str]:
    """Return the columns with these names that have any value."""
    return [name for name in columns_named(table, keys) if table[name].notna().any()]


def by_text(column: pd.Series, read: Callable[[str], object]) -> Array:
    """Return `read` of each cell's text, calling it only once for each distinct text."""
    codes, texts = distinct_texts(column)
    return np.array([read(text) for text in texts])[codes]


def plain(text: object) -> str:
    """Return a cell in lower case. A code is the same whether it was read as 4 or as 4.0."""
    return tidy(text).lower().removesuffix(".0")


def some_cells(column: pd.Series, spelling: Callable[[object], str] = plain) -> list[str]:
    """Return the distinct texts of rows from all through the column: a quick look at what kind it is."""
    return [spelling(cell) for cell in column.iloc[:: 1 + len(column) // SAMPLE_ROWS].dropna().unique()]
