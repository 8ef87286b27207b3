"""sdm:exampledata"""

from __future__ import annotations

from pathlib import Path

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition
from ..framework.run import Run
from ..layers.styles import Classes, Ramp, style_xml

# From the top of the legend down. The truth and the effort stay out, lest they be taken for predictors.
_POINTS_AND_SHAPES = ("occurrences.csv", "target_group.csv", "survey.csv", "expert_range.gpkg", "roads.gpkg")
_RASTERS = ("temperature", "rainfall", "seasonality", "elevation", "landcover", "road_distance")
_SHOWN = ("occurrences", "expert_range", "roads", "temperature")
_COVER = ("#1b7837", "#a6dba0", "#e7d37a", "#b35806", "#999999")
_GREYS = ("#737373", "#d9d9d9")  # a predictor that shows beside a result must not be taken for part of it


class ExampleData(Algorithm):
    key, title, section = "exampledata", "Make example data", "prepare"
    about = (
        "Makes up an island with terrain, climate now and later, land cover and roads, and a species that lives "
        "there.\n\nIts records were collected mostly near roads, as real ones are. Since its true distribution is "
        "known, you can see how close each model comes. README.txt in the folder describes the files."
    )
    keywords = ("demo", "tutorial", "sample", "virtual")

    def definitions(self) -> list[Definition]:
        width = "The rasters' width in cells. Their height is three quarters of it."
        size = p.number("SIZE", "Size", width, 400, 20, 20_000, whole=True)
        return [
            *p.advanced(size),
            *common.seed(),
            *common.load_layers("In one group."),
            p.folder_output("OUTPUT_FOLDER", "Folder", "Where the files go."),
        ]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.prepare.example import FILES, write_example

        written = run.outputs.folder("OUTPUT_FOLDER", FILES)
        write_example(written, run["SIZE"], run["SEED"], run.feedback)
        if run["LOAD_LAYERS"]:
            _load(run, written)


def _load(run: Run, written: Path) -> None:
    from ...qgis_sdm.prepare.island import LAND_COVER

    cover, plain = Classes.of(LAND_COVER, _COVER), Ramp(None, colours=_GREYS)
    styles = {f"{name}.tif": cover if name == "landcover" else plain for name in _RASTERS}
    for place, file in enumerate([*_POINTS_AND_SHAPES, *styles]):
        path = run.outputs.results["OUTPUT_FOLDER"] / file
        style = style_xml(styles[file], written / file) if file in styles else ""
        run.outputs.load_in_group(path, path.stem, "Example island", -place, style, path.stem in _SHOWN, rename=False)
