"""Expert maps as priors, against bossMaps and against distances from PROJ."""

import json
import re

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import QgsProcessingException

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PolygonSource, RasterSource
from qgis_sdm.geo.crs import WGS84, transform
from qgis_sdm.geo.grid import Grid
from qgis_sdm.offsets import edge
from qgis_sdm.offsets.expert import Decay, area_sums, far_level
from support import island, read_raster, reference, write_polygon, write_raster


def bossmaps(case):
    table, asked = reference("expert_offset.csv"), reference("expert_offset.json")[case]
    km, cells = table["value"].to_numpy(float), table["count"].to_numpy(float)
    near = Decay(asked["rate"], asked["skew"], asked["shift"]).closeness(km)
    far = far_level(area_sums(near, km <= 0, cells), asked["prob"], "range")
    prior = far + (1 - far) * near
    return prior / (prior @ cells), table[f"q_{case}"].to_numpy(), far, asked["lower"] / asked["upper"]


@pytest.mark.parametrize("case", "abc")
def test_the_curve_matches_bossmaps(case):
    ours, theirs, far, their_far = bossmaps(case)
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert far == pytest.approx(their_far, rel=1e-5)


def test_what_bossmaps_silently_lowers_is_refused():
    with pytest.raises(SdmError, match=r"0\.99, but the feasible range is from 0\.3545.* 0\.7534"):
        bossmaps("infeasible")


def about(longitude, latitude):
    """A projection in which distances from this place are geodesic."""
    return f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"


DISCS = {  # the grid, the centre of a disc of 400 km, and the largest side of a cell in km
    "degrees, far north": (Grid(-10, 80, 0.2, 0.1, 250, 300, WGS84), (20, 68), 13),
    "across the date line": (Grid(-180, 20, 0.25, 0.25, 160, 1440, WGS84), (178, 0), 28),
    "Mercator": (Grid(0, 11e6, 15e3, 15e3, 250, 300, "EPSG:3857"), (20, 62), 9),
    "sheared": (Grid(7e6, 6.5e6, 1e4, 1e4, 200, 300, "ESRI:54008"), (120, 50), 19),
    "centre off the grid": (Grid(0, 10, 0.05, 0.05, 200, 200, WGS84), (-2.5, 5), 6),
}


@pytest.mark.parametrize("case", DISCS)
def test_distances_are_true_km(case):
    grid, centre, cell_km = DISCS[case]
    turn = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    ring = transform(4e5 * np.column_stack([np.cos(turn), np.sin(turn)]), about(*centre), WGS84)
    ring[:, 0] = centre[0] + (ring[:, 0] - centre[0] + 180) % 360 - 180
    disc = ogr.CreateGeometryFromJson(
        json.dumps({"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]})
    )
    found = edge.Edge(PolygonSource("disc", (bytes(disc.ExportToWkb()),), WGS84), grid, 2000, Feedback())
    km = np.vstack(
        [found.km(rows, np.ones(rows.shape, bool)).reshape(rows.shape) for rows in grid.whole.tiles(45, grid.width)]
    )
    cells = np.argwhere(km >= 0)[::7]
    truth = np.abs(np.hypot(*transform(grid.centres(cells), grid.crs, about(*centre)).T) / 1000 - 400)
    error = (km[tuple(cells.T)] - truth)[truth < 1500]
    assert np.abs(error).max() < 0.8 * cell_km
    assert np.abs(error).mean() < 0.35 * cell_km


def test_a_ragged_edge_is_thinned_and_a_cropped_one_is_no_edge(tmp_path, monkeypatch):
    inside = np.zeros((60, 90))
    inside[:, :30], inside[:, 60:] = 1, np.random.default_rng(0).random((60, 30)) < 0.5
    grid, feedback = Grid(0, 60e3, 1e3, 1e3, 60, 90, "EPSG:32631"), Feedback()
    source = RasterSource(str(write_raster(tmp_path / "range.tif", inside, transform=grid.geotransform, crs=grid.crs)))
    monkeypatch.setattr(edge, "_MOST_POINTS", 1000)
    km = edge.Edge(source, grid, 100, feedback).km(grid.whole, np.ones(inside.shape, bool)).reshape(inside.shape)
    assert "about 2 cells" in feedback.notes[0]
    assert km[:, 0] == pytest.approx(29.5, abs=0.6)
    assert km[:, 62:].max() < 4


@pytest.fixture
def inputs(example, tmp_path):
    return {
        "EXPERT_MAP": example / "expert_range.gpkg",
        "TEMPLATE": example / "temperature.tif",
        "OUTPUT": tmp_path / "prior.tif",
    }


def test_two_levels_are_those_of_a_fits_own_expert_map(run, example, inputs, tmp_path):
    run("expertmap", **inputs, EXPERT_SHARE=0.8)
    prior = read_raster(inputs["OUTPUT"])
    low, high = np.unique(prior[np.isfinite(prior)])
    assert (prior[prior == high].sum(), prior[prior == low].sum()) == pytest.approx((0.8, 0.2))
    fit = island(example) | {"VALIDATION": "none"}
    run("maxent", **fit, PRIOR=inputs["OUTPUT"], OUTPUT=tmp_path / "a.tif")
    run("maxent", **fit, EXPERT_MAP=inputs["EXPERT_MAP"], EXPERT_SHARE=0.8, OUTPUT=tmp_path / "b.tif")
    assert read_raster(tmp_path / "a.tif") == pytest.approx(read_raster(tmp_path / "b.tif"), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("kind", ["sharp", "decay"])
def test_the_share_is_of_true_area(run, tmp_path, kind):
    template = write_raster(tmp_path / "grid.tif", np.ones((160, 40)), transform=(0, 0.5, 0, 80, 0, -0.5))
    north = write_polygon(tmp_path / "north.geojson", (-5, 50), (25, 50), (25, 85), (-5, 85))
    run("expertmap", EXPERT_MAP=north, TEMPLATE=template, EDGE=kind, OUTPUT=tmp_path / "prior.tif")
    prior = read_raster(tmp_path / "prior.tif")
    mass = prior.sum(axis=1) * np.cos(np.radians(79.75 - np.arange(160) / 2))
    assert mass[:60].sum() / mass.sum() == pytest.approx(0.9, abs=1e-3)
    assert prior.sum() == pytest.approx(1)
    assert (np.diff(prior, axis=0) <= 0).all()
    assert (prior[61, 0] > 2 * prior[-1, 0]) == (kind == "decay")


def test_a_raster_in_another_crs_gives_what_its_polygons_do(run, inputs, tmp_path):
    settings = {"EDGE": "decay", "RATE": 0.2, "EXPERT_SHARE": 0.6}
    run("expertmap", **inputs, **settings)
    gdal.Rasterize(str(tmp_path / "fine.tif"), str(inputs["EXPERT_MAP"]), burnValues=[1], xRes=500, yRes=500, noData=0)
    gdal.Warp(str(tmp_path / "range.tif"), str(tmp_path / "fine.tif"), dstSRS=WGS84)
    run("expertmap", **inputs | {"EXPERT_MAP": tmp_path / "range.tif", "OUTPUT": tmp_path / "b.tif"}, **settings)
    assert np.nansum(np.abs(read_raster(inputs["OUTPUT"]) - read_raster(tmp_path / "b.tif"))) < 0.03


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"EXPERT_SHARE": 0.05}, "feasible range is from 0.* favour the outside"),
        ({"EXPERT_SHARE": 1}, "not including 1;"),
        ({"EDGE": "decay", "RATE": 0.002}, "not including 0.* raise RATE"),
        ({"EDGE": "decay", "SKEW": 0}, "above 0"),
    ],
)
def test_an_infeasible_prior_is_refused(run, inputs, change, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("expertmap", **inputs, **change)
    assert not inputs["OUTPUT"].exists()


@pytest.mark.parametrize("kind", ["sharp", "decay"])
def test_a_range_elsewhere_is_refused(run, inputs, tmp_path, kind):
    elsewhere = write_polygon(tmp_path / "far.geojson", (-10, 0), (-9, 0), (-9, 1))
    with pytest.raises(QgsProcessingException, match="covers none"):
        run("expertmap", **inputs | {"EXPERT_MAP": elsewhere}, EDGE=kind)


def test_the_rate_that_a_refusal_suggests_is_feasible(run, inputs):
    with pytest.raises(QgsProcessingException, match=r"raise RATE about \d+-fold") as refusal:
        run("expertmap", **inputs, EDGE="decay")
    times = int(re.search(r"(\d+)-fold", str(refusal.value))[1])
    assert 0 < run("expertmap", **inputs, EDGE="decay", RATE=times * Decay.rate)["OUTSIDE_RATIO"] < 1
