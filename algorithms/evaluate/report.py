"""sdm:report, and the report of every fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import Qgis

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.feedback import Feedback
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.reports import report_outputs, report_wanted, write_report
from ..framework.run import Run

if TYPE_CHECKING:
    from ...qgis_sdm.evaluate.preview.summary import MapSummary
    from ...qgis_sdm.model.model import Model


class Report(Algorithm):
    key, title, section = "report", "Report on a model", "evaluate"
    about = (
        "Writes one HTML file about a model, to hand to a reviewer or an agency.\n\n"
        "It holds a plain verdict with every warning; the map, folds and offsets; held-out scores; the range in km²; "
        "response curves and importance; the history of selection and tuning; a ledger of records and predictors; "
        "and a methods paragraph with the commands that repeat the run. It works offline and prints well.\n\n"
        "Without rasters, the map is a coarse one and the range an estimate, both from the model's background."
    )
    citation = "Zurell et al. (2020) Ecography 43: 1261–1277"
    keywords = ("ODMAP", "HTML", "summary", "supplement", "methods")

    def definitions(self) -> list[Definition]:
        return [
            common.model(),
            *common.predictors("The rasters to draw the map on, and to measure the range in.", True, fitting=False),
            common.study_area("Map and measure only the cells inside these polygons."),
            *p.advanced(
                p.rasters("BIAS", "Sampling bias", "The model's bias rasters, to draw them in full detail.", True),
            ),
            *common.model_priors(),
            *common.clamp(),
            *report_parameters(),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.evaluate.preview.summary import MapSummary
        from ...qgis_sdm.predict.projection import Projection, ProjectionInputs

        if not report_wanted(run):  # no error, as a chain may skip its report
            run.feedback.warn("No report was made; give OUTPUT_REPORT, OUTPUT_FIGURES or both.")
            return
        model, summary = run.model(), None
        model.require_samples("a report")
        if run["PREDICTORS"]:
            summary = MapSummary(Projection.open(model, run.read(ProjectionInputs), run.feedback))
        elif given := [name for name in ("STUDY_AREA", "BIAS", "PRIOR", "EXPERT_MAP", "WITHOUT_PRIOR") if run[name]]:
            raise SdmError(f"{given[0]} is for the map, which needs PREDICTORS; give those too, or neither.")
        write_model_report(run, model, summary, run.feedback)


def report_parameters() -> list[Definition]:
    """Return the parameters of a model's report."""
    return [*common.show_records(), *report_outputs("Verdict, map, scores, responses and methods, as one HTML file.")]


def write_model_report(run: Run, model: Model, summary: MapSummary | None, feedback: Feedback) -> None:
    """Write a model's report and its figures. `summary` watches its projection on rasters, if there is one."""
    from ...qgis_sdm.report.model import model_page

    preview = summary.preview(feedback.part(0, 0.4)) if summary and model.can_be_scored else None
    shown = run.get("BIAS", ()), run["SHOW_RECORDS"], {"QGIS": Qgis.version()}
    write_report(run, lambda: model_page(model, feedback.part(0.4, 1), preview, *shown))
