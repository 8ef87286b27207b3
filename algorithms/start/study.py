"""sdm:study"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ...qgis_sdm.geo.distances import MAX_DISTANCE_KM
from ...qgis_sdm.methods import METHODS
from ..framework import common, reports
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.scores import score_definitions, score_results
from ..map.assess import protected_areas, protected_parameters
from ..map.scenarios import page_of, project
from ..prepare.getclimate import GetClimate
from ..prepare.records import pool_species

if TYPE_CHECKING:
    from ..framework.run import Run

_PERIODS = ("2011-2040", "2041-2070", "2071-2100", "2021-2040", "2041-2060", "2061-2080", "2081-2100")


class WholeStudy(Algorithm):
    key, title, section = "study", "Run a whole study", "start"
    about = (
        "Goes from a species' name, or your own records, to finished maps and a report.\n\n"
        "It cleans the records, draws the study area, corrects for where people looked, fits and validates a model, "
        "and maps suitability, range and uncertainty. The range's area, and any change in it, come with a 90% "
        "interval. Whatever you supply replaces the matching step. Surveys, futures and protected areas are "
        "added if you ask for them.\n\n"
        "The internet is used only for what you leave out. GBIF is asked only if you type a species' name. A climate "
        "server is asked only if you give no predictors, or choose a future to download. They learn the name and a "
        "box of whole degrees round the area. None of your records is ever sent."
    )
    keywords = ("start", "wizard", "beginner", "habitat", "gbif", "bioclim", "climate change", "map", "range")

    def definitions(self) -> list[Definition]:
        climate = {each.name(): each for each in GetClimate().definitions()}
        return [
            p.needed_unless(
                "OCCURRENCES",
                p.text(
                    "SPECIES",
                    "Species name (asks GBIF; may be empty)",
                    "A scientific name. GBIF then supplies the records and the target group, unless you give your own. "
                    "If empty, GBIF is not asked.",
                ),
            ),
            *common.occurrences(optional=True),
            *common.predictors("Environmental rasters. If empty, today's climate is downloaded.", optional=True),
            common.study_area("Where the species could have spread to. If empty, it is drawn round the records."),
            p.points(
                "TARGET_GROUP",
                "Target group",
                "Records of other species that were collected in the same way. They show where people looked.",
                True,
            ),
            p.points(
                "SURVEYS",
                "Surveys",
                "Sites where the species was sought, with a column that says whether it was found. The map is then a "
                "probability of presence.",
                True,
            ),
            p.rasters("SCENARIOS", "Your own scenarios", "Rasters of other dates, all together.", True),
            p.choice(
                "FUTURE",
                "Future to download",
                "A period, for five climate models and a low and a high pathway. The first three are CHELSA's, and the "
                "others WorldClim's.",
                ("none", *_PERIODS),
            ),
            *protected_parameters(),
            *p.advanced(
                common.expert_map("The fit starts from it, and departs from it where the records say so."),
                p.choice(
                    "METHOD", "Method", "Any of the Fit group; 'auto' is the most accurate.", list(METHODS), "auto"
                ),
                p.number(
                    "BUFFER_KM",
                    "Study area: distance from the records (km)",
                    "If empty, the median distance between two records, but from 50 to 1,000 km.",
                    None,
                    0,
                    MAX_DISTANCE_KM,
                ),
                common.background_size(),
                p.folder("SCENARIO_FOLDER", "Folder of scenarios", "Instead of listing their files."),
                common.unchanging(),
                p.number(
                    "DISPERSAL_KM",
                    "Dispersal limit (km)",
                    "In other climates, count only the gains within this distance of today's range.",
                    None,
                    0,
                ),
                p.choice(
                    "SOURCE",
                    "Source of climate",
                    "'auto' is CHELSA, unless the future is one of WorldClim's, which is for non-commercial use only.",
                    ("auto", "chelsa", "worldclim"),
                ),
                *(climate[name] for name in ("RESOLUTION", "PATHWAYS", "CLIMATE_MODELS")),
                p.text("SPECIES_NAME", "Name for the results", "It is sent nowhere. If empty, the records' own."),
                p.flag(
                    "SHOW_RECORDS",
                    "Show the records' locations in the report",
                    "Leave it off for a sensitive species if you will share the report.",
                ),
            ),
            *pool_species("For synonyms. Otherwise records of several species are refused."),
            *common.load_layers("As one group, with the records on top."),
            *common.seed(),
            p.folder_output("OUTPUT_FOLDER", "Folder", "For the maps, the model, the records and the report."),
            *reports.figure_outputs(),
            p.page_result("REPORT", "Report"),
            p.file_result("MODEL", "Model"),
            *score_definitions(),
            p.number_result("AREA_KM2", "Area of the range (km²)"),
            p.number_result("AREA_LOW_KM2", "Lower end of its 90% interval (km²)"),
            p.number_result("AREA_HIGH_KM2", "Upper end of its 90% interval (km²)"),
            p.number_result("EOO_KM2", "Extent of occurrence of all valid records (km²)"),
            p.number_result("AOO_KM2", "Area of occupancy of all valid records (km²)"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from dataclasses import replace

        from qgis.core import Qgis

        from ...qgis_sdm.batch.scenarios.files import ScenarioFiles
        from ...qgis_sdm.core.packages import require
        from ...qgis_sdm.model.file import HOLDS_LOCATIONS
        from ...qgis_sdm.study.plan import MODEL, REPORT, Plan, Work
        from ...qgis_sdm.study.report import study_page
        from ...qgis_sdm.study.run import run_study
        from ..framework.network import services
        from .folder import contents, write_folder

        require("The report", "matplotlib", "jinja2")
        surveys = run.optional_points("SURVEYS")
        plan = run.read(
            Plan,
            species=(run["SPECIES"] or "").strip() or None,
            predictors=replace(run.predictors(), unchanging=()),  # that is for the scenarios
            surveys=surveys and replace(surveys, x_field=None, y_field=None, presence_field=None),
            scenario_files=run.read(ScenarioFiles),
            protected_areas=protected_areas(run),
        )
        given, folder = run.recorded(), run.outputs.folder("OUTPUT_FOLDER", contents(plan))
        work = Work(plan, dict(given), folder, run.outputs.results["OUTPUT_FOLDER"])
        findings = run_study(work, services(), run.feedback.part(0, 0.85), run["SHOW_RECORDS"], project)
        results = score_results(findings.review.model, run.feedback)
        run.feedback.info(HOLDS_LOCATIONS)
        scenarios = page_of(findings.outlook) if findings.outlook else None
        software = {"QGIS": Qgis.version()}
        write_folder(run, findings, study_page(findings, given, software, scenarios))
        files = {"REPORT": work.destination / REPORT, "MODEL": work.destination / MODEL}
        for sentence in findings.sentences():
            run.feedback.info(sentence)
        results |= dict(zip(("AREA_KM2", "AREA_LOW_KM2", "AREA_HIGH_KM2"), findings.area, strict=True))
        measured = findings.assessment
        results["EOO_KM2"], results["AOO_KM2"] = (measured.eoo_km2, measured.aoo_km2) if measured else (math.nan,) * 2
        return results | files
