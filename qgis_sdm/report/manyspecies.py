"""One report for a run of many species."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..batch.species.overview import RunOverview
from ..core.errors import SdmError
from ..core.wording import show
from .charts import BLUE, GREEN, GREY, ORANGE, RED, REFERENCE_LINE, number_axis, points
from .figures import Axes, Figure, load_style
from .maps import value_map
from .page import Block, Caution, Facts, Page, Table, write_page
from .paths import Folders

_VERDICTS = {"good": BLUE, "fair": GREEN, "poor": ORANGE, "unproven": RED}
_MOST_ROWS = 1000
_COLUMNS = {
    "species": "Species",
    "occurrences_used": "Records used",
    "surveys": "Surveyed sites",
    "validation_auc": "Held-out AUC",
    "verdict_auc": "AUC near the records",
    "baseline_auc": "Baseline AUC",
    "validation_boyce": "Boyce index",
    "verdict": "Verdict",
    "range_km2": "Range (km²)",
    "range_low_km2": "90% interval: low",
    "range_high_km2": "High",
    "suitable_km2": "Suitable (km²)",
}


def write_run_report(overview: RunOverview, path: Path) -> None:
    """Write a run's page. Nobody asks for it, so without Matplotlib it has no figures, and the run does not fail."""
    page = run_page(overview)
    try:
        load_style()
    except SdmError:
        page = page.without_figures()
    write_page(page, path)


def run_page(overview: RunOverview) -> Page:
    """Build the page of a run of many species."""
    summary = overview.summary
    made, failed = summary[summary["status"] == "ok"], summary[summary["status"] != "ok"]
    sections = {"Summary": list(_summary(made, len(failed), overview.uncorrected)), "Richness": _richness(overview)}
    if len(made):
        sections["Species"] = [*_charts(made), _species_table(made)]
    if len(failed):
        rows = failed[["species", "records", "reason"]].head(_MOST_ROWS).to_numpy(object).tolist()
        table = Table(["Species", "Records", "Reason"], rows, f"The species that have no model.{_cut_short(failed)}")
        sections["Not modelled"] = Folders([]).in_blocks([table])
    return Page(f"{len(summary):,} species", sections, f"Species distribution models: {overview.method}")


def _summary(made: pd.DataFrame, failed: int, uncorrected: bool) -> Iterator[Block]:
    counts = made["verdict"].value_counts()
    facts = [(show(len(made)), "modelled"), (show(failed), "not modelled")]
    yield Facts(facts + [(show(counts[verdict]), verdict) for verdict in _VERDICTS if verdict in counts])
    yield "For one species' responses and methods, give its model to sdm:report."
    if unproven := counts.get("unproven", 0):
        yield Caution(f"Unproven models: {unproven:,}. Their maps and ranges are no evidence about the species.")
    if uncorrected:
        yield Caution(
            "Sampling effort was not ruled out as the explanation: nothing corrected for it, so the maps may show "
            "where people looked."
        )
    if warned := (made["warnings"] != "").sum():
        yield Caution(f"Species with warnings: {warned:,}. Read them in summary.csv.")


def _richness(overview: RunOverview) -> list[Block]:
    if not (found := overview.richness_map()):
        return []
    frame, values = found
    limits = (0, float(np.nanmax(values)) or 1)
    panel = partial(value_map, frame=frame, values=values, label="Richness", limits=limits)
    caption = f"The {overview.meaning}, whatever their verdicts. "
    if overview.summary["reach_km"].notna().any():
        caption += "Each counts only on land that it can have reached. "
    counted = "It is the number of them that a survey is expected to find."
    caption += counted if "surveys" in overview.summary else "Without absences, it is an index for comparing places."
    return [Figure("richness", caption, [panel], height=4.2)]


def _charts(made: pd.DataFrame) -> list[Block]:
    panels, caption = [], "Each point is a species."
    if made["verdict_auc"].notna().any() and made["baseline_auc"].notna().any():
        panels.append(partial(_scores, made=made))
        caption += " A model must lie clearly above the dashed line, or location alone explains as much."
    if made["range_km2"].notna().any():
        panels.append(partial(_ranges, made=made))
    return [Figure("species", caption, panels, len(panels))] if panels else []


def _by_verdict(ax: Axes, made: pd.DataFrame, x: str, y: str) -> None:
    for verdict, rows in made.groupby("verdict"):
        points(ax, rows[x], rows[y], verdict.capitalize(), _VERDICTS.get(verdict, GREY), list(rows["species"]))
    ax.set_ylabel(_COLUMNS[y])


def _scores(ax: Axes, made: pd.DataFrame) -> None:
    _by_verdict(ax, made, "baseline_auc", "verdict_auc")
    ax.plot([0.5, 1], [0.5, 1], **REFERENCE_LINE)
    number_axis(ax, _COLUMNS["baseline_auc"])


def _ranges(ax: Axes, made: pd.DataFrame) -> None:
    _by_verdict(ax, made, "occurrences_used", "range_km2")
    number_axis(ax, _COLUMNS["occurrences_used"], log=True)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(lambda km2, _: show(km2))


def _species_table(made: pd.DataFrame) -> Table:
    table = made.filter(list(_COLUMNS)).head(_MOST_ROWS).dropna(axis=1, how="all")
    caption = "The modelled species."
    if made["range_km2"].notna().any():
        caption += (
            " Suitable land is the map above the default threshold, in true km². The range is the part of it that the "
            "species can have reached from where it was recorded; the rest is suitable only."
        )
    header = {_COLUMNS[name]: ".3f" if name.endswith(("_auc", "_boyce")) else "" for name in table}
    return Table(header, table.to_numpy(object).tolist(), caption + _cut_short(made))


def _cut_short(rows: pd.DataFrame) -> str:
    return f" These are the first {_MOST_ROWS:,}; summary.csv has all." if len(rows) > _MOST_ROWS else ""
