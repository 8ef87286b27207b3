"""The ten methods of Drake & Richards (2017), with default settings, ranked by AUC on the NCEAS surveys.

Every species is fitted against a random 5,000 of the background points, and scored on at most 1,000 surveyed
presences and 3,000 absences. With a number n as the argument, only every nth species.
"""

import sys

import numpy as np
import pandas as pd
from harness import nceas_survey, table

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import UNSEEN
from qgis_sdm.core.threads import single_threaded_blas, threaded
from qgis_sdm.methods import METHODS
from qgis_sdm.model.metrics import auc
from qgis_sdm.model.training import Problem
from support import nceas_species

REGIONS = ("AWT", "NZ", "SWI")
BACKGROUND, PRESENCES, ABSENCES = 5000, 1000, 3000
CONTENDERS = {
    "Maxent": ("maxent", {}),
    "Kernel densities": ("plugandplay", {}),
    "NumBag": ("plugandplay", {"BAGGING": "numerator"}),
    "DoubleBag": ("plugandplay", {"BAGGING": "both"}),
    "Regularised Gaussian": ("plugandplay", {"NUMERATOR": "regularized", "DENOMINATOR": "regularized"}),
    "Classical Gaussian": ("plugandplay", {"NUMERATOR": "gaussian", "DENOMINATOR": "gaussian"}),
    "Robust Gaussian": ("plugandplay", {"NUMERATOR": "robust", "DENOMINATOR": "robust"}),
    "uLSIF": ("ulsif", {}),
    "Range bagging": ("rangebagging", {}),
    "LOBAG-OC": ("lobag", {}),
    "Mahalanobis (not among the ten)": ("mahalanobis", {}),
}


def at_most(mask, count, rng):
    return rng.permutation(np.flatnonzero(mask))[:count]


def judged(case):
    """Each contender's AUC for one species, and NaN where it refuses."""
    region, name, samples = case
    rng, rows = np.random.default_rng(0), samples.presence.copy()
    rows[at_most(~samples.presence, BACKGROUND, rng)] = True
    problem = Problem(samples, rows, 0, Feedback())
    path, found = nceas_survey(region, name)
    sites, present = pd.read_csv(path), found[name].to_numpy() == 1
    chosen = np.r_[at_most(present, PRESENCES, rng), at_most(~present, ABSENCES, rng)]
    sites, present = sites.iloc[chosen][list(samples.names)].copy(), present[chosen]
    for variable in samples.variables:
        if variable.categorical:
            codes = {float(level): code for code, level in enumerate(variable.levels)}
            sites[variable.name] = sites[variable.name].map(codes).fillna(UNSEEN)
    scores = {"region": region}
    for label, (method_id, settings) in CONTENDERS.items():
        method = METHODS[method_id]
        try:
            fit = method.fit(problem.training, method.resolve(settings), Feedback())
        except SdmError:
            scores[label] = np.nan
            continue
        score = fit.log_ratio(problem.domain.select(sites.to_numpy(float), clamp=fit.uses_background))
        scores[label] = auc(score[present], score[~present])
    return scores | {"records": samples.presence.sum()}


def main(step=1):
    cases = [(region, *species) for region in REGIONS for species in list(nceas_species(region))[::step]]
    with single_threaded_blas():
        results = pd.DataFrame(threaded(judged, cases, Feedback()))
    labels, few = list(CONTENDERS), results.records < 30
    by_region = results.groupby("region")[labels].mean()
    ranks = results[labels].rank(axis=1, ascending=False, na_option="bottom").mean()
    rows = [
        [
            label,
            *(f"{mean:.3f}" for mean in (*by_region[label], by_region[label].mean(), results[label][few].mean())),
            f"{ranks[label]:.1f}",
            results[label].isna().sum(),
        ]
        for label in by_region.mean().sort_values(ascending=False).index
    ]
    print(f"{len(results)} species, {few.sum()} with under 30 records. Means leave out refusals, which rank last.\n")
    table(["method", *REGIONS, "mean", "under 30 records", "mean rank", "refused"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
