"""A run's tasks on a Dask cluster.

Inside QGIS this package is `sdm_toolbox.qgis_sdm`, and on the workers it is `qgis_sdm`. So none of our objects or
functions goes through Dask: workers find their function by name, and the rest travels as files in the run's scratch
folder. Workers write only there, and the run moves their results into place, so a task can safely run twice.
"""

from __future__ import annotations

import json
import os
import pkgutil
import shutil
import time
import uuid
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import lru_cache, partial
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
from ..fitting.options import Options
from ..geo.borders import borders_file, borders_from
from ..predict.projection import ProjectionInputs
from .access import why_unusable
from .scenarios import work as scenarios
from .scenarios.files import ScenarioFiles
from .scenarios.job import LoadedScenarios, ScenarioJob
from .species import work as species
from .species.job import Job, LoadedJob
from .tasks import Finished, TaskKind
from .workers import POLL_SECONDS, ByName, Workers

KINDS = {
    Job: TaskKind(LoadedJob, species.run_tasks, species.BATCH),
    ScenarioJob: TaskKind(LoadedScenarios, scenarios.run_tasks),
}

_ENTRY = "qgis_sdm.batch.cluster:run_batch"
_ACCESS = ByName("qgis_sdm.batch.access:why_unusable")
_WORKERS_DIED = "Several workers died while they had this task, perhaps for want of memory."
_BORDERS = "borders.gpkg"
_preparing = Lock()

for _described in (
    *(Job, Options, PointSource, PolygonSource, Predictors, RasterSource, species.Task),
    *(ScenarioJob, ScenarioFiles, ProjectionInputs, scenarios.GroupTask, Finished),
):
    stored(f"job-{_described.__name__}")(_described)


class Cluster:
    """Workers that have this version of the engine."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._inputs: list[str] = []
        for worker, version in workers.ask_each(pkgutil.resolve_name, "qgis_sdm:__version__").items():
            if version != VERSION:
                has = f"has version {version} of" if isinstance(version, str) else "cannot import"
                raise SdmError(f"The worker {worker} {has} the engine; install qgis-sdm {VERSION} on every worker.")

    def share(self, inputs: Iterable[str], scratch: Path) -> None:
        """Refuse paths that a worker cannot use. Each batch checks them again, as workers may join later."""
        shutil.copymode(scratch.parent.parent, scratch)  # the workers may run as another user
        if borders := borders_file():  # with other borders, or none, workers would leave out other records
            shutil.copyfile(borders, scratch / _BORDERS)
        self._inputs = [path for path in inputs if os.path.exists(path)]
        for worker, cause in self._workers.ask_each(_ACCESS, self._inputs, str(scratch)).items():
            if cause:
                raise SdmError(f"On the worker {worker}: {cause}")

    def run_tasks(
        self, loaded: Any, tasks: Sequence[Any], scratch: Path, feedback: Feedback
    ) -> Generator[Finished, None, None]:
        """Yield the steps of the tasks as they end. Tasks whose workers freeze or die go to others."""
        from dask.utils import apply

        workers, running = self._workers, {}
        _write((loaded.job, loaded.fingerprint), scratch / "job.npz")
        waiting, numbers, most = list(tasks), count(), KINDS[type(loaded.job)].batch

        def submit(batch: Sequence[Any]) -> None:
            _write(batch, scratch / (name := f"tasks-{next(numbers)}.npz"))
            entry = workers.submit(pkgutil.resolve_name, _ENTRY)  # a task, as the scheduler may lack the engine
            running[workers.submit(apply, entry, (VERSION, self._inputs, str(scratch), name))] = batch, name, entry

        try:
            while waiting or running:
                workers.update()
                while waiting and len(running) < 2 * workers.threads:
                    feedback.check()
                    size = min(most, 1 + len(waiting) // (4 * workers.threads))  # ever smaller, to finish together
                    submit(waiting[:size])
                    del waiting[:size]
                for future, (batch, name, entry) in list(running.items()):
                    if workers.stuck & {future.key, entry.key}:
                        submit(running.pop(future)[0])
                    elif future.done():
                        try:
                            results = workers.answer(partial(_results, future))
                        except TimeoutError:  # its worker froze before handing them over
                            workers.update()
                            continue
                        del running[future]
                        (scratch / name).unlink()
                        if results is not None:
                            yield from results
                        elif len(batch) == 1:
                            yield Finished(batch[0].step, failure=_WORKERS_DIED)
                        else:
                            for task in batch:
                                submit([task])
                time.sleep(POLL_SECONDS)
                feedback.check()
        except (CancelledError, OSError) as error:
            raise SdmError(f"The work on the cluster broke off ({error}); run again to resume.") from error


def _results(future: Any) -> Sequence[Any] | None:
    """Return a batch's steps, or None if the scheduler gave it up because several workers died on it."""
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


def run_batch(version: str, inputs: Sequence[str], folder: str, task_file: str) -> Any:
    """Do a file of tasks on a worker, and return their encoded steps or the text of an error."""
    if version != VERSION:
        return f"the engine is version {VERSION}; install qgis-sdm {version} on every worker."
    if cause := why_unusable(inputs, folder):
        return cause
    scratch = Path(folder)
    try:
        with on_this_thread(), single_threaded_blas(), borders_from(scratch / _BORDERS):
            with _preparing:
                loaded = _loaded(scratch)
            own = scratch / uuid.uuid4().hex
            own.mkdir()
            own.chmod(scratch.stat().st_mode)
            steps = KINDS[type(loaded.job)].run(loaded, _read(scratch / task_file), own, _worker_feedback(scratch))
            return encode(list(steps), [])
    except Cancelled:
        return f"'{scratch.parent.parent}' is no longer there; check that OUTPUT_FOLDER is still shared."
    except OSError as error:
        return f"a file could not be read or written ({error})."
    except SdmError as error:
        return str(error)


def _worker_feedback(scratch: Path) -> Feedback:
    """Return a feedback that cancels once the scratch folder is gone, as the run removes it when it ends."""
    return Feedback(is_cancelled=lambda: not scratch.exists())


@lru_cache(maxsize=1)
def _loaded(scratch: Path) -> Any:
    job, key = _read(scratch / "job.npz")
    loaded = KINDS[type(job)].load(job, _worker_feedback(scratch))
    if key != loaded.fingerprint:
        raise SdmError("the inputs have other values than where the run started; give every machine the same files.")
    return loaded


def _write(value: Any, path: Path) -> None:
    arrays: list[Array] = []
    text = json.dumps(encode(value, arrays), default=_as_json)
    np.savez(path, np.frombuffer(text.encode(), np.uint8), *arrays)


def _read(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        text, *arrays = (archive[f"arr_{number}"] for number in range(len(archive)))
    return decode(json.loads(text.tobytes(), object_hook=_from_json), arrays)


def _as_json(value: Any) -> Any:
    """Encode what a layer's description holds beyond what a model file can: polygons and tables."""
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
