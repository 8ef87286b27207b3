"""Boosted regression trees (Friedman 2002; Elith et al. 2008), grown on histograms with Newton steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.storing import stored
from ..base import Fit, Method, SweepResult, TrainingData
from ..settings import Setting, Settings, runs_of
from .cases import CANCELS_PRIORS, cases_of, logistic
from .splits import Binned, binned
from .trees import NodeArrays, Trees, running_totals

BINS = 64
RIDGE = 1.0  # added to a leaf's curvature, to which a record gives at most 1/4: thin leaves take small steps


@stored("boosted")
@dataclass(frozen=True)
class BoostedFit(Fit):
    trees: Trees
    steps: Array  # (trees, leaves) float32, by leaf code
    intercept: float

    def log_ratio(self, values: Array) -> Array:
        return self.staged_log_odds(values, [self.trees.count])[self.trees.count]

    def staged_log_odds(self, values: Array, counts: list[int]) -> dict[int, Array]:
        """Return the (n,) log odds from the first so many trees, for each of the counts."""
        tiles = ((trees, rows, self._steps(trees, codes)) for trees, rows, codes in self.trees.leaves(values))
        return {count: total + self.intercept for count, total in running_totals(tiles, counts, len(values)).items()}

    def _steps(self, trees: slice, codes: Array) -> Array:
        steps = np.empty(codes.shape, np.float32)
        for table, reached, out in zip(self.steps[trees], codes, steps, strict=True):
            table.take(reached, out=out, mode="clip")
        return steps


class _Leaf(NamedTuple):
    gain: float  # of its best split
    cell: int  # that split's position in the flattened `sums`
    node: int
    rows: Array  # of the bag
    sums: Array  # (2, lines, BINS): gradient and Hessian of the likelihood, over the rows that each split sends left


class _Grower:
    """Grows small trees on fixed rows, always splitting the leaf that gains most.

    Splits are cells of a table: a line for each continuous predictor, then lines filled with classes. The last cell of
    a line is no split, and holds the total.
    """

    def __init__(self, data: Binned, splits_per_tree: int) -> None:
        self.splits_per_tree, self.first = splits_per_tree, data.first
        self.columns = np.ascontiguousarray(data.bins.T)
        widths = np.where(data.splits.categorical, data.splits.counts, 1)
        is_class = np.repeat(data.splits.categorical, widths)
        self.continuous = np.count_nonzero(~is_class)
        classes = np.arange(is_class.sum())
        self.order = np.argsort(is_class, kind="stable")  # the columns, as the table has them
        self.starts = np.r_[BINS * np.arange(self.continuous), BINS * self.continuous + classes + classes // (BINS - 1)]
        self.lines = self.starts[-1] // BINS + 1
        start = self.starts[np.argsort(self.order)]
        cells = [
            start[k + self.columns[k : k + width].argmax(axis=0)]
            if is_class[k]
            else start[k] + self.columns[k].astype(int)
            for k, width in zip(np.cumsum(widths) - widths, widths, strict=True)
        ]
        self.cells = np.column_stack(cells)  # (n, p)

    def grow(self, bag: Array, derivatives: Array) -> tuple[list[tuple[int, int]], Array, Array]:
        """Return each split's node and number, each node's Newton step, and the leaf of every row.

        The k-th split makes nodes 2k + 1 and 2k + 2.
        """
        leaves = [self._leaf(0, bag, self._sums(bag, derivatives))]
        totals = np.zeros((2 * self.splits_per_tree + 1, 2))
        totals[0] = leaves[0].sums[:, 0, -1]
        reached = np.zeros(len(self.cells), np.uint8)
        made = []
        for left in range(1, len(totals), 2):
            best = max(leaves, key=lambda leaf: leaf.gain)
            if best.gain <= 1e-9 * (1 + totals[0, 1]):  # rounding alone, as from a split with nothing on one side
                break
            place = self.starts.searchsorted(best.cell, "right") - 1
            column, cut = self.order[place], int(best.cell - self.starts[place])
            made.append((best.node, self.first[column] + cut))
            totals[left] = best.sums.reshape(2, -1)[:, best.cell]
            totals[left + 1] = totals[best.node] - totals[left]
            above = self.columns[column] > cut
            reached += (reached == best.node) * (above + np.uint8(left - best.node))
            if len(made) < self.splits_per_tree:
                leaves = [leaf for leaf in leaves if leaf is not best]
                leaves += self._children(best, left, above[best.rows], derivatives)
        return made, totals[:, 0] / (totals[:, 1] + RIDGE), reached

    def _children(self, parent: _Leaf, left: int, above: Array, derivatives: Array) -> list[_Leaf]:
        """Return the two leaves of a split. Only the smaller is summed; the other is what remains of the parent."""
        sides = [(left, parent.rows.compress(~above)), (left + 1, parent.rows.compress(above))]
        small, large = sorted(sides, key=lambda side: len(side[1]))
        sums = self._sums(small[1], derivatives)
        return [self._leaf(*small, sums), self._leaf(*large, parent.sums - sums)]

    def _sums(self, rows: Array, derivatives: Array) -> Array:
        cells, own = self.cells.take(rows, axis=0).ravel(), derivatives.take(rows, axis=1)
        flat = [np.bincount(cells, each.repeat(self.cells.shape[1]), self.lines * BINS) for each in own]
        sums = np.array(flat, float).reshape(2, -1, BINS)
        sums[:, : self.continuous] = sums[:, : self.continuous].cumsum(axis=2)
        if self.continuous < self.lines:
            sums[:, self.continuous :] = own.sum(axis=1)[:, None, None] - sums[:, self.continuous :]
        return sums

    @staticmethod
    def _leaf(node: int, rows: Array, sums: Array) -> _Leaf:
        rest = sums[:, :, -1:] - sums
        scores = sums[0] ** 2 / (sums[1] + RIDGE) + rest[0] ** 2 / (rest[1] + RIDGE)
        cell = int(scores.argmax())
        return _Leaf(scores.flat[cell] - scores[cell // BINS, -1], cell, node, rows, sums)


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> BoostedFit:
    cases = cases_of(training)
    data = binned(cases, training.variables, BINS - 1)
    count, depth = settings["TREES"], settings["DEPTH"]
    grower, rng = _Grower(data, depth), np.random.default_rng(training.seed)
    intercept = float(np.log(cases.presence_count / cases.weights[cases.presence_count :].sum()))
    log_odds = np.full(len(cases.values), intercept)
    split = np.full((count, 2 * depth + 1), -1)
    left = np.zeros_like(split)
    steps = np.zeros(split.shape, np.float32)
    for tree in range(count):
        feedback.progress(tree / count)
        fitted = logistic(log_odds)
        derivatives = cases.weights * np.array([cases.present - fitted, fitted * (1 - fitted)])
        bag = np.flatnonzero(rng.random(len(log_odds)) < settings["BAG_FRACTION"])
        made, newton, reached = grower.grow(bag, derivatives)
        for k, (node, number) in enumerate(made):
            split[tree, node], left[tree, node] = number, 2 * k + 1
        steps[tree] = settings["SHRINKAGE"] * newton
        log_odds += steps[tree].take(reached)
    roots = np.arange(count) * split.shape[1]
    grown = NodeArrays(roots, (left + roots[:, None]).reshape(-1, 1) + np.arange(2), split.ravel())
    leaves_first = np.argsort(split >= 0, axis=1, kind="stable")
    trees = Trees.of(grown, np.argsort(leaves_first, axis=1).ravel(), data.splits)
    return BoostedFit(trees, np.take_along_axis(steps, leaves_first[:, : depth + 1], axis=1), intercept)


def _sweep(
    training: TrainingData, candidates: Sequence[Settings], values: Array, feedback: Feedback
) -> Iterator[SweepResult]:
    for run in runs_of(candidates, "TREES"):
        longest = max(run.values(), key=lambda settings: settings["TREES"])
        scores = _fit(training, longest, feedback.quiet()).staged_log_odds(
            values, [each["TREES"] for each in run.values()]
        )
        yield from (SweepResult(position, scores[settings["TREES"]]) for position, settings in run.items())


BOOSTED_TREES = Method(
    id="boostedtrees",
    label="Boosted trees",
    help="Adds up many small decision trees, each correcting a little of what the earlier ones got wrong (BRT, GBM). "
    "Strong with many records, and worth tuning." + CANCELS_PRIORS,
    citation="Friedman (2002) Computational Statistics & Data Analysis 38: 367–378; Elith et al. (2008) Journal of "
    "Animal Ecology 77: 802–813",
    transform="odds",
    fit=_fit,
    sweep=_sweep,
    swept=("TREES",),
    settings=(
        Setting(
            "TREES",
            "Number of trees",
            "More trees follow the records more closely; too many overfit.",
            int,
            400,
            minimum=1,
            maximum=50_000,
            grid=(50, 100, 150, 200, 300, 400, 600, 800, 1000),
        ),
        Setting(
            "DEPTH",
            "Splits per tree",
            "Also called interaction depth or tree complexity. With 1, predictors do not interact.",
            int,
            4,
            minimum=1,
            maximum=63,
            grid=(1, 2, 4, 8),
        ),
        Setting(
            "SHRINKAGE",
            "Shrinkage",
            "The learning rate: how much each tree counts. Smaller values need more trees.",
            float,
            0.01,
            minimum=1e-5,
            maximum=1,
            grid=(0.01, 0.05),
        ),
        Setting(
            "BAG_FRACTION",
            "Bag fraction",
            "The share of the rows, drawn at random, that each tree sees.",
            float,
            0.5,
            minimum=0.01,
            maximum=1,
        ),
    ),
    tags=("brt", "gbm", "gradient boosting", "machine learning"),
)
