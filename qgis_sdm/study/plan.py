"""What a study is asked for, and what it has in hand as each step replaces one of its inputs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..batch.scenarios.files import ScenarioFiles
from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.history import Source, Step
from ..core.sources import PointSource, PolygonSource, Predictors, RasterSource, Region
from ..prepare.download.services import Credit

RECORDS, LEFT_OUT, AREA, BACKGROUND = "records.gpkg", "left_out.gpkg", "study_area.gpkg", "background.gpkg"
SUITABILITY, RANGE, UNCERTAINTY, MODEL = "suitability.tif", "range.tif", "uncertainty.tif", "model.sdm"
REPORT, FIGURES, SCENARIOS, DOWNLOADS = "report.html", "figures", "scenarios", "downloads"


@dataclass(frozen=True)
class Plan:
    """The parameters of sdm:study, in lower case."""

    species: str | None = None
    occurrences: PointSource | None = None
    predictors: Predictors = field(default_factory=Predictors)
    study_area: Region | None = None
    buffer_km: float | None = None
    target_group: PointSource | None = None
    expert_map: Region | None = None
    surveys: PointSource | None = None
    scenario_files: ScenarioFiles = field(default_factory=ScenarioFiles)
    unchanging: tuple[str, ...] = ()
    dispersal_km: float | None = None
    protected_areas: tuple[PolygonSource | RasterSource, ...] = ()
    future: str = "none"
    source: str = "auto"
    resolution: str = "auto"
    climate_models: tuple[str, ...] = ()
    pathways: tuple[str, ...] = ()
    method: str = "auto"
    background_size: int = 10_000
    species_name: str | None = None
    keep_doubtful: bool = False
    pool_species: bool = False
    seed: int = 0

    @property
    def has_scenarios(self) -> bool:
        return bool(self.scenario_files.scenarios or self.scenario_files.scenario_folder)

    def check(self) -> None:
        if not self.species and not self.occurrences:
            raise SdmError("Give a name as SPECIES, to get its records from GBIF, or your own as OCCURRENCES.")
        if self.has_scenarios and self.future != "none":
            raise SdmError("Give your own SCENARIOS or a FUTURE to download, not both.")
        if self.future == "none" and (self.climate_models or self.pathways):
            raise SdmError("CLIMATE_MODELS and PATHWAYS say which futures to download; choose a period as FUTURE too.")
        if self.study_area and self.buffer_km is not None:
            raise SdmError("BUFFER_KM draws a study area; give either it or STUDY_AREA.")


class Layer(NamedTuple):
    table: pd.DataFrame
    places: Array | tuple[bytes, ...]  # (n, 2) coordinates, or polygons as WKB
    crs: str | None


@dataclass
class Work:
    """`parameters` are the plan's inputs as a separate tool would be given them, each with the steps that made it."""

    plan: Plan
    parameters: dict[str, Any]
    folder: Path  # where files are written
    destination: Path  # where they will be when the run has ended
    layers: dict[str, Layer] = field(default_factory=dict)  # by file name, for the caller to write
    credits: dict[str, Credit] = field(default_factory=dict)  # by the parameter that was downloaded
    done: dict[str, str] = field(default_factory=dict)  # what each step came to, by its title
    given_records: tuple[PointSource, Any] = field(init=False)  # before any cleaning, with their parameter

    def update(self, **inputs: Any) -> None:
        self.plan = replace(self.plan, **inputs)

    def step(self, algorithm: str, names: str, facts: dict[str, Any] | None = None, **fixed: Any) -> Step:
        """A run of a separate tool, with those of the space-separated parameters that are set."""
        given = {name: self.parameters[name] for name in names.split() if name in self.parameters}
        return Step(algorithm, "", given | fixed, facts=facts or {})

    def saved(self, name: str, *steps: Step, output: str = "OUTPUT") -> Source:
        """A file of the study's folder."""
        path = self.destination / name
        return Source(path.name, str(path), steps=steps, output=output if steps else "")
