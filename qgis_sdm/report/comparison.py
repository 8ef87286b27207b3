"""The page that compares models."""

from __future__ import annotations

import numpy as np

from ..core.feedback import Feedback
from ..core.wording import listed
from ..evaluation.comparison import Comparison
from .axes import Axis
from .charts import Chart, Figure
from .colours import BLUE, GREY
from .marks import Band, Line, Mark, Points
from .page import Block, Bullets, Caution, Page, Section, Table

_EXPERIMENTS = {
    "learning-curve": (
        "Learning curves",
        "Training records",
        "Each fold's fit was repeated with random subsets of its records. A curve that still rises at its end means "
        "that more records would help.",
    ),
    "noise-variables": (
        "Robustness to noise variables",
        "Noise variables",
        "Each fold's fit was repeated with columns of random numbers as predictors. A robust method loses little.",
    ),
}


def comparison_page(comparison: Comparison, feedback: Feedback) -> Page:
    blocks: list[Block] = list(map(Caution, feedback.warnings))
    plain = comparison.experiment == "folds"
    blocks += _folds(comparison) if plain else _experiment(comparison)
    if feedback.notes:
        blocks.append(Bullets(feedback.notes))
    title = "Models on the same folds" if plain else _EXPERIMENTS[comparison.experiment][0]
    names = listed(dict.fromkeys(model.name for model in comparison.models.values()))
    return Page(title, [Section("", blocks)], f"{names}: held-out scores over {len(comparison.folds):,} folds")


def _labels(comparison: Comparison) -> list[str]:
    return [label + (" (optimistic)" if model.optimistic else "") for label, model in comparison.models.items()]


def _folds(comparison: Comparison) -> list[Block]:
    labels, models = _labels(comparison), list(comparison.models.values())
    (auc, sd), (tss, _), (boyce, _) = (comparison.summary(metric) for metric in ("auc", "tss", "boyce"))
    columns = auc[:, 0], sd[:, 0], *comparison.behind_best(), tss[:, 0], boyce[:, 0], comparison.failed.sum(axis=(1, 2))
    order = np.argsort(-auc[:, 0], kind="stable")
    header = ["Model", "Method", "AUC", "sd", "Behind the best", "Standard error", "TSS", "Boyce", "Failed fits"]
    table = Table(
        header,
        [[labels[i], models[i].method.label, *(column[i] for column in columns)] for i in order],
        "Means over the folds. The difference from the best AUC is paired by fold; one within about two standard "
        "errors may be chance, and as folds share training records the true error is larger still.",
        dict.fromkeys(header[2:-1], ".3f"),
    )
    by_fold, rows = comparison.scores[order, 0, :, 0], np.arange(len(order))
    tips = [
        f"Fold {fold}: {value:.3f}" for values in by_fold for fold, value in zip(comparison.folds, values, strict=True)
    ]
    marks = [
        Points(by_fold.ravel(), rows.repeat(by_fold.shape[1]), tips, hollow=True, label="Single folds", colour=GREY),
        Points(auc[order, 0], rows, radius=5, label="Mean", colour=BLUE),
    ]
    chart = Chart(marks, Axis("Held-out AUC"), Axis(categories=[labels[i] for i in order]), height=28 * len(order))
    return [table, Figure([chart], "The AUC of each model in each fold.")]


def _experiment(comparison: Comparison) -> list[Block]:
    _, level_name, explanation = _EXPERIMENTS[comparison.experiment]
    labels, levels, (mean, sd) = _labels(comparison), comparison.levels, comparison.summary("auc")
    failed, error = comparison.failed.sum(axis=2), sd / np.sqrt(np.maximum((~comparison.failed).sum(axis=2), 1))
    marks: list[Mark] = [
        Band(levels, mean[i] - error[i], mean[i] + error[i], label=label) for i, label in enumerate(labels)
    ]
    marks += [Line(levels, mean[i], dots=True, label=label) for i, label in enumerate(labels)]
    x = Axis(level_name, log=comparison.experiment == "learning-curve", whole=True)
    figure = Figure(
        [Chart(marks, x, Axis("Held-out AUC"))], f"{explanation} Shading is one standard error over the folds."
    )
    rows = [[level, *(_cell(mean[i, k], failed[i, k]) for i in range(len(labels)))] for k, level in enumerate(levels)]
    caption = "Mean held-out AUC of the fits that succeeded. Where some failed, the mean flatters the method."
    return [figure, Table([level_name, *labels], rows, caption, dict.fromkeys(labels, ".3f"))]


def _cell(auc: float, failed: int) -> float | str:
    if not failed:
        return auc
    return f"{failed} failed" if np.isnan(auc) else f"({failed} failed) {auc:.3f}"
