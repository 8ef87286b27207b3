"""A model's report: the document to hand to a reviewer."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..core.ledger import Ledger
from ..evaluate.report_data import ReportData
from ..model.model import Model
from ..model.surveyed import SURVEYS
from ..model.verdict import UNPROVEN
from .commands import Script, command_blocks
from .history import history_blocks
from .maps import map_figures
from .page import Block, Bullets, Caution, Heading, Page, Section, Table
from .paths import Folders
from .predictors import contradictions, curve_figures, importance_figure
from .protocol import methods_blocks
from .scores import RULE_NAMES, aicc_paragraph, confusion_table, roc_figure, score_table
from .surveys import evidence_blocks, place_figures
from .verdict import UNBLOCKED, verdict_blocks

_NO_FINDING = "The model is unproven, so these figures describe the model only. They are no evidence about the species."


def model_page(review: ReportData, software: Mapping[str, str]) -> Page:
    """`software` is the version of each program that made the report."""
    model = review.model
    script = Script(model.history)
    folders = Folders(source.path for source in script.files)
    methods = methods_blocks(review, software, command_blocks(script, folders))
    return numbered_page(model, model_sections(review) | {"Methods": methods}, folders)


def model_sections(review: ReportData) -> dict[str, list[Block]]:
    """All but the methods, by title."""
    model = review.model
    return {
        "Verdict": verdict_blocks(review),
        "Map": _map(review),
        "Scores and range": _scores(review),
        "Responses and importance": [
            *([Caution(_NO_FINDING)] if review.verdict.grade == UNPROVEN else []),
            *curve_figures(model, review.curves, review.shows_records),
            *map(Caution, contradictions(review.curves)),
            importance_figure(review.importance, "permutation"),
        ],
        "History": history_blocks(model),
        "Records and predictors": _ledger(review),
    }


def numbered_page(model: Model, sections: Mapping[str, list[Block]], folders: Folders) -> Page:
    numbered = [
        Section(f"{number}. {title}", folders.in_blocks(blocks))
        for number, (title, blocks) in enumerate(sections.items(), 1)
    ]
    return Page(model.name, numbered, f"Species distribution model: {model.method.label}")


def unscored_page(name: str, ledger: Ledger) -> Page:
    """All that can be said of a fit that had no background, or of surveys that all had the same result."""
    verdict: list[Block] = [
        "Scores, a map and response curves need surveys that both found and missed the species."
        if any(count.role == SURVEYS for count in ledger.records)
        else "For scores, a map and response curves, fit the model with PREDICTORS or a BACKGROUND."
    ]
    verdict += map(Caution, ledger.warnings)
    entries = Bullets([*ledger.lines(), *ledger.notes])
    shortened = Folders([]).in_blocks
    return Page(name, [Section("Verdict", shortened(verdict)), Section("Records and predictors", shortened([entries]))])


def _map(review: ReportData) -> list[Block]:
    if review.maps is None:
        return ["There is no map: no rasters were given, and the model's rows have no coordinates."]
    figures = map_figures(review.maps, review.model.partition.scheme not in UNBLOCKED, review.model.has_surveys)
    return [*figures, *place_figures(review.maps.frame, review.place)]


def _scores(review: ReportData) -> list[Block]:
    evaluation, ranges = review.evaluation, review.ranges
    blocks: list[Block] = [
        *evidence_blocks(review.evidence),
        score_table(evaluation),
        roc_figure(evaluation),
        confusion_table(evaluation, evaluation.summaries[-1]),
    ]
    if not math.isnan(review.aicc):
        blocks.append(aicc_paragraph(review.model, review.aicc))
    if ranges is None:
        return [*blocks, "The range in km² needs rasters: make the report with PREDICTORS."]
    projected, ranges = ranges.projected, ranges.whole
    rows = [
        [RULE_NAMES[rule], review.thresholds[rule], area, area / ranges.total] for rule, area in ranges.above.items()
    ]
    counted = f"estimated from {ranges.sampled:,} of its cells" if ranges.sampled else "every cell counted"
    caption = (
        f"The range under each threshold, in true km² ({counted}). This is suitable area, not occupied area, and the "
        "spread between the rules is part of its uncertainty."
    )
    header = ["Threshold rule", "Suitability", "Area (km²)", "Share of the map"]
    specs = dict(zip(header[1:], ("#.3g", ",.0f" if ranges.total >= 1000 else ".4g", ".1%"), strict=True))
    rows.append(["Whole map", None, ranges.total, 1.0])
    if projected:
        header.append("Of it, beyond the area of the fit (km²)")
        for row, area in zip(rows, [*projected.above.values(), projected.total], strict=True):
            row.append(area)
        specs[header[4]] = specs[header[2]]
        caption += " The model was fitted on the part of the map that its points cover. The rest is a projection."
    return [*blocks, Table(header, rows, caption, specs)]


def _ledger(review: ReportData) -> list[Block]:
    ledger, model = review.ledger, review.model
    shares = {model.names[j]: review.importance.mean[j] / 100 for j in model.estimator.domain.columns}
    records = [
        [
            count.role.capitalize(),
            count.source,
            count.read,
            "; ".join(f"{number:,} {reason}" for reason, number in count.dropped.items()) or "none",
            count.used,
        ]
        for count in ledger.records
    ]
    predictors = [
        [e.name, e.source, e.values, shares.get(e.name, "dropped"), "; ".join(e.changes) or "none"]
        for e in ledger.predictors
    ]
    blocks: list[Block] = [
        Table(["Points", "Source", "Read", "Dropped", "Used"], records, "Every point that was read."),
        Table(
            ["Predictor", "Source", "Values", "Importance", "Changes"],
            predictors,
            "Every predictor that was given.",
            {"Importance": ".1%"},
        ),
    ]
    if offsets := [
        [entry.role.capitalize(), entry.source, "; ".join(entry.changes) or "none"] for entry in ledger.offsets
    ]:
        caption = "Offsets. All enter the fit; a bias is left out of predictions, and the others are part of them."
        blocks.append(Table(["Offset", "Source", "Notes"], offsets, caption))
    if ledger.notes:
        blocks += [Heading("What was assumed or changed"), Bullets(ledger.notes)]
    return blocks
