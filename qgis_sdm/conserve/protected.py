"""Protected areas, taken as the World Database on Protected Areas (WDPA) takes them for its own statistics."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PolygonSource
from ..core.wording import listed
from ..geo.crs import WGS84, transform
from ..geo.hull import convex_hull
from ..geo.libgdal import ogr

FIELDS = ("STATUS", "DESIG_ENG", "REP_AREA", "PA_DEF", "SITE_TYPE")
_NOT_IN_FORCE = {"proposed": "only proposed", "not reported": "of unreported status"}
_LARGEST_KM2 = 1e7


@dataclass(frozen=True)
class ProtectedAreas(PolygonSource):
    """Polygons or points."""

    attributes: tuple[Mapping[str, Any], ...] = ()  # of each shape: those of the FIELDS that it has a value for


def protected_polygons(layers: Sequence[PolygonSource], feedback: Feedback) -> tuple[list[PolygonSource], list[str]]:
    """The sites that count, with each point as a circle of its reported area; and sentences that say what was done."""
    kept: list[PolygonSource] = []
    left_out, circled = Counter[str](), 0
    for layer in layers:
        polygons, circles = [], []
        attributes = layer.attributes if isinstance(layer, ProtectedAreas) else [{}] * len(layer.wkb)
        for wkb, site in zip(layer.wkb, attributes, strict=True):
            feedback.check()
            shape = ogr.CreateGeometryFromWkb(wkb)
            if reason := _reason_to_leave_out(shape, site):
                left_out[reason] += 1
            elif shape.GetDimension():
                polygons.append(wkb)
            else:
                circles += _circles(shape, layer.crs, _reported_km2(site))
                circled += 1
        pairs = ((polygons, layer.crs), (circles, WGS84))
        kept += [PolygonSource(layer.name, tuple(shapes), crs) for shapes, crs in pairs if shapes]
    counts = listed(f"{count:,} {reason}" for reason, count in left_out.items())
    if not kept:
        raise SdmError(f"PROTECTED_AREAS holds no site that counts as protected (left out: {counts}); check the layer.")
    notes = [f"Protected sites that were left out: {counts}."] if left_out else []
    if circled:
        notes.append(f"Protected sites known only as points ({circled:,}) count as circles of their reported area.")
    return kept, notes


def _reason_to_leave_out(shape: ogr.Geometry, site: Mapping[str, Any]) -> str:
    if reason := _NOT_IN_FORCE.get(str(site.get("STATUS")).strip().lower()):
        return reason
    # The WDPA's older files have PA_DEF, as text or a number. Its newer ones have SITE_TYPE.
    if site.get("PA_DEF") in (0, "0") or str(site.get("SITE_TYPE")).strip().upper() == "OECM":
        return "listed as other conserved areas (OECMs)"
    if "unesco-mab" in str(site.get("DESIG_ENG")).lower():  # their outer zones are not protected
        return "designated as UNESCO biosphere reserves"
    if shape.GetDimension() == 2 or (shape.GetDimension() == 0 and 0 < _reported_km2(site) < _LARGEST_KM2):
        return ""
    return "with neither a boundary nor a reported area (REP_AREA)"


def _reported_km2(site: Mapping[str, Any]) -> float:
    try:
        return float(site["REP_AREA"])
    except (KeyError, ValueError):
        return 0.0


def _circles(shape: ogr.Geometry, crs: str | None, km2: float) -> list[bytes]:
    """A site of several points shares its area among them."""
    points = np.array([point.GetPoint_2D() for point in ogr.ForceToMultiPoint(shape)])
    radius = math.sqrt(km2 / len(points) / math.pi)
    return [bytes(convex_hull(centre[None], radius).ExportToWkb()) for centre in transform(points, crs, WGS84)]
