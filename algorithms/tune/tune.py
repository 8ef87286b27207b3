"""sdm:tune"""

from __future__ import annotations

from functools import partial
from typing import Any

from ...qgis_sdm.evaluate.tuning.names import MOST_CANDIDATES, SEARCHES, TUNING_METRIC
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from . import shared


class Tune(Algorithm):
    key, title, section = "tune", "Tune a model's settings", "tune"
    about = (
        "Tries many settings of a model's method, and fits the model again with the best. By default the "
        "model keeps its settings unless a candidate is clearly better.\n\n"
        "Every candidate is scored on the model's own folds, or by AICc. One that cannot be fitted is marked, and the "
        "search goes on. The report can be watched in a browser while the search runs.\n\n"
        "The winner's validation score is optimistic, as the same records chose it. For an honest score, fit the model "
        "with a share of the records kept for a final test: those play no part in the search."
    )
    citation = shared.CITATION
    keywords = ("hyperparameter", "grid search", "genetic algorithm", "optimise", "sdmtune", "enmeval", "aicc")

    def definitions(self) -> list[Definition]:
        population = "How many combinations a random search tries, or a genetic search holds in each generation."
        generations = "Of a genetic search, after its random start."
        mutation = "That a child gets one value that neither parent has."
        share = partial(p.number, minimum=0, maximum=1)
        return [
            common.model(),
            p.choice(
                "SEARCH",
                "Search",
                "'grid' tries every combination, which for Maxent takes seconds. 'random' tries a few. 'genetic' "
                "breeds the best of a random few, and comes close to the grid's best with about 60 fits.",
                SEARCHES,
            ),
            shared.metric(
                "What the best candidate is chosen by. With 'likelihood' it must clearly beat the starting model; with "
                "the others, the best mean in the grid wins, as in SDMtune.",
                TUNING_METRIC,
            ),
            p.text(
                "GRID",
                "Settings to try",
                "The method's own parameters, each with a list or with start:stop:step (the stop included), such as "
                "'REGULARIZATION=0.5:5:0.5; FEATURES=l,lq,lqh'. Others keep the model's values. If empty, a sensible "
                f"grid for the method. One search tries at most {MOST_CANDIDATES:,} combinations.",
            ),
            *p.advanced(
                p.number("POPULATION", "Population", population, 20, 1, MOST_CANDIDATES, whole=True),
                p.number("GENERATIONS", "Generations", generations, 5, 0, 100, whole=True),
                share("KEEP_BEST", "Share kept as the best", "Of each generation, as parents of the next.", 0.4),
                share("KEEP_RANDOM", "Share kept by chance", "Of each generation, as further parents.", 0.2),
                share("MUTATION_CHANCE", "Chance of mutation", mutation, 0.4),
                p.flag(
                    "SDMTUNE_RANKING",
                    "Rank as SDMtune does",
                    "Put last every candidate whose validation score is not below its training score. With few records "
                    "that happens by chance, and discards good simple models.",
                ),
            ),
            *shared.outputs("A row for each candidate, the chosen one first, with its scores or why it failed."),
            p.number_result("CANDIDATES", "Candidates tried"),
            p.number_result("BEST_SCORE", "Best score (optimistic, if from validation)"),
            p.text_result("BEST_SETTINGS", "Best settings"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.evaluate.tuning.genetic import GeneticOptions
        from ...qgis_sdm.evaluate.tuning.grid import described
        from ...qgis_sdm.evaluate.tuning.search import Search, SearchOptions
        from ...qgis_sdm.report.tuning import search_page

        given = {"genetic": run.read(GeneticOptions), "overfitted_first": run["SDMTUNE_RANKING"]}
        options = run.read(SearchOptions, grid=run["GRID"] or "", parameters=run.recorded(), **given)
        search = Search(run.model(), options, run.feedback)
        results = shared.run_watched(run, search, lambda: search_page(search))
        best = search.listed[0]
        return results | {
            "CANDIDATES": len(search.tried),
            "BEST_SCORE": best.score.value,
            "BEST_SETTINGS": described(best.settings),
        }
