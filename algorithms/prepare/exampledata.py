"""sdm:exampledata"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..framework import common
from ..framework import parameters as p
from ..framework.base import Algorithm, Definition

if TYPE_CHECKING:
    from ..framework.run import Run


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
        return [*p.advanced(size), *common.seed(), p.folder_output("OUTPUT_FOLDER", "Folder", "Where the files go.")]

    def execute(self, run: Run) -> None:
        from ...qgis_sdm.example.files import write_example

        write_example(run.outputs.folder("OUTPUT_FOLDER"), run["SIZE"], run["SEED"], run.feedback)
