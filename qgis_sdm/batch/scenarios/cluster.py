"""The groups' tasks on a Dask cluster."""

from __future__ import annotations

from functools import partial

from ...core.errors import SdmError
from ...core.storing import stored
from ...predict.projection import ProjectionInputs
from .. import cluster
from ..keys import digest
from .files import ScenarioFiles
from .job import LoadedScenarios, ScenarioJob
from .work import GroupResult, GroupTask, run_tasks

for _described in (ScenarioJob, ScenarioFiles, ProjectionInputs, GroupTask, GroupResult):
    stored(f"job-{_described.__name__}")(_described)


def _key(loaded: LoadedScenarios) -> str:
    models = [species.tags.model for species in loaded.species]
    return digest(models, [group.members for group in loaded.groups], loaded.present.grid.whole)


def _fatal(_: GroupTask) -> None:
    raise SdmError("Several workers died on the same scenarios; give them more memory, and run again to resume.")


GROUPS = cluster.TaskKind("qgis_sdm.batch.scenarios.cluster:run_batch", LoadedScenarios, _key, run_tasks, _fatal)
run_batch = partial(cluster.run_batch, work=GROUPS)
