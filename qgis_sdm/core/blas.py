"""The number of threads in the BLAS libraries of NumPy and SciPy, which may be one library or two."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any

from .linalg import NUMPY_HAS_BLAS

_LINKED = {"numpy": "linalg/_umath_linalg", "scipy": "linalg/_fblas"}  # an extension of each that uses its BLAS
_lock, _restore = Lock(), ExitStack()
_runs = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread until the last run ends. In QGIS, runs can overlap and end in any order.

    Our matrices are small and our own threads fill the cores, so BLAS threads would double the CPU time of a fit.
    """
    global _runs
    with _lock:
        if not _runs:
            _limit_threads()
        _runs += 1
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _restore.close()


def _limit_threads() -> None:
    """Set one thread, in OpenBLAS directly: QGIS for Windows lacks threadpoolctl, which serves the other libraries."""
    libraries = [_openblas(package) for package in _LINKED if package != "numpy" or NUMPY_HAS_BLAS]
    for get_threads, set_threads in filter(None, libraries):
        _restore.callback(set_threads, get_threads())
        set_threads(1)
    if not all(libraries):
        with suppress(ImportError):
            from threadpoolctl import threadpool_limits

            _restore.enter_context(threadpool_limits(1, "blas"))


@cache
def _openblas(package: str) -> tuple[Any, Any] | None:
    """Return the functions that get and set the threads. This loads the library, so a later import finds it limited."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent
    if sys.platform == "win32":  # there a name is sought in one file alone, and not in those that it links to
        paths = [*folder.parent.glob(f"{package}.libs/*openblas*.dll"), *folder.glob(".libs/*openblas*.dll")]
    else:
        paths = [folder / (_LINKED[package] + suffix) for suffix in EXTENSION_SUFFIXES]
    for path, prefix, suffix in product(filter(Path.exists, paths), ("", "scipy_"), ("", "64_")):
        with suppress(OSError, AttributeError):
            library = ctypes.CDLL(str(path))
            get_threads, set_threads = (
                library[f"{prefix}openblas_{verb}_num_threads{suffix}"] for verb in ("get", "set")
            )
            return get_threads, set_threads
    return None
