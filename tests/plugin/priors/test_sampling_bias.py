"""Effort from a target group, and a fit's warnings about it."""

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

from qgis_sdm.geo.crs import WGS84, transform
from qgis_sdm.geo.grid import Grid
from qgis_sdm.prepare.priors.smoothing import EVEN_SHARE
from support import correlation, island, read_raster, write_polygon, write_raster


def records(path, lonlat):
    pd.DataFrame(lonlat, columns=["longitude", "latitude"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def modelled(run, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("bias") / "modelled.tif"
    results = run(
        "samplingbias", TARGET_GROUP=example / "target_group.csv", PREDICTORS=example / "road_distance.tif", OUTPUT=path
    )
    assert results["RECORDS_USED"] > 0.98 * len(pd.read_csv(example / "target_group.csv"))  # duplicates count
    assert not results.warnings
    return path


def test_both_ways_recover_the_true_effort(run, example, modelled, tmp_path):
    results = run(
        "samplingbias",
        TARGET_GROUP=example / "target_group.csv",
        TEMPLATE=example / "rainfall.tif",
        OUTPUT=tmp_path / "kernel.tif",
    )
    assert 2 < results["BANDWIDTH_KM"] < 8  # the true effort falls by e in 9 km
    for path, least in ((modelled, 0.98), (tmp_path / "kernel.tif", 0.9)):
        effort = read_raster(path)
        assert correlation(effort, read_raster(example / "effort.tif")) > least
        assert np.nanmean(effort) == pytest.approx(1, abs=0.03)
        assert (np.isnan(effort) == np.isnan(read_raster(example / "rainfall.tif"))).all()


def test_a_template_keeps_the_sea_out_of_the_model(run, example, modelled, tmp_path):
    roads = write_raster(
        tmp_path / "roads.tif", np.nan_to_num(read_raster(example / "road_distance.tif"), nan=3), like=modelled
    )
    run(
        "samplingbias",
        TARGET_GROUP=example / "target_group.csv",
        PREDICTORS=roads,
        TEMPLATE=modelled,
        OUTPUT=tmp_path / "a.tif",
    )
    land = np.isfinite(read_raster(modelled))
    assert read_raster(tmp_path / "a.tif")[land] == pytest.approx(read_raster(modelled)[land], rel=1e-4)


@pytest.mark.parametrize("km", [30, 80])
@pytest.mark.parametrize(
    "grid", [Grid(0, 72, 0.2, 0.1, 140, 200, WGS84), Grid(7e6, 6.5e6, 1e4, 1e4, 200, 300, "ESRI:54008")]
)
def test_the_kernel_is_round_on_the_ground(run, tmp_path, grid, km):
    template = write_raster(tmp_path / "grid.tif", np.ones(grid.whole.shape), transform=grid.geotransform, crs=grid.crs)
    middle = grid.height // 2, grid.width // 2 - 30 * (not grid.geographic)
    place = transform(grid.centres(np.array([middle])), grid.crs, WGS84)
    group = records(tmp_path / "group.csv", place.repeat(20, 0))
    run("samplingbias", TARGET_GROUP=group, TEMPLATE=template, BANDWIDTH_KM=km, OUTPUT=tmp_path / "effort.tif")
    effort = read_raster(tmp_path / "effort.tif") - EVEN_SHARE
    cells = np.argwhere(effort > 0.01 * effort.max())
    plane = transform(
        grid.centres(cells), grid.crs, f"+proj=aeqd +lon_0={place[0, 0]} +lat_0={place[0, 1]} +datum=WGS84"
    )
    assert effort[tuple(cells.T)] / effort[middle] == pytest.approx(
        np.exp(-0.5 * (plane**2).sum(1) / (1000 * km) ** 2), abs=0.04
    )


def test_even_effort_is_flat_up_to_the_coast_and_the_pole(run, tmp_path):
    land = np.ones((120, 100))
    land[:, 60:] = np.nan
    template = write_raster(tmp_path / "grid.tif", land, transform=(0, 0.5, 0, 80, 0, -0.5))
    random = np.random.default_rng(0)
    latitude = np.degrees(np.arcsin(random.uniform(*np.sin(np.radians([20, 80])), 40_000)))
    group = records(tmp_path / "group.csv", np.column_stack([random.uniform(0, 30, 40_000), latitude]))
    run("samplingbias", TARGET_GROUP=group, TEMPLATE=template, BANDWIDTH_KM=400, OUTPUT=tmp_path / "effort.tif")
    assert read_raster(tmp_path / "effort.tif")[:, :60] == pytest.approx(1, abs=0.15)


def test_even_effort_on_islands_is_not_given_a_narrow_kernel(run, tmp_path):
    land = (np.indices((100, 100)) % 25 < 12).all(axis=0)
    template = write_raster(tmp_path / "grid.tif", np.where(land, 1, np.nan))
    row, column = np.random.default_rng(0).choice(np.argwhere(land), 600).T
    group = records(tmp_path / "group.csv", np.column_stack([0.05 + column / 10, 9.95 - row / 10]))
    run("samplingbias", TARGET_GROUP=group, TEMPLATE=template, OUTPUT=tmp_path / "effort.tif")
    assert np.nanstd(read_raster(tmp_path / "effort.tif")) < 0.15


def test_records_on_the_rim_of_a_world_map(run, tmp_path):
    grid = Grid(-18.1e6, 9.1e6, 2e5, 2e5, 91, 181, "ESRI:54009")
    template = write_raster(tmp_path / "grid.tif", np.ones(grid.whole.shape), transform=grid.geotransform, crs=grid.crs)
    group = records(tmp_path / "group.csv", np.column_stack([np.full(60, 179.9), np.linspace(40, 70, 60)]))
    run("samplingbias", TARGET_GROUP=group, TEMPLATE=template, OUTPUT=tmp_path / "effort.tif")
    assert np.isfinite(read_raster(tmp_path / "effort.tif")).all()


def test_a_target_group_may_reach_beyond_the_study_area_but_not_be_swapped(run, tmp_path):
    inputs = {"TEMPLATE": write_raster(tmp_path / "grid.tif", np.ones((40, 40))), "OUTPUT": tmp_path / "effort.tif"}
    places = np.random.default_rng(0).uniform((0, 6), (4, 10), (200, 2))
    west = write_polygon(tmp_path / "west.geojson", (0, 6), (1, 6), (1, 10), (0, 10))
    results = run("samplingbias", TARGET_GROUP=records(tmp_path / "all.csv", places), STUDY_AREA=west, **inputs)
    assert (results["RECORDS_USED"], results.warnings) == ((places[:, 0] < 1).sum(), "")
    places[20:] = places[20:, ::-1]
    with pytest.raises(QgsProcessingException, match="swapped"):
        run("samplingbias", TARGET_GROUP=records(tmp_path / "swapped.csv", places), **inputs)


def test_a_fit_warns_of_predictors_that_it_shares_with_the_effort(run, example, modelled, tmp_path):
    inputs = island(example) | {"BIAS": modelled, "VALIDATION": "none", "FEATURES": "l"}
    assert not run("maxent", **inputs).warnings
    noise = np.random.default_rng(0).normal(0, 0.3, (120, 160))
    write_raster(
        tmp_path / "night_light.tif", noise - np.log1p(read_raster(example / "road_distance.tif")), like=modelled
    )
    inputs["PREDICTORS"] += [example / "road_distance.tif", tmp_path / "night_light.tif"]
    warnings = run("maxent", **inputs).warnings
    assert "'road_distance' is one of them" in warnings
    assert "'night_light' closely tracks 'road_distance' (rank correlation -0.9" in warnings
    assert "temperature" not in warnings


def test_a_fit_warns_where_little_effort_leaves_the_map_unsupported(run, example, tmp_path):
    temperature = read_raster(example / "temperature.tif")
    effort = np.where(temperature < np.nanquantile(temperature, 0.1), 1e-3, 1)
    bias = write_raster(tmp_path / "bias.tif", effort, like=example / "temperature.tif")
    warnings = run("maxent", **island(example), BIAS=bias, VALIDATION="none", FEATURES="l").warnings
    assert "11% of the study area got under 1% of the sampling effort, and has values of 'temperature'" in warnings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "Give PREDICTORS of access"),
        ({"PREDICTORS": "road_distance.tif", "BANDWIDTH_KM": 10}, "is for a kernel density"),
        ({"TEMPLATE": "rainfall.tif", "BANDWIDTH_KM": 0.1}, "no less than 1.26 km"),
    ],
)
def test_refusals(run, example, tmp_path, given, message):
    given = {name: example / value if isinstance(value, str) else value for name, value in given.items()}
    with pytest.raises(QgsProcessingException, match=message):
        run("samplingbias", TARGET_GROUP=example / "target_group.csv", **given, OUTPUT=tmp_path / "effort.tif")
