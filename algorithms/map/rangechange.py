"""sdm:rangechange"""

from __future__ import annotations

from typing import Any

from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Classes


class RangeChange(Algorithm):
    key, title, section = "rangechange", "Map range change", "map"
    about = (
        "Compares two ranges: where the species loses, keeps and gains ground, in true km².\n\n"
        "Make both with Threshold, from maps of one model and by one rule; the run warns if they were not. Only cells "
        "that both maps have are counted. Ground that is gained is suitable, but the species may never reach it, so "
        "the change is also given without it."
    )
    keywords = ("future", "climate change", "loss", "gain", "shift", "refugia")

    def definitions(self) -> list[Definition]:
        return [
            p.raster("BEFORE", "Range before", "1 where present and 0 where absent. It sets the grid."),
            p.raster("AFTER", "Range after", "1 where present and 0 where absent."),
            *p.advanced(
                p.flag(
                    "TRUST_ORDER",
                    "Trust the order of the two ranges",
                    "A run is refused if the ranges seem to be swapped. Tick this to compare a past with today.",
                )
            ),
            p.map_output("OUTPUT", "Range change", "0 absent, 1 lost, 2 kept, 3 gained."),
            p.number_result("LOST_KM2", "Area lost (km²)"),
            p.number_result("KEPT_KM2", "Area kept (km²)"),
            p.number_result("GAINED_KM2", "Area gained (km²)"),
            p.number_result("CHANGE_PERCENT", "Change with full dispersal (%)"),
            p.number_result("CHANGE_PERCENT_NO_DISPERSAL", "Change without dispersal (%)"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.predict.change import CLASSES, COLOURS, range_change

        path = run.outputs.map("OUTPUT", "Range change", Classes.of(CLASSES, COLOURS))
        change = range_change(run["BEFORE"], run["AFTER"], path, run.feedback, run["TRUST_ORDER"])
        return {
            "LOST_KM2": change.lost,
            "KEPT_KM2": change.kept,
            "GAINED_KM2": change.gained,
            "CHANGE_PERCENT": change.percent(dispersal=True),
            "CHANGE_PERCENT_NO_DISPERSAL": change.percent(dispersal=False),
        }
