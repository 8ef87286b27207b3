"""What a report adds to a fit, and the cost of permutation importance. `--small` leaves out the 32M-cell stack."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import landscape, sdm, table, timed

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.evaluate.importance import model_importance
from qgis_sdm.methods import METHODS
from qgis_sdm.model.folds import Partition, partition
from qgis_sdm.model.model import fit_model
from support import samples_of


def reports(folder, stacks):
    rows, page = [], folder / "report.html"
    for layers, height, width in stacks:
        rasters, records = landscape(layers, height, width)
        inputs = {"OCCURRENCES": records, "PREDICTORS": rasters, "OUTPUT": folder / "map.tif"}
        repeats = 2 if height * width < 1e7 else 1
        plain, full = sdm("maxent", repeats, **inputs), sdm("maxent", repeats, **inputs, OUTPUT_REPORT=page)
        added, size = full.seconds - plain.seconds, page.stat().st_size / 1e6
        rows.append(
            [f"{layers} × {height * width / 1e6:.1f}M", plain.seconds, added, size, plain.megabytes, full.megabytes]
        )
    header = [
        "Layers × cells",
        "Maxent and map (s)",
        "Report adds (s)",
        "Report (MB)",
        "Peak without (MB)",
        "Peak with (MB)",
    ]
    table(header, rows)


def importance():
    """39 correlated predictors, 1,363 records, 10,000 background rows and 4 folds."""
    random = np.random.default_rng(0)
    land = random.normal(size=(60_000, 8)) @ random.normal(size=(8, 39)) + random.normal(size=(60_000, 39))
    land /= land.std(axis=0)
    rate = np.exp(land[:, 0] - land[:, 5] ** 2 + land[:, 9] / 2 - land[:, 20] ** 2 / 2)
    rows = np.r_[random.choice(len(land), 1363, replace=False, p=rate / rate.sum()), :10_000]
    data = pd.DataFrame(land[rows]).add_prefix("v")
    samples = samples_of(data.assign(pa=np.arange(len(rows)) < 1363), list(data))
    model = fit_model(partition(samples, Partition("random"), 0, Feedback())[0], METHODS["maxent"], {}, 0, Feedback())
    seconds = timed(lambda: model_importance(model, 0, Feedback()), 2)
    spread = np.std([model_importance(model, seed, Feedback()).mean for seed in range(10)], axis=0, ddof=1).max()
    header = ["Permutation importance, 39 × 11,363 × 4 folds (s)", "Greatest SD over 10 seeds (points)"]
    table(header, [[seconds, spread]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reports(Path(scratch), [(8, 1800, 2000), *([] if "--small" in sys.argv else [(13, 5400, 6000)])])
    importance()
