"""One name for a predictor that models spell differently. Prediction could not give one raster to both names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..methods.matching import Matching
from ..model.model import Model
from ..rasters.names import find
from .agreement import common_records


def named_alike(models: Sequence[Model], feedback: Feedback) -> list[Model]:
    """Return the models with one name for each predictor: that of the first model to use it."""
    settled: list[Model] = []
    for model in models:
        for earlier in settled:
            for name in model.names:
                if name not in earlier.names and (synonym := _synonym(name, model, earlier)):
                    feedback.note(f"'{name}' and '{synonym}' are one predictor, which the ensemble calls '{synonym}'.")
                    model = _renamed(model, name, synonym)
        settled.append(model)
    return settled


def _synonym(name: str, model: Model, other: Model) -> str | None:
    """Return the other model's name for a predictor. Unless they differ only in case, the values must agree too."""
    unmatched = [each for each in other.names if each not in model.names]
    try:
        synonym = unmatched[find(name, [(each,) for each in unmatched], "MODELS")]
    except SdmError:
        return None
    if synonym.casefold() == name.casefold():
        return synonym
    records = common_records(model, other)
    j, k = model.names.index(name), other.names.index(synonym)
    ours, theirs = replace(model.variables[j], name=synonym), other.variables[k]
    if not records or ours.categorical != theirs.categorical:
        return None
    values = Matching.of([ours], [theirs])(records[0].values[:, j : j + 1])[:, 0]
    return synonym if np.allclose(values, records[1].values[:, k], atol=0) else None


def _renamed(model: Model, old: str, new: str) -> Model:
    def respelt(named: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(replace(each, name=new) if each.name == old else each for each in named)

    variables = respelt(model.variables)
    return replace(
        model,
        variables=variables,
        refits={},
        estimator=model.estimator.with_members(lambda member: replace(member, variables=respelt(member.variables))),
        samples=model.samples and replace(model.samples, variables=variables),
        ledger=replace(model.ledger, predictors=respelt(model.ledger.predictors)),
    )
