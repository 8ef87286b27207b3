"""What the report of a run shows: its summary, and a small copy of its richness map."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...evaluate.preview.maps import MapFrame, map_grid
from ...evaluate.preview.summary import Lattice
from ...geo.borders import border_lines
from .richness import map_beside


@dataclass(frozen=True, eq=False)
class RunOverview:
    """A run's summary table, and its richness map if it has one."""

    summary: pd.DataFrame
    method: str
    richness: Path | None  # None without rasters
    meaning: str = ""  # of its values
    uncorrected: bool = False  # for sampling effort

    def richness_map(self) -> tuple[MapFrame, Array] | None:
        """Thinned, and cropped to the cells that have a value."""
        if self.richness is None:
            return None
        stack, lattice = map_beside(self.richness), Lattice()
        list(stack.scan(lambda window, block: lattice.add(window, *block), Feedback()))
        cells, (values,) = lattice.gathered()
        grid = map_grid(stack.grid, cells, lattice.step)
        pixels = np.full(grid.whole.shape, np.nan)
        pixels[tuple(grid.cells(stack.grid.centres(cells)).T)] = values
        return MapFrame(grid, border_lines(grid)), pixels
