"""Is the spread that sdm:scenarios owes to the fit true? Virtual species are sampled and fitted again and again.

An argument sets the seed of the species.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import landscape, table
from osgeo import gdal
from scenarios import futures, project

import qgis_sdm
from qgis_sdm.model.file import save_model
from support import read_raster

SAMPLES, SPECIES = 12, 4

present, _ = landscape(4, 90, 120)
values = np.array([read_raster(path) for path in present[:3]])
rows, columns = np.nonzero(np.isfinite(values[0]))
climate = values[:, rows, columns].T / np.nanstd(values, axis=(1, 2))
left, dx, _, top, _, dy = gdal.Open(str(present[0])).GetGeoTransform()
sites = pd.DataFrame({"x": left + (columns + 0.5) * dx, "y": top + (rows + 0.5) * dy})
random, results = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0), []
with tempfile.TemporaryDirectory() as scratch:
    work = Path(scratch)
    futures(present, work / "future", "A", ["ssp585"], ["2041-2060"])
    for count in (30, 150):
        for _ in range(SPECIES):
            rate, found = np.exp(-np.square(climate - random.choice(climate)).sum(axis=1)), []
            for _ in range(SAMPLES):
                sites.iloc[random.choice(len(sites), count, p=rate / rate.sum())].to_csv(
                    work / "records.csv", index=False
                )
                save_model(
                    qgis_sdm.fit(work / "records.csv", predictors=present, validation="none"), work / "model.sdm"
                )
                outlook = project(work / "model.sdm", present, work / "future", work)
                found.append([outlook.changes["change_percent"][0], outlook.variances["fit"].iloc[0]])
            changes, variances = np.transpose(found)
            true, stated = changes.std(ddof=1), variances.mean() ** 0.5
            results.append([count, changes.mean(), true, stated, stated / true])
table(["records", "mean change (%)", "SD between samples", "SD stated", "ratio"], results)
print("Median ratio:", np.median([row[-1] for row in results]).round(2))
