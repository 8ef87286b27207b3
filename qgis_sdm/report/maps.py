"""The maps of a model's report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.samples import SHARED, TEST
from ..review.atlas import OVERRULED, Atlas
from .axes import Axis
from .charts import Chart, Figure
from .colours import BLACK, DIVERGING, GREY, PALETTE, RED, Ramp
from .marks import Mark, Points
from .page import Block
from .surfaces import ScaleBar, Surface

_SUITABILITY = Ramp("Suitability")
_OFFSET_COLOURS = ("#eeeef4", "#bcbddc", "#807dba", "#54278f", "#2a0a52")
_FOLD_COLOURS = tuple(colour for colour in PALETTE if colour != BLACK)
_MOST_FOLDS = 30  # more make no pattern that the eye can follow
_DEPARTURE = Ramp("Predicted rate over the prior's", -4, 4, DIVERGING, ("÷16", "÷4", "same", "×4", "×16"))


def map_blocks(atlas: Atlas, mapped_folds: bool) -> list[Block]:
    marks: list[Mark] = [_surface(atlas, atlas.suitability, _SUITABILITY)]
    caption = "Predicted suitability. It ranks places; without true absences it is not a probability of presence."
    if atlas.records is not None:
        marks.append(Points(atlas.records[:, 0], atlas.records[:, 1], radius=2.8, label="Records", colour=RED))
    else:
        caption += " The records' locations are not shown."
    if atlas.source is None:
        caption += " No rasters were given, so each square is the mean at the model's own points in it."
    if atlas.grid.crs:
        caption += f" Coordinates: {atlas.crs_name}"
        caption += "; the scale bar holds at the middle latitude." if atlas.grid.geographic else "."
    blocks: list[Block] = [Figure([_chart(atlas, marks, height=520)], caption)]
    if atlas.prior is not None and atlas.departure is not None:
        charts = [
            _chart(atlas, [_offset(atlas, atlas.prior)], "Prior"),
            _chart(atlas, [_surface(atlas, atlas.suitability, _SUITABILITY)], "Prediction"),
            _chart(atlas, [_surface(atlas, atlas.departure.log2, _DEPARTURE)], "What the data changed"),
        ]
        caption = (
            f"The prior beside the prediction. The data overruled the prior, by a factor of {OVERRULED:g} or more, "
            f"upwards in {atlas.departure.raised:.0%} of the area (orange) and downwards in "
            f"{atlas.departure.lowered:.0%} (blue)."
        )
        blocks.append(Figure(charts, caption, columns=3))
    outside, inside = (
        _patch(atlas, atlas.suitable < 0.5, "", "#d9dcdf"),
        _patch(atlas, atlas.suitable >= 0.5, "Range", "#54278f"),
    )
    patches = [outside, inside]
    if atlas.projected is not None:
        patches += [
            _patch(atlas, atlas.projected, "", "#f3eee2"),
            _patch(atlas, atlas.projected & (atlas.suitable >= 0.5), "Projection", "#e69f00"),
        ]
    charts = [_chart(atlas, patches, "Range")]
    captions = ["The range, by the first threshold rule in the table of areas."]
    if atlas.projected is not None:
        captions.append("The model was fitted on the grey and purple area. Beyond that, the map is a projection.")
    if atlas.folds is not None and mapped_folds and np.fmax.reduce(atlas.folds, axis=None) <= _MOST_FOLDS:
        charts.append(_chart(atlas, _folds(atlas, atlas.folds), "Folds"))
        captions.append("The folds: each was held out in turn, and predicted by a fit to the rest.")
    if atlas.bias is not None:
        charts.append(_chart(atlas, [_offset(atlas, atlas.bias)], "Sampling bias"))
        captions.append("The sampling bias: the fit allowed for it, and the prediction leaves it out.")
    return [*blocks, Figure(charts, " ".join(captions), columns=len(charts))]


def _bounds(atlas: Atlas) -> tuple[float, float, float, float]:
    grid = atlas.grid
    return grid.left, grid.top - grid.height * grid.dy, grid.left + grid.width * grid.dx, grid.top


def _surface(atlas: Atlas, values: Array, ramp: Ramp) -> Surface:
    return Surface(values, ramp, _bounds(atlas))


def _patch(atlas: Atlas, mask: Array, label: str, colour: str) -> Surface:
    return Surface(np.where(mask, 0, np.nan), Ramp("", colours=(colour,)), _bounds(atlas), label=label, colour=colour)


def _offset(atlas: Atlas, shares: Array) -> Surface:
    """On a log scale over as many powers of ten as it spans, up to four."""
    logs = np.log10(np.maximum(shares, 1e-4))
    powers = max(1, math.ceil(-np.fmin.reduce(logs, axis=None, initial=0)))
    ticks = tuple(f"{100 / 10**power:g}%" for power in range(powers, -1, -1))
    return _surface(atlas, logs, Ramp("Share of its maximum", -powers, 0, _OFFSET_COLOURS, ticks))


def _folds(atlas: Atlas, folds: Array) -> list[Mark]:
    marks: list[Mark] = []
    numbers = np.unique(folds[~np.isnan(folds)]).astype(int).tolist()
    for fold in numbers:
        named = {TEST: ("Held apart", "#444444"), SHARED: ("In every fit", GREY)}
        label, colour = named.get(fold, (f"Fold {fold}", _FOLD_COLOURS[(fold - 1) % len(_FOLD_COLOURS)]))
        label = label if fold in named or len(numbers) <= len(_FOLD_COLOURS) + 2 else ""
        marks.append(
            Surface(
                np.where(folds == fold, 0, np.nan),
                Ramp("", colours=(colour,)),
                _bounds(atlas),
                label=label,
                colour=colour,
            )
        )
    return marks


def _chart(atlas: Atlas, marks: Sequence[Mark], title: str = "", height: float = 300) -> Chart:
    (left, bottom, right, top), (across, down) = _bounds(atlas), atlas.extent_km
    names = ("Longitude", "Latitude") if atlas.grid.geographic else ("Easting", "Northing")
    x, y = (
        Axis("" if title else name, low - (high - low) / 50, high + (high - low) / 50, bare=bool(title))
        for name, low, high in zip(names, (left, bottom), (right, top), strict=True)
    )
    scale = [ScaleBar(across / (right - left))] if atlas.grid.crs else []
    return Chart([*marks, *scale], x, y, title, height=height, aspect=down / across)
