"""Which rows of a table are presences and which absences, in the ways that surveys and databases say so."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from . import vocabulary as known
from .columns import column_key, columns_named, is_named, plain, some_cells
from .coordinates import axis_of, coordinate_pairs, name_key
from .flags import has_iucn_codes
from .numerals import MISSING, distinct_texts

_WORDS = dict.fromkeys(known.ABSENT_WORDS, "absent") | dict.fromkeys(known.PRESENT_WORDS, "present")
_FLAGS = dict.fromkeys([*known.NO, "a", "0"], "absent") | dict.fromkeys([*known.YES, "p", "x", "1"], "present")
_OPPOSITE = {"absent": "present", "present": "absent", "": ""}
_COUNT = re.compile(r"\d+([.,]\d+)?")
_STRAY_CELLS = 3  # such as a total or a slip of the pen
_FEW_ROWS = 5  # in fewer, any column may have two values by chance
_EXPLAINED = {name for flag in (*known.FLAGS, *known.OBSCURED) for name in (*flag.columns, *flag.beside)}


class Marks(NamedTuple):
    """What one column says."""

    column: str
    codes: Array  # each row's position among the distinct texts
    texts: list[str]
    statuses: list[str]  # for each text: "absent", "present" or ""

    def rows(self, status: str) -> Array:
        return (np.array(self.statuses) == status)[self.codes]

    @property
    def unread(self) -> Array:
        """For each text, whether it says something that is neither."""
        return np.array([not s and text not in MISSING for s, text in zip(self.statuses, self.texts, strict=True)])

    @property
    def has_both(self) -> bool:
        return {"absent", "present"} <= set(self.statuses)

    @property
    def in_words(self) -> bool:
        return {"absent", "present"} <= set(map(_word, self.texts))

    @property
    def values(self) -> list[str]:
        return sorted(set(self.texts) - MISSING)


def given_marks(column: pd.Series, present: str, table_name: str) -> Marks:
    """From PRESENCE_FIELD's column. `present` is the value that marks a presence, if the user gave it."""
    marks, value = _marks(column, flags=True, counts=True), plain(present)
    start = f"{table_name}: column “{column.name}” holds {', '.join(marks.values[:8]) or 'nothing'}"
    if value:
        if value not in marks.texts:
            raise SdmError(f"{start}, but never “{present}”. Correct PRESENCE_FIELD.")
        return marks._replace(
            statuses=["" if t in MISSING else "present" if t == value else "absent" for t in marks.texts]
        )
    if marks.unread.any() or not marks.values or marks.values == ["1", "2"]:
        raise SdmError(f"{start}, so it is not clear which rows are presences. {_say_which(marks)}.")
    return marks


def found_marks(
    table: pd.DataFrame, table_name: str, with_data: bool, used: Collection[str], feedback: Feedback
) -> list[Marks]:
    """The columns that mark absences: by their names, or else by their words, or else as counts.

    Counts come last, as museums write 0 for "not counted". In samples `with_data`, any column may be a predictor, so
    only a telling name counts. `used` are the columns that the user has given another job.
    """
    placed = {name for pair in coordinate_pairs(table) for name in pair}
    stated = [m for name in table if name not in placed and (m := _by_name(table[name])) and any(m.statuses)]
    if stated:
        return stated
    taken = columns_named(table, [*_EXPLAINED, *map(column_key, used)], cut=True)
    free = [name for name in table if name not in taken and not axis_of(name)]
    free = [name for name in free if not is_named(name, known.TRAIT_NAME)]
    if with_data:
        free = [name for name in free if is_named(name, known.VAGUE_STATUS_NAME) or _is_title(name, table_name)]
    pairs = [marks for name in free if (marks := _two_sided(table[name]))]
    worded = [marks for marks in pairs if marks.in_words]
    species = _species_names(table)
    if len(worded) == 1 and (not species or _is_of_the_species(worded[0], species)):
        return worded
    if titled := [marks for marks in pairs if marks.has_both and _is_title(marks.column, table_name)]:
        return titled
    counts = columns_named(table, known.COUNT_COLUMNS + (() if with_data else known.VAGUE_COUNT_COLUMNS))
    if counted := [marks for name in counts if (marks := _trusted(table[name], counts=True)).has_both]:
        return counted
    covers = [name for name in columns_named(table, known.COVER_COLUMNS) if species and name in free]
    if counted := [marks for name in covers if (marks := _trusted(table[name], counts=True)).has_both]:
        feedback.warn(
            f"{table_name}: a 0 in column “{counted[0].column}” was taken to say that the species is absent. If it is "
            "the cover of something else, set PRESENCE_FIELD to 'none'."
        )
        return counted
    if worded or len(table) >= _FEW_ROWS:
        _ask(table, table_name, pairs, worded, free, species, feedback)
    return []


def _species_names(table: pd.DataFrame) -> set[str]:
    """Some of those in the table. Under a heading as vague as "name", they must repeat, as those of sites do not."""
    vague = columns_named(table, known.VAGUE_SPECIES_COLUMNS)
    columns = columns_named(table, known.SPECIES_COLUMNS) or [n for n in vague if 2 * table[n].nunique() <= len(table)]
    return {name_key(cell) for column in columns for cell in some_cells(table[column])}


def _is_of_the_species(marks: Marks, species: set[str]) -> bool:
    """Whether its words are about the species, and not about a predator, say."""
    modelling = any(is_named(text, known.MODELLING_WORD) for text in marks.values)
    return modelling or is_named(marks.column, known.RECORD_NAME) or name_key(marks.column) in species


def _ask(
    table: pd.DataFrame,
    name: str,
    pairs: list[Marks],
    worded: list[Marks],
    free: list[str],
    species: set[str],
    feedback: Feedback,
) -> None:
    """Refuse a column of two values that may mark absences. Beside a species' name, most describe the individual."""
    suspects = worded or [
        marks
        for marks in pairs
        if not species
        or is_named(marks.column, f"{known.VAGUE_STATUS_NAME}|{known.FLAG_NAME}")
        or name_key(marks.column) in species
    ]
    if not has_iucn_codes(table):
        unclear = (_marks(table[column]) for column in free if is_named(column, known.PRESENCE_NAME))
        suspects += [marks for marks in unclear if len(marks.values) == 2]
    if suspects:
        first, others = suspects[0], ", ".join(f"“{marks.column}”" for marks in suspects[1:10])
        raise SdmError(
            f"{name}: column “{first.column}” holds {', '.join(first.values[:4])}, so it may tell presences "
            f"from absences{f', as may {others}' if others else ''}. {_say_which(first)}; or, if every row is a "
            "record of the species, set PRESENCE_FIELD to 'none'."
        )
    if doubtful := [marks.column for marks in pairs] or [
        column for column in free if _zero_or_one_value(table[column])
    ]:
        listed = " or ".join(f"“{column}”" for column in doubtful[:10])
        feedback.warn(
            f"{name}: every row was taken as a record. If column {listed} marks absences, set PRESENCE_FIELD to it; "
            "if not, 'none' stops this warning."
        )


def _zero_or_one_value(column: pd.Series) -> bool:
    cells = set(some_cells(column)) - MISSING
    return len(cells) == 2 and "0" in cells and all(map(_COUNT.fullmatch, cells))


def _say_which(marks: Marks) -> str:
    if marks.has_both and not marks.unread.any():
        return f"If so, set PRESENCE_FIELD to '{marks.column}'"
    return f"Set PRESENCE_FIELD to '{marks.column}=VALUE', with the value that marks a presence"


def _is_title(column: str, table_name: str) -> bool:
    """A column named like its file is the species' own, as biomod2 has it."""
    return name_key(column) in (name_key(table_name), name_key(table_name.rpartition(".")[0]))


def _by_name(column: pd.Series) -> Marks | None:
    if is_named(column.name, known.STATUS_NAME):
        return _trusted(column, counts=True)
    if is_named(column.name, known.FLAG_NAME):
        return _trusted(column, counts=False)
    if is_named(column.name, known.ABSENCE_NAME):
        marks = _marks(column, flags=True)
        return None if marks.unread.any() else marks
    return _marks(column) if is_named(column.name, known.WORD_NAME) else None


def _trusted(column: pd.Series, counts: bool) -> Marks:
    """Flags and counts are trusted only in a column that has both presences and absences, and little else."""
    marks = _marks(column, flags=True, counts=counts)
    if marks.has_both and marks.unread[marks.codes].mean() <= 0.2 * counts:
        return marks
    return marks._replace(statuses=list(map(_word, marks.texts)))


def _two_sided(column: pd.Series) -> Marks | None:
    """Its marks, if it has both kinds and few stray cells; or two values, of which one is a word such as "absent"."""
    cells = set(some_cells(column)) - MISSING
    if sum(not (_word(text) or text in _FLAGS) for text in cells) > _STRAY_CELLS:
        return None
    marks = _marks(column, flags=True)
    if marks.has_both:
        strays = marks.unread[marks.codes]
        return marks if strays.mean() <= 0.1 and (marks.in_words or strays.sum() <= _STRAY_CELLS) else None
    telling = [text for text in marks.values if _word(text) == "absent" or is_named(text, known.PRESENCE_NAME)]
    return marks if len(marks.values) == 2 and len(telling) == 1 else None


def _marks(column: pd.Series, flags: bool = False, counts: bool = False) -> Marks:
    codes, texts = distinct_texts(column)
    texts = list(map(plain, texts))
    signs = {"-1": "absent"} if set(texts) - MISSING == {"-1", "1"} else {}
    answers = [signs.get(text) or _flag(text, counts) if flags else "" for text in texts]
    if is_named(column.name, known.ABSENCE_NAME):
        answers = [
            _OPPOSITE[answer] if text not in ("a", "p") else answer for answer, text in zip(answers, texts, strict=True)
        ]
    statuses = [_word(text) or answer for text, answer in zip(texts, answers, strict=True)]
    return Marks(str(column.name), codes, texts, statuses)


def _word(text: str) -> str:
    return _WORDS.get(name_key(text.rpartition("/")[2]), "")


def _flag(text: str, counts: bool) -> str:
    if counts and _COUNT.fullmatch(text):
        return "present" if text.strip("0.,") else "absent"
    return _FLAGS.get(text, "")
