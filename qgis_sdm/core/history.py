"""How a result was made: the steps, each with its inputs, and the steps that made those.

A model holds its steps. A prepared layer has them in a file beside it, with a checksum that shows later edits.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from .feedback import Feedback
from .storing import decode, encode, stored

HISTORY_SUFFIX = ".history.json"
# Why a source is not simply what its steps made, or what its file holds.
SELECTED, EDITED = "selected", "edited"

_CHECKED_BYTES = 2**26
# A file's path within a layer's source, as in a.gpkg|layername=b, NETCDF:"a.nc":b or delimitedtext://file:///a.csv?b
_LOCAL = re.compile(
    r'(?P<before>[A-Z0-9_]+:"|/vsi(?:zip|gzip|tar)/|(?P<url>(?:delimitedtext://)?file:)(?://(?:/(?=\w:))?)?)?'
    r"(?P<path>(?!/vsi)(?:[A-Za-z]:[\\/]|[\\/])(?(url)[^?]*|[^|\"]*))(?P<after>.*)",
    re.DOTALL,
)
# A database or web layer's source can hold its login: password='…', ?token=… or //user:…@
_SECRET = re.compile(
    r"((?:\b(?:password|pwd)|[?&][\w-]*(?:token|key|sig|signature))=|://[^/:@\s]+:(?=[^/@\s]+@))"
    r"(?:'(?:\\.|[^'\\])*'|[^/@\s]+(?=@[\w.-]+[:/])|[^\s&]+)",
    re.IGNORECASE,
)


@stored("step")
@dataclass(frozen=True)
class Step:
    """One run of an algorithm."""

    algorithm: str  # its Processing id, without the provider
    summary: str
    parameters: dict[str, Any] = field(default_factory=dict)  # to repeat the run; a layer or a file is a Source
    table: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # by column: what a search or selection tried
    chose_on_folds: bool = False  # the validation scores that follow are optimistic
    facts: dict[str, Any] = field(default_factory=dict)  # its numbers and choices, given and found

    def sources(self, *names: str) -> list[Source]:
        """Return the layers and files of the named parameters, or of all."""
        values = (self.parameters.get(name) for name in names or self.parameters)
        return [each for value in values for each in values_of(value) if isinstance(each, Source)]


@stored("source")
@dataclass(frozen=True)
class Source:
    """A layer or a file that a step read."""

    name: str
    path: str = ""  # empty unless it is a local file
    form: str = "{}"  # as qgis_process takes it, with {} for the path
    temporary: bool = False  # it does not outlast the QGIS session, or its file has since gone or changed
    change: str = ""  # SELECTED in QGIS for this run, or EDITED since its steps made it
    checksum: str = ""  # when it was read; empty where it was not taken
    steps: tuple[Step, ...] = ()  # the last made it; a model file has its whole history
    output: str = ""  # which output of that step it is

    @classmethod
    def parse(cls, uri: str) -> Source:
        """Make a source from a layer's URI. Its password is never kept."""
        if found := _LOCAL.fullmatch(uri):
            path = unquote(found["path"]) if found["url"] else found["path"]
            before = "delimitedtext://file:" if found["url"] else found["before"] or ""
            return cls(re.split(r"[\\/]", path)[-1], path, f"{before}{{}}{found['after']}")
        return cls(without_secrets(uri), form=without_secrets(uri))

    def has_changed(self) -> bool:
        """Tell whether the source's file is there, but no longer as it was read."""
        return bool(self.checksum) and os.path.isfile(self.path) and checksum(self.path) != self.checksum

    def uri(self, path: str) -> str:
        """Return the source as qgis_process takes it, with its file at this path."""
        return self.form.replace("{}", quote(path) if self.form.startswith("delimitedtext:") else path, 1)


def values_of(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def has_target_group(history: Iterable[Step]) -> bool:
    """Tell whether a model's background is known to be a target group."""
    backgrounds = (source for step in history for source in step.sources("BACKGROUND"))
    return any(source.steps and source.steps[-1].sources("TARGET_GROUP") for source in backgrounds)


def without_secrets(text: str) -> str:
    return _SECRET.sub(r"\1WITHHELD", text)


def with_sources(step: Step, change: Callable[[Source], Source]) -> Step:
    """Return the step with each of its sources changed, and those of all earlier steps."""

    def changed(value: Any) -> Any:
        if isinstance(value, Source):
            return change(replace(value, steps=tuple(with_sources(each, change) for each in value.steps)))
        return tuple(map(changed, value)) if isinstance(value, tuple) else value

    return replace(step, parameters={name: changed(value) for name, value in step.parameters.items()})


def checksum(path: str | Path) -> str:
    """Return a checksum of a file's size and first 64 MB, with a shapefile's table or a GeoPackage's latest edits."""
    path, total, size = Path(path), 0, 0
    for part in (path, path.with_suffix(".dbf") if path.suffix == ".shp" else path.with_name(f"{path.name}-wal")):
        if part.is_file():
            with part.open("rb") as file:
                total, size = zlib.crc32(file.read(_CHECKED_BYTES), total), size + part.stat().st_size
    return f"{size}-{total:08x}"


def history_text(step: Step, output: str, digest: str) -> str:
    """Return, as JSON, the history of an output that has this checksum."""
    return json.dumps(encode(Source("", checksum=digest, steps=(step,), output=output), []), ensure_ascii=False)


def write_history(step: Step, output: str, written: Path, destination: Path) -> None:
    """Write the history beside an output that waits at `written`. Paths are relative, so its folder can be moved."""

    def relative(source: Source) -> Source:
        if not source.path or Path(source.path).drive != destination.drive:
            return source
        return replace(source, path=os.path.relpath(source.path, destination.parent))

    text = history_text(with_sources(step, relative), output, checksum(written))
    written.with_name(written.name + HISTORY_SUFFIX).write_text(text, encoding="utf-8")


def with_history(source: Source, text: str, digest: str, feedback: Feedback) -> Source:
    """Return the source with the steps in its record, checked against its checksum and the files that they read."""

    def checked(earlier: Source) -> Source:
        if not earlier.path:
            return earlier
        earlier = replace(earlier, path=os.path.normpath(os.path.join(os.path.dirname(source.path), earlier.path)))
        if changed := earlier.has_changed():
            feedback.warn(f"'{earlier.name}' has changed since '{source.name}' was made from it.")
        gone = earlier.form.startswith("{}") and not os.path.exists(earlier.path)
        return replace(earlier, temporary=earlier.temporary or changed or gone)

    try:
        record = decode(json.loads(text), [])
        steps = tuple(with_sources(step, checked) for step in record.steps)
    except (ValueError, LookupError, TypeError, AttributeError):
        feedback.note(f"The history of '{source.name}' is damaged, so the report cannot say how it was made.")
        return source
    if edited := record.checksum != digest:
        feedback.note(f"'{source.name}' was changed after sdm:{steps[-1].algorithm} made it.")
    return replace(source, steps=steps, output=record.output, change=source.change or (EDITED if edited else ""))


def traced(source: Source, feedback: Feedback, raster: bool = False) -> Source:
    """Return a file with its checksum and any history. Rasters without one are too large to check on every run."""
    record = Path(source.path + HISTORY_SUFFIX)
    if not os.path.isfile(source.path) or (raster and not record.is_file()):
        return source
    source = replace(source, checksum=checksum(source.path))
    if not record.is_file():
        return source
    return with_history(source, record.read_text("utf-8", "replace"), source.checksum, feedback)
