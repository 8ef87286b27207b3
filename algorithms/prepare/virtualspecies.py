"""sdm:virtualspecies"""

from __future__ import annotations

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Ramp


class VirtualSpecies(Algorithm):
    key, title, section = "virtualspecies", "Make a virtual species", "prepare"
    about = (
        "Makes up a species with an elliptical niche on your own rasters, and collects records of it.\n\n"
        "As its true niche is known, you can see how well a method recovers it in your landscape, from as many records "
        "as you have, and with errors and bias like yours. Records are drawn in proportion to a cell's area, its true "
        "niche value, and the chance that a population lasts there, which is one half at a niche value of 0.2. A cell "
        "can be drawn more than once."
    )
    citation = "Etherington (2021) PeerJ 9: e11436"
    keywords = ("simulate", "artificial", "ellipse", "experiment")

    def definitions(self) -> list[Definition]:
        each = "One number for each continuous predictor, in their order or as pairs such as 'bio1=220, bio12=1800'."
        return [
            *common.predictors(),
            p.text("OPTIMUM", "Optimum", f"The best conditions. {each} If empty, those of the most average cell."),
            p.text(
                "TOLERANCE",
                "Tolerance",
                f"The niche's standard deviations. {each} Without this or a covariance, the niche has the landscape's "
                "shape, and covers a modest part of it.",
            ),
            *p.advanced(
                p.text(
                    "COVARIANCE",
                    "Covariance matrix",
                    "Instead of tolerances, for a tilted niche: row by row, such as '2, -950; -950, 800000'.",
                )
            ),
            p.number("SAMPLE_SIZE", "Records", "How many records to collect.", 100, 1, 1_000_000, whole=True),
            p.number("ERROR_SHARE", "Share of errors", "The share of records that lie anywhere at all.", 0, 0, 1),
            p.number(
                "BIAS_SHARE",
                "Share of biased records",
                "The share of records that come from one small part of the niche, a fifth as wide.",
                0,
                0,
                1,
            ),
            *p.advanced(
                p.text(
                    "BIAS_OPTIMUM",
                    "Centre of the biased records",
                    "Written like the optimum. If empty, 0.7 standard deviations up the first predictor.",
                ),
                p.rasters("BIAS", "Sampling effort", "Rasters that multiply a cell's chance of being collected.", True),
            ),
            *common.seed(),
            p.map_output("OUTPUT", "True niche", "From 0 to 1 at the optimum: exp(−D²/2), for Mahalanobis distance D."),
            p.layer_output(
                "OUTPUT_OCCURRENCES",
                "Occurrences",
                "The records, with their kind (ideal, biased or error), true niche value and predictor values.",
            ),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.prepare.niche import NicheInputs
        from ...qgis_sdm.prepare.virtual import Sampling, virtual_species

        path = run.outputs.map("OUTPUT", "Virtual species: true niche", Ramp(high=1.0))
        records = virtual_species(run.predictors(), run.read(NicheInputs), run.read(Sampling), path, run.feedback)
        run.outputs.layer("OUTPUT_OCCURRENCES", "Virtual species", *records)
