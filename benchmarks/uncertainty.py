"""The error of the shortcut for large maps' uncertainty, against the exact map, on virtual species.

The shortcut was designed on the example island and on Madagascar. These are the climate of southern Brazil, today and
at the end of the century, resampled to 530,000 cells.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import SHARED, gdal, table
from known_truth import Landscape

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.running import running
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.predict import uncertainty
from qgis_sdm.predict.novel import Novelty
from qgis_sdm.predict.projection import Projection, ProjectionInputs
from support import read_raster

NAMES = ("bio1", "bio7", "bio12", "bio15")
CLIMATES = {"today": "Current_variables.tif", "2090": "wc2.1_10m_bioc_MIROC6_ssp585_2081-2100.tif"}
SPECIES = ((30, 0.03), (150, 0.1), (1000, 0.25))  # records, and the share of the land that is its range
METHODS = {
    "auto": {"method": "auto"},
    "auto, SPATIAL": {"method": "auto", "spatial": True},
    "randomforest": {"method": "randomforest"},
    "boostedtrees": {"method": "boostedtrees"},
}


def resampled(name, folder):
    folder.mkdir()
    for band, variable in enumerate(NAMES, 1):
        options = {"bandList": [band], "width": 640, "height": 832, "resampleAlg": "bilinear"}
        raster = gdal.Translate(str(folder / f"{variable}.tif"), str(SHARED / "data/myrcia" / name), **options)
        raster.GetRasterBand(1).SetDescription(variable)
        raster.FlushCache()
    return [folder / f"{variable}.tif" for variable in NAMES]


def errors(model, paths, most_exact):
    """The map of standard errors, and the CPU seconds that it took with the map of suitability."""
    uncertainty.MOST_EXACT, start = most_exact, time.process_time()
    inputs = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in paths)), trust_units=True)
    with running():
        projection = Projection.open(model, inputs, Feedback())
        uncertainty.predict_with_uncertainty(projection, MAP, ERRORS, "suitability", None, Feedback())
    return read_raster(ERRORS), time.process_time() - start


def compared(species, model, climate):
    paths = rasters[climate]
    (exact, slow), (estimated, quick) = (errors(model, paths, most) for most in (np.inf, MOST_EXACT))
    valid, mapped, novel = ~np.isnan(exact), read_raster(MAP), np.zeros(exact.shape, bool)
    novel[valid] = Novelty(model)(np.array([read_raster(path)[valid] for path in paths], np.float32).T)
    gap, covered = np.abs(estimated - exact), [np.nan, np.nan]
    if climate == "today":
        cells, truth = tuple(land.cells.T), species.on_scale(model.estimator.scaling.transform)
        matters = (truth > 0.1) | (mapped[cells] > 0.1)
        covered = [100 * (np.abs(mapped[cells] - truth) <= 2 * se[cells])[matters].mean() for se in (exact, estimated)]
    in_novel = estimated[novel].sum() / exact[novel].sum()
    return np.nanmean(exact), np.nanmean(gap), np.nanquantile(gap, 0.99), in_novel, *covered, slow / quick


def rows():
    for label, options in METHODS.items():
        found = {climate: [] for climate in CLIMATES}
        for seed, (records, share) in enumerate(SPECIES, 20):
            species = land.species(seed, share, sharp=False)
            model = species.fit(records, validation="none", **options).with_refits(Feedback())
            for climate, results in found.items():
                results.append(compared(species, model, climate))
        for climate, results in found.items():
            yield label, climate, *("" if np.isnan(mean) else mean for mean in np.mean(results, axis=0).tolist())


warnings.simplefilter("ignore", UserWarning)
with tempfile.TemporaryDirectory() as scratch:
    MAP, ERRORS, MOST_EXACT = Path(scratch, "map.tif"), Path(scratch, "errors.tif"), uncertainty.MOST_EXACT
    rasters = {climate: resampled(name, Path(scratch, climate)) for climate, name in CLIMATES.items()}
    land = Landscape(rasters["today"], ("bio1", "bio12"))
    header = ["method", "climate", "mean error", "mean difference", "99% within", "estimate ÷ exact in novel cells"]
    table([*header, "truth covered, exact (%)", "estimated (%)", "times as fast"], rows(), "uncertainty")
