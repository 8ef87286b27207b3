"""sdm:ensemble"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..framework.scores import score_definitions, score_results


class Ensemble(Algorithm):
    key, title, section = "ensemble", "Combine models into an ensemble", "tune"
    about = (
        "Makes one model whose suitability is the mean of several models' suitabilities.\n\n"
        "The models may use different methods and predictors. Each keeps the scale that was fixed when it was fitted, "
        "so a cell's value never depends on the extent of the map. The ensemble predicts, is evaluated and reports "
        "like any other model, and its uncertainty map shows how far the models disagree.\n\n"
        "It is validated if the models share their records, background and folds, as they do when fitted with the same "
        "inputs, validation and seed."
    )
    citation = "Araújo & New (2007) Trends in Ecology & Evolution 22: 42–47"
    keywords = ("average", "consensus", "combine", "biomod")

    def definitions(self) -> list[Definition]:
        return [
            common.models("Two or more .sdm files of one species. Those that have a prior must have the same one."),
            p.choice(
                "WEIGHTS",
                "Weights",
                "'equal', or 'validation': in proportion to how far each model's validation AUC is above 0.5. That "
                "needs shared folds, and makes the ensemble's own validation scores slightly optimistic.",
                ("equal", "validation"),
            ),
            common.model_output(optional=False),
            *score_definitions(),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.combine.ensembles import check_size, ensemble
        from ...qgis_sdm.model.file import load_model

        check_size(len(run["MODELS"]))
        names = [Path(path).name for path in run["MODELS"]]
        labels = names if len(set(names)) == len(names) else ()  # in the modeler, all files have the same name
        model = ensemble(list(map(load_model, run["MODELS"])), run["WEIGHTS"], run.feedback, labels, run.recorded())
        run.feedback.info(model.history[-1].summary)
        run.outputs.model(model)
        return score_results(model, run.feedback)
