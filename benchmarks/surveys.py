"""Surveys added to biased records of virtual species: how true the probabilities are, and what they cost in time.

The argument is "truth" or "speed"; without one, both are run.
"""

import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from harness import landscape, table, timed
from known_truth import Landscape
from virtual_surveys import survey_sites

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.geo.locations import Locations
from qgis_sdm.model.standard_error import StandardError

warnings.simplefilter("ignore")
DESIGNS = ((50, 0), (200, 0), (1000, 0), (200, 1), (200, 3), (200, 8), (1000, 5))  # sites, and clusters; 0 for random


def surveyed(model, land, chance, count, rng, clusters=0):
    cells = survey_sites(land, count, clusters, rng)
    surveys = pd.DataFrame(land.xy[cells], columns=["x", "y"]).assign(presence=1 * (rng.random(count) < chance[cells]))
    return qgis_sdm.add_surveys(model, surveys, predictors=land.paths, points_crs=land.crs)


def truth(lands):
    """Effort falls twentyfold across the map, and no model is told of it."""
    found = {(name, *design): [] for name in lands for design in DESIGNS}
    for name, land in lands.items():
        for seed in range(8):
            species = land.species(seed, share=(0.1, 0.3)[seed % 2], sharp=False, skewed=seed % 4 > 1)
            chance, rng, along = 0.85 * species.rate, species.rng, land.xy[:, seed // 4]
            rate = chance * 20 ** ((along.min() - along) / np.ptp(along))
            records = land.fit(rng.choice(len(rate), 300, p=rate / rate.sum()), method="auto", validation="none")
            cells = rng.choice(len(chance), 5000)
            values, at, true = land.values[cells], Locations(land.xy[cells], land.crs), chance[cells]
            for count, clusters in DESIGNS:
                model = surveyed(records, land, chance, count, rng, clusters)
                score = model.estimator.score(values, at=at)
                mapped = model.estimator.scaling.apply(score)
                error = StandardError(model, False, Feedback())(values, None, score, True, Feedback(), at)
                gap, matters = mapped - true, (true > 0.1) | (mapped > 0.1)
                covered = np.abs(gap) <= 2 * error
                found[name, count, clusters].append(
                    [
                        abs(gap.mean()),
                        np.abs(gap).mean(),
                        covered.mean(),
                        covered[matters].mean(),
                        error[matters].mean(),
                    ]
                )
    rows = [[*key, *(f"{value:.3f}" for value in np.mean(each, axis=0))] for key, each in found.items()]
    errors = ["error of the mean", "error in a cell", "coverage", "coverage over 0.1", "standard error over 0.1"]
    table(["landscape", "sites", "clusters", *errors], rows)


def speed(land, records):
    species, options = land.species(0, sharp=False), {"predictors": land.paths, "method": "auto", "validation": "none"}
    models = {"auto": qgis_sdm.fit(records, **options), "with SPATIAL": qgis_sdm.fit(records, **options, spatial=True)}

    def add(count):
        models["with surveys"] = surveyed(models["auto"], land, 0.85 * species.rate, count, species.rng)

    table(["sites", "seconds to add"], [[count, timed(lambda n=count: add(n))] for count in (200, 5000, 20_000)])
    with tempfile.TemporaryDirectory() as folder:
        times = {
            name: timed(lambda model=model: qgis_sdm.predict_raster(model, land.paths, f"{folder}/map.tif"), 2)
            for name, model in models.items()
        }
    table(["map", "seconds", "÷ auto"], [[name, seconds, seconds / times["auto"]] for name, seconds in times.items()])


paths, occurrences = landscape(8, 600, 800)
island = Landscape(paths, ("v01", "v02"))
if "speed" not in sys.argv:
    truth({"Americas": Landscape.americas(), "island": island})
if "truth" not in sys.argv:
    speed(island, occurrences)
