"""Whether a study's forecast and its intervals hold: virtual species under real futures, and resurveyed moths.

The arguments name the parts to run (virtual, moths), and the first seed of the virtual species (4000). The defaults
were chosen on lower seeds.
"""

import sys

import numpy as np
import pandas as pd
from harness import table
from moths import CRS, EARLY, LATE, Moths
from studies import studies
from virtual_futures import KINDS, REGIONS, Climate

from support import read_raster

FIRST_SEED = 4000
RECORDS = (150, 200, 250, 400, 30)


def one_species(runs, climate, kind, seed):
    species, count = climate.species(seed, kind), RECORDS[seed % len(RECORDS)]
    paths = climate.paths
    results = runs.run(OCCURRENCES=species.records(count), PREDICTORS=paths[0], SCENARIOS=paths[species.date])
    km2, lost, change = species.truth(runs.range_at(climate.cells)[0])
    found = pd.read_csv(runs.output / "scenarios/changes.csv").iloc[0]
    low, high = found["change_low_percent"], found["change_high_percent"]
    return {
        "landscape": climate.name,
        "predictors": f"{len(paths[0])} predictors",
        "kind": kind,
        "records": count,
        "error": abs(100 * found["lost_km2"] / found["present_km2"] - lost),
        "area": results["AREA_KM2"] / km2,
        "area held": results["AREA_LOW_KM2"] <= km2 <= results["AREA_HIGH_KM2"],
        "ends": results["AREA_HIGH_KM2"] / results["AREA_LOW_KM2"],
        "change held": low <= change <= high,
        "width": high - low,
    }


def virtual(runs, first):
    rows = []
    for name in REGIONS:
        for predictors in (4, 15):
            climate, start = Climate(name, predictors, runs.folder), first + 10 * predictors
            rows += [one_species(runs, climate, kind, start + j) for kind in KINDS for j in range(len(RECORDS))]
    found = pd.DataFrame(rows)
    enough = found[found["records"] > 30]
    usual = enough[enough["kind"] != "cut off"]
    groups = [
        ("all but the cut off", usual),
        *(each for column in ("landscape", "predictors") for each in usual.groupby(column)),
        *enough.groupby("kind"),
        ("30 records, any kind", found[found["records"] == 30]),
    ]
    header = ["species", "number", "error in % lost", "area ÷ truth", "area held", "high ÷ low", "change held", "width"]
    table(
        header, [[name, len(own), *summary(own)] for name, own in groups], "forecasts" if first == FIRST_SEED else None
    )


def summary(found):
    means, medians = found.mean(numeric_only=True), found.median(numeric_only=True)
    area = f"{medians['area']:.2f}", f"{means['area held']:.0%}", f"{medians['ends']:.1f}"
    return f"{means['error']:.1f}", *area, f"{means['change held']:.0%}", f"{medians['width']:.0f}"


def resurveyed(runs):
    moths, aucs = Moths(runs.folder), []
    for name in moths.species:
        given = {"OCCURRENCES": moths.occurrences(name), "TARGET_GROUP": moths.group, "POINTS_CRS": CRS}
        model, scores = runs.run(**given, PREDICTORS=moths.rasters[EARLY])["MODEL"], []
        for period in (LATE, EARLY):
            runs.run("predict", MODEL=model, PREDICTORS=moths.rasters[period], OUTPUT=runs.folder / "map.tif")
            scores.append(read_raster(runs.folder / "map.tif")[moths.cells(moths.sites)])
        aucs.append([moths.auc(name, each) for each in (*scores, moths.nearness(name))])
    means = [f"{mean:.3f}" for mean in np.mean(aucs, axis=0)]
    table(["species", "forecast", "map left unchanged", "nearness to the old records"], [[len(aucs), *means]], "moths")


if __name__ == "__main__":
    parts = [each for each in sys.argv[1:] if not each.isdigit()] or ["virtual", "moths"]
    with studies() as runs:
        if "virtual" in parts:
            virtual(runs, int(next(filter(str.isdigit, sys.argv[1:]), FIRST_SEED)))
        if "moths" in parts:
            resurveyed(runs)
