"""A folder's journal: an SQLite file of its finished steps, which is also its lock."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..core.feedback import Feedback
from .keys import Keys

JOURNAL = "journal.sqlite"
_TABLES = (
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; "
    "CREATE TABLE IF NOT EXISTS steps (entry); CREATE TABLE IF NOT EXISTS inputs (stamp PRIMARY KEY, sha256); COMMIT"
)


class Entry(NamedTuple):
    """One finished step."""

    step: str
    key: str
    files: dict[str, list[Any]]  # by name: the size, the time in nanoseconds and the SHA-256
    details: dict[str, Any]


class Journal:
    """The steps that any run has finished, and every version of the files that they wrote."""

    def __init__(self, database: sqlite3.Connection, feedback: Feedback) -> None:
        database.executescript(_TABLES)
        self.database, self._keys = database, Keys(feedback, dict(database.execute("SELECT * FROM inputs")))
        self.steps: dict[tuple[str, str], Entry] = {}  # by step and key
        self.versions: dict[str, list[list[Any]]] = {}  # by file name; both names and versions have the newest last
        for (text,) in database.execute("SELECT entry FROM steps ORDER BY rowid"):
            self._index(Entry(*json.loads(text)))

    def enter(self, entries: Sequence[Entry], alone: bool = False) -> None:
        """Add entries, all or none. With `alone`, they replace those that were there."""
        with self.database:
            self.database.execute("BEGIN")
            if alone:
                self.database.execute("DELETE FROM steps")
            self.database.executemany("INSERT INTO steps VALUES (?)", [(json.dumps(entry),) for entry in entries])
        if alone:
            self.steps, self.versions = {}, {}
        for entry in entries:
            self._index(entry)

    def digest(self, *values: Any) -> str:
        """Return the key of the values, and remember the digests of their files for the next run."""
        known = len(self._keys.known)
        key = self._keys(*values)
        if len(self._keys.known) > known:
            self.database.executemany("REPLACE INTO inputs VALUES (?, ?)", list(self._keys.known.items())[known:])
        return key

    def _index(self, entry: Entry) -> None:
        """Count an entry, unless it names a file outside the folder: a journal may come from anyone."""
        if not any(Path(name).anchor or ".." in Path(name).parts for name in entry.files):
            self.steps[entry.step, entry.key] = entry
            for name, version in entry.files.items():
                self.versions[name] = [*self.versions.pop(name, []), version]


@contextmanager
def open_journal(folder: Path, feedback: Feedback) -> Iterator[Journal]:
    """Hold the journal in a folder. The lock ends with the process, however that ends."""
    database = sqlite3.connect(folder / JOURNAL, timeout=0.2, isolation_level=None, check_same_thread=False)
    with closing(database):
        yield Journal(database, feedback)
