"""Writes 0.2.0.zip: tiny inputs, and whole and killed folders of them. Give it the path of a checkout of 0.2.0."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from osgeo import gdal

HERE = Path(__file__).resolve().parent
sys.path.insert(0, sys.argv[1])
os.environ["SDM_THREADS"] = "1"


def raster(name, values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    file = gdal.GetDriverByName("GTiff").Create(name, 20, 16, 1, gdal.GDT_Float32)
    file.SetGeoTransform((0, 0.1, 0, 10, 0, -0.1))
    file.SetProjection("EPSG:4326")
    file.WriteArray(values.round(2))


def inputs():
    random, (rows, columns) = np.random.default_rng(0), np.mgrid[:16, :20]
    heat, rain = columns / 4 + random.normal(0, 0.1, rows.shape), rows / 4 + random.normal(0, 0.3, rows.shape)
    for folder, warming in (("present", 0), ("future/ssp126_2050", 0.4), ("future/ssp585_2050", 0.9)):
        raster(f"{folder}/heat.tif", heat + warming)
        raster(f"{folder}/rain.tif", rain)
    tables = []
    for name, optimum in (("Alpha una", 1.5), ("Beta duo", 3.5)):
        rate = np.exp(-2 * (heat - optimum) ** 2).ravel()
        row, column = np.divmod(random.choice(rate.size, 30, replace=False, p=rate / rate.sum()), 20)
        tables.append(pd.DataFrame({"species": name, "lon": column / 10 + 0.05, "lat": 9.95 - row / 10}))
    pd.concat(tables).round(2).to_csv("records.csv", index=False)


def run(kind, folder, killed_at=None):
    """In a child, which dies just before it puts that file in place."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    import qgis_sdm
    from qgis_sdm.core.feedback import Feedback
    from qgis_sdm.core.sources import Predictors, RasterSource
    from qgis_sdm.predict.projection import ProjectionInputs
    from qgis_sdm.scenarios.files import ScenarioFiles
    from qgis_sdm.scenarios.job import ScenarioJob
    from qgis_sdm.scenarios.run import project_scenarios

    replace, today = os.replace, ["present/heat.tif", "present/rain.tif"]
    os.replace = lambda old, new: os._exit(9) if killed_at and Path(new).match(killed_at) else replace(old, new)
    if kind == "species":
        qgis_sdm.fit_many("records.csv", folder, predictors=today, background_size=100, settings={"FEATURES": "lq"})
    else:
        present = ProjectionInputs(Predictors(tuple(map(RasterSource, today))))
        job = ScenarioJob(present, ScenarioFiles(scenario_folder="future"), "species/Alpha_una.sdm")
        project_scenarios(job, folder, Feedback())
    os._exit(0)


with tempfile.TemporaryDirectory() as home:
    os.chdir(home)
    inputs()
    run("species", "species")
    run("species", "species_killed", "Beta_duo.tif")
    run("scenarios", "scenarios")
    run("scenarios", "scenarios_killed", "ssp585*/change.tif")
    shutil.make_archive(str(HERE / "0.2.0"), "zip", home)
