"""An output folder: its lock, and its journal of the steps that made its files.

A step is reused while its key and its files are as they were. Its files wait in the journal's subfolder until they are
published, so a run that is cancelled loses nothing, and one that is killed goes on. A file of ours that no step wants
any more is renamed, and deleted only when its successor is in place. A file of the user's is never deleted.
"""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import SdmError, Unwritable
from ..core.feedback import Feedback
from ..core.running import close_readers
from ..core.staging import NO_ROOM, SIDECARS, Staging, make_private, move_together
from ..core.version import VERSION
from .keys import NO_CONTENT, Keys, content_digest
from .migrations import ARCHIVED, EARLIER, UNKNOWN, archive, earlier_steps

STATE = ".resume"
OUTDATED = ".outdated"

_EDITS = "-wal"  # the ending of the file that holds a GeoPackage's latest changes
_RUN = ""  # the step that stands for a whole run
_TABLES = (
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; "
    "CREATE TABLE IF NOT EXISTS steps (entry); CREATE TABLE IF NOT EXISTS inputs (stamp PRIMARY KEY, sha256); COMMIT"
)

Details = dict[str, Any]  # what a step found, as JSON can hold it


class _Entry(NamedTuple):
    """One finished step."""

    step: str
    key: str
    files: dict[str, list[Any]]  # by name: the size, the time in nanoseconds and the SHA-256
    details: Details


@contextmanager
def open_folder(
    path: Path, inputs: Iterable[str], feedback: Feedback, tool: str | None = None, like: Path | None = None
) -> Iterator[Folder]:
    """Hold a folder for one run. The lock ends with the process, however that ends.

    Each `tool` has its own journal, so that several can share a folder, and its files appear together at the end.
    Without one the run is a long batch, whose files appear as each step ends. A step that is done in the
    folder `like` is copied from there, and that folder is only read.
    """
    state, staging = path / (f".sdm-{tool}" if tool else STATE), Staging(inputs)
    staging.check(path, "OUTPUT_FOLDER", folder=True)
    new = [place for place in (state, *state.parents) if not place.exists()]
    scratch, unused = state / f"scratch-{uuid.uuid4().hex[:8]}", bool(new)
    try:
        state.mkdir(parents=True, exist_ok=True)
        with closing(_journal(state)) as journal, ExitStack() as others:
            for abandoned in state.glob("scratch-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            make_private(scratch)
            try:
                folder = Folder(path, scratch, journal, staging, feedback, tool)
                if like and not like.samefile(path):
                    for file in (like / state.name).glob("journal.sqlite*"):
                        shutil.copyfile(file, scratch / file.name)
                    copied = others.enter_context(closing(_journal(scratch)))
                    folder.like = Folder(like, scratch, copied, staging, feedback, tool)
                yield folder
            finally:
                others.close()
                close_readers()
                shutil.rmtree(scratch, ignore_errors=True)
                unused = unused and not journal.execute("SELECT 1 FROM steps").fetchone()
    except sqlite3.Error as error:
        if "locked" in str(error):
            unused = False
            raise SdmError(f"Another run is writing to '{path}'; wait for it, or choose another folder.") from error
        if "disk is full" in str(error) or "disk I/O" in str(error):
            raise Unwritable("The results", error) from error
        raise SdmError(f"The journal in '{state}' cannot be used ({error}); choose another folder.") from error
    except OSError as error:
        if error.errno in NO_ROOM:
            raise Unwritable("The results", error.strerror) from error
        raise
    finally:
        if unused:  # a run that came to nothing leaves nothing
            shutil.rmtree(state, ignore_errors=True)
            for place in new[1:]:
                with suppress(OSError):
                    place.rmdir()


def _journal(folder: Path) -> sqlite3.Connection:
    """Open the journal in a folder, and take its lock."""
    journal = sqlite3.connect(folder / "journal.sqlite", timeout=0.2, isolation_level=None, check_same_thread=False)
    try:
        journal.executescript(_TABLES)
    except sqlite3.Error:
        journal.close()
        raise
    return journal


class Folder:
    """The steps of one run in a locked folder. Files are named from `path`, with forward slashes.

    A step is entered before its files move, and counts only if they match its entry, so a kill at any time is safe.
    """

    def __init__(
        self,
        path: Path,
        scratch: Path,
        journal: sqlite3.Connection,
        staging: Staging,
        feedback: Feedback,
        tool: str | None,
    ) -> None:
        self.path, self.scratch = path, scratch
        self.like: Folder | None = None
        self._root, self._prefix, self._waiting, self._batch = path, "", scratch.parent / "waiting", tool is None
        self._journal, self._staging, self._feedback = journal, staging, feedback
        self._keys = Keys(feedback, dict(journal.execute("SELECT * FROM inputs")))
        self._steps: dict[tuple[str, str], _Entry] = {}  # by step and key
        self._versions: dict[str, list[list[Any]]] = {}  # of each file that we wrote, the newest last
        self._earlier: list[str] = []  # the files of an earlier version
        self._current: dict[str, _Entry] = {}  # the steps of this run
        self._unpublished: dict[str, Path] = {}  # where their files are, if not under their own names
        for (text,) in journal.execute("SELECT entry FROM steps ORDER BY rowid"):
            self._index(_Entry(*json.loads(text)))
        if not self._steps:
            self._enter([_Entry(*entry) for entry in earlier_steps(path, tool, journal, feedback)])

    def within(self, name: str) -> Folder:
        """Return a view of a subfolder, whose steps belong to this run."""
        view = copy(self)
        view.path, view._prefix = self.path / name, f"{self._prefix}{name}/"
        return view

    def key(self, *values: Any) -> str:
        """Return the key of a step with these inputs. Another version of the engine gives another."""
        return self.digest(VERSION, *values)

    def digest(self, *values: Any) -> str:
        """Return a digest of the values alone: see `Keys`. The journal remembers those of their files."""
        known = len(self._keys.known)
        key = self._keys(*values)
        if len(self._keys.known) > known:
            self._journal.executemany("REPLACE INTO inputs VALUES (?, ?)", list(self._keys.known.items())[known:])
        return key

    def step(self, step: str, key: str, work: Callable[[Path], Details | None]) -> Details:
        """Have `work` write a step's files into an empty folder and give its details, unless they are current."""
        if not self.done(step, key):
            (own := self.scratch / uuid.uuid4().hex).mkdir()
            details = work(own)
            close_readers()
            self.add(step, key, files_in(own), details)
        return self.details(step)

    def make(self, name: str, key: str, write: Callable[[Path], Details | None]) -> Details:
        """Do a step of one file, which is named for it. `write` is given the file's path."""

        def work(own: Path) -> Details | None:
            (own / name).parent.mkdir(parents=True, exist_ok=True)
            return write(own / name)

        return self.step(name, key, work)

    def done(self, step: str, key: str) -> bool:
        """Tell whether a step with this key has all its files, and if so count it in this run."""
        self._feedback.check()
        if self._recall(self._prefix + step, key):
            return True
        if self.like is None or not self.like._recall(self._prefix + step, key):
            return False
        entry, files = self.like._current[self._prefix + step], {}
        for name in entry.files:
            files[name.removeprefix(self._prefix)] = copied = self.scratch / uuid.uuid4().hex
            shutil.copyfile(self.like.where(name), copied)
        self.add(step, key, files, entry.details)
        return True

    def is_finished(self, key: str) -> bool:
        """Tell whether the last complete run had this key, and all its files are in place as it left them."""
        entry = self._steps.get((_RUN, key))
        return entry is not None and all(
            self._find(name, sha256) == self._root / name for name, (*_, sha256) in entry.files.items()
        )

    def add(self, step: str, key: str, files: Mapping[str, str | Path], details: Details | None = None) -> None:
        """Enter a step that was done elsewhere, and take its files from scratch."""
        step, written = self._prefix + step, {self._prefix + name: Path(file) for name, file in files.items()}
        versions = {name: self._version(file) for name, file in written.items()}
        self._enter([entry := _Entry(step, key, versions, json.loads(json.dumps(details or {})))])
        self._withdraw(step)
        self._current[step] = entry
        if self._batch:
            self._unpublished.update(written)
            self.publish()
        else:
            move_together([(file, self._waiting / name) for name, file in written.items()])
            self._unpublished.update({name: self._waiting / name for name in written})

    def details(self, step: str) -> Details:
        """Return what a step of this run found, or nothing if it is not done."""
        entry = self._current.get(self._prefix + step)
        return entry.details if entry else {}

    def where(self, name: str) -> Path:
        """Return the place where a file of this run can be read now."""
        return self._unpublished.get(self._prefix + name, self.path / name)

    def latest(self, suffix: str) -> Path | None:
        """Return the newest of our files of this kind, or if none is in place, of those that were set aside."""
        names = [name for name in reversed(self._versions) if name.startswith(self._prefix) and name.endswith(suffix)]
        places = ((name, self._root / (name + ending)) for ending in ("", OUTDATED) for name in names)
        return next((place for name, place in places if self._ours(name, place)), None)

    def require_ours(self, names: Iterable[str]) -> None:
        """Refuse a run that would replace one of its inputs, or a file that the user put there."""
        for name in (self._prefix + name for name in names if os.path.lexists(self.path / name)):
            self._staging.refuse_input(self._root / name)
            self._staging.check((self._root / name).resolve(), "A result in OUTPUT_FOLDER")
            if name not in self._versions and not name.endswith(".qml"):
                raise SdmError(
                    f"OUTPUT_FOLDER holds '{name}', which no run of this algorithm wrote there; move it, or choose "
                    "another folder."
                )

    def begin(self, keys: Mapping[str, str]) -> None:
        """Keep the steps that have these keys. A batch sets the rest aside, so old results never lie among new ones."""
        for step, key in keys.items():
            self.done(step, key)
        if self._batch:
            self.publish()
            self._set_aside()

    def pending(self) -> list[Path]:
        """Return the paths that `finish` may replace or rename."""
        return [self._root / name for name in (*self._unpublished, *self._unwanted())]

    def publish(self) -> None:
        """Move the files of this run's steps into place, all or none. A style that the user saved stays in use."""
        moves = []
        self._archive()
        for name, place in self._unpublished.items():
            self._staging.refuse_input(target := self._root / name)
            if not self._is_users_style(name):
                moves.append((place, target))
                self._make_way(name)
        move_together(moves)
        self._unpublished.clear()

    def finish(self, key: str | None = None) -> None:
        """End a complete run: publish it, set aside what it did not want, and delete what it replaced.

        `key` is that of the whole run, for `is_finished`.
        """
        if self._prefix:  # the run of the whole folder has yet to end
            return
        close_readers()
        self.publish()
        self._set_aside()
        unwanted, left = set(self._unwanted()), set()
        for name in self._versions:
            if self._ours(name, aside := self._root / (name + OUTDATED)):
                if name in unwanted:
                    left.add(name)
                else:
                    aside.unlink()
        shutil.rmtree(self._waiting, ignore_errors=True)
        held = {name for name in unwanted if name in left or os.path.lexists(self._root / name)}
        earlier = [entry for entry in self._steps.values() if entry.step != _RUN and held.intersection(entry.files)]
        files = {name: version for entry in self._current.values() for name, version in entry.files.items()}
        whole = [_Entry(_RUN, key, files, {})] if key else []
        self._enter([*earlier, *self._current.values(), *whole], alone=True)
        if left:
            self._feedback.warn(
                f"{len(left):,} files from earlier runs do not belong to these inputs; their names now end in "
                f"'{OUTDATED}'."
            )

    def _archive(self) -> None:
        """Move what an earlier version made out of the way of new results, once and for good."""
        if not (earlier := self._earlier.copy()):
            return
        places = {self._root / (name + ending): name for name in earlier for ending in ("", OUTDATED)}
        ours = [path for path, name in places.items() if self._ours(name, path) and not self._staging.is_input(path)]
        if archive(self._root, ours):
            self._feedback.warn(ARCHIVED)
        # The names stay ours, so that a file which the user has edited is kept and does not stop the run.
        left = [_Entry(name, "", {name: UNKNOWN}, {}) for name in earlier]
        self._enter([*left, *(entry for entry in self._steps.values() if entry.key != EARLIER)], alone=True)

    def _enter(self, entries: list[_Entry], alone: bool = False) -> None:
        with self._journal:
            self._journal.execute("BEGIN")
            if alone:
                self._journal.execute("DELETE FROM steps")
            self._journal.executemany("INSERT INTO steps VALUES (?)", [(json.dumps(entry),) for entry in entries])
        if alone:
            for index in (self._steps, self._versions, self._earlier):
                index.clear()
        for entry in entries:
            self._index(entry)

    def _index(self, entry: _Entry) -> None:
        """Count an entry, unless it names a file outside the folder: a journal may come from anyone."""
        if not any(Path(name).anchor or ".." in Path(name).parts for name in entry.files):
            self._steps[entry.step, entry.key] = entry
            if entry.key == EARLIER:
                self._earlier.extend(entry.files)
            for name, version in entry.files.items():
                self._versions[name] = [*self._versions.pop(name, []), version]

    def _recall(self, step: str, key: str) -> bool:
        entry = self._steps.get((step, key))
        if entry and entry is self._current.get(step):
            return True
        self._withdraw(step)
        if entry is None:
            return False
        found = {name: place for name, (*_, sha256) in entry.files.items() if (place := self._find(name, sha256))}
        if len(found) < len(entry.files):
            return False
        self._current[step] = entry
        self._unpublished.update({name: place for name, place in found.items() if place != self._root / name})
        return True

    def _withdraw(self, step: str) -> None:
        for name in self._current.pop(step).files if step in self._current else ():
            self._unpublished.pop(name, None)

    def _unwanted(self) -> list[str]:
        wanted = {name for entry in self._current.values() for name in entry.files}
        return [name for name in self._versions if name not in wanted]

    def _version(self, path: Path) -> list[Any]:
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, content_digest(path, self._feedback)]

    def _ours(self, name: str, path: Path) -> str | None:
        """Return the digest of a file that is as we wrote it. Copying changes times, so then its content decides."""
        edits = path.with_name(path.name + _EDITS)
        if name not in self._versions or not path.is_file() or (edits.exists() and edits.stat().st_size):
            return None
        status, versions = path.stat(), self._versions[name]
        untouched = {sha256 for *stamp, sha256 in versions if stamp == [status.st_size, status.st_mtime_ns]}
        if len(untouched) == 1:  # some disks keep only coarse times
            return untouched.pop()
        found = content_digest(path, self._feedback)
        return found if any(found == sha256 for *_, sha256 in versions) else None

    def _find(self, name: str, sha256: str) -> Path | None:
        places = self._root / name, self._waiting / name, self._root / (name + OUTDATED)
        if self._is_users_style(name):
            return places[0]
        return next((place for place in places if self._ours(name, place) == sha256), None)

    def _is_users_style(self, name: str) -> bool:
        return name.endswith(".qml") and (self._root / name).exists() and not self._ours(name, self._root / name)

    def _make_way(self, name: str) -> None:
        """Rename a file that is to be replaced, and its sidecars, if they hold something of the user's."""
        path, edits = self._root / name, self._root / (name + _EDITS)
        if os.path.lexists(path) and not name.endswith(SIDECARS) and not self._ours(name, path):
            kept = _move_away(path)
            if edits.exists():
                _rename(edits, kept.with_name(kept.name + _EDITS))
            self._feedback.warn(f"'{name}' was not as this algorithm wrote it, so it is kept as '{kept.name}'.")
        for sidecar in (name + ending for ending in SIDECARS):
            file = self._root / sidecar
            if file.is_file() and not self._ours(sidecar, file) and content_digest(file, self._feedback) != NO_CONTENT:
                _move_away(file)

    def _set_aside(self) -> None:
        for name in self._unwanted():
            self._feedback.check()
            path, aside = self._root / name, self._root / (name + OUTDATED)
            if self._ours(name, path) and not self._staging.is_input(path):
                if os.path.lexists(aside) and not self._ours(name, aside):
                    _move_away(aside)
                _rename(path, aside)


def files_in(folder: Path) -> dict[str, Path]:
    """Return all the files under a folder, by their names from there."""
    return {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}


def _move_away(path: Path) -> Path:
    """Rename a file that is in the way and not ours to delete, and return its new path."""
    places = (path.with_name(f"{path.name}.{number}.kept") for number in count(1))
    free = next(place for place in places if not os.path.lexists(place))
    _rename(path, free)
    return free


def _rename(source: Path, target: Path) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        raise SdmError(
            f"'{source.name}' could not be renamed to '{target.name}' ({error.strerror}); if it is open in QGIS or "
            "elsewhere, close it and run again."
        ) from error
