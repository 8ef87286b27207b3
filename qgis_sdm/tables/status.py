"""Which rows of a table are presences and which absences, in the ways that surveys and databases say so."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..core.arrays import Array
from .coordinates import name_key
from .numerals import MISSING, distinct_texts, tidy

# A shapefile cuts occurrenceStatus to "occurren_1". Samples with data have only the species column to say it in.
_WORD_COLUMN = re.compile(r"occurren\d+|(presence|detection|record)?status|species")
_FLAG_COLUMN = re.compile(
    r"occurrencestatus|occ|occurrence|pa|pb|prab|pres(en(ce|t))?(abs?(en(ce|t))?)?|(species)?(observed|detected)"
    r"|detection"
)
_COUNT_COLUMNS = ("individualcount", "observationcount", "organismquantity")
_VAGUE_COUNT_COLUMNS = ("count", "abundance", "individuals")
_WORDS = dict.fromkeys(["absent", "absence", "notdetected", "notobserved"], "absent") | dict.fromkeys(
    ["present", "presence", "detected", "observed"], "present"
)
_FLAGS = dict.fromkeys(["false", "f", "no", "n", "a"], "absent") | dict.fromkeys(
    ["true", "t", "yes", "y", "p", "x"], "present"
)
_COUNT = re.compile(r"\d+([.,]\d+)?")


def marked(table: pd.DataFrame, status: str, with_data: bool) -> Iterator[tuple[str, Array]]:
    """Each column that calls some rows "absent" or "present", and those rows.

    Counts decide only where no column states it, as museums write 0 for "not counted". In samples `with_data`, an
    abundance may be a predictor. Anywhere, Pb may be lead and PA a protected share, unless it holds only flags.
    """
    stated, counted = {}, {}
    for name, column in table.items():
        key = name_key(name).removeprefix("dwc")
        if (flags := _FLAG_COLUMN.fullmatch(key)) or _WORD_COLUMN.fullmatch(key):
            stated[name] = _statuses(column, bool(flags), counts=key not in ("pa", "pb"))
        elif key in _COUNT_COLUMNS or (key in _VAGUE_COUNT_COLUMNS and not with_data):
            counted[name] = _statuses(column, flags=True, counts=True)
    deciding = stated if any((each != "").any() for _, each in stated.values()) else counted
    for name, (codes, statuses) in deciding.items():
        if status in statuses:
            yield name, (statuses == status)[codes]


def _statuses(column: pd.Series, flags: bool, counts: bool) -> tuple[Array, Array]:
    """Each row's position among the column's distinct texts, and what each text says: "absent", "present" or ""."""
    codes, texts = distinct_texts(column)
    texts = [tidy(text).lower() for text in texts]
    statuses = [_WORDS.get(name_key(text.rpartition("/")[2]), "") for text in texts]
    if flags:
        # Flags and counts are trusted only in a column that has both presences and absences, and little else.
        read = [word or _flag(text, counts) for word, text in zip(statuses, texts, strict=True)]
        unread = np.array([not flag and text not in MISSING for flag, text in zip(read, texts, strict=True)])
        if {"absent", "present"} <= set(read) and unread[codes].mean() <= 0.2 * counts:
            statuses = read
    return codes, np.array(statuses)


def _flag(text: str, counts: bool) -> str:
    if _COUNT.fullmatch(text) if counts else text.removesuffix(".0") in ("0", "1"):
        return "present" if text.strip("0.,") else "absent"
    return _FLAGS.get(text, "")
