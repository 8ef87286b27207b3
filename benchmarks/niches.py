"""Etherington's (2021) three experiments: what sample size, errors and bias do to Mahalanobis niches.

Also how many clean records are taken for outliers.

The paper's generators of error and bias were not available, so those here are our own. The optional argument is the
number of replicates; the paper has 500.
"""

import sys

import numpy as np
from harness import table

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Variable
from qgis_sdm.methods.densities.gaussian import Gaussian
from qgis_sdm.methods.mahalanobis import estimate_niche
from qgis_sdm.methods.outliers import find_outliers
from qgis_sdm.prepare.niche import BIAS_BREADTH, persistence

MEAN, COVARIANCE = np.array([7.5, 1800]), np.array([[2, -950], [-950, 800_000]])
NICHE = Gaussian.of(MEAN, COVARIANCE)
VARIABLES = Variable("temperature"), Variable("rainfall")
ESTIMATES = {"sample": {"COVARIANCE": "sample"}} | {
    f"{kind.upper()} {k}": {"COVARIANCE": kind, "SUBSET": k} for kind in ("mcd", "mve") for k in (0.55, 0.75, 0.95)
}
EXPERIMENTS = {
    "records": {size: {"size": size} for size in (10, 25, 40, 55, 100, 160)},
    "errors": {f"{share:.0%}": {"error": share} for share in (0.02, 0.1, 0.2, 0.3, 0.4, 0.5)},
    "bias": {f"{share:.0%}": {"bias": share} for share in (0.2, 0.4, 0.6, 0.8)},
}


def ideal(rng, size, mean=MEAN, covariance=COVARIANCE):
    drawn = rng.multivariate_normal(mean, covariance, 3 * size + 100)
    return drawn[rng.random(len(drawn)) < persistence(NICHE.squared_distances(drawn))][:size]


def sample(rng, size=100, error=0.0, bias=0.0):
    errors = rng.uniform([0, 300], [16, 7000], (round(error * size), 2))
    biased = ideal(rng, round(bias * size), [8.5, 1300], COVARIANCE * BIAS_BREADTH**2)
    return np.vstack([ideal(rng, size - len(errors) - len(biased)), errors, biased])


def scores(replicates, **case):
    """By estimate, the median correlation of fitted suitability with true growth rate at the records."""
    correlations = {name: [] for name in ESTIMATES}
    for seed in range(replicates):
        records = sample(np.random.default_rng(seed), **case)
        growth = np.exp(-NICHE.squared_distances(records) / 2)
        for name, settings in ESTIMATES.items():
            fit = estimate_niche(records, VARIABLES, settings, seed, Feedback()).fit
            correlations[name].append(np.corrcoef(growth, np.exp(fit.log_ratio(records)))[0, 1])
    return {name: np.median(values) for name, values in correlations.items()}


def orderings(found):
    """The paper's findings, and whether each holds here."""
    size, errors, bias = found.values()
    robust, cases = list(ESTIMATES)[1:], [case for experiment in found.values() for case in experiment.values()]
    return {
        "The sample estimate wins with few records": all(
            size[m]["sample"] > size[m][name] for m in (10, 25, 40) for name in robust
        ),
        "All score over 0.95 with 100 clean records": min(size[100].values()) > 0.95,
        "Robust estimates win while errors stay under 1 − k": all(
            errors[share][f"{kind} {k}"] > max(0.95, errors[share]["sample"])
            for kind in ("MCD", "MVE")
            for share, k in (("2%", 0.95), ("20%", 0.75), ("40%", 0.55))
        ),
        "They fall off beyond it": errors["20%"]["MCD 0.95"] < errors["20%"]["MCD 0.75"] - 0.05
        and errors["40%"]["MCD 0.75"] < errors["40%"]["MCD 0.55"] - 0.05,
        "Under bias the sample estimate wins, the more so the lower k": all(
            bias["60%"]["sample"]
            > bias["60%"][f"{kind} 0.95"]
            > bias["60%"][f"{kind} 0.75"]
            > bias["60%"][f"{kind} 0.55"]
            for kind in ("MCD", "MVE")
        ),
        "MCD and MVE differ by under 0.05": all(
            abs(case[f"MCD {k}"] - case[f"MVE {k}"]) < 0.05 for case in cases for k in (0.55, 0.75, 0.95)
        ),
    }


def flagged(size, predictors, total=4000):
    """The shares of clean normal records over the 0.975 level: by χ² on MCD distances, and by the outliers tool."""
    variables, settings = [Variable(f"v{j}") for j in range(predictors)], ESTIMATES["MCD 0.75"]
    shares = []
    for records in np.random.default_rng(0).normal(size=(total // size, size, predictors)):
        plain = estimate_niche(records, variables, settings, 0, Feedback()).fit.log_ratio(records) < np.log(0.025)
        shares.append([plain, find_outliers(records, variables, settings, 0, Feedback()).probabilities > 0.975])
    return [f"{share:.1%}" for share in np.mean(shares, axis=(0, 2))]


def main(replicates=200):
    found = {}
    for title, cases in EXPERIMENTS.items():
        found[title] = {label: scores(replicates, **case) for label, case in cases.items()}
        table(
            [title, *ESTIMATES],
            [[label, *(f"{score:.2f}" for score in row.values())] for label, row in found[title].items()],
        )
    table(["finding", "holds"], [[claim, "yes" if holds else "NO"] for claim, holds in orderings(found).items()])
    rates = [[p, size, *flagged(size, p)] for p in (2, 8) for size in (25, 40, 100, 400)]
    table(["predictors", "clean records", "flagged by χ²", "flagged by sdm:outliers"], rates)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
