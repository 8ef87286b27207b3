"""A model's predictions at points, from rasters or from the points' own columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array, row_keys
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..model.classes import Coder
from ..model.folds import rows_identify_sites
from ..model.model import Model
from ..offsets.expert import ExpertRate
from ..offsets.matching import MatchedPrior, check_priors, match_prior
from ..offsets.rates import Offset
from ..rasters.names import match, renamed
from ..rasters.sites import Sites, given_crs, sites_on, sites_with_columns
from ..tables.points import Points
from .extrapolation import check_column_units
from .mapping import normalised, scan_rates
from .projection import Projection, ProjectionInputs
from .scoring import Prediction


@dataclass(frozen=True, eq=False)
class PointScores:
    score: Array  # (n,) NaN where a row lacks a value
    reason: Array  # (n,) why, else ""
    prior: MatchedPrior


def predict_points(
    model: Model, points: Points, inputs: ProjectionInputs, scale: str, prevalence: float | None, feedback: Feedback
) -> tuple[Array, str | None]:
    """A value per row, NaN where one is missing; and the CRS that the points were taken to be in.

    `ror` sums to 1 over the rasters' map, or without them over the rows.
    """
    projection = Projection.open(model, inputs, feedback) if inputs.predictors.rasters else None
    scores = (
        score_on_rasters(projection, points, feedback) if projection else score_columns(model, points, inputs, feedback)
    )
    tags = scores.prior.tags(model, scale, prevalence)
    tags.scaling.audit_probability(scale, prevalence, feedback)
    known = ~np.isnan(scores.score)
    if scale == "ror" and projection:
        tags = normalised(tags, np.array([log_total for _, (_, log_total) in scan_rates(projection, feedback)]))
    elif scale == "ror":
        tags = normalised(tags, scores.score[known])
    values = np.full(len(known), np.nan)
    values[known] = tags.from_score(scores.score[known])
    return values, given_crs(points, projection.stack.grid) if projection else points.crs


def score_on_rasters(projection: Projection, points: Points, feedback: Feedback) -> PointScores:
    sites = sites_on(points, projection.stack, feedback, strict=False)
    return _scored(projection, np.array(sites.columns, np.float32), sites, feedback)


def score_columns(model: Model, points: Points, inputs: ProjectionInputs, feedback: Feedback) -> PointScores:
    if inputs.prior or inputs.expert_map or inputs.study_area:
        raise SdmError(
            "PRIOR and EXPERT_MAP need PREDICTORS rasters; where the predictors are columns, use PRIOR_FIELD."
        )
    check_priors(model, len(inputs.prior_field), False, inputs.without_prior)
    columns = list(inputs.fields or map(str, points.table.columns))
    offered = renamed([(column,) for column in columns], inputs.predictors.names)
    unused = [entry.name for entry in model.ledger.predictors]
    chosen = [columns[position] for position in match(model.names, offered, f"columns of '{points.name}'", unused)]
    feedback.info(
        "Predictors: "
        + "; ".join(f"{name} ← column {column}" for name, column in zip(model.names, chosen, strict=True))
        + "."
    )
    declared = [variable.categorical for variable in model.variables] + [False] * len(inputs.prior_field)
    sites = sites_with_columns(points, [*chosen, *inputs.prior_field], declared)
    rows = np.flatnonzero(sites.usable)
    values = np.empty((len(rows), len(chosen)), order="F")
    for j, (variable, column) in enumerate(zip(model.variables, sites.columns, strict=False)):
        if column.dtype == object and not variable.categorical:
            raise SdmError(f"Column '{chosen[j]}' of '{points.name}' holds text, but the model needs numbers there.")
        values[:, j] = Coder(variable).of_column(column[rows]) if variable.categorical else column[rows]
    units_known = inputs.trust_units or check_column_units(model, sites.xy[rows], values, feedback)

    offsets = [Offset("prior", name) for name in inputs.prior_field]
    rates = [column[rows] for column in sites.columns[len(chosen) :]]
    checked = [offset.rates(column) for offset, column in zip(offsets, rates, strict=True)]
    at_samples = _at_samples(model, sites.xy[rows], values, checked)
    use = match_prior(model, offsets, False, at_samples, lambda: rates, feedback)
    # The fit puts an expert map, or a model's map, on a scale that the user does not see.
    seen = {not origin or ExpertRate.parse(origin) is not None for origin in model.priors.rates}
    if use.state == "unmatched" and seen == {True} and not model.priors.expert_levels:
        use = replace(use, remedy=" If it is on the scale that it had in the fit, set TRUST_UNITS=true.")
        if inputs.trust_units:
            feedback.warn("The prior could not be matched to its scale in training, and was taken as it stands.")
            use = replace(use, state="with")
    table = np.full((len(sites.columns), len(sites.reason)), np.nan)
    table[:, rows] = np.array([*values.T, *rates])
    return _scored(Prediction(model, use, inputs.clamp, units_known), table, sites, feedback)


def _at_samples(model: Model, xy: Array, values: Array, rates: list[Array]) -> list[Array]:
    """Each column of `rates` at those of the model's samples that are also among these rows, and NaN at the others."""
    samples = model.samples
    if samples is None or not rates:
        return [np.empty(0)] * len(rates)

    def common(ours: Array, theirs: Array) -> tuple[Array, Array]:
        return np.intersect1d(row_keys(ours), row_keys(theirs), return_indices=True)[1:]

    now, then = values, samples.values
    # Other sites can have equal predictors, so those alone tell only if they seldom repeat, and most rows match.
    alike = common(now, then)
    telling = rows_identify_sites(then[~samples.presence]) and 2 * len(alike[0]) > min(len(now), len(then))
    pairs = [alike if telling else common(now[:0], then)]
    if samples.xy is not None:
        pairs.append(common(xy, samples.xy))
    if samples.prior is not None:
        pairs.append(common(np.c_[now, np.prod(rates, axis=0)], np.c_[then, samples.prior]))
    ours, theirs = max(pairs, key=lambda pair: len(pair[0]))
    at_samples = np.full((len(rates), len(then)), np.nan)
    at_samples[:, theirs] = np.array(rates)[:, ours]
    return list(at_samples)


def _scored(prediction: Prediction, values: Array, sites: Sites, feedback: Feedback) -> PointScores:
    scores, name = PointScores(prediction.score_rows(values, feedback), sites.reason, prediction.prior), sites.name
    empty = np.isnan(scores.score)
    reasons, counts = np.unique(scores.reason[empty].astype(str), return_counts=True)
    why = "; ".join(f"{count:,} {reason}" for reason, count in zip(reasons, counts, strict=True))
    if empty.all():
        raise SdmError(
            f"No row of '{name}' can be predicted ({why or 'it is empty'}); check its coordinates, CRS and columns."
        )
    if empty.any():
        feedback.warn(f"{empty.sum():,} of {len(empty):,} rows of '{name}' have no prediction: {why}.")
    prediction.extrapolation.report(feedback, "rows")
    return scores
