"""sdm:gam beside R's mgcv and glm, on a made-up species with four predictors."""

import tempfile

import numpy as np
import pandas as pd
from harness import ROOT, peer, table, timed

import qgis_sdm
from qgis_sdm.methods.learners.cases import logistic

random = np.random.default_rng(0)
sites = pd.DataFrame(random.normal(size=(5000, 4)), columns=list("abcd"))
truth = logistic(np.sin(2 * sites["a"]) - sites["b"] ** 2 / 2 + sites["c"] / 2 - 1.5)
found = random.random(len(sites)) < truth
records = sites.sample(500, weights=truth, replace=True, random_state=0)
rows = []
for family, presences, others in (("binomial", sites[found], sites[~found]), ("poisson", records, sites)):
    data = pd.concat([presences.assign(present=1), others.assign(present=0)])
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/in.csv", index=False)
        cost = peer("Rscript", ROOT / "benchmarks/peers/gam.R", f"{folder}/in.csv", family, f"{folder}/out.csv")
        linear = pd.read_csv(f"{folder}/out.csv")
    options = {"absences" if family == "binomial" else "background": others, "fields": list("abcd"), "method": "gam"}
    for terms in linear:

        def fit(presences=presences, options=options, terms=terms):
            return qgis_sdm.fit(presences, **options, settings={"TERMS": terms}, validation="none")

        ours, theirs = qgis_sdm.predict_table(fit(), data, scale="raw"), np.exp(linear[terms].to_numpy())
        ours, theirs = (
            each / (1 + each) if family == "binomial" else each / each.mean() / 5 for each in (ours, theirs)
        )
        ratio = float(cost.output) / timed(fit, 2) if terms == "spline" else ""
        rows.append([family, terms, np.abs(ours - theirs).mean(), np.abs(ours - theirs).max(), ratio])
table(["family", "terms", "mean difference", "largest difference", "times faster than mgcv"], rows)
