"""sdm:selectvariables"""

from __future__ import annotations

from typing import Any

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from . import shared


class SelectVariables(Algorithm):
    key, title, section = "selectvariables", "Remove correlated predictors", "tune"
    about = (
        "Removes predictors until no two are strongly correlated, keeping those that the model needs most.\n\n"
        "It takes the most important predictor that is correlated with others, fits the model without each member of "
        "that group in turn, and removes the one that is missed least. Then it ranks the predictors again and repeats. "
        "Correlations are taken over the background; categorical predictors always stay.\n\n"
        "The automatic ensemble compares predictors with its Maxent part. Other methods than Maxent try only the two "
        "least important members of a group, because their fits are slow."
    )
    citation = shared.CITATION
    keywords = ("select variables", "collinearity", "varsel", "sdmtune")

    def definitions(self) -> list[Definition]:
        return [
            common.model(),
            p.number(
                "CORRELATION", "Correlation limit", "No pair will be left at or above this, of either sign.", 0.7, 0, 1
            ),
            p.choice(
                "CORRELATION_METHOD",
                "Correlation",
                "'spearman' finds any steadily rising or falling relation, and 'pearson' straight-line ones.",
                ("spearman", "pearson"),
            ),
            *shared.selection_definitions("What shows, on the training records, which predictor is missed least."),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.evaluate.tuning.correlated import CorrelationSelection

        return shared.run_selection(run, CorrelationSelection, run["CORRELATION"], run["CORRELATION_METHOD"])
