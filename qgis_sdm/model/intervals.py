"""90% intervals for the area of a range and for its change, from the alternatives that the records also support.

Each source of doubt says how far down and how far up it could move the answer. The sources are taken as independent,
so their moves add as squares. Areas are compared as logs, and changes as the square root of later ÷ present area, which
stays finite where a range vanishes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .alternatives import Alternatives

_NORMAL, _STUDENT = 1.645, 2.13  # 95th percentiles; t has 4 degrees of freedom, as there are five refits
_WIDEST_RATIO = 5  # of an area's two ends
_WIDEST_CHANGE = 60  # percentage points, where the two ends differ in sign


class Interval(NamedTuple):
    """An answer with the ends of its 90% interval, which are NaN where the model cannot be refitted."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def known(self) -> bool:
        return not math.isnan(self.low + self.high)


class Doubt(NamedTuple):
    """How far the truth may lie below and above an answer, and how far each method's answer lies from it."""

    below: float
    above: float
    methods: dict[str, float]

    @classmethod
    def of(
        cls, alternatives: Alternatives, own: float, methods: Array, refits: Array, *extremes: Sequence[float] | Array
    ) -> Doubt:
        """Add up the doubt, from the answers of the model, its methods and its refits.

        Each of `extremes` spans another source.
        """
        between = np.average((methods - own) ** 2, weights=alternatives.weights) if len(methods) else 0
        common = _NORMAL**2 * between + _STUDENT**2 * jackknife_variance(refits)
        extremes += ([refits.mean()],)  # they differ from a model that borrowed, or that an older recipe made
        below, above = (
            math.sqrt(common + sum(max(0, *(sign * (np.array(each) - own))) ** 2 for each in extremes))
            for sign in (-1, 1)
        )
        return cls(below, above, dict(zip(alternatives.methods, (methods - own).tolist(), strict=True)))

    @classmethod
    def of_area(cls, alternatives: Alternatives) -> Doubt:
        methods, refits, thresholds = (
            np.log([cut.share for cut in cuts])
            for cuts in (alternatives.methods.values(), alternatives.refits, alternatives.thresholds)
        )
        own = math.log(alternatives.own.share)
        # The generous rules overshoot the area of virtual species, and so count half.
        return cls.of(alternatives, own, methods, refits, np.minimum(thresholds, (own + thresholds) / 2))

    def area(self, km2: float, most_km2: float = math.inf) -> Interval:
        return Interval(km2, km2 * math.exp(-self.below), max(km2, min(km2 * math.exp(self.above), most_km2)))

    def areas_by_method(self, km2: float, most_km2: float = math.inf) -> dict[str, float]:
        return {label: min(km2 * math.exp(step), most_km2) for label, step in self.methods.items()}

    def change(self, percent: float) -> Interval:
        return Interval(percent, moved(percent, -self.below), moved(percent, self.above))

    def changes_by_method(self, percent: float) -> dict[str, float]:
        return {label: moved(percent, step) for label, step in self.methods.items()}


def moved(percent: float, step: float) -> float:
    """Return a change in percent, after a step on the scale of square roots."""
    return float(100 * (np.maximum(np.sqrt(1 + percent / 100) + step, 0) ** 2 - 1))


def jackknife_variance(refits: Array) -> float:
    """Return the variance of an answer, from those of k fits that each lack one of k folds (Efron &
    Tibshirani 1993).
    """
    return float((len(refits) - 1) * np.var(refits))


def tells_area(area: Interval) -> bool:
    """Tell whether the interval of an area is narrow enough to be an answer."""
    return area.high <= _WIDEST_RATIO * area.low


def tells_change(change: Interval) -> bool:
    """Tell whether the interval of a change is an answer.

    It is none if it is wide, and holds both a loss and a gain.
    """
    return change.known and not (change.low < 0 < change.high and change.high - change.low > _WIDEST_CHANGE)
