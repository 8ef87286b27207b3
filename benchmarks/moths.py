"""British moths in 1975–1991 and again in 2012–2016 (Hordley et al. 2023), as a study's inputs and its test."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from support import shared, write_raster

CRS, SIDE, SHAPE = "EPSG:27700", 10_000, (125, 70)
EARLY, LATE = "1975-1991", "2012-2016"
NAMES = ["temp", "precip", "summer", "relief"]
MOST_RECORDS = 150


class Moths:
    def __init__(self, folder):
        squares = pd.read_csv(shared("data/moths/squares.csv"), index_col="square")
        self.early, late = (squares[squares["period"] == period] for period in (EARLY, LATE))
        both = self.early.index[self.early["well_recorded"] == 1].intersection(late.index[late["well_recorded"] == 1])
        self.sites = late.loc[both]
        self.records = pd.read_csv(shared("data/moths/records.csv.gz"))
        self.species = sorted(self.records["species"].unique())
        self.group = self.early.loc[self.early.index.repeat(self.early["richness"] // 10), ["x", "y"]]
        self.rasters = {each: [folder / each / f"{name}.tif" for name in NAMES] for each in (EARLY, LATE)}
        for period, table in ((EARLY, self.early), (LATE, late)):
            for name, path in zip(NAMES, self.rasters[period], strict=True):
                layer = np.full(SHAPE, np.nan)
                layer[self.cells(table)] = table[name]
                write_raster(path, layer, transform=(0, SIDE, 0, SHAPE[0] * SIDE, 0, -SIDE), crs=CRS)

    @staticmethod
    def cells(table):
        return (SHAPE[0] - 1 - table["y"] // SIDE).astype(int), (table["x"] // SIDE).astype(int)

    def _squares(self, name, period):
        return self.records.loc[(self.records["species"] == name) & (self.records["period"] == period), "square"]

    def occurrences(self, name):
        found = self.early.loc[self._squares(name, EARLY), ["x", "y"]]
        return found.sample(min(MOST_RECORDS, len(found)), random_state=0)

    def auc(self, name, scores):
        """Of scores at the squares that were well recorded in both periods, for where it was found later."""
        return roc_auc_score(self.sites.index.isin(self._squares(name, LATE)), scores)

    def nearness(self, name):
        return -KDTree(self.occurrences(name)).query(self.sites[["x", "y"]])[0]
