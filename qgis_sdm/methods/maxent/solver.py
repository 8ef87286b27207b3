"""Minimise  −target·β + log Σ weight·exp(η) + Σ penalty·|β|  by proximal Newton steps on a working set.

Neighbouring hinges are nearly collinear, which is what makes coordinate descent slow and makes it stop early.
A block of similar penalties is solved together: each fit is a row of every array, and all share one Hessian.
"""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from .features import Features
from .newton import NO_OPTIMUM, newton_step
from .terms import HINGE, THRESHOLD
from .working import WorkingSet

TOLERANCE = 1e-4  # on the optimality condition, as a share of each feature's penalty
_UNPENALISED_TOLERANCE = 1e-11
_MOST_ENTERING = 40  # new features per step
_MOST_ENTERING_BLOCK = 16  # fewer, as a block starts near its optima and each costs once per fit
_MANY_ROWS = 50_000  # with more, as few enter a single fit, since each takes 12 bytes a row
_STALE = 0.2  # the Hessian is renewed after a step that leaves more than this share of the violation
_FAST_STEPS = 25  # with a float32 Hessian; a fit that needs more is ill-conditioned and goes on in float64
_MAX_STEPS = 300


def solve(features: Features, weights: Array, penalty: Array, feedback: Feedback, guess: Array | None = None) -> Array:
    """Return the coefficients of the scaled features, at the optimum."""
    solver = Solver(features, weights, feedback)
    if guess is not None:
        solver.approach(guess, penalty)
    return solver.solve(penalty[None])[0]


class Solver:
    """A solver that starts each call of `solve` from the last optimum, and with its Hessian."""

    def __init__(self, features: Features, weights: Array, feedback: Feedback) -> None:
        self._features, self._feedback = features, feedback
        self._working = WorkingSet(features.background)
        self._beta = np.zeros((1, len(features.terms)))
        self._logs = np.log(weights / weights.sum())[None]  # of each background row's share
        self._most_gain = 1 - self._logs.min()  # no optimum gains more than −log(least share); beyond it β diverges

    def approach(self, guess: Array, penalty: Array) -> None:
        """Move from zero towards these coefficients, for as far as that is an improvement."""
        chosen, shares = np.flatnonzero(guess), np.exp(self._logs)
        change = self._working.sum(guess[None, chosen], chosen)
        predicted_gain = self._features.target @ guess - change @ shares[0] - penalty @ np.abs(guess)
        if predicted_gain[0] > 0:
            length, self._logs, _ = _line_search(self._logs, shares, change, predicted_gain)
            self._beta = length * guess

    def solve(self, penalty: Array) -> Array:
        """Return (fits, features) coefficients for (fits, features) penalties.

        A fit leaves the block at its optimum.
        """
        design, working = self._features.background, self._working
        solved, pending, before = np.empty(penalty.shape), np.arange(len(penalty)), np.full(len(penalty), np.inf)
        # Until the first step the fits share one distribution, so `logs`, `shares` and `mean` have one row.
        beta, logs, shares = self._beta.repeat(len(penalty), axis=0), self._logs, np.exp(self._logs)
        for step in range(_MAX_STEPS):
            self._feedback.check()
            mean = design.mean(shares)
            gradient, inactive = self._features.target - mean, beta == 0
            sign = np.sign(np.where(inactive, gradient, beta))
            net_gradient = sign * gradient - penalty  # the gain per unit of growth in |β|
            if (np.einsum("ij,ij->i", net_gradient, np.abs(beta)) > self._most_gain).any():  # a lower bound on the gain
                break
            excess = net_gradient / np.maximum(TOLERANCE * penalty, _UNPENALISED_TOLERANCE)
            unsettled = (np.abs(excess) * ~inactive).max(axis=1, initial=0)
            worst = np.maximum(unsettled, excess.max(axis=1, initial=0))
            done = worst <= 1
            solved[pending[done]] = beta[done]
            if done[-1] and pending[-1] == len(solved) - 1:
                self._beta, self._logs = beta[-1:].copy(), logs[-1:].copy()
            if done.all():
                return solved
            stale = step == 1 or step >= _FAST_STEPS or not working.ready or (unsettled > _STALE * before)[~done].any()
            before = worst
            if done.any():
                pending, before, penalty, beta, inactive, sign, net_gradient, excess = (
                    rows[~done] for rows in (pending, before, penalty, beta, inactive, sign, net_gradient, excess)
                )
                if step:
                    logs, shares, mean = logs[~done], shares[~done], mean[~done]
            most = _MOST_ENTERING if len(excess) == 1 and logs.shape[1] <= _MANY_ROWS else _MOST_ENTERING_BLOCK
            wanted = ~inactive.all(axis=0) | _entering(excess, inactive, design.terms.kind, most)
            if stale:
                middle = len(shares) // 2
                working.refresh(wanted, shares[middle], mean[middle], np.float32 if step < _FAST_STEPS else np.float64)
            chosen = np.flatnonzero(wanted)
            sign, size, net_gradient = sign[:, chosen], np.abs(beta[:, chosen]), net_gradient[:, chosen]
            growth = newton_step(working.covariance(chosen), sign, size, net_gradient, working.ridge) - size
            change = working.sum(sign * growth, chosen)
            length, logs, shares = _line_search(logs, shares, change, (net_gradient * growth).sum(axis=1))
            beta[:, chosen] = sign * (size + length * growth)
        raise SdmError(NO_OPTIMUM)


def _entering(excess: Array, inactive: Array, kind: Array, most: int) -> Array:
    """Return a mask of the features that most violate the KKT conditions.

    Among neighbouring knots, only local maxima.
    """
    peak = (excess > 1) & inactive
    first, last = kind.searchsorted([HINGE, THRESHOLD + 1])
    if first < last:
        # With no rows between two knots their features are equal. A tie goes to the one in use, so that the
        # parameter count of the AICc holds no twins.
        height = excess[:, first:last] * (1 + 1e-6 * ~inactive[:, first:last])
        rising = height[:, 1:] > height[:, :-1]
        peak[:, first + 1 : last] &= rising
        peak[:, first : last - 1] &= ~rising
    worst = (excess * peak).max(axis=0)
    chosen = worst > 0
    if np.count_nonzero(chosen) > most:
        chosen[np.argsort(-worst, kind="stable")[most:]] = False
    return chosen


def _line_search(logs: Array, shares: Array, change: Array, predicted_gain: Array) -> tuple[Array, Array, Array]:
    """Backtrack by Armijo's rule, on (fits, n) arrays. Returns the step lengths, and the new log shares and shares."""
    change -= np.matmul(change[:, None], shares[:, :, None])[:, 0]
    length = 30 / np.maximum(change.max(axis=1), 30)  # rows too rare to show in the Hessian must not overflow
    while True:
        moved = logs + (change if length.min() == 1 else length[:, None] * change)
        shares = np.exp(moved)
        total = shares.sum(axis=1, keepdims=True)
        loss = np.log(total)  # beyond the linear term
        poor = (loss[:, 0] > 0.9 * length * predicted_gain + 1e-14) & (length > 1e-12)  # 1e-14 allows for rounding
        if not poor.any():
            moved -= loss
            shares *= 1 / total
            return length[:, None], moved, shares
        length[poor] /= 2
