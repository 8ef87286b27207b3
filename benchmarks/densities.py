"""Kernel densities beside scikit-learn, MCD and MVE beside MASS, and maps beside GDAL's own read and write.

With the argument `small`, the kernel densities and maps are a tenth of the size.
"""

import sys
import tempfile
from functools import partial

import numpy as np
from harness import ROOT, gdal_baseline, landscape, map_step, peer, sdm, table, timed
from osgeo import gdal
from sklearn.neighbors import KernelDensity

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.methods.densities import kde
from qgis_sdm.methods.mahalanobis import MAHALANOBIS
from support import read_raster, training

SHARE = 0.1 if "small" in sys.argv else 1
RNG = np.random.default_rng(0)


def kernels(paths):
    """On one thread each. The error is against sums in float64."""
    cells = np.column_stack([read_raster(path).ravel()[::7] for path in paths])
    cells = RNG.permutation(cells[np.isfinite(cells).all(axis=1)])
    rows = kde.WeightedRows(cells[:5000], np.ones(5000), len(paths))
    sites, widths = cells[5000 : 5000 + int(20_000 * SHARE)], rows.bandwidths(np.nan)

    def ours():
        return kde.plain_density(rows, widths, ()).log_density(sites.astype(np.float32))

    theirs = timed(lambda: KernelDensity().fit(rows.values / widths).score_samples(sites / widths))
    exact = [np.exp(-np.square((site - rows.values) / widths).sum(axis=1) / 2).mean() for site in sites[:2000]]
    error = np.abs(np.exp(ours()[:2000]) * np.prod(widths * np.sqrt(2 * np.pi)) / exact - 1).max()
    seconds = timed(ours, 3)
    table(
        ["kernels × sites × predictors", "ours (s)", "scikit-learn (s)", "× faster", "largest relative error"],
        [[f"5,000 × {len(sites):,} × {len(paths)}", seconds, theirs, theirs / seconds, f"{error:.0e}"]],
    )


def robust(folder):
    rows = []
    for shape in ((20, 2), (100, 2), (100, 8), (1000, 8), (200, 19)):
        values = RNG.normal(size=shape)
        np.savetxt(f"{folder}/values.csv", values, delimiter=",")
        times = peer("Rscript", ROOT / "benchmarks/peers/mass_robust.R", f"{folder}/values.csv").output.split()
        for kind, theirs in zip(("mcd", "mve"), map(float, times), strict=True):
            settings = MAHALANOBIS.resolve({"COVARIANCE": kind})
            ours = timed(partial(MAHALANOBIS.fit, training(values, values), settings, Feedback()), 5)
            rows.append([f"{shape[0]:,} × {shape[1]}", kind.upper(), ours, theirs, theirs / ours])
    table(["records × predictors", "estimate", "ours (s)", "MASS (s)", "× faster"], rows)


def map_seconds(folder, method, paths, records, repeats, **settings):
    model = f"{folder}/model.sdm"
    sdm(method, OCCURRENCES=records, PREDICTORS=paths, VALIDATION="none", OUTPUT_MODEL=model, **settings)
    return timed(partial(map_step, model, paths, f"{folder}/map.tif", "suitability"), repeats)


def ellipsoid_maps(folder, paths, records):
    gaussian = {"NUMERATOR": "gaussian", "DENOMINATOR": "gaussian"}
    rows = []
    for label, method, settings in (("Gaussian", "plugandplay", gaussian), ("Mahalanobis", "mahalanobis", {})):
        seconds = map_seconds(folder, method, paths, records, 3, **settings)
        baseline = gdal_baseline(paths, f"{folder}/map.tif")
        rows.append([label, seconds, baseline, seconds / baseline])
    table([f"map of {len(paths)} × 3.6M cells", "map step (s)", "GDAL (s)", "ratio"], rows)


def kernel_maps(folder, paths, records):
    """On a coarser copy of the rasters, with a million valid cells."""
    percent = 100 * np.sqrt(1e6 * SHARE / np.isfinite(read_raster(paths[0])).sum())
    copies = [f"{folder}/{path.name}" for path in paths]
    for copy, path in zip(copies, paths, strict=True):
        gdal.Translate(copy, str(path), widthPct=percent, heightPct=percent, creationOptions=["COMPRESS=DEFLATE"])
    plain, bagged = (map_seconds(folder, "plugandplay", copies, records, 1, BAGGING=kind) for kind in ("none", "both"))
    cells = np.isfinite(read_raster(f"{folder}/map.tif")).sum()
    table(
        ["valid cells", "kernel map (s)", "DoubleBag map (s)", "ratio"], [[f"{cells:,}", plain, bagged, bagged / plain]]
    )


with tempfile.TemporaryDirectory() as scratch, single_threaded_blas():
    rasters, occurrences = landscape(8, 1800, 2000)
    kernels(rasters)
    robust(scratch)
    ellipsoid_maps(scratch, rasters, occurrences)
    kernel_maps(scratch, rasters, occurrences)
