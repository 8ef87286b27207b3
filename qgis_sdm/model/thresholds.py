"""Rules that cut scores into present and absent. They depend only on the order of the scores."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array
from .metrics import Background, roc

DEFAULT_RULE = "max-precision-sensitivity"
MAX_SUM, EQUAL = "max-sensitivity-specificity", "equal-sensitivity-specificity"
TENTH_PERCENTILE, MINIMUM = "tenth-percentile", "minimum-presence"
RULES = (DEFAULT_RULE, MAX_SUM, EQUAL, TENTH_PERCENTILE, MINIMUM)

_LEAST_SENSITIVITY = 0.78  # without it, a species whose edge is gradual would get only its core
_WEIGHT_CAP = 10  # times the median: one record from a barely sampled place must not set the percentile alone
_TIE = 1e-12


def error_thresholds(presences: Array, others: Array, weights: Array | None = None) -> dict[str, float]:
    """The rules that balance sensitivity and specificity, from (m,) and (n,) scores and the others' (n,) weights."""
    candidates, sensitivity, specificity = roc(presences, others, weights)
    total, gap = sensitivity + specificity, np.abs(sensitivity - specificity)
    best, equal = np.argmax(total >= total.max() - _TIE), np.argmax(gap <= gap.min() + _TIE)
    return {MAX_SUM: float(candidates[best]), EQUAL: float(candidates[equal])}


def range_threshold(presences: Array, landscape: Array, weights: Array | None = None) -> float:
    """The cut with the greatest precision × sensitivity, among those that keep most of the presences.

    Precision is sensitivity × prevalence / area, so the product is greatest where sensitivity² / area is, whatever the
    prevalence (Lee & Liu 2003). For a map that ranks a species' range first, that is at the edge of the range.
    """
    candidates = np.unique(presences)
    # The expected share of new records that reach the j-th highest of m is j / (m + 1).
    sensitivity = (1 - Background(presences).below(candidates)) * len(presences) / (len(presences) + 1)
    area = np.maximum(1 - Background(landscape, weights).below(candidates), 0.5 / len(landscape))
    allowed = sensitivity >= min(_LEAST_SENSITIVITY, sensitivity[0])
    return float(candidates[np.argmax(allowed * sensitivity**2 / area)])


def presence_thresholds(presences: Array, effort: Array | None = None) -> dict[str, float]:
    """The rules that need only the (m,) scores of the presences. `effort` is the (m,) bias there."""
    return {TENTH_PERCENTILE: _tenth_percentile(presences, effort), MINIMUM: float(presences.min())}


def _tenth_percentile(presences: Array, effort: Array | None) -> float:
    """ENMeval's rule: the score that 90% of the presences reach, rounded up, or down where they are fewer than ten."""
    order = np.argsort(-presences, kind="stable")
    weights = np.ones(len(order)) if effort is None else np.minimum(np.median(effort) / effort, _WEIGHT_CAP)[order]
    reached = np.cumsum(weights) / weights.sum()
    last = reached.searchsorted(0.9 - _TIE) if len(order) >= 10 else max(0, reached.searchsorted(0.9 + _TIE) - 1)
    return float(presences[order[last]])
