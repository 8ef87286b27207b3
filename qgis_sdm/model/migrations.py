"""All that is known of older model files: turning each into a current model. A field that is new takes its default."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.history import Source
from ..methods.maxent import MAXENT, automatic_classes
from .model import Model
from .verdict import uncorrected_effort, verdict_from

_RENAMED_IN_2 = {"trained": "estimator", "link": "transform"}
_CAVEAT_OF_1 = (
    "An earlier version saved this model. It did not record selections or the steps before the fit, and some of its "
    "defaults were different: use that version to get the same map."
)


def upgraded(body: Any, version: int, arrays: Sequence[bytes]) -> Any:
    """Return the parsed model.json of this format version, as the current version would have it."""
    if version < 2:
        body["fields"]["fingerprint"] = _fingerprint(body["fields"], "trained", arrays)
        body = json.loads(json.dumps(body), object_hook=_to_version_2)
    if version < 3:
        fields = body["fields"]
        if first := fields.pop("fingerprint", ""):  # a model of version 1, which version 2 may have saved again
            fields |= {"caveat": _CAVEAT_OF_1, "out_of_fold_thresholds": False}
        fields["identity"] = first or _fingerprint(fields, "estimator", arrays)
        body = json.loads(json.dumps(body), object_hook=_to_version_3)
    return body


def completed(model: Model, version: int) -> Model:
    """Return the decoded model, with what its format version left out worked out from its samples."""
    if version >= 3:
        return model
    history = tuple(replace(s, parameters={k: _parsed(v) for k, v in s.parameters.items()}) for s in model.history)
    model, samples = replace(model, history=history), model.samples
    if samples is None:
        return model
    verdict = verdict_from(samples, model.assessment) if model.caveat else model.verdict
    verdict, estimator = replace(verdict, effort=uncorrected_effort(samples, history)), model.estimator
    if model.method is MAXENT and not estimator.chosen and model.settings["FEATURES"] == "auto":
        classes = automatic_classes(int((model.training_rows & samples.presence).sum()))
        estimator = replace(estimator, chosen={"FEATURES": classes})
    return replace(model, estimator=estimator, assessment=replace(model.assessment, verdict=verdict))


def _parsed(value: Any) -> Any:
    """Return a step's parameter, with each layer as a Source. Version 1 kept them as plain text."""
    if not isinstance(value, str):
        return tuple(map(_parsed, value)) if isinstance(value, tuple) else value
    if re.match(r"memory:|.*[?&]uid=\{", value):
        return Source("a temporary layer", temporary=True)
    source = Source.parse(value)
    temporary = bool(re.search(r"[\\/]processing_\w{6}[\\/]", value))
    return replace(source, temporary=temporary) if source.path else source.form


def _to_version_3(node: dict[str, Any]) -> dict[str, Any]:
    """Convert one object of version 2, whose contents are converted already."""
    match node:
        case {"type": "splits", "fields": fields}:
            fields.setdefault("beside_rows", True)
        case {"type": "process", "fields": fields}:
            fields.setdefault("centred_on_rows", True)
        case {"type": "assessment", "fields": {"verdict": None} as fields}:
            del fields["verdict"]
    return node


def _to_version_2(node: dict[str, Any]) -> dict[str, Any]:
    """Convert one object of version 1, whose contents are converted already."""
    if node.keys() != {"type", "fields"}:
        return node
    tag, fields = node["type"], {_RENAMED_IN_2.get(name, name): value for name, value in node["fields"].items()}
    if fields.get("method_id") == "plugandplay":  # so that its folds are refitted as the model was
        fields["settings"]["map"]["KERNELS"] = "separate"
    if tag == "model":
        fields["without_test"] = True
        for name in ("thresholds", "thresholds_without_prior"):
            fields[f"cached_{name}"] = fields.pop(name)
    elif tag == "ledger":  # the verdict says this now
        fields["warnings"] = [text for text in fields["warnings"] if not text.startswith("The validation AUC is")]
    elif tag in ("lobag", "range-bagging"):
        fields["voters"] = fields.pop("members")
    elif tag == "trained" and fields["fit"]["type"] == "blend":
        del fields["fit"]["fields"]["names"]
        fields["fit"]["fields"]["domain"] = fields["domain"]
    return {"type": tag, "fields": fields}


def _fingerprint(fields: dict[str, Any], estimator: str, arrays: Sequence[bytes]) -> str:
    """Return the hash of the stored form, by which maps name their model. It must be taken before that form changes."""
    used: list[bytes] = []

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if node.keys() == {"array"} and isinstance(node["array"], int):
            used.append(arrays[node["array"]])
            return {"array": len(used) - 1}
        return node

    tree = json.loads(json.dumps([fields["variables"], fields[estimator]]), object_hook=renumbered)
    return hashlib.sha256(b"".join([json.dumps(tree).encode(), *used])).hexdigest()[:16]
