"""What the search and the two selections have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...qgis_sdm.evaluate.tuning.names import METRIC_LABELS
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Definition
from ..framework.reports import report_outputs, report_wanted, write_figures
from ..framework.run import Run
from ..framework.scores import score_definitions, score_results

if TYPE_CHECKING:
    from ...qgis_sdm.evaluate.tuning.search import Search
    from ...qgis_sdm.evaluate.tuning.selection import Selection
    from ...qgis_sdm.report.page import Page

CITATION = "Vignali et al. (2020) Ecology and Evolution 10: 11488–11506"


def metric(use: str, default: str = "auc") -> Definition:
    help = (
        f"{use} 'likelihood': how likely the map makes the records, which judges its values as well as their order; "
        "'auc': how well records are ranked above other sites; 'tss': sensitivity + specificity − 1; 'boyce': how "
        "steadily records grow denser as suitability rises; 'omission': the share of held-out records below the "
        "training records' tenth percentile; 'aicc': for Maxent, the fit to all records against the number of "
        "parameters, which needs no folds."
    )
    return p.choice("METRIC", "Metric", help, tuple(METRIC_LABELS), default)


def outputs(rows: str) -> list[Definition]:
    return [
        *common.seed(),
        common.model_output(),
        p.table_output("OUTPUT_TABLE", "Table", rows, on=False),
        *report_outputs("Charts that are kept up to date during the run; the log says where to watch them."),
        *score_definitions(),
    ]


def selection_definitions(metric_use: str) -> list[Definition]:
    ranking = p.choice(
        "IMPORTANCE_METHOD",
        "Measure of importance",
        "'permutation': the training AUC that is lost when a predictor is shuffled. 'contribution': for Maxent, the "
        "predictor's share of the gain.",
        ("permutation", "contribution"),
    )
    return [
        metric(metric_use),
        p.text("KEEP", "Predictors to keep", "The names, separated by commas, of predictors that must stay."),
        *p.advanced(ranking),
        *outputs("A row for each fit that was tried, with its scores and whether the predictor went."),
        p.text_result("VARIABLES", "Predictors kept"),
    ]


def run_selection(run: Run, kind: Callable[..., Selection], *own: Any) -> dict[str, Any]:
    """Run a selection of this kind, with its `own` arguments, and write its outputs."""
    from ...qgis_sdm.evaluate.tuning.selection import SelectionOptions
    from ...qgis_sdm.report.tuning import selection_page

    options = SelectionOptions(run["METRIC"], run.names("KEEP"), run["IMPORTANCE_METHOD"], run["SEED"], run.recorded())
    selection = kind(run.model(), options, *own, run.feedback)
    results = run_watched(run, selection, lambda: selection_page(selection))
    return results | {"VARIABLES": ",".join(selection.current.names)}


def run_watched(run: Run, work: Search | Selection, page: Callable[[], Page]) -> dict[str, Any]:
    """Run with a live page, and write the outputs. The page is finished last, so that a failure leaves none."""
    from ...qgis_sdm.report.live import LivePage

    outputs = run.outputs
    with LivePage(outputs.final("OUTPUT_REPORT"), run.feedback) as live:
        model = work.run(lambda: live.update(page))
        results = score_results(model, run.feedback)
        outputs.model(model)
        if outputs.wanted("OUTPUT_TABLE"):
            import pandas as pd

            step = model.history[-1]
            outputs.layer("OUTPUT_TABLE", f"{model.name}: {step.algorithm}", pd.DataFrame(step.table))
        if report_wanted(run):
            run.feedback.check()
            live.finish(lambda path: write_figures(run, page(), path))
    return results
