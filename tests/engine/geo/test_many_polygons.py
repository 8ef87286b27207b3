"""The short cuts for many polygons give what GEOS and GDAL give by the long way."""

import numpy as np
import pandas as pd
import pytest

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


@pytest.mark.parametrize(("km", "count"), [(None, 1), (70, 5)])
def test_regions_are_chosen_across_the_date_line(km, count):
    """The record is in the middle of a square degree: 56 km from four of its neighbours, and 79 km from the others."""
    squares = [box(x, y, x + 1, y + 1) for x in range(177, 184) for y in range(-3, 4)]
    records = PointSource("records", table=pd.DataFrame({"lon": [-179.5], "lat": [0.5]}))
    area = study_area(records, Feedback(), "regions", km, source(squares, "EPSG:4326"))
    assert area.km2 == pytest.approx(count * area_km2(box(0, 0, 1, 1)), rel=1e-3)
