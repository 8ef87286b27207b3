"""Which records lie improbably far from the others in predictor space.

Comparing robust distances with χ² flags far too many sound records in a small sample: one in five, of 40 records and
8 predictors. The subset is picked for being tight, and χ² is a large-sample law. So records are first let back into
the estimate while they are plausible as new draws from it, and each distance is then judged by its exact law.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, row_keys
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Variable
from .columns import moments
from .densities.gaussian import Gaussian
from .densities.robust import consistency
from .mahalanobis import estimate_niche
from .settings import Settings

READMITTED = 0.99  # any higher, and a cluster of errors creeps in record by record


@dataclass(frozen=True)
class Outliers:
    columns: Array  # the predictors that were used
    centre: Array  # of the sound records, in the predictors' units
    covariance: Array
    squared_distances: Array
    probabilities: Array  # that a sound record is nearer to the centre than this one
    sound: int  # the records behind the estimate

    def limit(self, level: float) -> float:
        """Return the D² at which one of the records behind the estimate reaches this probability."""
        from scipy.special import betaincinv

        n, p = self.sound, len(self.columns)
        return float(betaincinv(p / 2, max(n - p - 1, 1) / 2, level)) * (n - 1) ** 2 / n


def find_outliers(
    records: Array, variables: Sequence[Variable], settings: Settings, seed: int, feedback: Feedback
) -> Outliers:
    estimate = estimate_niche(records, variables, settings, seed, feedback)
    standardiser = estimate.fit.standardiser
    values, counted, kept = standardiser(records), estimate.counted, estimate.kept
    if len(counted) < values.shape[1] + 2:
        raise SdmError(f"Finding outliers in {values.shape[1]} predictors needs more than {len(counted)} records.")
    while True:
        feedback.check()
        mean, covariance = moments(values[counted[kept]])
        distances = Gaussian.of(mean, covariance).squared_distances(values)
        plausible = kept | (_out_of_sample_cdf(distances[counted], int(kept.sum()), len(mean)) < READMITTED)
        if plausible.sum() == kept.sum():
            break
        kept = plausible
    factor = 1.0 if settings["COVARIANCE"] == "sample" else consistency(READMITTED, len(mean))
    n, p, distances = int(kept.sum()), len(mean), distances / factor
    member = np.isin(row_keys(values), row_keys(values[counted[kept]]))
    probabilities = np.where(member, _in_sample_cdf(distances, n, p), _out_of_sample_cdf(distances, n, p))
    sd = standardiser.sd
    centre, covariance = standardiser.mean + mean * sd, covariance * factor * np.outer(sd, sd)
    return Outliers(standardiser.columns, centre, covariance, distances, probabilities, n)


def _in_sample_cdf(distances: Array, n: int, p: int) -> Array:
    """Return the law of D² for one of the n rows of a normal sample: a scaled beta (Wilks 1963)."""
    from scipy.special import betainc

    if n == p + 1:  # all are equally far
        return np.full(len(distances), 0.5)
    return betainc(p / 2, (n - p - 1) / 2, np.minimum(distances * n / (n - 1) ** 2, 1))


def _out_of_sample_cdf(distances: Array, n: int, p: int) -> Array:
    """Return the law of D² for a new row: a scaled F (Hotelling's T²)."""
    from scipy.special import fdtr

    return fdtr(p, n - p, distances * n * (n - p) / (p * (n * n - 1.0)))
