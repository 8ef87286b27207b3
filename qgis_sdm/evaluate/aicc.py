"""The small-sample Akaike information criterion of a Maxent fit (Warren and Seifert 2011)."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, log_sum_exp
from ..core.feedback import Feedback
from ..core.samples import SHARED, TEST, Samples
from ..model.model import Model


def aicc(presences: Array, landscape: Array, parameter_count: int, cells: Array | float = 1.0) -> float:
    """Return the AICc, 2k − 2·log L + 2k(k + 1) / (m − k − 1).

    It takes log rates at (m,) presences, and at (n,) rows that stand for `cells` cells each. It is NaN where there are
    too many parameters for the records, as the correction would be infinite or negative.
    """
    records, k = len(presences), parameter_count
    if k >= records - 1:
        return math.nan
    log_likelihood = float(presences.sum()) - records * log_sum_exp(landscape, cells)
    return 2 * k - 2 * log_likelihood + 2 * k * (k + 1) / (records - k - 1)


class Likelihood:
    """What the AICc needs from the samples, prepared once for any number of fits to all their usable rows.

    The sum over the study area's cells is estimated from the background. Every offset is part of the rate.
    """

    def __init__(self, samples: Samples) -> None:
        self._presences = np.flatnonzero(samples.usable & samples.presence)
        self._landscape, self._cells = samples.landscape(samples.usable)
        self._log_offset = np.log(samples.offset(np.arange(len(samples.presence))))
        self._log_area: Array | float = 0.0
        appended = samples.presence[self._landscape]
        if samples.drawn is not None:  # a record is likelier in a larger cell
            self._log_area = np.log(samples.drawn.area[self._presences] / samples.drawn.area[~samples.presence].mean())
            self._cells = self._cells * samples.drawn.inflation * np.sum(~appended) / self._cells.sum()
        elif samples.cell_count:  # an appended record stands for its own cell, and the rest share out the others
            self._cells = np.where(appended, 1, max(1, (samples.cell_count - appended.sum()) / np.sum(~appended)))

    def aicc(self, log_ratio: Array, parameter_count: int) -> float:
        """Return the AICc, from a fit's (n,) log ratio at every sample, without any prior."""
        rate = log_ratio + self._log_offset
        return aicc(rate[self._presences] + self._log_area, rate[self._landscape], parameter_count, self._cells)


def model_aicc(model: Model, feedback: Feedback | None = None) -> float:
    """Return a model's AICc, or NaN for a method that has no likelihood."""
    samples, count = model.require_samples("the AICc"), model.estimator.fit.parameter_count
    if count is None:
        return math.nan
    value = Likelihood(replace(samples, fold=np.where(model.training_rows, SHARED, TEST))).aicc(
        model.estimator.score(samples.values), count
    )
    if feedback and math.isnan(value):
        feedback.note(f"The AICc is undefined, as {count:,} parameters are too many for the number of records.")
    return value
