"""A batch's run: its job, its folder, and the threads or the cluster that do its tasks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.feedback import Feedback
from .cluster import KINDS, Cluster
from .folder import Folder, open_folder
from .workers import workers_at


@dataclass(frozen=True)
class Batch:
    """A loaded job in its locked folder."""

    loaded: Any
    folder: Folder
    cluster: Cluster | None

    def run(self, tasks: Sequence[Any], keys: Mapping[str, str], feedback: Feedback) -> Iterator[tuple[str, str]]:
        """Do the tasks, and enter each step as it ends. Yield its name, and the reason if it failed."""
        run = self.cluster.run_tasks if self.cluster else KINDS[type(self.loaded.job)].run
        with closing(run(self.loaded, tasks, self.folder.scratch, feedback)) as results:
            for result in results:
                if not result.failure and not self.folder.done(result.step, keys[result.step]):
                    self.folder.add(result.step, keys[result.step], result.files, result.details)
                yield result.step, result.failure


@contextmanager
def open_batch(
    job: Any,
    path: str | os.PathLike[str] | Folder,
    scheduler: str | None,
    feedback: Feedback,
    other_inputs: Sequence[str] = (),
) -> Iterator[Batch]:
    """Load a job and hold its folder, which is finished if all goes well. `other_inputs` are not for the workers."""
    with ExitStack() as stack:
        cluster = Cluster(stack.enter_context(workers_at(scheduler, feedback))) if scheduler else None
        loaded = KINDS[type(job)].load(job, feedback)
        if not isinstance(path, Folder):
            inputs = [*loaded.input_files, *other_inputs]
            path = stack.enter_context(open_folder(Path(path).resolve(), inputs, feedback))
        if cluster:
            cluster.share(loaded.input_files, path.scratch)
        yield Batch(loaded, path, cluster)
        path.finish()
