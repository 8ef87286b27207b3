"""What the report of a run shows: its summary, and a small copy of its richness map."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..geo.borders import border_lines
from ..geo.grid import Window
from ..review.maps import MOST_PIXELS, MapFrame
from ..review.overview import Lattice
from .richness import map_beside


@dataclass(frozen=True, eq=False)
class RunOverview:
    summary: pd.DataFrame
    method: str
    richness: Path | None  # None without rasters
    meaning: str = ""  # of its values

    def richness_map(self, world_map: str | None) -> tuple[MapFrame, Array] | None:
        """Thinned, and cropped to the cells that have a value."""
        if self.richness is None:
            return None
        stack, lattice = map_beside(self.richness), Lattice()
        list(stack.scan(lambda window, block: lattice.add(window, *block), Feedback()))
        cells, (values,) = lattice.gathered()
        first = cells.min(axis=0)
        step = lattice.step * math.ceil((np.ptp(cells, axis=0).max() / lattice.step + 1) / MOST_PIXELS)
        rows, columns = ((cells - first) // step).T
        pixels = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        pixels[rows, columns] = values
        grid = stack.grid.part(Window(first[0], first[1], len(pixels), pixels.shape[1]))
        grid = replace(grid, dx=step * grid.dx, dy=step * grid.dy)
        return MapFrame(grid, border_lines(world_map, grid)), pixels
