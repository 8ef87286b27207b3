"""One network for many species: shared hidden layers, and an output for each (after Ryckewaert et al. 2025).

Each output tells a species' records from the sites of all records, so a rare species needs to learn only how to weigh
the gradients that set species apart. What they have in common, sampling bias above all, would otherwise take over the
hidden layers. A pooled model of those sites against the background puts it back, since

    species / background = (species / sites) × (sites / background).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...core.arrays import Array, row_keys
from ...core.feedback import Feedback
from ...core.linalg import matmul
from ...core.reuse import in_two_steps
from ...core.samples import Variable
from ...core.storing import stored
from ...core.threads import threaded
from ..base import Borrowed, Community, Fit, TrainingData
from ..learners.cases import logistic
from ..learners.inputs import tiles
from .process import ProcessFit, fit_process
from .scores import NormalScores

LEAST_SPECIES = 3
NETWORKS = 2  # averaged, as each depends a little on its random start
UNITS = 64  # three networks of 96 cost three times as much to map, and gain under 0.001 of AUC on NCEAS
ROWS_AT_ONCE = 2**14  # whose upper units are held while mapping
BATCH = 256
LEARNING_RATE = 3e-3
LEAST_STEPS, MOST_STEPS = 1000, 4000
LEAST_DECAY = 1.5e-3
PRIOR_PRECISION = 5.0  # of each weight: the fewer the records, the stronger the weight decay


@stored("community-network")
@dataclass(frozen=True)
class CommunityFit(Fit):
    """The mean over the networks of one species' output."""

    scores: NormalScores
    first: Array  # (networks, inputs, units)
    second: Array  # (networks, units + 1, units); here and below, the last row is the bias
    output: Array  # (networks, units + 1)
    pooled: ProcessFit | None  # None where the sites are the background

    def log_ratio(self, values: Array) -> Array:
        total = np.empty(len(values))
        for start in range(0, len(values), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            total[rows] = in_two_steps((self._key, start), self._features, self._output, values[rows])
        return total

    @cached_property
    def _key(self) -> tuple[bytes, ...]:
        """A key that all species of a community share, even if they were read from separate files."""
        return self.first.tobytes(), self.second.tobytes(), self.pooled.heights.tobytes() if self.pooled else b""

    def _features(self, values: Array) -> Array:
        """Return all that the species share: the networks' upper units, and last the pooled log odds."""
        inputs, units = self.scores(values), self.first.shape[2]
        features = np.empty((len(values), len(self.first) * units + 1), np.float32)
        for rows in tiles(len(values), units):
            for k, (first, second) in enumerate(zip(self.first, self.second, strict=True)):
                features[rows, k * units : (k + 1) * units] = _hidden(inputs[rows], first, second)[1]
        features[:, -1] = 0 if self.pooled is None else self.pooled.log_ratio(values)
        return features

    def _output(self, features: Array) -> Array:
        weights = np.append(self.output[:, :-1] / len(self.output), np.float32(1))
        return matmul(features, weights) + self.output[:, -1].mean()


def _hidden(inputs: Array, first: Array, second: Array) -> tuple[Array, Array]:
    lower = matmul(inputs, first)
    upper = matmul(lower.clip(0, np.inf, out=lower), second[:-1])
    upper += second[-1]
    return lower, upper.clip(0, np.inf, out=upper)


class _Sites:
    """The distinct recorded sites, and what each adds to the loss when it is drawn for a batch."""

    def __init__(self, variables: tuple[Variable, ...], records: Sequence[Array]) -> None:
        from scipy.sparse import csr_matrix

        rows = np.concatenate(records)
        _, distinct, site = np.unique(row_keys(rows), return_index=True, return_inverse=True)
        self.values, self.records = rows[distinct], len(rows)
        self.scores = NormalScores.of(variables, self.values)
        self.inputs = np.ascontiguousarray(self.scores(self.values))
        counts = np.array([len(each) for each in records])
        species = np.repeat(np.arange(len(counts)), counts)
        # Well-recorded species should count for more, but not drown out the rest.
        self.emphasis = (np.sqrt(counts) / np.sqrt(counts).sum()).astype(np.float32)
        presence = csr_matrix((1 / counts[species], (site, species)), (len(distinct), len(counts)))
        chance = (1 / len(distinct) + presence @ self.emphasis) / 2
        self.cumulative = np.cumsum(chance)
        self.contrast = (1 / (len(distinct) * BATCH * chance)).astype(np.float32)
        self.presence = presence.multiply(1 / (BATCH * chance[:, None])).tocsr().astype(np.float32)

    def gradients(self, layers: Sequence[Array], rng: np.random.Generator) -> list[Array]:
        """Return the gradients of the log loss with balanced classes, from one batch."""
        batch = self.cumulative[:-1].searchsorted(rng.random(BATCH) * self.cumulative[-1], "right")
        inputs, presence = self.inputs[batch], self.presence[batch].toarray()
        lower, upper = _hidden(inputs, *layers[:2])
        log_odds = matmul(upper, layers[2][:-1]) + layers[2][-1]
        at_output = (logistic(log_odds) * (self.contrast[batch, None] + presence) - presence) * (2 * self.emphasis)
        at_upper = matmul(at_output, layers[2][:-1].T) * (upper > 0)
        at_lower = matmul(at_upper, layers[1][:-1].T) * (lower > 0)
        return [
            matmul(inputs.T, at_lower),
            np.vstack([matmul(lower.T, at_upper), at_upper.sum(axis=0)]),
            np.vstack([matmul(upper.T, at_output), at_output.sum(axis=0)]),
        ]


def _train(sites: _Sites, rng: np.random.Generator, feedback: Feedback) -> list[Array]:
    """Return the three weight matrices, by Adam (Kingma & Ba 2015) with a learning rate that falls linearly to zero."""
    shapes = list(pairwise([sites.inputs.shape[1] - 1, UNITS, UNITS, len(sites.emphasis)]))
    layers = [np.r_[rng.normal(0, n**-0.5, (n, k)), np.zeros((1, k))].astype(np.float32) for n, k in shapes]
    layers[2] /= 10
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    steps = int(np.clip(10 * sites.records / BATCH, LEAST_STEPS, MOST_STEPS))
    decay = LEAST_DECAY + PRIOR_PRECISION / sites.records
    for step in range(1, steps + 1):
        feedback.check()
        rate = LEARNING_RATE * (1 - (step - 1) / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, mean, square in zip(layers, sites.gradients(layers, rng), means, squares, strict=True):
            gradient[:-1] += decay * layer[:-1]
            gradient += 1e-12  # holds the weights of dead units above the subnormal numbers, which are very slow
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            layer -= rate * mean / np.sqrt(square)
    return layers


def share_network(community: Community, feedback: Feedback) -> list[Borrowed | None]:
    count = len(community.records)
    if count < LEAST_SPECIES:
        feedback.note(f"Each species was modelled on its own: a shared network needs {LEAST_SPECIES} or more species.")
        return [None] * count
    # A column that is constant, or a twin, may be dropped from a species' own fit, which then could not supply it.
    background = community.background
    by_name = np.argsort([variable.name for variable in community.variables])
    distinct = by_name[np.sort(np.unique(background[:, by_name], axis=1, return_index=True)[1])]
    columns = distinct[np.ptp(background[:, distinct], axis=0) > 0]
    if not len(columns):
        return [None] * count
    variables = tuple(community.variables[j] for j in columns)
    sites = _Sites(variables, [records[:, columns] for records in community.records])
    pooled = _pooled(variables, sites.values, background[:, columns], community, feedback)
    streams = [np.random.default_rng([community.seed, 2, number]) for number in range(NETWORKS)]
    networks = list(threaded(lambda rng: _train(sites, rng, feedback), streams, feedback))
    first, second, outputs = (np.array(layer) for layer in zip(*networks, strict=True))
    fits = (CommunityFit(sites.scores, first, second, outputs[:, :, k].copy(), pooled) for k in range(count))
    return [Borrowed(variables, fit, count) for fit in fits]


def _pooled(
    variables: tuple[Variable, ...], sites: Array, background: Array, community: Community, feedback: Feedback
) -> ProcessFit | None:
    weights = community.weights / community.weights.mean()
    if np.ptp(weights) == 0 and np.array_equal(np.unique(row_keys(sites)), np.unique(row_keys(background))):
        return None
    nothing_appended = np.zeros(len(background), bool)
    return fit_process(
        TrainingData(variables, sites, background, weights, nothing_appended, seed=community.seed), feedback
    )
