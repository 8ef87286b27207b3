"""Spread, against the distributions that it should follow."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from scipy import stats

from qgis_sdm.geo.crs import WGS84, transform
from qgis_sdm.geo.grid import Grid
from qgis_sdm.prepare.priors.kernels import KERNELS
from support import read_raster, write_raster

PLAIN = Grid(450e3, 5e6, 1e3, 1e3, 61, 101, "EPSG:32631")
STEADY = {"JUMPS": 0, "SPREAD_UNCERTAINTY": 0}


@pytest.fixture
def spread(run, tmp_path):
    """The chances on a grid, from introductions at (row, column, date); and each cell's km from the first."""

    def spread(grid, *sources, land=None, habitat=None, **parameters):
        def raster(name, values):
            return write_raster(tmp_path / name, values, transform=grid.geotransform, crs=grid.crs)

        places = transform(grid.centres(np.array([source[:2] for source in sources])), grid.crs, WGS84)
        table = pd.DataFrame(places, columns=["longitude", "latitude"]).assign(date=[source[2] for source in sources])
        table.to_csv(tmp_path / "sources.csv", index=False)
        template = raster("grid.tif", np.ones(grid.whole.shape) if land is None else land)
        parameters |= {} if habitat is None else {"HABITAT": raster("habitat.tif", habitat)}
        spread.results = run(
            "dispersal",
            SOURCES=tmp_path / "sources.csv",
            TEMPLATE=template,
            **parameters,
            OUTPUT=tmp_path / "reached.tif",
        )
        centres = grid.centres(np.argwhere(np.ones(grid.whole.shape)))
        plane = transform(centres, grid.crs, f"+proj=aeqd +lon_0={places[0, 0]} +lat_0={places[0, 1]} +datum=WGS84")
        bands = range(1, gdal.Open(str(tmp_path / "reached.tif")).RasterCount + 1)
        return np.squeeze([read_raster(tmp_path / "reached.tif", band) for band in bands]), np.hypot(*plane.T).reshape(
            grid.whole.shape
        ) / 1000

    return spread


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_has_a_mean_of_one(kernel):
    random = np.random.default_rng(0)
    assert np.mean([KERNELS[kernel](random) for _ in range(40_000)]) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("grid", "source", "km"),
    [
        (PLAIN, (30, 50), 1),
        (Grid(0, 73, 0.1, 0.1, 60, 160, WGS84), (30, 80), 8),
        (Grid(0, 9e6, 4e3, 4e3, 80, 80, "EPSG:3857"), (40, 40), 2),
        (Grid(-180, 25, 1, 1, 50, 360, WGS84), (25, 358), 70),
        (Grid(450e3, 5e6, 100, 100, 700, 700, "EPSG:32631"), (350, 350), 0.2),
    ],
    ids=["metres", "far north", "Mercator", "date line", "blocks"],
)
def test_a_front_is_the_sum_of_its_yearly_steps_in_true_km(spread, grid, source, km):
    chance, distance = spread(grid, (*source, 2000), YEARS=2020, SPREAD_KM=km, RUNS=200, **STEADY)
    assert np.abs(chance - stats.gamma.sf(distance, 20, scale=km)).max() < 0.12


def test_each_introduction_starts_in_its_own_year(spread, tmp_path):
    sources = (30, 20, "2000-05-17"), (30, 80, "3 June 2010")
    chance, _ = spread(
        PLAIN, *sources, YEARS="2020, 2000:2010:10", SPREAD_KM=0.5, **STEADY, OUTPUT_LATEST=tmp_path / "latest.tif"
    )
    assert chance[0].sum() == chance[0, 30, 20] == chance[1, :, 55:].sum() == chance[1, 30, 80] == 1
    assert chance[2, :, 55:].sum() == pytest.approx(chance[1, :, :55].sum(), rel=0.15)
    assert (np.diff(chance, axis=0) >= 0).all()
    assert (read_raster(tmp_path / "latest.tif") == chance[2]).all()
    dataset = gdal.Open(str(tmp_path / "reached.tif"))
    assert dataset.GetRasterBand(2).GetDescription() == "reached by 2010"


def test_only_jumps_cross_a_thin_diagonal_barrier(spread):
    rows, columns = np.indices(PLAIN.whole.shape)
    settings = {"land": np.where(columns - rows == 25, np.nan, 1), "YEARS": 2020, "SPREAD_KM": 2, "RUNS": 20}
    walked, jumped = (spread(PLAIN, (30, 45, 2000), **settings, JUMPS=jumps)[0] for jumps in (0, 1))
    assert walked[columns - rows > 25].max() == 0
    assert walked[30, 54] == 1
    assert jumped[columns - rows > 25].max() > 0.5
    assert np.isnan(walked[columns - rows == 25]).all()


def test_poor_habitat_slows_the_front(spread):
    slow, _ = spread(
        PLAIN, (30, 50, 2000), habitat=np.full(PLAIN.whole.shape, 0.5), YEARS=2020, SPREAD_KM=2, JUMPS=0, RUNS=30
    )
    assert slow == pytest.approx(spread(PLAIN, (30, 50, 2000), YEARS=2020, SPREAD_KM=1, JUMPS=0, RUNS=30)[0], abs=1e-6)


def test_an_introduction_that_its_habitat_traps_is_reported(spread):
    habitat = np.where(np.arange(101) < 50, 1e-4, np.ones(PLAIN.whole.shape))
    chance, _ = spread(PLAIN, (30, 20, 2000), (30, 80, 2000), habitat=habitat, YEARS=2020, SPREAD_KM=1, **STEADY)
    assert chance[:, :30].sum() == 1
    assert "1 of 2 introductions lie where HABITAT is so poor" in spread.results.warnings


def test_jumps_have_their_number_length_and_any_direction(spread):
    grid = Grid(0, 66, 0.1, 0.05, 120, 120, WGS84)
    chance, distance = spread(grid, (60, 60, 2000), YEARS=2001, SPREAD_KM=0.001, JUMPS=5, JUMP_KM=40, RUNS=400)
    chance[60, 60] = 0
    assert chance.sum() == pytest.approx(5 * np.exp(-3 / 40), rel=0.08)  # the shortest stay in the first cell
    assert np.average(distance, weights=chance) == pytest.approx(43, rel=0.08)
    assert chance[:60].sum() == pytest.approx(chance[:, :60].sum(), rel=0.12)
    assert "too little to show" in spread.results.warnings


def test_a_year_depends_on_the_seed_alone(spread, monkeypatch):
    settings = {"SPREAD_KM": 1, "RUNS": 60}
    first, _ = spread(PLAIN, (30, 50, 2000), YEARS=2010, **settings)
    monkeypatch.setenv("SDM_THREADS", "1")
    assert (spread(PLAIN, (30, 50, 2000), YEARS="2005,2010,2015", **settings)[0][1] == first).all()
    assert (spread(PLAIN, (30, 50, 2000), YEARS=2010, SEED=1, **settings)[0] != first).any()


def test_a_port_just_offshore_counts_and_one_far_out_is_reported(spread):
    land = np.where(np.arange(101) < 50, np.nan, np.ones(PLAIN.whole.shape))
    chance, _ = spread(PLAIN, (30, 48, 2000), (30, 5, 2000), land=land, YEARS=2000, SPREAD_KM=1, RUNS=1)
    assert np.nansum(chance) == chance[30, 50] == 1
    assert "1 dropped: far from any habitat" in spread.results.warnings


@pytest.mark.parametrize(
    ("source", "change", "message"),
    [
        ((30, 50, "last spring"), {}, "line 2: column “date” has no four-digit year"),
        ((30, 500, 2000), {}, "No introduction can be used.*off the grid"),
        ((30, 50, 2000), {"YEARS": 1990}, "must be from 2000"),
        ((30, 50, 2000), {"YEARS": "20"}, "takes years such as"),
        ((30, 50, 2000), {"YEARS": "2000:2100"}, "at most 50"),
        ((30, 50, 2000), {"SPREAD_KM": 0}, "above 0"),
        ((30, 50, 2000), {"habitat": np.full(PLAIN.whole.shape, 80)}, "must run from 0"),
        ((30, 50, 2000), {"habitat": np.full(PLAIN.whole.shape, 1e-4)}, "must run from 0"),
    ],
)
def test_refusals(spread, source, change, message):
    with pytest.raises(QgsProcessingException, match=message):
        spread(PLAIN, source, **{"YEARS": 2020, "SPREAD_KM": 1} | change)
