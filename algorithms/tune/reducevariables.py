"""sdm:reducevariables"""

from __future__ import annotations

from typing import Any

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from . import shared


class ReduceVariables(Algorithm):
    key, title, section = "reducevariables", "Remove unimportant predictors", "tune"
    about = (
        "Removes predictors that matter little, for a simpler model that predicts as well.\n\n"
        "They go one at a time, the least important first, and the rest are ranked again after each. At least one "
        "always stays. Remove correlated predictors first, as those hide each other's importance."
    )
    citation = shared.CITATION
    keywords = ("reduce variables", "parsimony", "jackknife", "reducevar", "sdmtune")

    def definitions(self) -> list[Definition]:
        return [
            common.model(),
            p.number("IMPORTANCE_BELOW", "Importance limit (%)", "Only predictors at or below this may go.", 2, 0, 100),
            p.flag(
                "JACKKNIFE",
                "Keep the score",
                "Remove a predictor only if the validation score stays as good as the starting model's.",
                True,
            ),
            *shared.selection_definitions("The score to keep."),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.evaluate.tuning.unimportant import ImportanceSelection

        return shared.run_selection(run, ImportanceSelection, run["IMPORTANCE_BELOW"], run["JACKKNIFE"])
