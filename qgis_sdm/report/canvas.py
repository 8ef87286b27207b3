"""The drawing surface of one chart. It holds plain shapes; the template turns them into SVG and escapes them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from .axes import Scale


class Shape(NamedTuple):
    tag: str
    attributes: dict[str, Any]
    text: str = ""
    tip: str = ""


def shape(tag: str, text: str = "", tip: str = "", **attributes: Any) -> Shape:
    """Keywords become SVG attributes: `stroke_width` is stroke-width, and `class_` is class."""
    return Shape(
        tag,
        {
            name.rstrip("_").replace("_", "-"): f"{value:.2f}".rstrip("0").rstrip(".")
            if isinstance(value, float)
            else value
            for name, value in attributes.items()
            if value is not None
        },
        text,
        tip,
    )


def path(x: Array, y: Array) -> str:
    """SVG path data through these pixels, broken at missing values."""
    steps, drawing = [], False
    for a, b, known in zip(x.tolist(), y.tolist(), np.isfinite(x + y).tolist(), strict=True):
        if known:
            steps.append(f"{'L' if drawing else 'M'}{a:.1f} {b:.1f}")
        drawing = known
    return "".join(steps)


@dataclass
class Canvas:
    """The area inside the axes, in pixels from its top left corner."""

    x: Scale
    y: Scale
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)

    def across(self, values: Any) -> Array:
        return self.x.shares(values) * self.width

    def down(self, values: Any) -> Array:
        shares = self.y.shares(values)
        return (1 - shares if self.y.axis.categories is None else shares) * self.height

    def add(self, tag: str, text: str = "", tip: str = "", **attributes: Any) -> None:
        self.shapes.append(shape(tag, text, tip, **attributes))

    def tip(self, label: str, x: float, y: float) -> str:
        """The tooltip of a point that has none of its own."""
        places = (
            f"{scale.axis.label or name}: {scale.describe(value)}"
            for scale, name, value in ((self.x, "x", x), (self.y, "y", y))
        )
        return "\n".join(filter(None, (label, *places)))
