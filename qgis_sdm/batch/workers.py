"""A Dask cluster's workers, asked in such a way that no wait is endless and each can be cancelled."""

from __future__ import annotations

import math
import pkgutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Thread
from typing import Any

from ..core.errors import SdmError
from ..core.feedback import Feedback

POLL_SECONDS = 0.05
_ANSWER_SECONDS = 10
_SILENT_SECONDS = 60  # without a heartbeat, after which a worker counts as frozen
_WORKERLESS_SECONDS = 120  # a queue may take a while to start or replace workers


@contextmanager
def workers_at(address: str, feedback: Feedback) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise SdmError(
            "SCHEDULER needs Dask: install the cluster's version of the 'distributed' package, or leave it empty."
        ) from error
    attempt = _started(partial(Client, address.strip(), timeout=_ANSWER_SECONDS, set_as_default=False))
    try:
        while not wait([attempt], POLL_SECONDS).done:
            feedback.check()
        if failure := attempt.exception():
            raise SdmError(
                f"No Dask scheduler answers at '{address}' ({failure}); check SCHEDULER, and that it is running."
            )
        yield Workers(attempt.result(), feedback)
    finally:
        wait([_started(lambda: attempt.result().close())], 1)


def _started(call: Callable[[], Any]) -> Future[Any]:
    """Start a call on a daemon thread. A pool's thread, waiting for a frozen machine, would keep QGIS from closing."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 (whoever asks for the result gets it)
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future


@dataclass(frozen=True)
class ByName:
    """A name that unpickles on a worker as the worker's own object of that name."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.name,)


class Workers:
    """A client of a Dask scheduler, and what it knows of the workers."""

    def __init__(self, client: Any, feedback: Feedback) -> None:
        self.client, self._feedback = client, feedback
        self.threads = 1  # of all that answer; 1 while there are none, so that an adaptive cluster sees work
        self.stuck: set[str] = set()  # the keys of the tasks and results that frozen workers hold
        self._usable: list[str] | None = None  # None: all
        self._heartbeats: dict[str, tuple[float, float]] = {}  # each worker's last, by the scheduler's clock and ours
        self._updated_at = -math.inf
        self._idle_since: float | None = None

    def answer(self, call: Callable[[], Any], seconds: float | None = None) -> Any:
        """Return the result of a call of the client's, or raise TimeoutError."""
        future, end = _started(call), time.monotonic() + (seconds or _SILENT_SECONDS)
        while not wait([future], POLL_SECONDS).done:
            self._feedback.check()
            if time.monotonic() > end:
                raise TimeoutError("the cluster no longer answers")
        return future.result()

    def ask_each(self, function: Any, *arguments: Any) -> dict[str, Any]:
        """Return each worker's result or error, or nothing if one is frozen. So tasks must check for themselves too."""
        try:
            return self.answer(partial(self.client.run, function, *arguments, on_error="return"), _ANSWER_SECONDS)
        except TimeoutError:
            return {}

    def submit(self, function: Any, *arguments: Any) -> Any:
        preferred = {"workers": self._usable, "allow_other_workers": True} if self._usable else {}
        return self.client.submit(function, *arguments, pure=False, **preferred)

    def update(self) -> None:
        """Look, once a second, at which workers there are and which of them are frozen."""
        if self.client.status != "running":
            raise ConnectionError("the scheduler no longer answers")
        if time.monotonic() - self._updated_at < 1:
            return
        found = self.answer(partial(self.client.scheduler_info, n_workers=-1)).get("workers", {})
        now = self._updated_at = time.monotonic()
        for worker, state in found.items():
            if worker not in self._heartbeats or self._heartbeats[worker][0] != state["last_seen"]:
                self._heartbeats[worker] = state["last_seen"], now
        frozen = [worker for worker in found if now - self._heartbeats[worker][1] > _SILENT_SECONDS]
        usable = [worker for worker in found if worker not in frozen]
        self.threads = max(1, sum(found[worker]["nthreads"] for worker in usable))
        self._usable, self.stuck = usable if frozen else None, set()
        for worker in frozen:
            self._feedback.warn(f"The worker {worker} has stopped answering, so others get its work; restart it.")
        if frozen and usable:
            for held in (self.client.processing, self.client.has_what):
                self.stuck.update(*self.answer(partial(held, frozen)).values())
        self._idle_since = None if usable else self._idle_since or now
        if self._idle_since:
            self._feedback.warn("The cluster has no workers that answer; waiting for some.")
            if now - self._idle_since > _WORKERLESS_SECONDS:
                raise SdmError("The cluster has no workers that answer; start some, and run again to resume.")
