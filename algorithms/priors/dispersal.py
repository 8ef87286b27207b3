"""sdm:dispersal"""

from __future__ import annotations

from ...qgis_sdm.prepare.priors.kernels import KERNELS, Spread
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Ramp
from .template import footprint, template_parameters


class Dispersal(Algorithm):
    key, title, section = "dispersal", "Dispersal prior", "priors"
    about = (
        "Maps the chance that a spreading species has reached each cell by a given year.\n\n"
        "From dated introductions, fronts advance by a random distance each year, around NoData and more slowly "
        "through poor habitat. Rare long jumps found new colonies, even across the sea. The chance is the share of "
        "many such simulations in which a cell was reached.\n\n"
        "Give the year of your records to a fit as a prior, and it no longer takes places that the species has not "
        "reached for places that do not suit it."
    )
    citation = "Merow et al. (2016) Global Ecology and Biogeography 25: 1022–1036"
    keywords = ("invasive", "spread", "introduction", "offset", "minxent", "colonisation")

    def definitions(self) -> list[Definition]:
        return [
            p.points(
                "SOURCES",
                "Introductions",
                "Where and when the species arrived: a point layer or a table, with a year or date for each row.",
            ),
            *common.coordinates("SOURCES"),
            p.field(
                "YEAR_FIELD",
                "Year or date column",
                "Leave it empty if it has a usual name, such as year or eventDate.",
                "SOURCES",
            ),
            *template_parameters("Fronts go round the other cells."),
            p.text(
                "YEARS",
                "Years to map",
                "The year of the records, and any later ones: a list such as '2020, 2050', or start:stop:step. At most "
                "50.",
                optional=False,
            ),
            p.number(
                "SPREAD_KM",
                "Spread (km a year)",
                "How far the edge of a colony advances in an average year, in the best habitat.",
                None,
                0,
                5000,
                required=True,
            ),
            p.raster(
                "HABITAT",
                "Habitat",
                "From 0, a barrier, to 1. It multiplies the speed, and is the chance that a jump founds a colony. "
                "NoData is a barrier.",
                True,
            ),
            *p.advanced(
                p.choice(
                    "KERNEL",
                    "Local kernel",
                    "How the advance varies from year to year: little ('gaussian'), more ('exponential'), or with a "
                    "few years of great gains ('fat-tailed').",
                    tuple(KERNELS),
                ),
                p.number(
                    "SPREAD_UNCERTAINTY",
                    "Uncertainty of the spread",
                    "How well you know the spread, as a coefficient of variation. Each simulation draws its own speed.",
                    Spread.spread_uncertainty,
                    0,
                    3,
                ),
                p.number(
                    "JUMPS",
                    "Long jumps a year",
                    "How many set out from the whole range in an average year: 0.2 is one in five years.",
                    Spread.jumps,
                    0,
                    1000,
                ),
                p.number(
                    "JUMP_KM",
                    "Length of a jump (km)",
                    "The mean of an exponential distance. If empty, ten times the yearly spread.",
                    None,
                    0,
                    20_000,
                ),
                p.number(
                    "RUNS",
                    "Simulations",
                    "More give a smoother map, and resolve smaller chances.",
                    Spread.runs,
                    1,
                    10_000,
                    whole=True,
                ),
            ),
            *common.seed(),
            p.map_output("OUTPUT", "Chance of having been reached", "From 0 to 1, with a band for each year."),
            p.map_output(
                "OUTPUT_EARLIEST", "Chance by the earliest year", "That year alone, for a fit's prior.", on=False
            ),
            p.map_output(
                "OUTPUT_LATEST",
                "Chance by the latest year",
                "That year alone, for the prior of a forecast with Predict.",
                on=False,
            ),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.offsets.template import open_template
        from ...qgis_sdm.prepare.priors.dispersal import parse_years, simulate_dispersal

        years, feedback, spread = parse_years(run["YEARS"]), run.feedback, run.read(Spread)
        template, sources = open_template(footprint(run), feedback), run.points("SOURCES")
        reached = simulate_dispersal(
            sources, run["YEAR_FIELD"], template, run["HABITAT"], years, spread, run["SEED"], feedback.part(0, 0.85)
        )
        outputs = {"OUTPUT": slice(None), "OUTPUT_EARLIEST": slice(1), "OUTPUT_LATEST": slice(-1, None)}
        for done, (name, bands) in enumerate(outputs.items()):
            if path := run.outputs.map(name, f"Chance reached by {years[bands][0]}", Ramp(high=1.0)):
                reached.write(path, bands, feedback.part(0.85 + 0.05 * done, 0.9 + 0.05 * done))
