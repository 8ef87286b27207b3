"""Rasters' names that once gave a plausible wrong answer, and others of their kinds."""

import shutil

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException

from support import read_raster, shared


@pytest.fixture
def case(run, tmp_path):
    """case(name) copies that case, fits its model, and gives the parameters of sdm:scenarios."""

    def case(name):
        home = shutil.copytree(shared(f"cases/{name}"), tmp_path / name, copy_function=shutil.copyfile)
        today = sorted(home.glob("today/*.tif"))
        run("maxent", OCCURRENCES=home / "records.csv", PREDICTORS=today, OUTPUT_MODEL=home / "m.sdm")
        given = {"MODEL": home / "m.sdm", "PREDICTORS": today, "SCENARIO_FOLDER": home / "futures"}
        return given | {"OUTPUT_FOLDER": tmp_path / "out"}

    return case


def predicted(run, given, rasters):
    """With the rasters named by hand. They are in the order of today's."""
    names, path = ",".join(path.stem for path in given["PREDICTORS"]), given["MODEL"].with_suffix(".tif")
    return read_raster(run("predict", MODEL=given["MODEL"], PREDICTORS=rasters, NAMES=names, OUTPUT=path)["OUTPUT"])


@pytest.mark.parametrize(
    ("name", "scenarios"),
    [
        ("period-as-model", {"ssp585_2050s": "*2050s/*", "ssp585_2090s": "*2090s/*"}),
        ("half-named-future", {"ssp585_2050": "*/*"}),
        ("dated-future-names", {"ssp245_2041-2070": "*2041*", "ssp245_2071-2100": "*2071*"}),
    ],
)
def test_each_period_is_mapped_from_all_its_own_rasters(run, qgis_process, case, name, scenarios):
    given = case(name)
    qgis_process("sdm:scenarios", **given)
    changes = pd.read_csv(given["OUTPUT_FOLDER"] / "changes.csv", dtype=str)
    assert (changes["pathway"] + "_" + changes["period"]).tolist() == list(scenarios)
    for folder, files in scenarios.items():
        expected = predicted(run, given, sorted(given["SCENARIO_FOLDER"].glob(f"{files}.tif")))
        np.testing.assert_allclose(read_raster(given["OUTPUT_FOLDER"] / folder / "mean.tif"), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["ssp585_2050/precip_2050", "ssp585_2050/rain_ssp585_2050_sd", "wet/precip"])
def test_a_file_that_may_be_the_missing_predictor_is_not_passed_over(run, case, name):
    given = case("half-named-future")
    path = given["SCENARIO_FOLDER"] / f"{name}.tif"
    path.parent.mkdir(exist_ok=True)
    (given["SCENARIO_FOLDER"] / "ssp585_2050/rain_2050.tif").rename(path)
    with pytest.raises(QgsProcessingException, match=f"'rain' is missing.*'{path.stem}'.*matches no predictor"):
        run("scenarios", **given)


def test_two_formats_of_one_raster_are_refused_by_name(run, qgis_process, case):
    given = case("two-formats-in-folder")
    done = qgis_process("sdm:scenarios", check=False, **given)
    assert done.returncode
    assert all(name in done.stderr + done.stdout for name in ("bio1.asc", "bio1.tif", "SCENARIO_TABLE"))

    folder = given["SCENARIO_FOLDER"] / "ssp585_2050"
    for path in folder.glob("*.asc"):
        path.unlink()
    gdal.Translate(str(folder / "bio12.img"), str(folder / "bio12.tif"))
    with pytest.raises(QgsProcessingException, match=r"bio12\.img' and .*bio12\.tif' both hold bio12"):
        run("scenarios", **given)
    (folder / "bio12.img").unlink()
    shutil.copy(folder / "bio1.tif", folder / "BIO01.tif")
    with pytest.raises(QgsProcessingException, match=r"BIO01\.tif' and .*bio1\.tif' both hold bio1"):
        run("scenarios", **given)


def test_zeros_of_a_pressure_are_mapped(qgis_process, tmp_path):
    home = shared("cases/pressure-zeros")
    rasters = sorted(home.glob("today/*.tif"))
    qgis_process("sdm:maxent", OCCURRENCES=home / "records.csv", PREDICTORS=rasters, OUTPUT=tmp_path / "m.tif")
    assert np.isfinite(read_raster(tmp_path / "m.tif")).sum() == 900
