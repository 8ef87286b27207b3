"""Keeping full paths and passwords out of a report, which is handed to others."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ..core.history import without_secrets
from .page import Block, Bullets, Caution, Table

# A full path in a message: in quotes, where it may have spaces, or else bare.
_START = r"(?:[A-Za-z]:[\\/]|\\\\|/)"
_FULL_PATH = re.compile(rf"(?<=['\"“]){_START}[^'\"”\n]+[\\/][^'\"”\n]+|(?<![^\s(=]){_START}[^\s\\/]+[\\/][^\s'\"”)]+")


def _parts(path: str) -> tuple[str, ...]:
    """Split a path of any operating system, as a model may come from another computer."""
    return tuple(re.split(r"[\\/]+", path))


class Folders:
    """The common folder of some files. Files that share only the root of a disk have a folder for each group."""

    def __init__(self, paths: Iterable[str]) -> None:
        groups: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
        for folder in (_parts(path)[:-1] for path in paths if path):
            groups.setdefault(folder[:2], []).append(folder)
        self._common = [
            tuple(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*group, strict=False)))
            for group in groups.values()
        ]

    @property
    def advice(self) -> str:
        if len(self._common) < 2:
            return "Run these commands in the folder that holds all the inputs: paths are relative to it."
        return f"The inputs lay in {len(self._common)} unrelated folders, called folder1, folder2 and so on here."

    def relative(self, path: str) -> str:
        """Return a path relative to its folder. A file outside the folders keeps only its name."""
        parts = _parts(path)
        for number, common in enumerate(self._common, 1):
            if parts[: len(common)] == common:
                within = "/".join(parts[len(common) :])
                return f"folder{number}/{within}" if len(self._common) > 1 else within
        return parts[-1]

    def shortened(self, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        return _FULL_PATH.sub(lambda found: self.relative(found[0]), without_secrets(text))

    def in_blocks(self, blocks: Iterable[Block]) -> list[Block]:
        """Return the blocks with their paths shortened and their secrets withheld."""
        return list(map(self._in_block, blocks))

    def _in_block(self, block: Block) -> Block:
        match block:
            case Caution():
                return Caution(self.shortened(block.text))
            case Bullets():
                return Bullets(list(map(self.shortened, block.items)))
            case Table():
                return replace(block, rows=[list(map(self.shortened, row)) for row in block.rows])
        return self.shortened(block)
