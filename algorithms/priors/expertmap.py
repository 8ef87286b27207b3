"""sdm:expertmap"""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from ...qgis_sdm.core.sources import Region
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Ramp
from .template import footprint, template_parameters


class ExpertMap(Algorithm):
    key, title, section = "expertmap", "Expert map prior", "priors"
    about = (
        "Turns an expert's range map into a raster for a fit's Priors.\n\n"
        "You say what share of the species' occurrences you expect inside the range, and the prior is raised there "
        "until it holds just that share. The edge is a step, or fades with the true distance from it, which suits a "
        "roughly drawn map. For a step, a fit's own 'Expert range map' does the same without this tool."
    )
    citation = "Merow, Wilson & Jetz (2017) Global Ecology and Biogeography 26: 243–258"
    keywords = ("range map", "iucn", "offset", "minxent", "bossmaps", "distance decay")

    def definitions(self) -> list[Definition]:
        return [
            common.expert_map("It may be in any CRS.", optional=False),
            *template_parameters(),
            common.expert_share(),
            p.choice(
                "EDGE",
                "Edge",
                "'sharp': one level inside and one outside. 'decay': a fade with distance from the edge.",
                ("sharp", "decay"),
            ),
            *p.advanced(
                p.number(
                    "RATE",
                    "Decay rate (per km)",
                    "For a decaying edge: how fast the prior falls. With the default skew it has fallen by half at "
                    "2/RATE km outside the edge, which is 50 km at 0.04. About 10 is a step.",
                    0.04,
                    0,
                ),
                p.number(
                    "SKEW",
                    "Decay skew",
                    "For a decaying edge: 1 fades as much inside the edge as outside, and smaller values move the fade "
                    "outwards.",
                    0.2,
                    0,
                    1000,
                ),
                p.number(
                    "SHIFT",
                    "Decay shift (km)",
                    "For a decaying edge: moves the fade outwards, or inwards if negative.",
                    0.0,
                    -20_000,
                    20_000,
                ),
                p.text("SPECIES_NAME", "Species", "If the expert map has several species: the one that is meant."),
            ),
            p.map_output(
                "OUTPUT", "Prior", "A relative rate that sums to 1 over the map. Give it to a fit as a prior.", False
            ),
            p.number_result("OUTSIDE_RATIO", "Prior far outside, over that deep inside"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.offsets.expert import Decay
        from ...qgis_sdm.offsets.expertmap import write_expert_prior
        from ...qgis_sdm.offsets.template import open_template
        from ...qgis_sdm.tables.ranges import present_range

        decay = run.read(Decay)
        if run["EDGE"] == "sharp" and decay != Decay():
            run.feedback.warn("RATE, SKEW and SHIFT have no effect, as EDGE is 'sharp'; set it to 'decay' to use them.")
        template, region = open_template(footprint(run), run.feedback), cast(Region, run.region("EXPERT_MAP"))
        region = present_range(region, [run["SPECIES_NAME"] or ""], run.feedback)
        path = cast(Path, run.outputs.map("OUTPUT", "Expert map prior", Ramp()))
        fading = decay if run["EDGE"] == "decay" else None
        return {"OUTSIDE_RATIO": write_expert_prior(template, region, run["EXPERT_SHARE"], fading, path, run.feedback)}
