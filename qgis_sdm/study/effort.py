"""How a study allows for where people looked."""

from __future__ import annotations

import numpy as np

from ..core.feedback import Feedback
from ..core.sources import PointSource
from ..prepare.background import GROUP, SparseGroup, even_background
from .plan import BACKGROUND, Layer, Work
from .preparing import RASTERS, READING, placing

_NOT_CORRECTED = "Sampling effort was not corrected."


def choose_background(work: Work, feedback: Feedback) -> PointSource | None:
    """As sdm:background with a target group. None leaves the fit to draw its own."""
    plan = work.plan
    work.done["Sampling effort"] = "Not corrected: the records were compared with the whole study area."
    if plan.target_group is None:
        remedy = "Give a TARGET_GROUP" + ("." if plan.species else ", or a name as SPECIES to get one from GBIF.")
        feedback.warn(f"{_NOT_CORRECTED} {remedy}")
        return None
    try:
        table, xy, crs = even_background(
            plan.predictors,
            plan.background_size,
            plan.seed,
            feedback,
            plan.study_area,
            plan.occurrences,
            group=plan.target_group,
            exported=False,
        )
    except SparseGroup as error:
        feedback.warn(f"{_NOT_CORRECTED} {error}")
        return None
    group = f"TARGET_GROUP {placing(work, 'TARGET_GROUP')}"
    names = f"{RASTERS} BACKGROUND_SIZE STUDY_AREA OCCURRENCES {group} {READING} SEED"
    work.parameters["BACKGROUND"] = work.saved(BACKGROUND, work.step("background", names))
    work.layers[BACKGROUND] = Layer(table, xy, crs)
    searched = (table.iloc[:, 0] == GROUP).to_numpy()
    cells = len(np.unique(xy[searched], axis=0))
    work.done["Sampling effort"] = (
        f"Corrected with a target group: the records were compared with {cells:,} cells where it was recorded, each "
        f"counting as often as it was searched, and with {(~searched).sum():,} random cells. The model also learnt "
        "where the species is rarer or commoner than the predictors say."
    )
    return PointSource(BACKGROUND, table=table, x=xy[:, 0], y=xy[:, 1], crs=crs)
