"""A study's layers, styles, figures and report, and the group in which they open."""

from __future__ import annotations

from pathlib import Path

from ...qgis_sdm.batch.scenarios.run import CHANGES, REPORT
from ...qgis_sdm.core.wording import listed
from ...qgis_sdm.predict.threshold import CLASSES, COLOURS
from ...qgis_sdm.report.page import Page
from ...qgis_sdm.study import plan as files
from ...qgis_sdm.study.run import StudyResult
from ..framework.reports import write_figures
from ..framework.run import Run
from ..layers.styles import MAGMA, Classes, Ramp, Style, Symbol, may_overwrite, style_xml

# From the top of the legend down.
_LAYERS: dict[str, tuple[str, Style]] = {
    files.RECORDS: ("Records", Symbol({"color": "white", "outline_color": "black", "size": "1.6"})),
    files.LEFT_OUT: (
        "Records left out",
        Symbol({"name": "cross2", "outline_color": "#d55e00", "outline_width": "0.5"}),
    ),
    files.AREA: ("Study area", Symbol({"style": "no", "outline_color": "#555555"}, polygons=True)),
    files.SUITABILITY: ("Suitability", Ramp(high=1)),
    files.RANGE: ("Range", Classes.of(CLASSES, COLOURS)),
    files.UNCERTAINTY: ("Uncertainty (standard error)", Ramp(colours=MAGMA)),
}


def contents(plan: files.Plan) -> list[str]:
    """The files that this study may write, as far as their names are known before it."""
    patterns = [*_LAYERS, files.MODEL, files.REPORT]
    if plan.target_group or plan.species:
        patterns.append(files.BACKGROUND)
    if plan.has_scenarios or plan.future != "none":
        patterns += [f"{files.SCENARIOS}/{name}" for name in (CHANGES, REPORT)]
    downloads = {
        "occurrences.csv": not plan.occurrences,
        "target_group.csv": plan.species and not plan.target_group,
        "present/bio*.tif": not plan.predictors.rasters or plan.future != "none",
    }
    patterns += [f"{files.DOWNLOADS}/{name}" for name, wanted in downloads.items() if wanted]
    return patterns


def write_folder(run: Run, findings: StudyResult, page: Page) -> None:
    work, model = findings.work, findings.review.model
    folder, destination = work.folder, work.destination
    for name, layer in work.layers.items():
        run.outputs.save_layer(folder / name, *layer)
    write_figures(run, page, folder / files.REPORT, [folder / files.FIGURES])
    run.outputs.models[destination / files.MODEL] = model.name
    opened: dict[Path, tuple[str, str]] = {}
    for name, (title, style) in _LAYERS.items():
        xml, qml = style_xml(style, folder / name), Path(name).with_suffix(".qml")
        if may_overwrite(destination / qml):
            (folder / qml).write_text(xml, encoding="utf-8")
        if name not in work.layers or len(work.layers[name].table):
            surveyed = name == files.SUITABILITY and work.plan.surveys
            opened[destination / name] = "Probability of presence" if surveyed else title, xml
    for maps in findings.outlook.maps if findings.outlook else ():
        path = maps.files["change"]
        xml = path.with_suffix(".qml").read_text(encoding="utf-8")
        opened[destination / path.resolve().relative_to(folder.resolve())] = f"Range change: {maps.title}", xml
    for place, (path, (title, xml)) in enumerate(opened.items() if run["LOAD_LAYERS"] else ()):
        run.outputs.load_in_group(path, title, model.name, len(opened) - place, xml)
    _warn_of_leftovers(run, folder, destination)
    run.feedback.info(f"The study's folder is '{destination}'.")


def _warn_of_leftovers(run: Run, folder: Path, destination: Path) -> None:
    """They are not deleted, as the user may have put them there."""
    patterns: tuple[str, ...] = (files.BACKGROUND, f"{files.FIGURES}/*", f"{files.SCENARIOS}/[!.]*")
    patterns += (f"{files.DOWNLOADS}/[!.]*", f"{files.DOWNLOADS}/*/*.tif")
    earlier = (path.relative_to(destination) for pattern in patterns for path in sorted(destination.glob(pattern)))
    if stale := [path.as_posix() for path in earlier if not (folder / path).exists()]:
        run.feedback.warn(f"The folder also holds files that this study did not make: {listed(stale)}.")
