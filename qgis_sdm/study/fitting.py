"""The main job: from a study's inputs to a validated model, its map and its table of samples."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..methods.base import Borrowed, Method
from ..methods.settings import Settings
from ..model.folds import Partition, partition
from ..model.model import Model, Step, fit_model
from ..model.samples import SHARED, TEST
from ..offsets.saturation import allow_for_saturation
from ..tables.frames import joined
from ..tables.points import pooled_name
from .own_maps import refuse_own_maps
from .study import Prepared, Study


@dataclass(frozen=True)
class Recipe:
    """How to fit, whatever the species."""

    method: Method
    settings: Settings = field(default_factory=dict)
    partition: Partition = field(default_factory=Partition)
    parameters: dict[str, Any] = field(default_factory=dict)  # of the Processing run, for the model's history
    algorithm: str = ""  # which that was, if not the method's own


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    study: Study
    prepared: Prepared

    def sample_table(self) -> tuple[pd.DataFrame, Array]:
        """Every occurrence and background row, used or not, with their (n, 2) coordinates in the samples' CRS."""
        both = (self.prepared.occurrences, self.prepared.others)
        reason, xy = (np.concatenate([getattr(sites, name) for sites in both]) for name in ("reason", "xy"))
        presence = np.arange(len(reason)) < len(both[0].reason)
        fold = np.full(len(reason), None)
        fold[reason == ""] = (self.model.samples or self.prepared.samples).fold
        role = np.where(presence, "occurrence", "absence" if self.prepared.samples.absences else "background")
        own = {
            "role": role,
            "presence": presence.astype(int),
            "row": np.concatenate(
                [1 + (np.arange(len(sites.reason)) if sites.rows is None else sites.rows) for sites in both]
            ),
            "x": xy[:, 0],
            "y": xy[:, 1],
            "fold": pd.array(np.where((fold == SHARED) | (fold == TEST), None, fold), "Int64"),  # type: ignore[call-overload]
            "test": (fold == TEST).astype(int),
            "reason": np.where(reason == "", None, reason),  # type: ignore[call-overload]
        }
        values = {name: np.concatenate([sites.columns[j] for sites in both]) for j, name in enumerate(self.model.names)}
        return joined(pd.DataFrame(values), own), xy


def fit_species(
    study: Study,
    recipe: Recipe,
    feedback: Feedback,
    rows: Array | None = None,
    name: str | None = None,
    borrowed: Borrowed | None = None,
) -> Fitted:
    """Fit the occurrences with these row numbers; or all of them, as one species."""
    prepared = study.prepare(feedback, rows)
    refuse_own_maps(study.environment.bands, prepared.samples, feedback)
    for line in prepared.ledger.lines():
        feedback.info(line)
    seed = study.inputs.seed
    asked = Partition("none") if study.inputs.records_alone else recipe.partition
    samples, made = partition(prepared.samples, asked, seed, feedback, prepared.groups)
    samples = allow_for_saturation(samples, prepared.occurrences, seed, feedback)
    model = fit_model(
        samples,
        recipe.method,
        recipe.settings,
        seed,
        feedback,
        borrowed,
        name=_name(study, rows, name, feedback),
        partition=made,
        priors=prepared.priors,
        ledger=prepared.ledger,
        history=(Step(recipe.algorithm or recipe.method.id, f"Fitted with {recipe.method.label}.", recipe.parameters),),
    )
    return Fitted(model, study, prepared)


def _name(study: Study, rows: Array | None, given: str | None, feedback: Feedback) -> str:
    """Pooling several species gets its warning, whatever the model is called."""
    points = study.occurrences.points
    found = study.occurrences.name if points is None or rows is not None else pooled_name(points, feedback)
    return (given or "").strip() or found
