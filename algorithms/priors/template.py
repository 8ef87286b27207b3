"""The cells that a prior is made for."""

from __future__ import annotations

from ...qgis_sdm.core.sources import Footprint
from ..framework import common
from ..framework import parameters as p
from ..framework.run import Run


def template_parameters(help: str = "", unless: str = "") -> list[p.Parameter]:
    text = (
        "One or more of the species' predictors. The first sets the grid, and cells count if they have values in all."
    )
    template = p.rasters("TEMPLATE", "Template rasters", f"{text} {help}".strip())
    return [
        p.needed_unless(unless, template) if unless else template,
        common.study_area("Only cells inside these polygons count. Use the same ones in the fit."),
    ]


def footprint(run: Run) -> Footprint:
    return Footprint(run["TEMPLATE"], run.region("STUDY_AREA"))
