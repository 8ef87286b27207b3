"""Finding models: those that a project made lately, and the one behind a map.

A map holds only its model's fingerprint, as maps get published. Where the models are is kept in the project, and in
memory.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingContext, QgsProject, QgsRasterLayer

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.core.packages import explained_imports
from ...qgis_sdm.core.sources import RasterSource
from .inputs import existing, file_of, loaded

if TYPE_CHECKING:
    from ...qgis_sdm.model.model import Model

_ENTRY = ("sdm", "recent_models")
_MOST_RECENT = 20

_met: dict[str, list[Path]] = {}  # by fingerprint: the model files that this QGIS has written or read, the newest last


def note_model(model: Model, path: Path) -> None:
    """Let later runs find this model by its maps. A chain or a batch may have no project, or many models."""
    from ...qgis_sdm.model.file import fingerprint

    _met.setdefault(fingerprint(model), []).append(path)


def recent_models(project: QgsProject | None) -> dict[str, str]:
    """Return a title for each of the project's model files that is still there, the newest first."""
    entries = json.loads(project.readEntry(*_ENTRY, "{}")[0]) if project else {}
    paths = {project.readPath(path): title for path, title in entries.items()} if project else {}
    return {path: title for path, title in paths.items() if Path(path).is_file()}


def remember(project: QgsProject, models: Mapping[Path, str]) -> None:
    """Add model files, with their titles, to the project's recent ones. For the main thread."""
    new = {path.as_posix(): f"{title}, {time.strftime('%Y-%m-%d %H:%M:%S')}" for path, title in models.items()}
    entries = list((new | recent_models(project) | new).items())[:_MOST_RECENT]
    project.writeEntry(*_ENTRY, json.dumps({project.writePath(path): title for path, title in entries}))


def model_maps(project: QgsProject) -> dict[str, str]:
    """Return the name of each layer that a model made, by its file, from the top of the legend down."""
    layers = [node.layer() for node in project.layerTreeRoot().findLayers()]
    rasters = [layer for layer in layers if isinstance(layer, QgsRasterLayer) and layer.providerType() == "gdal"]
    files = {path: layer.name() for layer in rasters if (path := file_of(layer)) and Path(path).is_file()}
    return {path: name for path, name in files.items() if _fingerprint(path)}


def model_file(name: str, value: Any, context: QgsProcessingContext) -> str:
    """Return the model file that a parameter means: a model's own, or that of a map."""
    layer, text = loaded(value, context)
    path = existing(name, (layer is not None and file_of(layer)) or text)
    return path if Path(path).suffix.lower() == ".sdm" else model_of(path, context.project()) or path


def model_of(map_file: str, project: QgsProject | None) -> str | None:
    """Find the model file of a map, or return None if the map names no model.

    Fits that predict alike share a fingerprint, so a namesake comes first.
    """
    from ...qgis_sdm.model.file import fingerprint, load_model

    if not (wanted := _fingerprint(map_file)):
        return None
    path, copies = Path(map_file), []
    recent = [*map(Path, recent_models(project)), *sorted(path.parent.glob("*.sdm")), *_met.get(wanted, [])[::-1]]
    for file in dict.fromkeys([path.with_suffix(".sdm"), *recent]):
        with suppress(SdmError):
            if fingerprint(model := load_model(file)) == wanted:
                if not model.original:
                    return str(file)
                copies.append(str(file))  # exported, so it lacks the records
    if not copies:
        raise SdmError(
            f"The model that made '{path.name}' is neither in its folder nor among this project's recent models. Give "
            "its .sdm file as MODEL. If that was a temporary file, fit again and save the model."
        )
    return copies[0]


def _fingerprint(path: str) -> str:
    with suppress(SdmError), explained_imports():
        from ...qgis_sdm.fitting.own_maps import model_fingerprint
        from ...qgis_sdm.rasters.files import open_bands

        band = open_bands(RasterSource(path))[0]
        if band.raster:
            band.raster.close()
        return model_fingerprint(band)
    return ""
