"""Coasts and borders from QGIS's own world map."""

import numpy as np
import pytest

from qgis_sdm.geo.borders import PROVINCES, border_lines, borders_file, borders_from, territories
from qgis_sdm.geo.crs import WGS84, transform
from qgis_sdm.geo.grid import Grid

pytestmark = pytest.mark.skipif(not borders_file(), reason="the borders come with QGIS")

EAST_CAPE, CHATHAM, CAPE_HORN = (178.55, -37.69), (-176.5, -43.8), (-67.3, -55.9)


def test_units_are_found_across_the_date_line():
    assert [unit[:2] for unit in territories(box=(183, -45, 184, -43))] == [("NZ", "New Zealand")]
    assert [unit[:2] for unit in territories(PROVINCES, (146, -42, 147, -41.9))] == [("AU", "Tasmania")]


@pytest.mark.parametrize(
    ("grid", "places"),
    [
        (Grid(165, -30, 0.1, 0.1, 200, 250, WGS84), [EAST_CAPE, CHATHAM]),
        (Grid(-195, -30, 0.1, 0.1, 200, 250, WGS84), [EAST_CAPE, CHATHAM]),
        (Grid(1e6, 6.3e6, 1e4, 1e4, 170, 170, "EPSG:2193"), [EAST_CAPE, CHATHAM]),
        (Grid(0, 90, 1, 1, 180, 360, WGS84), [EAST_CAPE, CAPE_HORN]),
        (Grid(-18e6, 9e6, 1e5, 1e5, 180, 360, "+proj=moll +lon_0=150 +datum=WGS84"), [EAST_CAPE, CAPE_HORN]),
        (Grid(-5e6, 5e6, 1e5, 1e5, 100, 100, "EPSG:3031"), [CAPE_HORN]),
    ],
)
def test_coasts_lie_where_they_should_and_never_cross_the_map(grid, places):
    lines, width = border_lines(grid), grid.width * grid.dx
    for x, y in transform(np.array(places), WGS84, grid.crs):
        x = grid.left + (x - grid.left) % 360 if grid.geographic else x
        assert np.nanmin(np.hypot(*(lines - (x, y)).T)) < 0.01 * width
    assert np.nanmax(np.hypot(*np.diff(lines, axis=0).T)) < 0.05 * width
    assert len(lines) < 60_000


def test_there_are_none_without_the_file_or_a_crs_or_land(tmp_path):
    with borders_from(tmp_path / "missing.gpkg"):
        assert not len(border_lines(Grid(0, 50, 1, 1, 9, 9, WGS84)))
    for grid in (
        Grid(0, 50, 1, 1, 9, 9),
        Grid(0, 50, 1, 1, 9, 9, 'LOCAL_CS["plot"]'),
        Grid(-140, -45, 1, 1, 2, 2, WGS84),
    ):
        assert not len(border_lines(grid))
