"""The provenance of QGIS's layers: where a run's inputs came from, and the record that its outputs carry."""

from __future__ import annotations

import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsVectorLayer,
)

from ...qgis_sdm.core.feedback import Feedback
from ...qgis_sdm.core.history import (
    SELECTED,
    Source,
    Step,
    history_text,
    traced,
    values_of,
    with_history,
    write_history,
)
from ...qgis_sdm.core.sources import RasterSource
from ..layers.destinations import Destinations
from ..layers.inputs import Vector, is_limited, is_temporary, loaded
from .arguments import given_values

_INPUTS = ("source", "layer", "raster", "multilayer", "file")
_PROPERTY = "sdm/history"  # a memory layer has no file to keep its history beside


class Provenance:
    """The provenance of one run. It looks at the input layers when it is made, which must be on the main thread."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        arguments: dict[str, Any],
        parameters: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self.facts: dict[str, Any] = {}  # what the run found, beyond its results
        self.model_history: tuple[Step, ...] = ()  # of its MODEL
        self._key, self._section, self._messages = algorithm.name(), algorithm.groupId(), Feedback()
        self._defaults = {name: algorithm.parameterDefinition(name).defaultValue() for name in arguments}
        self._kinds = {definition.name(): definition.type() for definition in algorithm.parameterDefinitions()}
        self._sources = {
            name: [
                _source(given, argument, context, self._messages)
                for given, argument in zip(values, values_of(arguments[name]), strict=True)
            ]
            for name in arguments
            if self._kinds[name] in _INPUTS
            and (values := given_values(parameters.get(name), context) or given_values(arguments[name], context))
        }
        self._parameters: dict[str, Any] | None = None

    def parameters(self, arguments: dict[str, Any], feedback: Feedback) -> dict[str, Any]:
        """Return the parameters that differ from their defaults. A layer or a file is a Source, with its steps."""
        if self._parameters is None:
            for note in self._messages.notes:
                feedback.note(note)
            for warning in self._messages.warnings:
                feedback.warn(warning)
            self._parameters = {
                name: self._recorded(name, value, feedback)
                for name, value in arguments.items()
                if value not in (None, (), self._defaults[name])
            }
        return self._parameters

    def _recorded(self, name: str, value: Any, feedback: Feedback) -> Any:
        if name in self._sources:
            pairs = zip(self._sources[name], values_of(value), strict=True)
            sources = tuple(traced(source, feedback, isinstance(each, RasterSource)) for source, each in pairs)
            return sources if isinstance(value, tuple) else sources[0]
        return (self._kinds[name] == "crs" and QgsCoordinateReferenceSystem(value).authid()) or value

    def record(
        self,
        arguments: dict[str, Any],
        results: dict[str, Any],
        outputs: Destinations,
        context: QgsProcessingContext,
        feedback: Feedback,
    ) -> None:
        """Give a history to prepared layers and temporary maps. Other outputs are for publishing, and get none."""
        prepared = self._section in ("prepare", "priors")
        for name, result in list(outputs.results.items()):
            points = prepared and self._kinds[name] == "sink" and name in ("OUTPUT", "OUTPUT_KEPT")
            if not points and self._kinds[name] != "rasterDestination":
                continue
            if not isinstance(result, Path):
                layer = QgsProcessingUtils.mapLayerFromString(result, context, False)
                if layer is not None and layer.providerType() == "memory":
                    text = history_text(self._step(arguments, results, feedback), name, _checksum(layer))
                    layer.setCustomProperty(_PROPERTY, text)
            elif prepared or is_temporary(str(result), context):
                if (written := outputs.file(name)) and written.is_file():
                    write_history(self._step(arguments, results, feedback), name, written, result)

    def _step(self, arguments: dict[str, Any], results: dict[str, Any], feedback: Feedback) -> Step:
        parameters = dict(self.parameters(arguments, feedback))
        if self.model_history:
            steps = tuple(replace(step, table={}) for step in self.model_history)
            parameters["MODEL"] = replace(parameters["MODEL"], steps=steps, output="OUTPUT_MODEL")
        settings = {name: value for name, value in arguments.items() if self._kinds[name] in ("number", "enum")}
        facts = {name: value for name, value in (*settings.items(), *results.items()) if value is not None}
        return Step(self._key, "", parameters, facts=facts | self.facts)


def _source(given: Any, argument: Any, context: QgsProcessingContext, feedback: Feedback) -> Source:
    layer = None if isinstance(argument, str) else loaded(given, context)[0]
    change = SELECTED if is_limited(given) or _altered(layer) or getattr(argument, "nodata", None) else ""
    if layer is not None and layer.providerType() == "memory":
        source = Source(layer.name(), temporary=True, change=SELECTED if layer.subsetString() else change)
        text = layer.customProperty(_PROPERTY)
        return with_history(source, text, _checksum(layer), feedback) if text else source
    uri = argument.uri if isinstance(argument, Vector) else getattr(argument, "path", argument)
    path, bar, rest = uri.partition("|")
    source = Source.parse(os.path.abspath(path) + bar + rest if os.path.exists(path) else uri)
    if not source.path and layer is not None:
        source = replace(source, name=layer.name())
        if not isinstance(argument, RasterSource) and "://" not in uri:  # qgis_process needs a database's provider
            source = replace(source, form=f"{layer.providerType()}://{source.form}")
    return replace(source, temporary=is_temporary(source.path, context), change=change)


def _altered(layer: QgsMapLayer | None) -> bool:
    """Tell whether a layer has what its source does not say: another CRS, unsaved edits or added columns."""
    if layer is None:
        return False
    provider = layer.dataProvider()
    if isinstance(layer, QgsVectorLayer) and (layer.isModified() or len(layer.fields()) != len(provider.fields())):
        return True
    return layer.crs() != provider.crs()


def _checksum(layer: QgsVectorLayer) -> str:
    total = 0
    for feature in layer.getFeatures():
        total = zlib.crc32(bytes(feature.geometry().asWkb()) + repr(feature.attributes()).encode(), total)
    return f"{total:08x}"
