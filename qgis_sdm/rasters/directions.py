"""Predictors that are compass directions, such as aspect. The mean of 355° and 5° is 0°, not 180°."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .files import Band, Raster
from .products import DIRECTIONS, NOT_DIRECTIONS, mentions

_FLAT = -1  # ArcGIS's aspect of level ground


@dataclass(frozen=True)
class Compass:
    """The unit and the origin in which a band gives its directions."""

    turn: float  # 360, or 2π
    start: float  # 0, or half a turn below it

    def resampled(self, values: Array, warp: Callable[[Array], Array]) -> Array:
        """Return the direction of the resampled unit vectors.

        Level ground has none, and stays level where it prevails.
        """
        flat = (values == _FLAT) & (self.start == 0)
        angles = values * np.float32(2 * np.pi / self.turn)
        east, north = (warp(np.where(flat, np.float32(0), part(angles))) for part in (np.sin, np.cos))
        turns = np.arctan2(east, north, dtype=np.float64) / (2 * np.pi) - self.start / self.turn
        mean = np.round(turns, 7) % 1 * self.turn + self.start  # rounded, so that north is 0 and not 359.99999
        return np.where(warp(np.where(np.isnan(values), values, flat)) > 0.5, _FLAT, mean) if flat.any() else mean


def compass(raster: Raster, band: Band) -> Compass | None:
    """Return how a band measures directions, or None if it does not.

    The name must be a direction's, and the values must be degrees or radians, not an index made from them.
    """
    if band.categorical or not mentions(DIRECTIONS, band.wording) or mentions(NOT_DIRECTIONS, band.wording):
        return None
    values = raster.sample(band)
    low, high = values.min(initial=0), values.max(initial=0)
    turn = 360 if max(-low, high) > 6.3 else 2 * np.pi
    start = -turn / 2 if low < -1.5 else 0
    radians = high - low > 3.2 and (values % 1).any()
    fits = low >= start - 1 and high <= start + 1.003 * turn
    return Compass(turn, start) if fits and (turn == 360 or radians) else None
