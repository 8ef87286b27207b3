"""sdm:samplingbias"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.methods.maxent import MAXENT
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Ramp
from .template import footprint, template_parameters

_SETTINGS = [
    replace(setting, default="lqp" if setting.name == "FEATURES" else setting.default, advanced=True)
    for setting in MAXENT.settings
]


class SamplingBias(Algorithm):
    key, title, section = "samplingbias", "Sampling bias from a target group", "priors"
    about = (
        "Maps how hard each place was searched, for a fit's Sampling bias.\n\n"
        "The evidence is a target group: all records of species that were collected in the same way as yours. "
        "Duplicates are kept, as they measure effort. Given access predictors, such as the distance to roads and "
        "towns, Maxent models the effort on them. Given only a template, the records are smoothed into a kernel "
        "density, which also mistakes places that are rich in the target group for well searched ones.\n\n"
        "Do not use the target group as the fit's background as well: that corrects the bias twice."
    )
    citation = "Merow et al. (2016) Global Ecology and Biogeography 25: 1022–1036"
    keywords = ("effort", "bias file", "offset", "minxent", "kernel density")

    def definitions(self) -> list[Definition]:
        access, *naming = common.predictors(
            "Rasters that explain where people look, such as distance to roads or population, and not where the "
            "species lives. If empty, the effort is a kernel density.",
            optional=True,
        )
        access.setDescription("Access predictors")
        return [
            p.points(
                "TARGET_GROUP",
                "Target group records",
                "Every record of the species that were collected as yours was, with duplicates: a point layer or a "
                "table.",
            ),
            *common.coordinates("TARGET_GROUP"),
            access,
            *naming,
            *template_parameters(
                "With access predictors it may be empty, but it keeps the sea out of the model.", unless="PREDICTORS"
            ),
            common.distance(
                "BANDWIDTH_KM",
                "Kernel bandwidth (km)",
                "For a kernel density: the Gaussian's standard deviation. If empty, it is the one that best predicts "
                "held-out cells.",
            ),
            *map(p.setting, _SETTINGS),
            *p.advanced(common.background_size()),
            *common.seed(),
            p.map_output(
                "OUTPUT",
                "Sampling effort",
                "Effort per km², where 1 is the average. Give it to a fit as its sampling bias.",
                False,
            ),
            p.number_result("RECORDS_USED", "Records used"),
            p.number_result("BANDWIDTH_KM", "Kernel bandwidth (km)"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.fitting.options import Options
        from ...qgis_sdm.prepare.priors.effort import write_modelled_effort, write_smoothed_effort

        if not run["PREDICTORS"] and not run["TEMPLATE"]:
            raise SdmError(
                "Give PREDICTORS of access to model the effort on, or a TEMPLATE raster for a kernel density."
            )
        if run["PREDICTORS"] and run["BANDWIDTH_KM"] is not None:
            raise SdmError("BANDWIDTH_KM is for a kernel density; leave either it or the access PREDICTORS empty.")
        records, feedback = run.points("TARGET_GROUP"), run.feedback
        path = cast(Path, run.outputs.map("OUTPUT", "Sampling effort", Ramp()))
        if not run["PREDICTORS"]:
            used, km = write_smoothed_effort(records, footprint(run), run["BANDWIDTH_KM"], run["SEED"], path, feedback)
            return {"RECORDS_USED": used, "BANDWIDTH_KM": km}
        within = footprint(run) if run["TEMPLATE"] else run.region("STUDY_AREA")
        inputs = run.read(Options, occurrences=records, study_area=within, keep_duplicates=True)
        settings = {setting.name: run[setting.name] for setting in _SETTINGS}
        return {"RECORDS_USED": write_modelled_effort(inputs, settings, path, feedback), "BANDWIDTH_KM": None}
