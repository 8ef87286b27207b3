"""A study area from a species' records: a buffer round them, their hull, or the regions that hold them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, PolygonSource
from ..geo.buffers import buffer
from ..geo.crs import WGS84
from ..geo.grid import Grid
from ..geo.hull import convex_hull
from ..geo.libgdal import ogr
from ..geo.reach import generalised, reach_km
from ..geo.shapes import area_km2, contains, parts, union, within_180
from ..rasters.areas import km2_text
from ..rasters.polygons import geometries
from ..tables.points import pooled_name
from .records import places_on_earth, with_reasons

_WORLD = Grid(-180, 90, 1, 1, 180, 360, WGS84)


@dataclass(frozen=True)
class StudyArea:
    polygons: PolygonSource  # one multipolygon in WGS 84, which any STUDY_AREA takes
    km2: float
    buffer_km: float


def study_area(
    occurrences: PointSource,
    feedback: Feedback,
    shape: str = "buffer",
    buffer_km: float | None = None,
    regions: PolygonSource | None = None,
) -> StudyArea:
    """`shape` is "buffer", "hull" or "regions". Without `buffer_km`, the first two get `reach_km`."""
    if (shape == "regions") != (regions is not None):
        raise SdmError("REGIONS and the SHAPE 'regions' go together; give both or neither.")
    if shape == "buffer" and buffer_km == 0:
        raise SdmError("A buffer needs a BUFFER_KM above 0; leave it empty to have one chosen.")
    points, lonlat = places_on_earth(occurrences, feedback)
    points = with_reasons(points, points.reason, feedback)
    lonlat = np.unique(lonlat[points.reason == ""], axis=0)
    if buffer_km is None and regions is None:
        buffer_km = reach_km(lonlat)
        feedback.info(f"BUFFER_KM is empty, so {buffer_km:g} km was chosen from the spread of the records.")
    km = buffer_km or 0.0
    if regions is not None:
        outline = _regions_holding(lonlat, km, regions, feedback)
    else:
        places = generalised(lonlat, km) if km else lonlat
        outline = convex_hull(places, km) if shape == "hull" else buffer(places, km, feedback)
    if outline.IsEmpty():
        raise SdmError(f"The records of {points.name} lie on one line, so their hull has no area; give a BUFFER_KM.")
    km2, name = area_km2(outline), f"{pooled_name(points, feedback)}: study area"
    feedback.info(f"The study area covers {km2_text(km2)}, land and sea together.")
    return StudyArea(PolygonSource(name, (bytes(outline.ExportToWkb()),), WGS84), km2, km)


def _regions_holding(lonlat: Array, km: float, regions: PolygonSource, feedback: Feedback) -> ogr.Geometry:
    """Whole features, with any islands, that hold a place or come within `km` of one."""
    reach = buffer(lonlat, km, feedback) if km else None
    chosen: list[ogr.Geometry] = []
    held = np.zeros(len(lonlat), bool)
    for wkb in regions.wkb:
        feedback.check()
        pieces = _pieces(PolygonSource(regions.name, (wkb,), regions.crs))
        inside = np.any([contains(piece, lonlat) for piece in pieces], axis=0)
        if inside.any() or (reach and any(piece.Intersects(reach) for piece in pieces)):
            chosen, held = chosen + pieces, held | inside
    if not chosen:
        raise SdmError(f"No polygon of '{regions.name}' holds a record; check the CRS of both.")
    if not held.all():
        feedback.warn(
            f"{(~held).sum():,} of the {len(held):,} recorded places are in no polygon of '{regions.name}', so a fit "
            "in this study area will leave them out."
        )
    return union(chosen)


def _pieces(region: PolygonSource) -> list[ogr.Geometry]:
    """Its valid single polygons in WGS 84."""
    shapes = geometries(region, _WORLD)
    return [piece for shape in shapes for valid in parts(shape.MakeValid()) for piece in within_180(valid)]
