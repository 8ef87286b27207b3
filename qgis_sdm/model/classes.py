"""Categorical predictors: from codes or text to positions among a variable's levels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np

from ..core.arrays import Array, first_of_each
from ..core.errors import SdmError
from ..core.samples import UNSEEN, Variable

MAX_CLASSES = 1000
_EXACT = 2**24  # float32 holds every whole number below this
_COMMON = 0.1  # of the records. A background seldom lacks a class that holds as many
_TRUTHS = dict.fromkeys(["true", "yes"], "1") | dict.fromkeys(["false", "no"], "0")


def label(value: object) -> str:
    """Return one spelling for a class, whether it came as 3, 3.0 or "3"."""
    text = str(value).strip()
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else text


def _meaning(level: str) -> str:
    """Return a class's label with TRUE and yes as 1, and their opposites as 0, since QGIS converts them in
    some files.
    """
    return _TRUTHS.get(level.lower(), level)


def categorical_variable(name: str, column: Array, class_names: Mapping[int, str] | None = None) -> Variable:
    """Return the classes of a column without missing values.

    `class_names` is a raster's table, or {} if it has none.
    """
    values = column.astype(str) if column.dtype == object else column
    distinct = values[first_of_each(values)]
    if len(distinct) > MAX_CLASSES:
        raise SdmError(
            f"'{name}' has {len(distinct):,} classes, over the limit of {MAX_CLASSES:,}; if it is a measurement, leave "
            "it out of CATEGORICAL and remove any text from it."
        )
    if class_names is not None and (odd := distinct[(distinct % 1 != 0) | (np.abs(distinct) >= _EXACT)]).size:
        raise SdmError(
            f"'{name}' is categorical but holds {odd[0]:g}; class codes must be whole numbers below 16 million. If it "
            "was resampled, do that again by nearest neighbour."
        )
    levels = tuple(dict.fromkeys(map(label, distinct)))
    if len(levels) > 2 and set(map(_meaning, levels)) == {"0", "1"}:
        levels = tuple(dict.fromkeys(map(_meaning, levels)))
    return Variable(name, levels, tuple(class_names.get(int(level), "") for level in levels) if class_names else None)


def check_shared_spelling(variable: Variable, positions: Array, presence: Array) -> None:
    """Refuse a class that the records and the background spell differently, as it would seem to hold only records."""
    levels = variable.levels or ()
    records, others = (np.bincount(positions[rows].astype(int), None, len(levels)) for rows in (presence, ~presence))
    words = [_words(level) for level in levels]
    for own in np.flatnonzero((records > 0) & (others == 0)):
        common = records[own] >= _COMMON * records.sum()
        for twin in np.flatnonzero((others > 0) & ((records == 0) | common)):
            if "".join(words[own]) == "".join(words[twin]) or (common and _misspelt(words[own], words[twin])):
                raise SdmError(
                    f"'{variable.name}' has the class '{levels[own]}' in the occurrences, but '{levels[twin]}' in the "
                    "other points; spell them alike, or rename one if they are different classes."
                )


def _words(level: str) -> list[str]:
    """Return a label's words, without case, accents and punctuation.

    A number is one word, with its sign and its point.
    """
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", level) if not unicodedata.combining(letter))
    found = re.findall(r"([<>≤≥]|(?:^-)?\d+(?:\.\d+)?)|([^\W\d_]+)", bare.casefold().replace("&", " and "))
    return [word or f"({number})" for number, word in found] or [level]


def _misspelt(first: list[str], second: list[str]) -> bool:
    """Tell whether two labels have the same words, but for a slip or an ending in each. Codes and prefixes count."""
    only_first, only_second = (sorted({*own} - {*other, "and"}) for own, other in ((first, second), (second, first)))
    return len(only_first) == len(only_second) and all(
        (a + b).isalpha() and max(len(a), len(b)) > 3 and a[0] == b[0] and SequenceMatcher(None, a, b).ratio() >= 0.8
        for a, b in zip(only_first, only_second, strict=True)
    )


class Coder:
    """Finds the level of each value. Where both sides name their classes the names decide, as codes get reassigned."""

    def __init__(self, variable: Variable, class_names: Mapping[int, str] | None = None) -> None:
        levels = variable.levels or ()
        self._by_label = {level: position for position, level in enumerate(levels)}
        names = variable.class_names or levels
        by_name = {name: position for position, name in enumerate(names) if name and names.count(name) == 1}
        by_code = {float(level): position for level, position in self._by_label.items() if level.lstrip("-").isdigit()}
        if class_names and by_name.keys() & class_names.values():
            by_code = {code: position for code, position in by_code.items() if names[position] not in by_name}
            by_code |= {code: by_name[name] for code, name in class_names.items() if name in by_name}
        self._by_label = by_name | self._by_label
        self._alike: dict[str, list[int]] = {}
        for level, position in self._by_label.items():
            self._alike.setdefault(_meaning(level).casefold(), []).append(position)
        self._codes = np.array([*sorted(by_code), np.inf])
        self._levels = np.array([*(by_code[code] for code in sorted(by_code)), UNSEEN], np.float32)

    def of_cells(self, codes: Array) -> Array:
        """Return the (n,) positions among the levels of a raster's codes, none of which is missing."""
        found = self._codes.astype(codes.dtype).searchsorted(codes)
        return np.where(self._codes[found] == codes, self._levels[found], UNSEEN)

    def of_column(self, column: Array) -> Array:
        """Return the (n,) positions among the levels of a table's numbers or text, none of which is missing."""
        distinct, position = np.unique(column.astype(str) if column.dtype == object else column, return_inverse=True)
        return np.array([self._position(label(value)) for value in distinct], float)[position]

    def _position(self, level: str) -> float:
        """Return the position of the class with this label, or else of the only one that differs from it just
        in case.
        """
        if level in self._by_label:
            return self._by_label[level]
        alike = self._alike.get(_meaning(level).casefold(), [])
        return alike[0] if len(alike) == 1 else UNSEEN
