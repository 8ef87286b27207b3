"""The sum of the species' suitabilities. It is made from their finished files, so a resumed run gives the same one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..data.grid import Window
from ..data.provenance import inherited_metadata
from ..data.rasters import open_bands
from ..data.sources import RasterSource
from ..data.stack import Stack
from ..feedback import Feedback
from ..maps.predict import block_scores
from ..maps.writer import MapWriter
from ..modelfile import load_model
from ..parallel import threaded
from .job import Workshop

_STRIP_CELLS, _STRIP_VALUES = 2**20, 2**25  # each file is opened once for a strip, so only a few are ever open


def write_richness(models: Sequence[Path], workshop: Workshop, stack: Stack, path: Path, feedback: Feedback) -> None:
    """Rates and ranks do not add up across species. Where the maps hold those, suitabilities are predicted anew."""
    scale, grid = workshop.job.scale, stack.grid
    as_mapped = scale in ("suitability", "probability")
    told = f"sum of the {scale if as_mapped else 'suitability'} of {len(models):,} species"
    rows = min(_STRIP_CELLS, _STRIP_VALUES // len(stack.bands)) // grid.width
    strips = grid.whole.tiles(max(1, rows // 16) * 16, grid.width)

    def mapped(model: Path, strip: Window) -> Array:
        return map_beside(model).read(strip)[0]

    def predicted(model: Path, strip: Window, block: Array) -> Array:
        projection = workshop.projection(load_model(model))
        tags = projection.prior.tags(projection.model, "suitability")
        return block_scores(projection, tags.from_score, block, feedback, strip)

    with MapWriter(path, grid, [told]) as writer:
        writer.metadata = inherited_metadata(map_beside(model).bands[0] for model in models)
        for number, strip in enumerate(strips):
            term = (
                partial(mapped, strip=strip) if as_mapped else partial(predicted, strip=strip, block=stack.read(strip))
            )
            total = np.zeros(strip.shape)
            for values in threaded(term, models, feedback.part(number / len(strips), (number + 1) / len(strips))):
                total += values
            writer.write(strip, total.astype(np.float32))
    feedback.info(f"richness.tif is the {told}.")


def map_beside(model: Path) -> Stack:
    return Stack.of(open_bands(RasterSource(str(model.with_suffix(".tif")))), Feedback())
