"""The bundled modeler chains, as algorithms of the toolbox.

QGIS builds every step of a model when it loads one, which is too slow for start-up, and it names a model's outputs in
lower case and checks none of its inputs. So the toolbox lists a stand-in, from the small .json file beside each
model, and loads the model only to run or show it.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingParameters,
)

from ..framework.base import RESOURCES, Algorithm, Definition
from ..framework.parameters import number_result


def bundled_chains() -> list[Chain]:
    listings = sorted((RESOURCES / "models").glob("*.json"))
    return [Chain(path.with_suffix(".model3"), json.loads(path.read_bytes())) for path in listings]


class Chain(Algorithm):
    section = "chains"

    def __init__(self, path: Path, listing: dict[str, Any]) -> None:
        super().__init__()
        self.path, self._listing = path, listing
        self._results = listing.get("results", {})
        self.key, self.title, self.about = path.stem, listing["title"], listing["about"]
        self.keywords = ("model", "modeler", "workflow", "example", *listing.get("keywords", ()))
        self.about += "\n\nTo see or change its steps, right-click it in the toolbox and choose Open in Model Designer."

    def another(self) -> Chain:
        return Chain(self.path, self._listing)

    def definitions(self) -> list[Definition]:
        return [
            *map(QgsProcessingParameters.parameterFromVariantMap, self._listing["parameters"]),
            *(number_result(name, result["label"]) for name, result in self._results.items()),
        ]

    def model(self) -> QgsProcessingModelAlgorithm:
        """Return the chain as a QGIS model. It is tied to no file, so saving it never changes the bundled one."""
        model = QgsProcessingModelAlgorithm()
        model.fromFile(str(self.path))
        return model

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        self.check_destinations(parameters, context, feedback)  # against the inputs of all steps, not each step's own
        model, values, wanted = self.model(), dict(parameters), []
        for output in model.destinationParameterDefinitions():
            name = output.name()
            if value := values.pop(name.upper(), None):
                values[name] = value
                wanted.append(name)
            elif not output.flags() & Qgis.ProcessingParameterFlag.Optional:  # a later step needs it
                values[name] = "TEMPORARY_OUTPUT"
        for name, skip in self._listing.get("skips", {}).items():
            if not self._arguments[name]:
                _leave_out(model, skip["step"])
                feedback.pushWarning(skip["warning"])
        with self.running_steps():
            results, _ = model.run(values, context, feedback, {}, False)
        if feedback.isCanceled():
            raise QgsProcessingException("The run was cancelled.")
        numbers = {name: results["CHILD_RESULTS"][result["step"]][name] for name, result in self._results.items()}
        return {name.upper(): results.get(name) for name in wanted} | numbers


def _leave_out(model: QgsProcessingModelAlgorithm, step: str) -> None:
    """Remove a step, so that later ones go on without its outputs. A branch in the model would skip those too."""
    for key in model.childAlgorithms():
        child = model.childAlgorithm(key)
        for name, sources in child.parameterSources().items():
            child.addParameterSources(name, [source for source in sources if source.outputChildId() != step])
    model.removeChildAlgorithm(step)
