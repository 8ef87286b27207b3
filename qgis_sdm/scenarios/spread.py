"""How much of the spread in a range's change is owed to the climate model, the pathway and the fit.

Each has a variance, and its share is of their sum, as Hawkins & Sutton (2009) split that of the climate itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.threads import threaded
from ..model.file import load_model
from ..predict.projection import Projection
from .job import LoadedScenarios, Species
from .naming import Identity
from .work import refitted

SOURCES = ("climate model", "pathway", "fit")
_LEAST_CELLS = 100  # of a range, on a lattice that skips cells; with fewer, its own noise would pass for the fit's


def spread(changes: pd.DataFrame, fit: pd.DataFrame) -> pd.DataFrame:
    """By period, each source's variance of change_percent: the median over species, and NaN where it has one level."""
    by_group = changes.groupby(["species", "period", "pathway"], sort=False)["change_percent"]
    keys = ["species", "period"]
    variances = pd.DataFrame(
        {
            "climate model": by_group.var().groupby(keys, sort=False).mean(),
            "pathway": by_group.mean().groupby(keys, sort=False).var(),
            "fit": fit.groupby(keys, sort=False)["variance"].mean(),
        },
        dtype=float,
    )
    return variances.groupby("period", sort=False).median()


def fit_variances(loaded: LoadedScenarios, present: Path, groups: Sequence[Path], feedback: Feedback) -> pd.DataFrame:
    """The jackknife variance of change_percent, for some species in each scenario. The paths are of the samples."""
    with np.load(present) as sample:
        today, reach = sample["values"][0], sample["reach"]
    chosen = [loaded.species[number] for number in refitted(len(loaded.species))]
    made = threaded(
        lambda j: _Refits(loaded, chosen[j], today, reach[j], feedback), range(len(chosen)), feedback.part(0, 0.5)
    )
    usable, rows = [refits for refits in made if len(refits.cuts) > 1], []
    for done, (group, path) in enumerate(zip(loaded.groups, groups, strict=True)):
        feedback.progress(0.5 + 0.5 * done / len(groups))
        with np.load(path) as sample:
            cases = [
                (refits, *member) for member in zip(group.members, sample["values"], strict=True) for refits in usable
            ]
        variances = threaded(lambda case: case[0].variance(case[1], case[2]), cases, feedback.quiet())
        rows += [(case[0].species.name, group.period, each) for case, each in zip(cases, variances, strict=True)]
    return pd.DataFrame(rows, columns=["species", "period", "variance"])


class _Refits:
    """Fits that each leave out some records. Each is cut where its range today is as large as the model's."""

    def __init__(
        self, loaded: LoadedScenarios, species: Species, today: Array, reach: Array, feedback: Feedback
    ) -> None:
        self._loaded, self.species, self._feedback = loaded, species, feedback.quiet()
        self._areas, self._reach = loaded.lattice.areas.ravel(), reach.ravel()
        self.cuts: list[tuple[Projection, float, Array]] = []  # each fit, its threshold and its range today
        model, whole = load_model(species.path), species.projection
        self._at = whole.locate(loaded.lattice.source, loaded.lattice.cells)
        score = self._scores(whole, today)
        self._known, inside = ~np.isnan(score), (score >= species.cut) & self._reach
        if not model.can_be_scored or inside.sum() < (_LEAST_CELLS if loaded.lattice.step > 1 else 1):
            return
        try:
            fits = model.resampled(self._feedback)[1]
        except SdmError:  # too few records to leave any out
            return
        for fit in fits:
            projection = Projection(
                replace(whole.model, estimator=fit.estimator), whole.stack, whole.prior, whole.clamp
            )
            score = self._scores(projection, today)
            cut = np.sort(score[self._known & self._reach])[-inside.sum()]
            self.cuts.append((projection, cut, (score >= cut) & self._reach))

    def _scores(self, projection: Projection, block: Array) -> Array:
        return projection.score_rows(block.reshape(len(block), -1), self._at, self._feedback)

    def variance(self, identity: Identity, block: Array) -> float:
        stack, changes = self._loaded.stack(identity, self._feedback), []
        for projection, cut, before in self.cuts:
            score = self._scores(projection.on(stack), block)
            after = (score >= cut) & self._known & self._reach
            changes.append(100 * (self._areas @ after) / (self._areas @ (before & ~np.isnan(score)) or np.nan))
        return float((len(changes) - 1) * np.var(changes))
