"""sdm:getoccurrences"""

from __future__ import annotations

from typing import Any, cast

from ...qgis_sdm.core.sources import PolygonSource
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run


class GetOccurrences(Algorithm):
    key, title, section = "getoccurrences", "Download occurrences from GBIF", "prepare"
    about = (
        "Downloads a species' records from GBIF, and the places where its wider taxon was recorded.\n\n"
        "Those places are a target group: they show where people have looked. Give them to a fit, to correct for "
        "uneven effort. The records come as GBIF has them; a fit leaves out the doubtful ones.\n\n"
        "This uses the internet. GBIF is sent the name, and a box of whole degrees round the area. It is never sent "
        "the area's outline, or any record of yours."
    )
    keywords = ("gbif", "download", "records", "online", "target group", "inaturalist")

    def definitions(self) -> list[Definition]:
        return [
            p.text("SPECIES", "Species", "Its scientific name, such as Bradypus variegatus.", optional=False),
            p.polygons("AREA", "Area", "If empty, the whole world, which gives a coarse target group.", True),
            p.number(
                "MAX_RECORDS",
                "Most records",
                "If GBIF has more, you get a random sample of this size.",
                10_000,
                1,
                100_000,
                whole=True,
            ),
            p.choice(
                "GROUP_RANK",
                "Rank of the target group",
                "The taxon that is recorded by the same people, in the same way. 'auto': the phylum of a plant or a "
                "fungus, the class of a vertebrate, and the order of anything else.",
                ("auto", "genus", "family", "order", "class", "phylum", "kingdom"),
            ),
            *common.seed(),
            p.layer_output("OUTPUT", "Occurrences", "Each with its data set ('datasetKey') and its 'license'."),
            p.layer_output(
                "OUTPUT_TARGET_GROUP",
                "Target group",
                "A point for each place where the wider taxon was recorded, with its number of 'records'.",
            ),
            p.table_output("OUTPUT_DATASETS", "Data sets to cite", "The number of records from each data set."),
            p.text_result("MATCHED_NAME", "Accepted name"),
            p.number_result("AVAILABLE", "Records in GBIF"),
            p.number_result("READ", "Records downloaded"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.prepare.download.effort import get_target_group
        from ...qgis_sdm.prepare.download.gbif import dataset_counts, get_records, match_species
        from ..framework.network import services

        area, online = cast(PolygonSource | None, run.region("AREA")), services()
        taxon = match_species(run["SPECIES"], online, run.feedback)
        records = get_records(taxon, area, online, run.feedback.part(0, 0.8), run["MAX_RECORDS"], run["SEED"])
        if run.outputs.wanted("OUTPUT_TARGET_GROUP"):
            group = get_target_group(taxon, area, online, run.feedback.part(0.8, 1), run["GROUP_RANK"])
            run.outputs.layer("OUTPUT_TARGET_GROUP", f"{group.name}: target group", *group.layer())
        run.outputs.layer("OUTPUT", taxon.name, *records.layer())
        run.outputs.layer("OUTPUT_DATASETS", f"{taxon.name}: data sets", dataset_counts(records.table))
        run.feedback.info(records.credit.text)
        return {"MATCHED_NAME": taxon.name, "AVAILABLE": records.available, "READ": len(records.table)}
