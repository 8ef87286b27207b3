"""sdm:overlap"""

from __future__ import annotations

from typing import Any

from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import RED_TO_BLUE, Ramp


class Overlap(Algorithm):
    key, title, section = "overlap", "Measure overlap between maps", "map"
    about = (
        "Measures how alike suitability maps are, by Schoener's D and Warren's I.\n\n"
        "Each pair of maps is scaled to sum to 1 over the cells that both have, and every cell counts equally. Both "
        "measures run from 0, for nothing in common, to 1, for the same pattern. They depend on the output scale, so "
        "compare maps on the same one."
    )
    citation = "Warren et al. (2008) Evolution 62: 2868–2883"
    keywords = ("schoener", "hellinger", "niche overlap", "similarity", "compare maps")

    def definitions(self) -> list[Definition]:
        return [
            p.rasters("MAPS", "Maps", "Two or more, without negative values. The others are aligned to the first."),
            p.table_output(
                "OUTPUT_TABLE", "Overlap", "D and I for each pair, and the number of cells that they share."
            ),
            p.map_output(
                "OUTPUT",
                "Log ratio",
                "For two maps: the natural log of a cell's share of the first over its share of the second. It is "
                "positive where the first favours the cell more, and NoData where either is zero.",
                on=False,
            ),
            p.number_result("D", "Schoener's D, for two maps"),
            p.number_result("I", "Warren's I, for two maps"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        import pandas as pd

        from ...qgis_sdm.predict.overlap import overlaps

        style = Ramp(None, None, RED_TO_BLUE, centred=True)
        path = run.outputs.map("OUTPUT", "Log ratio: first map (blue) to second (red)", style)
        pairs = overlaps(run["MAPS"], path, run.feedback)
        for pair in pairs[:50]:
            run.feedback.info(f"{pair.first} and {pair.second}: D = {pair.D:.3f}, I = {pair.I:.3f}.")
        run.outputs.layer("OUTPUT_TABLE", "Overlap", pd.DataFrame(pairs))
        return {"D": pairs[0].D, "I": pairs[0].I} if len(pairs) == 1 else {}
