"""The one-click method: a blend that follows the data where they are dense, and a smooth response where they are thin.

Trees and a Gaussian process find the detail in well-sampled conditions. Beyond those, the process returns to its mean
and the trees lean on proxies, so both miss a limit that few cells show. The smooth parts keep to such a limit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, log_sum_exp, row_keys
from ...core.feedback import Feedback
from ..base import Borrowed, Fit, Method, TrainingData
from ..gam import GAM, GamFit, fit_gam
from ..learners.boosting import BOOSTED_TREES, BoostedFit
from ..learners.cases import CANCELS_PRIORS, Cases, cases_of
from ..learners.forest import ForestFit, fit_small_forest
from ..matching import Matching
from ..maxent import MAXENT, MaxentFit
from ..settings import Settings
from .blend import AutoFit, Envelope, GradedFit, Part
from .community import CommunityFit, share_network
from .limits import LimitsFit, fit_limits
from .process import ProcessFit, fit_process

# Each kind of part: its label, and its weight in the flexible and in the smooth recipe. Trees and the process span
# fewer log odds than the others, so they need more weight to have as much say.
_KINDS: dict[type, tuple[str, float, float]] = {
    ForestFit: ("Random trees", 2.5, 0.7),
    ProcessFit: ("Gaussian process", 1.5, 0),
    GamFit: ("GAM", 0, 4),
    MaxentFit: ("Maxent", 1, 0.5),
    BoostedFit: ("Boosted trees", 1, 0.5),
    LimitsFit: ("Limiting factors", 0, 4),
    CommunityFit: ("Shared network", 2.5, 1),
}
# The smooth recipe's share where data are dense and where they are thin: if smooth models fit poorly, and if well.
IF_POOR, IF_GOOD = np.array([0.1, 0.5]), np.array([0.8, 1.0])
POOR, GOOD = -0.045, -0.005  # their best log likelihood less that of the process, for each record
# The GAM and the limiting factors share one weight. The part of the latter follows their lead over the GAM.
LIMITS_LEAD, LIMITS_SHARE = (-0.04, -0.01), (0.2, 0.9)
HALF_TRUSTED = 40  # records; a GAM of fewer overfits
FLAT = 0.1  # the span of log rates within which a spline counts as level
SPLINES = {"KNOTS": 8}  # with 6, the limits of a narrow niche are put on its proxies
GAM_ROWS = 2000  # of the background, besides those of the records


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> GradedFit:
    forest = Part(fit_small_forest(training, feedback.part(0, 0.3)))
    process = Part(fit_process(training, feedback))
    if training.absences:  # point processes estimate no probability of presence
        boosted = Part(BOOSTED_TREES.fit(training, BOOSTED_TREES.resolve({}), feedback.part(0.6, 0.8)))
        splines, freedom = fit_gam(training, GAM.resolve(SPLINES), feedback)
        parts = [forest, process, Part(splines), boosted]
    else:
        maxent, rate = _as_log_odds(MAXENT.fit(training, MAXENT.resolve({}), feedback.part(0.6, 0.8)), training)
        fewer = _fewer_rows(training, rate)
        splines, freedom = fit_gam(fewer, GAM.resolve(SPLINES), feedback)
        splines = _without_flat_terms(splines, fewer.background)
        gam, limits = (_as_log_odds(fit, fewer)[0] for fit in (splines, fit_limits(fewer, splines, feedback)))
        parts = [forest, process, gam, maxent, limits]
        if training.borrowed is not None:
            parts += _borrow(training, training.borrowed, feedback)
    cases = cases_of(training)
    dense, thin = _weights(parts, freedom, cases)
    weighted = tuple(replace(part, weight=float(weight)) for part, weight in zip(parts, dense, strict=True))
    return GradedFit(weighted, thin, Envelope.of(training.variables, cases))


def _weights(parts: list[Part], gam_freedom: float, cases: Cases) -> list[Array]:
    """Return the parts' weights where the data are dense, and where they are thin.

    As in Akaike's criterion, the smooth models pay for their degrees of freedom. The process is held back by its prior.
    """
    count, kinds = cases.presence_count, [type(part.fit) for part in parts]
    recipes, gam = np.array([_KINDS[kind][1:] for kind in kinds]), kinds.index(GamFit)
    best = (_log_likelihood(parts[gam], cases) - gam_freedom) / count
    for j, part in enumerate(parts):
        if isinstance(part.fit, LimitsFit):
            own = (_log_likelihood(part, cases) - part.fit.freedom) / count
            share = np.interp(own - best, LIMITS_LEAD, LIMITS_SHARE)
            recipes[[j, gam]] *= [[share], [1 - share]]
            best = max(best, own)
    lead = best - _log_likelihood(parts[kinds.index(ProcessFit)], cases) / count
    shares = (IF_POOR + np.interp(lead, [POOR, GOOD], [0, 1]) * (IF_GOOD - IF_POOR)) / (1 + (HALF_TRUSTED / count) ** 2)
    flexible, smooth = (recipes / recipes.sum(axis=0)).T
    return [(1 - share) * flexible + share * smooth for share in shares]


def _as_log_odds(fit: Fit, training: TrainingData) -> tuple[Part, Array]:
    """Return a point process as the log odds of balanced classes, and its rate at the background, which has mean 1."""
    log_rate = fit.log_ratio(training.background)
    shift = -log_sum_exp(log_rate, training.weights / training.weights.sum())
    return Part(fit, shift=shift), np.exp(log_rate + shift)


def _without_flat_terms(gam: GamFit, values: Array) -> GamFit:
    """Return the GAM with 0 for each spline that is level over the (n, p) values, so that a map need not work
    it out.
    """
    terms = (
        replace(term, coefficients=0 * term.coefficients) if np.ptp(term(x)) < FLAT else term
        for term, x in zip(gam.terms, values.T, strict=True)
    )
    return replace(gam, terms=tuple(terms))


def _fewer_rows(training: TrainingData, rate: Array) -> TrainingData:
    """Return an importance sample of the background: evenly spaced along the rate, and denser where that is high."""
    if len(rate) <= GAM_ROWS:
        return training
    order, wanted = np.argsort(rate, kind="stable"), training.weights * (1 + rate)
    chance = np.minimum(1, GAM_ROWS * wanted / wanted.sum())
    chance[np.isin(row_keys(training.background), row_keys(training.presences))] = 1  # they keep the fit bounded
    rows = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0]
    weights = training.weights[rows] / chance[rows]
    return replace(
        training,
        background=training.background[rows],
        weights=weights / weights.mean(),
        appended=training.appended[rows],
    )


def _log_likelihood(part: Part, cases: Cases) -> float:
    return -float(cases.weights @ np.logaddexp(0, (1 - 2 * cases.present) * part.log_odds(cases.values)))


def labelled_parts(fit: AutoFit) -> Iterator[tuple[str, Part, bool]]:
    """Return each part's method, the part with its mean weight, and whether it is a point process where there
    is one.
    """
    thin = fit.thin_weights if isinstance(fit, GradedFit) else [part.weight for part in fit.parts]
    for part, weight in zip(fit.parts, thin, strict=True):
        kind = type(part.fit)
        yield _KINDS[kind][0], replace(part, weight=(part.weight + weight) / 2), kind in (MaxentFit, GamFit, LimitsFit)


def _borrow(training: TrainingData, borrowed: Borrowed, feedback: Feedback) -> list[Part]:
    if {variable.name for variable in borrowed.variables} - {variable.name for variable in training.variables}:
        feedback.note("The network shared by the species was left out: it needs a predictor that this fit dropped.")
        return []
    feedback.note(
        f"The model includes a network shared by {borrowed.species:,} species. Having seen all their records, it is "
        "left out of validation, and of any later refit: validation scores describe the model without it."
    )
    return [Part(borrowed.fit, matching=Matching.of(training.variables, borrowed.variables))]


AUTO = Method(
    id="auto",
    label="Automatic ensemble",
    help="The most accurate recipe that we know, with nothing to set. It blends a forest of extremely randomised "
    "trees, a Gaussian process, a GAM, Maxent and a model of limiting factors (with absences, boosted trees in place "
    "of the last two). The smooth ones count for more where data are thin, as in other climates. Among many species "
    "it adds a neural network that they all share, which helps the rare ones most. Its suitability is on Maxent's "
    "cloglog scale, or with absences the probability of presence." + CANCELS_PRIORS,
    citation="Phillips et al. (2017) Ecography 40: 887–893; Geurts et al. (2006) Machine Learning 63: 3–42; Rasmussen "
    "& Williams (2006) Gaussian Processes for Machine Learning. MIT Press; Wood (2017) Generalized Additive Models. "
    "CRC Press; Ryckewaert et al. (2025) arXiv:2412.19217",
    transform="cloglog",
    transform_with_absences="odds",
    fit=_fit,
    share=share_network,
    guide=MAXENT,
    tags=("ensemble", "best", "default", "one click"),
)
