"""The page of a screening for outliers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.wording import listed, show
from .axes import Axis
from .charts import Chart, Figure
from .colours import BLACK, BLUE, GREY, RED
from .marks import Mark, Points, Rule, ellipse
from .page import Block, Bullets, Caution, Facts, Page, Section, Table

if TYPE_CHECKING:
    from ..prepare.outliers import Screening

MOST_PAIRS, MOST_LISTED = 6, 100


def outliers_page(screening: Screening, feedback: Feedback) -> Page:
    judged, flagged = len(screening.rows), int(screening.flagged.sum())
    facts = [
        (show(judged), "records judged"),
        (show(flagged), "outliers"),
        (show((1 - screening.level) * judged, ",.1f"), "expected by chance"),
    ]
    summary = (
        f"An outlier lies farther from the centre of the records, in {listed(screening.names)}, than "
        f"{100 * screening.level:g}% of sound records would. It may be a wrong location or identification, or a true "
        "record from the edge of the niche: check it before you discard it."
    )
    sections = [
        Section("Summary", [Facts(facts), summary, *map(Caution, feedback.warnings)]),
        Section("Records and ellipses", _figures(screening)),
        *([Section("Outliers", [_table(screening)])] if flagged else []),
        Section("How they were found", [Bullets(feedback.notes)]),
    ]
    return Page("Environmental outliers", sections, subtitle=screening.points.name)


def _figures(screening: Screening) -> list[Block]:
    found, names, values = screening.found, screening.names, screening.values
    limit, (mean, covariance) = found.limit(screening.level), screening.plain_moments
    charts = []
    for pair in screening.revealing_pairs(MOST_PAIRS):
        axes, block = list(pair), np.ix_(pair, pair)
        marks = [
            *_records(screening, *values.T[axes]),
            ellipse(found.centre[axes], found.covariance[block], limit, label="Limit", colour=BLACK),
            ellipse(
                mean[axes], covariance[block], limit, label="Limit if all records counted", colour=GREY, dashed=True
            ),
        ]
        charts.append(Chart(marks, Axis(names[pair[0]]), Axis(names[pair[1]])))
    caption = "The records, and the ellipse that bounds the sound ones."
    if len(names) > 2:
        caption = (
            "The records, in the pairs of predictors that show the outliers best. Each ellipse is the outline of one "
            "ellipsoid in all the predictors, so a record inside every ellipse can still be an outlier."
        )
    along, label = (values[:, 0], names[0]) if len(names) == 1 else (screening.rows + 1, "Row")
    marks = [*_records(screening, along, np.sqrt(screening.squared_distances)), Rule(y=limit**0.5, label="Limit")]
    distances = Chart(marks, Axis(label), Axis("Mahalanobis distance", 0))
    return [
        *([Figure(charts, caption, columns=min(len(charts), 2))] if charts else []),
        Figure([distances], "Each record's distance from the centre: the square root of its D²."),
    ]


def _records(screening: Screening, x: Array, y: Array) -> list[Mark]:
    groups = (~screening.flagged, "Kept", BLUE, True), (screening.flagged, "Outlier", RED, False)
    return [
        Points(
            x[of],
            y[of],
            tips=list(map(screening.points.where, screening.rows[of])),
            hollow=hollow,
            label=label,
            colour=colour,
        )
        for of, label, colour, hollow in groups
        if of.any()
    ]


def _table(screening: Screening) -> Table:
    flagged, points = np.flatnonzero(screening.flagged), screening.points
    worst = flagged[np.argsort(-screening.squared_distances[flagged], kind="stable")][:MOST_LISTED]
    rows = []
    for record, deviations in zip(worst, screening.deviations()[worst], strict=True):
        row, j = screening.rows[record], int(np.abs(deviations).argmax())
        oddest = (
            f"{screening.names[j]} = {show(screening.values[record, j])}, too {'high' if deviations[j] > 0 else 'low'}"
        )
        verdict = screening.squared_distances[record], screening.probabilities[record]
        rows.append([points.where(row), points.x[row], points.y[row], *verdict, oddest])
    caption = (
        f"The {len(worst)} farthest outliers." if len(worst) < len(flagged) else "The outliers, the farthest first."
    )
    return Table(
        ["Record", "x", "y", "D²", "Probability", "Oddest value"],
        rows,
        f"{caption} The oddest value is the one that fits the record's other values least.",
        specs={"x": ".8g", "y": ".8g", "D²": ",.1f", "Probability": ".4f"},
    )
