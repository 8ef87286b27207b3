"""How a species spreads: the settings of a dispersal model, and the random draws that they describe."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.random import Generator

# A year's advance, with mean 1.
KERNELS: dict[str, Callable[[Generator], float]] = {
    "exponential": lambda rng: rng.exponential(),
    "gaussian": lambda rng: rng.rayleigh(math.sqrt(2 / math.pi)),  # the length of a normal step on a plane
    "fat-tailed": lambda rng: rng.lognormal(-1.125, 1.5),
}


@dataclass(frozen=True)
class Spread:
    """The parameters of sdm:dispersal that say how a species spreads."""

    spread_km: float  # a front's mean advance in a year
    jump_km: float | None = None  # the mean of an exponential distance
    kernel: str = "exponential"
    spread_uncertainty: float = 0.3  # the coefficient of variation of `spread_km` between runs
    jumps: float = 0.2  # a year, from the whole range
    runs: int = 200

    @property
    def mean_jump_km(self) -> float:
        return 10 * self.spread_km if self.jump_km is None else self.jump_km

    def speed(self, rng: Generator) -> float:
        """Draw one run's mean advance in km a year."""
        variance = math.log1p(self.spread_uncertainty**2)
        return self.spread_km * rng.lognormal(-variance / 2, math.sqrt(variance))
