"""A forest's votes over a large map.

Bitwise evaluation computes every node for every row, though a row reaches few of them. So predictor space is halved
repeatedly, and each region gets the far smaller forest that its rows can reach. The votes are exactly the same.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...core.arrays import Array
from .trees import Trees, running_totals

MOST_HALVINGS = 5  # smaller regions get too few of a map's rows at a time
LEAST_NODES = 30_000
MOST_KEPT = 0.87  # of the nodes, by the average half: among many unrelated predictors, halving gains too little
ROWS_BEFORE_HALVING = 30_000  # a halving costs about as much as scoring this many rows


class ValueBox:
    """A box of predictor space with its trees. On threads, a race can only repeat or delay a halving."""

    def __init__(self, trees: Trees, halvings: int = 0) -> None:
        self._trees, self._halvings, self._seen = trees, halvings, 0

    def votes(self, values: Array) -> Array:
        self._seen += len(values)
        if self._seen <= ROWS_BEFORE_HALVING or self._halves is None:
            count = self._trees.count
            return running_totals(self._trees.leaves(values), [count], len(values))[count]
        column, cut, lower, upper = self._halves
        above, votes = values[:, column].astype(np.float32) > cut, np.empty(len(values))
        for half, rows in (lower, ~above), (upper, above):
            if rows.any():
                votes[rows] = half.votes(values.T.compress(rows, axis=1).T)
        return votes

    @cached_property
    def _halves(self) -> tuple[int, np.float32, ValueBox, ValueBox] | None:
        """The box halved at the middle cut of the predictor that most nodes ask about, or None if that gains little."""
        trees, splits = self._trees, self._trees.splits
        if self._halvings == MOST_HALVINGS or len(trees.nodes) < LEAST_NODES:
            return None
        columns = splits.columns
        uses = np.bincount(trees.nodes[trees.nodes >= 0], minlength=len(columns)) * ~splits.categorical[columns]
        if not uses.any():
            return None
        column = int(np.bincount(columns, uses).argmax())
        own = columns == column
        reached = np.cumsum(uses * own)
        cut = splits.cuts[reached.searchsorted(reached[-1] / 2)]
        lower, upper = trees.given(own & (splits.cuts >= cut), False), trees.given(own & (splits.cuts <= cut), True)
        if len(lower.nodes) + len(upper.nodes) > 2 * MOST_KEPT * len(trees.nodes):
            return None
        return column, cut, ValueBox(lower, self._halvings + 1), ValueBox(upper, self._halvings + 1)
