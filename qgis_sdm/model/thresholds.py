"""Rules that cut scores into present and absent."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array
from .metrics import Background, roc

DEFAULT_RULE = "max-precision-sensitivity"
MAX_SUM, EQUAL = "max-sensitivity-specificity", "equal-sensitivity-specificity"
TENTH_PERCENTILE, MINIMUM = "tenth-percentile", "minimum-presence"
RULES = (DEFAULT_RULE, MAX_SUM, EQUAL, TENTH_PERCENTILE, MINIMUM)

# Without it, a species whose edge is gradual would get only its core. A span is steadier than its middle.
_LEAST_SENSITIVITY = np.linspace(0.72, 0.84, 13)
_NEARLY = 0.04  # a cut whose merit is lower by this share counts 1 / e as much
_TRUST_IN_RATES = 0.75
_WEIGHT_CAP = 10  # times the median: one record from a barely sampled place must not set the percentile alone
_TIE = 1e-12


def error_thresholds(presences: Array, others: Array, weights: Array | None = None) -> dict[str, float]:
    """Return the rules that balance sensitivity and specificity, from (m,) and (n,) scores and the others' (n,)
    weights.
    """
    candidates, sensitivity, specificity = roc(presences, others, weights)
    total, gap = sensitivity + specificity, np.abs(sensitivity - specificity)
    best, equal = np.argmax(total >= total.max() - _TIE), np.argmax(gap <= gap.min() + _TIE)
    return {MAX_SUM: float(candidates[best]), EQUAL: float(candidates[equal])}


def range_threshold(
    presences: Array, landscape: Array, weights: Array | None = None, rates: Array | None = None
) -> float:
    """Return the cut with the greatest precision × sensitivity, lowered where needed to keep most of the presences.

    Precision is sensitivity × prevalence / area, so the product is greatest where sensitivity² / area is, whatever the
    prevalence (Lee & Liu 2003). For a map that ranks a species' range first, that is at the edge of the range.

    The single best cut jumps with every record, so this is a mean of the cuts that are nearly as good. A model's own
    (n,) `rates` of presence in the landscape steady it further: they say what sensitivity to expect.
    """
    cuts = np.unique(np.r_[presences, landscape])[::-1]
    # The expected share of new records that reach the j-th highest of m is j / (m + 1).
    found = (1 - Background(presences).below(cuts)) * len(presences) / (len(presences) + 1)
    sensitivity = found
    if rates is not None:
        expected = 1 - Background(landscape, rates if weights is None else rates * weights).below(cuts)
        sensitivity = found + _TRUST_IN_RATES * (expected - found)
    # The records count as one more row, for a species so rare that they lie above all of the landscape.
    area = np.maximum(1 - Background(landscape, weights).below(cuts) + found / len(landscape), _TIE)
    merit, log_area = sensitivity**2 / area, np.log(area)
    shares = (merit / merit.max()) ** (1 / _NEARLY) * (np.gradient(log_area) if len(cuts) > 1 else 1)
    best = np.abs(log_area - np.average(log_area, weights=shares + _TIE)).argmin()
    least = log_area[found.searchsorted(np.minimum(_LEAST_SENSITIVITY, found[-1]))].mean()
    return float(cuts[max(best, log_area.searchsorted(least - _TIE))])


def presence_thresholds(presences: Array, effort: Array | None = None) -> dict[str, float]:
    """Return the rules that need only the (m,) scores of the presences. `effort` is the (m,) bias there."""
    return {TENTH_PERCENTILE: _tenth_percentile(presences, effort), MINIMUM: float(presences.min())}


def _tenth_percentile(presences: Array, effort: Array | None) -> float:
    """Return ENMeval's rule: the score that 90% of the presences reach, rounded up, or down where they are fewer than
    ten.
    """
    order = np.argsort(-presences, kind="stable")
    weights = np.ones(len(order)) if effort is None else np.minimum(np.median(effort) / effort, _WEIGHT_CAP)[order]
    reached = np.cumsum(weights) / weights.sum()
    last = reached.searchsorted(0.9 - _TIE) if len(order) >= 10 else max(0, reached.searchsorted(0.9 + _TIE) - 1)
    return float(presences[order[last]])
