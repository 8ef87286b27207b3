"""The default study area: what moves it, and what it tells of the records."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource
from qgis_sdm.geo.crs import WGS84
from qgis_sdm.geo.reach import generalised, reach_km, square_km
from qgis_sdm.prepare.studyarea import study_area


def area(records, **more):
    source = PointSource(
        "records", table=pd.DataFrame(index=range(len(records))), x=records[:, 0], y=records[:, 1], crs=WGS84
    )
    return study_area(source, Feedback(), **more)


def disc(random, count, degrees):
    angle = random.uniform(0, 2 * np.pi, count)
    return degrees * np.sqrt(random.random((count, 1))) * np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize("km", [3, 50, 99, 100, 330, 1000, 5000])
def test_a_record_is_well_inside_the_circle_of_its_square(km):
    random = np.random.default_rng(km)
    places = np.r_[random.uniform((-180, -90), (360, 90), (300, 2)), [(180, 0), (-180, 90), (0, -90), (17, 89.9)]]
    centres = np.vstack([generalised(place[None], km) for place in places])
    moved = Geod(ellps="WGS84").inv(*places.T, *centres.T)[2] / 1000
    assert moved.max() < 0.38 * km
    assert np.median(moved) > 0.3 * square_km(km)
    assert np.array_equal(generalised(centres, km), generalised(places, km))


@pytest.mark.parametrize("shape", ["buffer", "hull"])
def test_the_edge_is_the_same_wherever_the_records_lie_in_their_squares(shape):
    random = np.random.default_rng(0)
    records = np.add((47, -19), disc(random, 12, 3))
    drawn = area(records, shape=shape)
    centres = generalised(records, drawn.buffer_km)
    others = centres + random.uniform(-0.4, 0.4, centres.shape) * square_km(drawn.buffer_km) / 111
    assert square_km(drawn.buffer_km) >= 100
    assert area(others, shape=shape, buffer_km=drawn.buffer_km).polygons.wkb == drawn.polygons.wkb


@pytest.mark.parametrize("degrees", [1, 3, 8])
def test_a_hot_spot_of_recording_does_not_shrink_the_area(degrees):
    random = np.random.default_rng(degrees)
    even = np.add((-55, -20), disc(random, 60, degrees))
    crowded = np.r_[even, even[0] + random.normal(0, degrees / 25, (240, 2))]
    assert area(crowded).km2 == pytest.approx(area(even).km2, rel=0.1)


def test_one_record_in_200_seldom_moves_the_area_and_their_order_never_does():
    random, moves = np.random.default_rng(0), []
    for degrees in np.geomspace(0.5, 10, 8):
        records = random.uniform((-170, -50), (170, 50)) + disc(random, 200, degrees)
        whole = area(records)
        assert area(records[::-1]).polygons.wkb == whole.polygons.wkb
        squares = len(generalised(records, whole.buffer_km))
        for fewer in (np.delete(records, row, axis=0) for row in range(0, 200, 4)):
            same = reach_km(fewer) == whole.buffer_km and len(generalised(fewer, whole.buffer_km)) == squares
            moves.append(0 if same else abs(area(fewer).km2 / whole.km2 - 1))
    assert np.mean(np.array(moves) == 0) > 0.95
    assert np.mean(moves) < 0.002
    assert max(moves) < 0.1


def test_a_plane_gets_the_distance_that_the_globe_does():
    records = disc(np.random.default_rng(0), 200, 3)
    assert reach_km(111 * records, on_earth=False) == pytest.approx(reach_km(records), rel=0.05)


@pytest.mark.parametrize(("count", "strays"), [(8, 1), (12, 1), (40, 3)])
def test_strays_do_not_widen_the_reach_of_a_narrow_range(count, strays):
    random = np.random.default_rng(count)
    records = np.add((47, -21), disc(random, count, 0.2))
    assert reach_km(np.r_[records, random.uniform((44, -16), (50, -12), (strays, 2))]) == reach_km(records) == 50


def test_a_few_records_reach_most_of_a_wide_range():
    random, found = np.random.default_rng(0), []
    for _ in range(20):
        records, others = disc(random, 8, 20), disc(random, 200, 20)
        km = reach_km(records)
        found.append(111 * np.linalg.norm(others[:, None] - generalised(records, km), axis=2).min(axis=1) < km)
    assert np.mean(found) > 0.9
