"""The .sdm file: a ZIP of versioned JSON and arrays. It holds no pickle, so opening one runs no code."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.storing import decode, encode
from .migrations import completed, upgraded
from .model import Model

FORMAT = "sdm-toolbox-model"
FORMAT_VERSION = 3
MAX_BYTES = 2 * 1024**3  # unpacked
HOLDS_LOCATIONS = (
    "The model file (.sdm) holds the exact locations of the records. For a sensitive species, share only a copy made "
    "with Export model."
)

_MANIFEST, _BODY = "manifest.json", "model.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, RuntimeError)


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Write a model file. The same model always gives the same bytes."""
    members = _members(model)
    if sum(map(len, members.values())) > MAX_BYTES:
        raise SdmError(f"The model would be over the {MAX_BYTES >> 30} GB limit of a model file; use smaller settings.")
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "arrays": len(members) - 1,
        "sha256": _digest(members.values()),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file of any released format."""
    name = Path(path).name
    if not Path(path).is_file():
        raise SdmError(f"The model file '{path}' does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, name)
    except (*_DAMAGE, OSError) as error:
        raise SdmError(
            f"'{name}' is damaged or is not a model of SDM for QGIS; choose a .sdm file that a fit wrote, or fit again."
        ) from error


def fingerprint(model: Model) -> str:
    """Return a hash of what a model predicts, so that a map can be traced to it. Exporting does not change it."""
    return model.original or model.identity or _digest(_members((model.variables, model.estimator)).values())[:16]


def _read(archive: zipfile.ZipFile, name: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise SdmError(f"'{name}' unpacks to more than the {MAX_BYTES >> 30} GB limit of a model file.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError("another format")
    if manifest["version"] > FORMAT_VERSION:
        raise SdmError(
            f"'{name}' was saved by a newer version of SDM for QGIS (format {manifest['version']}); update the plugin."
        )
    members = [archive.read(_BODY), *(archive.read(_array_name(number)) for number in range(manifest["arrays"]))]
    if _digest(members) != manifest["sha256"]:
        raise ValueError("changed since it was saved")
    arrays = [np.load(io.BytesIO(content), allow_pickle=False) for content in members[1:]]
    model = decode(upgraded(json.loads(members[0]), manifest["version"], members[1:]), arrays)
    if not isinstance(model, Model) or np.isnan(model.estimator.score(np.zeros((1, len(model.variables))))).any():
        raise ValueError("does not predict")
    return completed(model, manifest["version"])


def _members(value: Any) -> dict[str, bytes]:
    arrays: list[Array] = []
    members = {_BODY: json.dumps(encode(value, arrays), allow_nan=False).encode()}
    for number, array in enumerate(arrays):
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)
        members[_array_name(number)] = content.getvalue()
    return members


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _digest(contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()
