"""LOBAG-OC (Drake 2014): one-class support vector machines on bootstrap samples of the records."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.linalg import matmul
from ..core.packages import require
from ..core.storing import stored
from ..core.threads import threaded
from .base import Method, TrainingData
from .columns import Standardiser, continuous_columns, kernel_matrix
from .densities.kernels import FLOOR, TILE
from .settings import Setting, Settings
from .votes import VOTES, Vote

TOLERANCE = 1e-4  # of the solver, as a share of the weight of all support vectors
MOST_MISSED = 0.1
LEAST_LEVEL = 1e-6  # of the solver's: one stray record must not widen an outline without limit
WIDTH_ROWS = 200  # whose pairs set the kernel width
SHARED_FROM = 200  # records, whose bootstrap samples have so nearly the same spread that one kernel serves them all


@stored("one-class-machine")
@dataclass(frozen=True)
class OneClassSvm:
    """One outline of the niche: a site z is inside where Σ weight · exp(−Σ precision · (z − vector)²) ≥ 1."""

    vectors: Array  # (s, q)
    weights: Array
    precisions: Array  # (q,)


@stored("lobag")
@dataclass(frozen=True)
class LobagFit(Vote):
    voters: tuple[OneClassSvm, ...]

    def count(self, rows: Array) -> Array:
        votes = np.zeros(rows.shape[1], np.int16)
        near = np.flatnonzero(self._within_reach(rows))
        features = np.vstack([np.square(rows[:, near]), rows[:, near], np.ones(len(near), rows.dtype)])
        tally = np.zeros(len(near), np.int16)
        for exact_terms, exact_weights in self._by_kernel:
            terms, weights = exact_terms.astype(rows.dtype), exact_weights.astype(rows.dtype)
            width = max(1, TILE // len(terms))
            for start in range(0, len(near), width):
                tile = matmul(terms, features[:, start : start + width])
                np.exp(tile.clip(FLOOR / 2, 0, out=tile), out=tile)
                tally[start : start + width] += (matmul(weights, tile) >= 1).sum(axis=0, dtype=np.int16)
        votes[near] = tally
        return votes

    @cached_property
    def _by_kernel(self) -> list[tuple[Array, Array]]:
        """The voters grouped by kernel, as each distinct vector's exponent in (z², z, 1), and the voters' weights."""
        alike: dict[bytes, list[OneClassSvm]] = {}
        for svm in self.voters:
            alike.setdefault(svm.precisions.tobytes(), []).append(svm)
        groups = []
        for svms in alike.values():
            vectors, position = np.unique(np.vstack([svm.vectors for svm in svms]), axis=0, return_inverse=True)
            voter = np.repeat(np.arange(len(svms)), [len(svm.weights) for svm in svms])
            weights = np.zeros((len(svms), len(vectors)))
            weights[voter, position.ravel()] = np.concatenate([svm.weights for svm in svms])
            slopes = vectors * svms[0].precisions
            squares = np.broadcast_to(-svms[0].precisions, slopes.shape)
            groups.append((np.column_stack([squares, 2 * slopes, -(slopes * vectors).sum(axis=1)]), weights))
        return groups

    def _within_reach(self, rows: Array) -> Array:
        """Return a mask of the sites that no single predictor puts too far from every support vector: few, on most
        maps.
        """
        lows, highs = [], []
        for svm in self.voters:
            reach = np.sqrt(np.log(svm.weights.sum()) / svm.precisions)
            lows.append(svm.vectors.min(axis=0) - reach)
            highs.append(svm.vectors.max(axis=0) + reach)
        return ((rows >= np.min(lows, axis=0)[:, None]) & (rows <= np.max(highs, axis=0)[:, None])).all(axis=0)


def automatic_gamma(rows: Array) -> float:
    """Return the mean of 1 / the 10% and 90% quantiles of the squared distances between (n, q) rows (Caputo et al.
    2002).
    """
    from scipy.spatial.distance import pdist

    squares = pdist(rows[:WIDTH_ROWS], "sqeuclidean")
    return float(np.mean(1 / np.quantile(squares[squares > 0], [0.1, 0.9]))) if squares.any() else 1.0


def fit_machine(
    distinct: Array, counts: Array, standardise: Standardiser, nu: float, gamma: float, out_of_bag: Array
) -> OneClassSvm:
    """Return a one-class SVM (Schölkopf et al. 2001) of a sample that has so many copies of each of the (m, q) rows.

    An outline hugs its own sample, and with few records misses most new ones. So it is widened until it leaves out no
    more than a tenth (or `nu`) of the records that the sample did not draw.
    """
    from sklearn import config_context
    from sklearn.svm import OneClassSVM

    slack = TOLERANCE * nu * counts.sum()
    with config_context(skip_parameter_validation=True, assume_finite=True):
        svm = OneClassSVM(nu=nu, gamma=gamma, tol=slack).fit(standardise(distinct), sample_weight=counts)
    # Support vectors lie on the boundary, to within the solver's tolerance. The boundary is inside.
    level = max(svm.offset_[0] - slack, svm.offset_[0] / 2)
    if len(out_of_bag):
        kernels = kernel_matrix(standardise(out_of_bag), svm.support_vectors_, gamma)
        reached = np.quantile(matmul(kernels, svm.dual_coef_[0]), max(nu, MOST_MISSED), method="lower")
        level = np.clip(reached * (1 - TOLERANCE), level * LEAST_LEVEL, level)
    return OneClassSvm(distinct[svm.support_], svm.dual_coef_[0] / level, gamma / standardise.sd**2)


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> LobagFit:
    require("LOBAG-OC", "sklearn")
    standardiser = Standardiser.of(training.presences, continuous_columns(training.variables, "LOBAG-OC", feedback))
    records, gamma = standardiser(training.presences), settings["GAMMA"]
    shared = len(records) >= SHARED_FROM  # a map then needs each record's kernel once, rather than once for each voter
    if shared and not gamma:
        rng = np.random.default_rng(training.seed)
        gamma = float(np.mean([automatic_gamma(rng.choice(records, WIDTH_ROWS)) for _ in range(20)]))
    distinct, site = np.unique(records, axis=0, return_inverse=True)
    of_all = Standardiser.of(records, range(records.shape[1]))

    def member(number: int) -> OneClassSvm:
        drawn = np.random.default_rng([training.seed, number]).integers(len(records), size=len(records))
        counts = np.bincount(site.ravel()[drawn], minlength=len(distinct))
        out_of_bag = np.delete(records, drawn, axis=0)
        standardise = of_all if shared else Standardiser.of(records[drawn], range(records.shape[1]))
        own = gamma or automatic_gamma(standardise(records[drawn]))
        return fit_machine(distinct[counts > 0], counts[counts > 0], standardise, settings["NU"], own, out_of_bag)

    return LobagFit(standardiser, tuple(threaded(member, range(settings["VOTES"]), feedback)))


LOBAG = Method(
    id="lobag",
    label="LOBAG-OC",
    help="Draws many smooth outlines of the niche, each by a one-class support vector machine on a bootstrap sample "
    "of the records. A cell's suitability is the share of outlines that hold it. It needs no background. Continuous "
    "predictors only. Needs scikit-learn.",
    citation="Drake (2014) Ecosphere 5: 76",
    transform="share",
    fit=_fit,
    settings=(
        VOTES,
        Setting(
            "NU",
            "Share of records left outside (ν)",
            "The most that each outline may leave out. Larger values give a tighter niche.",
            float,
            0.01,
            minimum=1e-4,
            maximum=0.99,
            grid=(2**-8, 2**-6, 2**-4, 2**-2),
        ),
        Setting(
            "GAMMA",
            "Kernel sharpness (γ)",
            "Larger values let an outline follow the records more closely. Left empty, it is set from the distances "
            "between the records.",
            float,
            None,
            minimum=1e-4,
            maximum=100,
            grid=(2**-8, 2**-6, 2**-4, 2**-2),
        ),
    ),
    presence_only=True,
    tags=("one-class", "support vector machine", "svm", "bagging", "presence-only"),
)
