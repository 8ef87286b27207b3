"""Axes: from data to pixels, with round ticks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.wording import show

PADDING = 0.04  # of the data's range, at each end


@dataclass(frozen=True)
class Axis:
    label: str = ""
    low: float | None = None  # None: from the data
    high: float | None = None
    log: bool = False
    categories: Sequence[str] | None = None  # at 0, 1, 2, ...; from the top on a y axis
    whole: bool = False  # ticks at whole numbers only
    bare: bool = False  # no ticks


@dataclass(frozen=True)
class Scale:
    """An axis whose limits are settled. They are base-10 logs on a log axis."""

    axis: Axis
    low: float
    high: float

    @classmethod
    def of(cls, axis: Axis, data: Sequence[Any]) -> Scale:
        if axis.categories is not None:
            return cls(axis, -0.5, max(len(axis.categories), 1) - 0.5)
        given = [limit for limit in (axis.low, axis.high) if limit is not None]
        values = _transformed(axis, np.concatenate([np.ravel(np.asarray(part, float)) for part in (*data, given)]))
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        flat = high - low <= 1e-9 * abs(high)
        pad = (0.05 * abs(high) or 0.5) if flat else PADDING * (high - low)
        low = low - pad if axis.low is None else float(_transformed(axis, axis.low))
        high = high + pad if axis.high is None else float(_transformed(axis, axis.high))
        return cls(axis, low, high if high > low else low + pad)

    def shares(self, values: Any) -> Array:
        """Positions along the axis, 0 at its low end and 1 at its high end."""
        return (_transformed(self.axis, values) - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Values and their labels: at most about `most`, or every category."""
        if self.axis.bare:
            return []
        if self.axis.categories is not None:
            return [(position, str(name)) for position, name in enumerate(self.axis.categories)]
        if not self.axis.log:
            return _round_ticks(self.low, self.high, most, self.axis.whole)
        powers = range(math.floor(self.low), math.ceil(self.high) + 1)
        for multiples in ((1, 2, 5), (1,)):
            values = [k * 10.0**p for p in powers for k in multiples if self.low <= p + math.log10(k) <= self.high]
            if len(values) <= most + 1:
                break
        if len(values) < 2:
            return _round_ticks(10**self.low, 10**self.high, most, self.axis.whole)
        return [(value, show(value)) for value in values[:: math.ceil(len(values) / (most + 1))]]

    def describe(self, value: float) -> str:
        """A value for a tooltip."""
        return show(value) if self.axis.categories is None else str(self.axis.categories[round(value)])


def _transformed(axis: Axis, values: Any) -> Array:
    values = np.asarray(values, float)
    values = np.where(np.isfinite(values), values, np.nan)
    return np.log10(np.where(values > 0, values, np.nan)) if axis.log else values


def _round_ticks(low: float, high: float, most: int, whole: bool) -> list[tuple[float, str]]:
    least = max((high - low) / max(most, 2), 1.0 if whole else 0.0)
    power = math.floor(math.log10(least))
    step = next(k * 10.0**power for k in (1, 2, 5, 10) if k * 10.0**power >= least * (1 - 1e-9))
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    spec = f",.{decimals}f" if decimals < 6 and max(abs(low), abs(high)) < 1e8 else ".6g"
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [(k * step, show(k * step, spec)) for k in multiples]
