"""A map of the standard error of suitability, from the same reading of the rasters as the map itself."""

from __future__ import annotations

import os
from contextlib import nullcontext

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.grid import Window
from ..model.standard_error import StandardError
from ..rasters.writer import Destination, MapWriter
from .mapping import MapMaker
from .projection import Projection


def predict_with_uncertainty(
    projection: Projection,
    path: Destination,
    error_path: str | os.PathLike[str],
    scale: str,
    prevalence: float | None,
    feedback: Feedback,
) -> None:
    """The map, if it has a `path`, and its standard error."""
    if projection.prior.state == "unmatched":
        raise SdmError(
            "OUTPUT_UNCERTAINTY is on the suitability scale, which is not defined with a prior of unknown scale; "
            "leave it empty."
        )
    stack = projection.stack
    standard_error = StandardError(projection.model, projection.prior.state == "without", feedback.part(0, 0.2))
    feedback.info("Uncertainty is the standard error of suitability (0 to 1).")
    maker = MapMaker(projection, path, scale, prevalence) if path else None

    def predict(window: Window, block: Array) -> tuple[tuple[Array, float] | None, Array]:
        runs, errors = projection.score_window(window, block, feedback), np.full(block[0].size, np.nan, np.float32)
        inputs = projection.runs(block, projection.locate(stack.grid, window))
        for (where, values, prior, at), (_, score) in zip(inputs, runs, strict=True):
            errors[where] = standard_error(values, prior, score, projection.clamp, feedback, at)
        return maker.convert(runs, window) if maker else None, errors

    with maker or nullcontext(), MapWriter(error_path, stack.grid, ["standard error of suitability"]) as writer:
        for window, (predicted, errors) in stack.scan(predict, feedback.part(0.2, 0.9)):
            writer.write(window, errors)
            if maker and predicted:
                maker.add(window, *predicted)
        writer.metadata = projection.provenance | projection.dating.metadata()
        if maker:
            maker.finish(feedback.part(0.9, 1))
        else:
            projection.require_cells()
            projection.extrapolation.report(feedback)
