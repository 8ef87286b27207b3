"""What the services sent, kept on disk."""

from __future__ import annotations

import hashlib
import os
import time
import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

from ...core.errors import Unwritable

T = TypeVar("T")

_DAMAGED = (OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error)


@dataclass(frozen=True)
class Cache:
    """A folder of one service's replies."""

    folder: Path
    address: str  # of the service

    def path(self, key: object) -> Path:
        return self.folder / hashlib.sha256(f"{self.address} {key}".encode()).hexdigest()[:32]

    def get(
        self, key: object, fetch: Callable[[], bytes], parse: Callable[[bytes], T], days: float = float("inf")
    ) -> tuple[T, date]:
        """Return what `fetch` gives, now or in the last `days`, and the day. A damaged file is fetched again."""
        path = self.path(key)
        with suppress(*_DAMAGED):
            if time.time() - (written := path.stat().st_mtime) < days * 86_400:
                return parse(path.read_bytes()), date.fromtimestamp(written)
        found = parse(data := fetch())
        self.put(key, [data])
        return found, date.today()

    def put(self, key: object, parts: Iterable[bytes]) -> None:
        """Store some bytes under a key, whole or not at all."""
        path = self.path(key)
        scratch = path.with_suffix(f".{uuid.uuid4().hex}.part")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with scratch.open("wb") as file:
                file.writelines(parts)
            os.replace(scratch, path)
        except OSError as error:
            what = f"The folder that keeps downloads ('{self.folder.parent}', set in Processing's options or SDM_CACHE)"
            raise Unwritable(what, error.strerror) from error
        finally:
            with suppress(OSError):
                scratch.unlink()
