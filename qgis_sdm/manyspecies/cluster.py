"""The species' tasks on a Dask cluster.

Inside QGIS this package is `sdm_toolbox.qgis_sdm`, and on the workers it is `qgis_sdm`. So none of our objects or
functions goes through Dask: workers find their function by name, and the rest travels as files in the run's scratch
folder. Workers write only there, and the run moves their results into place, so a task can safely run twice.
"""

from __future__ import annotations

import json
import math
import pkgutil
import shutil
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import Cancelled, SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, PolygonSource, Predictors, RasterSource
from ..core.storing import decode, encode, stored
from ..core.threads import on_this_thread, single_threaded_blas
from ..core.version import VERSION
from ..study.options import Options
from .job import Job, LoadedJob
from .work import BATCH, Task, TaskResult, run_tasks

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 120  # a queue may take a while to start or replace workers
_POLL_SECONDS = 0.05
_ENTRY = "qgis_sdm.manyspecies.cluster:run_batch"
_WORKERS_DIED = "Several workers died while they had this species, perhaps for want of memory."
_preparing = Lock()

for _described in (Job, Options, PointSource, PolygonSource, Predictors, RasterSource):
    stored(f"job-{_described.__name__}")(_described)


@contextmanager
def connected(address: str, feedback: Feedback) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError as error:
        raise SdmError(
            "SCHEDULER needs Dask: install the cluster's version of the 'distributed' package, or leave it empty."
        ) from error
    pool = ThreadPoolExecutor(1)  # so that the wait can be cancelled
    attempt = pool.submit(Client, address.strip(), timeout=_CONNECT_SECONDS, set_as_default=False)
    pool.shutdown(wait=False)
    try:
        while not wait([attempt], _POLL_SECONDS).done:
            feedback.check()
        if failure := attempt.exception():
            raise SdmError(
                f"No Dask scheduler answers at '{address}' ({failure}); check SCHEDULER, and that it is running."
            )
        yield Cluster(attempt.result())
    finally:
        attempt.add_done_callback(lambda done: done.exception() or done.result().close())


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client, self._counted, self._counted_at = client, 0, -math.inf
        self._idle_since: float | None = None
        found = client.run(pkgutil.resolve_name, "qgis_sdm:__version__", on_error="return")
        for worker, version in found.items():
            if version != VERSION:
                has = f"has version {version} of" if isinstance(version, str) else "cannot import"
                raise SdmError(f"The worker {worker} {has} the engine; install qgis-sdm {VERSION} on every worker.")

    def run_tasks(
        self, loaded: LoadedJob, tasks: Sequence[Task], scratch: Path, feedback: Feedback
    ) -> Generator[TaskResult, None, None]:
        from dask.utils import apply

        client, job, running = self._client, loaded.job, {}
        shutil.copymode(scratch.parent.parent, scratch)  # the workers may run as another user
        _write((job, _key(loaded)), scratch / "job.npz")
        entry, waiting, numbers = client.submit(pkgutil.resolve_name, _ENTRY, pure=False), list(tasks), count()

        def submit(batch: Sequence[Task]) -> None:
            _write(batch, task_file := scratch / f"tasks-{next(numbers)}.npz")
            running[client.submit(apply, entry, (str(task_file), VERSION), pure=False)] = batch, task_file

        try:
            while waiting or running:
                threads = self._threads(feedback)
                while waiting and len(running) < 2 * threads:
                    feedback.check()
                    size = min(BATCH, 1 + len(waiting) // (4 * threads))  # ever smaller, so that all finish together
                    submit(waiting[:size])
                    del waiting[:size]
                for future in [future for future in running if future.done()]:
                    batch, task_file = running.pop(future)
                    results = _results(future)
                    task_file.unlink()
                    if results is not None:
                        yield from results
                    elif len(batch) == 1:
                        yield TaskResult(batch[0].species, ".sdm", failure=_WORKERS_DIED)
                    else:
                        for task in batch:
                            submit([task])
                time.sleep(_POLL_SECONDS)
                feedback.check()
        except (CancelledError, OSError) as error:
            raise SdmError(f"The work on the cluster broke off ({error}); run again to resume.") from error

    def _threads(self, feedback: Feedback) -> int:
        """Of all the workers; 1 while waiting for some, so that an adaptive cluster sees work and starts them."""
        now = time.monotonic()
        if self._client.status != "running":
            raise ConnectionError("the scheduler no longer answers")
        if now - self._counted_at > 1:
            self._counted, self._counted_at = sum(self._client.nthreads().values()), now
            self._idle_since = None if self._counted else self._idle_since or now
        if self._idle_since:
            feedback.warn("The cluster has no workers; waiting for some.")
            if now - self._idle_since > _WORKERLESS_SECONDS:
                raise SdmError("The cluster has no workers; start some, and run again to resume.")
        return max(1, self._counted)


def _results(future: Any) -> Sequence[TaskResult] | None:
    """None where the scheduler gave up on the batch, as several workers died on it."""
    from distributed import KilledWorker

    try:
        answer = future.result()
    except KilledWorker:
        return None
    except ImportError as error:
        raise SdmError(
            f"A worker lacks a package ({error}); install qgis-sdm {VERSION} and its extras there."
        ) from error
    if isinstance(answer, str):
        raise SdmError(f"On a worker: {answer}")
    return decode(answer, [])


def run_batch(task_file: str, version: str) -> Any:
    """On a worker. Returns encoded results, or the text of an error."""
    scratch = Path(task_file).parent
    if version != VERSION:
        return f"the engine is version {VERSION}; install qgis-sdm {version} on every worker."
    try:
        if not scratch.is_dir():
            raise Cancelled
        with on_this_thread(), single_threaded_blas():
            with _preparing:
                loaded = _loaded(scratch)
            own = scratch / uuid.uuid4().hex
            own.mkdir()
            own.chmod(scratch.stat().st_mode)
            return encode(list(run_tasks(loaded, _read(Path(task_file)), own, _worker_feedback(scratch))), [])
    except Cancelled:
        return f"'{scratch.parent.parent}' is not there; share OUTPUT_FOLDER with the workers, under the same path."
    except SdmError as error:
        return str(error)


def _worker_feedback(scratch: Path) -> Feedback:
    """Cancelled once the scratch folder is gone, as the run removes it when it ends."""
    return Feedback(is_cancelled=lambda: not scratch.exists())


@lru_cache(maxsize=1)
def _loaded(scratch: Path) -> LoadedJob:
    job, key = _read(scratch / "job.npz")
    loaded = LoadedJob(job, _worker_feedback(scratch))
    if key != _key(loaded):
        raise SdmError("the inputs have other values than where the run started; give every machine the same files.")
    return loaded


def _key(loaded: LoadedJob) -> str:
    return loaded.fit_key + loaded.all_records_key + loaded.prediction_key


def _write(value: Any, path: Path) -> None:
    arrays: list[Array] = []
    text = json.dumps(encode(value, arrays), default=_as_json)
    np.savez(path, np.frombuffer(text.encode(), np.uint8), *arrays)


def _read(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        text, *arrays = (archive[f"arr_{number}"] for number in range(len(archive)))
    return decode(json.loads(text.tobytes(), object_hook=_from_json), arrays)


def _as_json(value: Any) -> Any:
    """What a layer's description holds beyond what a model file can: polygons and tables."""
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, pd.DataFrame):
        columns = [
            (
                str(name),
                str(c.dtype) if c.dtype.kind in "biuf" else "object",
                c.astype(object).where(c.notna(), None).tolist(),
            )
            for name, c in value.items()
        ]
        return {"$table": columns}
    return str(value)


def _from_json(value: dict[str, Any]) -> Any:
    if "$table" in value:
        return pd.DataFrame({name: pd.Series(cells, dtype=kind) for name, kind, cells in value["$table"]})
    return bytes.fromhex(value["$bytes"]) if "$bytes" in value else value
