"""An ensemble's fit: the weighted mean of its members' suitabilities, and the method that fits them all again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.storing import stored
from ..methods import method_named
from ..methods.base import Fit, Variable
from ..methods.matching import Matching
from ..methods.settings import Settings
from .samples import Samples
from .scales import Scaling
from .training import Composite, Domain, Trained, train


@stored("member")
@dataclass(frozen=True, eq=False)
class Member:
    """A trained model, and how it was made."""

    trained: Trained
    variables: tuple[Variable, ...]
    weight: float
    method_id: str
    settings: Settings
    seed: int
    biased: bool  # it was fitted with a nuisance offset

    @property
    def has_prior(self) -> bool:
        return self.trained.scaling_without_prior is not None

    def refitted(self, samples: Samples, names: Sequence[str], rows: Array, feedback: Feedback) -> Member:
        """On these predictors, and with only the offsets that it had."""
        own = replace(
            samples.keeping(names),
            bias=samples.bias if self.biased else None,
            prior=samples.prior if self.has_prior else None,
        )
        method = method_named(self.method_id)
        trained = train(own, rows, method, method.resolve(self.settings), self.seed, feedback)
        return replace(self, trained=trained, variables=own.variables)

    def suitability(self, values: Array, prior: Array | None, clamp: bool) -> Array:
        prior = prior if self.has_prior else None
        return self.trained.scale(prior)(self.trained.score(values, prior, clamp).astype(float))


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend(Fit):
    """Each member keeps its own predictors, classes, clamping, prior and scale."""

    members: tuple[Member, ...]
    matchings: tuple[Matching, ...]
    names: tuple[str, ...]  # of all the members' predictors
    clamp: bool = True

    clamps_itself = True

    def log_ratio(self, values: Array) -> Array:
        return self.score(values, None)

    def score(self, values: Array, log_prior: Array | None) -> Array:
        score = self._mean(self.member_suitabilities(values, log_prior))
        # A prior that no member was fitted with multiplies the result, as it does for any model.
        return score if log_prior is None or any(member.has_prior for member in self.members) else score + log_prior

    def member_suitabilities(self, values: Array, log_prior: Array | None) -> Array:
        prior = None if log_prior is None else np.exp(log_prior)
        pairs = zip(self.members, self.matchings, strict=True)
        return np.array([member.suitability(matching(values), prior, self.clamp) for member, matching in pairs])

    def _mean(self, suitabilities: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.average(suitabilities, axis=0, weights=[member.weight for member in self.members]))

    @property
    def uses_background(self) -> bool:
        return any(member.trained.fit.uses_background for member in self.members)

    @property
    def keeps_records(self) -> bool:  # type: ignore[override]
        return any(member.trained.fit.keeps_records for member in self.members)

    def unclamped(self) -> Blend:
        return replace(self, clamp=False)

    @property
    def method(self) -> Composite:
        labels = dict.fromkeys(method_named(member.method_id).label for member in self.members)
        citations = dict.fromkeys(method_named(member.method_id).citation for member in self.members)
        return Composite(
            id="ensemble",
            label="Ensemble",
            help=f"The weighted mean of the suitabilities of {len(self.members)} models: {', '.join(labels)}.",
            citation="; ".join(citations),
            link="share",
            fit=self._refit,
        )

    def _refit(self, samples: Samples, rows: Array, feedback: Feedback) -> Trained:
        """Each member gets the predictors that it had, and any that are new. One left with none drops out."""
        members = []
        for k, member in enumerate(self.members):
            left_out = set(self.names) - {variable.name for variable in member.variables}
            # In the member's own order, on which a forest's random choices depend.
            ordered = dict.fromkeys([*(variable.name for variable in member.variables), *samples.names])
            names = [name for name in ordered if name in samples.names and name not in left_out]
            if names:
                part = feedback.part(k / len(self.members), (k + 1) / len(self.members))
                members.append(member.refitted(samples, names, rows, part))
        if not members:
            raise SdmError("No member of the ensemble uses any of these predictors.")
        return blended(members, samples.variables)


def blended(members: Sequence[Member], variables: tuple[Variable, ...]) -> Trained:
    """`variables` hold all the members' own. The training range is the widest that any member saw."""
    matchings = [Matching.of(variables, member.variables) for member in members]
    lower, upper = np.full(len(variables), np.inf), np.full(len(variables), -np.inf)
    for member, matching in zip(members, matchings, strict=True):
        domain = member.trained.domain
        np.minimum.at(lower, matching.columns[domain.columns], domain.lower)
        np.maximum.at(upper, matching.columns[domain.columns], domain.upper)
    used = np.flatnonzero(lower <= upper)
    narrowed = tuple(matching.within(used) for matching in matchings)
    fit = Blend(tuple(members), narrowed, tuple(variable.name for variable in variables))
    scaling = Scaling("share", 0.0)
    without_prior = scaling if any(member.has_prior for member in members) else None
    return Trained(fit, Domain(used, lower[used], upper[used]), scaling, without_prior)
