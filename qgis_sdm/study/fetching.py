"""The inputs that the user left out, from online sources. They are saved, so that the study can be repeated."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import pandas as pd

from ..batch.scenarios.files import ScenarioFiles
from ..core.errors import SdmError, Unwritable
from ..core.feedback import Feedback
from ..core.running import close_readers
from ..core.sources import PointSource, PolygonSource, RasterSource
from ..geo.crs import WGS84
from ..geo.distances import in_space
from ..prepare.download.area import box_around
from ..prepare.download.catalogue import CELLS_PER_DEGREE, SOURCES, VARIABLES
from ..prepare.download.climate import ClimateRequest, get_climate, resolution_for
from ..prepare.download.effort import get_target_group
from ..prepare.download.gbif import dataset_counts, get_records, match_species
from ..prepare.download.services import Services
from ..prepare.outliers import isolated
from ..prepare.records import places_on_earth
from ..prepare.studyarea import study_area
from ..rasters.names import locate
from ..rasters.predictors import named_bands
from ..tables.files import write_table
from .plan import DOWNLOADS, LEFT_OUT, Work
from .preparing import remove_outliers

# These mix temperature with rainfall, and jump where the wettest or warmest quarter changes (Booth 2022).
_DISCONTINUOUS = (8, 9, 18, 19)


def fetch_records(work: Work, services: Services, feedback: Feedback) -> None:
    plan = work.plan
    taxon = match_species(plan.species or "", services, feedback)
    records = get_records(taxon, cast("PolygonSource | None", plan.study_area), services, feedback, seed=plan.seed)
    work.update(occurrences=_saved(work, "OCCURRENCES", records.table))
    write_table(dataset_counts(records.table), work.folder / DOWNLOADS / "datasets.csv")
    work.credits["OCCURRENCES"] = records.credit
    work.parameters.pop("PRESENCE_FIELD", None)


def fetch_target_group(work: Work, services: Services, feedback: Feedback) -> None:
    """A study can do without one."""
    try:
        taxon = match_species(work.plan.species or "", services, feedback)
        group = get_target_group(taxon, cast(PolygonSource, work.plan.study_area), services, feedback)
    except Unwritable:
        raise
    except SdmError as error:
        feedback.warn(f"No target group could be downloaded. {error}")
        return
    work.update(target_group=_saved(work, "TARGET_GROUP", group.table))
    work.credits["TARGET_GROUP"] = group.credit


def fetch_climate(work: Work, area: PolygonSource, services: Services, feedback: Feedback) -> None:
    """The present if the plan has no predictors, and the futures if it names a period."""
    plan = work.plan
    own, periods = bool(plan.predictors.rasters), () if plan.future == "none" else (plan.future,)
    source = plan.source
    if source == "auto":
        source = next((name for name, each in SOURCES.items() if plan.future in each.periods), "chelsa")
    elif periods and plan.future not in SOURCES[source].periods:
        raise SdmError(f"FUTURE is {plan.future}, but that SOURCE has {', '.join(SOURCES[source].periods)}.")
    names = [f"bio{number}" for number in VARIABLES if own or number not in _DISCONTINUOUS]
    if own:
        offered = [(band.name, *band.aliases) for band in named_bands(plan.predictors)]
        if not (names := [name for name in names if locate([name], offered, "PREDICTORS")]):
            raise SdmError(
                "FUTURE downloads bio1 to bio19, and no predictor has such a name. Rename yours with NAMES, or give "
                "your own SCENARIOS."
            )
    request = ClimateRequest(source, area, tuple(names), plan.resolution, plan.climate_models, plan.pathways, periods)
    if plan.study_area is None and not plan.keep_doubtful:
        request = replace(request, area=_without_strays(work, request, services, feedback.part(0, 0.1)))
    climate = get_climate(request, work.folder / DOWNLOADS, services, feedback.part(0.1, 1))
    if not own:
        paths = list(climate.present.values())
        work.update(predictors=replace(plan.predictors, rasters=tuple(RasterSource(str(path)) for path in paths)))
        work.parameters["PREDICTORS"] = tuple(work.saved(str(path.relative_to(work.folder))) for path in paths)
        work.credits["PREDICTORS"] = climate.credit
    if periods:
        paths = list(climate.futures.values())
        work.update(scenario_files=ScenarioFiles(tuple(RasterSource(str(path)) for path in paths)))
        work.parameters["SCENARIOS"] = tuple(work.saved(str(path.relative_to(work.folder))) for path in paths)
        work.credits["SCENARIOS"] = climate.credit
    if (own and periods) or plan.has_scenarios:
        feedback.warn(
            f"The climate of one date is yours, and that of the other is from {SOURCES[source].name}. Unless yours is "
            "from there too, part of the change in range is only the difference between the two sources."
        )


def _without_strays(work: Work, request: ClimateRequest, services: Services, feedback: Feedback) -> PolygonSource:
    """The area round the records that will be kept, if those that will not would make the cells larger.

    Outliers can be told only once there is a climate, so they are looked for in a coarse one, which is thrown away.
    """
    plan, whole, quiet = work.plan, cast(PolygonSource, request.area), feedback.quiet()

    def around(records: PointSource | None) -> PolygonSource:
        return study_area(cast(PointSource, records), quiet, buffer_km=plan.buffer_km).polygons

    def cells(area: PolygonSource) -> str:
        return resolution_for("auto", box_around(area))

    points, lonlat = places_on_earth(cast(PointSource, plan.occurrences), quiet)
    places = np.unique(lonlat[points.reason == ""], axis=0)
    x, y = places[~isolated(in_space(*places.T))].T
    core = PointSource(points.name, None, pd.DataFrame({"x": x, "y": y}), x, y, WGS84, keep_doubtful=True)
    if cells(around(core)) == cells(whole):  # nothing could be gained
        return whole
    trial = replace(work, parameters=dict(work.parameters), layers={}, done={})
    with TemporaryDirectory(dir=work.folder) as scratch:
        try:
            if not plan.predictors.rasters:
                feedback.info("Some records are far from the rest. Getting a coarse climate, to test them.")
                coarse = min({cells(whole), plan.resolution} - {"auto"}, key=CELLS_PER_DEGREE.__getitem__)
                present = ClimateRequest(request.source, whole, request.variables, coarse)
                paths = get_climate(present, Path(scratch), services, replace(quiet, on_progress=feedback.on_progress))
                rasters = tuple(RasterSource(str(path)) for path in paths.present.values())
                trial.update(predictors=replace(plan.predictors, rasters=rasters))
            remove_outliers(trial, points, quiet)
        finally:
            close_readers()
    if cells(area := around(trial.plan.occurrences)) == cells(whole):
        return whole
    if not plan.predictors.rasters:  # with the user's own, the study's test finds them again
        feedback.warn(
            "Some records are far from the rest, in place and in conditions, or have no climate. The climate was "
            f"downloaded only round the others, so they are left out. Look at them in {LEFT_OUT}. If they are right, "
            "set KEEP_DOUBTFUL."
        )
    return area


def _saved(work: Work, parameter: str, table: pd.DataFrame) -> PointSource:
    name = f"{DOWNLOADS}/{parameter.lower()}.csv"
    (path := work.folder / name).parent.mkdir(exist_ok=True)
    write_table(table, path)
    work.parameters[parameter] = work.saved(name)
    return PointSource(path.name, str(path), keep_doubtful=work.plan.keep_doubtful)
