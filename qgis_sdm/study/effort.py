"""How a study allows for where people looked."""

from __future__ import annotations

import numpy as np

from ..core.feedback import Feedback
from ..core.sources import PointSource
from ..prepare.background import GROUP, SparseGroup, even_background
from .files import BACKGROUND
from .plan import Plan
from .work import Work

_NOT_CORRECTED = "Sampling effort was not corrected."
_OWN = {
    "ABSENCES": "The records were compared with your absences, which share their effort.",
    "BIAS": "Corrected with your rasters of sampling bias.",
    "BACKGROUND": "The records were compared with your background points. They correct it if they share its bias.",
}


def has_own_contrast(plan: Plan) -> bool:
    """Tell whether the user has said what the records are compared with, so that no target group is wanted."""
    return bool(_OWN.keys() & plan.parameters.keys())


def allow_for_effort(plan: Plan, work: Work, feedback: Feedback) -> Plan:
    """Draw a target group's background as sdm:background does. Where effort is corrected, place is on by default."""
    work.done["Sampling effort"] = "Not corrected: the records were compared with the whole study area."
    if has_own_contrast(plan):
        work.done["Sampling effort"] = next(text for name, text in _OWN.items() if name in plan.parameters)
    elif plan.target_group is None:
        remedy = "Give a TARGET_GROUP" + ("." if plan.species else ", or a name as SPECIES to get one from GBIF.")
        feedback.warn(f"{_NOT_CORRECTED} {remedy}")
    else:
        try:
            plan = _with_target_group(plan, work, feedback)
        except SparseGroup as error:
            feedback.warn(f"{_NOT_CORRECTED} {error}")
    # Elsewhere an effect of place would map the collectors.
    if "SPATIAL" not in plan.parameters and (BACKGROUND in work.layers or plan.options.bias or plan.options.absences):
        plan = plan.having(SPATIAL=True)
    if plan.options.spatial:
        work.done["Sampling effort"] += (
            " The model also learnt where the species is rarer or commoner than the predictors say."
        )
    return plan


def _with_target_group(plan: Plan, work: Work, feedback: Feedback) -> Plan:
    options = plan.options
    work.layers[BACKGROUND] = table, xy, crs = even_background(
        options.predictors,
        options.background_size,
        options.seed,
        feedback,
        options.study_area,
        options.occurrences,
        group=plan.target_group,
        exported=False,
    )
    searched = (table.iloc[:, 0] == GROUP).to_numpy()
    work.done["Sampling effort"] = (
        f"Corrected with a target group: the records were compared with {len(np.unique(xy[searched], axis=0)):,} cells "
        f"where it was recorded, each counting as often as it was searched, and with {(~searched).sum():,} random "
        "cells."
    )
    step = plan.step(
        "background", ["PREDICTORS", "BACKGROUND_SIZE", "STUDY_AREA", "OCCURRENCES", "TARGET_GROUP", "SEED"]
    )
    points = PointSource(BACKGROUND, table=table, x=xy[:, 0], y=xy[:, 1], crs=crs)
    return plan.having(BACKGROUND=(work.made(BACKGROUND, points, step),))
