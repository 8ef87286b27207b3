"""Whole studies with default settings, through sdm:study in one QGIS."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import harness  # noqa: F401 (it sets the paths, and keeps the services offline)
import numpy as np
import pandas as pd
from qgis.core import QgsProcessingContext, QgsProcessingFeedback

from support import read_raster
from tools.headless import headless_qgis


class Studies:
    def __init__(self, app, folder):
        self._registry, self.folder, self.output = app.processingRegistry(), folder, folder / "study"

    def run(self, algorithm="study", **parameters):
        """Its results. Tables are saved first, and a study's folder is `output`."""
        for name, value in parameters.items():
            if isinstance(value, pd.DataFrame):
                value.to_csv(value := self.folder / f"{name.lower()}.csv", index=False)
            parameters[name] = list(map(str, value)) if isinstance(value, list) else str(value)
        if algorithm == "study":
            shutil.rmtree(self.output, ignore_errors=True)
            parameters |= {"OUTPUT_FOLDER": str(self.output), "LOAD_LAYERS": False, "FIGURE_FORMAT": "svg"}
        feedback, tool = QgsProcessingFeedback(), self._registry.createAlgorithmById(f"sdm:{algorithm}")
        results, fine = tool.run(parameters, QgsProcessingContext(), feedback)
        if not fine:
            raise RuntimeError(feedback.textLog())
        return results

    def range_at(self, cells):
        """Masks of the (n, 2) cells: those in the last study's area, and those in its range."""
        codes = read_raster(self.output / "range.tif")[tuple(cells.T)]
        return np.isfinite(codes), codes == 1


@contextmanager
def studies():
    with headless_qgis() as app, tempfile.TemporaryDirectory() as folder:
        yield Studies(app, Path(folder))
