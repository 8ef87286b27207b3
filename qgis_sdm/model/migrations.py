"""Bringing the JSON of older model files up to the current format. A field that is new takes its default."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any


def upgraded(body: Any, version: int, arrays: Sequence[bytes]) -> Any:
    """The parsed model.json of this format version, as the current version would have it."""
    if version < 2:
        fields = body["fields"]
        fields["fingerprint"] = _first_fingerprint(fields, arrays)
        ledger = fields["ledger"]["fields"]  # the verdict says this now, and does not outlive a refit
        ledger["warnings"] = [text for text in ledger["warnings"] if not text.startswith("The validation AUC is")]
        _keep_separate_kernels(fields)
        fields["without_test"] = True
    return body


def _keep_separate_kernels(fields: dict[str, Any]) -> None:
    """So that the folds of a plug-and-play model, alone or in an ensemble, are refitted as the model was."""
    members = fields["trained"]["fields"]["fit"]["fields"].get("members", ())
    for owner in (fields, *(member["fields"] for member in members if fields["method_id"] == "ensemble")):
        if owner["method_id"] == "plugandplay":
            owner["settings"]["map"]["KERNELS"] = "separate"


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
