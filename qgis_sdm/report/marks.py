"""What a chart can show. Coordinates are any sequences of numbers; NaN leaves a gap."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Array, first_of_each
from ..core.wording import show
from .canvas import Canvas, path
from .colours import GREY

Numbers = Sequence[float] | Array
HOVER_POINTS = 21  # along a line
MOST_TIPS = 3000  # more points than this are drawn as one shape, without tooltips


@dataclass(frozen=True)
class Mark(ABC):
    _: KW_ONLY
    label: str = ""  # in the legend and the tooltips. Within a figure, one label has one colour
    colour: str | None = None  # None: the label's
    swatch: ClassVar[str] = "box"

    def extent(self) -> tuple[Any, Any]:
        """The x and y values that the axes must reach."""
        return (), ()

    @abstractmethod
    def draw(self, canvas: Canvas, colour: str) -> None: ...


@dataclass(frozen=True)
class Line(Mark):
    """Points joined in the order given, so also a path or an outline."""

    x: Numbers
    y: Numbers
    dashed: bool = False
    faint: bool = False  # thin and pale, with one tooltip: for a fold among many
    dots: bool = False
    tips: Sequence[str] | None = None  # for each dot

    @property
    def swatch(self) -> str:  # type: ignore[override]
        return "dashed" if self.dashed else "faint" if self.faint else "line"

    def extent(self) -> tuple[Any, Any]:
        return self.x, self.y

    def draw(self, canvas: Canvas, colour: str) -> None:
        x, y = canvas.across(self.x), canvas.down(self.y)
        moves = np.hypot(np.diff(x.round(), prepend=np.nan), np.diff(y.round(), prepend=np.nan)) != 0
        canvas.add("path", tip=self.label, d=path(x[moves], y[moves]), stroke=colour, class_=f"stroke {self.swatch}")
        if self.dots:
            Points(self.x, self.y, self.tips, label=self.label).draw(canvas, colour)
        elif not self.faint:
            known = np.flatnonzero(np.isfinite(x + y) & moves)
            for i in known[:: max(1, len(known) // (HOVER_POINTS - 1))]:
                tip = canvas.tip(self.label, self.x[i], self.y[i])
                canvas.add("circle", tip=tip, cx=x[i], cy=y[i], r=5, fill=colour, class_="hover")


def ellipse(centre: Numbers, covariance: Array, squared_distance: float, **style: Any) -> Line:
    """The contour of a two-dimensional Mahalanobis distance. `style` is as for a Line."""
    variances, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 97)
    x, y = directions * np.sqrt(np.maximum(variances, 0) * squared_distance) @ [np.cos(angles), np.sin(angles)]
    return Line(x + centre[0], y + centre[1], **style)


@dataclass(frozen=True)
class Band(Mark):
    x: Numbers
    low: Numbers
    high: Numbers
    swatch = "band"

    def extent(self) -> tuple[Any, Any]:
        return self.x, (self.low, self.high)

    def draw(self, canvas: Canvas, colour: str) -> None:
        x, low, high = canvas.across(self.x), canvas.down(self.low), canvas.down(self.high)
        known = np.isfinite(x + low + high)
        outline = path(np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]])
        canvas.add("path", tip=self.label, d=outline, fill=colour, class_="band")


@dataclass(frozen=True)
class Points(Mark):
    x: Numbers
    y: Numbers
    tips: Sequence[str] | None = None  # None: the label and the coordinates
    radius: float = 3.0
    hollow: bool = False

    @property
    def swatch(self) -> str:  # type: ignore[override]
        return "ring" if self.hollow else "dot"

    def extent(self) -> tuple[Any, Any]:
        return self.x, self.y

    def draw(self, canvas: Canvas, colour: str) -> None:
        x, y = canvas.across(self.x), canvas.down(self.y)
        shown = np.flatnonzero(np.isfinite(x + y))
        if len(shown) > MOST_TIPS:  # so that the page's size has a bound, leave out points that others cover
            shown = shown[first_of_each(x[shown] // self.radius * 1e5 + y[shown] // self.radius)]
        if len(shown) > MOST_TIPS:
            dots = "".join(f"M{a:.0f} {b:.0f}h0" for a, b in zip(x[shown], y[shown], strict=True))
            canvas.add("path", tip=self.label, d=dots, stroke=colour, stroke_width=2 * self.radius, class_="cloud")
            return
        paint = {"stroke" if self.hollow else "fill": colour, "class_": self.swatch}
        xs, ys = np.asarray(self.x, float), np.asarray(self.y, float)
        for i in shown.tolist():
            tip = canvas.tip(self.label, xs[i], ys[i]) if self.tips is None else self.tips[i]
            canvas.add("circle", tip=tip, cx=x[i], cy=y[i], r=self.radius, **paint)


@dataclass(frozen=True)
class Rug(Mark):
    """Where the data lie along the x axis."""

    x: Numbers
    top: bool = False
    swatch = "rug"

    def extent(self) -> tuple[Any, Any]:
        return self.x, ()

    def draw(self, canvas: Canvas, colour: str) -> None:
        x, y = canvas.across(self.x), 0 if self.top else canvas.height - 6
        ticks = "".join(f"M{a:.0f} {y:.0f}v6" for a in np.unique(x[np.isfinite(x)].round()))
        canvas.add("path", tip=self.label, d=ticks, stroke=colour, class_="rug")


@dataclass(frozen=True)
class Rule(Mark):
    """A reference line across the chart, at `x` or at `y`."""

    x: float | None = None
    y: float | None = None
    _: KW_ONLY
    colour: str | None = GREY
    swatch = "dashed"

    def extent(self) -> tuple[Any, Any]:
        return [self.x], [self.y]

    def draw(self, canvas: Canvas, colour: str) -> None:
        x = np.array([0.0, canvas.width]) if self.x is None else canvas.across([self.x] * 2)
        y = np.array([0.0, canvas.height]) if self.y is None else canvas.down([self.y] * 2)
        tip = f"{self.label} {show(self.y if self.x is None else self.x)}".strip()
        canvas.add("path", tip=tip, d=path(x, y), stroke=colour, class_="stroke rule")


@dataclass(frozen=True)
class Bars(Mark):
    """A bar for each category of whichever axis has categories, from that chart's zero or lower limit."""

    values: Numbers
    low: Numbers | None = None  # whiskers
    high: Numbers | None = None
    slot: tuple[int, int] = (0, 1)  # this series' position among those that stand side by side, and their number

    def extent(self) -> tuple[Any, Any]:
        reach = np.concatenate([[0], *(part for part in (self.values, self.low, self.high) if part is not None)])
        return reach, reach  # an axis of categories ignores it

    def draw(self, canvas: Canvas, colour: str) -> None:
        lying = canvas.y.axis.categories is not None
        names, along, beside = (
            (canvas.y, canvas.across, canvas.down) if lying else (canvas.x, canvas.down, canvas.across)
        )
        thickness = 0.76 / self.slot[1]

        def outline(lengths: Numbers, sides: Numbers) -> str:
            return path(along(lengths), beside(sides)) if lying else path(beside(sides), along(lengths))

        for i, value in enumerate(np.asarray(self.values, float)):
            if not np.isfinite(value):
                continue
            side = i - 0.38 + self.slot[0] * thickness
            tip = "\n".join(filter(None, (self.label, f"{names.describe(i)}: {show(value)}")))
            bar = outline([0, value, value, 0], [side, side, side + thickness, side + thickness])
            canvas.add("path", tip=tip, d=bar, fill=colour, class_="bar")
            if self.low is not None and self.high is not None:
                whisker = outline([self.low[i], self.high[i]], [side + thickness / 2] * 2)
                canvas.add(
                    "path", tip=f"{tip} ({show(self.low[i])} to {show(self.high[i])})", d=whisker, class_="whisker"
                )
