"""Every algorithm with its defaults through qgis_process, on the example data and on ten times its cells and records.

Arguments: `small` for the example data alone, and ids to run only those (with the ones that make their inputs).
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import WORK, clean_profile, gdal, linked_plugin, process, sdm, table

from qgis_sdm.methods import METHODS
from support import read_raster

MAKERS = ("exampledata", "maxent", "mahalanobis", "predict", "threshold", "exportmodel")


def draw_records(folder, name, rate, count, species=1):
    """Records in proportion to a rate, in the rasters' CRS."""
    left, size, _, top, *_ = gdal.Open(str(folder / "truth.tif")).GetGeoTransform()
    random, chance = np.random.default_rng(count), np.nan_to_num(rate).ravel()
    row, column = np.divmod(random.choice(chance.size, count, p=chance / chance.sum()), rate.shape[1])
    x, y = left + (column + 0.5) * size, top - (row + 0.5) * size
    names, years = [f"species {k}" for k in random.integers(0, species, count)], random.integers(1990, 2000, count)
    pd.DataFrame({"species": names, "x": x, "y": y, "year": years}).to_csv(folder / f"{name}.csv", index=False)


def runs(folder, scale):
    """Each algorithm's id and parameters, in an order in which its inputs exist."""
    yield "exampledata", {"SIZE": round(400 * scale**0.5), "OUTPUT_FOLDER": folder}
    truth, effort = read_raster(folder / "truth.tif"), read_raster(folder / "effort.tif")
    for name, rate, count, species in (
        ("records", truth * effort, 400 * scale, 1),
        ("others", truth, 300 * scale, 1),
        ("group", effort, 4000 * scale, 8),
        ("sources", truth, 3, 1),
    ):
        draw_records(folder, name, rate, count, species)
    records, others, group = (folder / f"{name}.csv" for name in ("records", "others", "group"))
    rasters = [folder / f"{name}.tif" for name in ("temperature", "rainfall", "seasonality", "landcover")]
    future = [folder / "future/temperature.tif", folder / "future/rainfall.tif", *rasters[2:]]
    stack, template = {"PREDICTORS": rasters}, {"TEMPLATE": rasters[:1]}
    fit, model = stack | {"OCCURRENCES": records}, {"MODEL": folder / "maxent.sdm"}
    models = {"MODELS": [folder / "maxent.sdm", folder / "mahalanobis.sdm"]}
    a_map, points, a_model = (
        {"OUTPUT": folder / "out.tif"},
        {"OUTPUT": folder / "out.gpkg"},
        {"OUTPUT_MODEL": folder / "out.sdm"},
    )
    page = {"OUTPUT_REPORT": folder / "out.html"}
    results = page | {"OUTPUT_TABLE": folder / "out.csv"}
    spread = {"SOURCES": folder / "sources.csv", "YEARS": 2020, "SPREAD_KM": 8}
    expert = {"EXPERT_MAP": folder / "expert_range.gpkg"}

    for method in METHODS:
        yield method, fit | {"OUTPUT": folder / f"{method}.tif", "OUTPUT_MODEL": folder / f"{method}.sdm"}
    yield from {
        "importoccurrences": points | {"INPUT": group, "POINTS_CRS": "EPSG:32728"},
        "thin": points | {"INPUT": group, "POINTS_CRS": "EPSG:32728", "DISTANCE_KM": 2},
        "background": stack | points,
        "samples": stack | points | {"INPUT": group},
        "correlation": stack | results,
        "outliers": fit | points | page,
        "virtualspecies": stack | a_map | {"OUTPUT_OCCURRENCES": folder / "out.gpkg"},
        "samplingbias": template | a_map | {"TARGET_GROUP": group},
        "expertmap": template | a_map | expert | {"EDGE": "decay", "EXPERT_SHARE": 0.25},
        "dispersal": template | a_map | spread,
        **dict.fromkeys(("selectvariables", "reducevariables", "tune"), model | a_model | results),
        "ensemble": models | a_model,
        **dict.fromkeys(("evaluate", "importance", "responsecurves"), model | results),
        "compare": models | results,
        "report": model | stack | page,
        "predict": model | {"PREDICTORS": future, "OUTPUT": folder / "later.tif"},
        "predictpoints": model | stack | points | {"INPUT": group},
        "threshold": model | {"INPUT": folder / "later.tif", "OUTPUT": folder / "range.tif"},
        "novelty": model | a_map | {"PREDICTORS": future},
        "rangechange": a_map | {"BEFORE": folder / "range.tif", "AFTER": folder / "range.tif"},
        "overlap": a_map | {"MAPS": [folder / "maxent.tif", folder / "later.tif"], "OUTPUT_TABLE": folder / "out.csv"},
        "assess": page
        | {"OCCURRENCES": records, "RANGE": folder / "range.tif", "PROTECTED_AREAS": folder / "expert_range.gpkg"},
        "surveysites": points | {"INPUT": folder / "later.tif", "OCCURRENCES": records},
        "manyspecies": stack | {"OCCURRENCES": group, "OUTPUT_FOLDER": folder / "many"},
        "scenarios": model | stack | {"SCENARIOS": future[:2], "OUTPUT_FOLDER": folder / "outlook"},
        "exportmodel": model | a_model | {"OUTPUT_LAMBDAS": folder / "maxent.lambdas"},
        "importlambdas": a_model | {"INPUT": folder / "maxent.lambdas"},
        "biaschain": fit | a_map | {"TARGET_GROUP": group},
        "dispersalchain": fit | a_map | spread,
        "expertchain": fit | a_map | expert,
        "futurechain": model | stack | a_map | {"FUTURE_PREDICTORS": future},
        "nativerangechain": fit
        | a_map
        | {
            "TARGET_GROUP": group,
            "NATIVE_OCCURRENCES": others,
            "NATIVE_PREDICTORS": rasters,
            "NATIVE_TARGET_GROUP": group,
        },
        "relativeschain": fit | a_map | {"RELATIVES": others},
        "updatechain": fit | a_map | {"FIRST_OCCURRENCES": others},
        "tuningchain": fit | a_map,
    }.items()


def start_up():
    """The seconds of a run that does not use the plugin: without it, and with it."""
    command = ["qgis_process", "run", "native:raisewarning", "--", "MESSAGE=nothing"]
    profiles = clean_profile(WORK / "home-bare"), clean_profile(WORK / "home", linked_plugin())
    return np.min([[process(command, profile).seconds for profile in profiles] for _ in range(7)], axis=0)


chosen = set(sys.argv[1:]) - {"small"}
if not chosen:
    without, loaded = start_up()
    table(["QGIS alone (s)", "with the plugin (s)", "added (s)"], [[without, loaded, loaded - without]])
costs = {}
for scale in (1,) if "small" in sys.argv else (1, 10):
    with tempfile.TemporaryDirectory() as scratch:
        for name, parameters in runs(Path(scratch), scale):
            if not chosen or name in chosen or name in MAKERS:
                costs.setdefault(name, []).extend(sdm(name, **parameters)[:2])
                print(name, scale, *np.round(costs[name][-2:], 1), file=sys.stderr)
header = ["algorithm", "example (s)", "example (MB)", "× 10 (s)", "× 10 (MB)"]
table(header[: 1 + len(costs["maxent"])], [[f"`{name}`", *cost] for name, cost in costs.items()])
