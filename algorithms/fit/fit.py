"""The Fit group: one algorithm for each of the engine's methods."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...qgis_sdm.methods.base import Method
from ...qgis_sdm.model.scales import SCALES
from ..evaluate.report import report_parameters, write_report
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.scores import score_definitions, score_results
from .inputs import asked_partition, study_inputs, study_parameters

if TYPE_CHECKING:
    from ..framework.run import Run

_HOW = (
    "Choose the occurrences and the predictor rasters; the rest can stay as it is. The log accounts for every record, "
    "and gives scores on records that the fit did not see."
)
_NAME = "For layer names and the report. If empty, it is taken from the records' species column."


class FitAlgorithm(Algorithm):
    section = "fit"

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method
        self.key, self.title, self.about = method.id, method.label, f"{method.help}\n\n{_HOW}"
        self.citation, self.keywords = method.citation, method.tags

    def createInstance(self) -> FitAlgorithm:
        return FitAlgorithm(self.method)

    def definitions(self) -> list[Definition]:
        return [
            *study_parameters(offsets=not self.method.presence_only),
            *p.advanced(p.text("SPECIES_NAME", "Species name", _NAME)),
            *map(p.setting, self.method.settings),
            *common.scale(SCALES[self.method.link]),
            *common.clamp(),
            p.map_output(
                "OUTPUT", "Map", "The prediction on the predictors' grid. There is none with predictor columns."
            ),
            common.model_output(),
            *report_parameters(),
            p.layer_output(
                "OUTPUT_SAMPLES",
                "Samples",
                "Every record and background point with its values, its fold, and the reason if it was dropped.",
                on=False,
            ),
            *score_definitions(),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.model.file import HOLDS_LOCATIONS
        from ...qgis_sdm.model.scales import check_prevalence
        from ...qgis_sdm.predict.mapping import predict_map
        from ...qgis_sdm.predict.projection import Projection
        from ...qgis_sdm.review.overview import Survey
        from ...qgis_sdm.study.fitting import Recipe, fit_species
        from ...qgis_sdm.study.study import Study
        from ..map.predict import map_destination

        feedback, outputs, scale, prevalence = run.feedback, run.outputs, run["SCALE"], run.get("PREVALENCE")
        settings = self.method.resolve({setting.name: run[setting.name] for setting in self.method.settings})
        check_prevalence(scale, prevalence)
        study = Study(replace(study_inputs(run), presence_only=self.method.presence_only), feedback.part(0, 0.25))
        recipe = Recipe(self.method, settings, asked_partition(run), run.recorded())
        fitted = fit_species(study, recipe, feedback.part(0.25, 0.5), name=run["SPECIES_NAME"])
        model = fitted.model
        results = score_results(model, feedback)
        outputs.model(model)
        feedback.info(HOLDS_LOCATIONS)
        if outputs.wanted("OUTPUT_SAMPLES"):
            outputs.layer("OUTPUT_SAMPLES", f"{model.name}: samples", *fitted.sample_table(), study.occurrences.crs)
        mapping, reporting, survey = outputs.wanted("OUTPUT"), outputs.wanted("OUTPUT_REPORT"), None
        mapped = 1 if not reporting else 0.8 if mapping else 0.5
        if study.inputs.fields and mapping:
            feedback.warn("There is no map, as the predictors are columns; use Predict to map the model on rasters.")
        elif not study.inputs.fields and (mapping or reporting):
            projection = Projection.of_fit(model, study, run["CLAMP"])
            survey = Survey(projection) if reporting else None
            if path := map_destination(run, model):
                predict_map(projection, path, scale, prevalence, feedback.part(0.5, mapped))
        if reporting:
            write_report(run, model, survey, feedback.part(mapped, 1))
        return results
