"""Bringing the JSON of older model files up to the current format. A field that is new takes its default."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

_RENAMED_IN_2 = {"trained": "estimator", "link": "transform"}


def upgraded(body: Any, version: int, arrays: Sequence[bytes]) -> Any:
    """The parsed model.json of this format version, as the current version would have it."""
    if version < 2:
        body["fields"]["fingerprint"] = _first_fingerprint(body["fields"], arrays)
        body = json.loads(json.dumps(body), object_hook=_to_version_2)
    return body


def _to_version_2(node: dict[str, Any]) -> dict[str, Any]:
    """One object, whose contents are converted already."""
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


def _first_fingerprint(fields: dict[str, Any], arrays: Sequence[bytes]) -> str:
    """Maps name their model by a hash of its stored form, so it must be taken before that form changes."""
    used: list[bytes] = []

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if node.keys() == {"array"} and isinstance(node["array"], int):
            used.append(arrays[node["array"]])
            return {"array": len(used) - 1}
        return node

    tree = json.loads(json.dumps([fields["variables"], fields["trained"]]), object_hook=renumbered)
    return hashlib.sha256(b"".join([json.dumps(tree).encode(), *used])).hexdigest()[:16]
