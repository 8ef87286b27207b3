"""The one table of rows that flows from the reader (`Points`) over the grid (`Sites`) to a fit (`Samples`).

To give every record a further value, such as a date, call `carrying` where the table is read. The column then follows
its rows through every selection and join, into the samples, their folds and the model file.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np

from .arrays import Array

SomeRows = TypeVar("SomeRows", bound="Rows")
SomeRecords = TypeVar("SomeRecords", bound="Records")


@dataclass(frozen=True, eq=False)
class Rows:
    """A table as a dataclass. Each field that is an array, or a list or dict of arrays, has an entry for every row."""

    carried: dict[str, Array] = field(default_factory=dict, kw_only=True)  # a model file holds only numeric ones

    def carrying(self: SomeRows, **columns: Array) -> SomeRows:
        """Return a copy with these further (n,) or (n, k) columns in `carried`."""
        return replace(self, carried=self.carried | columns)

    def take(self: SomeRows, rows: Array) -> SomeRows:
        """Return only these rows, given by number or as a mask."""
        return self._changed(lambda column, _: column[rows], self)

    def joined(self: SomeRows, other: SomeRows) -> SomeRows:
        """Return these rows and then the other's. A carried column that only one has is missing in the other's rows."""
        first, second = self.carrying(**_blanks(other, self)), other.carrying(**_blanks(self, other))
        return first._changed(lambda ours, theirs: None if theirs is None else np.concatenate([ours, theirs]), second)

    @property
    def row_count(self) -> int:
        return next(len(value) for value in vars(self).values() if isinstance(value, np.ndarray))

    def _changed(self: SomeRows, change: Callable[[Array, Any], Any], other: Rows) -> SomeRows:
        """Apply a function to every column, with the same column of another table."""
        changes: dict[str, Any] = {}
        for name in (each.name for each in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, np.ndarray):
                changes[name] = change(ours, theirs)
            elif isinstance(ours, list):
                changes[name] = [change(*pair) for pair in zip(ours, theirs, strict=True)]
            elif isinstance(ours, dict):
                changes[name] = {key: change(column, theirs[key]) for key, column in ours.items()}
        return replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Records(Rows):
    """Rows that have a place. Unusable ones stay, with their reason, so that every row can be accounted for."""

    name: str
    reason: Array  # (n,) object: "" for a usable row, else its `Reason`
    xy: Array  # (n, 2) easting or longitude first, in `crs`; NaN where a row has no usable coordinates
    crs: str | None  # None where it is not known

    @property
    def usable(self) -> Array:
        return self.reason == ""

    def dropping(self: SomeRecords, rows: Array, reason: str) -> SomeRecords:
        """Return a copy in which the usable rows of a mask have this reason."""
        return replace(self, reason=np.where(rows & self.usable, reason, self.reason))


def missing(column: Array) -> Array:
    """Return where a column has no value: NaN among numbers, or None among text."""
    return np.equal(column, np.array(None)) if column.dtype == object else ~np.isfinite(column)


def _blanks(source: Rows, target: Rows) -> Mapping[str, Array]:
    """Return a column of missing values, as long as `target`, for each that only `source` carries."""
    return {
        name: np.full((target.row_count, *column.shape[1:]), None if column.dtype == object else np.nan)
        for name, column in source.carried.items()
        if name not in target.carried
    }
