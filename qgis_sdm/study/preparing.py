"""The steps before the fit. docs/accuracy.md has the measurements behind each choice."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.history import Step
from ..core.ledger import RecordCount
from ..core.reasons import Reason
from ..core.sources import PointSource, PolygonSource
from ..fitting.options import Options
from ..geo.crs import WGS84, same_crs, spatial_reference
from ..prepare.limits import Limits
from ..prepare.outliers import OutlierTest, require_one_species, screen
from ..prepare.records import import_occurrences
from ..prepare.studyarea import study_area
from ..rasters.areas import km2_text
from ..rasters.predictors import open_predictors
from ..rasters.regions import region_stack
from ..rasters.sites import sites_on
from ..tables.frames import joined
from ..tables.points import Points
from ..tables.reader import read_points
from .plan import AREA, LEFT_OUT, RECORDS, Layer, Work

READING = "PRESENCE_FIELD KEEP_DOUBTFUL"  # the parameters that still matter once the records are a layer
RASTERS = "PREDICTORS NAMES CATEGORICAL"
# A robust covariance takes the sound edge of a niche for errors too.
OUTLIER_TEST: dict[str, Any] = {"COVARIANCE": "sample", "LEVEL": 0.999, "ISOLATED_ONLY": True}
_MOST_OUTLIERS = 0.1  # of the records; more are a population, not errors


def clean(work: Work, feedback: Feedback) -> Points:
    """As sdm:importoccurrences. Returns every row, with its reason."""
    source, predictors = cast(PointSource, work.plan.occurrences), work.plan.predictors
    grid_crs = open_predictors(predictors, feedback.quiet()).grid.crs if predictors.rasters else None
    points = import_occurrences(source, Limits(), feedback, grid_crs)
    if not work.plan.pool_species:
        require_one_species(points, "a study maps one")
    given = {"INPUT" if source.path else "OCCURRENCES": work.parameters.get("OCCURRENCES")}
    if not source.crs and points.crs and points.crs == grid_crs and not same_crs(grid_crs, WGS84):
        code = spatial_reference(points.crs).GetAuthorityCode(None)
        given["POINTS_CRS"] = f"{spatial_reference(points.crs).GetAuthorityName(None)}:{code}" if code else points.crs
    step = work.step("importoccurrences", f"{placing(work, 'OCCURRENCES')} {READING}", _counts(points.reason), **given)
    _keep(work, points, step, "OUTPUT")
    work.done["Records"] = f"Read {len(points.x):,} rows of '{points.name}'. {_outcome(points.reason)}"
    return points


def remove_outliers(work: Work, points: Points, feedback: Feedback) -> None:
    """As sdm:outliers, which also leaves out the records that have no predictor values."""
    plan, records = work.plan, cast(PointSource, work.plan.occurrences)
    stack = open_predictors(plan.predictors, feedback)
    area = region_stack(plan.study_area, stack.grid, feedback)
    inside = sites_on(read_points(records, feedback.quiet()), stack, feedback, area).usable
    work.done["Outliers"] = "Not tested, as doubtful records were to be kept."
    if plan.keep_doubtful:
        return
    test = OutlierTest(**{name.lower(): value for name, value in OUTLIER_TEST.items()}, seed=plan.seed)
    try:
        found = screen(Options(records, plan.predictors), test, feedback.quiet(), pool=True)
    except SdmError as error:
        work.done["Outliers"] = f"Not tested. {error}"
        return
    reason = found.reason
    if (count := (reason[inside] == Reason.OUTLIER).sum()) > _MOST_OUTLIERS * inside.sum():
        feedback.warn(
            f"{count:,} of {inside.sum():,} records are in conditions far from those of the rest. So many may be a "
            "population of their own, so they were kept. Look at them with sdm:outliers."
        )
        work.done["Outliers"] = f"{count:,} were found. That is too many to be errors, so none was left out."
        return
    if count:
        feedback.warn(
            f"Records were left out because both their places and their conditions are far from the rest ({count:,}). "
            f"Look at them in {LEFT_OUT}. If they are right, set KEEP_DOUBTFUL."
        )
    if (unusable := RecordCount.of("records", "", found.points.reason)).dropped:
        feedback.warn(
            f"{unusable.read - unusable.used:,} of {unusable.read:,} records cannot be matched to the predictors "
            f"({_listed(unusable)}), so the model leaves them out. They are in {LEFT_OUT}."
        )
    merged = points.reason.copy()
    merged[points.reason == ""] = reason
    facts, imported = _counts(reason) | OUTLIER_TEST, work.parameters["OCCURRENCES"]
    work.parameters["OCCURRENCES"] = replace(imported, name="imported.gpkg", temporary=True)  # no longer what is saved
    step = work.step("outliers", f"OCCURRENCES {READING} {RASTERS} SEED", facts, **OUTLIER_TEST, POOL_SPECIES=True)
    _keep(work, replace(points, reason=merged), step, "OUTPUT_KEPT")
    work.done["Outliers"] = (
        f"Each record's place and conditions were compared with those of the rest. {_outcome(reason)}"
    )


def draw_area(work: Work, feedback: Feedback) -> None:
    """As sdm:studyarea, unless the plan has an area."""
    plan = work.plan
    if isinstance(given := plan.study_area, PolygonSource):
        work.layers[AREA] = Layer(pd.DataFrame({"name": [given.name] * len(given.wkb)}), given.wkb, given.crs)
        work.done["Study area"] = f"Given: '{given.name}'."
        return
    area = study_area(cast(PointSource, plan.occurrences), feedback, buffer_km=plan.buffer_km)
    step = work.step("studyarea", f"OCCURRENCES {READING} BUFFER_KM", {"SHAPE": "buffer", "BUFFER_KM": area.buffer_km})
    work.update(study_area=area.polygons)
    work.parameters["STUDY_AREA"] = work.saved(AREA, step)
    table = pd.DataFrame({"buffer_km": [area.buffer_km], "area_km2": area.km2})
    work.layers[AREA] = Layer(table, area.polygons.wkb, area.polygons.crs)
    work.done["Study area"] = (
        f"All within about {area.buffer_km:,g} km of a kept record: {km2_text(area.km2)} of land and sea. Of that, the "
        "part that has predictors is mapped."
    )


def placing(work: Work, table: str) -> str:
    """The parameters that place a table's rows. They are for the user's own, not for a download."""
    return "" if table in work.credits else "X_FIELD Y_FIELD POINTS_CRS"


def _keep(work: Work, points: Points, step: Step, output: str) -> None:
    """Go on with the rows that have no reason against them."""
    kept, xy = points.reason == "", np.column_stack([points.x, points.y])
    table, source = points.table[kept].reset_index(drop=True), cast(PointSource, work.plan.occurrences)
    layer = {"table": table, "x": points.x[kept], "y": points.y[kept], "crs": points.crs}
    work.update(occurrences=replace(source, path=None, x_field=None, y_field=None, **layer))
    work.parameters["OCCURRENCES"] = work.saved(RECORDS, step, output=output)
    work.layers[RECORDS] = Layer(table, xy[kept], points.crs)
    work.layers[LEFT_OUT] = Layer(joined(points.table, {"reason": points.reason})[~kept], xy[~kept], points.crs)


def _counts(reason: Array) -> dict[str, Any]:
    count = RecordCount.of("records", "", reason)
    return {"READ": count.read, "KEPT": count.used, "DROPPED": count.dropped}


def _outcome(reason: Array) -> str:
    count = RecordCount.of("records", "", reason)
    return f"Kept {count.used:,} (left out, {_listed(count)})." if count.dropped else "All were kept."


def _listed(count: RecordCount) -> str:
    return "; ".join(f"{why}: {number:,}" for why, number in count.dropped.items())
