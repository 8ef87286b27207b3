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
    km: float  # a front's mean advance in a year
    jump_km: float  # the mean of an exponential distance
    kernel: str = "exponential"
    speed_cv: float = 0.3  # the coefficient of variation of `km` between runs
    jumps: float = 0.2  # a year, from the whole range
    runs: int = 200

    def speed(self, rng: Generator) -> float:
        variance = math.log1p(self.speed_cv**2)
        return self.km * rng.lognormal(-variance / 2, math.sqrt(variance))

    def year(self, rng: Generator) -> float:
        return KERNELS[self.kernel](rng)
