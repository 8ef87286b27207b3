"""A report's maps of land across the date line, or round a pole."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from pyproj import Geod, Transformer

from qgis_sdm.evaluate.preview.maps import MapFrame, map_grid
from qgis_sdm.geo.grid import Grid
from qgis_sdm.report.charts import points
from qgis_sdm.report.maps import class_map, value_map

DEGREES = Grid(-180, 90, 0.5, 0.5, 360, 720, "EPSG:4326")
CYLINDER = Grid(-17_367_530, 7_300_000, 48_243.1, 48_243.1, 302, 720, "EPSG:6933")


def cap(grid, centre, km):
    """Each cell's distance from a place, and NaN beyond these km."""
    xy = grid.centres(np.argwhere(np.ones(grid.whole.shape)))
    lon, lat = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*xy.T)
    away = Geod(ellps="WGS84").inv(lon, lat, *np.broadcast_to(centre, xy.shape).T)[2].reshape(grid.whole.shape) / 1000
    return np.where(away < km, away / km, np.nan), xy[away.argmin()]


@pytest.mark.parametrize(
    ("grid", "centre", "km"),
    [(DEGREES, (179, -17), 700), (DEGREES, (0, 90), 2500), (DEGREES, (60, -84), 1500), (CYLINDER, (-178, 52), 900)],
)
def test_a_round_range_is_drawn_round_with_its_points(grid, centre, km):
    (values, middle), ax = cap(grid, centre, km), Figure().subplots()
    points(ax, *middle[:, None], "Record", "red")
    value_map(ax, MapFrame(grid), values, label="")
    (left, right, bottom, top), shown = ax.images[0].get_extent(), ~ax.images[0].get_array().mask
    assert ax.get_box_aspect() == pytest.approx(1, abs=0.1)
    assert shown.mean() * (right - left) * (top - bottom) / 1e6 == pytest.approx(np.pi * km**2, rel=0.05)
    assert shown.mean() > 0.6
    assert np.hypot(*ax.collections[0].get_offsets()[0] - ((left + right) / 2, (bottom + top) / 2)) < 100_000


@pytest.mark.parametrize("box", [(-25, 72, 76, 140), (110, -10, 70, 90), (150, -5, 40, 100), (-180, 84, 290, 720)])
def test_other_land_keeps_its_own_coordinates(box):
    """Europe, Australia, rasters that run on past the date line, and the world."""
    grid = Grid(*box[:2], 0.5, 0.5, *box[2:], "EPSG:4326")
    ax = Figure().subplots()
    class_map(ax, MapFrame(grid), [(np.ones(grid.whole.shape, bool), "Land", "grey")])
    assert ax.get_xlabel() == "Longitude (°)"


def test_margins_beyond_the_date_line_hide_no_land():
    land, ax = np.pad(cap(DEGREES, (180, 0), 700)[0] < 1, ((0, 0), (30, 30))), Figure().subplots()
    class_map(ax, MapFrame(Grid(-195, 90, 0.5, 0.5, 360, 780, "EPSG:4326")), [(land, "Land", "grey")])
    assert ax.images[0].get_array()[..., 3].mean() > 0.6


def test_land_across_the_date_line_keeps_its_detail():
    fine = Grid(-180, 90, 0.05, 0.05, 3600, 7200, "EPSG:4326")
    cells = np.argwhere(np.ones((100, 100))) + np.array([2100, 7150])
    assert map_grid(fine, cells % fine.width, 1).dx == fine.dx
