"""Write qgis_sdm/__init__.pyi: python -m tools.stubs.

The public functions get their keywords from the engine's dataclasses as they are imported. An editor runs no code, so
it needs them written out.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from textwrap import indent
from typing import Any

import qgis_sdm

from .qgis_process import ROOT

PATH = ROOT / "qgis_sdm" / "__init__.pyi"

_HEAD = """\
# Written by `make docs` from the functions' signatures: edit those, not this.
from typing import Any

import pandas as pd

from .api import classifier, study
from .core.arrays import Array
from .core.errors import SdmError as SdmError
from .fitting.given import FilePath, Names, Paths, Renaming, Shapes, Table
from .fitting.options import Options as Options
from .methods.settings import Settings
from .model import model as engine
from .model.intervals import Interval

__version__: str

class Study(study.Study): ...
"""


def declaration(name: str, function: Callable[..., Any], method: bool = False) -> str:
    """Write a function's signature with a parameter on each line, and its docstring."""
    found, lines = inspect.signature(function), ["self"] if method else []
    for each in list(found.parameters.values())[len(lines) :]:
        if each.kind == each.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        lines.append(f"{each.name}: {each.annotation}" + ("" if each.default is each.empty else f" = {each.default!r}"))
    body = f'"""{inspect.cleandoc(function.__doc__)}\n"""' if function.__doc__ else "..."
    parameters = "".join(f"    {line},\n" for line in lines)
    return f"def {name}(\n{parameters}) -> {found.return_annotation}:\n{indent(body, '    ')}\n"


def subclass(name: str, parent: str, methods: dict[str, Callable[..., Any]]) -> str:
    members = "\n".join(declaration(*each, method=True) for each in methods.items())
    return f"class {name}({parent}):\n{indent(members, '    ')}"


def stub() -> str:
    functions = {name: each for name in qgis_sdm.__all__ if inspect.isfunction(each := getattr(qgis_sdm, name))}
    methods = {name: each for name, each in vars(qgis_sdm.Model).items() if inspect.isfunction(each)}
    classes = [
        subclass("Model", "engine.Model", methods),
        subclass("SdmClassifier", "classifier.SdmClassifier", {"__init__": qgis_sdm.SdmClassifier.__init__}),
    ]
    return "\n".join([_HEAD, *classes, *(declaration(*each) for each in functions.items())])


def write() -> None:
    PATH.write_text(stub(), encoding="utf-8")


if __name__ == "__main__":
    write()
