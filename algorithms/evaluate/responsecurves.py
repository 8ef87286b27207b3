"""sdm:responsecurves"""

from __future__ import annotations

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.reports import report_outputs, write_report
from ..framework.run import Run


class ResponseCurves(Algorithm):
    key, title, section = "responsecurves", "Response curves", "evaluate"
    about = (
        "Shows how suitability changes along each predictor.\n\n"
        "The marginal curve varies one predictor and holds the others at the records' mean, or at their commonest "
        "class. The other curve comes from a model of that predictor alone. Correlated predictors can make the two "
        "contradict each other, and such curves are flagged: do not read them as the species' preference. Rugs show "
        "where there are data, and shading the spread over the folds. With a prior, the curves show how the data "
        "depart from it."
    )
    keywords = ("marginal", "partial dependence", "niche", "plot")

    def definitions(self) -> list[Definition]:
        return [
            common.model(),
            p.table_output(
                "OUTPUT_TABLE", "Response curves", "Both curves at 101 values, or each class, of each predictor."
            ),
            *report_outputs("A chart for each predictor."),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.evaluate.curves import response_curves
        from ...qgis_sdm.evaluate.tables import curve_rows
        from ...qgis_sdm.report.page import tool_page
        from ...qgis_sdm.report.predictors import contradictions, curve_figures

        model = run.model()
        curves = response_curves(model, run.feedback)
        for warning in contradictions(curves):
            run.feedback.warn(warning)
        run.outputs.layer("OUTPUT_TABLE", f"{model.name}: response curves", curve_rows(curves))
        write_report(run, lambda: tool_page("Response curves", model, curve_figures(model, curves), run.feedback))
