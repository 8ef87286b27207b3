"""What the classifiers share: their labelled and weighted rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ..base import TrainingData

CANCELS_PRIORS = (  # for the methods' help
    " It is flexible enough to cancel a prior that is itself a function of the predictors; expert maps and dispersal "
    "do act."
)


class Cases(NamedTuple):
    """A classifier's labelled and weighted rows: the presences, then the others."""

    values: Array  # (n, p)
    present: Array  # (n,) 1.0 or 0.0
    weights: Array  # (n,) 1 for a presence
    presence_count: int


def cases_of(training: TrainingData) -> Cases:
    """Return the cases of a fit. A background weighs as much as the presences, and true absences count one each.

    Appended rows are left out: they only keep Maxent's likelihood bounded, and here would contradict each record.
    """
    others = ~training.appended
    weights = training.weights[others]
    if not weights.sum() > 0:
        raise SdmError("There are no background points or absences to contrast the records with; supply more.")
    count = len(training.presences)
    total = len(weights) if training.absences else count
    return Cases(
        np.concatenate([training.presences, training.background[others]]),
        np.repeat([1.0, 0.0], [count, len(weights)]),
        np.concatenate([np.ones(count), weights * (total / weights.sum())]),
        count,
    )


def logistic(log_odds: Array) -> Array:
    """Return the probabilities for these log odds, by way of tanh, which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def softplus(x: Array) -> Array:
    """Work out log(1 + exp(x)), several times as fast as NumPy's logaddexp."""
    return x.clip(0, np.inf) + np.log1p(np.exp(-np.abs(x)))
