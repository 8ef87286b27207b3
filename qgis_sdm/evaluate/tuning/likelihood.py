"""The likelihood of records under a map, and whether one map's is clearly greater than another's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array, log_sum_exp
from ...core.samples import Samples

# The share of records that are taken to fall anywhere. Without it, one stray record would decide between two maps, and
# a map with zeros, such as a vote, would have no likelihood.
_STRAY = 0.01
# With this many records the error counts twice. Few records seldom include the one that an overfitted map would miss.
_FEW_RECORDS = 40


class RecordLikelihood:
    """The point-process likelihood of some records, given the landscape that they could have fallen on."""

    def __init__(self, samples: Samples, rows: Array, probabilities: bool) -> None:
        """Take the records and landscape that `rows` masks. With `probabilities`, scores are log odds of presence."""
        self._presences, self._probabilities = np.flatnonzero(rows & samples.presence), probabilities
        self._landscape, area = samples.landscape(rows)
        # The landscape is weighted by effort, so that relearning a bias gains nothing. The score includes the prior.
        effort = samples.offset(self._landscape) / (1 if samples.prior is None else samples.prior[self._landscape])
        self._weights = area * effort / (area @ effort)

    def log_likelihoods(self, score: Array) -> Array:
        """Return log((1 − stray) · rate / mean rate + stray) at each record, from the (n,) score at every sample."""
        log_rate = -np.logaddexp(0, -score) if self._probabilities else score
        log_mean = log_sum_exp(log_rate[self._landscape], self._weights)
        if log_mean == -math.inf:  # zero throughout, which is flat too
            return np.zeros(len(self._presences))
        return np.logaddexp(log_rate[self._presences] - log_mean + math.log1p(-_STRAY), math.log(_STRAY))


def held_out_masks(samples: Samples, fold: int) -> list[Array]:
    """Mask a fold's records with its own block, if it has one; then with the whole background, if there is one.

    The first shows whether a map finds the records in a new place, and the second whether it rates that place rightly.
    """
    held, background = samples.fold == fold, samples.usable & ~samples.presence
    landscapes = [held] if (held & background).any() else []
    if not samples.absences:
        landscapes.append(held | background)
    return landscapes


def gain_less_error(folds: Sequence[Sequence[Array]], baseline: Sequence[Sequence[Array]]) -> float:
    """Return the mean gain in log likelihood less its standard error, on the landscape where that is least.

    Both arguments hold, for each fold, the log likelihoods of its records on each of its `held_out_masks`.
    """
    return min(
        _mean_less_error([ours[at] - theirs[at] for ours, theirs in zip(folds, baseline, strict=True)])
        for at in (0, -1)
    )


def _mean_less_error(folds: Sequence[Array]) -> float:
    """Return the mean less the larger of its errors among records and among folds, as neighbours err together."""
    records, means = np.concatenate(folds), np.array([fold.mean() for fold in folds])
    errors = [values.std(ddof=1) / math.sqrt(len(values)) for values in (records, means) if len(values) > 1]
    return float(records.mean() - (1 + _FEW_RECORDS / len(records)) * max(errors, default=math.inf))
