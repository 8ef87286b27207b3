"""The defaults against the truth of virtual species. The arguments name methods, or `studies` (all of them).

A method's figures are each over four species: a bell-shaped and a skewed niche, on the Americas and on the example
island. `studies` tests whole studies under biased effort and hot spots, and how steady their ranges are.
"""

import sys
import warnings

import effort
import numpy as np
from harness import DATA, table
from known_truth import Landscape

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.methods import METHODS
from qgis_sdm.prepare.example import write_example

SIZES = (20, 200, 2000)
warnings.simplefilter("ignore", UserWarning)
if not (DATA / "small-island/README.txt").exists():
    write_example(DATA / "small-island", 140, 1, Feedback())
LANDS = (Landscape.americas(), Landscape.island(DATA / "small-island"))


def fitted(method, records, share, sharp, validation="none"):
    """Each species with its model. No two settings share a species."""
    for number, (land, skewed) in enumerate((land, skewed) for land in LANDS for skewed in (False, True)):
        species = land.species([records, round(1000 * share), number], share, sharp, skewed)
        yield species, species.fit(records, method=method, validation=validation)


def clustered(method):
    """Models of 50 records in 1 to 4 clusters that have nothing to do with the predictors."""
    for clusters in range(1, 5):
        land, rng = LANDS[clusters % 2], np.random.default_rng(clusters)
        centres = land.cells[rng.choice(len(land.cells), clusters)]
        near = np.exp(-np.square(land.cells[:, None] - centres).sum(axis=2) / (2 * 5**2)).sum(axis=1)
        yield land.fit(rng.choice(len(near), 50, p=near / near.sum()), method=method)


def row(method):
    errors, coverages, ratios, inside = [], [], [], []
    for records in SIZES:
        smooth = list(fitted(method.id, records, 0.1, sharp=False))
        errors.append(np.mean([species.error(model) for species, model in smooth]))
        if method.transform != "share":
            coverages.append(np.mean([species.coverage(model) for species, model in smooth]))
    for records, share in (*((size, 0.15) for size in SIZES), (100, 0.01), (100, 0.85)):
        found = np.array([species.range(model) for species, model in fitted(method.id, records, share, sharp=True)])
        ratios.append(np.median(found[:, 0]))
        inside.append(found[:, 1].mean())
    praised = sum(model.assessment.verdict.grade != "unproven" for model in clustered(method.id))
    doubted = sum(
        model.assessment.verdict.grade == "unproven" for _, model in fitted(method.id, 50, 0.15, False, "spatial")
    )
    figures = [
        ", ".join(f"{value:.2f}" for value in each) or "–"
        for each in (errors, ratios[:3], ratios[3:], [min(inside)], coverages)
    ]
    return [method.id, *figures, f"{praised}, {doubted}"]


asked = sys.argv[1:] or [*METHODS, "studies"]
if methods := [METHODS[name] for name in asked if name != "studies"]:
    with single_threaded_blas():
        header = ["method", "error", "range ÷ truth", "rare, widespread", "least inside", "coverage", "false verdicts"]
        table(header, [row(method) for method in methods])
if "studies" in asked:
    effort.main()
