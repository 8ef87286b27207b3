"""The settings that a search may try: GRID, read by the method's own declarations."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ...core.errors import SdmError
from ...methods.base import Method
from ...methods.settings import Setting
from .names import MOST_CANDIDATES

Candidate = tuple[int, ...]  # a position among each setting's values


@dataclass(frozen=True)
class ParameterGrid:
    """The values to try of each setting. Every combination is a candidate."""

    values: dict[str, tuple[Any, ...]]  # by setting; numbers ascend

    @classmethod
    def parse(cls, text: str, method: Method, parameter: str = "GRID") -> ParameterGrid:
        """Read 'A=1:5:0.5; B=x,y', or if empty take the method's own grid. Errors name the `parameter`."""
        values: dict[str, tuple[Any, ...]] = {}
        text = re.sub(r"\bc\(|[\[\]()'\"‘’“”]", "", text)  # as pasted from the help, R or Python
        for entry in filter(None, map(str.strip, re.split(r"[;\n]|[,\s](?=\w+\s*=)", text))):
            name, equals, listed = entry.partition("=")
            if not equals:
                raise SdmError(
                    f"{parameter} has '{entry}', but takes NAME=a,b,c or NAME=start:stop:step, with ';' between."
                )
            setting = method.setting(name.strip())
            if setting.name in values:
                raise SdmError(f"{parameter} names {setting.name} twice; give all its values in one list.")
            values[setting.name] = _values(setting, listed, parameter)
        return cls(values or {setting.name: setting.grid for setting in method.settings if setting.grid})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.values.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def settings(self, candidate: Candidate) -> dict[str, Any]:
        return {name: values[at] for (name, values), at in zip(self.values.items(), candidate, strict=True)}

    def __str__(self) -> str:
        return "; ".join(
            f"{name} {', '.join(map(spelt, values))}"
            if len(values) <= 10
            else f"{name} {spelt(values[0])} to {spelt(values[-1])} ({len(values):,} values)"
            for name, values in self.values.items()
        )


def parse_settings(text: str, method: Method) -> dict[str, Any]:
    """Read SETTINGS, which is written as GRID is, with one value each."""
    values = ParameterGrid.parse(text, method, "SETTINGS").values if text.strip("; \t\r\n") else {}
    if several := [name for name, listed in values.items() if len(listed) > 1]:
        raise SdmError(f"SETTINGS gives {several[0]} several values, but takes one each; Tune searches among values.")
    return {name: listed[0] for name, listed in values.items()}


def spelt(value: Any) -> str:
    """Return a setting's value as a user would type it."""
    return f"{value:.10g}" if isinstance(value, float) else "automatic" if value is None else str(value)


def described(settings: dict[str, Any]) -> str:
    """Write settings as a user would type them."""
    return "; ".join(f"{name}={spelt(value)}" for name, value in settings.items())


def _values(setting: Setting, text: str, parameter: str) -> tuple[Any, ...]:
    values: dict[Any, None] = {}
    items = re.findall(r"[^,\s]+", re.sub(r"\s*:\s*", ":", text))
    if setting.kind is not str and _has_commas_in_numbers(text.strip(), items):
        raise SdmError(
            f"{parameter} has '{text.strip()}' for {setting.name}, but a comma only separates values, each given "
            "once; write numbers like 0.5 and 1500."
        )
    for item in items:
        for value in _range(setting, item, parameter) if ":" in item and setting.kind is not str else [item]:
            values[setting.parse(value)] = None
            if len(values) > MOST_CANDIDATES:
                raise SdmError(f"{parameter} gives {setting.name} over {MOST_CANDIDATES:,} values; use a larger step.")
    if not values:
        raise SdmError(f"{parameter} names {setting.name}, but gives it no values.")
    return tuple(values if setting.kind is str else sorted(values))


def _has_commas_in_numbers(text: str, items: list[str]) -> bool:
    """Tell whether decimal commas or thousands marks would pass for other values: '0,5', '1, 1,5', '0,5,1,1,5'."""
    if "." in text or not re.search(r"\d,\d", text):
        return False
    return len(set(items)) < len(items) or bool(re.search(r"\d,?\s+\d|^0,\d+($|:)|:0,\d|,0\d", text))


def _range(setting: Setting, item: str, parameter: str) -> Iterator[Decimal]:
    """Expand start:stop:step in decimal arithmetic, so that 0.1:0.3:0.1 ends on 0.3 exactly."""
    parts = item.split(":")
    if len(parts) == 2 and setting.kind is int:
        parts.append("1")
    try:
        start, stop, step = (Decimal(repr(float(part))) for part in parts)
        steps = math.floor((stop - start) / step)
    except (ValueError, ArithmeticError):
        steps = -1
    if steps < 0 or not step.is_finite() or (not steps and step > stop):  # the last is meant as start:step:stop
        raise SdmError(
            f"{parameter} has '{item}' for {setting.name}, but a range is start:stop:step, with a step that leads "
            "from the start to the stop, such as 1:5:0.5."
        )
    return (start + step * count for count in range(min(steps, MOST_CANDIDATES) + 1))
