"""What holds for the length of a run, in QGIS and in scripts alike."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from .packages import explained_imports
from .threads import single_threaded_blas


class Reader(Protocol):
    def close(self) -> None:
        """Let go of the file, but open it again if asked to read: another run may still need it."""


_readers: WeakSet[Reader] = WeakSet()
_lock = Lock()
_made: ContextVar[dict[Hashable, Any]] = ContextVar("made")

Made = TypeVar("Made")


@contextmanager
def running() -> Iterator[None]:
    """Enter the context of one run: BLAS keeps to one thread, failed imports are explained, and readers close at its
    end.
    """
    token = _made.set({})
    try:
        with explained_imports(), single_threaded_blas():
            yield
    finally:
        _made.reset(token)
        close_readers()


def once_in_run(key: Hashable, make: Callable[[], Made]) -> Made:
    """Return what `make` gave for this key earlier in the run, or else call it. Outside a run, nothing is kept."""
    made = _made.get({})
    if key not in made:
        made[key] = make()
    return made[key]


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
