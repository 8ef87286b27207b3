"""Numbers as people write them: decimal commas, grouped thousands, typographic signs, words for "missing"."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.feedback import Feedback

MISSING = frozenset(["", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "<null>", "\\n", "nodata", "-", ".", "?"])
SAMPLE_ROWS = 200  # enough to see that a column is text without going through all of it
SEMICOLONS = "semicolons"  # in a table's `attrs`: whether they separated its cells

_DASHES = str.maketrans(dict.fromkeys("−‐‑‒–—", "-"))
_NOT_PLAIN = re.compile(r"[^0-9.eE+\- \n]")
_UNGROUPED = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is about one, or over a thousand
_OTHER_MARK = {".": ",", ",": "."}
_CODE = re.compile(r"\n(0\d|\+|\d{16,}\n|\d+[eE]\d)")  # identifiers, such as 007, +44 or 12E3
_CODE_COLUMN = re.compile(r"catalog|(record|field|accession|collector).?n", re.IGNORECASE)


class Numbers(NamedTuple):
    """A column read as (n,) numbers, with the cells that could not be."""

    values: Array  # float64; NaN where missing or unread
    unread: Array  # bool: neither a number nor a word for "missing"
    ambiguous: Array  # bool: those of the unread that could be either of two numbers


def tidy(value: object) -> str:
    """Return one spelling for text that looks the same: composed accents, plain dashes, single spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).translate(_DASHES).split())


def distinct_texts(column: pd.Series) -> tuple[Array, list[str]]:
    """Return each row's code, and the text of each code. Empty cells have the last text, which is ""."""
    codes, distinct = pd.factorize(column.to_numpy(object))
    return codes, [*map(str, distinct), ""]


def parse_numbers(column: pd.Series, decimal: str = "") -> Numbers:
    """Return a column as numbers. `decimal` is the decimal mark of the rest of the table, if that is known."""
    if pd.api.types.is_numeric_dtype(column):
        none = np.zeros(len(column), bool)
        return Numbers(column.to_numpy(np.float64, copy=True, na_value=np.nan), none, none)
    codes, texts = distinct_texts(column)
    return Numbers(*(part[codes] for part in parse_texts(texts, decimal)))


def plain_numbers(texts: list[str]) -> Array | None:
    """Return texts such as -1.5e3 as numbers, with NaN for empty ones and NA. None if any is written another way."""
    cells = np.array(texts, object)
    present = ~pd.Series(cells, dtype=object).isin(["", "NA"]).to_numpy()
    if not _NOT_PLAIN.search("\n".join(cells[present])):
        with suppress(ValueError):
            values = np.full(len(cells), np.nan)
            values[present] = cells[present].astype(np.float64)
            return values
    return None


def is_whole(values: Array) -> bool:
    """Return whether all the values are integers that a float holds exactly."""
    return bool((np.abs(values) < 2**53).all() and (values == np.rint(values)).all())


def decimal_mark(table: pd.DataFrame) -> str:
    """Return the decimal mark on which the table's first rows agree; empty if they show none, or both."""
    marks, doubtful = set[str](), set[str]()
    for _, column in table.head(SAMPLE_ROWS).items():
        cells = column.to_numpy()
        if cells.dtype.kind == "f" and (cells > np.floor(cells)).any():
            marks.add(".")
        for text in [cell for cell in cells if isinstance(cell, str) and not cell.isdigit()][:20]:
            (doubtful if _AMBIGUOUS.fullmatch(text) else marks).add(_parse_one(text)[1])
    marks.discard("")
    if not marks and doubtful == {","} and table.attrs.get(SEMICOLONS):
        return ","  # spreadsheets use semicolons where the comma is the decimal mark
    return marks.pop() if len(marks) == 1 else ""


def with_numbers(table: pd.DataFrame, decimal: str, feedback: Feedback) -> pd.DataFrame:
    """Return the table with its columns of nothing but numbers as numbers. Codes such as 00745416 stay text."""
    columns = {name: table[name] for name in table}
    for name, column in columns.items():
        feedback.check()
        if not pd.api.types.is_string_dtype(column.dtype) or _CODE_COLUMN.search(name):
            continue
        first = (tidy(cell) for cell in column.to_numpy()[:5] if isinstance(cell, str))
        if any(np.isnan(_parse_one(text)[0]) and text.lower() not in MISSING for text in first):
            continue
        codes, texts = distinct_texts(column)
        if len(texts) == 1 or _CODE.search("\n".join(["", *texts])):
            continue
        found = parse_texts(texts, decimal)
        if not found.unread.any() and not np.isnan(found.values).all():
            values = found.values[codes]
            columns[name] = pd.Series(values.astype(np.int64) if is_whole(values) else values, index=table.index)
    return pd.DataFrame(columns, index=table.index, copy=False)


def parse_texts(texts: list[str], decimal: str) -> Numbers:
    """Read a column's distinct texts. The unambiguous ones decide whether 1,234 has decimals or thousands."""
    none = np.zeros(len(texts), bool)
    if decimal != "," and (plain := plain_numbers(texts)) is not None:
        return Numbers(plain, none, none)
    texts = [tidy(text) for text in texts]
    either = {i: match[1] for i, text in enumerate(texts) if (match := _AMBIGUOUS.fullmatch(text))}
    readings = [_parse_one(text) for text in texts]
    values = np.array([value for value, _, _ in readings])
    shown = {(mark, group) for i, (_, mark, group) in enumerate(readings) if i not in either}
    marks = {mark for mark, _ in shown if mark} or {decimal or "."}
    groups = {group for _, group in shown}
    if either and shown <= {("", "")} and np.nanmax(np.abs(values)) > 10 * np.abs(values[list(either)]).max():
        marks &= {"."}  # 4,931 beside 850 looks like thousands, whatever other columns do
    ambiguous = none.copy()
    for i, mark in either.items():
        if mark in groups and mark not in marks:
            values[i] = float(texts[i].replace(mark, ""))
        elif marks != {mark}:
            values[i], ambiguous[i] = np.nan, True
    return Numbers(values, np.isnan(values) & np.array([text.lower() not in MISSING for text in texts]), ambiguous)


def _parse_one(text: str) -> tuple[float, str, str]:
    """Return the number (NaN if it is none), the decimal mark that it implies, and the mark between its thousands."""
    if _UNGROUPED.fullmatch(text):
        return float(text.replace(",", ".")), "," if "," in text else "." if "." in text else "", ""
    if match := _GROUPED.fullmatch(text):
        group = match["group"]
        value, mark, _ = _parse_one(text.replace(group, ""))
        return value, _OTHER_MARK.get(group, mark), group
    return np.nan, "", ""
