"""A whole study with four futures, beside biomod2 doing the like: four methods, four folds, an ensemble, projections.

biomod2's maps of the five climates are scaled up from two samples of the cells. Their difference gives the cost of a
cell, without that of starting a projection.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, gdal, peer, table
from ordinary import Runs, jobs

import qgis_sdm

JOB, CLIMATES, STEPS = "study, 4 climates", 5, (20, 6)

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
    fits, *seconds = map(float, peer("Rscript", script, scratch, scratch / "samples.csv", *thinned).output.split()[-5:])
maps = CLIMATES * cells[2] * np.diff(np.reshape(seconds, (2, 2))).ravel() / (cells[1] - cells[0])
names = "all four folds' models", "only one fold's"
header = ["biomod2 projects", "ours (s)", "its fits (s)", "its maps, scaled up (s)", "× faster"]
table(header, [[name, ours, fits, own, (fits + own) / ours] for name, own in zip(names, maps, strict=True)], "biomod2")
