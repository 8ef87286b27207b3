"""How a study allows for where people looked."""

from __future__ import annotations

from ..core.feedback import Feedback
from ..core.sources import PointSource
from ..prepare.background import GROUP, SparseGroup, even_background
from .plan import BACKGROUND, Layer, Work
from .preparing import RASTERS, placing

_NOT_CORRECTED = "Sampling effort was not corrected, so places that were searched more may look more suitable."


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
            group=plan.target_group,
            exported=False,
        )
    except SparseGroup as error:
        feedback.warn(f"{_NOT_CORRECTED} {error}")
        return None
    names = f"{RASTERS} BACKGROUND_SIZE STUDY_AREA TARGET_GROUP {placing(work, 'TARGET_GROUP')} KEEP_DOUBTFUL SEED"
    work.parameters["BACKGROUND"] = work.saved(BACKGROUND, work.step("background", names))
    work.layers[BACKGROUND] = Layer(table, xy, crs)
    searched = int((table.iloc[:, 0] == GROUP).sum())
    work.done["Sampling effort"] = (
        f"Corrected with a target group: the records were compared with {searched:,} cells where it was recorded, and "
        f"{len(table) - searched:,} random cells."
    )
    return PointSource(BACKGROUND, table=table, x=xy[:, 0], y=xy[:, 1], crs=crs)
