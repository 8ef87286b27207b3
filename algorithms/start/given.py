"""Which of a study's parameters the user has set, and their values as the engine takes them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from qgis.core import Qgis, QgsProcessingAlgorithm, QgsProcessingContext

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.feedback import Feedback
from ...qgis_sdm.core.history import SELECTED, Source, values_of
from ...qgis_sdm.study.inputs import read_input, read_text_layer
from ...qgis_sdm.study.local import FORMS, LAYER_FILES
from ...qgis_sdm.study.plan import PARAMETERS, POINTS, Input, is_file
from ..framework.arguments import given_values
from ..framework.run import Run
from ..layers.features import point_source, polygon_source
from ..layers.inputs import Vector


def names_set(
    algorithm: QgsProcessingAlgorithm,
    arguments: dict[str, Any],
    parameters: dict[str, Any],
    context: QgsProcessingContext,
) -> set[str]:
    """Return the names of the inputs that the user has set.

    A script passes only those, so even a default counts. A form (a dialog, a batch, a step of a model, or a command
    copied from one) passes every default, so there a default is no choice. Nobody types most of the defaults.
    SHOW_RECORDS always counts: whoever sees it unticked will take the report for safe to share.
    """
    defaults = {name: algorithm.parameterDefinition(name).defaultValue() for name in arguments}
    defaults = {name: value for name, value in defaults.items() if given_values(value, context)}
    passed = {name for name in arguments if given_values(parameters.get(name), context)}
    untouched = {name for name in passed & defaults.keys() if arguments[name] == defaults[name]}
    return passed - (untouched - {"SHOW_RECORDS"}) if 2 * len(untouched) > len(defaults) else passed


def given(run: Run, names: set[str]) -> dict[str, Any]:
    """Return the values of these parameters."""
    values, recorded = {name: run[name] for name in sorted(names - {"LOAD_LAYERS"})}, run.recorded()
    for name, value in values.items():
        if is_file(name) or isinstance(value, Vector):
            pairs = zip(values_of(value), values_of(recorded[name]), strict=True)
            inputs = tuple(_input(run, name, *pair) for pair in pairs)
            values[name] = inputs if isinstance(value, tuple) else inputs[0]
        elif name == "POINTS_CRS":
            values[name] = recorded[name]  # its code, where it has one
    for name, unset in (("SPATIAL", "auto"), ("SHOW_RECORDS", False)):
        if values.get(name) == unset:
            values |= {name: None, "RESET": f"{name}, {values.get('RESET', '')}"}
    if values.get("SPATIAL"):
        values["SPATIAL"] = values["SPATIAL"] == "true"
    return values


def _input(run: Run, name: str, value: Any, source: Source) -> Input:
    """Describe a layer. The engine reads a saved one itself, as it will on reopening, and gets the rows of others."""
    if not isinstance(value, Vector):
        return Input(value, source)
    plain = (
        source.path.lower().endswith(LAYER_FILES) if value.features is not None else not (value.xy_fields or value.crs)
    )
    if plain and FORMS.fullmatch(source.form) and source.change != SELECTED:
        read = read_input(name, source.uri(source.path), run.feedback.quiet()).value
        return Input(replace(read, name=value.name), source)
    if PARAMETERS.get(name.lower()) == POINTS and (text := _as_its_file(value, source, run.feedback.quiet())):
        return replace(text, value=replace(text.value, name=value.name))
    source = replace(source, change=source.change if source.temporary else SELECTED)
    is_table = value.features is None or value.features.wkbType() == Qgis.WkbType.NoGeometry
    if PARAMETERS.get(name.lower()) == POINTS or (is_table and name in ("EXCLUDE", "RESTORE")):
        return Input(point_source(value, None, None, None, run.feedback), source)
    return Input(polygon_source(value, run.feedback), source)


def _as_its_file(layer: Vector, source: Source, feedback: Feedback) -> Input | None:
    """Return a layer of delimited text as the engine reads its file, if that gives the places that QGIS shows."""
    try:
        text = read_text_layer(source, feedback) if source.change != SELECTED else None
    except SdmError:
        return None
    if text is None or layer.features is None:
        return text
    both = (np.c_[each.x, each.y] for each in (text.value, point_source(layer, None, None, None, feedback)))
    read, shown = (xy[np.isfinite(xy).all(axis=1)] for xy in both)
    return text if read.shape == shown.shape and np.allclose(read, shown, rtol=1e-12, atol=0) else None
