"""The steps of a study, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from ..conservation.assessment import AssessmentInputs, RangeAssessment, assess
from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.history import Step
from ..core.sources import PointSource, PolygonSource, RasterSource
from ..download.services import Services
from ..geo.grid import Grid
from ..maps.threshold import threshold_map
from ..model.file import save_model
from ..model.model import Model
from ..model.thresholds import DEFAULT_RULE
from ..predict.projection import Projection, ProjectionInputs
from ..predict.uncertainty import predict_with_uncertainty
from ..prepare.studyarea import study_area
from ..rasters.files import open_bands
from ..rasters.stack import Stack
from ..review.overview import MapSummary
from ..review.review import Review, review
from ..scenarios.job import ScenarioJob
from ..scenarios.run import Outlook, project_scenarios
from ..study.fitting import fit_species
from ..study.options import Options
from ..study.study import Study
from ..surveys.adding import add_surveys
from .checks import check_later_inputs
from .effort import choose_background
from .fetching import fetch_climate, fetch_records, fetch_target_group
from .plan import MODEL, RANGE, SCENARIOS, SUITABILITY, UNCERTAINTY, Work
from .preparing import RASTERS, READING, clean, draw_area, remove_outliers

_MAPPING = f"{RASTERS} STUDY_AREA EXPERT_MAP"


@dataclass(frozen=True, eq=False)
class Findings:
    work: Work
    review: Review
    threshold: float
    range_km2: float
    uncertainty: Array | None  # on the frame of the review's maps
    outlook: Outlook | None
    assessment: RangeAssessment | None
    later_steps: dict[str, Step]  # those that start from the model, by the file or folder that each makes


def run_study(
    work: Work,
    services: Services,
    feedback: Feedback,
    show_records: bool = False,
    project: Callable[[ScenarioJob, Path, Feedback], Outlook] = project_scenarios,
) -> Findings:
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
    found = review(model, feedback.part(0.67, 0.8), summary, (), show_records, plan.world_map)
    steps = {UNCERTAINTY: work.step("predict", _MAPPING), RANGE: work.step("threshold", "")}
    outlook = assessment = None
    if plan.has_scenarios:
        job = ScenarioJob(present, plan.scenario_files, str(folder / MODEL), None, plan.unchanging)
        job = replace(job, dispersal_km=plan.dispersal_km)
        outlook = project(job, folder / SCENARIOS, replace(feedback.part(0.8, 0.95), notes=[], warnings=[]))
        steps[SCENARIOS] = work.step("scenarios", f"{_MAPPING} SCENARIOS SCENARIO_FOLDER UNCHANGING DISPERSAL_KM")
    if plan.protected_areas:
        records, mapped = cast(PointSource, plan.occurrences), RasterSource(str(folder / RANGE))
        inputs = AssessmentInputs(records, mapped, protected_areas=plan.protected_areas)
        assessment = assess(inputs, feedback.part(0.95, 1))
        steps["assessment.html"] = work.step("assess", f"OCCURRENCES {READING} PROTECTED_AREAS PROTECTED_POINTS")
    errors = _shrunk(folder / UNCERTAINTY, found.maps.frame.grid, feedback.part(1, 1)) if found.maps else None
    return Findings(work, found, threshold, km2, errors, outlook, assessment, steps)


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
    points, plan = clean(work, feedback.part(0.2, 0.22)), work.plan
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
        species_name=plan.species_name,
        seed=plan.seed,
    )
    step = work.step(plan.method, f"OCCURRENCES {READING} {_MAPPING} BACKGROUND BACKGROUND_SIZE SPECIES_NAME SEED")
    model, _ = fit_species(Study(options, feedback.part(0.72, 0.76)), feedback.part(0.76, 0.95), step)
    if plan.surveys is None:
        return model
    inputs = ProjectionInputs(plan.predictors, expert_map=plan.expert_map, study_area=plan.study_area)
    step = work.step("addsurveys", f"SURVEYS POINTS_CRS KEEP_DOUBTFUL {_MAPPING} SEED", MODEL=work.saved(MODEL))
    return add_surveys(model, plan.surveys, inputs, feedback.part(0.95, 1), step, seed=plan.seed)
