"""A method's settings, declared once. Dialogs, tuning grids, model files and the docs all follow from this."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import SdmError

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Setting:
    name: str  # the Processing parameter, and the name in GRID
    label: str
    help: str
    kind: type  # int, float or str
    default: Any  # None: optional, and the method chooses
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()
    tidy: Callable[[str], str] | None = None  # for free text: its one spelling, or an SdmError
    grid: tuple[Any, ...] = ()  # what tuning tries when GRID is empty
    advanced: bool = True

    def parse(self, value: Any) -> Any:
        """Return the value, typed and checked. It may come as text."""
        if value is None or value == "":
            return self.default
        if self.kind is str:
            text = str(value).strip().lower()
            if self.choices and text not in self.choices:
                raise SdmError(f"{self.name} is '{value}', but must be one of: {', '.join(self.choices)}.")
            return self.tidy(text) if self.tidy else text
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (math.isfinite(number) and self.minimum <= number <= self.maximum and self.kind(number) == number):
            noun = "a whole number" if self.kind is int else "a number"
            bounds = ("at least", self.minimum), ("at most", self.maximum)
            limits = [f"{word} {limit:,.10g}" for word, limit in bounds if math.isfinite(limit)]
            raise SdmError(f"{self.name} is '{value}', but must be {', '.join([noun, *limits])}.")
        return self.kind(number)


def runs_of(candidates: Sequence[Settings], *varying: str) -> list[dict[int, Settings]]:
    """Return the candidates by position, in groups that differ only in the named settings."""
    runs: dict[tuple[object, ...], dict[int, Settings]] = {}
    for position, settings in enumerate(candidates):
        key = tuple(settings[name] for name in sorted(settings) if name not in varying)
        runs.setdefault(key, {})[position] = settings
    return list(runs.values())
