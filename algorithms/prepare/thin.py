"""sdm:thin"""

from __future__ import annotations

from typing import Any

from ...qgis_sdm.core.errors import SdmError
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from .records import pool_species, record_outputs, write_records


class Thin(Algorithm):
    key, title, section = "thin", "Thin occurrences", "prepare"
    about = (
        "Drops records until none are closer than a distance, or leaves one in each cell of a raster.\n\n"
        "Thinning lessens the weight of places that were visited often. Distances are true ones over the Earth, "
        "whatever the CRS. Of the many ways to thin, it searches for the one that keeps the most records, and no "
        "dropped record could be put back. The result is the same on every run."
    )
    keywords = ("spthin", "rarefy", "spatial filter", "sampling bias", "duplicates")

    def definitions(self) -> list[Definition]:
        return [
            p.points("INPUT", "Occurrences", "A point layer, or a table with coordinate columns."),
            *common.coordinates("INPUT"),
            p.needed_unless(
                "TEMPLATE",
                common.distance("DISTANCE_KM", "Least distance (km)", "Between any two kept records."),
            ),
            p.rasters(
                "TEMPLATE",
                "Or one per cell of",
                "Instead of a distance: keep the first record in each cell of this raster that has a value. Of "
                "several rasters, the first counts.",
                optional=True,
            ),
            p.field(
                "SPECIES_FIELD",
                "Species column",
                "Each species is thinned by itself. If empty, one with a usual name, such as 'species'.",
                "INPUT",
            ),
            *pool_species("Thin all records together, as for synonyms or a target group."),
            common.study_area("With a raster: drop the records whose cell is outside these polygons."),
            *common.seed(),
            *record_outputs("Thinned occurrences", "The kept records, in their order and with all their columns."),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.prepare.records import thin_by_cells, thin_by_distance

        km, template, species, pool = run["DISTANCE_KM"], run["TEMPLATE"], run["SPECIES_FIELD"], run["POOL_SPECIES"]
        if bool(km) == bool(template):
            raise SdmError("Give either a DISTANCE_KM above 0 or a TEMPLATE raster.")
        if template:
            points = thin_by_cells(
                run.points("INPUT"), template[0], run.region("STUDY_AREA"), species, run.feedback, pool
            )
        elif run["STUDY_AREA"]:
            raise SdmError("STUDY_AREA goes with a TEMPLATE raster; to thin by distance, clip the points first.")
        else:
            points = thin_by_distance(run.points("INPUT"), km, species, run["SEED"], run.feedback, pool)
        return write_records(run, "thinned", points)
