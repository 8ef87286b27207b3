"""The density of the records divided by that of the landscape, each by an estimator of the user's choice."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.storing import stored
from ..base import Fit
from ..columns import Standardiser
from .gaussian import Gaussian
from .kernels import KernelSum
from .reduction import KernelSumByClass

Density = Gaussian | KernelSum | KernelSumByClass

MAX_LOG_RATIO = 80.0  # the raw ratio has to fit a float32 map


@stored("density-ratio")
@dataclass(frozen=True)
class DensityRatio(Fit):
    standardiser: Standardiser
    categorical: Array  # their columns
    numerator: Density
    denominator: Density | None

    @property
    def uses_background(self) -> bool:
        return self.denominator is not None

    def log_ratio(self, values: Array) -> Array:
        rows = prepared(values, self.standardiser, self.categorical)
        logs = self.numerator.log_density(rows)
        if self.denominator is not None:
            logs = logs - self.denominator.log_density(rows)
        return np.minimum(logs, MAX_LOG_RATIO)


@stored("kernel-density-ratio")
@dataclass(frozen=True)
class KernelDensityRatio(DensityRatio):
    """A ratio with a kernel density on either side. Even the background's kernels include the records."""

    keeps_records = True


def prepared(values: Array, standardiser: Standardiser, categorical: Array) -> Array:
    """Return the standardised continuous columns, then the class codes."""
    continuous = standardiser(values)
    return np.hstack([continuous, values[:, categorical]]) if len(categorical) else continuous
