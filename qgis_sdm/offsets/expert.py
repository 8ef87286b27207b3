"""An expert's range map as a prior: two levels (Merow et al. 2016), or a fade between them (Merow et al. 2017)."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.grid import Window
from ..rasters.stack import Stack, complete

_ORIGIN = "expert map: "


@dataclass(frozen=True)
class Decay:
    """A generalised logistic curve of the km from the range's edge, which are negative inside."""

    rate: float = 0.04  # per km
    skew: float = 0.2
    shift: float = 0.0  # km

    def __post_init__(self) -> None:
        if not (self.rate > 0 and self.skew > 0):
            raise SdmError(f"RATE is {self.rate:g} and SKEW is {self.skew:g}, but both must be above 0.")

    def closeness(self, km: Array) -> Array:
        """Return the curve at these distances, from 1 deep inside to 0 far outside."""
        return -np.expm1(-np.log1p(np.exp(np.minimum(self.rate * (self.shift - km), 700))) / self.skew)

    @property
    def reach(self) -> float:
        """The km from the edge beyond which closeness is within 1e-8 of its limits."""
        return abs(self.shift) + (18.5 * max(1, self.skew) + max(0, -math.log(self.skew))) / self.rate


@dataclass(frozen=True)
class ExpertRate:
    """How a range was made into a prior. The raster and its models keep this, so the range alone gives it again."""

    outside: float  # the rate far outside
    inside: float
    decay: Decay | None = None

    def of(self, closeness: Array) -> Array:
        return closeness * np.float32(self.inside - self.outside) + np.float32(self.outside)

    def __str__(self) -> str:
        numbers = (self.outside, self.inside, *(astuple(self.decay) if self.decay else ()))
        return _ORIGIN + " ".join(repr(float(number)) for number in numbers)

    @classmethod
    def parse(cls, origin: str) -> ExpertRate | None:
        """Return the rate that `str` wrote as a prior's origin, or None for a prior of any other origin."""
        if not origin.startswith(_ORIGIN):
            return None
        outside, inside, *decay = map(float, origin.removeprefix(_ORIGIN).split())
        return cls(outside, inside, Decay(*decay) if decay else None)


def area_sums(closeness: Array, inside: Array, area: Array) -> Array:
    """Return (2, 2) sums for the cells outside and then inside: their km², and their km² times closeness."""
    return np.array([np.bincount(inside, weights, 2) for weights in (area, area * closeness)]).T


def far_level(sums: Array, share: float, name: str) -> float:
    """Return the rate far outside, over that deep inside, that puts `share` of the occurrences inside.

    From `area_sums`.
    """
    (outside, near_outside), (inside, near_inside) = sums.tolist()
    if not inside or not outside:
        small = "" if inside else " A cell counts if its centre is inside, so a tiny range needs finer rasters."
        raise SdmError(
            f"The expert map '{name}' covers {'all' if inside else 'none'} of the cells that have values, so it says "
            f"nothing; check its CRS and extent.{small}"
        )
    area, near = inside + outside, near_inside + near_outside
    least, most = inside / area, near_inside / near if near else 0.0
    if not least <= share < most:
        if share < least:
            remedy = "a lower share would favour the outside"
        elif share == 1:
            remedy = "a single record outside would then be impossible"
        else:
            # What spills over the edge shrinks about as fast as the edge steepens. The 2 is a margin.
            times = f" about {math.ceil(2 * share / (1 - share) * (1 - most) / most)}-fold" if most else ""
            remedy = f"more would need a steeper edge, so raise RATE{times}, or lower SHIFT"
        raise SdmError(
            f"EXPERT_SHARE is {share:g}, but the feasible range is from {least:.4g}, the share of the area that "
            f"'{name}' covers, up to but not including {max(least, most):.4g}; {remedy}."
        )
    return (near_inside - share * near) / (share * (area - near) - (inside - near_inside))


def two_levels(cells: Stack, expert: Stack, share: float, feedback: Feedback) -> tuple[float, float]:
    """Return the rate per km² outside and inside the range that puts `share` of the occurrences inside.

    `cells` is complete where the study area is, and `expert` is 1 inside the range and 0 outside.
    """

    def areas(window: Window, values: Array) -> Array:
        valid = complete(values)
        inside = values[-1][valid] == 1
        return area_sums(inside, inside, cells.grid.window_areas(window)[valid])

    sums = np.sum([result for _, result in (cells + expert).scan(areas, feedback, only_complete=True)], axis=0)
    far = far_level(sums, share, expert.bands[0].source)
    level = share / float(sums[1, 0])
    return far * level, level
