"""How sure each change is: its 90% interval, and how much of the spread is owed to climate model, pathway and fit.

Each of those three has a variance, and its share is of their sum, as Hawkins & Sutton (2009) split that of the climate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.threads import threaded
from ...model.alternatives import Alternatives, Cut
from ...model.file import load_model
from ...model.intervals import Doubt, jackknife_variance
from ...predict.projection import Projection
from ...rasters.scenario_names import Identity
from ...rasters.stack import complete
from .job import LoadedScenarios, ProjectedSpecies

SOURCES = ("climate model", "pathway", "fit")
_USUAL_CELLS, _CELLS_OF_RANGE = 4000, 600  # the lattice is thinned to the first, unless the range would have fewer
# Both of these were set on virtual species. Thresholds count half, as the widest of five overstates a 90% interval. And
# all the alternatives share some error, as from a barrier. Proxies for one mostly overstate the loss.
_SHARED_ERROR = np.array([-0.03, 0.1])


class ChangeDoubt(NamedTuple):
    """How sure one species' change is in one scenario."""

    doubt: Doubt
    fit_variance: float  # of change_percent, over the refits
    cut_off: bool  # not knowing where the niche ends is a large part of the doubt
    unaided: float = math.nan  # the step to the answer of a fit without the prior, where there is one


def spread(changes: pd.DataFrame, doubts: Sequence[ChangeDoubt | None]) -> pd.DataFrame:
    """Return each source's variance of change_percent by period: the median species', and NaN with only one level."""
    by_group = changes.groupby(["species", "period", "pathway"], sort=False)["change_percent"]
    keys, fit_variances = ["species", "period"], [each.fit_variance if each else np.nan for each in doubts]
    variances = pd.DataFrame(
        {
            "climate model": by_group.var().groupby(keys, sort=False).mean(),
            "pathway": by_group.mean().groupby(keys, sort=False).var(),
            "fit": changes.assign(fit=fit_variances).groupby(keys, sort=False)["fit"].mean(),
        },
        dtype=float,
    )
    return variances.groupby("period", sort=False).median()


def change_doubts(
    loaded: LoadedScenarios, present: Path, groups: Sequence[Path], feedback: Feedback
) -> dict[tuple[str, Identity], ChangeDoubt]:
    """Return the doubt of each change by species and scenario, where the model can be refitted.

    The paths are of the samples at the lattice.
    """
    with np.load(present) as sample:
        today, reach = sample["values"][0], sample["reach"]
    valid = np.flatnonzero(complete(today))
    scenarios = {}
    for group, path in zip(loaded.groups, groups, strict=True):
        with np.load(path) as sample:
            for identity, block in zip(group.members, sample["values"], strict=True):
                scenarios[identity] = loaded.stack(identity, feedback.quiet()), block.reshape(len(block), -1)[:, valid]
    today = today.reshape(len(today), -1)[:, valid]

    def of_species(number: int) -> dict[tuple[str, Identity], ChangeDoubt]:
        species, quiet = loaded.species[number], feedback.quiet()
        without_prior = species.projection.prior.state == "without"
        alternatives = Alternatives.of(load_model(species.path), species.rule, without_prior, quiet)
        if alternatives is None:
            return {}
        within = np.unpackbits(reach[number])[valid].view(bool)
        ranges = _Ranges(loaded, species, alternatives, today, valid, within, quiet)
        found = {
            identity: ranges.change(species.projection.on(stack), block)
            for identity, (stack, block) in scenarios.items()
        }
        return {(species.name, identity): doubt for identity, doubt in found.items() if doubt}

    each = threaded(of_species, range(len(loaded.species)), feedback)
    return {key: doubt for own in each for key, doubt in own.items()}


class _Ranges:
    """A species' alternative ranges, at a sample of the lattice's cells that it can reach."""

    def __init__(
        self,
        loaded: LoadedScenarios,
        species: ProjectedSpecies,
        alternatives: Alternatives,
        today: Array,
        cells: Array,
        reach: Array,
        feedback: Feedback,
    ) -> None:
        """Score today's (bands, n) values at the lattice's `cells`, of which `reach` is a mask."""
        self._alternatives, self._feedback, lattice = alternatives, feedback, loaded.lattice
        self._chosen = np.random.default_rng(0).permutation(np.flatnonzero(reach))
        self._at = species.projection.locate(lattice.source, lattice.cells[cells[self._chosen]])
        first = self._inside(species.projection, today[:, self._chosen[:_USUAL_CELLS]], [alternatives.own])[0]
        self._chosen = self._chosen[: max(_USUAL_CELLS, _CELLS_OF_RANGE * len(first) // max(first.sum(), 1))]
        self._areas = lattice.areas.ravel()[cells[self._chosen]]
        self._cuts = [alternatives.own, *alternatives.methods.values(), *alternatives.refits, *alternatives.thresholds]
        self._cuts += [alternatives.unaided] if alternatives.unaided else []
        self._gains = loaded.job.dispersal_km != 0
        self._before = self._inside(species.projection, today[:, self._chosen], self._cuts)

    def _inside(self, projection: Projection, block: Array, cuts: Sequence[Cut], level: bool = False) -> Array:
        """Return the ranges as (cuts, n) masks. With `level`, the response stays as it is at the niche's open ends."""
        inside = np.zeros((len(cuts), block.shape[1]), bool)
        for where, values, prior, at in projection.runs(block, self._at):
            values, scores = values.clip(*self._alternatives.open_ends) if level else values, {}
            for mask, cut in zip(inside, cuts, strict=True):
                self._feedback.check()
                if cut.estimator not in scores:
                    own_prior = None if cut is self._alternatives.unaided else prior
                    scores[cut.estimator] = cut.estimator.score(values, own_prior, projection.clamp, at)
                mask[where] = scores[cut.estimator] >= cut.threshold
        return inside

    def change(self, projection: Projection, block: Array) -> ChangeDoubt | None:
        """Return the doubt of the change to these values, or None if the range is too small to show in the sample."""
        alternatives, block = self._alternatives, block[:, self._chosen]
        before = (self._before & complete(block)) @ self._areas
        if not before[0]:
            return None
        after = self._inside(projection, block, self._cuts) & (self._before | self._gains)
        # Where the niche is cut off, it may end at the last conditions that the landscape has, or go on unchanged.
        ended = after[0] & ~self._untried(projection, block)
        continued = after[0] | self._inside(projection, block, [alternatives.own], level=True)[0]
        limits = np.sqrt(np.array([ended, continued]) @ self._areas / before[0])
        roots = np.sqrt(after @ self._areas / np.maximum(before, self._areas.min()))
        own, methods, refits, thresholds, unaided = np.split(
            roots, np.cumsum([1, len(alternatives.methods), len(alternatives.refits), len(alternatives.thresholds)])
        )
        extremes = (own + thresholds) / 2, limits, own + _SHARED_ERROR, np.r_[own, unaided]
        doubt = Doubt.of(alternatives, own[0], methods, refits, *extremes)
        everywhere = math.sqrt(complete(block) @ self._areas / before[0])
        doubt = doubt._replace(above=min(doubt.above, max(0, everywhere - own[0])))
        cut_off = np.ptp(limits) > (doubt.below + doubt.above) / math.sqrt(8)
        return ChangeDoubt(doubt, jackknife_variance(100 * refits**2), bool(cut_off), *(unaided - own))

    def _untried(self, projection: Projection, block: Array) -> Array:
        """Return a mask of the cells that pass the training range at an open end of the niche."""
        domain, untried = self._alternatives.own.estimator.domain, np.zeros(block.shape[1], bool)
        lower_is_open, upper_is_open = np.isfinite(self._alternatives.open_ends[:, domain.columns])
        for where, values, *_ in projection.runs(block, None):
            used = values[:, domain.columns]
            untried[where] = ((used < domain.lower) & lower_is_open | (used > domain.upper) & upper_is_open).any(axis=1)
        return untried
