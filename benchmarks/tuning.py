"""SDMtune's two Maxent studies (Vignali et al. 2020), as whole qgis_process runs.

The grid on its virtual species is set against maxnet, which is timed on a sample of the same fits and scaled. The
second study has the size of its bearded-vulture example, with made-up data. An argument such as 0.1 thins the grids.
"""

import json
import sys
import tempfile

import numpy as np
import pandas as pd
from harness import ROOT, SHARED, peer, sdm, table

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.model.file import load_model
from qgis_sdm.model.model import fit_model
from support import CONTINUOUS

SHARE = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
CLASSES = ("l", "lh", "lqp", "lqph", "lqpht")
GRID = f"REGULARIZATION=0.1:4.88:{0.02 / SHARE:g}; FEATURES={','.join(CLASSES)}"
DATA, FOLDS = SHARED / "data/americas", 10


def results(cost):
    return json.loads(cost.output)["results"]


def virtual_species(folder):
    start = f"{folder}/start.sdm"
    sdm(
        "maxent",
        OCCURRENCES=DATA / "virtual_presence.csv",
        BACKGROUND=DATA / "virtual_background.csv",
        PREDICTORS=[DATA / f"{name}.tif" for name in CONTINUOUS],
        VALIDATION="random",
        FOLDS=FOLDS,
        OUTPUT_MODEL=start,
    )
    asked = {"MODEL": start, "GRID": GRID, "METRIC": "auc", "OUTPUT_MODEL": f"{folder}/best.sdm"}
    costs = {"grid": sdm("tune", **asked, OUTPUT_TABLE=f"{folder}/grid.csv")}
    costs["genetic"] = sdm("tune", **asked, SEARCH="genetic")

    model, tried = load_model(start), pd.read_csv(f"{folder}/grid.csv")
    samples = model.samples
    rows = pd.DataFrame(np.c_[samples.presence, samples.fold, samples.values], columns=["pa", "fold", *samples.names])
    rows.to_csv(f"{folder}/rows.csv", index=False)
    sample = [f"{classes}:{multiplier}" for classes in CLASSES for multiplier in (1.3, 3.7)]
    one_fit = float(
        peer("Rscript", ROOT / "benchmarks/peers/maxnet_grid.R", f"{folder}/rows.csv", *sample).output.split()[-1]
    )
    lines = []
    for search, cost in costs.items():
        count, best = results(cost)["CANDIDATES"], results(cost)["BEST_SCORE"]
        theirs = one_fit * count * FOLDS
        lines.append([search, count, f"{best:.4f}", cost.seconds, theirs, theirs / cost.seconds])
    table(
        ["search", "settings", "best AUC", "ours (s)", "maxnet, scaled up (s)", "× maxnet"],
        lines,
        "tuning" if SHARE == 1 else None,
    )
    default = sdm("tune", **asked | {"METRIC": "likelihood"})
    print(f"The grid by likelihood takes {default.seconds / costs['grid'].seconds:.2f} times as long as by AUC.")

    gaps = []
    with single_threaded_blas():
        for _, row in tried.sample(max(2, round(25 * SHARE)), random_state=0).iterrows():
            cold = fit_model(samples, model.method, row[["FEATURES", "REGULARIZATION"]].to_dict(), 0, Feedback())
            gaps.append(abs(cold.assessment.validation.auc - row["validation_auc"]))
    print(f"Largest difference in AUC from a cold fit, over {len(gaps)} settings: {max(gaps):.1e}\n")


def vulture_sized(folder):
    """39 predictors in ten correlated groups, a third of them skewed. Three of the groups matter."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(100_000, 10))
    values = causes[:, np.arange(39) % 10] + 0.1 * causes @ random.normal(size=(10, 39))
    values += 0.4 * random.normal(size=values.shape)
    values[:, ::3] = np.exp(values[:, ::3] / 2)
    a, b, c = causes.T[:3]
    rate = np.exp(1.2 * a - (b - 0.5) ** 2 + np.tanh(2 * c) + 0.3 * a * b)
    cells = pd.DataFrame(values, columns=[f"v{number}" for number in range(1, 40)])
    cells.iloc[random.choice(len(cells), 1363, False, rate / rate.sum())].to_csv(f"{folder}/records.csv", index=False)
    cells[:10_000].to_csv(f"{folder}/background.csv", index=False)
    points = {"OCCURRENCES": f"{folder}/records.csv", "BACKGROUND": f"{folder}/background.csv"}
    stages = {
        "maxent": {**points, "FIELDS": list(cells), "VALIDATION": "random", "FOLDS": 4},
        "selectvariables": {"MODEL": f"{folder}/maxent.sdm"},
        "tune": {"MODEL": f"{folder}/selectvariables.sdm", "GRID": GRID},
        "reducevariables": {"MODEL": f"{folder}/tune.sdm"},
    }
    lines = []
    for name, parameters in stages.items():
        cost = sdm(name, **parameters, OUTPUT_MODEL=f"{folder}/{name}.sdm")
        kept = len(load_model(f"{folder}/{name}.sdm").names)
        lines.append([name, kept, f"{results(cost)['VALIDATION_AUC']:.4f}", cost.seconds, cost.megabytes])
    lines.append(["all", "", "", sum(line[3] for line in lines), max(line[4] for line in lines)])
    table(["1,363 records, 10,000 background, 4 folds", "predictors", "validation AUC", "seconds", "MB"], lines)


with tempfile.TemporaryDirectory() as scratch:
    virtual_species(scratch)
    vulture_sized(scratch)
