"""Rounding the ends of a training range where a record sets them, as that exact value would find its cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, row_keys
from ..blend import Blend
from ..methods.auto import AutoFit
from ..methods.base import Fit, Variable
from ..methods.maxent.imported import ImportedFit
from ..methods.maxent.terms import CATEGORY, HINGE, LINEAR, PRODUCT, QUADRATIC, MaxentFit
from ..methods.quantiles import round_step
from ..samples import Samples
from ..training import Trained

_STEPS = 128  # in a range, at least. Coarser steps would move Maxent's hinges enough to change the map.
_INTERCEPT_DIGITS = 2  # exact, it would tell how far the ends were moved


class _Rows:
    """The samples' values of a fit's own columns, and which of them give a record away."""

    def __init__(self, samples: Samples, names: Sequence[str]) -> None:
        self.values, self._records = samples.keeping(names).values, samples.presence
        keys = row_keys(samples.values)
        # A drawn cell is there by chance, but a supplied background may be made of the records.
        self._innocent = ~self._records if samples.drawn else ~np.isin(keys, keys[self._records])

    def reveal(self, column: Array, *ends: float) -> bool:
        holders = (column == end for end in ends)
        return any((rows & self._records).any() and not (rows & self._innocent).any() for rows in holders)


def with_round_extremes(trained: Trained, variables: Sequence[Variable], samples: Samples | None) -> Trained:
    """Without samples there was no background, so every extreme is a record's."""
    fit, domain = trained.fit, trained.domain
    if isinstance(fit, ImportedFit):
        return trained
    names = [variables[j].name for j in domain.columns]
    rows = _Rows(samples, names) if samples and set(names) <= set(samples.names) else None
    lower, upper, steps = domain.lower.copy(), domain.upper.copy(), np.zeros(len(names))
    for j in np.flatnonzero(np.isfinite(lower)):
        if rows is None or rows.reveal(rows.values[:, j], lower[j], upper[j]):
            lower[j], upper[j], steps[j] = _widened(lower[j], upper[j])
    widened = replace(domain, lower=lower, upper=upper)

    def rounded(fit: Fit) -> Fit:
        if isinstance(fit, Blend):
            members = (replace(m, trained=with_round_extremes(m.trained, m.variables, samples)) for m in fit.members)
            return replace(fit, members=tuple(members))
        if isinstance(fit, AutoFit):
            return replace(fit, parts=tuple(replace(part, fit=rounded(part.fit)) for part in fit.parts))
        return _round_terms(fit, trained, steps, rows) if isinstance(fit, MaxentFit) and rows else fit

    return replace(trained, fit=rounded(fit), domain=widened)


def _widened(lower: float, upper: float) -> tuple[float, float, float]:
    step = float(round_step((upper - lower) / _STEPS))
    return np.floor(lower / step) * step, np.ceil(upper / step) * step, step


def _round_terms(fit: MaxentFit, trained: Trained, steps: Array, rows: _Rows) -> MaxentFit:
    """Knots are even steps between the ends, so any two of them give the ends away too."""
    terms, domain = fit.terms, trained.domain
    lower, upper, coefficient = terms.lower.copy(), terms.upper.copy(), fit.coefficient.copy()
    for k, (kind, j) in enumerate(zip(terms.kind, terms.first, strict=True)):
        if kind in (QUADRATIC, PRODUCT):
            column = rows.values[:, j] * rows.values[:, terms.second[k]]
            if rows.reveal(column, lower[k], upper[k]) or (kind == QUADRATIC and steps[j]):
                lower[k], upper[k], _ = _widened(lower[k], upper[k])
        elif kind != CATEGORY and steps[j]:
            low, high, step = _widened(domain.lower[j], domain.upper[j])
            ends = {domain.lower[j]: low, domain.upper[j]: high}
            lower[k], upper[k] = (ends.get(knot, np.rint(knot / step) * step) for knot in (lower[k], upper[k]))
        if LINEAR <= kind < HINGE:  # these keep their slope, and hinges their height
            coefficient[k] *= (upper[k] - lower[k]) / (terms.upper[k] - terms.lower[k])
    moved = replace(fit, terms=replace(terms, lower=lower, upper=upper), coefficient=coefficient)
    values = rows.values.clip(domain.lower, domain.upper)
    shift = float(np.median(fit.log_ratio(values) - moved.log_ratio(values)))
    return replace(moved, intercept=fit.intercept + round(shift, _INTERCEPT_DIGITS))
