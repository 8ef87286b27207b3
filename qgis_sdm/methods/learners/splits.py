"""The trees' candidate splits: whether a predictor is above a cut, or is a given class."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.samples import Variable
from ...core.storing import stored
from ..quantiles import distinct, knots_passed, round_quantiles
from .cases import Cases

CUTS_AT_ONCE = 64
_SHARES = np.linspace(0, 1, 33)


@stored("splits")
@dataclass(frozen=True)
class Splits:
    cuts: Array  # float32: each predictor's cuts or class codes, one predictor after another
    counts: Array  # (p,) how many each predictor has
    categorical: Array  # (p,) bool
    beside_rows: bool = False  # a cut lies just above each record's value, and so gives it away

    @property
    def columns(self) -> Array:
        """The predictor that each split asks about."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def subset(self, kept: Array) -> Splits:
        """Return the splits at the given ascending positions."""
        return replace(self, cuts=self.cuts[kept], counts=np.bincount(self.columns[kept], minlength=len(self.counts)))

    def answers(self, values: Array) -> Array:
        """Return the rows' answers as (splits, words) uint64, with a bit per row that is set where it goes to the
        right.
        """
        bits = np.zeros((len(self.cuts), -(-len(values) // 64) * 8), np.uint8)
        ends = np.cumsum(self.counts)
        for j in np.flatnonzero(self.counts):
            column = values[:, j].astype(np.float32)
            test = np.equal if self.categorical[j] else np.greater
            for start in range(ends[j] - self.counts[j], ends[j], CUTS_AT_ONCE):
                some = slice(start, min(start + CUTS_AT_ONCE, ends[j]))
                packed = np.packbits(test(column, self.cuts[some, None]), axis=1)
                bits[some, : packed.shape[1]] = packed
        return bits.view(np.uint64)


class Binned(NamedTuple):
    """Training rows as bin numbers: a column per continuous predictor, and a 0/1 column per class."""

    bins: Array  # (n, q) uint8
    first: Array  # (q,) the split "bin > b" of column k is number first[k] + b
    splits: Splits


def binned(cases: Cases, variables: tuple[Variable, ...], most_cuts: int) -> Binned:
    columns, sizes, cuts = [], [], []
    for variable, column in zip(variables, cases.values.T.astype(np.float32, order="C"), strict=True):
        if variable.categorical:
            cuts.append(np.unique(column))
            columns += [(column == level).view(np.uint8) for level in cuts[-1]]
            sizes += [1] * len(cuts[-1])
        else:
            cuts.append(_cuts(column, cases, most_cuts))
            columns.append(knots_passed(np.nextafter(cuts[-1], np.float32(np.inf)), column).astype(np.uint8))
            sizes.append(len(cuts[-1]))
    categorical = np.array([variable.categorical for variable in variables])
    splits = Splits(np.concatenate(cuts), np.array([len(each) for each in cuts]), categorical)
    return Binned(np.array(columns).T, np.cumsum(sizes) - sizes, splits)


def _cuts(column: Array, cases: Cases, most: int) -> Array:
    """Return at most `most` cuts, at quantiles of both classes' pooled weight, so that a narrow niche is finely
    divided.

    The weight is spread evenly between round numbers, so that no cut tells where one record lies.
    """
    seen = distinct(np.sort(column))
    if len(seen) < 2:
        return seen[:0]
    cdfs = [_weighted_cdf(column[rows], cases.weights[rows]) for rows in (cases.present == 1, cases.present == 0)]
    knots = np.unique(np.concatenate([own for own, _ in cdfs]))
    below = sum(np.interp(knots, *cdf) for cdf in cdfs)
    cuts = np.interp(np.linspace(below[0], below[-1], most + 2)[1:-1], below, knots).astype(np.float32)
    if not (seen != np.floor(seen)).any():
        cuts = np.floor(cuts) + np.float32(0.5)
    # Of the cuts that divide the rows alike, the middle one stays.
    passed, first, count = np.unique(seen.searchsorted(cuts, "right"), return_index=True, return_counts=True)
    return cuts[first + count // 2][(passed > 0) & (passed < len(seen))]


def _weighted_cdf(column: Array, weights: Array) -> tuple[Array, Array]:
    """Round quantiles, and the weight below each, with half of what is on it."""
    order = np.argsort(column)
    ordered, below = column[order], np.r_[0, np.cumsum(weights[order])]
    knots = round_quantiles(ordered, _SHARES)
    reached = (below[ordered.searchsorted(knots, "left")] + below[ordered.searchsorted(knots, "right")]) / 2
    return knots, np.r_[0, reached[1:-1], below[-1]][: len(knots)]
