"""Settings of the whole process that hold while any run lasts. In QGIS, runs can overlap and end in any order."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock


def shared(setting: Callable[[], AbstractContextManager[None]]) -> Callable[[], AbstractContextManager[None]]:
    """A context that the first run to come enters, and the last to go leaves."""
    lock, undo, runs = Lock(), ExitStack(), 0

    @contextmanager
    def joined() -> Iterator[None]:
        nonlocal runs
        with lock:
            if not runs:
                undo.enter_context(setting())
            runs += 1
        try:
            yield
        finally:
            with lock:
                runs -= 1
                if not runs:
                    undo.close()

    return joined


@shared
@contextmanager
def fewer_collections() -> Iterator[None]:
    """Importing pandas and SciPy makes so many objects that Python would search all of QGIS's for garbage."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 10_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
