"""A whole study with four futures, beside biomod2 doing the like: four methods, four folds, an ensemble, projections.

biomod2 would take hours, so it is timed on a part and scaled up, in its favour: one fold for four; and for the five
climates, one fold's ensemble on two samples of the cells, of which the difference gives the cost of a cell.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, gdal, peer, table
from ordinary import Runs, jobs

import qgis_sdm

JOB, FOLDS, CLIMATES, STEPS = "study, 4 climates", 4, 5, (20, 6)

with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    found = {name: job for name, *job in jobs(scratch)}
    runs = Runs(ROOT, found, scratch, 1000)
    ours, study = runs.cost(JOB)[0], runs.folder(JOB) / "outlook"
    samples = qgis_sdm.load(study / "model.sdm").samples
    rows = np.c_[samples.presence, samples.xy, samples.values]
    pd.DataFrame(rows, columns=["pa", "x", "y", *samples.names]).to_csv(scratch / "samples.csv", index=False)
    stack = gdal.BuildVRT("", list(map(str, found[JOB][1]["PREDICTORS"])), separate=True)
    thinned, cells = [scratch / f"{step}.tif" for step in STEPS], []
    for path, step in zip(thinned, STEPS, strict=True):
        gdal.Translate(str(path), stack, widthPct=100 / step, heightPct=100 / step).FlushCache()
    for path in (*thinned, study / "suitability.tif"):
        cells.append((gdal.Open(str(path)).ReadAsArray(band_list=[1]) != -9999).sum())
    script = ROOT / "benchmarks/peers/biomod2.R"
    fit, few, many = map(float, peer("Rscript", script, scratch, scratch / "samples.csv", *thinned).output.split()[-3:])
fits, maps = FOLDS * fit, CLIMATES * cells[2] * (many - few) / (cells[1] - cells[0])
header = ["ours (s)", "biomod2's fits, scaled up (s)", "its maps, scaled up (s)", "× faster"]
table(header, [[ours, fits, maps, (fits + maps) / ours]], "biomod2")
