"""sdm:importlambdas"""

from __future__ import annotations

from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run


class ImportLambdas(Algorithm):
    key, title, section = "importlambdas", "Import a Java Maxent model", "exchange"
    about = (
        "Reads a .lambdas file from Java Maxent as a model that predicts as Java does, with clamping on or off.\n\n"
        "Use it with Predict, Predict at points and the novelty map, on predictors with the names, units and class "
        "codes of the original run. The file holds no records, so the model cannot be tuned and has no training "
        "thresholds: take one from Java's results and use the rule 'value'. After a run with a bias grid, it predicts "
        "without the bias."
    )
    keywords = ("lambdas", "java", "maxent", "dismo")

    def definitions(self) -> list[Definition]:
        return [
            p.file(
                "INPUT",
                "Lambdas file",
                "From the output folder of Java Maxent.",
                "Maxent models (*.lambdas);;All files (*)",
            ),
            p.file_output("OUTPUT_MODEL", "Model", "The model, for predicting.", p.MODEL_FILES, optional=False),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.model.lambdas import read_lambdas

        run.outputs.model(read_lambdas(run["INPUT"], run.recorded(), run.feedback))
