"""Marks that colour an area by value: a heat map's cells, and a map."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.wording import CHARACTER_WIDTH, show
from .canvas import Canvas
from .colours import Ramp
from .marks import Mark

SHADES = 127  # more than the eye tells apart, and few enough to compress well
MOST_CELLS = 4000  # a larger heat map is one picture, without tooltips


@dataclass(frozen=True)
class Surface(Mark):
    """A grid of values as a picture. NaN is transparent."""

    values: Array  # (rows, columns), the top row first
    ramp: Ramp
    bounds: tuple[float, float, float, float] = (0, 0, 1, 1)  # left, bottom, right, top

    def extent(self) -> tuple[Any, Any]:
        return self.bounds[::2], self.bounds[1::2]

    def draw(self, canvas: Canvas, colour: str) -> None:
        (left, right), (bottom, top) = canvas.across(self.bounds[::2]), canvas.down(self.bounds[1::2])
        self.paint(canvas, left, top, right - left, bottom - top)

    def paint(self, canvas: Canvas, x: float, y: float, width: float, height: float) -> None:
        from PIL import Image

        shades = np.nan_to_num(self.ramp.shares(self.values) * (SHADES - 1), nan=SHADES).round().astype(np.uint8)
        image, png = Image.fromarray(shades), io.BytesIO()
        image.putpalette(self.ramp.rgb(np.arange(SHADES + 1) / (SHADES - 1)).tobytes())
        image.save(png, "PNG", transparency=SHADES)
        address = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        box = {"x": x, "y": y, "width": width, "height": height, "preserveAspectRatio": "none"}
        canvas.add("image", "", "", href=address, class_="coarse" if shades.shape[1] < width else None, **box)


@dataclass(frozen=True)
class Cells(Surface):
    """A value for each pair of the two axes' categories, written in its cell where there is room."""

    spec: str = ".2f"

    def draw(self, canvas: Canvas, colour: str) -> None:
        values = np.asarray(self.values, float)
        if values.size > MOST_CELLS:
            self.paint(canvas, 0, 0, canvas.width, canvas.height)
            return
        height, width = canvas.height / values.shape[0], canvas.width / values.shape[1]
        for row, column in np.argwhere(np.isfinite(values)).tolist():
            rgb, text = self.ramp.rgb(self.ramp.shares(values[row, column])), show(values[row, column], self.spec)
            tip = f"{canvas.y.describe(row)}, {canvas.x.describe(column)}: {text}"
            x, y, fill = column * width, row * height, "#" + rgb.tobytes().hex()
            canvas.add("rect", tip=tip, x=x, y=y, width=width, height=height, fill=fill, class_="cell")
            if len(text) * CHARACTER_WIDTH <= width and height >= 12:
                ink = "value" if rgb @ [0.3, 0.59, 0.11] > 135 else "value light"
                canvas.add("text", text, x=x + width / 2, y=y + height / 2 + 3.5, class_=ink)


@dataclass(frozen=True)
class ScaleBar(Mark):
    """A round distance in the lower left corner of a map."""

    km_per_unit: float  # along the x axis

    def draw(self, canvas: Canvas, colour: str) -> None:
        across = (canvas.x.high - canvas.x.low) * self.km_per_unit
        power = 10 ** np.floor(np.log10(across / 4))
        km = max(k * power for k in (1, 2, 5) if k * power <= across / 4)
        y = canvas.height - 10
        canvas.add("path", d=f"M10 {y - 4:.0f}v4h{km / across * canvas.width:.1f}v-4", class_="scale")
        canvas.add("text", f"{show(km)} km", x=13, y=y - 7, class_="halo")
