"""Colours that readers with any kind of colour blindness can tell apart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.wording import show

# Okabe and Ito's palette, with the strongest colours first.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY, BLACK, YELLOW = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#222222",
    "#f0e442",
)
GREY = "#8c9399"

SEQUENTIAL = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")
DIVERGING = ("#00507f", "#56a5d4", "#f0f0f0", "#eb9a5c", "#9e3d00")


@dataclass(frozen=True)
class Ramp:
    """Values from `low` to `high` as colours, with a bar in the legend. The default colours are viridis."""

    label: str
    low: float = 0.0
    high: float = 1.0
    colours: tuple[str, ...] = SEQUENTIAL
    ticks: tuple[str, ...] = ()  # evenly spaced labels for the bar, instead of its end and middle values

    def shares(self, values: Array) -> Array:
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low or 1), 0, 1)

    def rgb(self, shares: Array) -> Array:
        """(..., 3) uint8."""
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours])
        positions = np.linspace(0, 1, len(stops))
        return np.stack([np.interp(shares, positions, channel) for channel in stops.T], -1).round().astype(np.uint8)

    @property
    def tick_labels(self) -> tuple[str, ...]:
        return self.ticks or tuple(show(value, ".3g") for value in np.linspace(self.low, self.high, 3))
