"""The parts of a report on place and on surveys: what each adds, and whether the probabilities are true."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..evaluate.preview.maps import MapFrame
from ..evaluate.survey_gain import SurveyGain
from .charts import BLUE, DIVERGING, REFERENCE_LINE, points
from .figures import Axes, Figure
from .maps import value_map
from .page import Block, Caution, Table


def place_figures(frame: MapFrame, place: Mapping[str, Array]) -> list[Figure]:
    """Map the effects of place, if there are any. `place` has the log₂ of each effect, by what it was learnt from."""
    style = {"limits": (-3, 3), "colours": DIVERGING, "ticks": ("÷8", "same", "×8")}
    labels = {"records": "Factor on the rate", "surveys": "Factor on the odds"}
    panels = [
        partial(value_map, frame=frame, values=log2, title=f"Place, from the {source}", label=labels[source], **style)  # type: ignore[arg-type]
        for source, log2 in place.items()
    ]
    caption = (
        "The effect of place: where the species is more common (red) or less common (blue) than the predictors say. It "
        "is part of the map, stays the same under another climate, and is left out in other regions. It is drawn in "
        "coarse blocks unless the records are shown, since it is highest where the species was found."
    )
    return [Figure("place", caption, panels, len(panels), height=2.9)] if panels else []


def survey_blocks(gain: SurveyGain) -> list[Block]:
    """Return what the records and the surveys each bring to a model, if that was measured."""
    if gain.calibration is None:
        return []
    rows = [
        ["Records alone", gain.records_auc, None],
        ["Surveys alone", gain.surveys_auc, gain.surveys_brier],
        ["Records and surveys", gain.both_auc, gain.brier],
        ["The surveys' prevalence", 0.5, gain.prevalence_brier],
    ]
    caption = (
        "On surveys that were held out, block by block. A higher AUC ranks sites better. A lower Brier score, the mean "
        "squared error, has truer probabilities. Records alone give no probability."
    )
    table = Table({"Model": "", "AUC": ".3f", "Brier score": ".4f"}, rows, caption, [2])
    caption = (
        "Calibration. Held-out sites are grouped by their predicted probability. Where it is true, a group lies on the "
        "dashed line, within its 95% interval."
    )
    figure = Figure("calibration", caption, [partial(_calibration, bins=gain.calibration)], height=2.6)
    return [table, *map(Caution, gain.cautions), figure]


def _calibration(ax: Axes, bins: Array) -> None:
    predicted, found, sites = bins.T
    # Wilson's interval, which has a width even where nothing was found.
    middle, half = (found + 2) / (sites + 4), 2 * np.sqrt(found * (1 - found / sites) + 1) / (sites + 4)
    top = min(1, 1.05 * max(predicted.max(), (middle + half).max()))
    ax.plot([0, top], [0, top], **REFERENCE_LINE)
    ax.vlines(predicted, middle - half, middle + half, color=BLUE, linewidth=0.9)
    points(ax, predicted, found / sites, "", BLUE, [f"{k:.0f} of {n:.0f} sites" for k, n in bins[:, 1:]])
    limits = (-0.02 * top, 1.02 * top)
    ax.set(xlabel="Predicted probability", ylabel="Share of sites with the species", xlim=limits, ylim=limits)
    ax.set_box_aspect(1)
