"""What holds for the length of a run, in QGIS and in scripts alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Protocol
from weakref import WeakSet

from .packages import explained_imports
from .threads import single_threaded_blas


class Reader(Protocol):
    def close(self) -> None:
        """Let go of the file, but open it again if asked to read: another run may still need it."""


_readers: WeakSet[Reader] = WeakSet()
_lock = Lock()


@contextmanager
def running() -> Iterator[None]:
    """The context of one run: BLAS keeps to one thread, failed imports are explained, and readers close at its end."""
    try:
        with explained_imports(), single_threaded_blas():
            yield
    finally:
        close_readers()


def close_after_runs(reader: Reader) -> None:
    """Have a reader closed whenever a run ends.

    Windows cannot rename or delete an open file, and a reference cycle can keep its reader alive for hours.
    """
    with _lock:
        _readers.add(reader)


def close_readers() -> None:
    with _lock:
        for reader in _readers:
            reader.close()
