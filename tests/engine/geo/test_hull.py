"""Hulls and areas on the globe, against QGIS's geodesics."""

import numpy as np
import pytest

from qgis_sdm.core.errors import SdmError
from qgis_sdm.geo.hull import convex_hull
from qgis_sdm.geo.libgdal import ogr
from qgis_sdm.geo.shapes import area_km2, box

CORNERS = {
    "small": [(10, 50), (10.01, 50), (10.01, 50.01)],
    "continent": [(-120, 30), (-70, 25), (-60, 55), (-130, 60)],
    "date line": [(175, -20), (-172, -22), (-175, -10), (177, -12)],
    "round the pole": [(0, -70), (-100, -75), (170, -65), (80, -80)],
    "beside the pole": [(0, 80), (90, 70), (175, 82)],
}


def geodesic(corners):
    """The km² and the perimeter in km."""
    core = pytest.importorskip("qgis.core")
    measure = core.QgsDistanceArea()
    measure.setEllipsoid(6378137, 6356752.314245)
    ring = [core.QgsPointXY(*corner) for corner in [*corners, corners[0]]]
    return abs(measure.measurePolygon(ring)) / 1e6, measure.measureLine(ring) / 1e3


def test_the_whole_globe_has_the_area_of_wgs_84():
    assert area_km2(box(-180, -90, 180, 90)) == pytest.approx(510_065_621.7)


@pytest.mark.parametrize("name", CORNERS)
@pytest.mark.parametrize("km", [0, 300])
def test_a_hull_has_its_geodesic_area(name, km):
    hull = convex_hull(np.array(CORNERS[name] * 2, float), km)
    area, perimeter = geodesic(CORNERS[name])
    radius = 6371.0
    widened = (2 * np.pi * radius**2 - area) * (1 - np.cos(km / radius)) + perimeter * radius * np.sin(km / radius)
    assert area_km2(hull) == pytest.approx(area + widened, rel=2e-3)  # Steiner's formula on a sphere
    west, east, _, _ = hull.GetEnvelope()
    assert hull.IsValid()
    assert hull.GetGeometryCount() == 1 or name in ("date line", "beside the pole")
    assert -180 <= west < east <= 180


def test_a_hull_takes_the_short_way_across_the_date_line():
    hull = convex_hull(np.array(CORNERS["date line"], float))
    inside = [hull.Contains(ogr.CreateGeometryFromWkt(f"POINT ({lon} -15)")) for lon in (179, -179, 0)]
    assert inside == [True, True, False]


@pytest.mark.parametrize(
    ("places", "length"), [([(5, 0)], 0), ([(5, 0), (6, 0), (7, 0)], 222.64), ([(5, 0), (5, 1), (5, 2)], 221.15)]
)
def test_places_on_a_line_have_only_their_margin(places, length):
    assert convex_hull(np.array(places, float)).IsEmpty()
    assert area_km2(convex_hull(np.array(places, float), 10)) == pytest.approx(100 * np.pi + 20 * length, rel=1e-3)


def test_places_all_round_the_globe_have_no_hull():
    with pytest.raises(SdmError, match="half of the globe"):
        convex_hull(np.array([(0, -20), (120, -20), (-120, -20), (0, 80)], float))
