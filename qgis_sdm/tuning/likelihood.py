"""The likelihood of records under a map, and whether one map's is clearly greater than another's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, log_sum_exp
from ..core.samples import Samples

# The share of records that are taken to fall anywhere. Without it, one stray record would decide between two maps, and
# a map with zeros, such as a vote, would have no likelihood.
_STRAY = 0.01


class Records:
    """Some records, and the landscape that they could have fallen on."""

    def __init__(self, samples: Samples, rows: Array, probabilities: bool) -> None:
        """`rows` is a mask of both. With `probabilities`, scores are the log odds of presence at surveyed sites."""
        self._presences, self._probabilities = np.flatnonzero(rows & samples.presence), probabilities
        self._landscape, area = samples.landscape(rows)
        # Effort weighs the landscape, so that a search cannot relearn a bias. A prior is part of the score.
        effort = samples.offset(self._landscape) / (1 if samples.prior is None else samples.prior[self._landscape])
        self._weights = area * effort / (area @ effort)

    def log_likelihoods(self, score: Array) -> Array:
        """From the score at every sample: the log of how much likelier each record is than under a flat map."""
        log_rate = -np.logaddexp(0, -score) if self._probabilities else score
        log_mean = log_sum_exp(log_rate[self._landscape], self._weights)
        if log_mean == -math.inf:  # zero throughout, which is flat too
            return np.zeros(len(self._presences))
        return np.logaddexp(log_rate[self._presences] - log_mean + math.log1p(-_STRAY), math.log(_STRAY))


def held_out_records(samples: Samples, fold: int, probabilities: bool) -> list[Records]:
    """A fold's records within its own block, if it has one; then within the whole background, if there is one.

    The first shows whether a map finds the records in a new place, and the second whether it rates that place rightly.
    """
    held, background = samples.fold == fold, samples.usable & ~samples.presence
    landscapes = [held] if (held & background).any() else []
    if not samples.absences:
        landscapes.append(held | background)
    return [Records(samples, rows, probabilities) for rows in landscapes]


def gain_less_error(folds: Sequence[Sequence[Array]], baseline: Sequence[Sequence[Array]]) -> float:
    """The mean gain in log likelihood less its standard error, on the landscape where that is least.

    Both arguments hold, for each fold, the log likelihoods of its `held_out_records`.
    """
    return min(
        _mean_less_error([ours[at] - theirs[at] for ours, theirs in zip(folds, baseline, strict=True)])
        for at in (0, -1)
    )


def _mean_less_error(folds: Sequence[Array]) -> float:
    """Neighbouring records err together, so the error is the larger of those among records and among folds."""
    records, means = np.concatenate(folds), np.array([fold.mean() for fold in folds])
    errors = [values.std(ddof=1) / math.sqrt(len(values)) for values in (records, means) if len(values) > 1]
    return float(records.mean() - max(errors, default=math.inf))
