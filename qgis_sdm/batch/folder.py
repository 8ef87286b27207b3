"""An output folder: its lock, and its journal of which files are ours and what each was made from.

A tool that resumes adds its files one by one. There, a file under its own name is always whole and current. One that is
out of date is renamed before any work starts, and deleted only when its successor is in place: so a run with mistaken
settings can be cancelled and undone. Any other tool stages its files, and enters them together before they are moved.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import SdmError, Unwritable
from ..core.feedback import Feedback
from ..core.staging import NO_ROOM, SIDECARS, Staging, make_private

STATE = ".resume"
OUTDATED = ".outdated"

_EDITS = "-wal"  # the ending of the file that holds a GeoPackage's latest changes
_INSERT = "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)"


class _Entry(NamedTuple):
    key: str
    size: int
    modified: int
    sha256: str
    details: str  # JSON


@contextmanager
def open_folder(path: Path, inputs: Iterable[str], feedback: Feedback, state: str = STATE) -> Iterator[Folder]:
    """Hold a folder for one run. The lock ends with the process, however that ends.

    `state` is the subfolder of the journal. Tools with different ones can share a folder, and no file of it.
    """
    staging, file = Staging(inputs), path / state / "journal.sqlite"
    staging.check(path, "OUTPUT_FOLDER", folder=True)
    new = [place for place in file.parents if not place.exists()]
    scratch, unused = path / state / f"scratch-{uuid.uuid4().hex[:8]}", bool(new)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=0.2, isolation_level=None, check_same_thread=False)) as journal:
            journal.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
                "BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS files (name, key, size, modified, sha256, details, "
                "PRIMARY KEY (name, key)); COMMIT"
            )
            for abandoned in file.parent.glob("scratch-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            make_private(scratch)
            folder = Folder(path, scratch, journal, staging, feedback)
            try:
                yield folder
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
                unused = unused and folder.is_new
    except sqlite3.Error as error:
        if "locked" in str(error):
            unused = False
            raise SdmError(f"Another run is writing to '{path}'; wait for it, or choose another folder.") from error
        if "disk is full" in str(error) or "disk I/O" in str(error):
            raise Unwritable("The results", error) from error
        raise SdmError(f"The journal in '{file.parent}' cannot be used ({error}); choose another folder.") from error
    except OSError as error:
        if error.errno in NO_ROOM:
            raise Unwritable("The results", error.strerror) from error
        raise
    finally:
        if unused:  # a run that came to nothing leaves nothing
            shutil.rmtree(file.parent, ignore_errors=True)
            for place in new[1:]:
                with suppress(OSError):
                    place.rmdir()


class Folder:
    """Safe if the process is killed: an entry is written before its rename, and counts only if a file matches it."""

    def __init__(
        self, path: Path, scratch: Path, journal: sqlite3.Connection, staging: Staging, feedback: Feedback
    ) -> None:
        self.path, self.scratch = path, scratch
        self._journal, self._staging, self._feedback = journal, staging, feedback
        self._entries: dict[str, list[_Entry]] = {}
        self._current: dict[str, _Entry] = {}
        for name, *entry in journal.execute("SELECT * FROM files ORDER BY rowid DESC"):
            if not Path(name).anchor and ".." not in Path(name).parts:
                self._entries.setdefault(name, []).append(_Entry(*entry))

    @property
    def is_new(self) -> bool:
        return not self._entries

    def latest(self, suffix: str) -> Path | None:
        """The newest of our files of this kind, or if none is in place, of those that were set aside."""
        places = ((name, ending) for ending in ("", OUTDATED) for name in self._entries if name.endswith(suffix))
        return next((self.path / (name + ending) for name, ending in places if self._entry_of(name, ending)), None)

    def claim(self, wanted: Mapping[str, str]) -> None:
        """Keep the files that have these keys, by name, and set aside the rest of ours."""
        names = [name for name in dict.fromkeys([*wanted, *self._entries]) if os.path.lexists(self.path / name)]
        self.require_ours(names)
        for name in names:
            self._feedback.check()
            entry = self._entry_of(name)
            if entry and entry.key == wanted.get(name):
                self._current[name] = entry
            elif entry:
                self._set_aside(name, wanted.get(name))
            elif name in wanted and not name.endswith(".qml"):  # a style that the user saved stays in use
                self._keep(name)

    def require_ours(self, names: Iterable[str]) -> None:
        """Refuse a run that would replace one of its inputs, or a file that the user put there."""
        for name in names:
            self._staging.check((self.path / name).resolve(), "A result in OUTPUT_FOLDER")
            if name not in self._entries and not name.endswith(".qml"):
                raise SdmError(
                    f"OUTPUT_FOLDER holds '{name}', which no run of this algorithm wrote there; move it, or choose "
                    "another folder."
                )

    def enter(self, files: Mapping[str, Path]) -> None:
        """Make these files ours, by name, wherever they are now. They have no key, so none is ever reused."""
        entries = {name: self._described(path) for name, path in files.items()}
        self._journal.execute("BEGIN")
        self._journal.executemany(_INSERT, [(name, *entry) for name, entry in entries.items()])
        self._journal.execute("COMMIT")
        for name, entry in entries.items():
            self._entries.setdefault(name, []).insert(0, entry)

    def make_way(self, names: Iterable[str]) -> None:
        """Before these files are replaced, rename each that holds something of the user's."""
        for name in names:
            path = self.path / name
            if path.is_file() and not name.endswith((".qml", *SIDECARS)):
                self._staging.refuse_input(path)
                edits = path.with_name(path.name + _EDITS)
                if not self._entry_of(name) or (edits.exists() and edits.stat().st_size):
                    self._keep(name)

    def has(self, name: str, key: str) -> bool:
        """Whether the file is current. If the one that was set aside is current again, it comes back."""
        if name in self._current and self._current[name].key != key:
            self._set_aside(name, key)
        if name not in self._current and not os.path.lexists(self.path / name):
            entry = self._entry_of(name, OUTDATED)
            if entry and entry.key == key:
                self._install(self.path / (name + OUTDATED), name, entry)
        return name in self._current

    def details(self, name: str) -> dict[str, Any]:
        return json.loads(self._current[name].details) if name in self._current else {}

    def add(self, written: Path, name: str, key: str, details: Mapping[str, Any] | None = None) -> None:
        """Move a file from scratch into place."""
        entry = self._described(written)._replace(key=key, details=json.dumps(details or {}))
        if os.path.lexists(self.path / name):  # it was put there during the run
            self._keep(name)
        self._journal.execute(_INSERT, (name, *entry))
        self._entries.setdefault(name, []).insert(0, entry)
        self._install(written, name, entry)

    def make(self, name: str, key: str, write: Callable[[Path], object]) -> None:
        """Have a file written unless it is current, or is a style that the user saved."""
        if not self.has(name, key) and not (name.endswith(".qml") and (self.path / name).exists()):
            write(path := self.scratch / Path(name).name)
            self.add(path, name, key)

    def tidy(self) -> None:
        """After a complete run: delete what has been replaced, and tell of what has not."""
        left = 0
        for name, entries in self._entries.items():
            self._feedback.check()
            outdated = self._entry_of(name, OUTDATED)
            if name not in self._current:
                left += bool(outdated)
                continue
            if outdated:
                (self.path / (name + OUTDATED)).unlink()
            if len(entries) > 1:
                self._journal.execute("DELETE FROM files WHERE name = ? AND key != ?", (name, self._current[name].key))
        if left:
            self._feedback.warn(
                f"{left:,} files from earlier runs do not belong to these inputs; their names now end in '{OUTDATED}'."
            )

    def _described(self, path: Path) -> _Entry:
        status, sha256 = path.stat(), self._sha256(path)
        return _Entry(sha256, status.st_size, status.st_mtime_ns, sha256, "{}")

    def _keep(self, name: str) -> None:
        kept, edits = self._move_away(self.path / name), self.path / (name + _EDITS)
        if edits.exists():
            _rename(edits, kept.with_name(kept.name + _EDITS))
        self._feedback.warn(f"'{name}' was not as this algorithm wrote it, so it is kept as '{kept.name}'.")

    def _entry_of(self, name: str, suffix: str = "") -> _Entry | None:
        """None for a file that is not as we wrote it. Copying a folder changes times, so there the content decides."""
        path = self.path / (name + suffix)
        if name not in self._entries or not path.is_file():
            return None
        status = path.stat()
        entries = [entry for entry in self._entries[name] if entry.size == status.st_size]
        untouched = [entry for entry in entries if entry.modified == status.st_mtime_ns]
        if len(untouched) == 1 or not entries:  # some disks keep only coarse times
            return next(iter(untouched), None)
        sha256 = self._sha256(path)
        return next((entry for entry in entries if entry.sha256 == sha256), None)

    def _install(self, source: Path, name: str, entry: _Entry) -> None:
        for sidecar in (self.path / (name + suffix) for suffix in SIDECARS):
            if sidecar.exists():
                self._move_away(sidecar)
        (self.path / name).parent.mkdir(exist_ok=True)
        _rename(source, self.path / name)
        self._current[name] = entry

    def _set_aside(self, name: str, wanted: str | None) -> None:
        aside, earlier = self.path / (name + OUTDATED), self._entry_of(name, OUTDATED)
        if earlier is None and os.path.lexists(aside):
            self._move_away(aside)
        # An earlier file that is wanted again must not be overwritten: `has` will bring it back.
        _rename(self.path / name, self.scratch / aside.name if earlier and earlier.key == wanted else aside)
        self._current.pop(name, None)

    def _move_away(self, path: Path) -> Path:
        """For a file that is in the way, and not ours to delete."""
        places = (path.with_name(f"{path.name}.{number}.kept") for number in count(1))
        free = next(place for place in places if not os.path.lexists(place))
        _rename(path, free)
        return free

    def _sha256(self, path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(2**22):
                self._feedback.check()
                digest.update(chunk)
        return digest.hexdigest()


def _rename(source: Path, target: Path) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        raise SdmError(
            f"'{source.name}' could not be renamed to '{target.name}' ({error.strerror}); if it is open in QGIS or "
            "elsewhere, close it and run again."
        ) from error
