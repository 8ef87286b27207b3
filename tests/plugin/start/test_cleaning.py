"""The records that a study leaves out as outliers, or for want of predictors."""

import numpy as np
import pandas as pd
import pytest
from known_truth import Landscape

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource, Predictors, RasterSource
from qgis_sdm.fitting.options import Options
from qgis_sdm.prepare.outliers import OutlierTest, screen
from support import shared


@pytest.fixture(scope="module")
def land():
    return Landscape.americas()


def flagged(land, cells):
    x, y = land.xy[cells].T
    records = PointSource("records", table=pd.DataFrame(index=range(len(x))), x=x, y=y, crs=land.crs)
    inputs = Options(records, Predictors(tuple(RasterSource(str(path)) for path in land.paths)))
    return screen(inputs, OutlierTest("sample", level=0.999, isolated_only=True), Feedback()).flagged


def test_errors_go_at_once_and_a_true_pair_stays(land):
    pairs, errors = [], []
    for seed in range(12):
        species = land.species(seed, 0.15)
        rng, true = species.rng, np.flatnonzero(species.rate)
        distance = np.hypot(*(land.xy[true] - land.xy[rng.choice(true)]).T)
        home, first = rng.choice(true[np.argsort(distance)[:400]], 150), rng.choice(true[np.argsort(distance)[-300:]])
        pair = true[np.argsort(np.hypot(*(land.xy[true] - land.xy[first]).T))[:2]]
        cells = np.r_[home, pair, rng.choice(np.flatnonzero(species.rate == 0), 4)]
        found = flagged(land, cells)
        assert not flagged(land, cells[~found]).any()
        pairs, errors = [*pairs, *found[150:152]], [*errors, *found[152:]]
    assert np.mean(pairs) <= 0.25 and np.mean(errors) >= 0.7


def test_the_log_counts_the_records_on_nodata(run, tmp_path):
    folder = shared("cases/redlist-loses-nodata")
    inputs = {"OCCURRENCES": folder / "records.csv", "PREDICTORS": sorted(folder.glob("today/*.tif"))}
    results = run("study", **inputs, METHOD="maxent", BACKGROUND_SIZE=600, OUTPUT_FOLDER=tmp_path / "out")
    assert "8 of 48 records cannot be matched to the predictors (on NoData: 8)" in results.warnings
