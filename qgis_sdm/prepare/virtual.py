"""A virtual species on real rasters: its true niche, and records with chosen shares of error and bias."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.arrays import Array, log_sum_exp
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Variable
from ..core.sources import Predictors, RasterSource
from ..geo.grid import Window
from ..methods.chisquare import log_tail
from ..offsets.rates import open_offsets
from ..rasters.predictors import open_predictors
from ..rasters.sampling import draw_background
from ..rasters.stack import complete
from ..rasters.writer import MapWriter
from ..tables.frames import joined
from .niche import NicheInputs, persistence, read_niche


@dataclass(frozen=True)
class Sampling:
    """The parameters of sdm:virtualspecies that say how records are collected."""

    sample_size: int = 100
    error_share: float = 0.0
    bias_share: float = 0.0
    bias: tuple[RasterSource, ...] = ()
    seed: int = 0

    def counts(self) -> dict[str, int]:
        """Return the number of records of each kind, leaving out kinds that have none."""
        if self.error_share + self.bias_share > 1 + 1e-9:
            raise SdmError("ERROR_SHARE and BIAS_SHARE add up to more than 1; lower one of them.")
        errors = round(self.sample_size * self.error_share)
        biased = min(round(self.sample_size * self.bias_share), self.sample_size - errors)
        counts = {"ideal": self.sample_size - errors - biased, "biased": biased, "error": errors}
        return {kind: count for kind, count in counts.items() if count}


class _Reservoir:
    """Weighted reservoir sampling of cells, with replacement, in one pass over the windows."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.cells, self.log_total, self.rng = np.zeros((size, 2), np.int32), -np.inf, rng

    def add(self, window: Window, positions: Array, logs: Array) -> None:
        log_sum = log_sum_exp(logs)
        if log_sum > -np.inf:
            self.log_total = np.logaddexp(self.log_total, log_sum)
            replaced = self.rng.random(len(self.cells)) < np.exp(log_sum - self.log_total)
            if replaced.any():
                weights = np.exp(logs - log_sum)
                drawn = self.rng.choice(positions, replaced.sum(), p=weights / weights.sum())
                self.cells[replaced] = np.column_stack(np.divmod(drawn, window.width)) + window[:2]


def virtual_species(
    predictors: Predictors, inputs: NicheInputs, sampling: Sampling, path: Path | None, feedback: Feedback
) -> tuple[pd.DataFrame, Array, str | None]:
    """Write the true niche, exp(−D²/2), to `path`. Returns the records, their coordinates and their CRS."""
    rng = np.random.default_rng(sampling.seed)
    reservoirs = {kind: _Reservoir(count, rng) for kind, count in sampling.counts().items()}
    if inputs.bias_optimum and not sampling.bias_share:
        feedback.warn("BIAS_OPTIMUM has no effect, as BIAS_SHARE is 0.")
    stack = open_predictors(predictors, feedback)
    grid, count = stack.grid, len(stack.bands)
    efforts, offsets = open_offsets("bias", sampling.bias, grid, feedback)
    variables = [Variable(band.name, () if band.categorical else None) for band in stack.bands]
    landscape = draw_background(stack, 10_000, 0, feedback.part(0, 0.2))  # SEED changes the records, not the niche
    niche = read_niche(inputs, variables, landscape.values.astype(np.float64), feedback)

    def log_weights(window: Window, block: Array) -> tuple[Array, Array, dict[str, Array]]:
        block = block.reshape(len(block), -1)
        positions = np.flatnonzero(complete(block[:count]))
        values = block[niche.columns][:, positions].T.astype(np.float64)
        distances = niche.shape.squared_distances(values)
        with np.errstate(divide="ignore"):
            area = np.log(grid.window_areas(window).ravel()[positions])
            found = area + np.log(persistence(distances))
            for offset, effort in zip(offsets, block[count:, positions], strict=True):
                found += np.log(np.nan_to_num(offset.rates(effort)))
        logs = {"ideal": found - distances / 2, "error": area}
        if "biased" in reservoirs:
            logs["biased"] = found - niche.biased.squared_distances(values) / 2
        return positions, distances, logs

    nearest = np.inf
    with MapWriter(path, grid, ["true niche"]) as writer:
        for window, (positions, distances, logs) in (stack + efforts).scan(log_weights, feedback.part(0.2, 0.9)):
            nearest = distances.min(initial=nearest)
            for kind, reservoir in reservoirs.items():
                reservoir.add(window, positions, logs[kind])
            truth = np.full(window.height * window.width, np.nan, np.float32)
            truth[positions] = np.exp(-distances / 2)
            writer.write(window, truth)
    if log_tail(np.array([nearest]), len(niche.columns))[0] < np.log(0.01):
        ranges = (
            f"{stack.names[j]} {landscape.values[:, j].min():.4g} to {landscape.values[:, j].max():.4g}"
            for j in niche.columns
        )
        raise SdmError(
            f"No cell lies within the niche; check OPTIMUM's order and units. The rasters hold: {'; '.join(ranges)}."
        )
    if any(reservoir.log_total == -np.inf for reservoir in reservoirs.values()):
        raise SdmError("BIAS is zero or NoData wherever the predictors have values, so no record can be collected.")

    order = rng.permutation(sampling.sample_size)
    cells = np.concatenate([reservoir.cells for reservoir in reservoirs.values()])[order]
    kinds = np.repeat(list(reservoirs), [len(reservoir.cells) for reservoir in reservoirs.values()])[order]
    xy = grid.centres(cells) + rng.uniform(-0.45, 0.45, cells.shape) * (grid.dx, grid.dy)
    values = stack.sample(cells, feedback.part(0.9, 1)).astype(np.float64)
    truth = np.exp(-niche.shape.squared_distances(values[:, niche.columns]) / 2)
    own = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "kind": kinds, "niche": truth})
    table = joined(pd.DataFrame(values, columns=list(stack.names)), dict(own.items()))
    return table[[*own, *table.columns[:count]]], xy, grid.crs
