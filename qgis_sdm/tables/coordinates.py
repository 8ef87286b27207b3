"""Which columns hold the coordinates, and what the values in them mean."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from .numerals import MISSING, SAMPLE_ROWS, Numbers, distinct_texts, parse_numbers, parse_texts, plain_numbers, tidy
from .vocabulary import AXES, AXIS_QUALIFIERS

_QUALIFIER = f"(?:{AXIS_QUALIFIERS})*"
_ANY_AXIS = "|".join(f"(?P<{axis}>{names})" for axis, names in AXES.items())
_AXIS = re.compile(f"{_QUALIFIER}(?:{_ANY_AXIS}){_QUALIFIER}[nsew]?")
_NEGATIVE_HEADING = re.compile(r"(?<![a-z/'])(w|s|west|south)\W*$")  # as in "Longitude (°W)"
_PART = r"(\d+(?:[.,]\d*)?|[.,]\d+)"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([+-]?) ?{_PART}(?:(?: ?[°:] ?| ){_PART}(?:(?: ?[':] ?| ){_PART} ?(?:\"|'')?| ?')?| ?°)? ?([NSEW]?)"
)
_SYMBOLS = str.maketrans(dict.fromkeys("º˚", "°") | dict.fromkeys("′’‘´`", "'") | dict.fromkeys("″”“", '"'))


def name_key(name: object) -> str:
    """Return a column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", tidy(name).casefold())


def axis_of(name: str) -> str | None:
    """Return the axis ("lon", "lat", "x" or "y") that a column's name means, whatever follows in brackets, or None."""
    if len(name) >= 60 or name.endswith("_input"):  # our outputs keep superseded coordinates under that name
        return None
    match = _AXIS.fullmatch(name_key(re.sub(r"[(\[].*", "", name)))
    return match.lastgroup if match else None


def names_coordinates(names: Iterable[str]) -> bool:
    axes = {axis_of(name) for name in names if name[-1:] not in "0123456789" or name.endswith("84")}
    return {"lon", "lat"} <= axes or {"x", "y"} <= axes


def coordinate_pairs(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Return every pair of columns that are named like longitude and latitude, or like x and y."""
    axes = {name: axis for name in table if (axis := axis_of(str(name)))}
    return [(x, y) for x in axes for y in axes if (axes[x], axes[y]) in (("lon", "lat"), ("x", "y"))]


def find_pair(table: pd.DataFrame, name: str, x_field: str | None, y_field: str | None) -> tuple[str, str] | None:
    """Return the two coordinate columns, including any that the user named. None if there are none."""
    if x_field and y_field:
        if x_field == y_field:
            raise SdmError(f"{name}: X_FIELD and Y_FIELD are both “{x_field}”. Choose a different column for each.")
        return x_field, y_field
    pairs = [(x, y) for x, y in coordinate_pairs(table) if x_field in (None, x) and y_field in (None, y)]
    if len(pairs) > 1:
        # Ignore empty columns, and the column "X" of row numbers that R writes beside a real "x".
        pairs = [(x, y) for x, y in pairs if table[x].notna().any() and (x, y) != ("X", "y")] or pairs[:1]
    if len(pairs) > 1:
        listed = "; ".join(f"“{x}” and “{y}”" for x, y in pairs[:6])
        raise SdmError(f"{name} has more than one pair of coordinate columns: {listed}. Set X_FIELD and Y_FIELD.")
    return pairs[0] if pairs else None


def parse_coordinates(column: pd.Series, decimal: str, degrees: bool) -> tuple[Numbers, set[str]]:
    """Return a column's values, and the marks of angles seen in it: any of "°", "N", "S", "E" and "W".

    Values known to be `degrees` have no thousands, so a comma in them is always a decimal mark.
    """
    if pd.api.types.is_numeric_dtype(column):
        return parse_numbers(column), set()
    codes, texts = distinct_texts(column)
    none = np.zeros(len(column), bool)
    plain = plain_numbers([text.replace(",", ".") for text in texts] if degrees else texts)
    if plain is not None and (degrees or decimal != ","):
        return Numbers(plain[codes], none, none), set()
    values, unread, ambiguous = (part.copy() for part in parse_texts(texts, decimal))
    marks: set[str] = set()
    for i in np.flatnonzero(unread | degrees):
        text = tidy(texts[i].translate(_SYMBOLS)).upper()
        if (degrees or not ambiguous[i]) and text.lower() not in MISSING and not np.isnan(angle := _angle(text)):
            values[i], unread[i], ambiguous[i] = angle, False, False
            marks |= set(text) & set("°NSEW")
    return Numbers(values[codes], unread[codes], ambiguous[codes]), marks


def west_or_south(table: pd.DataFrame, pair: tuple[str, str]) -> list[Array]:
    """Return, for each coordinate column, the rows that its heading or a column of letters puts west or south."""
    by_letter = []
    for name, letters in zip(pair, ({"E", "W"}, {"N", "S"}), strict=True):
        after = table.iloc[:, (list(table).index(name) + 1) % table.shape[1]]
        seen = {tidy(cell).upper() for cell in after.dropna().head(SAMPLE_ROWS)} - {"", "NA"}
        if seen and seen <= letters:
            by_letter.append(after.astype(str).str.strip().isin(list("WwSs")).to_numpy())
    if len(by_letter) == 2:  # one alone may be a slope's aspect
        return by_letter
    return [np.full(len(table), bool(axis_of(name) and _NEGATIVE_HEADING.search(name.lower()))) for name in pair]


def _angle(text: str) -> float:
    """Return decimal degrees from forms such as 21°54'30"S, S 21 54.5 and 21,9°; NaN from anything else."""
    match = _ANGLE.fullmatch(text)
    if match is None:
        return np.nan
    before, sign, *written, after = match.groups()
    parts = [float(part.replace(",", ".")) for part in written if part]
    hemisphere = before + after
    if len(hemisphere) > 1 or (sign == "-" and hemisphere in ("N", "E")):
        return np.nan
    if any(part > 60 for part in parts[1:]) or any(part % 1 for part in parts[:-1]):
        return np.nan
    size = sum(part / 60**k for k, part in enumerate(parts))
    return -size if sign == "-" or hemisphere in ("S", "W") else size
