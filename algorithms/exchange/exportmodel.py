"""sdm:exportmodel"""

from __future__ import annotations

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run


class ExportModel(Algorithm):
    key, title, section = "exportmodel", "Export a model for sharing", "exchange"
    about = (
        "Makes a copy of a model that predicts, but holds no records or locations.\n\n"
        "A model file holds the locations of its records, which for a threatened species are sensitive. The copy has "
        "no coordinates, samples, file paths or history. It predicts and thresholds, but cannot be tuned or validated "
        "again. Its thresholds are rounded down by up to 1%, as an exact one is the score of one record.\n\n"
        "Kernel densities, uLSIF, LOBAG-OC and range bagging, and ensembles with them, cannot predict without the "
        "predictor values of their records, from which anyone with the same rasters can find the records' cells. They "
        "are refused, unless you say that the records may be revealed. Unless you say so, the copy also leaves "
        "out any effect of place, from SPATIAL or from surveys.\n\n"
        "A Maxent model without a prior can also be saved as a .lambdas file, which Java Maxent projects to the same "
        "map with clamping on."
    )
    keywords = ("share", "privacy", "sensitive", "lambdas", "java", "publish")

    def definitions(self) -> list[Definition]:
        return [
            common.model(),
            *p.advanced(
                p.flag(
                    "REVEAL_RECORDS",
                    "The records may be revealed",
                    "Export the model even where the records' cells can be found from it. Only for "
                    "records that are not sensitive.",
                )
            ),
            p.file_output("OUTPUT_MODEL", "Model to share", "The copy without records or locations.", p.MODEL_FILES),
            p.file_output(
                "OUTPUT_LAMBDAS",
                "Java Maxent model",
                "For a Maxent model without a prior, and with numbers as class codes.",
                "Maxent models (*.lambdas)",
                on=False,
            ),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.model.lambdas import lambdas_text
        from ...qgis_sdm.predict.sharing import check_shareable, exported

        model = run.model()
        check_shareable(model, run.feedback, run["REVEAL_RECORDS"])
        if path := run.outputs.file("OUTPUT_LAMBDAS"):
            path.write_text(lambdas_text(model, run.feedback), encoding="utf-8")
        if run.outputs.wanted("OUTPUT_MODEL"):
            run.outputs.model(exported(model, run.feedback, run["REVEAL_RECORDS"]))
