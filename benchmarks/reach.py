"""The ranges of many species against the truth, with and without a barrier. The argument is a seed.

Each row has 24 virtual species with sharp edges: 12 on the Americas and 12 on Madagascar. Behind a line, a species has
the suitable land on one side of it, from 30% to 70%. In one patch, it has what it can reach from a random cell across
gaps of up to four cells.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, table
from known_truth import Landscape, Species
from scipy import ndimage

import qgis_sdm
from qgis_sdm.geo.libgdal import gdal
from support import read_raster, shared

warnings.simplefilter("ignore", UserWarning)
SEED = int(sys.argv[1]) if sys.argv[1:] else 0


def madagascar():
    DATA.mkdir(parents=True, exist_ok=True)
    paths = [DATA / f"{name}.tif" for name in ("madagascar_heat", "madagascar_rain")]
    for band, path in enumerate(paths, 1):
        gdal.Translate(str(path), str(shared("data/madagascar/today.tif")), bandList=[band])
    return Landscape(paths, [path.stem for path in paths])


def confined(species, barrier):
    land, rng, suitable = species.land, species.rng, species.rate > 0
    if barrier == "a line":
        along = land.xy @ rng.normal(size=2)
        suitable &= along < np.quantile(along[suitable], rng.uniform(0.3, 0.7))
    elif barrier == "one patch":
        mask = np.zeros(land.cells.max(axis=0) + 1, bool)
        mask[tuple(land.cells[suitable].T)] = True
        patches = ndimage.label(ndimage.binary_dilation(mask, iterations=2))[0][tuple(land.cells.T)]
        suitable &= patches == rng.choice(patches[suitable])
    return Species(land, 1.0 * suitable, rng)


def measured(land, barrier, records):
    """For each species: its suitable land and its range over the true area, and the share of the true range in each."""
    species = [
        confined(land.species([SEED, records, k], (0.05, 0.1, 0.2)[k % 3], skewed=k % 2), barrier) for k in range(12)
    ]
    rows = [
        pd.DataFrame(land.xy[each.records(records)], columns=["x", "y"]).assign(species=f"s{k}")
        for k, each in enumerate(species)
    ]
    options = {"predictors": land.paths, "points_crs": land.crs, "method": "maxent", "background_size": 2000}
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        summary = qgis_sdm.fit_many(pd.concat(rows, ignore_index=True), folder, **options)
        for row in summary.query("status == 'ok'").itertuples():
            true = species[int(row.species[1:])].rate * land.area
            values, present = (read_raster(Path(folder, name))[tuple(land.cells.T)] for name in (row.map, row.range))
            suitable = values >= values[present == 1].min()
            for reach, km2, inside in ((False, row.suitable_km2, suitable), (True, row.range_km2, present)):
                figures.append((reach, km2 / true.sum(), inside @ true / true.sum()))
    return pd.DataFrame(figures, columns=["reach", "area", "found"])


def row(barrier, records):
    both = pd.concat(measured(land, barrier, records) for land in LANDS).groupby("reach")
    return [
        barrier,
        records,
        *(f"{figure:.2f}" for figure in np.r_[both.area.median(), both.area.max(), both.found.mean()]),
    ]


LANDS = (Landscape.americas(), madagascar())
figures = ("median area over the truth", "largest", "true range found")
table(
    ["barrier", "records", *(f"{figure}, {kind}" for figure in figures for kind in ("suitable", "within reach"))],
    [row(barrier, records) for barrier in ("none", "a line", "one patch") for records in (8, 30, 200)],
)
