"""From the values that a user gives, or that a study stored, to its parameters: typed, checked and kept in files."""

from __future__ import annotations

import difflib
import math
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args
from urllib.parse import unquote

import pandas as pd

from ..batch.folder import Folder
from ..batch.ownership import require_inside
from ..batch.scenarios.files import rasters_in
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.history import EDITED, Source, traced, values_of, write_history
from ..core.sources import PointSource, PolygonSource, RasterSource
from ..fitting.given import listed, region_source, table_source
from ..fitting.options import RANGES
from ..geo.libgdal import gdal
from ..methods import METHODS
from ..methods.settings import Setting
from ..model.folds import SCHEMES
from ..prepare.download.catalogue import CELLS_PER_DEGREE, SOURCES
from ..tables.files import write_table
from ..tables.geopackage import write_layer
from ..tables.reader import read_points
from .files import INPUTS, LEFT_OUT
from .local import LAYER_FILES
from .plan import NAMES, PARAMETERS, POINTS, RASTERS, Input, is_file

_RANGES = RANGES | {"THRESHOLD": (0, 1), "DISPERSAL_KM": (0, math.inf)}
_CHOICES = {
    "FIGURE_FORMAT": ("pdf", "svg", "png"),
    "FUTURE": ("none", *(period for source in SOURCES.values() for period in source.periods)),
    "METHOD": tuple(METHODS),
    "RESOLUTION": ("auto", *CELLS_PER_DEGREE),
    "SOURCE": ("auto", *SOURCES),
    "VALIDATION": tuple(SCHEMES),
}
# Setting a parameter on one side clears what is stored on the other.
_EITHER = (
    ({"STUDY_AREA"}, {"BUFFER_KM"}),
    ({"SCENARIOS", "SCENARIO_FOLDER"}, {"FUTURE", "CLIMATE_MODELS", "PATHWAYS"}),
    ({"TARGET_GROUP"}, {"BIAS", "BACKGROUND", "ABSENCES"}),
    ({"ABSENCES"}, {"BIAS", "BACKGROUND"}),
)


def known(name: str, parameter: str = "A study") -> str:
    """Return a parameter's name in upper case, or refuse one that a study does not store."""
    names = [*map(str.upper, PARAMETERS), "EXCLUDE", "RESTORE"]
    if name.upper() not in names:
        remedy = "".join(f"; did you mean {close}" for close in difflib.get_close_matches(name.upper(), names, 1))
        raise SdmError(f"{parameter} has no parameter '{name}'{remedy}{'?' if remedy else '.'}")
    return name.upper()


def replaced(given: Mapping[str, Any], stored: Mapping[str, Any]) -> set[str]:
    """Return the names of the stored parameters that those given take the place of."""
    names = set(given)
    for one, other in (*_EITHER, *(pair[::-1] for pair in _EITHER)):
        if any(given[name] != "none" for name in one & given.keys()):
            names |= other
    if given.get("FUTURE") == "none":
        names |= {"CLIMATE_MODELS", "PATHWAYS"}
    if "METHOD" in given and given["METHOD"] != stored.get("METHOD", "auto"):
        names.add("SETTINGS")
    if is_other_species(given, stored):
        names.add("SPECIES_NAME")
    return names


def is_other_species(given: Mapping[str, Any], stored: Mapping[str, Any]) -> bool:
    """Tell whether SPECIES is both given and stored, and differs."""
    return "SPECIES" in given and stored.get("SPECIES") not in (None, given["SPECIES"])


def checked(name: str, value: Any) -> Any:
    """Return the value of a parameter that is no file, or refuse one of another type or out of range."""
    kind = PARAMETERS[name.lower()]
    if kind == NAMES and all(isinstance(each, str) for each in values_of(value)):
        return listed(value)
    if name in ("NAMES", "SETTINGS") and isinstance(value, Mapping):
        return ("," if name == "NAMES" else "; ").join(f"{key}={item}" for key, item in value.items())
    if name == "NAMES" and isinstance(value, list | tuple):
        return ",".join(listed(value))
    kind = next(iter(get_args(kind)), kind)
    if kind in (int, float) and not isinstance(value, bool):
        return Setting(name, "", "", kind, None, *_RANGES.get(name, ())).parse(value)
    if type(value) is not kind:
        wanted = {bool: "true or false", str: "text"}.get(kind, "a number")
        raise SdmError(f"{name} is '{value}', but must be {wanted}.")
    if name in _CHOICES:
        return Setting(name, "", "", str, None, choices=_CHOICES[name]).parse(value)
    return (value.strip() or None) if kind is str else value


def parameter(name: str, value: Any, feedback: Feedback) -> Any:
    """Return a parameter as a plan holds it, from a script's value or from inputs that are described already."""
    if name in ("EXCLUDE", "RESTORE"):  # always copied: they are often a selection of the study's own layers
        each = read_input(name, value, feedback)
        # A run ends the selection, so a dialog that is run again gives the whole layer.
        if name == "RESTORE" and each.source.name == LEFT_OUT and not each.source.change:
            feedback.warn(
                f"RESTORE is all of {LEFT_OUT}, not a selection, so every record that was left out is kept. If that "
                "was not meant, name it in RESET."
            )
        return replace(each, source=Source(name.lower(), temporary=True), restores=name == "RESTORE")
    if not is_file(name):
        return checked(name, value)
    values = values_of(value) if PARAMETERS[name.lower()] == RASTERS else (value,)
    return tuple(read_input(name, each, feedback) for each in values) or None


def read_input(name: str, value: Any, feedback: Feedback) -> Input:
    """Describe one file of a parameter, with its history; or data in memory, as a temporary input."""
    if isinstance(value, Input):
        return value
    kind, source = PARAMETERS.get(name.lower()), Source(name.lower(), temporary=True)
    if isinstance(value, str | os.PathLike | RasterSource):
        uri = value.path if isinstance(value, RasterSource) else os.fspath(value)
        path, bar, rest = uri.partition("|")
        if os.path.exists(path):
            uri = os.path.abspath(path) + bar + rest
        elif not re.match(r"/vsi|\w\w+:", uri):
            raise SdmError(f"{name} is '{path}', which does not exist.")
        source = traced(Source.parse(uri), feedback, kind == RASTERS)
        if isinstance(value, RasterSource) or name == "SCENARIO_FOLDER":
            return Input(value if isinstance(value, RasterSource) else uri, source)
        if kind == RASTERS:
            return Input(RasterSource(uri), source)
        value = uri
    elif kind == RASTERS or name == "SCENARIO_FOLDER":
        raise SdmError(f"{name} takes paths, but was given a {type(value).__name__}.")
    has_shapes = source.path.lower().endswith(LAYER_FILES) or hasattr(type(value), "geom_type")
    if kind == POINTS or (kind is None and not has_shapes):
        return Input(table_source(value, name.lower(), ()), source)
    return Input(region_source(value), source)


def read_text_layer(source: Source, feedback: Feedback) -> Input | None:
    """Read the file of a QGIS layer of delimited text. Return None if its form has a filter, or no columns or CRS."""
    kind, _, query = source.form.partition("?")
    how = {key: unquote(text) for key, _, text in (item.partition("=") for item in query.split("&"))}
    x, y, crs = (how.get(key, "") for key in ("xField", "yField", "crs"))
    if kind != "delimitedtext://file:{}" or "subset" in how or not (x and y and re.fullmatch(r"(EPSG|ESRI):\d+", crs)):
        return None
    points = read_points(PointSource(source.name, source.path, crs=crs, x_field=x, y_field=y), feedback, role="site")
    return Input(
        PointSource(source.name, table=points.table, x=points.x, y=points.y, crs=points.crs), traced(source, feedback)
    )


def needs_copy(each: Input) -> bool:
    """Tell whether no file will hold an input as it was given: it is temporary, a selection or changed in QGIS."""
    if isinstance(each.value, RasterSource | str):
        return each.source.temporary
    return each.source.temporary or each.source.change not in ("", EDITED)


def kept(name: str, inputs: tuple[Input, ...], folder: Folder, feedback: Feedback) -> tuple[Input, ...]:
    """Return a parameter's inputs with their digests, each that needs a copy replaced by one in the study's folder.

    The subfolder of copies is named for their content and never changes, so earlier runs keep their inputs. Rasters
    keep their own folders within it, as those tell scenarios apart.
    """
    copied = {each: folder.scratch / uuid.uuid4().hex for each in inputs if needs_copy(each)}
    parents = {each: Path(each.value.path).parent for each in copied if isinstance(each.value, RasterSource)}
    common = Path(os.path.commonpath(list(parents.values()))).parent if parents else Path()
    home = folder.path / INPUTS / folder.digest([_content(each.value) for each in copied])[:16]

    def copy_of(each: Input) -> Input:
        value, source = each.value, each.source
        copied[each].mkdir()
        written = _write_copy(value, copied[each], feedback)
        path = home / parents.get(each, common).relative_to(common) / written.name
        if source.steps and not source.change:
            write_history(source.steps[-1], source.output, written, path)
        require_inside(folder.path, [path.parent])
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in copied[each].iterdir():
            if not os.path.lexists(path.with_name(file.name)):
                file.rename(path.with_name(file.name))
        copy = read_input(name, replace(value, path=str(path)) if each in parents else path, feedback)
        if hasattr(value, "name"):
            copy = replace(copy, value=replace(copy.value, name=value.name))
        original = source if source.checksum and not source.temporary else each.copied_from
        return replace(copy, copied_from=original, restores=each.restores)

    found = [copy_of(each) if each in copied else each for each in inputs]
    return tuple(replace(each, digest=folder.digest(_content(each.value))) for each in found)


def _content(value: Any) -> Any:
    """Return what an input holds, without the settings that later versions may add to its description."""
    if isinstance(value, PointSource):
        return value.path, value.table, value.x, value.y, value.crs
    if isinstance(value, PolygonSource):
        return value.wkb, value.crs, value.columns
    return [(each, Path(each.path).parent.name) for each in rasters_in(value)] if isinstance(value, str) else value


def _write_copy(value: PointSource | PolygonSource | RasterSource | str, to: Path, feedback: Feedback) -> Path:
    if isinstance(value, str):
        return shutil.copytree(value, to / Path(value).name)
    if isinstance(value, RasterSource):
        path = to / f"{Path(value.path).stem}.tif"
        gdal.Translate(str(path), value.path, creationOptions=["COMPRESS=DEFLATE", "TILED=YES", "BIGTIFF=IF_SAFER"])
        return path
    stem = re.sub(r"[^\w .-]", "_", re.sub(r"\.\w{3,7}$", "", value.name))[:60].strip(" .") or "layer"
    path = to / f"{stem}.gpkg"
    if isinstance(value, PolygonSource):
        write_layer(path, pd.DataFrame(dict(value.columns), index=range(len(value.wkb))), value.wkb, value.crs)
    elif value.x is not None and value.y is not None and value.table is not None:
        write_layer(path, value.table, pd.DataFrame({"x": value.x, "y": value.y}).to_numpy(), value.crs)
    elif value.x_field or value.crs:  # a layer of text, which QGIS was told how to place
        points = read_points(value, feedback.quiet(), role="site")
        write_layer(path, points.table, points.xy, points.crs)
    elif value.table is not None:
        write_table(value.table, path := path.with_suffix(".csv"))
    else:
        path = Path(shutil.copy(str(value.path), to))
    return path
