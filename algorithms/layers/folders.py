"""Output folders whose files appear together, and never in place of a file of the user's."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ...qgis_sdm.core.feedback import Feedback
from ...qgis_sdm.core.staging import Staging

_BEFORE, _AFTER = 3600, 10  # seconds round a folder's mark. A file of another time may be the user's, so it is kept


class Contents(NamedTuple):
    """What a tool writes into its folder. A user's file in the way of anything else is renamed, with a warning."""

    tool: str
    patterns: tuple[str, ...] = ()  # as for glob; a user's file of such a name is refused before the work
    mark: tuple[str, bytes] | None = (
        None  # a late file and a text in it, which tell a folder of 0.2.0: it had no journal
    )


class StagedFolder:
    """A locked folder, and the scratch folder where its new files wait."""

    def __init__(
        self, path: Path, label: str, contents: Contents, staging: Staging, locks: ExitStack, feedback: Feedback
    ) -> None:
        from ...qgis_sdm.batch.folder import open_folder

        self._folder = locks.enter_context(open_folder(path, staging.input_files(), feedback, f".sdm-{contents.tool}"))
        mark = contents.mark if self._folder.is_new else None
        self._marked = _time_of_mark(path / mark[0], mark[1]) if mark else None
        self._names: list[str] = []
        held = [_name(file, path) for pattern in contents.patterns for file in sorted(path.glob(pattern))]
        for name in held:
            staging.refuse_input(path / name)
        if self._marked is None:
            self._folder.require_ours(held)
        self.scratch = staging.folder(path, label)

    def enter(self) -> list[Path]:
        """Put the new files in the journal, and return where they will be."""
        written = {_name(file, self.scratch): file for file in self.scratch.rglob("*") if file.is_file()}
        targets = {name: self._folder.path / name for name in written}
        if self._marked is not None:
            found = {name: file for name, file in targets.items() if file.is_file()}
            ages = {name: self._marked - file.stat().st_mtime for name, file in found.items()}
            self._folder.enter({name: found[name] for name, age in ages.items() if -_AFTER <= age <= _BEFORE})
        self._folder.enter(written)
        self._names = list(written)
        return list(targets.values())

    def make_way(self) -> None:
        self._folder.make_way(self._names)


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _time_of_mark(file: Path, text: bytes) -> float | None:
    """When 0.2.0 had finished with the folder, if it wrote one."""
    return file.stat().st_mtime if file.is_file() and text in file.read_bytes() else None
