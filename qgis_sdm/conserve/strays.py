"""The few remote records that decide an extent of occurrence. They may be true, so they are named and never dropped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..geo.distances import in_space
from ..geo.hull import convex_hull
from ..geo.shapes import area_km2
from .occupancy import CELL_KM2

_APART = 3  # times as far from the middle as any other place


@dataclass(frozen=True, eq=False)
class Strays:
    """The remote records that decide an extent of occurrence."""

    places: Array  # positions among the distinct places
    eoo_km2: float  # without them
    mirrored: bool  # with the other sign of a coordinate, each would lie among the rest


def find_strays(places: Array, eoo_km2: float, aoo_km2: float, thresholds: Sequence[float]) -> Strays | None:
    """Return the remotest of (n, 2) distinct places, if they double the extent or lift it over a threshold.

    They are a small group that lies far apart, or else at most three and a tenth of the places.
    `eoo_km2` is NaN for more than a hemisphere. An extent is never less than its occupancy.
    """
    positions = in_space(*places.T)
    middle = np.median(positions, axis=0)  # which strays cannot pull
    km = np.linalg.norm(positions - middle, axis=1)
    order, n = np.argsort(-km), len(places)
    groups = [k for k in range(min(n // 5, 10 + n // 100), 0, -1) if km[order[k - 1]] > _APART * km[order[k]]]
    for count in dict.fromkeys([*groups, *range(1, min(3, n // 10) + 1)]):
        try:
            rest = max(area_km2(convex_hull(places[order[count:]])), aoo_km2 - CELL_KM2 * count)
        except SdmError:
            continue
        if math.isnan(eoo_km2) or rest < eoo_km2 / 2 or any(rest < limit <= eoo_km2 for limit in thresholds):
            flipped = [in_space(*(places[order[:count]] * signs).T) for signs in ((-1, 1), (1, -1), (-1, -1))]
            nearest = np.linalg.norm(np.array(flipped) - middle, axis=2).min(axis=0)
            return Strays(order[:count], rest, count in groups and bool(nearest.max() < 2 * km[order[count]]))
    return None
