"""Making one model of several: what they must agree on, and what the ensemble takes over from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.history import Step
from ..core.ledger import Ledger
from ..core.samples import SHARED, Samples, Variable
from ..methods.matching import Matching
from ..model.ensemble import Ensemble
from ..model.folds import Partition
from ..model.model import Model, Priors, assessed
from ..model.training import Member
from .agreement import check_priors, check_units, merged_variables, row_in, same_folds
from .synonyms import named_alike

MOST_MODELS = 100
_LEAST_KEPT = 0.5  # of a model's records, and of its background, for them to stand for the ensemble's


def check_size(count: int) -> None:
    """Refuse too few or too many models for an ensemble."""
    if not 2 <= count <= MOST_MODELS:
        raise SdmError(f"An ensemble takes from 2 to {MOST_MODELS} MODELS, but was given {count:,}.")


def ensemble(
    models: Sequence[Model],
    weighting: str,
    feedback: Feedback,
    labels: Sequence[str] = (),
    parameters: dict[str, object] | None = None,
) -> Model:
    """Make a model that gives the weighted mean of the models' suitabilities. `labels` name them in messages."""
    check_size(len(models))
    labels = labels or [f"model {k}" for k in range(1, len(models) + 1)]
    models = named_alike(models, feedback)
    for (a, first), (b, second) in combinations(zip(labels, models, strict=True), 2):
        check_units(first, second, f"'{a}' and '{b}'", feedback)
        check_priors(first, second, f"'{a}' and '{b}'")
    if len(species := dict.fromkeys(model.name for model in models if model.name)) > 1:
        feedback.warn(f"The models have different names; make sure that they are of one species: {', '.join(species)}.")
    shared = all(same_folds(*pair) for pair in combinations(models, 2))
    weights = _weights(models, weighting, shared, labels, feedback)
    step = _step(models, weights, weighting, labels, parameters or {})
    kept = [(model, weight) for model, weight in zip(models, weights, strict=True) if weight]
    models = [model for model, _ in kept]
    variables = merged_variables(models)
    source, samples = _samples(models, variables, shared, feedback)
    with_prior = next((model.priors for model in [source, *models] if model.priors), Priors())
    members = [member for model, weight in kept for member in _members(model, weight)]
    model = Model(
        "ensemble",
        {},
        variables,
        Ensemble.of(members, variables).estimator(),
        name=source.name,
        seed=source.seed,
        samples=samples,
        partition=source.partition if shared else Partition("none", 0),
        priors=with_prior if samples is not None else replace(with_prior, at_samples=None),
        ledger=_ledger(source, models).with_messages(feedback),
        history=(*chain.from_iterable(model.history for model in models), step),
    )
    return model if samples is None else assessed(model, feedback)


def _weights(models: Sequence[Model], weighting: str, shared: bool, labels: Sequence[str], feedback: Feedback) -> Array:
    if weighting == "equal":
        return np.full(len(models), 1 / len(models))
    if weighting != "validation":
        raise SdmError(f"WEIGHTS is '{weighting}', but must be 'equal' or 'validation'.")
    skill = np.array([model.assessment.validation.auc for model in models]) - 0.5
    if not shared or np.isnan(skill).any():
        raise SdmError(
            "WEIGHTS=validation needs models that were validated on the same records and folds; fit them with the "
            "same points, VALIDATION and SEED, or use WEIGHTS=equal."
        )
    if skill.max() <= 0:
        raise SdmError("No model has a validation AUC above 0.5, so none would get any weight; use WEIGHTS=equal.")
    for k in np.flatnonzero(skill <= 0).tolist():
        feedback.warn(f"'{labels[k]}' was left out: its validation AUC is no better than chance.")
    return skill.clip(0) / skill.clip(0).sum()


def _step(
    models: Sequence[Model], weights: Array, weighting: str, labels: Sequence[str], parameters: dict[str, object]
) -> Step:
    table = {
        "model": tuple(labels),
        "method": tuple(model.method.label for model in models),
        "validation AUC": tuple(model.assessment.validation.auc for model in models),
        "weight": tuple(weights.tolist()),
    }
    shares = ", ".join(f"{label} ({weight:.0%})" for label, weight in zip(labels, weights, strict=True))
    summary = f"Averaged the suitabilities of {shares}."
    return Step("ensemble", summary, parameters, table, chose_on_folds=weighting == "validation")


def _members(model: Model, weight: float) -> list[Member]:
    """Return the model, or for an ensemble its own members, since a mean of means is a mean."""
    if isinstance(model.estimator.fit, Ensemble):
        members = model.estimator.members
        total = sum(member.weight for member in members)
        return [replace(member, weight=weight * member.weight / total) for member in members]
    return [model.as_member(weight)]


def _samples(
    models: Sequence[Model], variables: tuple[Variable, ...], shared: bool, feedback: Feedback
) -> tuple[Model, Samples | None]:
    """Return the first rows for which the models hold every predictor and the prior, and the model that they
    come from.
    """
    if not shared:
        feedback.warn(
            "The ensemble is not validated, as its models do not share their records, background, bias and folds. "
            "Evaluate it on independent data, or fit the models with the same inputs, VALIDATION and SEED."
        )
    needs_prior = any(model.priors for model in models)
    for source in models:
        if source.samples is None or not source.can_be_scored or (needs_prior and not source.priors):
            continue
        others = [model.samples for model in models if model.samples is not None]
        if (joined := _joined(source.samples, others, variables)) is None:
            continue
        samples, kept = joined
        if shared:
            samples = replace(samples, bias=next((each.bias for each in others if each.bias is not None), None))
        else:
            feedback.note(
                f"Thresholds, training scores and importance use {samples.presence.sum():,} records and "
                f"{(~samples.presence).sum():,} other points from the samples of its {source.method.label} model."
            )
            samples = replace(samples, fold=np.full_like(samples.fold, SHARED))
        samples = replace(samples, spatial=any(model.estimator.surfaces for model in models))
        rates = source.priors.at_samples
        priors = replace(source.priors, at_samples=None if rates is None else rates[kept])
        return replace(source, priors=priors), samples
    if any("" in model.priors.rates for model in models):
        raise SdmError(
            "The prior's scale is known only at samples, and no one set of them holds all the models' predictors; fit "
            "the models with the same points and SEED, and combine those files rather than exported ones."
        )
    feedback.warn(
        "No one set of samples holds all the models' predictors, so the ensemble has no thresholds or training "
        "scores, and no report. It can predict, and be evaluated on independent data. For the rest, fit the models "
        "with the same points and SEED."
    )
    return models[0], None


def _joined(
    source: Samples, others: Sequence[Samples], variables: tuple[Variable, ...]
) -> tuple[Samples, Array] | None:
    """Return the source with every predictor, and the mask of its rows that have them all.

    None if that loses too many.
    """
    holders = [(each, row_in(source, each)) for each in (source, *others)]
    holders.sort(key=lambda holder: np.count_nonzero(holder[1] < 0))
    columns, kept = [], np.ones(len(source.presence), bool)
    for variable in variables:
        holder, rows = next((pair for pair in holders if variable.name in pair[0].names), (None, None))
        if holder is None or rows is None:
            return None
        columns.append(Matching.of(holder.variables, [variable])(holder.values)[rows])
        kept &= rows >= 0
    if min(kept[source.presence].mean(), kept[~source.presence].mean()) < _LEAST_KEPT:
        return None
    samples = replace(source, variables=variables, values=np.hstack(columns)).take(kept)
    drawn, share = samples.drawn, float(kept[~source.presence].mean())
    return replace(samples, drawn=drawn and replace(drawn, inflation=drawn.inflation / share)), kept


def _ledger(source: Model, models: Sequence[Model]) -> Ledger:
    ledgers = [model.ledger for model in models]
    return Ledger(
        source.ledger.records,
        tuple({entry.name: entry for ledger in ledgers for entry in ledger.predictors}.values()),
        tuple(dict.fromkeys(entry for ledger in ledgers for entry in ledger.offsets)),
        tuple(dict.fromkeys(note for ledger in ledgers for note in ledger.notes)),
        tuple(dict.fromkeys(f"{model.method.label}: {text}" for model in models for text in model.ledger.warnings)),
    )
