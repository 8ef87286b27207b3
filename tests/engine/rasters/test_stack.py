"""Grids, windows and the drawing of background, on rasters of many windows."""

import os

import numpy as np
import pytest
from osgeo import gdal, ogr

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.running import close_readers, running
from qgis_sdm.core.sources import PolygonSource, Predictors, RasterSource
from qgis_sdm.geo.crs import transform
from qgis_sdm.geo.grid import Grid, Window
from qgis_sdm.rasters.files import Raster
from qgis_sdm.rasters.names import match
from qgis_sdm.rasters.predictors import open_predictors
from qgis_sdm.rasters.regions import region_stack
from qgis_sdm.rasters.sampling import draw_background
from support import CONTINUOUS, reference, shared, write_raster

SHAPE, PLACE = (1100, 1300), (0, 0.01, 0, 11, 0, -0.01)
NUMBER = np.arange(1100 * 1300, dtype=float).reshape(SHAPE)


def stack_of(*paths):
    return open_predictors(Predictors(tuple(RasterSource(str(path)) for path in paths)), Feedback())


def test_cell_values_match_terra_even_on_cell_edges():
    table = reference("swd_bradypus.csv")
    stack = stack_of(*(shared(f"data/americas/{name}.tif") for name in CONTINUOUS))
    np.testing.assert_array_equal(
        stack.sample(stack.grid.cells(table[["x", "y"]].to_numpy()), Feedback()), table[CONTINUOUS]
    )


def test_true_areas():
    globe = Grid(-180, 90, 1, 1, 180, 360, "EPSG:4326")
    assert globe.window_areas(globe.whole).sum() == pytest.approx(510_065_621.724, rel=1e-9)  # WGS 84's surface
    half = 20_037_508.342789244
    mercator = Grid(-half, half, half / 200, half / 200, 400, 400, "EPSG:3857")
    band = Grid(-180, 85.0511287798, 360, 170.1022575596, 1, 1, "EPSG:4326")
    assert mercator.window_areas(mercator.whole).sum() == pytest.approx(band.window_areas(band.whole).item(), rel=2e-3)
    feet = Grid(2e6, 2e5, 1000, 1000, 10, 10, "EPSG:2263")
    assert feet.window_areas(feet.whole).sum() == pytest.approx(100 * 0.3048006096**2, rel=0.01)


def test_windows_and_scattered_cells_agree_whatever_the_layouts(tmp_path):
    tiled = write_raster(tmp_path / "tiled.tif", NUMBER, transform=PLACE, options=["TILED=YES"])
    strips = write_raster(tmp_path / "strips.tif", -NUMBER, transform=PLACE, nodata=None)
    gdal.Warp(
        str(tmp_path / "warped.tif"), str(tiled), dstSRS="EPSG:32631", width=500, height=400, resampleAlg="bilinear"
    )
    stack = stack_of(tiled, strips, tmp_path / "warped.tif")
    whole = np.full((3, *SHAPE), np.nan, np.float32)
    for window, values in stack.scan(lambda _, values: values, Feedback()):
        whole[(slice(None), *window.within(stack.grid.whole))] = values
    assert len(stack.windows) > 1
    np.testing.assert_array_equal(whole[:2], [NUMBER, -NUMBER])
    np.testing.assert_allclose(whole[2, 9:-9, 9:-9], NUMBER[9:-9, 9:-9], atol=1300)  # within a row
    cells = np.random.default_rng(0).integers(0, SHAPE, (500, 2))
    np.testing.assert_array_equal(stack.sample(cells, Feedback()), whole[:, cells[:, 0], cells[:, 1]].T)


def test_interleaved_tiles_are_read_in_parts_and_each_band_has_its_own_fill(tmp_path, monkeypatch):
    gap = NUMBER % 7 == 0
    depth = NUMBER % 12_000 - 11_000  # here −9999 is a real value
    bands = [np.where(gap, -9999, NUMBER), depth, np.where(gap, -32768, NUMBER % 100)]
    path = write_raster(tmp_path / "all.tif", bands, transform=PLACE, nodata=None, options=["TILED=YES"])
    monkeypatch.setattr("qgis_sdm.rasters.decoding._CACHED_VALUES", 1)
    stack, window = stack_of(path), Window(300, 100, 9, 1100)
    expected = np.array([np.where(gap, np.nan, NUMBER), depth, np.where(gap, np.nan, NUMBER % 100)])
    np.testing.assert_array_equal(stack.read(window), expected[:, 300:309, 100:1200])
    draw = draw_background(stack, 500, 0, Feedback())
    np.testing.assert_array_equal(draw.values.T, expected[:, draw.cells[:, 0], draw.cells[:, 1]])
    assert not gap[tuple(draw.cells.T)].any()


@pytest.mark.parametrize("share", [0.4, 0.002])
def test_background_is_even_distinct_and_independent_of_layout_and_threads(tmp_path, monkeypatch, share):
    valid = np.random.default_rng(0).random(SHAPE) < share
    full = write_raster(tmp_path / "full.tif", NUMBER, transform=PLACE, options=["TILED=YES"])
    gappy = write_raster(tmp_path / "gappy.tif", np.where(valid, 1, np.nan), transform=PLACE)
    draw = draw_background(stack_of(full, gappy), 2000, 5, Feedback())
    assert valid[tuple(draw.cells.T)].all()
    assert len(np.unique(draw.values[:, 0])) == 2000
    np.testing.assert_array_equal(draw.values[:, 0], NUMBER[tuple(draw.cells.T)])
    assert draw.valid_cells == valid.sum()
    np.testing.assert_allclose(np.histogram(draw.values[:, 0], 4, (0, NUMBER.size))[0], 500, atol=70)
    monkeypatch.setenv("SDM_THREADS", "1")
    np.testing.assert_array_equal(draw_background(stack_of(gappy, full), 2000, 5, Feedback()).cells, draw.cells)
    assert (draw_background(stack_of(gappy, full), 2000, 6, Feedback()).cells != draw.cells).any()


@pytest.fixture
def decoded(monkeypatch):
    """The file and the number of cells of each read."""
    reads, read = [], Raster.read

    def counted(raster, window, *rest, **options):
        reads.append((raster.label, window.height * window.width))
        read(raster, window, *rest, **options)

    monkeypatch.setattr(Raster, "read", counted)
    return reads


def test_a_draw_decodes_each_tile_once_at_most_and_none_in_the_sea(tmp_path, decoded):
    full = write_raster(tmp_path / "full.tif", NUMBER, transform=PLACE, options=["TILED=YES"])
    coast = write_raster(tmp_path / "coast.tif", np.where(NUMBER < 9e4, 1, np.nan), like=full, options=["TILED=YES"])
    assert draw_background(stack_of(full, coast), 2000, 0, Feedback()).valid_cells == 9e4
    cells = {name: sum(count for file, count in decoded if file == name) for name in ("full.tif", "coast.tif")}
    assert cells["coast.tif"] == NUMBER.size
    assert cells["full.tif"] < NUMBER.size / 4


def test_the_steps_of_a_run_share_their_reading_but_the_next_run_reads_again(tmp_path, decoded):
    path = write_raster(tmp_path / "a.tif", NUMBER, transform=PLACE, crs=None)
    cells = np.r_[np.random.default_rng(0).integers(0, SHAPE, (50, 2)), [(-1, -1)]]
    expected = np.r_[NUMBER[tuple(cells[:-1].T)], np.nan]
    with running():
        stack_of(path).sample(cells[5:], Feedback())
        decoded.clear()
        again = open_predictors(Predictors((RasterSource(str(path)),)), told := Feedback())
        assert "without a CRS" in told.notes[0]
        np.testing.assert_array_equal(again.sample(cells[:9:-2], told)[:, 0], expected[:9:-2])
        assert not decoded
        np.testing.assert_array_equal(again.sample(cells, told)[:, 0], expected)
    write_raster(path, -NUMBER, transform=PLACE)
    with running():
        np.testing.assert_array_equal(stack_of(path).sample(cells, Feedback())[:, 0], -expected)


def test_a_study_area_spares_the_decoding_wherever_it_is_in_the_stack(tmp_path, decoded):
    full = write_raster(tmp_path / "full.tif", NUMBER, transform=PLACE)
    stack, bias = stack_of(full), stack_of(write_raster(tmp_path / "bias.tif", NUMBER, like=full))
    square = ogr.CreateGeometryFromWkt("POLYGON ((1 10, 2 10, 2 11, 1 11, 1 10))")
    area = region_stack(PolygonSource("area", (bytes(square.ExportToWkb()),)), stack.grid, Feedback())
    assert draw_background(stack + area + bias, 100, 0, Feedback()).valid_cells == 100 * 100
    assert sum(count for file, count in decoded if file == "full.tif") < NUMBER.size / 4


def test_the_end_of_another_run_leaves_a_stack_readable_unless_its_file_has_gone(tmp_path):
    path = write_raster(tmp_path / "a.tif", NUMBER[:9, :9], transform=PLACE)
    stack = stack_of(path)
    close_readers()
    np.testing.assert_array_equal(stack.read(stack.grid.whole)[0], NUMBER[:9, :9])
    close_readers()
    os.remove(path)
    with pytest.raises(SdmError, match=r"'a\.tif' could not be read"):
        stack.read(stack.grid.whole)


@pytest.mark.parametrize(
    "spelling",
    [
        "bio{:02}",
        "BIO{}",
        "Bio_{}",
        "wc2.1_2.5m_bioc_MIROC6_ssp245_2041-2060_{}",
        "CHELSA_bio{}_1981-2010_V.2.1",
        "CHELSA_bio10_{:02}",
    ],
)
def test_bioclim_names_match_across_spellings(spelling):
    offered = [(spelling.format(number),) for number in range(1, 20)]
    assert match(["wc2.1_10m_bio_12", "wc2.1_10m_bio_1", "wc2.1_10m_bio_10"], offered, "rasters") == [11, 0, 9]


def test_a_name_with_two_readings_is_refused():
    with pytest.raises(SdmError, match=r"match bio1 in more than one way.*NAMES"):
        match(["bio1"], [("bio1_2050",), ("bio1_2070",)], "rasters")
    with pytest.raises(SdmError, match="more than one way"):
        match(["bio1_summer", "bio1_winter"], [("bio1",)], "rasters")


@pytest.mark.parametrize("left", [-180, 0])
@pytest.mark.parametrize(
    ("crs", "box", "hole"),
    [
        ("EPSG:3832", (2.2e6, -2.8e6, 4.5e6, -1.1e6), (3.4e6, -2.2e6, 4e6, -1.6e6)),
        ("EPSG:3338", (-2.3e6, 3e5, 1.5e6, 2.4e6), None),
        ("EPSG:3031", (-2e6, -2e6, 2e6, 2e6), (-7e5, -7e5, 7e5, 7e5)),
    ],
    ids=["fiji", "alaska", "antarctica"],
)
def test_a_projected_polygon_over_the_date_line_or_a_pole(crs, box, hole, left):
    boxes = list(filter(None, [box, hole]))
    rings = ",".join(f"({w} {s},{e} {s},{e} {n},{w} {n},{w} {s})" for w, s, e, n in boxes)
    polygon = PolygonSource("box", (bytes(ogr.CreateGeometryFromWkt(f"POLYGON({rings})").ExportToWkb()),), crs)
    grid = Grid(left, 90, 1, 1, 180, 360, "EPSG:4326")
    x, y = transform(grid.centres(np.indices((180, 360)).reshape(2, -1).T), grid.crs, crs).T
    expected = sum((x > w) & (x < e) & (y > s) & (y < n) for w, s, e, n in boxes) == 1
    burnt = region_stack(polygon, grid, Feedback(), outside=0).read(grid.whole).ravel() == 1
    assert (burnt != expected).sum() <= 0.002 * expected.sum() + 1


@pytest.mark.parametrize(
    "grid",
    [
        Grid(-1.9e7, 1.2e7, 1e5, 1e5, 240, 380, "EPSG:3832"),
        Grid(-1.8e7, 9e6, 1e5, 1e5, 180, 360, "+proj=moll +lon_0=150 +datum=WGS84"),
        Grid(-2.01e7, 1.5e7, 1e5, 1e5, 300, 402, "EPSG:3857"),
        Grid(2e6, 6e6, 2e4, 2e4, 250, 250, "EPSG:3035"),
        Grid(2e5, 7e6, 4e3, 4e3, 400, 150, "EPSG:32633"),
        Grid(2e5, 7e6, 4e3, 4e3, 400, 200, "EPSG:32660"),
        Grid(-5.025e6, 5.025e6, 5e4, 5e4, 201, 201, "EPSG:3413"),
    ],
    ids=["pacific", "mollweide", "mercator", "europe", "utm", "utm-date-line", "arctic"],
)
def test_a_worldwide_range_on_a_projected_grid(grid):
    boxes = [(-60, 50, 180, 60), (-175, -58, -165, -45), (-179, 70, 100, 85)]  # the second is Europe's antipode
    wkt = [f"POLYGON(({w} {s},{e} {s},{e} {n},{w} {n},{w} {s}))" for w, s, e, n in boxes]
    polygons = PolygonSource(
        "range", tuple(bytes(ogr.CreateGeometryFromWkt(w).ExportToWkb()) for w in wkt), "EPSG:4326"
    )
    lon, lat = transform(grid.centres(np.indices(grid.whole.shape).reshape(2, -1).T), grid.crs, "EPSG:4326").T
    expected = sum((lon > w) & (lon < e) & (lat > s) & (lat < n) for w, s, e, n in boxes) == 1
    burnt = region_stack(polygons, grid, Feedback(), outside=0).read(grid.whole).ravel() == 1
    assert (burnt != expected).sum() <= 0.005 * expected.sum()
