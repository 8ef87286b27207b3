"""Accuracy on the NCEAS benchmark (Elith et al. 2020), through sdm:manyspecies: fitted to records, scored on surveys.

Each taxon group is its own input, so that it is its own target group. The arguments name methods (maxent and auto),
and protocols (records, spatial and surveys); without any, all are run. Surveys are added to the last method,
and a number is the draws of their sites (2).
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SHARED, nceas_survey, sdm, table
from sklearn.metrics import roc_auc_score

from support import NCEAS_CATEGORICAL

DATA = SHARED / "data/nceas"
REGIONS = ("AWT", "NZ", "SWI")
PROTOCOLS = ("records", "spatial", "surveys")
TARGET_GROUP = {"TARGET_GROUP_BACKGROUND": "true"}


def predict(records, method, sites, surveys=None, **options):
    """Each species' column of predictions at the sites."""
    fields = list(records.columns[6:])
    with tempfile.TemporaryDirectory() as folder:
        for name, given in (("OCCURRENCES", records), ("SITES", sites), ("SURVEYS", surveys)):
            if given is not None:
                options[name] = f"{folder}/{name.lower()}.csv"
                given.to_csv(options[name], index=False)
        sdm(
            "manyspecies",
            SPECIES_FIELD="spid",
            FIELDS=fields,
            CATEGORICAL=",".join(name for name in fields if name in NCEAS_CATEGORICAL),
            METHOD=method,
            VALIDATION="none",
            OUTPUT_FOLDER=f"{folder}/out",
            **options,
        )
        return pd.read_csv(Path(folder, "out/sites.csv"))


def groups():
    """For each taxon group: its region, its records, its survey sites, and each species' results there."""
    for region in REGIONS:
        for _, records in pd.read_csv(DATA / f"{region}train_po.csv").groupby("group"):
            sites, found = nceas_survey(region, records["spid"].iloc[0])
            yield region, records, pd.read_csv(sites), found[records["spid"].unique()]


def by_region(scores):
    means = [np.mean(scores[region]) for region in REGIONS]
    return [f"{mean:.3f}" for mean in (*means, np.mean(means))]


def from_records(kind, method):
    aucs = defaultdict(list)
    for region, records, sites, found in groups():
        options = {"BACKGROUND": DATA / f"{region}train_bg.csv"} if kind == "random" else TARGET_GROUP
        predicted = predict(records, method, sites, **options, SPATIAL=str("SPATIAL" in kind).lower())
        aucs[region] += [roc_auc_score(found[name], predicted[name]) for name in found]
    return [kind, method, *by_region(aucs)]


def with_surveys(count, method, draws):
    """Sites are drawn from one colour of an 8 × 8 checkerboard, and the other colour is scored."""
    scores = defaultdict(lambda: defaultdict(list))
    for region, records, sites, found in groups():
        colour = sum(np.searchsorted(sites[axis].quantile(np.arange(1, 8) / 8), sites[axis]) for axis in "xy") % 2
        for draw in range(draws):
            learnt = np.random.default_rng([count, draw]).permutation(np.flatnonzero(colour == draw % 2))[:count]
            scored = colour != draw % 2
            predicted = predict(records, method, sites[scored], sites.join(found).iloc[learnt], **TARGET_GROUP)
            for name, truth in found[scored].loc[:, found[scored].sum() >= 3].items():
                scores["AUC"][region].append(roc_auc_score(truth, predicted[name]))
                scores["Brier score"][region].append(np.mean((truth.to_numpy() - predicted[name]) ** 2))
                scores["Brier score of the prevalence"][region].append(
                    np.mean((truth - found[name][learnt].mean()) ** 2)
                )
    return [[count, name, *by_region(each)] for name, each in scores.items()]


asked = sys.argv[1:]
methods = [name for name in asked if name not in PROTOCOLS and not name.isdigit()] or ["maxent", "auto"]
protocols = [name for name in asked if name in PROTOCOLS] or PROTOCOLS
kinds = ["random", "target group"] * ("records" in protocols) + ["target group, SPATIAL"] * ("spatial" in protocols)
if kinds:
    rows = [from_records(kind, method) for kind in kinds for method in methods]
    table(["background", "method", *REGIONS, "mean"], rows, None if asked else "nceas")
if "surveys" in protocols:
    draws = int(next(filter(str.isdigit, asked), 2))
    rows = [row for count in (50, 200) for row in with_surveys(count, methods[-1], draws)]
    table(["sites", "score", *REGIONS, "mean"], rows, None if asked else "surveys")
