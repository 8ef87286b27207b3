"""What the report of a run shows: its summary, and a small copy of its richness map."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...evaluate.preview.maps import MapFrame, small_map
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
        """Return the richness map, thinned and cropped to the cells that have a value."""
        return None if self.richness is None else small_map(map_beside(self.richness), Feedback())
