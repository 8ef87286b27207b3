"""Outputs appear whole and together, or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from .errors import SdmError, Unwritable
from .history import HISTORY_SUFFIX
from .running import close_readers

SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL would show these statistics and overviews for the next map of the name
_WITH_PRJ = (".shp", ".asc", ".bil", ".sdat")  # formats that keep their CRS in a file named for their stem
NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_PREFIX, _LOCK = ".sdm-", "lock"


class Staging:
    """A context that lends scratch paths for outputs, and moves what was written there into place if all goes well."""

    def __init__(self, inputs: Iterable[str] = ()) -> None:
        self._listing = inputs
        self._staged: dict[Path, tuple[str, Path]] = {}  # by destination: its label and its scratch folder
        self._cleanup = ExitStack()

    @cached_property
    def _inputs(self) -> list[Path]:
        """The input files. Listing them opens the rasters, so it waits until a destination turns out to exist."""
        return [Path(path) for path in self._listing if os.path.isfile(path)]

    def input_files(self) -> Iterator[str]:
        yield from map(str, self._inputs)

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        close_readers()  # of outputs that the run read back
        with self._cleanup:
            if error is None:
                self._commit()
            elif isinstance(error, OSError) and error.errno in NO_ROOM:
                raise Unwritable("The results", error.strerror) from error

    def file(self, destination: str | os.PathLike[str], label: str = "The output") -> Path:
        """Return where to write a file. Files written beside it, such as a .prj, go along."""
        path = Path(destination).resolve()
        self.check(path, label)
        return self._scratch(path, label) / path.name

    def check(self, path: Path, label: str, folder: bool = False) -> None:
        """Refuse a destination that could not be written, or whose writing would lose data."""
        if path in self._staged:
            raise SdmError(f"{label} and {self._staged[path][0]} are both '{path}'; give each its own name.")
        if self.is_input(path):
            raise SdmError(f"{label} is '{path}', which is also an input; choose another name.")
        if path.exists() and path.is_dir() != folder:
            raise SdmError(f"{label} is '{path}', which is a {'file' if folder else 'folder'}; choose another name.")
        if path.suffix.lower() in _WITH_PRJ:
            for other in {path.with_suffix(suffix) for suffix in _WITH_PRJ if suffix != path.suffix.lower()}:
                if other.exists() or other in self._staged:
                    raise SdmError(f"{label} would share its .prj file with '{other.name}'; choose another name.")
        home = _nearest_existing(path if folder else path.parent)
        if not home.is_dir() or not os.access(home, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise SdmError(f"{label} cannot be written to '{path}'; choose a place that you may write to.")

    def refuse_input(self, path: Path) -> None:
        if self.is_input(path):
            raise SdmError(f"The results would replace '{path}', which is an input; choose another folder.")

    def is_input(self, path: Path) -> bool:
        return path.exists() and any(path.samefile(source) for source in self._inputs)

    def _scratch(self, path: Path, label: str) -> Path:
        # In the destination's folder: files take its group and permissions, and the last step is a rename.
        home = _nearest_existing(path.parent)
        _clear_abandoned(home)
        own = home / f"{_PREFIX}{uuid.uuid4().hex}"
        try:
            make_private(own)
            self._cleanup.callback(shutil.rmtree, own, ignore_errors=True)
            lock = self._cleanup.enter_context((own / _LOCK).open("wb", buffering=0))
            if _locked(lock):
                lock.write(b"1")
            (scratch := own / "files").mkdir()
        except OSError as error:
            if error.errno in NO_ROOM:
                raise Unwritable(label, error.strerror) from error
            raise SdmError(f"{label} cannot be written to '{path}': {error.strerror}.") from error
        self._staged[path] = label, scratch
        return scratch

    def _commit(self) -> None:
        moves = [
            (written, path.parent / written.relative_to(scratch))
            for path, (_, scratch) in self._staged.items()
            for written in sorted(scratch.rglob("*"))
            if written.is_file()
        ]
        for _, target in moves:  # the files that go along are known only now
            self.refuse_input(target)
        move_together(moves)


def move_together(moves: Sequence[tuple[Path, Path]]) -> None:
    """Move each file to its target, or none if a target cannot be replaced. What described the old targets goes."""
    fresh = {target for _, target in moves}
    try:
        for _, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise IsADirectoryError(errno.EISDIR, "it is a folder")
            if not os.access(target.parent, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            if target.exists():  # Windows refuses this if it is open elsewhere: find out before any is replaced
                os.rename(target, target)
        for written, target in moves:
            os.replace(written, target)
            for stale in _describing(target) - fresh:
                stale.unlink(missing_ok=True)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise Unwritable(f"'{target}'", error.strerror) from error
        raise SdmError(
            f"'{target}' could not be written ({error.strerror}); close it or choose another name."
        ) from error


def make_private(folder: Path) -> None:
    """Make a folder that only this user can read. Not on Windows, where its files would stay private once moved."""
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700)


def _locked(file: IO[bytes]) -> bool:
    """Take a lock that ends with the process, however that ends. On Windows, having the file open is that lock."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # a run holds it, or this disk has no locks
            return False
    return True


def _clear_abandoned(home: Path) -> None:
    """Delete what killed runs left. A lock file is empty until its run holds it."""
    for path in home.glob(f"{_PREFIX}{'[0-9a-f]' * 32}"):
        with suppress(OSError):  # another user's, or gone already
            if not (path / _LOCK).stat().st_size:
                continue
            with (path / _LOCK).open("r+b") as lock:
                free = _locked(lock)
            if free:
                (path / _LOCK).unlink()  # Windows refuses while it is open
                shutil.rmtree(path)


def require_room(main: Path, sides: Iterable[Path]) -> None:
    """Raise OSError if the disk is full or a file has met the size limit, as these may then have been cut short."""
    with tempfile.TemporaryFile(dir=main.parent) as probe:
        probe.write(bytes(1 + max((side.stat().st_size for side in sides), default=0)))
    if sys.platform != "win32":
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] <= main.stat().st_size:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def _describing(path: Path) -> set[Path]:
    """Return what would still describe a file that was there before. Old overviews would be drawn for a new map."""
    found = {path.with_name(path.name + end) for end in (*SIDECARS, "-wal", "-shm", HISTORY_SUFFIX)}
    by_stem = (".prj", ".qix") if path.suffix.lower() in _WITH_PRJ else ()
    return found | {path.with_suffix(suffix) for suffix in by_stem}


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists() or place == place.parent)
