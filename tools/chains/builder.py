"""A compact way to write a modeler chain, on QGIS's own model API."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsExpression,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterDefinition,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source
from qgis.PyQt.QtCore import QPointF, QSizeF

Flag = Qgis.ProcessingParameterFlag

_BOX = QSizeF(300, 30)
_COLUMNS = {"input": 170, "step": 740, "output": 1160}
_LINE, _STEP_HEIGHT = 60, 150


@dataclass(frozen=True)
class Ask:
    """An input of the chain, like the step's own parameter unless changed. Steps that ask for one name share it."""

    name: str | None = None
    label: str | None = None
    help: str | None = None
    default: Any = None
    optional: bool | None = None
    advanced: bool | None = None
    of: str | None = None  # for a column: the chain's input that has it


ASK = Ask()


@dataclass(frozen=True)
class Result:
    step: str
    name: str


@dataclass(frozen=True)
class Expression:
    """A QGIS expression, in which the chain's inputs are variables such as @YEAR."""

    text: str


class Step:
    def __init__(self, chain: Chain, child: QgsProcessingModelChildAlgorithm) -> None:
        self.chain, self.child, self.outputs = chain, child, {}

    def __getitem__(self, name: str) -> Result:
        """One of its outputs or results, for a later step."""
        if self.child.algorithm().outputDefinition(name) is None:
            raise ValueError(f"{self.child.algorithmId()} has no output {name}")
        return Result(self.child.childId(), name)

    def output(self, name: str, label: str, help: str | None = None, of: str | None = None) -> Step:
        """Make its destination `of` (by default `name`) the chain's output `name`. `label` also names the layer."""
        if not name.startswith("OUTPUT"):
            raise ValueError(f"the output {name} must begin with OUTPUT")
        own = self.chain.parameter(self.child, self[of or name].name)
        output = QgsProcessingModelOutput(label, name.replace("_", " ").capitalize())  # QGIS derives its name from this
        output.setChildId(self.child.childId())
        output.setChildOutputName(own.name())
        self.outputs[label] = output
        self.chain.help[name.lower()] = help or own.help()
        return self


class Chain:
    def __init__(self, key: str, title: str, about: str) -> None:
        self.key, self.help = key, {"ALG_DESC": about}
        self.keywords: tuple[str, ...] = ()  # for the toolbox's search
        self._skips: dict[str, dict[str, str]] = {}
        self._model = QgsProcessingModelAlgorithm(title, "SDM for QGIS")
        self._steps: list[Step] = []
        self._inputs: list[str] = []
        self._results: dict[str, dict[str, str]] = {}
        self._consumed: set[Result] = set()
        self._top = self._input_top = 40

    def ask(self, algorithm: str, **inputs: Ask) -> None:
        """Inputs like an algorithm's, ahead of the step that takes them, so that they come earlier in the dialog."""
        child = _child(algorithm)
        for name, ask in inputs.items():
            self._input(self.parameter(child, name), ask)

    def step(self, algorithm: str, title: str, **values: Any) -> Step:
        """Each value is a constant, an Ask, an earlier step's Result, an Expression, or a list of Asks and Results."""
        child = _child(algorithm)
        child.setChildId(f"{child.algorithmId()}_{len(self._steps) + 1}")
        child.setDescription(title)
        self._input_top = first = max(self._input_top, self._top)
        for name, value in values.items():
            own = self.parameter(child, name)
            child.addParameterSources(
                name, [self._source(own, each) for each in (value if isinstance(value, list) else [value])]
            )
        middle = max(first, (first + self._input_top - _LINE) // 2)
        _place(child, "step", middle)
        self._top = middle + _STEP_HEIGHT
        self._steps.append(Step(self, child))
        return self._steps[-1]

    def results(self, step: Step, *names: str) -> None:
        """Numbers that a step gives, as results of the chain. QGIS's models have none, so only the toolbox has them."""
        for name in names:
            label = step.child.algorithm().outputDefinition(name).description()
            self._results[name] = {"step": step[name].step, "label": label}

    def skip_without(self, name: str, step: Step, warning: str) -> None:
        """In the toolbox this input is optional, and the step is left out where it is empty."""
        self._skips[name] = {"step": step.child.childId(), "warning": warning}

    @staticmethod
    def parameter(child: QgsProcessingModelChildAlgorithm, name: str) -> QgsProcessingParameterDefinition:
        own = child.algorithm().parameterDefinition(name)
        if own is None or own.name() != name:
            raise ValueError(f"{child.algorithmId()} has no parameter {name}")
        return own

    def _source(self, own: QgsProcessingParameterDefinition, value: Any) -> Source:
        if isinstance(value, Ask):
            name = self._input(own, value)
            default = self._model.parameterDefinition(name).defaultValue()
            if default in (None, own.defaultValue()):
                return Source.fromModelParameter(name)
            # For an omitted input, qgis_process would use the step's own default and not the chain's.
            return Source.fromExpression(f"coalesce(@{name}, {QgsExpression.quotedValue(default)})")
        if isinstance(value, Result):
            self._consumed.add(value)
            return Source.fromChildOutput(value.step, value.name)
        if isinstance(value, Expression):
            return Source.fromExpression(value.text)
        return Source.fromStaticValue(value)

    def _input(self, own: QgsProcessingParameterDefinition, ask: Ask) -> str:
        name = ask.name or own.name()
        if name in self._inputs:
            return name
        parameter = own.clone()
        parameter.setName(name)
        parameter.setDescription(ask.label or own.description())
        parameter.setHelp(ask.help or own.help())
        if ask.default is not None:
            parameter.setDefaultValue(ask.default)
        if ask.of:
            parameter.setParentLayerParameterName(ask.of)
        for flag, on in ((Flag.Optional, ask.optional), (Flag.Advanced, ask.advanced)):
            if on is not None and on != bool(parameter.flags() & flag):
                parameter.setFlags(parameter.flags() ^ flag)
        box = QgsProcessingModelParameter(name)
        box.setDescription(name)
        _place(box, "input", self._input_top)
        self._input_top += _LINE
        self.help[name] = parameter.help()
        self._inputs.append(name)
        self._model.addModelParameter(parameter, box)
        return name

    def model(self) -> QgsProcessingModelAlgorithm:
        for step in self._steps:
            for line, output in enumerate(step.outputs.values()):
                # QGIS hands a later step nothing where the user has skipped the output.
                needed = Result(output.childId(), output.childOutputName()) in self._consumed
                output.setMandatory(needed or output.description() == "Output")
                _place(output, "output", step.child.position().y() + _LINE * line)
            step.child.setModelOutputs(step.outputs)
            self._model.setChildAlgorithm(step.child)
        self._model.setParameterOrder(self._inputs)
        self._model.setHelpContent(self.help)
        self._model.updateDestinationParameters()
        return self._model

    def listing(self) -> dict[str, Any]:
        """What the toolbox shows. There, outputs are named as in every other algorithm, and only OUTPUT is required."""
        model = self.model()
        parameters = [model.parameterDefinition(name).clone() for name in self._inputs]
        for parameter in parameters:
            if parameter.name() in self._skips:
                parameter.setFlags(parameter.flags() | Flag.Optional)
        for stored in sorted(model.destinationParameterDefinitions(), key=lambda output: output.name()):
            output = stored.clone()
            output.setName(stored.name().upper())
            output.setDescription(stored.metadata()["_modelChildOutputName"])
            output.setHelp(self.help[stored.name()])
            output.setMetadata({})
            if output.name() != "OUTPUT":
                output.setFlags(output.flags() | Flag.Optional)
            parameters.append(output)
        return {
            "title": model.name(),
            "about": self.help["ALG_DESC"],
            "keywords": list(self.keywords),
            "parameters": [each.toVariantMap() for each in parameters],
        } | {key: value for key, value in (("results", self._results), ("skips", self._skips)) if value}

    def write(self, folder: Path) -> Path:
        """Qt writes attributes in an order that changes from run to run, so they are sorted."""
        path = folder / f"{self.key}.model3"
        self.model().toFile(str(path))
        root = ElementTree.parse(path).getroot()
        for element in root.iter():
            element.attrib = dict(sorted(element.attrib.items()))
        path.write_bytes(b"<!DOCTYPE model>\n" + ElementTree.tostring(root, "utf-8") + b"\n")
        listing = json.dumps(self.listing(), indent=1, sort_keys=True, default=lambda null: None)
        path.with_suffix(".json").write_bytes(listing.encode() + b"\n")
        return path


def _child(algorithm: str) -> QgsProcessingModelChildAlgorithm:
    algorithm = algorithm if ":" in algorithm else f"sdm:{algorithm}"
    if QgsApplication.processingRegistry().algorithmById(algorithm) is None:
        raise ValueError(f"there is no algorithm {algorithm}")
    return QgsProcessingModelChildAlgorithm(algorithm)


def _place(box: Any, column: str, y: float) -> None:
    box.setSize(_BOX)
    box.setPosition(QPointF(_COLUMNS[column], y))
