"""Write docs/reference/ from the algorithms' own declarations: python -m tools.reference."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import stubs
from .qgis_process import ROOT, WORK, clean_profile, linked_plugin

FOLDER = ROOT / "docs" / "reference"

_HEAD = "<!-- Written by `make docs` from the algorithms' help texts: edit those, not this. -->\n"
_KINDS = {
    "source": "layer or table",
    "layer": "polygons or raster",
    "multilayer": "several files",
    "field": "column",
    "string": "text",
    "boolean": "true or false",
    "crs": "CRS",
    "vector": "layer",
    "sink": "output layer or table",
    "rasterDestination": "output raster",
    "fileDestination": "output file",
    "folderDestination": "output folder",
}


def pages(algorithms: Iterable[Any]) -> dict[str, str]:
    """Each page's text by file name: one for each toolbox group, and an index."""
    groups: dict[str, list[Any]] = {}
    for algorithm in sorted(algorithms, key=lambda algorithm: (algorithm.group(), algorithm.id())):
        groups.setdefault(algorithm.groupId(), []).append(algorithm)
    index = [_HEAD, "# Algorithm reference\n", "| group | algorithm | id |", "| --- | --- | --- |"]
    texts = {}
    for group, members in groups.items():
        title = members[0].group().lstrip("0123456789 ")
        texts[f"{group}.md"] = "\n".join(_page(title, members))
        for each in members:
            index.append(
                f"| {title} | [{each.displayName()}]({group}.md#{each.id().replace(':', '')}) | `{each.id()}` |"
            )
    return texts | {"README.md": "\n".join(index) + "\n"}


def written() -> list[Path]:
    """The pages that this script wrote. The others in the folder are written by hand."""
    return [page for page in FOLDER.glob("*.md") if page.read_text(encoding="utf-8").startswith(_HEAD)]


def _page(title: str, algorithms: list[Any]) -> Iterator[str]:
    yield from (_HEAD, f"# {title}\n")
    rows = {algorithm.id(): list(_rows(algorithm)) for algorithm in algorithms}
    counts = {row: sum(row in each for each in rows.values()) for each in rows.values() for row in each}
    shared = [row for row, count in counts.items() if count > max(4, len(algorithms) / 2)] if title == "Fit" else []
    if shared:
        yield "## Shared parameters\n\nEvery method has these, except that presence-only methods take no offsets.\n"
        yield from _table(shared)
    for algorithm in algorithms:
        yield f"## {algorithm.id()}\n\n**{algorithm.displayName()}.** {_text(algorithm.shortHelpString())}\n"
        yield from _table([row for row in rows[algorithm.id()] if row not in shared])


def _table(rows: list[str]) -> Iterator[str]:
    if rows:
        yield from ("| name | takes | default | meaning |", "| --- | --- | --- | --- |", *rows, "")


def _rows(algorithm: Any) -> Iterator[str]:
    from qgis.core import Qgis

    for parameter in algorithm.parameterDefinitions():
        kind, default = parameter.type(), parameter.defaultValue()
        takes = ", ".join(f"`{option}`" for option in parameter.options()) if kind == "enum" else _KINDS.get(kind, kind)
        needed = "" if parameter.flags() & Qgis.ProcessingParameterFlag.Optional else "required"
        shown = needed if default in (None, "") else f"`{default:g}`" if isinstance(default, float) else f"`{default}`"
        meaning = _text(f"{parameter.description()}. {parameter.help()}").replace("|", "\\|").replace("\n", " ")
        yield f"| `{parameter.name()}` | {takes} | {shown.lower() if kind == 'boolean' else shown} | {meaning} |"
    for output in algorithm.outputDefinitions():
        if algorithm.parameterDefinition(output.name()) is None and not output.name().startswith("CHILD_"):
            yield f"| `{output.name()}` | result | | {_text(output.description())}. |"


def _text(plain: str) -> str:
    return plain.replace("<", "&lt;").replace("*", "\\*")


if __name__ == "__main__":
    os.environ.update(clean_profile(WORK / "home"))
    sys.path.insert(0, str(linked_plugin()))
    from qgis.analysis import QgsNativeAlgorithms
    from qgis.core import QgsApplication

    import sdm_toolbox

    app = QgsApplication([], False)
    app.initQgis()
    app.processingRegistry().addProvider(QgsNativeAlgorithms())
    plugin = sdm_toolbox.classFactory(None)
    plugin.initProcessing()
    FOLDER.mkdir(exist_ok=True)
    for stale in written():
        stale.unlink()
    for name, text in pages(app.processingRegistry().providerById("sdm").algorithms()).items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    stubs.write()
