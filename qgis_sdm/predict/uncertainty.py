"""A map of the standard error of suitability, written in the same pass as the map itself."""

from __future__ import annotations

import os
from contextlib import nullcontext

import numpy as np

from ..core.arrays import Array, scramble
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.grid import Window
from ..geo.locations import Locations
from ..model.standard_error import StandardError
from ..rasters.stack import Stack, complete
from ..rasters.writer import Destination, MapWriter
from .emulator import Emulator
from .mapping import MapMaker
from .projection import Projection, Runs

MOST_EXACT = 250_000  # cells with values
_SAMPLE = 30_000  # cells
_LEAST_SUITABILITY = 1e-3  # on its log scale


def predict_with_uncertainty(
    projection: Projection,
    path: Destination,
    error_path: str | os.PathLike[str],
    scale: str,
    prevalence: float | None,
    feedback: Feedback,
) -> None:
    """Write the map, if it has a `path`, and the standard error of its suitability."""
    if projection.prior.state == "unmatched":
        raise SdmError(
            "OUTPUT_UNCERTAINTY is on the suitability scale, which is not defined with a prior of unknown scale; "
            "leave it empty."
        )
    stack = projection.stack
    feedback.info("Uncertainty is the standard error of suitability (0 to 1).")
    standard_error = _CellErrors(projection, feedback.part(0, 0.3))
    maker = MapMaker(projection, path, scale, prevalence) if path else None

    def predict(window: Window, block: Array) -> tuple[tuple[Array, float] | None, Array]:
        runs = projection.score_window(window, block, feedback)
        return maker.convert(runs, window) if maker else None, standard_error(window, block, runs)

    with maker or nullcontext(), MapWriter(error_path, stack.grid, ["standard error of suitability"]) as writer:
        for window, (predicted, errors) in stack.scan(predict, feedback.part(0.3, 0.9), only_complete=True):
            writer.write(window, errors)
            if maker and predicted:
                maker.add(window, *predicted)
        writer.metadata = projection.provenance | projection.dating.metadata()
        if maker:
            maker.finish(feedback.part(0.9, 1))
        else:
            projection.require_cells()
            projection.extrapolation.report(feedback)


class _CellErrors:
    """The standard error at a map's cells. Scoring them all with every refit would take five times as long as the map.

    So on a large map it is exact at a sample of the cells, and an emulator learns the rest from those. The sample is of
    this very map, so it holds any novel conditions that are common there. Unusual cells, and peaks, are exact too.
    """

    def __init__(self, projection: Projection, feedback: Feedback) -> None:
        self._projection, self._feedback, model = projection, feedback, projection.model
        self._exact = StandardError(model, projection.prior.state == "without", feedback.part(0, 0.6))
        self._emulator: Emulator | None = None
        # A short formula, such as Maxent's, is as quick as the emulator.
        if projection.stack.grid.size <= MOST_EXACT or model.estimator.fit.parameter_count is not None:
            return
        cells, block, total = _sample(projection.stack, feedback.part(0.6, 1))
        if total <= MOST_EXACT:
            return
        ((_, values, prior, at),) = projection.runs(block, projection.locate(projection.stack.grid, cells), len(cells))
        score = model.estimator.score(values, prior, projection.clamp, at)
        self._classes = {j: np.unique(values[:, j]) for j, each in enumerate(model.variables) if each.categorical}
        features = self._features(values, prior, at, score)
        errors = self._exact(values, prior, score, projection.clamp, feedback, at)
        # The error follows the suitability above all, so its two columns count half as much as all the others.
        emphasis = np.r_[[np.sqrt(features.shape[1] - 2) / 2] * 2, np.ones(features.shape[1] - 2)]
        self._emulator = Emulator(features, errors, emphasis)
        difference = np.abs(self._emulator(features)[0] - errors).mean()
        feedback.info(
            f"On a map this large it is estimated from {len(cells):,} of the cells, and is exact at unusual ones. It "
            f"averages {errors.mean():.2g}, and the estimates differ from it by {difference:.2g} on average."
        )

    def __call__(self, window: Window, block: Array, runs: Runs) -> Array:
        """A window's flat errors, from its (bands, rows, columns) values and its scores. Safe on any thread."""
        projection, block = self._projection, block.reshape(len(block), -1)
        places = projection.locate(projection.stack.grid, window)
        errors, score = np.full(block.shape[1], np.nan, np.float32), np.empty(block.shape[1])
        wanted = np.zeros(len(errors), bool)
        for where, found in runs:
            score[where], wanted[where] = found, True
        if self._emulator:
            for (where, values, prior, at), (_, found) in zip(projection.runs(block, places), runs, strict=True):
                errors[where], wanted[where] = self._emulator(self._features(values, prior, at, found))
        cells = np.flatnonzero(wanted)  # together, as each call of a refit has a cost of its own
        for where, values, prior, at in projection.runs(block.take(cells, axis=1), places and places[cells]):
            errors[cells[where]] = self._exact(values, prior, score[cells[where]], projection.clamp, self._feedback, at)
        return np.minimum(errors, StandardError.MOST)

    def _features(self, values: Array, prior: Array | None, at: Locations | None, score: Array) -> Array:
        """The (n, q) float32 numbers that the error depends on, starting with two of the suitability."""
        estimator = self._projection.model.estimator
        suitability = estimator.scale(prior)(score)
        columns = [suitability, np.log(suitability + _LEAST_SUITABILITY)]
        for j in estimator.domain.columns.tolist():
            columns += list(values[:, j] == self._classes[j][:, None]) if j in self._classes else [values[:, j]]
        if prior is not None:
            columns.append(np.log(prior.clip(1e-30)))
        if at is not None:
            columns += [*at.xy.T, *(surface(at) for surface in estimator.surfaces)]
        return np.array(columns, np.float32).T


def _sample(stack: Stack, feedback: Feedback) -> tuple[Array, Array, int]:
    """A random sample of the complete cells: (n, 2) rows and columns, (bands, n) values, and how many there are in all.

    It takes the cells whose numbers have the least hashes, so neither windows nor threads can change it.
    """
    numbers, values = np.empty(0, np.uint64), np.empty((len(stack.bands), 0), np.float32)
    total, width, limit = 0, stack.grid.width, np.uint64(2**64 - 1)

    def candidates(window: Window, block: Array) -> tuple[Array, Array, int]:
        rows, columns = np.nonzero(complete(block))
        own = ((rows + window.row) * width + columns + window.column).astype(np.uint64)
        low = np.flatnonzero(scramble(own) <= limit)
        return own[low], block[:, rows[low], columns[low]], len(own)

    for _, (more, their_values, count) in stack.scan(candidates, feedback, only_complete=True):
        numbers, total = np.r_[numbers, more], total + count
        kept = np.argsort(scramble(numbers), kind="stable")[:_SAMPLE]
        numbers, values = numbers[kept], np.hstack([values, their_values]).take(kept, axis=1)
        if len(kept) == _SAMPLE:
            limit = scramble(numbers[-1:])[0]
    return np.column_stack(np.divmod(numbers.astype(np.int64), width)), values, total
