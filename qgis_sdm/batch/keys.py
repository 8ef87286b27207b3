"""Keys that tell whether a result still belongs to its inputs. They are derived from the inputs, and never listed."""

from __future__ import annotations

import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..core.feedback import Feedback
from ..core.sources import RasterSource
from ..core.threads import threaded
from ..geo.crs import spatial_reference
from ..geo.libgdal import gdal
from ..rasters.labels import file_behind

_GLANCE = 2**16  # bytes from the middle of a file
_SETTLED_SECONDS = 2  # some disks keep only coarse times, so a newer file could change again without showing it
# QGIS writes statistics into these files whenever it draws their raster.
_XML = (".aux.xml", ".vrt")
_STATISTICS = re.compile(rb'<Histograms>.*?</Histograms>|<MDI key="STATISTICS_.*?</MDI>', re.DOTALL)
_EMPTY = re.compile(rb"<(Metadata|PAMRasterBand|PAMDataset)\b[^>]*>\s*</\1>|(?<=>)\s+")
NO_CONTENT = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Keys:
    """A function from any inputs to their key, which reads each file only once while it stays as it is."""

    feedback: Feedback = field(default_factory=Feedback)
    known: dict[str, str] = field(default_factory=dict)  # files' digests, by a digest of their place, size and times

    def __call__(self, *values: Any) -> str:
        """Return a digest of dataclasses, arrays, tables, collections and plain values.

        A path of a file counts by the file's name and content, so moving or touching it changes no key. That of a
        folder is only text.
        """
        total = hashlib.sha256()
        for part in chain.from_iterable(map(self._parts, values)):
            data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
            total.update(b"%d:" % len(data))
            total.update(data)
        return total.hexdigest()

    def _parts(self, value: Any) -> Iterator[str | bytes]:
        if isinstance(value, RasterSource):
            yield from self._raster(value.path, set())
            value = _settings(value)
        if is_dataclass(value):
            yield type(value).__name__
            for name in (each.name for each in fields(value) if each.init):
                item = getattr(value, name)  # a name is text, even if the working folder has a file of that name
                yield from self._parts((repr(name), repr(item) if name.endswith("name") else item))
        elif isinstance(value, Mapping):
            yield from self._parts(sorted((repr(name), item) for name, item in value.items()))
        elif isinstance(value, tuple | list):
            yield f"[{len(value)}]"
            if all(isinstance(item, RasterSource) for item in value):  # their files can be read side by side
                yield from threaded(self, value, self.feedback.quiet())
            else:
                yield from chain.from_iterable(map(self._parts, value))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape}"
            yield repr(value.tolist()) if value.dtype == object else value.tobytes()
        elif hasattr(value, "to_numpy"):  # a DataFrame, told without importing pandas
            yield from self._parts([(repr(name), column.to_numpy()) for name, column in value.items()])
        elif isinstance(value, str | Path) and os.path.isfile(value):
            yield Path(value).name
            yield from map(self._content, _with_companions(Path(value)))
        elif isinstance(value, np.generic):
            yield from self._parts(value.item())
        elif isinstance(value, float) and value.is_integer():  # JSON and dialogs do not keep 1 and 1.0 apart
            yield repr(int(value))
        elif isinstance(value, str | Path | bytes | int | float | None):
            yield repr(str(value) if isinstance(value, Path) else value)
        else:
            raise TypeError(f"A key cannot be made of a {type(value).__name__}.")

    def _raster(self, path: str, seen: set[str]) -> Iterator[str]:
        """Yield a raster's name, and the content of its file, its sidecars and a virtual raster's sources."""
        main, virtual = file_behind(path), False
        listed: list[str] = []
        seen.add(main)
        with suppress(RuntimeError):  # reading it will say why
            dataset = gdal.OpenEx(path, gdal.OF_RASTER)
            listed, virtual = dataset.GetFileList() or [], dataset.GetDriver().ShortName == "VRT"
        yield path.replace(main, Path(main).name)
        for file in dict.fromkeys([main, *listed]):
            if virtual and file not in seen and not file.startswith(f"{main}."):
                yield from self._raster(file, seen)
            elif not file.endswith(".ovr") and not os.path.isdir(file):
                yield from {self._behind(file)} - {NO_CONTENT}

    def _behind(self, name: str) -> str:
        """Return the digest of what a GDAL name stands for: a file, the archive that holds it, or an address."""
        local = Path(re.sub(r"^/vsi(zip|gzip|tar|7z)/", "", name))
        if file := next((each for each in (local, *local.parents) if os.path.isfile(each)), None):
            return self._content(file)
        status = gdal.VSIStatL(name) if name.startswith("/vsi") else None
        return f"{name} {status.size} {status.mtime}" if status else uuid.uuid4().hex  # it may change at any time

    def _content(self, path: Path) -> str:
        status = path.stat()
        stamp = repr((str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        with path.open("rb") as file:  # on Windows, a copy onto a file can leave all those as they were
            file.seek(max(status.st_size - _GLANCE, 0) // 2)
            stamp = hashlib.sha256(stamp.encode() + file.read(_GLANCE)).hexdigest()
        found = self.known.get(stamp) or content_digest(path, self.feedback)
        if abs(time.time() - status.st_mtime) > _SETTLED_SECONDS:
            self.known[stamp] = found
        return found


def digest(*values: Any) -> str:
    """Return the key of these values, as `Keys` does, but remember no file."""
    return Keys()(*values)


def content_digest(path: Path, feedback: Feedback) -> str:
    """Return a file's SHA-256. The statistics that GDAL keeps of a raster do not count."""
    if path.name.lower().endswith(_XML):
        text, removed = _STATISTICS.sub(b"", path.read_bytes()), 1
        while removed:
            text, removed = _EMPTY.subn(b"", text)
        return hashlib.sha256(text).hexdigest()
    total = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            feedback.check()
            total.update(chunk)
    return total.hexdigest()


def _settings(source: RasterSource) -> RasterSource:
    """Return what was set on a raster's layer and is not its file's own, so that a layer and its path count alike."""
    with suppress(RuntimeError):
        own = gdal.OpenEx(source.path, gdal.OF_RASTER).GetProjection() if source.crs else ""
        if source.crs and own and spatial_reference(own).IsSame(spatial_reference(source.crs)):
            source = replace(source, crs=None)
    return replace(
        source, path="", layer_name=None if source.layer_name == Path(source.path).stem else source.layer_name
    )


def _with_companions(path: Path) -> list[Path]:
    """Return a file with those that hold a shapefile's table and CRS, or a GeoPackage's latest edits."""
    others = [path.with_name(f"{path.name}-wal")]
    if path.suffix.lower() == ".shp":
        others += [path.with_suffix(suffix) for suffix in (".dbf", ".prj", ".cpg")]
    return [path, *(other for other in others if other.is_file() and other.stat().st_size)]
