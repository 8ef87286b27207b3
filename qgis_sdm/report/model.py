"""A model's report: the document to hand to a reviewer."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..core.feedback import Feedback
from ..core.ledger import Ledger
from ..core.sources import RasterSource
from ..evaluate.preview.summary import MapPreview
from ..evaluate.report_data import ReportData, report_data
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


def model_page(
    model: Model,
    feedback: Feedback,
    preview: MapPreview | None = None,
    bias: tuple[RasterSource, ...] = (),
    show_records: bool = False,
    software: Mapping[str, str] | None = None,
) -> Page:
    """Build a model's report. `software` gives the version of any program that hosts us; see `report_data`."""
    if not model.can_be_scored:  # such as a fit to records alone, which must not fail for its report
        return _unscored_page(model.name, model.ledger.with_messages(feedback))
    data = report_data(model, feedback, preview, bias, show_records)
    script = Script(model.history)
    folders = Folders(source.path for source in script.files)
    methods = methods_blocks(data, software or {}, command_blocks(script, folders))
    return numbered_page(model, model_sections(data) | {"Methods": methods}, folders)


def model_sections(data: ReportData) -> dict[str, list[Block]]:
    """All but the methods, by title."""
    model = data.model
    return {
        "Verdict": verdict_blocks(data),
        "Map": _map(data),
        "Scores and range": _scores(data),
        "Responses and importance": [
            *([Caution(_NO_FINDING)] if data.verdict.grade == UNPROVEN else []),
            *curve_figures(model, data.curves, data.shows_records),
            *map(Caution, contradictions(data.curves)),
            importance_figure(data.importance, "permutation"),
        ],
        "History": history_blocks(model),
        "Records and predictors": _ledger(data),
    }


def numbered_page(model: Model, sections: Mapping[str, list[Block]], folders: Folders) -> Page:
    numbered = [
        Section(f"{number}. {title}", folders.in_blocks(blocks))
        for number, (title, blocks) in enumerate(sections.items(), 1)
    ]
    return Page(model.name, numbered, f"Species distribution model: {model.method.label}")


def _unscored_page(name: str, ledger: Ledger) -> Page:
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


def _map(data: ReportData) -> list[Block]:
    if data.maps is None:
        return ["There is no map: no rasters were given, and the model's rows have no coordinates."]
    figures = map_figures(data.maps, data.model.partition.scheme not in UNBLOCKED, data.model.has_surveys)
    return [*figures, *place_figures(data.maps.frame, data.place)]


def _scores(data: ReportData) -> list[Block]:
    evaluation, ranges = data.scores, data.ranges
    blocks: list[Block] = [
        *evidence_blocks(data.survey_gain),
        score_table(evaluation),
        roc_figure(evaluation),
        confusion_table(evaluation, evaluation.summaries[-1]),
    ]
    if not math.isnan(data.aicc):
        blocks.append(aicc_paragraph(data.model, data.aicc))
    if ranges is None:
        return [*blocks, "The range in km² needs rasters: make the report with PREDICTORS."]
    rows = [[RULE_NAMES[rule], data.thresholds[rule], area, area / ranges.total] for rule, area in ranges.above.items()]
    counted = f"estimated from {ranges.sampled:,} of its cells" if ranges.sampled else "every cell counted"
    caption = (
        f"The range under each threshold, in true km² ({counted}). This is suitable area, not occupied area, and the "
        "spread between the rules is part of its uncertainty."
    )
    header = ["Threshold rule", "Suitability", "Area (km²)", "Share of the map"]
    specs = dict(zip(header[1:], ("#.3g", ",.0f" if ranges.total >= 1000 else ".4g", ".1%"), strict=True))
    rows.append(["Whole map", None, ranges.total, 1.0])
    if projected := ranges.projected:
        header.append("Of it, beyond the area of the fit (km²)")
        for row, area in zip(rows, [*projected.above.values(), projected.total], strict=True):
            row.append(area)
        specs[header[4]] = specs[header[2]]
        caption += " The model was fitted on the part of the map that its points cover. The rest is a projection."
    return [*blocks, Table(header, rows, caption, specs)]


def _ledger(data: ReportData) -> list[Block]:
    ledger, model = data.ledger, data.model
    shares = {model.names[j]: data.importance.mean[j] / 100 for j in model.estimator.domain.columns}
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
