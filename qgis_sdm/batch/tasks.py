"""What a batch of species and one of scenarios have in common, on threads and on a cluster alike."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..core.feedback import Feedback

Styler = Callable[[Path, str, Path], None]  # given a map and what it shows, writes its QGIS style to a path


@dataclass(frozen=True)
class Finished:
    """A step whose files wait in the scratch folder, or the reason why it failed."""

    step: str
    files: dict[str, str] = field(default_factory=dict)  # where each is, by its name in the output folder
    details: dict[str, Any] = field(default_factory=dict)
    failure: str = ""


class TaskKind(NamedTuple):
    """How a kind of job is loaded, and how its tasks are run.

    A loaded job has the plain one as `job`, its `input_files`, and a `fingerprint` that is the same on every machine.
    A task names its first `step`.
    """

    load: Callable[[Any, Feedback], Any]
    run: Callable[[Any, Sequence[Any], Path, Feedback], Generator[Finished, None, None]]  # in a scratch folder
    batch: int = 1  # the most tasks that go to a worker together
