"""richness.tif against the true richness of virtual species. The arguments name methods (two presence-only ones).

Each community has 12 species with sharp edges, on 5% to 20% of the land. Each figure is the mean of two communities:
one on the Americas, and one on the example island.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, table
from known_truth import Landscape

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.prepare.example import write_example
from support import read_raster

warnings.simplefilter("ignore", UserWarning)
if not (DATA / "small-island/README.txt").exists():
    write_example(DATA / "small-island", 140, 1, Feedback())
LANDS = (Landscape.americas(), Landscape.island(DATA / "small-island"))


def measured(method, land, records):
    """For richness.tif, then for the summed suitability: its mean over the true mean, and its correlation."""
    species = [land.species([records, k, 16], (0.05, 0.1, 0.2)[k % 3], skewed=k % 2) for k in range(12)]
    rows = [
        pd.DataFrame(land.xy[each.records(records)], columns=["x", "y"]).assign(species=f"s{k}")
        for k, each in enumerate(species)
    ]
    options = {"predictors": land.paths, "points_crs": land.crs, "method": method, "background_size": 3000}
    with tempfile.TemporaryDirectory() as folder:
        qgis_sdm.fit_many(pd.concat(rows, ignore_index=True), folder, **options)
        maps = read_raster(Path(folder, "richness.tif")), sum(map(read_raster, Path(folder).glob("s*.tif")))
    truth, maps = sum(each.rate for each in species), [each[tuple(land.cells.T)] for each in maps]
    return [figure for each in maps for figure in (each.mean() / truth.mean(), np.corrcoef(each, truth)[0, 1])]


table(
    ["method", "records", "richness over the truth", "its correlation", "summed suitability", "its correlation"],
    [
        [method, records, *np.mean([measured(method, land, records) for land in LANDS], axis=0).round(2).tolist()]
        for method in sys.argv[1:] or ("rangebagging", "mahalanobis")
        for records in (20, 60, 200)
    ],
)
