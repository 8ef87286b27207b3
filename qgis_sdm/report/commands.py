"""The qgis_process commands that make a model and its map again, from the files that the study began with."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from ..core.history import SELECTED, Source, Step, values_of, without_secrets
from ..core.wording import listed
from .page import Block, Caution, Code
from .paths import Folders

MODEL_FILE, MAP_FILE = "repeated.sdm", "repeated.tif"  # what the commands make
_MAP_PARAMETERS = ("PREDICTORS", "NAMES", "STUDY_AREA", "PRIOR", "EXPERT_MAP", "SCALE", "PREVALENCE", "CLAMP")


class Script:
    """The runs that repeat a model, in order. An input that a step made is made again, in a folder named for it."""

    def __init__(self, history: Sequence[Step]) -> None:
        self._runs: list[tuple[str, dict[str, Any], dict[str, str]]] = []  # algorithm, inputs, outputs
        self.files: list[Source] = []  # that the commands read
        self.unsaved: list[Source] = []  # that they would need, but no file holds
        if not history or not all(step.parameters for step in history):  # some were run from Python
            return
        model = self._history(history, PurePath(MODEL_FILE).stem)
        fits = [step for step in history if "OCCURRENCES" in step.parameters]
        if not fits or not all("PREDICTORS" in step.parameters for step in fits):
            return
        if len(history) > 1:
            inputs = {name: fit.parameters[name] for fit in fits for name in _MAP_PARAMETERS if name in fit.parameters}
            rasters = {source.uri(source.path): source for fit in fits for source in fit.sources("PREDICTORS")}
            self._add(Step("predict", "", inputs | {"PREDICTORS": tuple(rasters.values())}), {"MODEL": model})
        if self._runs[-1][0] != "manyspecies":
            self._runs[-1][2]["OUTPUT"] = MAP_FILE

    def then(self, step: Step, outputs: dict[str, str]) -> None:
        """Add a run that follows the model, and may read MODEL_FILE and MAP_FILE."""
        if self._runs:
            self._runs[self._add(step, {})][2].update(outputs)

    def lines(self, folders: Folders) -> list[str]:
        def text(value: Any) -> str:
            if not isinstance(value, Source):
                return str(value).lower() if isinstance(value, bool) else without_secrets(str(value))
            if value in self.unsaved:
                return f"<a file saved from {value.name}>"
            return value.uri(folders.relative(value.path)) if value.path else value.form

        lines = []
        for algorithm, inputs, outputs in self._runs:
            given = [(name, value) for name, values in (inputs | outputs).items() for value in values_of(values)]
            pairs = [f"{name}={_quoted(text(value))}" for name, value in given]
            lines.append(" ".join([f"qgis_process run sdm:{algorithm} --", *pairs]))
        return lines

    def _history(self, history: Sequence[Step], name: str = "") -> str:
        """Add a model's steps, each reading the model files of those before it. Returns the last file."""
        unused: list[str] = []
        for step in history:
            models: dict[str, Any] = {}
            for key in {"MODEL", "MODELS"} & step.parameters.keys():
                given = values_of(step.parameters[key])
                if len(given) <= len(unused):
                    unused, made = unused[: -len(given)], unused[-len(given) :]
                    models[key] = tuple(map(_model_file, made, given))
            number = self._add(step, models)
            stem = name if name and step is history[-1] else f"step{number + 1}"
            key, path = ("OUTPUT_FOLDER", stem) if step.algorithm == "manyspecies" else ("OUTPUT_MODEL", f"{stem}.sdm")
            unused.append(self._runs[number][2].setdefault(key, path))
        return unused[-1]

    def _add(self, step: Step, models: dict[str, Any]) -> int:
        """Add a run once, after the runs that it needs, and return its position."""
        inputs = {
            name: tuple(map(self._input, values_of(value))) if name not in models else models[name]
            for name, value in (step.parameters | models).items()
        }
        known = [run[:2] for run in self._runs]
        if (step.algorithm, inputs) in known:
            return known.index((step.algorithm, inputs))
        self._runs.append((step.algorithm, inputs, {}))
        return len(known)

    def _input(self, source: Any) -> Any:
        if not isinstance(source, Source):
            return source
        if not _can_remake(source):
            (self.files if _is_saved(source) else self.unsaved).append(source)
            return source
        if source.output == "OUTPUT_MODEL":
            return _model_file(self._history(source.steps), source)
        number = self._add(source.steps[-1], {})
        # The file keeps its name and format, as a raster's name is a predictor's, and a CSV has other columns.
        name = source.name if source.path else f"{source.output.lower()}.gpkg"
        return source.uri(self._runs[number][2].setdefault(source.output, f"step{number + 1}/{name}"))


def _model_file(made: str, given: Any) -> str:
    """Return the model file that a run made; of a folder of many species, the one that was given."""
    return made if made.endswith(".sdm") else f"{made}/{PurePath(getattr(given, 'name', given)).name}"


def _is_saved(source: Source) -> bool:
    return not source.temporary and source.change != SELECTED


def _can_remake(source: Source) -> bool:
    if not source.steps or source.change or not all(step.parameters for step in source.steps):
        return False
    if source.steps[-1].algorithm == "importoccurrences" and "INPUT" not in source.steps[-1].parameters:
        return False  # a study cleaned a layer, and that tool reads only table files
    last = source.output == "OUTPUT_MODEL"  # each step of a model's history reads the models of those before it
    needed = (each for step in source.steps for each in step.sources() if not (last and each.path.endswith(".sdm")))
    return all(_is_saved(each) or _can_remake(each) for each in needed)


def command_blocks(script: Script, folders: Folders) -> list[Block]:
    if not (lines := script.lines(folders)):
        return ["The model was made from Python, so no commands were recorded."]
    blocks: list[Block] = [f"{folders.advice} Settings that are not named had their defaults."]
    if script.unsaved:
        names = listed(dict.fromkeys(f"'{source.name}'" for source in script.unsaved))
        blocks.append(
            Caution(
                f"These commands cannot be run as they stand. No file holds {names} as it was used: it was temporary, "
                "a selection, or changed in QGIS. Save it to a file, and write that file's name between the < >."
            )
        )
    if changed := dict.fromkeys(f"'{source.name}'" for source in script.files if source.has_changed()):
        blocks.append(Caution(f"Since the model was fitted, {listed(changed)} changed: the result may differ."))
    return [*blocks, Code("\n\n".join(lines))]


def _quoted(text: str) -> str:
    """Quote a value for this system's shell."""
    return '"' + text.replace('"', '""') + '"' if os.name == "nt" else shlex.quote(text)
