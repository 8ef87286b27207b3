"""How well scores separate presences from a background, or from absences.

Each metric takes the presences' (m,) scores, the other rows' (n,) scores, and optionally (n,) weights for those.
A site counts as predicted present when its score is at least the threshold.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..core.arrays import Array


class Background:
    """Scores sorted once, to look up the weighted share below any value."""

    def __init__(self, scores: Array, weights: Array | None = None) -> None:
        if weights is None or (weights == weights[:1]).all():  # a search sorts thousands of times
            self.scores, totals = np.sort(scores), np.arange(len(scores) + 1.0)
        else:
            order, totals = np.argsort(scores), np.zeros(len(scores) + 1)
            self.scores = scores[order]
            np.cumsum(weights[order], out=totals[1:])
        self._shares = totals / totals[-1]

    def below(self, values: Array | float) -> Array:
        return self._shares[self.scores.searchsorted(values, "left")]

    def up_to(self, values: Array | float) -> Array:
        return self._shares[self.scores.searchsorted(values, "right")]

    def auc(self, presences: Array) -> float:
        return float((self.below(presences) + self.up_to(presences)).sum()) / (2 * len(presences))


def auc(presences: Array, others: Array, weights: Array | None = None) -> float:
    """Return the chance that a presence outscores another row; ties count half."""
    return Background(others, weights).auc(presences)


def roc(presences: Array, others: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """Return every distinct score in ascending order, with the sensitivity and specificity that it gives as a
    threshold.
    """
    thresholds = np.unique(np.r_[presences, others])
    return thresholds, 1 - Background(presences).below(thresholds), Background(others, weights).below(thresholds)


def tss(presences: Array, others: Array, weights: Array | None = None) -> float:
    """Return the greatest sensitivity + specificity − 1, over all thresholds (Allouche et al. 2006)."""
    return float(np.max(Background(others, weights).below(presences) - Background(presences).below(presences)))


def boyce(presences: Array, others: Array, weights: Array | None = None, windows: int = 101) -> float:
    """Return the continuous Boyce index (Hirzel et al. 2006), of suitabilities. NaN where it is undefined.

    The windows are a tenth of the range wide, in a hundred steps. ecospat loses the last of the 101.
    """
    weights = np.ones(len(others)) if weights is None else weights / weights.mean()
    observed = Background(presences)
    expected = Background(np.r_[others, presences], np.r_[weights, np.ones(len(presences))])
    low, high = expected.scores[[0, -1]]
    width = (high - low) / 10
    starts = low + np.arange(101) * ((high - low - width) / 100)
    ends = np.r_[starts[:-1] + width, high]
    found, available = ((each.up_to(ends) - each.below(starts))[:windows] for each in (observed, expected))
    ratio = np.round(found[available > 0] / available[available > 0], 10)
    ratio = ratio[np.r_[ratio[:-1] != ratio[1:], True]]
    if len(ratio) < 2:
        return float("nan")
    return float(np.corrcoef(mid_ranks(ratio), np.arange(len(ratio)))[0, 1])


def mid_ranks(values: Array) -> Array:
    """Return ranks from 1, with ties sharing their mean."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[position]


def correlations(columns: Iterable[Array], kind: str = "spearman") -> Array:
    """Return the matrix of Spearman's or Pearson's coefficients."""
    return np.corrcoef([mid_ranks(column) if kind == "spearman" else column for column in columns])


METRICS = {"auc": auc, "tss": tss, "boyce": boyce}
