"""The steps of a study, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from ..batch.scenarios.job import ScenarioJob
from ..batch.scenarios.run import ScenarioResults, project_scenarios
from ..combine.surveys import add_surveys
from ..conserve.assessment import AssessmentInputs, RangeAssessment, assess
from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.history import Step
from ..core.sources import PointSource, PolygonSource, RasterSource
from ..evaluate.preview.summary import MapSummary
from ..evaluate.report_data import ReportData, report_data
from ..evaluate.sureness import area_sentence, scope
from ..fitting.data import FitData
from ..fitting.fit import fit_species
from ..fitting.options import Options
from ..geo.grid import Grid
from ..model.alternatives import Alternatives
from ..model.file import save_model
from ..model.intervals import Doubt, Interval
from ..model.model import Model
from ..model.thresholds import DEFAULT_RULE
from ..predict.projection import Projection, ProjectionInputs
from ..predict.threshold import threshold_map
from ..predict.uncertainty import predict_with_uncertainty
from ..prepare.download.services import Services
from ..prepare.studyarea import study_area
from ..rasters.files import open_bands
from ..rasters.stack import Stack
from .checks import check_later_inputs
from .effort import choose_background
from .fetching import fetch_climate, fetch_records, fetch_target_group
from .plan import MODEL, RANGE, SCENARIOS, SUITABILITY, UNCERTAINTY, Work
from .preparing import RASTERS, READING, clean, draw_area, placing, remove_outliers

_MAPPING = f"{RASTERS} STUDY_AREA EXPERT_MAP"


@dataclass(frozen=True, eq=False)
class StudyResult:
    work: Work
    review: ReportData
    threshold: float
    area: Interval  # of the range, in km²
    areas_by_method: dict[str, float]
    uncertainty: Array | None  # on the frame of the review's maps
    outlook: ScenarioResults | None
    assessment: RangeAssessment | None
    later_steps: dict[str, Step]  # those that start from the model, by the file or folder that each makes

    def sentences(self) -> list[str]:
        """The answer: today's range, the best and the worst future, and what their intervals cover."""
        outlook, area = self.outlook, self.area
        sentences = [area_sentence(area), *(map(outlook.sentence, outlook.extremes) if outlook else ())]
        return sentences + ([scope(len(self.areas_by_method), bool(outlook))] if area.known else [])


def run_study(
    work: Work,
    services: Services,
    feedback: Feedback,
    show_records: bool = False,
    project: Callable[..., ScenarioResults] = project_scenarios,
) -> StudyResult:
    """Write the model, its maps and its scenarios into `work.folder`, which should be a staged one."""
    model = study_model(work, services, feedback.part(0, 0.5))
    plan, folder = work.plan, work.folder
    save_model(model, folder / MODEL)
    present = ProjectionInputs(plan.predictors, expert_map=plan.expert_map, study_area=plan.study_area)
    projection = Projection.open(model, replace(present, trust_units=True), feedback.quiet())  # the fit's own rasters
    summary, mapping = MapSummary(projection), feedback.part(0.5, 0.65)
    predict_with_uncertainty(projection, folder / SUITABILITY, folder / UNCERTAINTY, "suitability", None, mapping)
    suitability, cutting = RasterSource(str(folder / SUITABILITY)), feedback.part(0.65, 0.67)
    threshold, km2 = threshold_map(suitability, model, DEFAULT_RULE, None, folder / RANGE, cutting)
    found = report_data(model, feedback.part(0.67, 0.8), summary.preview(feedback.part(0.67, 0.67)), (), show_records)
    steps = {UNCERTAINTY: work.step("predict", _MAPPING), RANGE: work.step("threshold", "")}
    alternatives = Alternatives.of(model, DEFAULT_RULE, False, feedback.part(0.8, 0.82))
    area, by_method, outlook = Interval(km2), {}, None
    if alternatives:
        doubt, most = Doubt.of_area(alternatives), found.ranges.total if found.ranges else np.inf
        area, by_method = doubt.area(km2, most), doubt.areas_by_method(km2, most)
    if plan.has_scenarios:
        job = ScenarioJob(present, plan.scenario_files, str(folder / MODEL), None, plan.unchanging)
        job = replace(job, dispersal_km=plan.dispersal_km)
        part = replace(feedback.part(0.82, 0.95), notes=[], warnings=[])
        outlook = project(job, folder / SCENARIOS, part, alternatives=alternatives)
        steps[SCENARIOS] = work.step("scenarios", f"{_MAPPING} SCENARIOS SCENARIO_FOLDER UNCHANGING DISPERSAL_KM")
    assessment = _assess(work, steps, feedback.part(0.95, 1))
    errors = _shrunk(folder / UNCERTAINTY, found.maps.frame.grid, feedback.part(1, 1)) if found.maps else None
    return StudyResult(work, found, threshold, area, by_method, errors, outlook, assessment, steps)


def _assess(work: Work, steps: dict[str, Step], feedback: Feedback) -> RangeAssessment | None:
    """As sdm:assess on the records as they were given: the model's cleaning must not shrink a Red List measure."""
    records, given = work.given_records
    inputs = AssessmentInputs(records)
    if protected := work.plan.protected_areas:
        inputs = AssessmentInputs(records, RasterSource(str(work.folder / RANGE)), protected_areas=protected)
        names = f"{placing(work, 'OCCURRENCES')} {READING} POOL_SPECIES PROTECTED_AREAS PROTECTED_POINTS"
        steps["assessment.html"] = work.step("assess", names, OCCURRENCES=given)
    try:
        return assess(inputs, feedback)
    except SdmError as error:
        if protected:
            raise
        feedback.info(f"The extent of occurrence was not measured. {error}")
        return None


def _shrunk(path: Path, grid: Grid, feedback: Feedback) -> Array:
    """A map's values at the centres of a coarser grid."""
    stack = Stack.of(open_bands(RasterSource(str(path))), feedback.quiet())
    centres = grid.centres(np.argwhere(np.ones(grid.whole.shape)))
    return stack.sample(stack.grid.cells(centres), feedback).reshape(grid.whole.shape)


def study_model(work: Work, services: Services, feedback: Feedback) -> Model:
    """Get and prepare the inputs, and fit. GBIF is asked only if the plan has a species' name."""
    work.plan.check()
    if work.plan.occurrences is None:
        fetch_records(work, services, feedback.part(0, 0.2))
    elif work.plan.species and not work.plan.species_name:
        work.update(species_name=work.plan.species)
        work.parameters["SPECIES_NAME"] = work.plan.species
    records, given = cast(PointSource, work.plan.occurrences), work.parameters.get("OCCURRENCES")
    points, plan = clean(work, feedback.part(0.2, 0.22)), work.plan
    work.given_records = replace(records, crs=records.crs or points.crs), given
    if not plan.predictors.rasters or plan.future != "none":
        # Outliers can be told only once there is a climate, so this area is drawn with them.
        records = cast(PointSource, plan.occurrences)
        area = plan.study_area or study_area(records, feedback.quiet(), buffer_km=plan.buffer_km).polygons
        fetch_climate(work, cast(PolygonSource, area), services, feedback.part(0.22, 0.55))
    remove_outliers(work, points, feedback.part(0.55, 0.6))
    draw_area(work, feedback.part(0.6, 0.62))
    check_later_inputs(work.plan, feedback.part(0.62, 0.62))
    if plan.species and plan.target_group is None:
        fetch_target_group(work, services, feedback.part(0.62, 0.7))
    background, plan = choose_background(work, feedback.part(0.7, 0.72)), work.plan
    options = Options(
        cast(PointSource, plan.occurrences),
        plan.predictors,
        background=background,
        background_size=plan.background_size,
        study_area=plan.study_area,
        expert_map=plan.expert_map,
        method=plan.method,
        spatial=background is not None,  # without a target group, an effect of place would map the collectors
        species_name=plan.species_name,
        seed=plan.seed,
    )
    if options.spatial:
        work.parameters["SPATIAL"] = True
    names = f"OCCURRENCES {READING} {_MAPPING} BACKGROUND BACKGROUND_SIZE SPATIAL SPECIES_NAME SEED"
    step = work.step(plan.method, names)
    model, _ = fit_species(FitData(options, feedback.part(0.72, 0.76)), feedback.part(0.76, 0.95), step)
    if plan.surveys is None:
        return model
    inputs = ProjectionInputs(plan.predictors, expert_map=plan.expert_map, study_area=plan.study_area)
    step = work.step("addsurveys", f"SURVEYS POINTS_CRS KEEP_DOUBTFUL {_MAPPING} SEED", MODEL=work.saved(MODEL))
    return add_surveys(model, plan.surveys, inputs, feedback.part(0.95, 1), step, seed=plan.seed)
