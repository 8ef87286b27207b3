"""A table of surveys: at which of its rows a species was sought, and whether it was found."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..core.arrays import Array, first_of_each, row_keys
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource
from ..core.wording import first_few
from ..study.study import read_further_points
from ..tables.columns import is_named
from ..tables.coordinates import name_key
from ..tables.numerals import MISSING, distinct_texts, tidy
from ..tables.points import binomial
from ..tables.status import Marks, found_marks, given_marks
from ..tables.vocabulary import FLAG_NAME, SPECIES_COLUMNS, STATUS_NAME

T = TypeVar("T")

LAYOUTS = (
    "Give a column of 1 and 0 that is named 'presence' or after the species, or name the column in PRESENCE_FIELD."
)


class Results(NamedTuple):
    rows: Array  # of the table
    found: Array  # for each: 1.0, 0.0, or NaN where the result is missing


def _key(name: str) -> str:
    """'Ara macao', 'ara_macao' and 'Ara.macao' are one species."""
    return "".join(filter(str.isalnum, tidy(name).casefold()))


class SurveyTable:
    """It has a column for each species, or a row for each site and species, or is of one species alone."""

    def __init__(
        self, source: PointSource, located: bool, feedback: Feedback, species_field: str | None = None
    ) -> None:
        self.points = points = read_further_points(source, feedback, located=located, role="background")
        self._located, self._used, self._feedback = located, source.used_fields, feedback
        field = tidy(source.presence_field or "")
        self._field = "" if field.lower() == "none" else field
        self._species_column = points.find([name_key(species_field or "species"), *SPECIES_COLUMNS])
        self._columns = {_key(name): name for name in points.table if points.table[name].notna().any()}

    def of_species(self, name: str) -> Results | None:
        """None if the table does not name it."""
        if (column := _look_up(name, self._columns)) is not None:
            return self._marked([given_marks(self.points.table[column], "", self.points.name)])
        if (rows := _look_up(name, self._rows)) is None:
            return None
        if not any("absent" in marks.statuses for marks in self._marks):
            return self._from_lists(rows)
        found = self._all.found[rows]
        if (found == 0).any() or np.isin(self._site_keys, self._site_keys[rows]).all():
            return Results(rows, found)
        self._feedback.warn(
            f"{self.points.name} lists '{name}' only where it was found, so its rows are records and no survey. If it "
            "was sought at the other sites, give it a row of 0 there."
        )
        return None

    def of_one_species(self, name: str) -> Results:
        """A table that does not name several species is taken to be of this one."""
        several = len({binomial(each) for each in self.names}) > 1 and self._species_column not in self._marking
        named = self.of_species(name) if several or (not self._field and _look_up(name, self._columns)) else None
        if named is None and several:
            raise SdmError(
                f"{self.points.name} names {first_few(self.names, 10)}, but "
                f"has no surveys of '{name}'. Set SPECIES_NAME to the name that the table has for the species."
            )
        if named is None and not self._marks:
            raise SdmError(f"{self.points.name} does not say where '{name}' was sought and not found. {LAYOUTS}")
        if named is None and len(self.names) == 1 and _look_up(name, self._rows) is None:
            self._feedback.warn(f"The surveys are of '{self.names[0]}', and were taken to be of '{name}'.")
        return self._all if named is None else named

    @cached_property
    def names(self) -> list[str]:
        """Those in the species column."""
        return [name for name in dict.fromkeys(self._spellings[1]) if name.lower() not in MISSING]

    @cached_property
    def _site_keys(self) -> Array:
        return row_keys(np.c_[self.points.x, self.points.y])

    @cached_property
    def _spellings(self) -> tuple[Array, list[str]]:
        if self._species_column is None:
            return np.zeros(0, int), []
        codes, texts = distinct_texts(self.points.table[self._species_column])
        return codes, list(map(tidy, texts))

    @cached_property
    def _rows(self) -> dict[str, Array]:
        (codes, spellings), rows = self._spellings, dict[str, Array]()
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, codes[order].searchsorted(np.arange(1, len(spellings))))
        for name, own in zip(spellings, groups, strict=False):
            for key in {_key(name), _key(binomial(name))}:
                rows[key] = np.union1d(rows.get(key, own), own)
        return rows

    @cached_property
    def _marks(self) -> list[Marks]:
        points, (column, _, value) = self.points, self._field.partition("=")
        if self._field:
            whole = self._field in points.table
            return [given_marks(points.column(self._field if whole else column), "" if whole else value, points.name)]
        if marks := found_marks(points.table, points.name, not self._located, self._used, self._feedback.quiet()):
            return marks
        # A column of records that holds only 0 is not trusted, but surveys may never find the species.
        named = [name for name in points.table if is_named(name, STATUS_NAME) or is_named(name, FLAG_NAME)]
        return [given_marks(points.table[name], "", points.name) for name in named[:1]]

    @property
    def _marking(self) -> list[str]:
        return [marks.column for marks in self._marks]

    @cached_property
    def _all(self) -> Results:
        self._feedback.note(f"{self.points.name}: column “{self._marks[0].column}” holds the surveys' results.")
        return self._marked(self._marks)

    def _marked(self, columns: list[Marks]) -> Results:
        present, absent = (
            np.any([marks.rows(status) for marks in columns], axis=0) for status in ("present", "absent")
        )
        if not absent.any() and not present.all():
            raise SdmError(
                f"{self.points.name}: column “{columns[0].column}” marks no absence. An empty cell means that the "
                "species was not sought; write 0 where it was sought and not found."
            )
        return Results(np.arange(len(absent)), np.where(absent, 0, np.where(present, 1, np.nan)))

    def _from_lists(self, rows: Array) -> Results:
        """Where every row is a detection, a site's rows are the list of all that was found there."""
        if len(self.names) < 2 or np.isnan(self.points.x).all():
            raise SdmError(f"{self.points.name} does not say where a species was sought and not found. {LAYOUTS}")
        self._feedback.warn(
            f"{self.points.name} marks no absences, so a species was taken to be absent at every site that does not "
            "list it. That holds only if every species was sought at every site."
        )
        keys = self._site_keys
        sites = first_of_each(keys)
        return Results(sites, np.isin(keys[sites], keys[rows]).astype(float))


def _look_up(name: str, among: dict[str, T]) -> T | None:
    """By the whole name, or else without its author or subspecies."""
    return among.get(_key(name), among.get(_key(binomial(name)))) if _key(name) else None
