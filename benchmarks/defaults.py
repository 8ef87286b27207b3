"""The defaults against the truth of virtual species. The arguments name methods, `verdicts` or `studies` (all).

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


def fitted(method, records, share, sharp):
    """Each species with its model. No two settings share a species."""
    for number, (land, skewed) in enumerate((land, skewed) for land in LANDS for skewed in (False, True)):
        species = land.species([records, round(1000 * share), number], share, sharp, skewed)
        yield species, species.fit(records, method=method, validation="none")


def unproven(records):
    """The shares of 50 species without a niche, and of 50 with one, that `auto` calls unproven."""
    grades = []
    for seed in range(50):
        land, rng = LANDS[seed % 2], np.random.default_rng([records, seed])
        centres = land.cells[rng.choice(len(land.cells), 1 + seed % 5)]
        near = np.exp(-np.square(land.cells[:, None] - centres).sum(axis=2) / (2 * 5**2)).sum(axis=1)
        niche = land.species([records, seed], (0.02, 0.1, 0.3)[seed % 3], sharp=False)
        drawn = rng.choice(len(near), records, p=near / near.sum()), niche.records(records)
        grades.append(
            [land.fit(cells, method="auto", background_size=2000).assessment.verdict.grade for cells in drawn]
        )
    return [records, *(f"{share:.0%}" for share in (np.array(grades) == "unproven").mean(axis=0))]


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
    figures = [
        ", ".join(f"{value:.2f}" for value in each) or "–"
        for each in (errors, ratios[:3], ratios[3:], [min(inside)], coverages)
    ]
    return [method.id, *figures]


asked = sys.argv[1:] or [*METHODS, "verdicts", "studies"]
if "verdicts" in asked:
    table(["records", "no niche", "a true niche"], map(unproven, (10, 20, 50, 200)), "verdicts")
if methods := [METHODS[name] for name in asked if name not in ("verdicts", "studies")]:
    with single_threaded_blas():
        header = ["method", "error", "range ÷ truth", "rare, widespread", "least inside", "coverage"]
        table(header, [row(method) for method in methods], "methods" if len(methods) == len(METHODS) else None)
if "studies" in asked:
    effort.main()
