"""An ensemble's fit: the weighted mean of its members' suitabilities, and the method that fits them all again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Samples, Variable
from ..core.storing import stored
from ..geo.locations import Locations
from ..methods.base import Method, TrainingData
from ..methods.matching import Matching
from ..methods.settings import Settings
from .scales import Scaling
from .training import Composite, Domain, Estimator, Member


@stored("blend")
@dataclass(frozen=True, eq=False)
class Ensemble(Composite):
    """A fit whose suitability is the weighted mean of its members'."""

    members: tuple[Member, ...]
    matchings: tuple[Matching, ...]  # from the columns of the domain to each member's
    domain: Domain  # the widest training range that any member saw
    clamp: bool = True

    @classmethod
    def of(cls, members: Sequence[Member], variables: tuple[Variable, ...]) -> Ensemble:
        """Join members into one fit. `variables` must hold all the members' own."""
        matchings = [Matching.of(variables, member.variables) for member in members]
        lower, upper = np.full(len(variables), np.inf), np.full(len(variables), -np.inf)
        for member, matching in zip(members, matchings, strict=True):
            domain = member.estimator.domain
            np.minimum.at(lower, matching.columns[domain.columns], domain.lower)
            np.maximum.at(upper, matching.columns[domain.columns], domain.upper)
        used = np.flatnonzero(lower <= upper)
        narrowed = tuple(matching.within(used) for matching in matchings)
        return cls(tuple(members), narrowed, Domain(used, lower[used], upper[used]))

    def estimator(self) -> Estimator:
        scaling = Scaling("share", 0.0)
        return Estimator(self, self.domain, scaling, scaling if self._has_prior else None)

    @property
    def _has_prior(self) -> bool:
        return any(member.has_prior for member in self.members)

    def score(self, values: Array, log_prior: Array | None, at: Locations | None = None) -> Array:
        each = self.suitabilities(values, None if log_prior is None else np.exp(log_prior), at)
        with np.errstate(divide="ignore"):
            score = np.log(np.average(each, axis=0, weights=[member.weight for member in self.members]))
        # A prior that no member was fitted with multiplies the result, as it does for any model.
        return score if log_prior is None or self._has_prior else score + log_prior

    def suitabilities(self, values: Array, prior: Array | None, at: Locations | None) -> Array:
        pairs = zip(self.members, self.matchings, strict=True)
        return np.array([member.suitability(matching(values), prior, self.clamp, at) for member, matching in pairs])

    def unclamped(self) -> Ensemble:
        return replace(self, clamp=False)

    @property
    def method(self) -> Method:
        methods = [member.method for member in self.members]
        labels = ", ".join(dict.fromkeys(method.label for method in methods))
        return Method(
            id="ensemble",
            label="Ensemble",
            help=f"The weighted mean of the suitabilities of {len(methods)} models: {labels}.",
            citation="; ".join(dict.fromkeys(method.citation for method in methods)),
            transform="share",
            fit=self._refit,
        )

    def _refit(self, training: TrainingData, settings: Settings, feedback: Feedback) -> Ensemble:
        """Refit each member with the predictors that it had, and any that are new. One left with none drops out."""
        samples, rows = cast(tuple[Samples, Array], training.origin)
        known = {variable.name for member in self.members for variable in member.variables}
        members = []
        for k, member in enumerate(self.members):
            # In the member's own order, on which a forest's random choices depend.
            names = [variable.name for variable in member.variables if variable.name in samples.names]
            names += [name for name in samples.names if name not in known]
            if names:
                part = feedback.part(k / len(self.members), (k + 1) / len(self.members))
                members.append(member.refitted(samples, names, rows, part, training.quick))
        if not members:
            raise SdmError("No member of the ensemble uses any of these predictors.")
        return Ensemble.of(members, samples.variables)
