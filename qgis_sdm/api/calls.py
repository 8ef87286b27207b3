"""What the public functions share: keywords that follow from the engine's dataclasses, the log and the warnings."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar, cast

from ..core.feedback import Feedback
from ..core.running import running
from ..methods import METHODS

Function = TypeVar("Function", bound=Callable[..., Any])

LOG = logging.getLogger("qgis_sdm")
# By the engine's type of an input, what a script may pass for it.
_SCRIPT_TYPES = {
    "PointSource | None": "Table | None",
    "Region | None": "Shapes | None",
    "tuple[RasterSource, ...]": "Paths",
    "tuple[str, ...]": "Names",
}


def keywords(*sources: Callable[..., Any], without: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Spell out a function's ``**options`` as the optional parameters of some dataclasses or functions.

    They then show in its signature, and any other keyword is refused. So a new field of `Options` needs no edit here.
    A keyword that is None counts as left out.
    """

    def decorate(function: Function) -> Function:
        own = {name: each for name, each in signature(function).parameters.items() if each.kind != each.VAR_KEYWORD}
        offered = (each for source in sources for each in signature(source).parameters.values())
        added = {each.name: _keyword(each) for each in offered if each.default is not each.empty}
        known = own | {name: each for name, each in added.items() if name not in (*own, *without)}

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            if unknown := [name for name in options if name not in known]:
                raise TypeError(f"{function.__name__}() has no keyword '{unknown[0]}'. {_advice(unknown[0], known)}")
            return function(*arguments, **{name: value for name, value in options.items() if value is not None})

        checked.__signature__ = signature(function).replace(parameters=list(known.values()))  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate


def _keyword(parameter: Parameter) -> Parameter:
    annotation = _SCRIPT_TYPES.get(parameter.annotation, parameter.annotation)
    default = {} if repr(parameter.default) == "<factory>" else parameter.default
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _advice(name: str, known: dict[str, Parameter]) -> str:
    if "settings" in known and any(each.name == name.upper() for one in METHODS.values() for each in one.settings):
        return f"It belongs to a method, so write settings={{'{name.upper()}': ...}}."
    if alike := get_close_matches(name.lower(), known, 1):
        return f"Did you mean '{alike[0]}'?"
    return f"It takes: {', '.join(known)}."


@contextmanager
def script_run() -> Iterator[Feedback]:
    """Run the engine for a function that has `keywords`. Its doubts become warnings at the caller's line."""
    feedback = Feedback(on_info=LOG.info)
    try:
        with running():
            yield feedback
    finally:
        for message in feedback.warnings:
            warnings.warn(message, stacklevel=5)
