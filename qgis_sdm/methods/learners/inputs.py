"""Predictors as a network takes them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.samples import Variable
from ...core.storing import stored

TILE = 2**16  # hidden activations held at once


def tiles(rows: int, units: int) -> list[slice]:
    """Return runs of rows whose activations fit the cache."""
    step = TILE // max(units, 8)
    return [slice(start, start + step) for start in range(0, rows, step)]


@stored("inputs")
@dataclass(frozen=True)
class Inputs:
    """Continuous predictors standardised, then a 0/1 input per class seen in training, then a constant 1."""

    continuous: Array  # their columns
    centre: Array
    spread: Array
    class_columns: Array  # for each 0/1 input, its column
    class_codes: Array  # for each 0/1 input, its class

    @classmethod
    def of(cls, variables: tuple[Variable, ...], values: Array, weights: Array | None = None) -> Inputs:
        continuous = np.flatnonzero([not variable.categorical for variable in variables])
        centre = np.average(values, axis=0, weights=weights)
        spread = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
        spread[np.ptp(values, axis=0) == 0] = 1
        classes = [
            (j, code) for j, each in enumerate(variables) if each.categorical for code in np.unique(values[:, j])
        ]
        columns, codes = np.array(classes, int).reshape(-1, 2).T
        return cls(continuous, centre[continuous], spread[continuous], columns, codes)

    @property
    def count(self) -> int:
        return len(self.continuous) + len(self.class_codes) + 1

    def dense(self, values: Array) -> Array:
        """Return the (continuous + 1, n) float64 inputs that are not classes."""
        inputs = np.ones((len(self.continuous) + 1, len(values)))
        inputs[:-1] = (values.T[self.continuous] - self.centre[:, None]) / self.spread[:, None]
        return inputs

    def classes(self, values: Array) -> list[Array]:
        """Return the (n,) position of each row's 0/1 input, for each categorical predictor.

        It is past the last if unseen.
        """
        positions = []
        for column in np.unique(self.class_columns):
            own, codes = np.flatnonzero(self.class_columns == column), values[:, column]
            nearest = own.take(self.class_codes[own].searchsorted(codes), mode="clip")
            positions.append(np.where(self.class_codes[nearest] == codes, nearest, len(self.class_codes)))
        return positions
