"""Charts and figures: marks on axes, laid out as small multiples that share a legend."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import ClassVar, NamedTuple

from ..core.arrays import Array
from ..core.wording import CHARACTER_WIDTH, shortened
from .axes import Axis, Scale
from .canvas import Canvas, Shape, shape
from .colours import BLUE, PALETTE, Ramp
from .marks import Bars, Mark, Numbers
from .surfaces import Cells, Surface

PAGE_WIDTH = 780  # pixels, as in page.css, so that text has the same size in every chart
TALLEST = 620  # of a chart with a fixed aspect, so that it prints on one page with its caption


@dataclass(frozen=True)
class Chart:
    marks: Sequence[Mark]  # later ones lie on top
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    title: str = ""
    flag: str = ""  # a few words of caution under the title
    height: float | None = None  # pixels inside the axes; None: to suit the width or the categories
    aspect: float | None = None  # height over width inside the axes, for maps and ROC curves


def bar_chart(names: Sequence[str], series: Mapping[str, Numbers], axis: Axis, title: str = "") -> Chart:
    """Lying bars, a row for each name. A single series may have the label ''."""
    marks = [Bars(values, slot=(i, len(series)), label=label) for i, (label, values) in enumerate(series.items())]
    return Chart(marks, axis, Axis(categories=names), title)


def heat_map(values: Array, rows: Sequence[str], columns: Sequence[str], ramp: Ramp, spec: str = ".2f") -> Chart:
    height = len(rows) * max(12, min(34, 600 // max(len(rows), 1)))
    return Chart([Cells(values, ramp, spec=spec)], Axis(categories=columns), Axis(categories=rows), height=height)


class Drawing(NamedTuple):
    chart: Chart
    width: float
    height: float
    left: float
    top: float
    frame: list[Shape]  # grid, ticks and labels, relative to the canvas
    canvas: Canvas


class Key(NamedTuple):
    label: str
    colour: str
    swatch: str


@dataclass(frozen=True)
class Figure:
    charts: Sequence[Chart]
    caption: str = ""
    columns: int = 1
    kind: ClassVar[str] = "figure"

    @property
    def legend(self) -> list[Key]:
        marks = {mark.label: mark for chart in self.charts for mark in chart.marks if mark.label}
        taken = {mark.colour for mark in marks.values()}
        free = cycle([colour for colour in PALETTE if colour not in taken] or PALETTE)
        return [Key(label, mark.colour or next(free), mark.swatch) for label, mark in marks.items()]

    @property
    def drawings(self) -> list[Drawing]:
        colours = {key.label: key.colour for key in self.legend}
        return [_draw(chart, PAGE_WIDTH / self.columns, colours) for chart in self.charts]

    @staticmethod
    def ramps(chart: Chart) -> list[Ramp]:
        return [mark.ramp for mark in chart.marks if isinstance(mark, Surface) and mark.ramp.label]


def _draw(chart: Chart, width: float, colours: Mapping[str, str]) -> Drawing:
    extents = [mark.extent() for mark in chart.marks]
    x, y = Scale.of(chart.x, [extent[0] for extent in extents]), Scale.of(chart.y, [extent[1] for extent in extents])
    height = chart.height or _natural_height(chart, width)
    y_ticks = y.ticks(max(3, int(height / 38)))
    left = min(_widest(y_ticks), width * 0.36) + (26 if chart.y.label else 10)
    inner = width - left - 16
    if chart.aspect:
        height = min(inner * chart.aspect, chart.height or TALLEST)
        inner = height / chart.aspect
    canvas = Canvas(x, y, inner, height)
    for mark in chart.marks:
        mark.draw(canvas, mark.colour or colours.get(mark.label, BLUE))
    frame, below = _x_axis(canvas)
    frame += _y_axis(canvas, y_ticks, left)
    return Drawing(chart, width, 6 + height + below, left + (width - left - 16 - inner) / 2, 6, frame, canvas)


def _natural_height(chart: Chart, width: float) -> float:
    if chart.y.categories is None:
        return min(260, width * 0.55)
    side_by_side = max((mark.slot[1] for mark in chart.marks if isinstance(mark, Bars)), default=1)
    return max(len(chart.y.categories), 1) * (12 + 7 * side_by_side)


def _widest(ticks: Sequence[tuple[float, str]]) -> float:
    return CHARACTER_WIDTH * max((len(label) for _, label in ticks), default=0)


def _x_axis(canvas: Canvas) -> tuple[list[Shape], float]:
    """The shapes, and the pixels that they need under the canvas."""
    scale, bottom, shapes = canvas.x, canvas.height, []
    ticks = scale.ticks(int(canvas.width / max(canvas.width / 12, 30, _widest(scale.ticks(5)) + 6)))
    named = scale.axis.categories is not None
    upright = named and _widest(ticks) * len(ticks) > canvas.width
    below = 10 + (min(_widest(ticks), 130) if upright else 10) if ticks else 4
    for value, label in ticks[:: math.ceil(len(ticks) * 10 / canvas.width) or 1]:
        x = float(canvas.across(value))
        if not named:
            shapes.append(shape("path", d=f"M{x:.1f} 0V{bottom + 3:.1f}", class_="grid"))
        if upright:
            turn = f"translate({x + 3.5:.1f} {bottom + 6:.1f})rotate(-90)"
            shapes.append(shape("text", shortened(label, 131), label, transform=turn, class_="end"))
        else:
            shapes.append(shape("text", label, x=x, y=bottom + 15, class_="middle"))
    if label := scale.axis.label:
        below += 17
        text = shortened(label, canvas.width + 30)
        shapes.append(shape("text", text, label, x=canvas.width / 2, y=bottom + below - 5, class_="middle title"))
    return shapes, below


def _y_axis(canvas: Canvas, ticks: Sequence[tuple[float, str]], left: float) -> list[Shape]:
    axis, shapes = canvas.y.axis, []
    for value, label in ticks:
        y = float(canvas.down(value))
        if axis.categories is None:
            shapes.append(shape("path", d=f"M-3 {y:.1f}H{canvas.width:.1f}", class_="grid"))
        text = shortened(label, left - (25 if axis.label else 9))
        shapes.append(shape("text", text, label * (text != label), x=-6, y=y + 3.5, class_="end"))
    if axis.label:
        turn = f"translate({12 - left:.1f} {canvas.height / 2:.1f})rotate(-90)"
        text = shortened(axis.label, canvas.height + 30)
        shapes.append(shape("text", text, axis.label, transform=turn, class_="middle title"))
    return shapes
