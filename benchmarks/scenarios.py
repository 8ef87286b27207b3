"""Maxent on 20 scenarios beside GDAL's own read and write, and the memory of many species on 4.

`--quick` takes a ninth of the cells and 10 species.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import gdal_baseline, landscape, sdm, table, timed
from manyspecies import community
from osgeo import gdal

from qgis_sdm.batch.scenarios.files import ScenarioFiles
from qgis_sdm.batch.scenarios.job import ScenarioJob
from qgis_sdm.batch.scenarios.run import project_scenarios
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.predict.projection import ProjectionInputs
from qgis_sdm.report.page import write_page
from qgis_sdm.report.scenarios import scenarios_page


def futures(present, folder, climate_models, pathways, periods):
    """A folder for each scenario. All are links to one changed copy of the present, which saves only disk space."""
    changed = present[0].parent / "future"
    changed.mkdir(exist_ok=True)
    for path in (path for path in present if not (changed / path.name).exists()):
        copy = gdal.Translate("", str(path), format="MEM")
        values = copy.ReadAsArray()
        land = values != -9999
        values[land] += np.round(0.3 * values[land].std(), 1)
        copy.GetRasterBand(1).WriteArray(values)
        gdal.Translate(str(changed / path.name), copy, creationOptions=["TILED=YES", "COMPRESS=DEFLATE"])
    for names in itertools.product(climate_models, pathways, periods):
        folder.joinpath(*names).mkdir(parents=True)
        for path in present:
            os.symlink(changed / path.name, folder.joinpath(*names, path.name))
    return sorted(folder.rglob("*.tif"))


def project(model, present, scenarios, work, reporter=None):
    inputs = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in present)))
    job, folder = (
        ScenarioJob(inputs, ScenarioFiles(scenario_folder=str(scenarios)), str(model)),
        tempfile.mkdtemp(dir=work),
    )
    with single_threaded_blas():
        return project_scenarios(job, folder, Feedback(), reporter=reporter)


def report(outlook, path):
    write_page(scenarios_page(outlook), path)


def one_species(work, present, records):
    scenarios, model = work / "twenty", work / "model.sdm"
    files = futures(present, scenarios, "ABCDE", ("ssp126", "ssp585"), ("2041-2060", "2081-2100"))
    sdm("maxent", OCCURRENCES=records, PREDICTORS=present, OUTPUT_MODEL=model)
    outlook = project(model, present, scenarios, work, report)
    maps = [path for each in (outlook.present, *outlook.maps) for path in each.files.values()]
    ours = timed(lambda: project(model, present, scenarios, work, report), 2)
    without = timed(lambda: project(model, present, scenarios, work))
    baseline = gdal_baseline([*present, *files], maps[0]) + sum(gdal_baseline([], path) for path in maps[1:])
    whole = sdm("scenarios", MODEL=model, PREDICTORS=present, SCENARIO_FOLDER=scenarios, OUTPUT_FOLDER=work / "one")
    header = ["ours (s)", "without the report (s)", "GDAL (s)", "ratio", "whole run (s)", "whole run (MB)"]
    table(header, [[ours, without, baseline, ours / baseline, whole.seconds, whole.megabytes]])


def many_species(work, present, count):
    scenarios, models = work / "four", work / "models"
    futures(present, scenarios, "AB", ("ssp126", "ssp585"), ("2041-2060",))
    coarse = landscape(8, 300, 333)[0]  # the same island: the fits' own maps are not what is timed
    pd.concat(community(coarse, count)).to_csv(work / "records.csv", index=False)
    sdm("manyspecies", OCCURRENCES=work / "records.csv", PREDICTORS=coarse, OUTPUT_FOLDER=models)
    job = {"MODELS_FOLDER": models, "PREDICTORS": present, "SCENARIO_FOLDER": scenarios, "OUTPUT_FOLDER": work / "many"}
    cost = sdm("scenarios", **job)
    table(["species × 4 scenarios", "whole run (s)", "MB"], [[count, cost.seconds, cost.megabytes]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--species", type=int, help="100 by default; 0 leaves that part out")
    arguments = parser.parse_args()
    rasters, occurrences = landscape(8, *((600, 667) if arguments.quick else (1800, 2000)))
    species = (10 if arguments.quick else 100) if arguments.species is None else arguments.species
    with tempfile.TemporaryDirectory() as scratch:
        one_species(Path(scratch), rasters, occurrences)
        if species:
            many_species(Path(scratch), rasters, species)
