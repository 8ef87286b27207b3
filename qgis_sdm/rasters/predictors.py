"""The one reader for predictor rasters: named, typed and aligned to the first of them."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import Predictors
from .files import Band, open_bands
from .names import distinct, find, renamed
from .stack import Stack


def open_predictors(predictors: Predictors, feedback: Feedback) -> Stack:
    bands = named_bands(predictors)
    offered = [band.aliases for band in bands]
    names = distinct(offered)
    categorical = {find(name, offered, "CATEGORICAL") for name in predictors.categorical}
    return Stack.of(
        [
            replace(band, name=names[j], categorical=band.categorical or j in categorical)
            for j, band in enumerate(bands)
        ],
        feedback,
    )


def named_bands(predictors: Predictors) -> list[Band]:
    if not predictors.rasters:
        raise SdmError("PREDICTORS is empty; choose at least one raster.")
    bands = [band for source in predictors.rasters for band in open_bands(source)]
    names = renamed([band.aliases for band in bands], predictors.names)
    return [replace(band, name=aliases[0], aliases=aliases) for band, aliases in zip(bands, names, strict=True)]
