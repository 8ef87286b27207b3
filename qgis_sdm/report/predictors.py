"""Response curves and importance, for their own pages and the model's report."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.wording import show
from ..evaluation.curves import Curve
from ..evaluation.importance import Importance, Jackknife
from ..model.model import Model
from .axes import Axis
from .charts import Chart, Figure
from .colours import BLACK, BLUE, GREY, RED, SKY
from .marks import Band, Bars, Line, Mark, Rug, Rule
from .page import Block

MARGINAL, ALONE = "In the model", "Alone"
MOST_CLASSES = 30
IMPORTANCE_CAPTIONS = {
    "permutation": "Permutation importance: each predictor's share of the training AUC that is lost when it is "
    "shuffled. Correlated predictors can stand in for each other, so a low share does not show that one is irrelevant.",
    "contribution": "Contribution: each predictor's share of the gain along the regularisation path. It differs from "
    "Java Maxent's percent contribution, which depends on the steps of its optimiser.",
}


def curve_figures(model: Model, curves: Sequence[Curve], each_record: bool = True) -> list[Block]:
    blocks: list[Block] = []
    caption = (
        f"Response curves. '{MARGINAL}' varies one predictor and holds the others at the records' mean or commonest "
        f"class; '{ALONE}' is a model of that predictor only. Shading and whiskers span the folds' fits."
    )
    if model.priors:
        caption += " The model has a prior, so the curves show how the data depart from it, not the niche itself."
    if any(np.isnan(curve.alone.suitability).all() for curve in curves):
        caption += f" Where '{ALONE}' is missing, the method cannot be fitted to that predictor by itself."
    if lines := [_line_chart(curve, each_record) for curve in curves if not curve.variable.categorical]:
        blocks.append(Figure(lines, caption, columns=2 if len(lines) in (1, 2, 4) else 3))
        caption = "Responses to categorical predictors, made in the same way."
    if bars := [_class_chart(curve) for curve in curves if curve.variable.categorical]:
        blocks.append(Figure(bars, caption + " In brackets: the records in each class."))
    return blocks


def contradictions(curves: Sequence[Curve]) -> list[str]:
    return [_contradiction(curve) for curve in curves if curve.contradictory]


def _contradiction(curve: Curve) -> str:
    cause = "it depends on the other predictors"
    if curve.closest:
        cause = f"it is correlated with '{curve.closest[0]}' (Spearman's ρ = {show(curve.closest[1], '.2f')})"
    return (
        f"The response to '{curve.variable.name}' in the model runs against its response alone; {cause}. Do not read "
        "that curve as the species' preference."
    )


def _line_chart(curve: Curve, each_record: bool) -> Chart:
    marks: list[Mark] = []
    for response, label, colour in ((curve.marginal, MARGINAL, BLUE), (curve.alone, ALONE, RED)):
        marks.append(Band(curve.values, response.low, response.high, colour=colour))
        marks.append(Line(curve.values, response.suitability, dashed=label == ALONE, label=label, colour=colour))
    records, label = (curve.at_records, "Records") if each_record else (_pooled(curve.at_records), "Records, in threes")
    marks.append(Rug(records, top=True, label=f"{label} (top)", colour=BLACK))
    marks.append(
        Rug(np.quantile(curve.at_others, np.linspace(0, 1, 51)), label="Background or absences (bottom)", colour=GREY)
    )
    flag = "contradictory" if curve.contradictory else ""
    return Chart(marks, Axis(), Axis("Suitability", -0.07, 1.07), curve.variable.name, flag)


def _pooled(values: Array) -> list[float]:
    """Means of neighbours: few cells match one record's tick on every predictor, so those ticks would find it."""
    return [group.mean() for group in np.array_split(np.sort(values), max(1, len(values) // 3))]


def _class_chart(curve: Curve) -> Chart:
    counts = np.bincount(curve.at_records.astype(int), minlength=int(curve.values.max()) + 1)[curve.values.astype(int)]
    shown, labels = np.argsort(-counts, kind="stable")[:MOST_CLASSES], curve.labels
    marks = [
        Bars(each.suitability[shown], each.low[shown], each.high[shown], (slot, 2), label=label, colour=colour)
        for slot, (each, label, colour) in enumerate(((curve.marginal, MARGINAL, BLUE), (curve.alone, ALONE, RED)))
    ]
    title = curve.variable.name + (f": {len(shown)} of {len(labels):,} classes" if len(shown) < len(labels) else "")
    x = Axis(categories=[f"{labels[i]} ({counts[i]:,})" for i in shown])
    return Chart(marks, x, Axis("Suitability", 0, 1), title, "contradictory" if curve.contradictory else "", height=130)


def importance_figure(importance: Importance, kind: str) -> Figure:
    order, caption = importance.order, IMPORTANCE_CAPTIONS[kind]
    low = high = None
    if len(importance.by_fit) > 1:
        low, high = importance.by_fit.min(axis=0)[order], importance.by_fit.max(axis=0)[order]
        caption += f" Bars are the mean of {len(importance.by_fit)} folds' fits, and whiskers their range."
    names = Axis(categories=[f"{importance.names[j]} ({importance.mean[j]:.1f}%)" for j in order])
    return Figure([Chart([Bars(importance.mean[order], low, high)], Axis("Importance (%)", 0), names)], caption)


def jackknife_figure(jackknife: Jackknife, validation: str) -> Figure:
    metric, charts = "Boyce index" if jackknife.metric == "boyce" else jackknife.metric.upper(), []
    without, alone = np.array(jackknife.without), np.array(jackknife.alone)
    order = np.argsort(-alone[:, 0], kind="stable")
    least = float(np.fmin.reduce(np.r_[without.ravel(), alone.ravel(), 0.5 if jackknife.metric == "auc" else 0]))
    for i, title in enumerate(("Training", validation.capitalize())):
        if not np.isnan(jackknife.complete[i]):
            marks = [
                Bars(without[order, i], slot=(0, 2), label="Without the predictor", colour=SKY),
                Bars(alone[order, i], slot=(1, 2), label="With it alone", colour=BLUE),
                Rule(jackknife.complete[i], label="With all predictors", colour=RED),
            ]
            names = Axis(categories=[jackknife.names[j] for j in order])
            charts.append(Chart(marks, Axis(metric, np.floor(least * 10 - 0.01) / 10, 1), names, title))
    caption = (
        "Jackknife. A predictor that scores well alone carries much information; one whose removal lowers the score "
        "carries information that the others lack."
    )
    return Figure(charts, caption, columns=max(len(charts), 1))
