"""Maxent along its regularisation path: many multipliers for little more than the price of a few."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ..base import SweepResult, TrainingData
from .features import Features
from .solver import Solver

_BLOCK = 24  # multipliers that are solved together
_BLOCK_VALUES = 300_000  # and at most this many fits × rows
_BLOCK_RATIO = 1.4  # of the largest to the smallest: within it, one Hessian serves them all
_CREDIT_STEPS = 60


def _optima(
    features: Features, weights: Array, multipliers: Array, feedback: Feedback
) -> Iterator[tuple[slice, Array | SdmError]]:
    """Yield each block of the descending multipliers, with its (fits, features) coefficients or why it has none."""
    solver, start = Solver(features, weights, feedback), 0
    most = min(_BLOCK, max(1, _BLOCK_VALUES // len(weights)))
    while start < len(multipliers):
        if not multipliers[start]:  # without a penalty, where a fit ends may depend on where it starts
            solver = Solver(features, weights, feedback)
        block = slice(start, start + np.sum(multipliers[start : start + most] * _BLOCK_RATIO >= multipliers[start]))
        try:
            yield block, solver.solve(multipliers[block, None] * features.penalty)
        except SdmError as error:
            if block.stop - start > 1:
                most = 1  # solve them singly, so that one failure does not fail the whole block
                continue
            yield block, error
        start = block.stop


def sweep_path(
    training: TrainingData, classes: str, multipliers: dict[int, float], values: Array, feedback: Feedback
) -> Iterator[SweepResult]:
    """Return the log ratio at `values` for each multiplier, given by position."""
    features = Features(training, classes)
    positions = sorted(multipliers, key=lambda position: -multipliers[position])
    descending = np.array([multipliers[position] for position in positions])
    for block, beta in _optima(features, training.weights, descending, feedback):
        if isinstance(beta, SdmError):
            yield SweepResult(positions[block.start], beta)
            continue
        used = np.flatnonzero(beta.any(axis=0))
        log_ratios = features.terms.take(used).sum(beta[:, used], values)
        yield from map(SweepResult, positions[block], log_ratios, np.count_nonzero(beta, axis=1).tolist())


def credited_gain(training: TrainingData, classes: str, multiplier: float, feedback: Feedback) -> Array:
    """Return each variable's part of the regularised gain. A product's part is split equally.

    As the multiplier falls, that gain grows at the rate Σ penalty·|β|, and each feature is credited with its own term.
    """
    features, variables = Features(training, classes), len(training.variables)
    gradient = features.target - features.background.mean(training.weights / training.weights.sum())
    first_entry = np.max(np.abs(gradient) / features.penalty, initial=0)
    if first_entry <= multiplier:
        return np.zeros(variables)
    multipliers = np.geomspace(first_entry, max(multiplier, 1e-4 * first_entry), _CREDIT_STEPS)
    sizes = np.empty((_CREDIT_STEPS, len(features.terms)))
    for block, beta in _optima(features, training.weights, multipliers, feedback):
        if isinstance(beta, SdmError):
            raise beta
        sizes[block] = np.abs(beta)
    credit = -np.diff(multipliers) @ (sizes[1:] + sizes[:-1]) / 2 * features.penalty
    terms = features.terms
    return (np.bincount(terms.first, credit, variables) + np.bincount(terms.second, credit, variables)) / 2
