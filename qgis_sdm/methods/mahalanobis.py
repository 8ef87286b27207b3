"""Mahalanobis niches from presences alone, with plain or robust estimates (Etherington 2019, 2021)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.samples import Variable
from ..core.storing import stored
from .base import Fit, Method, TrainingData
from .chisquare import log_tail
from .columns import Standardiser, continuous_columns, with_usable_columns
from .densities.gaussian import Gaussian, advise_on_size, sample_gaussian
from .densities.robust import robust_rows, subset_size, without_repeats
from .settings import Setting, Settings


@stored("mahalanobis")
@dataclass(frozen=True)
class MahalanobisFit(Fit):
    standardiser: Standardiser
    niche: Gaussian

    uses_background = False

    def squared_distances(self, values: Array) -> Array:
        return self.niche.squared_distances(self.standardiser(values))

    def log_ratio(self, values: Array) -> Array:
        return log_tail(self.squared_distances(values), len(self.niche.mean))


@dataclass(frozen=True)
class Estimate:
    fit: MahalanobisFit
    counted: Array  # positions of the records that took part: a robust estimate counts repeats once
    kept: Array  # True for those of them whose mean and covariance it is


def estimate_niche(
    records: Array, variables: Sequence[Variable], settings: Settings, seed: int, feedback: Feedback
) -> Estimate:
    kind = settings["COVARIANCE"]

    def estimate(columns: list[int]) -> Estimate:
        counted = np.arange(len(records)) if kind == "sample" else without_repeats(records[:, columns])
        values, kept, h = records[counted][:, columns], np.ones(len(counted), bool), len(counted)
        if kind != "sample":
            h = subset_size(values, settings["SUBSET"], "records")
            kept = robust_rows(values, kind, h, "records", np.random.default_rng(seed), feedback)
        standardiser = Standardiser.of(records[counted[kept]], columns)
        niche = sample_gaussian(standardiser(records[counted[kept]]), "records")
        if len(counted) < len(records):
            feedback.note(f"{len(records) - len(counted):,} records repeat the values of others, and count once.")
        if kind == "sample":
            feedback.note(f"Sample covariance: the subset is all {h:,} records (k = 1).")
        else:
            feedback.note(
                f"{kind.upper()} covariance with k = {settings['SUBSET']:g}: a subset of {h:,} of {len(counted):,} "
                f"records, and {kept.sum():,} after reweighting."
            )
        advise_on_size(len(counted), len(columns), feedback)
        return Estimate(MahalanobisFit(standardiser, niche), counted, kept)

    columns = continuous_columns(variables, "Mahalanobis distance", feedback)
    return with_usable_columns(estimate, columns, variables, feedback)


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> MahalanobisFit:
    return estimate_niche(training.presences, training.variables, settings, training.seed, feedback).fit


COVARIANCE = Setting(
    "COVARIANCE",
    "Covariance estimate",
    "sample uses every record, and is best for few or unevenly collected records. mcd (minimum covariance "
    "determinant) and mve (minimum volume ellipsoid) follow the most tightly packed records, and resist errors.",
    str,
    "sample",
    choices=("sample", "mcd", "mve"),
    grid=("sample", "mcd"),
    advanced=False,
)
SUBSET = Setting(
    "SUBSET",
    "Subset share (k)",
    "For mcd and mve: the share of the records that is taken to be sound. They resist a share of errors up to "
    "1 − k. Report k with your results.",
    float,
    0.75,
    minimum=0.5,
    maximum=1,
    grid=(0.55, 0.75, 0.95),
    advanced=False,
)

MAHALANOBIS = Method(
    id="mahalanobis",
    label="Mahalanobis niche",
    help="Describes the niche as an ellipsoid round the conditions at the records, and needs no background. A cell's "
    "suitability is the share of a normal niche that lies farther from the centre than the cell does: 1 at the "
    "optimum, and 0.05 on the ellipsoid that holds 95% of the niche. Continuous predictors only.",
    citation="Etherington (2019) PeerJ 7: e6678; Etherington (2021) PeerJ 9: e11436",
    transform="share",
    fit=_fit,
    settings=(COVARIANCE, SUBSET),
    presence_only=True,
    tags=("ellipsoid", "mcd", "mve", "robust", "presence-only", "envelope"),
)
