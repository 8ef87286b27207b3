"""From training rows and settings to a density ratio."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ..base import TrainingData
from ..columns import Standardiser, continuous_columns, drawn_by_weight, with_usable_columns
from ..settings import Settings
from . import kde
from .gaussian import Gaussian, advise_on_size, sample_gaussian, shrunk_moments
from .kernels import KernelSum
from .ratio import Density, DensityRatio, KernelDensityRatio, prepared
from .reduction import quickened
from .robust import KEPT_SHARE, consistency, robust_rows, subset_size, without_repeats

# The kernels that a bagged density may take. Against a default background, DoubleBag costs about two plain models.
NUMERATOR_BUDGET = 12_000
DENOMINATOR_BUDGET = 3_000


def fit_ratio(training: TrainingData, settings: Settings, feedback: Feedback) -> DensityRatio:
    kinds = {settings["NUMERATOR"], settings["DENOMINATOR"]} - {"none"}
    bagged = {"none": (), "numerator": ("NUMERATOR",), "both": ("NUMERATOR", "DENOMINATOR")}[settings["BAGGING"]]
    for side in bagged:
        if settings[side] != "kde":
            raise SdmError(
                f"BAGGING={settings['BAGGING']} averages kernel densities, but {side} is {settings[side]}. "
                f"Set {side} to kde, or change BAGGING."
            )
    if kinds == {"kde"}:
        columns = [j for j, variable in enumerate(training.variables) if not variable.categorical]
        categorical = [j for j, variable in enumerate(training.variables) if variable.categorical]
    else:  # a ratio means something only if both densities are over the same predictors
        columns, categorical = continuous_columns(training.variables, "A Gaussian density", feedback), []

    def estimate(columns: list[int]) -> DensityRatio:
        sides = _Sides(training, settings, columns, np.array(categorical, int), feedback)
        numerator = sides.density(settings["NUMERATOR"], sides.records, "NUMERATOR" in bagged)
        denominator = None
        if settings["DENOMINATOR"] != "none":
            denominator = sides.density(settings["DENOMINATOR"], sides.landscape, "DENOMINATOR" in bagged)
        ratio = KernelDensityRatio if "kde" in kinds else DensityRatio
        return ratio(sides.standardiser, sides.categorical, numerator, denominator)

    fit = with_usable_columns(estimate, columns, training.variables, feedback)
    if settings["NUMERATOR"] in ("gaussian", "robust"):
        advise_on_size(len(training.presences), len(fit.standardiser.columns), feedback)
    return fit


class _Sides:
    """The records and the landscape on one scale. Without a denominator the background plays no part."""

    def __init__(
        self, training: TrainingData, settings: Settings, columns: list[int], categorical: Array, feedback: Feedback
    ) -> None:
        self.settings, self.categorical, self.feedback = settings, categorical, feedback
        self.shared = settings["KERNELS"] == "shared" and settings["NUMERATOR"] == settings["DENOMINATOR"] == "kde"
        self.rng = np.random.default_rng(training.seed)
        records = training.presences, np.ones(len(training.presences))
        landscape = records if settings["DENOMINATOR"] == "none" else (training.background, training.weights)
        self.standardiser = Standardiser.of(landscape[0], columns, landscape[1])
        self.records, self.landscape = (
            kde.WeightedRows(prepared(values, self.standardiser, categorical), weights, len(columns), not self.shared)
            for values, weights in (records, landscape)
        )
        self.seen = [
            np.isin(np.arange(len(training.variables[j].levels or ())), np.append(records[0][:, j], landscape[0][:, j]))
            for j in categorical
        ]

    def density(self, kind: str, rows: kde.WeightedRows, bagged: bool) -> Density:
        name = "records" if rows is self.records else "background points"
        if kind == "kde":
            return quickened(self._kernels(rows, name, bagged), self.rng if self.shared else None)
        if kind == "regularized":
            if len(rows.values) < 3:
                raise SdmError(f"A regularised density needs 3 {name}, and has {len(rows.values)}. Use kde.")
            return Gaussian.of(*shrunk_moments(rows.values, rows.weights))
        if kind == "gaussian":
            return sample_gaussian(rows.values, name, rows.weights)
        if rows is self.records:
            values = rows.values[without_repeats(rows.values)]
        else:
            values = rows.values[drawn_by_weight(rows.weights, len(rows.values), self.rng)]
        kept = robust_rows(values, "mcd", subset_size(values, None, name), name, self.rng, self.feedback)
        trimmed = sample_gaussian(values[kept], name)
        return Gaussian.of(trimmed.mean, trimmed.covariance * consistency(KEPT_SHARE, rows.q))

    def _kernels(self, rows: kde.WeightedRows, name: str, bagged: bool) -> KernelSum:
        budget = NUMERATOR_BUDGET if rows is self.records else DENOMINATOR_BUDGET
        if len(rows.values) > kde.MAX_CENTRES:
            self.feedback.note(f"Kernels are placed on a random {kde.MAX_CENTRES:,} of the {name}.")
            rows = kde.thinned(rows, self.rng)
        bandwidths = rows.bandwidths(self._landscape_bandwidths)
        stretch = self.settings["BANDWIDTH"]
        if self.shared:
            # With one kernel for both densities their ratio is a local mean, which has no peaks where either is thin.
            # Among many predictors the rule's kernels hold too few rows for a mean, so they are widened.
            stretch *= max(1, rows.q / 2) ** 0.25 * self.records.bandwidths(self._landscape_bandwidths) / bandwidths
        size = len(self.records.values)
        classes = tuple(kde.class_kernel(seen, self.settings["CLASS_SMOOTHING"], size) for seen in self.seen)
        if not bagged:
            return kde.plain_density(rows, bandwidths * stretch, classes)
        shares, bandwidths = kde.bootstrap(rows, self.settings["BAGS"], bandwidths, self.rng, self.feedback)
        return kde.bagged_density(rows, shares, bandwidths * stretch, classes, budget)

    @cached_property
    def _landscape_bandwidths(self) -> Array:
        """The landscape's (q,) bandwidths, which also serve a predictor that has one value at every record."""
        return self.landscape.bandwidths(len(self.landscape.values) ** (-1 / (4 + self.landscape.q)))
