"""sdm:correlation"""

from __future__ import annotations

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.reports import report_outputs, write_report
from ..framework.run import Run


class Correlation(Algorithm):
    key, title, section = "correlation", "Correlation of predictors", "prepare"
    about = (
        "Shows which predictors repeat one another, by their correlations and variance inflation factors (VIF).\n\n"
        "They are measured in a random sample of the cells that have every predictor. Categorical and constant "
        "predictors are left out. To have a model choose among correlated predictors, use Select variables."
    )
    keywords = ("collinearity", "vif", "spearman", "pearson")

    def definitions(self) -> list[Definition]:
        limit = "Pairs that are more strongly correlated than this, with either sign, are marked."
        method = "Which correlation the limit applies to. Spearman's also finds curved relations. The table has both."
        table = "A row for each pair, the most correlated first, with the VIF of both its predictors."
        return [
            *common.predictors(),
            common.study_area("Use only the cells inside these polygons: correlations differ from region to region."),
            p.number("CORRELATION", "Correlation limit", limit, 0.7, 0, 1),
            p.choice("CORRELATION_METHOD", "Correlation method", method, ("spearman", "pearson")),
            *p.advanced(common.background_size()),
            *common.seed(),
            p.table_output("OUTPUT_TABLE", "Correlations", table),
            *report_outputs("A chart of all pairs, and each predictor's VIF."),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.prepare.correlation import collinearity
        from ...qgis_sdm.report.correlation import correlation_page

        size, method, limit = run["BACKGROUND_SIZE"], run["CORRELATION_METHOD"], run["CORRELATION"]
        found = collinearity(run.predictors(), run.region("STUDY_AREA"), size, method, limit, run["SEED"], run.feedback)
        run.outputs.layer("OUTPUT_TABLE", "Correlations", found.pairs())
        write_report(run, lambda: correlation_page(found))
