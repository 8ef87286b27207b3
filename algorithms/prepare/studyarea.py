"""sdm:studyarea"""

from __future__ import annotations

from typing import Any, cast

from ...qgis_sdm.core.sources import PolygonSource
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run


class StudyArea(Algorithm):
    key, title, section = "studyarea", "Draw a study area", "prepare"
    about = (
        "Draws the area that a species could have reached, from its records. Give it to a fit as the study area.\n\n"
        "A model compares the records with the rest of the study area. If that holds land which the species could "
        "never reach, the model takes its climate for unsuitable, and its scores look better than they are.\n\n"
        "Distances and areas are true ones over the Earth, across the date line and the poles too."
    )
    keywords = ("accessible area", "calibration area", "buffer", "convex hull", "mcp", "ecoregions", "extent")

    def definitions(self) -> list[Definition]:
        return [
            *common.occurrences(),
            p.choice(
                "SHAPE",
                "Shape",
                "'buffer': all within a distance of a record. 'hull': the convex hull of the records, widened by that "
                "distance. 'regions': the regions that hold a record.",
                ("buffer", "hull", "regions"),
            ),
            common.distance(
                "BUFFER_KM",
                "Distance (km)",
                "How far the species could have spread. If empty, about the radius of its range, usually 50 to "
                "1,000 km. It is measured from the centres of coarse squares that hold records, so that the edge gives "
                "no record away. With regions, a distance adds those that come this near to a record.",
            ),
            p.polygons("REGIONS", "Regions", "For the shape 'regions': ecoregions or river basins, for example.", True),
            p.polygons_output("OUTPUT", "Study area", "One feature, in WGS 84.", False),
            p.number_result("AREA_KM2", "Area (km²)"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.prepare.studyarea import study_area

        regions = cast(PolygonSource | None, run.region("REGIONS"))
        area = study_area(run.points("OCCURRENCES"), run.feedback, run["SHAPE"], run["BUFFER_KM"], regions)
        run.provenance.facts |= area.facts
        run.outputs.layer("OUTPUT", area.polygons.name, *area.layer())
        return {"AREA_KM2": area.km2}
