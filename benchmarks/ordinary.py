"""The slowest jobs on an ordinary study: 2,000 records, and 19 predictors of 3.6M cells. Whole runs, in CPU seconds.

With --against, or SDM_AGAINST, each job is also run by that other checkout, such as the last release. Patterns choose
the rows: `ordinary.py map study$`. All rows take half an hour, and longer with a release.
"""

import argparse
import os
import re
import resource
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, ROOT, clean_profile, gdal, landscape, process, table
from polygons import ISLAND_CRS, layer, patches, regions, reserves

from qgis_sdm.methods import METHODS
from support import read_raster
from tools.qgis_process import PLUGIN, SHIPPED

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("words", nargs="*")
parser.add_argument("--against", type=Path, default=os.environ.get("SDM_AGAINST"))
parser.add_argument("--limit", type=int, default=300, help="CPU seconds after which a run is given up")
arguments = parser.parse_args()


def write_records(path, rates, count):
    """So many records for each species, in proportion to its rate on the island's grid."""
    left, size, _, top, *_ = gdal.Open(str(DATA / "island/truth.tif")).GetGeoTransform()
    random, species = np.random.default_rng(0), []
    for number, rate in enumerate(rates):
        chance = np.nan_to_num(rate).ravel().astype(float)
        row, column = np.divmod(random.choice(chance.size, count, p=chance / chance.sum()), rate.shape[1])
        x, y = left + (column + random.random(count)) * size, top - (row + random.random(count)) * size
        species.append(pd.DataFrame({"species": f"species{number}", "x": x, "y": y}))
    pd.concat(species).to_csv(path, index=False)
    return path


def write_classes(path, like, count):
    """Square patches, each of a random class."""
    raster = gdal.Translate(str(path), str(like), outputType=gdal.GDT_Int16)
    rows, columns = np.ogrid[: raster.RasterYSize, : raster.RasterXSize]
    patches = np.random.default_rng(0).integers(count, size=(rows.size, columns.size))
    raster.GetRasterBand(1).WriteArray(patches[rows // 20, columns // 20])
    return path


def write_futures(folder, paths, count):
    """A folder for each climate model. Their values are the present ones, a little raised."""
    for number in range(count):
        (climate := folder / f"model{number}_ssp245_2050").mkdir(parents=True)
        for path in paths:
            copy = gdal.Open(shutil.copy(path, climate), gdal.GA_Update)
            copy.GetRasterBand(1).SetScale(1.01 + number / 100)
            copy.FlushCache()
    return folder


def jobs(folder):
    """Each row's name, algorithm and parameters. MODEL is the method of a default fit.

    A parameter that is a function makes its input only if the row is run.
    """
    paths, _ = landscape(19, 1800, 2000)
    truth, warmth = (read_raster(DATA / f"island/{name}.tif") for name in ("truth", "temperature"))
    optima = np.nanquantile(warmth, np.linspace(0.05, 0.95, 10))
    many = write_records(folder / "many.csv", [np.exp(-np.square((warmth - best) / 2)) for best in optima], 200)
    stack, a_map = {"PREDICTORS": paths}, {"OUTPUT": "map.tif"}
    study = stack | {"OCCURRENCES": write_records(folder / "records.csv", [truth], 2000), "POINTS_CRS": "EPSG:32728"}
    fit, results = study | {"OUTPUT_MODEL": "model.sdm"}, {"OUTPUT_TABLE": "table.csv", "OUTPUT_REPORT": "page.html"}
    large = fit | {"BACKGROUND_SIZE": 100_000}
    classes = {"PREDICTORS": [*paths, write_classes(folder / "soil.tif", paths[0], 200)], "CATEGORICAL": "soil"}

    for method in METHODS:
        model, refit = {"MODEL": method}, results | {"OUTPUT_MODEL": "model.sdm"}
        yield f"fit, {method}", method, fit
        yield f"map, {method}", "predict", model | stack | a_map
        yield f"uncertainty, {method}", "predict", model | stack | a_map | {"OUTPUT_UNCERTAINTY": "error.tif"}
        yield f"importance, {method}", "importance", model | results
        yield f"jackknife, {method}", "importance", model | results | {"METHOD": "jackknife"}
        yield f"responsecurves, {method}", "responsecurves", model | results
        yield f"report, {method}", "report", model | stack | {"OUTPUT_REPORT": "page.html"}
        for algorithm in ("selectvariables", "reducevariables", *["tune"] * bool(METHODS[method].settings)):
            yield f"{algorithm}, {method}", algorithm, model | refit
    yield "tuningchain", "tuningchain", fit | a_map | {"OUTPUT_REPORT": "page.html"}
    surveys = {"SURVEYS": DATA / "island/survey.csv", "OUTPUT_MODEL": "model.sdm", "OUTPUT_REPORT": "page.html"}
    yield "addsurveys, auto", "addsurveys", {"MODEL": "auto"} | stack | a_map | surveys
    futures = {"SCENARIO_FOLDER": write_futures(folder / "futures", paths, 4), "OUTPUT_FOLDER": "outlook"}
    yield "scenarios, auto, 4 climates", "scenarios", {"MODEL": "auto"} | stack | futures
    yield "study", "study", study | {"OUTPUT_FOLDER": "study"}
    yield "study, 4 climates", "study", study | futures
    many_records = write_records(folder / "10000.csv", [truth], 10_000)
    for name, height, width in (("10,000 records", 1800, 2000), ("large", 3150, 3500)):
        inputs = {"OCCURRENCES": many_records, "PREDICTORS": landscape(19, height, width)[0]}
        yield f"study, {name}", "study", study | inputs | {"OUTPUT_FOLDER": "study"}
    records = {"OCCURRENCES": study["OCCURRENCES"], "POINTS_CRS": ISLAND_CRS}
    area = records | {"OUTPUT": "area.gpkg"}
    for crs, units in ((ISLAND_CRS, "metres"), ("EPSG:4326", "degrees")):
        tiling = {"SHAPE": "regions", "REGIONS": partial(layer, regions, 52_700, crs)}
        yield f"studyarea, 50,000 regions in {units}", "studyarea", area | tiling
        yield f"studyarea, 50,000 regions in {units} and 10 km", "studyarea", area | tiling | {"BUFFER_KM": 10}
        fragments = records | {"RANGE": partial(layer, patches, 5000, crs), "OUTPUT_REPORT": "page.html"}
        yield f"assess, a range of 5,000 polygons in {units}", "assess", fragments
        protected = {"PROTECTED_AREAS": partial(layer, reserves, 50_000, crs), "OUTPUT_REPORT": "page.html"}
        yield f"assess, 50,000 protected areas in {units}", "assess", records | protected
    crowd = {"OCCURRENCES": write_records(folder / "100000.csv", [truth], 100_000), "BUFFER_KM": 10}
    yield "studyarea, 10 km round 100,000 records", "studyarea", area | crowd
    community = study | {"OCCURRENCES": many, "METHOD": "auto", "OUTPUT_FOLDER": "many"}
    yield "manyspecies, auto, 10 species of 200 records", "manyspecies", community
    for method in METHODS:
        yield f"100,000 background, {method}", method, large
    for method in ("neuralnetwork", "plugandplay"):
        yield f"100,000 background and 200 classes, {method}", method, large | classes


def run(checkout, algorithm, parameters, folder):
    """The CPU seconds and the peak megabytes of a run that writes into a folder. NaN if it reached the limit."""
    if "MODEL" in parameters:
        parameters = parameters | {"MODEL": fitted(checkout, parameters["MODEL"])[1]}
    pairs = [
        f"{key}={folder / item if key.startswith('OUTPUT') else item}"
        for key, value in parameters.items()
        for item in (value if isinstance(value, list) else [value() if callable(value) else value])
    ]
    limited = ["sh", "-c", f'ulimit -t {arguments.limit}; exec "$@"', "sh"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    try:
        cost = process([*limited, "qgis_process", "run", f"sdm:{algorithm}", "--", *pairs], profile(checkout))
    except RuntimeError:
        if sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before < 0.95 * arguments.limit:
            raise
        return np.nan, np.nan
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, cost.megabytes


@cache
def profile(checkout):
    """The environment of a QGIS that has this checkout as its plugin."""
    home = new_folder()
    (home / "plugins" / PLUGIN).mkdir(parents=True)
    for name in SHIPPED:
        (home / "plugins" / PLUGIN / name).symlink_to(checkout.resolve() / name)
    return clean_profile(home, home / "plugins")


@cache
def fitted(checkout, method):
    """The cost of a default fit, and its model file. Each checkout uses its own models."""
    folder = new_folder()
    return run(checkout, *JOBS[f"fit, {method}"], folder), folder / "model.sdm"


def new_folder():
    return Path(tempfile.mkdtemp(dir=scratch))


def row(name):
    (seconds, megabytes), *others = (
        fitted(checkout, JOBS[name][0])[0] if name.startswith("fit") else run(checkout, *JOBS[name], new_folder())
        for checkout in filter(None, (ROOT, arguments.against))
    )
    cells = [seconds, megabytes, *(cell for theirs in others for cell in (*theirs, seconds / theirs[0]))]
    return [name, *("" if np.isnan(cell) else cell for cell in cells)]


with tempfile.TemporaryDirectory() as scratch:
    JOBS = {name: job for name, *job in jobs(Path(scratch))}
    chosen = [name for name in JOBS if not arguments.words or any(re.search(word, name) for word in arguments.words)]
    header = ["job", "CPU (s)", "MB", *(["other (s)", "other (MB)", "ratio"] if arguments.against else [])]
    table(header, map(row, chosen))
