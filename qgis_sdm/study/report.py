"""The report of a whole study: a model's report, with what came before the fit and after it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.history import Source, values_of
from ..core.wording import listed, show
from ..evaluate.preview.maps import in_squares
from ..evaluate.sureness import CANNOT_TELL, area_span, km2
from ..geo.crs import transform
from ..model.intervals import tells_area
from ..model.thresholds import DEFAULT_RULE
from ..prepare.background import GROUP
from ..rasters.areas import km2_text
from ..report.charts import BLACK, BLUE, RED, points
from ..report.commands import MAP_FILE, MODEL_FILE, Script, command_blocks
from ..report.figures import Figure
from ..report.maps import class_map, value_map
from ..report.model import model_sections, numbered_page
from ..report.page import Block, Caution, Facts, Heading, Page, Table
from ..report.paths import Folders
from ..report.protocol import methods_blocks
from ..report.redlist import assessment_blocks
from ..report.scenarios import change_facts, method_table
from ..report.scores import RULE_NAMES
from ..report.verdict import verdict_blocks
from . import plan as files
from .run import StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INPUTS = {
    "OCCURRENCES": "Records",
    "TARGET_GROUP": "Target group",
    "PREDICTORS": "Predictors",
    "EXPERT_MAP": "Expert map",
    "SURVEYS": "Surveys",
    "SCENARIOS": "Scenarios",
    "SCENARIO_FOLDER": "Scenarios",
    "PROTECTED_AREAS": "Protected areas",
}
_MOST_NAMED = 4  # files of one input
_TO_ADD = (
    "The text follows the ODMAP protocol (Zurell et al. 2020) as far as the program can. You must add the aim of the "
    "study, and the source and dates of any data that you supplied."
)


def study_page(
    findings: StudyResult, given: Mapping[str, object], software: Mapping[str, str], scenarios: Page | None
) -> Page:
    """`given` is the run's own parameters, and `scenarios` the report of its outlook."""
    review, script = findings.review, _script(findings)
    folders, of_model = Folders(source.path for source in script.files), model_sections(review)
    sections: dict[str, list[Block]] = {
        "Answer": _answer(findings),
        "Verdict": verdict_blocks(review, with_area=False),
        "Map": [*of_model["Map"], *_uncertainty_figure(findings)],
        "What was done": [_steps(findings), *_points_figure(findings)],
        **{title: of_model[title] for title in ("Scores and range", "Responses and importance")},
    }
    if scenarios:
        sections["Other climates"] = [
            block for part in scenarios.sections[1:] for block in (Heading(part.title), *part.blocks)
        ]
    if findings.assessment:
        basis = "These are all the valid records, also those that the model left out as outliers or for lack of values."
        blocks_of = assessment_blocks(findings.assessment, review.shows_records)
        sections["Protection" if findings.work.plan.protected_areas else "Extent and occupancy"] = [*blocks_of, basis]
    commands = command_blocks(script, folders)
    if findings.work.credits:
        commands.insert(1, f"What was downloaded is in the study's folder '{files.DOWNLOADS}'.")
    sections["Records and predictors"] = [
        f"The fit read only the records that the earlier steps had kept, which are in {files.RECORDS}.",
        *of_model["Records and predictors"],
    ]
    sections["Data credits"] = _credits(findings, given)
    sections["Methods"] = methods_blocks(review, software, commands, _further_methods(findings), _TO_ADD)
    return numbered_page(review.model, sections, folders)


def _answer(findings: StudyResult) -> list[Block]:
    """The figures that a reader will quote, each with its interval."""
    area, outlook, verdict = findings.area, findings.outlook, findings.review.verdict
    but = ", but effort was not ruled out" if verdict.effort else " on the model"
    if not area.known:
        facts = [(f"{km2(area.value)} km²", "range today, with no interval")]
    elif tells_area(area):
        facts = [(area_span(area).removesuffix(" km²"), "km² of range today (90% interval)")]
    else:
        facts = [(CANNOT_TELL.capitalize(), f"range today: it may be {area_span(area)}")]
    facts += [*(change_facts(outlook) if outlook else []), (verdict.grade.capitalize(), f"the verdict{but}")]
    methods = method_table(outlook, findings.areas_by_method, area.value)
    return [Facts(facts), " ".join(findings.sentences()), *methods]


def _script(findings: StudyResult) -> Script:
    script, mapped = Script(findings.review.model.history), f"repeated_{files.RANGE}"
    for name, step in findings.later_steps.items():
        inputs, output = {
            "predict": ({"MODEL": MODEL_FILE}, "OUTPUT_UNCERTAINTY"),
            "threshold": ({"MODEL": MODEL_FILE, "INPUT": MAP_FILE}, "OUTPUT"),
            "scenarios": ({"MODEL": MODEL_FILE}, "OUTPUT_FOLDER"),
            "assess": ({"RANGE": mapped}, "OUTPUT_REPORT"),
        }[step.algorithm]
        script.then(replace(step, parameters=inputs | step.parameters), {output: f"repeated_{name}"})
    return script


def _steps(findings: StudyResult) -> Table:
    model, work = findings.review.model, findings.work
    count = next(count for count in model.ledger.records if count.role == "occurrences")
    dropped = "; ".join(f"{reason}: {number:,}" for reason, number in count.dropped.items())
    used = len(model.estimator.domain.columns)
    done = work.done | {
        "Predictors": f"{used} of {len(model.names)} were used. None was dropped for being correlated with another.",
        "Fit": f"{model.history[0].summary} It used {count.used:,} records" + f" (left out, {dropped})" * bool(dropped),
    }
    done["Fit"] += "."
    if work.plan.surveys:
        done["Surveys"] = model.history[-1].summary
    done["Range"] = f"The cells of {findings.threshold:.2g} or more: {km2_text(findings.area.value)}."
    done["Uncertainty"] = (
        f"{files.UNCERTAINTY} is the standard error of the map. It does not cover bias in the records."
    )
    return Table(["Step", "Outcome"], list(done.items()), "Every step, in order.")


def _uncertainty_figure(findings: StudyResult) -> list[Figure]:
    if (maps := findings.review.maps) is None or (errors := findings.uncertainty) is None:
        return []

    def draw(ax: Axes) -> None:
        value_map(ax, maps.frame, errors, "", "Standard error", (0, np.nanmax(errors, initial=0.01)), "magma_r")

    caption = "The standard error of the map: how much it could differ with other records of the same kind."
    return [Figure("uncertainty", caption, [draw], height=3.4)]


def _points_figure(findings: StudyResult) -> list[Figure]:
    maps, layers = findings.review.maps, findings.work.layers
    shown: dict[str, tuple[files.Layer, object, str, float]] = {}
    if background := layers.get(files.BACKGROUND):
        shown["Target group"] = background, (background.table.iloc[:, 0] == GROUP).to_numpy(), BLUE, 2.2
    if findings.review.shows_records:
        shown["Kept records"] = layers[files.RECORDS], slice(None), BLACK, 3.5
        shown["Left out"] = layers[files.LEFT_OUT], slice(None), RED, 5
    if maps is None or not shown:
        return []

    def draw(ax: Axes) -> None:
        grid, land = maps.frame.grid, np.isfinite(maps.suitability)
        if not findings.review.shows_records:  # a target group holds the species' own records too
            ((layer, rows, *_),) = shown.values()
            counts = in_squares(grid, land, transform(np.asarray(layer.places)[rows], layer.crs, grid.crs))  # type: ignore[call-overload]
            value_map(
                ax, maps.frame, counts, "", "Target group's sites in each square", (0, np.nanmax(counts)), "cividis"
            )
            return
        for label, (layer, rows, colour, size) in shown.items():
            x, y = transform(np.asarray(layer.places)[rows], layer.crs, grid.crs).T  # type: ignore[call-overload]
            points(ax, grid.left + (x - grid.left) % 360 if grid.geographic else x, y, label, colour, size=size)
        class_map(ax, maps.frame, [(land, "Study area", "#e3e3e3")])

    return [Figure("searched", "Where people looked, as far as the data show.", [draw], height=3.4)]


def _credits(findings: StudyResult, given: Mapping[str, object]) -> list[Block]:
    credits, rows = findings.work.credits, []
    for name, title in _INPUTS.items():
        if credit := credits.get(name):
            rows.append([title, credit.source, credit.licence, credit.citation])
        elif names := [each.name for each in values_of(given.get(name)) if isinstance(each, Source)]:
            more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
            rows.append([title, listed(names[:_MOST_NAMED] + more), "not known", "Supplied by you: add its source."])
    blocks: list[Block] = [Table(["Input", "Source", "Licence", "Cite"], rows, "Where the data came from.")]
    if "OCCURRENCES" in credits:
        blocks.append(Caution(f"Before you publish, get a DOI for the records with {files.DOWNLOADS}/datasets.csv."))
    return blocks


def _further_methods(findings: StudyResult) -> list[str]:
    """The sentences that a model alone cannot give."""
    sentences = [
        f"The range, {km2_text(findings.area.value)}, is the cells of {findings.threshold:.2g} or more (threshold: "
        f"{RULE_NAMES[DEFAULT_RULE].lower()}). Uncertainty was mapped as the standard error of the map."
    ]
    if findings.area.known:
        sentences.append(
            "The 90% interval of the range's area, and of any change, adds as squares a grouped jackknife over the "
            "records, the spread of the thresholds and of any blended methods, and for a change the cases in which a "
            "niche that the landscape cuts off ends there or goes on."
        )
    if files.BACKGROUND not in findings.work.layers:
        sentences.append("We did not correct for sampling effort.")
    if outlook := findings.outlook:
        models = listed(filter(None, dict.fromkeys(each.climate_model for each in outlook.files)))
        km = outlook.job.dispersal_km
        sentences.append(
            f"We projected the model to {listed(group.label for group in outlook.groups)}"
            + f", under the climate models {models}" * bool(models)
            + ", with the same threshold, with predictors held to their training range, and with dispersal limited "
            + ("only by the study area." if km is None else f"to {show(km)} km.")
        )
    if (result := findings.assessment) and result.protected_percent is not None:
        sentences.append(f"Protected areas cover {result.protected_percent:.1f}% of the range.")
    credits = dict.fromkeys(findings.work.credits.values())
    sources = "; ".join(
        f"{credit.source} [{credit.citation.partition('. A search')[0].rstrip('.')}]" for credit in credits
    )
    return sentences + [f"Data sources: {sources}."] * bool(sources)
