"""The slowest jobs on an ordinary study: 2,000 records, and 19 predictors of 3.6M cells. Whole runs, in CPU seconds.

Patterns choose the rows: `ordinary.py map study$`, or `ordinary.py .` for all, which take half an hour. Without any,
the manual's rows are run. With --against, each job is also run by that other checkout, such as the last release.
"""

import argparse
import re
import resource
import shutil
import tempfile
from functools import partial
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
parser.add_argument("--against", type=Path)
parser.add_argument("--limit", type=int, default=300, help="CPU seconds after which a run is given up")

# The rows of docs/methods/benchmarks.md, and what it calls them.
MANUAL = {
    "QGIS alone": "QGIS starts, and does nothing",
    "study": "a default study",
    "study, again": "the same again, with nothing changed",
    "study, a record excluded": "the same, with a record excluded",
    "study, a future added": "the same, with a future added",
    "study, 4 climates": "a study with four futures",
    "study, 10,000 records": "a study of 10,000 records",
    "study, large": "a study of 10,000 records on 11 million cells",
    "manyspecies, auto, 10 species of 200 records": "ten species of 200 records, with `auto`",
    "map, plugandplay, narrow niche": "a kernel map of a narrow niche",
    "studyarea, 50,000 regions in degrees": "a study area from 50,000 regions",
    "assess, a range of 5,000 polygons in degrees": "an assessment with a range of 5,000 polygons",
    "assess, 50,000 protected areas in degrees": "an assessment with 50,000 protected areas",
}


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


def write_towns(path):
    """100,000 records round 300 towns across Europe."""
    random = np.random.default_rng(0)
    towns = random.uniform((-10, 35), (40, 65), (300, 2))
    places = towns[random.integers(300, size=100_000)] + random.normal(0, 0.7, (100_000, 2))
    pd.DataFrame(places, columns=["lon", "lat"]).to_csv(path, index=False)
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
    """Each row's name, algorithm and parameters.

    MODEL and FROM_STUDY name the row that makes them. A function makes its input only if the row is run.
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

    yield "QGIS alone", "native:raisemessage", {"MESSAGE": "hello"}
    for method in METHODS:
        model, refit = {"MODEL": f"fit, {method}"}, results | {"OUTPUT_MODEL": "model.sdm"}
        yield f"fit, {method}", method, fit
        yield f"map, {method}", "predict", model | stack | a_map
        yield f"uncertainty, {method}", "predict", model | stack | a_map | {"OUTPUT_UNCERTAINTY": "error.tif"}
        yield f"importance, {method}", "importance", model | results
        yield f"jackknife, {method}", "importance", model | results | {"METHOD": "jackknife"}
        yield f"responsecurves, {method}", "responsecurves", model | results
        yield f"report, {method}", "report", model | stack | {"OUTPUT_REPORT": "page.html"}
        for algorithm in ("selectvariables", "reducevariables", *["tune"] * bool(METHODS[method].settings)):
            yield f"{algorithm}, {method}", algorithm, model | refit
    rare = write_records(folder / "rare.csv", [np.exp(-np.square((warmth - optima[1]) / 0.3)) * truth], 2000)
    yield "fit, plugandplay, narrow niche", "plugandplay", fit | {"OCCURRENCES": rare}
    yield "map, plugandplay, narrow niche", "predict", {"MODEL": "fit, plugandplay, narrow niche"} | stack | a_map
    yield "tuningchain", "tuningchain", fit | a_map | {"OUTPUT_REPORT": "page.html"}
    surveys = {"SURVEYS": DATA / "island/survey.csv", "OUTPUT_MODEL": "model.sdm", "OUTPUT_REPORT": "page.html"}
    yield "addsurveys, auto", "addsurveys", {"MODEL": "fit, auto"} | stack | a_map | surveys
    futures = {"SCENARIO_FOLDER": write_futures(folder / "futures", paths, 4), "OUTPUT_FOLDER": "outlook"}
    yield "scenarios, auto, 4 climates", "scenarios", {"MODEL": "fit, auto"} | stack | futures
    yield "study", "study", study | {"OUTPUT_FOLDER": "study"}
    reopened, one = {"FROM_STUDY": "study"}, folder / "one.csv"
    pd.read_csv(study["OCCURRENCES"])[:1].to_csv(one, index=False)
    yield "study, again", "study", reopened
    yield "study, a record excluded", "study", reopened | {"EXCLUDE": one}
    yield "study, a future added", "study", reopened | {"SCENARIO_FOLDER": min(futures["SCENARIO_FOLDER"].iterdir())}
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
    crowd = {"OCCURRENCES": partial(write_towns, folder / "towns.csv"), "BUFFER_KM": 10, "OUTPUT": "area.gpkg"}
    yield "studyarea, 10 km round 100,000 records", "studyarea", crowd
    community = study | {"OCCURRENCES": many, "METHOD": "auto", "OUTPUT_FOLDER": "many"}
    yield "manyspecies, auto, 10 species of 200 records", "manyspecies", community
    for method in METHODS:
        yield f"100,000 background, {method}", method, large
    for method in ("neuralnetwork", "plugandplay"):
        yield f"100,000 background and 200 classes, {method}", method, large | classes


class Runs:
    """The jobs, as one checkout runs them. Each is run once, and uses that checkout's own models."""

    def __init__(self, checkout, jobs, scratch, limit):
        self._jobs, self._scratch, self._limit, self._done = jobs, scratch, limit, {}
        plugin = Path(tempfile.mkdtemp(dir=scratch), "plugins", PLUGIN)
        plugin.mkdir(parents=True)
        for name in SHIPPED:
            (plugin / name).symlink_to(checkout.resolve() / name)
        self._profile = clean_profile(plugin.parents[1], plugin.parent)
        self._reopens = "FROM_STUDY" in (checkout / "docs/reference/start.md").read_text(encoding="utf-8")

    def cost(self, name):
        """The CPU seconds and the peak megabytes. NaN if the job reached the limit, or the checkout cannot do it."""
        if name not in self._done:
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            self._done[name] = self._run(*self._jobs[name], folder), folder
        return self._done[name][0]

    def folder(self, name):
        self.cost(name)
        return self._done[name][1]

    def _run(self, algorithm, parameters, folder):
        if "MODEL" in parameters:
            parameters = parameters | {"MODEL": self.folder(parameters["MODEL"]) / "model.sdm"}
        if "FROM_STUDY" in parameters:
            if not self._reopens:
                return np.nan, np.nan
            earlier = shutil.copytree(self.folder(parameters["FROM_STUDY"]) / "study", folder / "study")
            parameters = parameters | {"FROM_STUDY": earlier}
        pairs = [
            f"{key}={folder / item if key.startswith('OUTPUT') else item}"
            for key, value in parameters.items()
            for item in (value if isinstance(value, list) else [value() if callable(value) else value])
        ]
        tool = ["qgis_process", "run", algorithm if ":" in algorithm else f"sdm:{algorithm}", "--", *pairs]
        before = _children_seconds()
        try:
            cost = process(["sh", "-c", f'ulimit -t {self._limit}; exec "$@"', "sh", *tool], self._profile)
        except RuntimeError:
            if _children_seconds() - before < 0.95 * self._limit:
                raise
            return np.nan, np.nan
        return _children_seconds() - before, cost.megabytes


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def row(name, ours, *others):
    cells = [*ours.cost(name)]
    for theirs in others:
        cells += [*theirs.cost(name), cells[0] / theirs.cost(name)[0]]
    return [name, *("" if np.isnan(cell) else cell for cell in cells)]


def main(arguments, scratch):
    found = {name: job for name, *job in jobs(scratch)}
    runs = [Runs(checkout, found, scratch, arguments.limit) for checkout in filter(None, (ROOT, arguments.against))]
    chosen = [name for name in found if any(re.search(word, name) for word in arguments.words)]
    header = ["job", "CPU (s)", "MB", *(["other (s)", "other (MB)", "ratio"] if arguments.against else [])]
    table(header, (row(name, *runs) for name in (chosen if arguments.words else MANUAL)))
    if not arguments.words:
        table(header[:3], [[title, *runs[0].cost(name)] for name, title in MANUAL.items()], "ordinary")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
