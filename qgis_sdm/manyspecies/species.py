"""The species in a table: which rows each has, and what its files are called."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..model.classes import label
from ..tables.coordinates import name_key
from ..tables.numerals import MISSING, distinct_texts, tidy
from ..tables.points import SPECIES_COLUMNS, Points

MAX_SPECIES = 100_000

# No two names of these forms give the same file name, even where case is ignored.
_PLAIN = re.compile(r"[A-Z][a-z0-9]*( [a-z0-9]+)+|[a-z0-9]+")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|summary|sites|richness")  # by Windows, and by us
_STEM_BYTES = 60


def species_rows(points: Points, field: str | None, feedback: Feedback) -> dict[str, Array]:
    """The row numbers of each species, in the order of their names."""
    field = field or points.find(SPECIES_COLUMNS)
    if field is None:
        raise SdmError(f"{points.name} has no column with a usual name for species; set SPECIES_FIELD.")
    column = points.column(field)
    named, nameless = _rows_by_name(column)
    if not 0 < len(named) <= MAX_SPECIES:
        raise SdmError(
            f"Column '{column.name}' has {len(named):,} species names, and needs from 1 to {MAX_SPECIES:,}; check "
            "SPECIES_FIELD."
        )
    feedback.info(f"Column '{column.name}' names {len(named):,} species.")
    if len(nameless):
        feedback.warn(
            f"{len(nameless):,} rows have no species name, and are in no species' records; the first is "
            f"{points.where(nameless[0])}."
        )
    _warn_of_similar_names(list(named), feedback)
    return named


def absence_rows(
    points: Points, field: str | None, species: Collection[str], feedback: Feedback
) -> Callable[[str], Array] | None:
    """Where absences name their species, the row numbers of a species' own and of those that name none."""
    column = points.find([name_key(field), *SPECIES_COLUMNS] if field else SPECIES_COLUMNS)
    named, nameless = _rows_by_name(points.table[column]) if column else ({}, np.arange(0))
    if any(name in species for name in named):
        feedback.note(f"Each species has the ABSENCES that name it in column '{column}', and any that name none.")
        return lambda name: np.union1d(named.get(name, nameless), nameless)
    if len(named) > 1:
        raise SdmError(
            f"Column '{column}' of the ABSENCES has names such as '{next(iter(named))}', but none of the occurrences' "
            "species; spell them alike, or remove the column if every species is absent at all these points."
        )
    feedback.note("The ABSENCES name none of the species, so every species was taken to be absent at all of them.")
    return None


def _rows_by_name(column: pd.Series) -> tuple[dict[str, Array], Array]:
    """The row numbers for each name, and those of the rows without a name."""
    codes, texts = distinct_texts(column)
    spellings = [(label if column.dtype.kind == "f" else tidy)(text) for text in texts]
    names = sorted({name for name in spellings if name.lower() not in MISSING})
    numbers = {name: number for number, name in enumerate(names)}
    species = np.array([numbers.get(name, -1) for name in spellings])[codes]
    order = np.argsort(species, kind="stable")
    nameless, *rows = np.split(order, species[order].searchsorted(np.arange(len(names))))
    return dict(zip(names, rows, strict=True)), nameless


def _warn_of_similar_names(names: list[str], feedback: Feedback) -> None:
    alike = defaultdict(list)
    for name in names:
        alike[name.casefold().replace("_", " ")].append(f"'{name}'")
    if groups := [" and ".join(group) for group in alike.values() if len(group) > 1]:
        feedback.warn(
            f"Names that differ only in case or underscores were modelled as separate species: {'; '.join(groups[:10])}"
            f"{', and more' if len(groups) > 10 else ''}. Spell them alike if they are the same."
        )


def file_stem(name: str) -> str:
    """Safe on any system, distinct from every other name's, and the same whatever other species there are."""
    if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name) and len(name) <= _STEM_BYTES:
        return name.replace(" ", "_")
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    words = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", bare))) or "species"
    return f"{words.encode()[:_STEM_BYTES].decode(errors='ignore')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"
