"""Threads. Never processes: inside QGIS, `sys.executable` may be QGIS itself."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import local
from typing import TypeVar

from .blas import single_threaded_blas as single_threaded_blas
from .feedback import Feedback

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # each holds a raster window, so this also bounds memory
_worker = local()


def thread_count() -> int:
    """Return the number of threads to work on: SDM_THREADS, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(MAX_THREADS, int(os.environ.get("SDM_THREADS") or cores)))


def threaded(
    work: Callable[[Item], Result], items: Sequence[Item], feedback: Feedback, most: int = MAX_THREADS
) -> Generator[Result, None, None]:
    """Yield `work(item)` for each item, in order, on at `most` so many threads, with progress and cancellation.

    Only a few results are held at once. A call from inside `work` runs on its own thread, so pools never nest.
    """
    threads = 1 if getattr(_worker, "busy", False) else min(thread_count(), len(items), most)
    results = (work(item) for item in items) if threads <= 1 else _pooled(work, items, threads)
    with closing(results):  # or after a cancellation threads would go on using files that the caller is closing
        for done, result in enumerate(results, 1):
            feedback.progress(done / len(items))
            yield result


def _pooled(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Generator[Result, None, None]:
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Stop `threaded` from starting threads, for work that is one task of someone else's pool."""
    _worker.busy = True
    try:
        yield
    finally:
        _worker.busy = False
