"""Messages name parameters as scripts do. For a dialog they are reworded here, to name its fields."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from qgis.core import Qgis, QgsProcessingAlgorithm

from ...qgis_sdm.methods import METHODS

# Quoted text and paths are the user's own, and stay as they are.
_NAME = re.compile(
    r"(?<!\w)'[^']*'(?!\w)|(?<![\w/\\.-])(?P<name>[A-Z][A-Z0-9_]{2,})(?![\w/\\-]|\.\w)"
    r"(?P<value>=(?:true\b|false\b)?| \([^()]*(?:\([^()]*\))?\))?"
)
_VALUES = {"=true": " ticked", "=false": " unticked", "=": " = "}


def labeller(algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any]) -> Callable[[str], str]:
    """Return a function that puts labels in place of names. It can be called on any thread."""
    own = {each.name(): each for each in algorithm.parameterDefinitions()}
    advanced = {name for name, each in own.items() if each.flags() & Qgis.ProcessingParameterFlag.Advanced}
    labels = _usual_labels(algorithm) | {name: each.description() for name, each in own.items()}
    typed = set(re.findall(r"\w+", str(list(parameters.values()))))  # such as a column or a file called DEPTH

    def replaced(found: re.Match[str]) -> str:
        name, value = found["name"], found["value"] or ""
        if name not in labels or name in typed:
            return found[0]
        label = f"“{labels[name]}” (under Advanced)" if name in advanced else f"“{labels[name]}”"
        return label + ("" if value == f" ({labels[name]})" else _VALUES.get(value, value))

    return lambda message: _NAME.sub(replaced, message)


def _usual_labels(algorithm: QgsProcessingAlgorithm) -> dict[str, str]:
    """Return each name's usual label, for advice about another tool. A method's settings keep their names."""
    others = algorithm.provider().algorithms() if algorithm.provider() else []
    counts = Counter((each.name(), each.description()) for other in others for each in other.parameterDefinitions())
    settings = {setting.name for method in METHODS.values() for setting in method.settings}
    return {name: label for (name, label), _ in reversed(counts.most_common()) if name not in settings}
