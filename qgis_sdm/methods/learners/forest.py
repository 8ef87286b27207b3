"""Random forests (Breiman 2001), grown by scikit-learn, and forests of extremely randomised trees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.packages import require
from ...core.storing import stored
from ...core.threads import threaded
from ..base import Fit, Method, SweepResult, TrainingData
from ..settings import Setting, Settings, runs_of
from .cases import CANCELS_PRIORS, cases_of
from .extra_trees import Nodes, grow_extra_trees
from .regions import ValueBox
from .splits import Binned, Splits, binned
from .trees import NodeArrays, Trees, running_totals

LEAST_CUTS, MOST_CUTS, CUTS_IN_ALL = 63, 255, 2040  # a map tests every cell against every cut
FULL_ROWS = 1000  # per tree, beyond which a classic forest draws only a share of the records
QUICK_TREES, QUICK_ROWS = 100, 100_000  # a quick fit stops when it has this many trees, and rows in all of them
MOST_ROWS = 10_000  # per tree, which bounds a tree's size and so the cost of maps
BATCH = 20  # classic trees that share a thread and a random stream
VALUES_AT_ONCE = 400_000  # that a batch of extremely randomised trees tries in one level
SMALL_TREES, SMALL_ROWS, SMALL_CUTS = 200, 600, 31  # of a small forest: rows for each tree, and cuts for each predictor
GOLDEN = (5**0.5 - 1) / 2


@stored("forest")
@dataclass(frozen=True)
class ForestFit(Fit):
    trees: Trees  # a leaf's code is its vote

    def log_ratio(self, values: Array) -> Array:
        return _log_odds(self._everywhere.votes(values), self.trees.count)

    @property
    def voting_trees(self) -> int:
        return self.trees.count

    def staged_log_odds(self, values: Array, counts: list[int]) -> dict[int, Array]:
        """Return the (n,) log odds from the first so many trees, for each of the counts."""
        votes = running_totals(self.trees.leaves(values), counts, len(values))
        return {count: _log_odds(total, count) for count, total in votes.items()}

    @cached_property
    def _everywhere(self) -> ValueBox:
        return ValueBox(self.trees)


def _log_odds(votes: Array, count: int) -> Array:
    """Return the empirical logit: half a vote is added to each side, to keep it finite."""
    return np.log((votes + 0.5) / (count - votes + 0.5))


class _FullForest(NamedTuple):
    """Trees from which any larger NODE_SIZE is had by pruning."""

    grown: NodeArrays
    splits: Splits
    rows: Array  # (nodes,) how many drawn rows each holds
    votes: Array  # (nodes,) its vote, were it a leaf

    def pruned(self, node_size: int) -> ForestFit:
        divided = self.rows > node_size
        divided[self.grown.roots] = True  # always split, or very few records would give a flat map
        grown = self.grown._replace(split=np.where(divided, self.grown.split, -1))
        return ForestFit(Trees.of(grown, self.votes, self.splits))


def _rows_per_tree(training: TrainingData) -> int:
    return len(training.background) if training.absences else 2 * len(training.presences)


def _tree_count(training: TrainingData, settings: Settings) -> int:
    rows = _rows_per_tree(training)
    return min(settings["TREES"], max(QUICK_TREES, QUICK_ROWS // rows)) if training.quick else settings["TREES"]


def _grow(
    training: TrainingData, settings: Settings, feedback: Feedback, most_rows: int = MOST_ROWS, cuts: int | None = None
) -> _FullForest:
    if classic := settings["SPLITS"] == "best":
        require("The random forest", "sklearn")
    cases, count = cases_of(training), _tree_count(training, settings)
    predictors = len(training.variables)
    data = binned(cases, training.variables, cuts or min(max(CUTS_IN_ALL // predictors, LEAST_CUTS), MOST_CUTS))
    tried = settings["VARIABLES_PER_SPLIT"] or isqrt(predictors)
    feedback.chosen["VARIABLES_PER_SPLIT"] = min(tried, predictors)
    if tried > predictors:
        feedback.note(f"VARIABLES_PER_SPLIT is {tried}, but there are {predictors} predictors: all were tried.")
    # A predictor's classes are columns of their own, which must not crowd out the other predictors.
    columns = round(min(1, tried / predictors) * data.bins.shape[1])
    # Rows are drawn by weight, each class along its own stretch of the summed weights, so every tree has both.
    edges = np.cumsum(cases.weights)
    size = round(edges[-1])
    if classic and not training.absences:
        # Such trees overfit many records. Smaller draws make them less alike, and cheaper (Probst et al. 2019).
        size = min(size, isqrt(size * FULL_ROWS))
    size = min(size, most_rows)
    sides = (0, cases.presence_count), (cases.presence_count, edges[-1])
    presences = int(np.clip(round(size * cases.presence_count / edges[-1]), 1, size - 1))
    low, high = np.repeat(sides, [presences, size - presences], axis=0).T

    step = BATCH if classic else max(1, VALUES_AT_ONCE // (size * columns))

    def batch(start: int) -> Nodes:
        rng, trees = np.random.RandomState(np.random.PCG64([training.seed, start])), min(step, count - start)

        def draws() -> Iterator[tuple[Array, Array]]:
            for _ in range(trees):
                feedback.check()
                spots = np.sort(low + (high - low) * rng.random_sample(size))
                yield np.unique(edges[:-1].searchsorted(spots, "right"), return_counts=True)

        if classic:
            return _joined([_classic_tree(data, cases.present, *draw, columns, rng) for draw in draws()])
        keys = rng.randint(2**63, size=step, dtype=np.uint64)[:trees]
        return grow_extra_trees(data, cases.present, list(draws()), keys, columns, settings["NODE_SIZE"])

    nodes = _joined(list(threaded(batch, range(0, count, step), feedback)))
    roots = np.unique(nodes.tree, return_index=True)[1]
    # A leaf votes 1 if its share of presences beats a cut-off that is uniform over the trees: no bias.
    votes = nodes.share > ((0.5 + np.arange(count) * GOLDEN) % 1)[nodes.tree]
    return _FullForest(NodeArrays(roots, nodes.children, nodes.split), data.splits, nodes.rows, votes)


def _classic_tree(
    data: Binned, present: Array, rows: Array, copies: Array, tried: int, rng: np.random.RandomState
) -> Nodes:
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor  # on 0 and 1 it splits as Gini does, with less checking per tree

    grower = DecisionTreeRegressor(max_features=tried, random_state=rng)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        tree = grower.fit(data.bins[rows].astype(np.float32), present[rows], copies.astype(float), False).tree_
    split = np.where(tree.feature < 0, -1, data.first[tree.feature.clip(0)] + tree.threshold.astype(int))
    children = np.column_stack([tree.children_left, tree.children_right])
    whole = (part.astype(np.int32) for part in (np.zeros(len(split)), children, split, tree.weighted_n_node_samples))
    return Nodes._make([*whole, tree.value[:, 0, 0].copy()])


def _joined(parts: Sequence[Nodes]) -> Nodes:
    renumbered, trees, nodes = [], 0, 0
    for part in parts:
        renumbered.append(part._replace(tree=part.tree + trees, children=part.children + nodes))
        trees, nodes = trees + int(part.tree.max()) + 1, nodes + len(part.tree)
    return Nodes(*map(np.concatenate, zip(*renumbered, strict=True)))


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> ForestFit:
    return _grow(training, settings, feedback).pruned(settings["NODE_SIZE"])


def fit_small_forest(training: TrainingData, feedback: Feedback) -> ForestFit:
    """Grow extremely randomised trees with some 15,000 nodes in all, however many the rows.

    Each node costs time in every cell of a map. Alone they are a little worse than a full forest, but in a
    blend with smooth models nearly as good.
    """
    node_size = max(10, min(_rows_per_tree(training), SMALL_ROWS) // 20)
    settings = RANDOM_FOREST.resolve({"SPLITS": "random", "TREES": SMALL_TREES, "NODE_SIZE": node_size})
    return _grow(replace(training, quick=False), settings, feedback, SMALL_ROWS, SMALL_CUTS).pruned(node_size)


def _sweep(
    training: TrainingData, candidates: Sequence[Settings], values: Array, feedback: Feedback
) -> Iterator[SweepResult]:
    for run in runs_of(candidates, "TREES", "NODE_SIZE"):
        longest = max(run.values(), key=lambda settings: settings["TREES"])
        node_sizes = {settings["NODE_SIZE"] for settings in run.values()}
        forest = _grow(training, {**longest, "NODE_SIZE": min(node_sizes)}, feedback.quiet())
        for node_size in node_sizes:
            feedback.check()
            counts = {at: _tree_count(training, each) for at, each in run.items() if each["NODE_SIZE"] == node_size}
            scores = forest.pruned(node_size).staged_log_odds(values, list(counts.values()))
            yield from (SweepResult(position, scores[count]) for position, count in counts.items())


RANDOM_FOREST = Method(
    id="randomforest",
    label="Random forest",
    help="Lets hundreds of decision trees vote, each grown on a random draw of the records and as many background "
    "points. It finds thresholds and interactions by itself and needs little tuning. Needs scikit-learn, unless "
    "the cuts are random." + CANCELS_PRIORS,
    citation="Breiman (2001) Machine Learning 45: 5–32; Valavi et al. (2021) Ecography 44: 1731–1742",
    transform="odds",
    fit=_fit,
    sweep=_sweep,
    swept=("TREES", "NODE_SIZE"),
    cheap_sweep=True,
    settings=(
        Setting(
            "TREES",
            "Number of trees",
            "More trees give a steadier map, and take longer. They do not overfit. With many records, the refits that "
            f"only score the model grow fewer, down to {QUICK_TREES}.",
            int,
            500,
            minimum=1,
            maximum=10_000,
        ),
        Setting(
            "VARIABLES_PER_SPLIT",
            "Predictors tried at each split",
            "Known as mtry. Fewer make the trees more varied. Left empty: the square root of the number of predictors.",
            int,
            None,
            minimum=1,
            maximum=10_000,
            grid=(1, 2, 3, 5),
        ),
        Setting(
            "NODE_SIZE",
            "Node size",
            "A node with this many rows or fewer is not split again. Larger values give smoother maps.",
            int,
            10,
            minimum=1,
            maximum=MOST_ROWS,
            grid=(1, 3, 5, 10, 20, 40),
        ),
        Setting(
            "SPLITS",
            "Choice of cuts",
            "'best' searches each predictor for its best cut, as the classic random forest does. 'random' tries one "
            "random cut in each (extremely randomised trees), which gives smoother responses.",
            str,
            "best",
            choices=("best", "random"),
            grid=("best", "random"),
        ),
    ),
    tags=("rf", "extra trees", "down-sampled", "machine learning"),
)
