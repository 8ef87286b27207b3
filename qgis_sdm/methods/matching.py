"""Feeding a fit from columns that are ordered, or whose classes are coded, in another way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.samples import UNSEEN, Variable
from ..core.storing import stored


@stored("matching")
@dataclass(frozen=True, eq=False)
class Matching:
    columns: Array  # for each wanted variable, its position among those given
    codes: tuple[Array | None, ...]  # for a categorical one: its code for each given code, and last for UNSEEN

    @classmethod
    def of(cls, given: Sequence[Variable], wanted: Sequence[Variable]) -> Matching:
        """Match variables by name, and their classes by label. Every wanted variable must be given."""
        names = [variable.name for variable in given]
        columns = [names.index(variable.name) for variable in wanted]
        codes: list[Array | None] = []
        for column, variable in zip(columns, wanted, strict=True):
            own = {level: code for code, level in enumerate(variable.levels or ())}
            levels = given[column].levels
            codes.append(None if levels is None else np.array([*(own.get(level, UNSEEN) for level in levels), UNSEEN]))
        return cls(np.array(columns, int), tuple(codes))

    def within(self, kept: Array) -> Matching:
        """Return the matching for values with only the ascending columns `kept`.

        Dropped ones are unused, and read 0.
        """
        found = np.isin(self.columns, kept)
        codes = tuple(codes if there else None for codes, there in zip(self.codes, found, strict=True))
        return Matching(np.where(found, kept.searchsorted(self.columns), 0), codes)

    def __call__(self, values: Array) -> Array:
        matched = values.T[self.columns]
        for column, codes in zip(matched, self.codes, strict=True):
            if codes is not None:
                column[:] = codes[column.astype(np.intp)]
        return matched.T
