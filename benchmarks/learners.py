"""SDMtune's grids for forests, boosted trees and networks (Vignali et al. 2020), on its virtual species.

Ours is a whole sdm:tune process on 10 random folds. The peer is timed on a sample of the same fits, and scaled.
Unless the argument is 'full', the grids are thinned along settings that share no work, which leaves the ratio alone.
"""

import json
import sys
import tempfile
from itertools import product

import numpy as np
import pandas as pd
from harness import ROOT, SHARED, peer, sdm, table

from qgis_sdm.model.file import load_model
from support import CONTINUOUS

FOLDS, SAMPLE = 10, 16
FULL = sys.argv[1:] == ["full"]
DATA = SHARED / "data/americas"
# The R package, the best validation AUC that SDMtune published, and its grid.
STUDIES = {
    "randomforest": (
        "randomForest",
        0.974,
        {
            "TREES": range(420, 1001, 20),
            "VARIABLES_PER_SPLIT": (3, 4, 5, 6)[:: 1 if FULL else 3],
            "NODE_SIZE": range(1, 11),
        },
    ),
    "boostedtrees": (
        "gbm",
        0.979,
        {
            "TREES": range(40, 1021, 20),
            "DEPTH": (1, 2, 3, 4),
            "SHRINKAGE": (0.05, 0.06, 0.07, 0.08, 0.09, 0.1)[:: 1 if FULL else 5],
        },
    ),
    "neuralnetwork": (
        "nnet",
        0.962,
        {
            "SIZE": range(2, 82) if FULL else range(11, 82, 20),
            "DECAY": (0.01, 0.05, 0.1, 0.3, 0.5),
            "ITERATIONS": (100, 500, 1000),
        },
    ),
}

rows = []
for method, (package, published, grid) in STUDIES.items():
    candidates = pd.DataFrame(product(*grid.values()), columns=list(grid))
    with tempfile.TemporaryDirectory() as folder:
        sdm(
            method,
            OCCURRENCES=DATA / "virtual_presence.csv",
            ABSENCES=DATA / "virtual_absence.csv",
            PREDICTORS=[DATA / f"{name}.tif" for name in CONTINUOUS],
            VALIDATION="random",
            FOLDS=FOLDS,
            OUTPUT_MODEL=f"{folder}/start.sdm",
        )
        text = "; ".join(f"{name}={','.join(map(str, values))}" for name, values in grid.items())
        ours = sdm("tune", MODEL=f"{folder}/start.sdm", METRIC="auc", GRID=text, OUTPUT_MODEL=f"{folder}/best.sdm")
        samples = load_model(f"{folder}/start.sdm").samples
        data = pd.DataFrame(
            np.c_[samples.presence, samples.values, samples.fold], columns=["pa", *samples.names, "fold"]
        )
        data.to_csv(f"{folder}/data.csv", index=False)
        candidates.sample(SAMPLE, random_state=0).to_csv(f"{folder}/settings.csv", index=False)
        timing = peer(
            "Rscript", ROOT / "benchmarks/peers/learners.R", method, f"{folder}/data.csv", f"{folder}/settings.csv"
        )
    theirs = float(timing.output.split()[-1]) * len(candidates) * FOLDS
    best = json.loads(ours.output)["results"]["BEST_SCORE"]
    rows.append(
        [method, len(candidates), f"{best:.4f}", published, ours.seconds, package, theirs, theirs / ours.seconds]
    )
table(["method", "settings", "best AUC", "published", "ours (s)", "peer", "peer (s)", "× peer"], rows)
