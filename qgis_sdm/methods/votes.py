"""What the presence-only ensembles share: their score is the share of members that take a site in."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from .base import Fit
from .columns import Standardiser
from .settings import Setting

VOTES = Setting(
    "VOTES",
    "Members",
    "How many members vote. More give finer steps of suitability.",
    int,
    100,
    minimum=1,
    maximum=2000,
)


@dataclass(frozen=True)
class Vote(Fit):
    standardiser: Standardiser
    voters: tuple[Any, ...]

    keeps_records = True
    uses_background = False

    @abstractmethod
    def count(self, rows: Array) -> Array:
        """Return the votes for each column of the standardised (q, n) rows."""

    def log_ratio(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.count(self.standardiser(values).T) / len(self.voters))
