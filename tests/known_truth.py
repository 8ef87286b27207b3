"""Virtual species on whole landscapes, and the measures that compare a model with their truth."""

from dataclasses import dataclass

import numpy as np

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.model.standard_error import StandardError
from qgis_sdm.rasters.predictors import open_predictors
from support import CONTINUOUS, read_raster, shared


class Landscape:
    """The valid cells of some rasters. A species responds to the two named in `drivers`."""

    def __init__(self, paths, drivers):
        self.paths, self.drivers = paths, [[path.stem for path in paths].index(name) for name in drivers]
        grid = open_predictors(Predictors(tuple(RasterSource(str(path)) for path in paths)), Feedback()).grid
        layers = np.array([read_raster(path) for path in paths])
        self.cells = np.argwhere(np.isfinite(layers).all(axis=0))
        self.values, self.xy = layers[:, self.cells[:, 0], self.cells[:, 1]].T, grid.centres(self.cells)
        self.area, self.crs = np.array(grid.areas(*self.cells.T)), grid.crs

    @classmethod
    def americas(cls):
        return cls([shared(f"data/americas/{name}.tif") for name in CONTINUOUS], ("bio1", "bio12"))

    @classmethod
    def island(cls, folder):
        names = ("temperature", "rainfall", "seasonality", "road_distance")
        return cls([folder / f"{name}.tif" for name in names], names[:2])

    def species(self, seed, share=0.15, sharp=True, skewed=False):
        """Present, or with a rate of at least half its best, on this share of the cells."""
        rng, drivers = np.random.default_rng(np.r_[seed, 11]), self.values[:, self.drivers]
        offsets = (drivers - drivers[rng.integers(len(drivers))]) / drivers.std(axis=0)
        if skewed:  # the worse of the two limits it, and each falls three times as fast on one side
            distance = np.square(np.where(offsets > 0, 3 * offsets, offsets)).max(axis=1)
        else:
            distance = np.square(offsets).sum(axis=1)
        edge = np.quantile(distance, share)
        return Species(self, 1.0 * (distance <= edge) if sharp else 0.5 ** (distance / edge), rng)

    def fit(self, cells, **options):
        return qgis_sdm.fit(self.xy[cells], predictors=self.paths, points_crs=self.crs, **options)


@dataclass
class Species:
    land: Landscape
    rate: np.ndarray
    rng: np.random.Generator

    @property
    def shares(self):
        return self.rate * self.land.area / (self.rate @ self.land.area)

    def records(self, count):
        """Cell numbers."""
        return self.rng.choice(len(self.rate), count, p=self.shares)

    def fit(self, count, **options):
        return self.land.fit(self.records(count), **options)

    def range(self, model, rule="max-precision-sensitivity"):
        """Its area over the true one, and the share of the species inside it."""
        inside = model.estimator.score(self.land.values) >= model.range_thresholds(Feedback())[rule]
        return self.land.area @ inside / (self.land.area @ (self.rate >= 0.5)), self.shares @ inside

    def error(self, model):
        """1 − Schoener's D, of the relative occurrence rates."""
        score = model.estimator.score(self.land.values)
        rate = np.exp(score - score.max()) * self.land.area
        return np.abs(rate / rate.sum() - self.shares).sum() / 2

    def on_scale(self, transform):
        """The true rate as a method's suitability."""
        ratio = self.rate / np.average(self.rate, weights=self.land.area)
        if transform == "cloglog":
            return -np.expm1(-ratio * np.exp(-self.shares @ np.log(np.maximum(ratio, 1e-300))))
        order = np.argsort(ratio)
        below = (np.cumsum(self.land.area[order]) / self.land.area.sum())[np.argsort(order)]
        return ratio / (1 + ratio) if transform == "odds" else below

    def coverage(self, model):
        """How often the map ± 2 standard errors holds the truth, where either is over 0.1."""
        score, truth = model.estimator.score(self.land.values), self.on_scale(model.estimator.scaling.transform)
        mapped = model.estimator.scaling.apply(score)
        error = StandardError(model, False, Feedback())(self.land.values, None, score, True, Feedback())
        return np.mean((np.abs(mapped - truth) <= 2 * error)[(truth > 0.1) | (mapped > 0.1)])
