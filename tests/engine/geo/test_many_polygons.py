"""The short cuts for many polygons give what GEOS and GDAL give by the long way."""

import numpy as np
import pandas as pd
import pytest

from qgis_sdm.conserve.overlay import Range, overlay
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource, PolygonSource
from qgis_sdm.geo.grid import Grid
from qgis_sdm.geo.libgdal import gdal, ogr
from qgis_sdm.geo.shapes import PointIndex, area_km2, box, multipolygon, polygon, rings, union
from qgis_sdm.prepare.studyarea import study_area
from qgis_sdm.rasters.burning import PolygonMask, memory_store
from qgis_sdm.rasters.polygons import dissolved, geometries


def ragged(random, centre, radius, count=30):
    angles = np.linspace(0, 2 * np.pi, count)
    ring = centre + radius * random.uniform(0.6, 1, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([ring[:-1], ring[:1]])


def scattered(count):
    random = np.random.default_rng(0)
    return [polygon(ragged(random, random.uniform(0, 60, 2), random.lognormal(0, 0.7))) for _ in range(count)]


def source(shapes, crs):
    return PolygonSource("layer", tuple(bytes(shape.ExportToWkb()) for shape in shapes), crs)


def burnt_one_by_one(shapes, grid):
    store = memory_store()
    layer = store.CreateLayer("shapes")
    for shape in shapes:
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(shape)
        layer.CreateFeature(feature)
    raster = gdal.GetDriverByName("MEM").Create("", grid.width, grid.height)
    raster.SetGeoTransform(grid.geotransform)
    gdal.RasterizeLayer(raster, [1], layer, burn_values=[1])
    return raster.ReadAsArray() == 1


def test_a_union_by_halves_is_that_of_the_cascade():
    shapes = scattered(400)
    ours, theirs = union(shapes), multipolygon(shapes).UnionCascaded()
    assert ours.IsValid()
    assert 20 < ours.GetGeometryCount() == theirs.GetGeometryCount() < 300
    assert ours.SymDifference(theirs).GetArea() < 1e-9


@pytest.mark.parametrize("turn", [0, 360])
def test_points_are_found_in_a_polygon_with_a_hole_on_either_side_of_the_date_line(turn):
    random = np.random.default_rng(1)
    outline, hole = ragged(random, (-170, 0), 9), ragged(random, (-170, 0), 4)
    lonlat = random.uniform((-180, -10), (-160, 10), (500, 2))
    shape = polygon(outline, hole)
    expected = [row for row, (x, y) in enumerate(lonlat) if shape.Contains(ogr.Geometry(wkt=f"POINT ({x} {y})"))]
    moved = polygon(outline + np.array([turn, 0]), hole + np.array([turn, 0]))
    assert 100 < len(expected) < 400
    assert sorted(PointIndex(lonlat).within(moved)) == expected


def test_every_tile_of_a_mask_is_that_part_of_the_whole():
    random = np.random.default_rng(2)
    long = polygon(ragged(random, (30, 30), 28, 3000), ragged(random, (30, 30), 9, 800))
    corners = np.round(ragged(random, (90, 30), 25, 700)) + 0.5  # on the cells' centres, where GDAL must break ties
    stairs = np.column_stack([np.repeat(corners[:, 0], 2)[1:], np.repeat(corners[:, 1], 2)[:-1]])
    shapes, grid = [long, polygon(stairs), *scattered(60)], Grid(0, 60, 1, 1, 60, 120)
    whole, mask = burnt_one_by_one(shapes, grid), PolygonMask(shapes)
    assert 0.3 < whole.mean() < 0.7
    for tile in grid.whole.tiles(11, 17):
        assert np.array_equal(mask.on(grid.part(tile)), whole[tile.within(grid.whole)])


def test_projected_neighbours_of_unlike_size_dissolve_without_slivers():
    west = box(400_000, 6e6, 500_000, 6.1e6)
    east = [box(500_000, south, 530_000, south + 12_500) for south in np.arange(6e6, 6.1e6, 12_500)]
    (whole,) = (part.Clone() for part in dissolved(source([west, *east], "EPSG:3035")))
    assert len(rings(whole)) == 1
    assert area_km2(whole) == pytest.approx(13_000, rel=1e-6)  # the projection keeps areas


def test_heights_are_ignored():
    (shape,) = geometries(source([ogr.Geometry(wkt="POLYGON Z ((0 0 5, 2 0 6, 2 1 7, 0 0 5))")], None))
    assert rings(shape)[0].tolist() == [[0, 0], [2, 0], [2, 1], [0, 0]]


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
def test_metres_that_pass_for_degrees_are_refused(crs):
    with pytest.raises(SdmError, match="no CRS or a wrong one"):
        dissolved(source([box(400_000, 6e6, 500_000, 6.1e6)], crs))


# Some meridians cross the hook three times.
HOOK = [(12, -3), (12, 12), (-5, 12), (-5, -5), (5, -5), (5, 5), (9, 5), (9, -3), (12, -3)]
EDGE = 20037508.343  # of Web Mercator, rounded up
CAP = [(-9, -9), (9, -9), (9, 9), (-9, 9), (-9, -9)]


@pytest.mark.parametrize("crs", ["EPSG:6931", "EPSG:6932"])  # both keep areas, round the north and the south pole
@pytest.mark.parametrize(
    ("outlines", "area"),
    [
        ([HOOK], 243),
        ([CAP, [(-2, -8), (2, -8), (2, 8), (-2, 8), (-2, -8)]], 260),  # a hole round the pole
        ([CAP, [(-2, -8), (2, -8), (2, -4), (-2, -4), (-2, -8)]], 308),  # a hole on the date line, in the south
        ([[(-2, -10), (2, -14), (2, -10), (-2, -14), (-2, -10)]], 8),  # a bow tie there
        ([[(0, 0), (9, 0), (9, -9), (0, -9), (0, 0)]], 81),  # a corner at the pole
    ],
)
def test_polar_polygons_keep_their_areas_as_ranges_and_as_masks(outlines, area, crs):
    layer = source([polygon(*(1e5 * np.array(ring) for ring in outlines))], crs)
    assert area_km2(dissolved(layer)) == pytest.approx(1e4 * area, rel=1e-4)
    for west in (-180, 0):
        grid = Grid(west, 90 if crs == "EPSG:6931" else -70, 0.2, 0.05, 400, 1800, "EPSG:4326")
        inside = PolygonMask(geometries(layer, grid)).on(grid)
        assert grid.window_areas(grid.whole)[inside].sum() == pytest.approx(1e4 * area, rel=0.005)


@pytest.mark.parametrize("crs", ["EPSG:6931", "EPSG:6932"])
def test_a_polar_square_that_passes_the_equator_holds_its_own_pole(crs):
    assert area_km2(dissolved(source([box(-8.9e6, -8.9e6, 8.9e6, 8.9e6)], crs))) == pytest.approx(17_800**2, rel=1e-4)


def test_cells_of_an_equal_area_grid_from_pole_to_pole_are_all_alike():
    grid = Grid(-17_367_530, 7_342_230, 173_675.3, 146_844.6, 100, 200, "EPSG:6933")
    assert grid.window_areas(grid.whole) == pytest.approx(173.6753 * 146.8446)


def test_overlapping_reserves_count_once_in_a_range_across_the_date_line():
    area = Range.read(source([box(170, 0, 180, 10), box(-180, 0, -170, 10)], "EPSG:4326"), Feedback())
    reserves = source([box(175, -5, 185, 20), box(-178, -5, -173, 20)], "EPSG:4326")
    found = overlay(area, None, PolygonMask(geometries(reserves, area.grid)), Feedback())
    assert found.protected / area.km2 == pytest.approx(12 / 20, rel=1e-3)


@pytest.mark.parametrize(
    ("shapes", "crs", "same"),
    [
        (["(-190 0, -170 0, -170 10, -190 10, -190 0)"], "EPSG:4326", (0, 0, 20, 10)),
        ([f"(-{EDGE} 0, {EDGE} 0, {EDGE} 1118890, -{EDGE} 1118890, -{EDGE} 0)"], "EPSG:3857", (-180, 0, 180, 10)),
        (["(4 4, 0 4, 0 0, 4 0)"], "EPSG:4326", (0, 0, 4, 4)),  # not closed
        (["(0 0, 4 0, 4 4, 0 4, 0 0), (1 1, 1 1)", "(7 7)"], "EPSG:4326", (0, 0, 4, 4)),  # rings that enclose nothing
    ],
)
def test_untidy_polygons_are_dissolved(shapes, crs, same):
    layer = source([ogr.Geometry(wkt=f"POLYGON ({shape})") for shape in shapes], crs)
    assert area_km2(dissolved(layer)) == pytest.approx(area_km2(box(*same)), rel=1e-6)


@pytest.mark.parametrize(("km", "count"), [(None, 1), (70, 5)])
def test_regions_are_chosen_across_the_date_line(km, count):
    """The record is in the middle of a square degree: 56 km from four of its neighbours, and 79 km from the others."""
    squares = [box(x, y, x + 1, y + 1) for x in range(177, 184) for y in range(-3, 4)]
    records = PointSource("records", table=pd.DataFrame({"lon": [-179.5], "lat": [0.5]}))
    area = study_area(records, Feedback(), "regions", km, source(squares, "EPSG:4326"))
    assert area.km2 == pytest.approx(count * area_km2(box(0, 0, 1, 1)), rel=1e-3)
