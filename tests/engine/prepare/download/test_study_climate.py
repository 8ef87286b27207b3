"""The cells of a study's climate follow the records that are kept."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal

from qgis_sdm.batch.folder import open_folder
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.prepare.download.services import Services
from qgis_sdm.study.fetching import fetch_climate
from qgis_sdm.study.inputs import parameter
from qgis_sdm.study.plan import Plan
from qgis_sdm.study.preparing import clean
from qgis_sdm.study.work import Work

PLACES = np.random.default_rng(0).uniform((-50, -24), (-46, -20), (150, 2)).round(4)
BRITAIN = (-1.53, 52.61)


def climate(folder, places, keep_doubtful=False):
    """The grid of the downloaded climate, and the warnings."""
    folder.mkdir()
    pd.DataFrame(places, columns=["longitude", "latitude"]).to_csv(folder / "records.csv", index=False)
    given = {"OCCURRENCES": folder / "records.csv", "SOURCE": "worldclim", "KEEP_DOUBTFUL": keep_doubtful}
    plan, told = Plan.of({name: parameter(name, value, Feedback()) for name, value in given.items()}), Feedback()
    with open_folder(folder, [], told, "study") as out:
        plan, points = clean(plan, work := Work(out, Services()), Feedback())
        fetch_climate(plan, work, points, np.zeros(len(places), bool), told)
        out.finish()
    assert {path.name for path in folder.glob("[!.]*")} == {"records.csv", "downloads"}
    raster = gdal.Open(str(folder / "downloads/present/bio1.tif"))
    return (*raster.GetGeoTransform(), raster.RasterXSize, raster.RasterYSize), "".join(told.warnings)


@pytest.fixture(autouse=True)
def few_variables(monkeypatch):
    monkeypatch.setattr("qgis_sdm.study.fetching.VARIABLES", (1, 12))


def test_a_stray_record_changes_neither_the_cells_nor_the_extent(services, tmp_path):
    grid, warnings = climate(tmp_path / "clean", PLACES)
    assert grid[1] == pytest.approx(1 / 120) and not warnings
    assert not any(".zip" in path for path in services.requests), "no coarse climate was needed"
    with_stray, warnings = climate(tmp_path / "stray", [*PLACES, BRITAIN])
    assert with_stray == grid
    assert "far from the rest" in warnings


def test_a_far_record_that_is_kept_has_a_climate(services, tmp_path):
    grid, warnings = climate(tmp_path / "kept", [*PLACES, BRITAIN], keep_doubtful=True)
    assert grid[3] > BRITAIN[1] and not warnings
