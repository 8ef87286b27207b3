"""sdm:threshold"""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qgis.core import QgsProcessingContext

from ...qgis_sdm.model.thresholds import RULES
from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Classes


class Threshold(Algorithm):
    key, title, section = "threshold", "Threshold a map into a range", "map"
    about = (
        "Turns a model's map into a range of present and absent cells, and gives its area in true km².\n\n"
        "The threshold comes from the model's records, each scored as if the fit had not seen it. It is carried over "
        "to the scale that the map says it is on, so the same rule cuts the maps of all dates and scales alike. A map "
        "that another model made is refused."
    )
    keywords = ("binary", "suitable habitat", "presence absence", "area", "niche boundary", "polygons")

    def definitions(self) -> list[Definition]:
        return [
            p.raster("INPUT", "Map", "A map from a fit or from Predict, on any scale."),
            common.model("If empty, the map's own is found, in its folder or among the recent models.", True),
            p.choice(
                "RULE",
                "Rule",
                "'max-precision-sensitivity' comes closest to the true size of the range, for rare and widespread "
                "species alike; 'max-sensitivity-specificity' best separates the records from the other points; "
                "'equal-sensitivity-specificity' errs equally on both; 'tenth-percentile' leaves out a tenth of "
                "new records; 'minimum-presence' leaves out none; 'value' is a number of your own.",
                (*RULES, "value"),
            ),
            p.number(
                "VALUE", "Value", "Your own threshold, in place of a rule: cells at or above it are present.", None
            ),
            p.map_output("OUTPUT", "Range", "1 where present, and 0 where absent."),
            p.polygons_output(
                "OUTPUT_POLYGONS",
                "Range polygons",
                "The boundary of the range: a polygon for each patch, with its true area in 'area_km2'.",
                on=False,
            ),
            p.number_result("THRESHOLD", "Threshold, on the map's scale"),
            p.number_result("AREA_KM2", "Area of the range (km²)"),
        ]

    def arguments(self, parameters: dict[str, Any], context: QgsProcessingContext) -> dict[str, Any]:
        from ..layers.models import model_of

        arguments = super().arguments(parameters, context)
        if arguments["VALUE"] is not None and arguments["RULE"] == self.parameterDefinition("RULE").defaultValue():
            arguments["RULE"] = "value"
        if not arguments["MODEL"] and arguments["RULE"] != "value":
            arguments["MODEL"] = model_of(arguments["INPUT"].path, context.project())
        return arguments

    def execute(self, run: Run) -> dict[str, Any]:
        from ...qgis_sdm.predict.threshold import CLASSES, COLOURS, threshold_map

        model, rule, traced = run["MODEL"] and run.model(), run["RULE"], run.outputs.wanted("OUTPUT_POLYGONS")
        cut = f"at {run['VALUE']:g}" if rule == "value" and run["VALUE"] is not None else rule
        cut = "" if rule == self.parameterDefinition("RULE").defaultValue() else f" ({cut})"
        title = (f"{model.name}: range" if model else "Range") + cut
        path = run.outputs.map("OUTPUT", title, Classes.of(CLASSES, COLOURS))
        with TemporaryDirectory() as scratch:
            path = path or (Path(scratch, "range.tif") if traced else None)
            feedback = run.feedback.part(0, 0.3 if traced else 1)
            threshold, area = threshold_map(run["INPUT"], model, rule, run["VALUE"], path, feedback)
            if path and traced:
                _write_polygons(run, path, title)
        return {"THRESHOLD": threshold, "AREA_KM2": area}


def _write_polygons(run: Run, path: Path, title: str) -> None:
    import pandas as pd

    from ...qgis_sdm.predict.outline import Outline

    outline = Outline(path)
    parts = ((pd.DataFrame({"area_km2": km2}), wkb) for wkb, km2 in outline.patches(run.feedback.part(0.3, 1)))
    run.outputs.layer(
        "OUTPUT_POLYGONS", title, pd.DataFrame({"area_km2": []}, dtype=float), [], outline.grid.crs, parts
    )
