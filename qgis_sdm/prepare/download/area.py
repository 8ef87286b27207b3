"""All that a server learns of an area: the box of whole degrees round it.

An area that was drawn round records gives them away: they are a hull's corners and a buffer's centres.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.sources import PolygonSource
from ...geo.shapes import PointIndex, envelopes
from ...rasters.polygons import geometries, require_degrees


class Box(NamedTuple):
    west: int
    south: int
    east: int  # past 180 where the box crosses the date line
    north: int

    @property
    def width(self) -> int:
        return self.east - self.west

    @property
    def height(self) -> int:
        return self.north - self.south

    def overlap(self, other: Box) -> Box | None:
        both = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return both if both.width > 0 and both.height > 0 else None

    def halves(self) -> list[Box]:
        """Return the box's parts on each side of the date line, with longitudes from −180° to 180°."""
        turned = self._replace(west=self.west - 360, east=self.east - 360)
        return [part for each in (self, turned) if (part := each.overlap(WORLD))]


WORLD = Box(-180, -90, 180, 90)


def box_around(area: PolygonSource | None) -> Box:
    """Return the narrowest box round an area, which may cross the date line. The world if there is no area."""
    if area is None:
        return WORLD
    bounds = envelopes(geometries(area)).round(9)
    require_degrees(bounds, area.name)
    meridians = np.unique(np.concatenate([np.arange(math.floor(w), math.ceil(e)) for w, e in bounds[:, :2]]) % 360)
    gaps = np.diff(meridians, prepend=meridians[-1] - 360)
    west, width = (int(meridians[gaps.argmax()]) + 180) % 360 - 180, 361 - int(gaps.max())
    west = -180 if width == 360 else west
    return Box(west, max(-90, math.floor(bounds[:, 2].min())), west + width, min(90, math.ceil(bounds[:, 3].max())))


def inside(area: PolygonSource | None, lonlat: Array) -> Array:
    """Return which of (n, 2) points lie in the area."""
    found, points = np.full(len(lonlat), area is None), PointIndex(lonlat)
    for shape in geometries(area) if area else ():
        found[points.within(shape)] = True
    return found
