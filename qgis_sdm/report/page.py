"""A page: sections of paragraphs, warnings, tables and figures. Every string in it is text, never markup."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..core.feedback import Feedback
from ..core.version import VERSION
from ..core.wording import show
from .figures import Figure

if TYPE_CHECKING:
    from jinja2 import Template


@dataclass(frozen=True)
class Heading:
    text: str
    kind: ClassVar[str] = "heading"


@dataclass(frozen=True)
class Caution:
    """A warning, in a box."""

    text: str
    kind: ClassVar[str] = "caution"


@dataclass(frozen=True)
class Code:
    text: str
    kind: ClassVar[str] = "code"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    kind: ClassVar[str] = "bullets"


@dataclass(frozen=True)
class Facts:
    """A row of headline figures: each a value and what it is."""

    items: Sequence[tuple[str, str]]
    kind: ClassVar[str] = "facts"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # text, numbers, or None
    caption: str = ""
    specs: Mapping[str, str] = field(default_factory=dict)  # number formats by column name, such as '.3f' or '.1%'
    strong: Collection[int] = ()  # rows to stand out
    kind: ClassVar[str] = "table"

    @property
    def numeric(self) -> list[bool]:
        return [
            any(isinstance(row[i], Real) and not isinstance(row[i], bool) for row in self.rows)
            for i in range(len(self.header))
        ]

    @property
    def cells(self) -> list[list[str]]:
        specs = [self.specs.get(name) for name in self.header]
        return [[show(value, spec) for value, spec in zip(row, specs, strict=True)] for row in self.rows]


Block = str | Heading | Caution | Code | Bullets | Facts | Table | Figure  # a str is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A document, as plain data."""

    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    live: bool = False  # it reloads itself

    def without_figures(self) -> Page:
        parts = [Section(part.title, [b for b in part.blocks if not isinstance(b, Figure)]) for part in self.sections]
        return replace(self, sections=parts)

    @property
    def figures(self) -> list[Figure]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Figure)]


def write_page(
    page: Page,
    path: str | Path | None,
    figure_folders: Sequence[str | Path] = (),
    figure_format: str = "pdf",
    feedback: Feedback | None = None,
) -> None:
    """Write a page as one HTML file, if there is a `path`, and its figures as files in each of the folders.

    Each figure is drawn once. `figure_format` is 'pdf', 'svg' or 'png'. The page replaces an earlier file in one step,
    so a browser never sees half of it.
    """
    for folder in figure_folders:
        Path(folder).mkdir(parents=True, exist_ok=True)

    def drawn(figure: Figure) -> str:
        if feedback:
            feedback.check()
        files = [Path(folder, f"{figure.name}.{figure_format}") for folder in figure_folders]
        return figure.write(files, inline=path is not None)

    if path is None:
        for figure in page.figures if figure_folders else ():
            drawn(figure)
        return
    html, draft = render(page, drawn), Path(path).with_name(f".{Path(path).name}.part")
    try:
        draft.write_text(html, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def render(page: Page, drawn: Callable[[Figure], str] = Figure.write) -> str:
    """Return a page's whole HTML document. `drawn` turns a figure into an SVG element."""
    return _template().render(page=page, drawn=drawn, version=VERSION)


@cache
def _template() -> Template:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html")
