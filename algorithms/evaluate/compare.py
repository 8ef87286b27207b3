"""sdm:compare"""

from __future__ import annotations

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.reports import report_outputs, write_report
from ..framework.run import Run


class Compare(Algorithm):
    key, title, section = "compare", "Compare models", "evaluate"
    about = (
        "Scores several models of one species on the same folds.\n\n"
        "'folds' ranks them as they are. 'learning-curve' refits each with 2, 3, 4 and ever more of the records, to "
        "show whether more would help. 'noise-variables' adds up to 32 columns of random numbers, to show which "
        "methods cope with irrelevant predictors. Fits that fail are counted.\n\n"
        "The models may differ in method, settings and predictors, but must share their records. All are refitted on "
        "the folds of the first, so a model's score here can differ from that of its own fit."
    )
    citation = "Drake & Richards (2017), Estimating environmental suitability"
    keywords = ("benchmark", "learning curve", "sample size", "noise", "rank")

    def definitions(self) -> list[Definition]:
        return [
            common.models("One or more .sdm files, fitted to the same records."),
            p.choice(
                "EXPERIMENT", "Experiment", "What to compare them by.", ("folds", "learning-curve", "noise-variables")
            ),
            *common.seed(),
            p.table_output(
                "OUTPUT_TABLE",
                "Comparison",
                "Held-out scores and failed fits, for each model and step of the experiment.",
            ),
            *report_outputs("The table with a chart."),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.evaluate.comparison import compare, load_labelled
        from ...qgis_sdm.evaluate.tables import comparison_rows
        from ...qgis_sdm.report.comparison import comparison_page

        comparison = compare(load_labelled(run["MODELS"]), run["EXPERIMENT"], run["SEED"], run.feedback)
        run.outputs.layer("OUTPUT_TABLE", f"Models compared: {run['EXPERIMENT']}", comparison_rows(comparison))
        write_report(run, lambda: comparison_page(comparison, run.feedback))
