"""sdm:surveysites"""

from __future__ import annotations

from typing import Any

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run


class SurveySites(Algorithm):
    key, title, section = "surveysites", "Choose places to survey", "map"
    about = (
        "Lists promising places where the species has no record, well spread and the best first.\n\n"
        "Each site is the cell with the highest value that is far enough from the records and from the sites before "
        "it. Use it to find new populations. To improve or test a model, survey random places instead."
    )
    keywords = ("field work", "sampling design", "new populations", "where to look", "rare species")

    def definitions(self) -> list[Definition]:
        return [
            p.raster("INPUT", "Map", "Suitability, or any map where higher is better. Cells of 0 are never chosen."),
            p.points("OCCURRENCES", "Occurrences", "The records, and any other places that were searched.", True),
            *common.coordinates("OCCURRENCES"),
            p.number("COUNT", "Number of sites", "How many places to list.", 20, 1, 10_000, whole=True),
            common.distance(
                "DISTANCE_KM",
                "Least distance (km)",
                "From the records, and between sites. If empty, it is set from the map's area and the number of sites.",
            ),
            common.study_area("Choose only cells inside these polygons, such as the land that you can reach."),
            p.layer_output(
                "OUTPUT",
                "Survey sites",
                "Cells' centres, with their 'rank', 'value' and 'record_km' to the nearest record.",
            ),
            p.number_result("SITES", "Sites found"),
            p.number_result("SPACING_KM", "Least distance that was used (km)"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.conserve.surveysites import survey_sites

        records, area = run.optional_points("OCCURRENCES"), run.region("STUDY_AREA")
        sites = survey_sites(run["INPUT"], records, run["COUNT"], run["DISTANCE_KM"], area, run.feedback)
        run.outputs.labels["OUTPUT"] = "rank"
        run.outputs.layer("OUTPUT", "Survey sites", sites.table, sites.xy, sites.crs)
        return {"SITES": len(sites.xy), "SPACING_KM": sites.distance_km}
