"""Predictors as normal scores, so that neither their units nor their skew matter to a smooth model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ...core.arrays import Array
from ...core.samples import Variable
from ...core.storing import stored
from ..learners.inputs import Inputs
from ..quantiles import knots_passed, round_quantiles

_SHARES = np.array([NormalDist().cdf(z) for z in np.linspace(-3.5, 3.5, 25)])


@stored("normal-scores")
@dataclass(frozen=True)
class NormalScores:
    knots: Array  # (continuous, k) ascending values of each continuous predictor
    scores: Array  # (continuous, k) the normal quantiles of their mid-ranks
    inputs: Inputs

    @classmethod
    def of(cls, variables: tuple[Variable, ...], values: Array) -> NormalScores:
        inputs = Inputs.of(variables, values)
        knots, scores = np.empty((2, len(inputs.continuous), len(_SHARES) + 2))
        for j, column in enumerate(np.sort(np.ascontiguousarray(values.T[inputs.continuous]))):
            knots[j] = round_quantiles(column, _SHARES).take(np.arange(knots.shape[1]), mode="clip")
            ranks = sum(column.searchsorted(knots[j], side) for side in ("left", "right")) / (2 * len(column))
            least = max(_SHARES[0], 0.5 / len(column))
            scores[j] = [NormalDist().inv_cdf(rank) for rank in ranks.clip(least, 1 - least)]
        # The scores take the place of standardising, so the rows' exact moments need not be kept.
        return cls(knots, scores, replace(inputs, centre=np.zeros(len(knots)), spread=np.ones(len(knots))))

    def __call__(self, values: Array) -> Array:
        """Return the (n, inputs) float32 inputs: the scores, level beyond the training range, then a 0/1 per class,
        then 1.
        """
        inputs, first = np.ones((self.inputs.count, len(values)), np.float32), len(self.knots)
        for j, (knots, slopes, intercepts) in enumerate(self._pieces):
            column = np.ascontiguousarray(values[:, self.inputs.continuous[j]])
            piece = knots_passed(knots, column)
            inputs[j] = slopes.take(piece, mode="wrap") * column + intercepts.take(piece, mode="wrap")
        inputs[first:-1] = values.T[self.inputs.class_columns] == self.inputs.class_codes[:, None]
        return inputs.T

    @cached_property
    def _pieces(self) -> list[tuple[Array, Array, Array]]:
        """Each predictor's distinct knots, and the slopes and intercepts before, between and after them."""
        pieces = []
        for repeated, own in zip(self.knots, self.scores, strict=True):
            knots, first = np.unique(repeated, return_index=True)
            slopes = np.r_[0, np.diff(own[first]) / np.diff(knots), 0]
            pieces.append((knots, slopes, np.r_[own[0], own[first] - slopes[1:] * knots]))
        return pieces
