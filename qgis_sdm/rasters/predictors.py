"""The one reader for predictor rasters: named, typed and aligned to the first of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import PredictorEntry
from ..core.running import once_in_run
from ..core.sources import Predictors
from .clips import with_clips
from .dates import is_series
from .files import Band, open_bands
from .names import distinct, find, renamed
from .stack import Stack


def open_predictors(predictors: Predictors, feedback: Feedback) -> Stack:
    """Return the predictors as one stack on the first raster's grid, with distinct names and their types.

    The steps of a run share the stack, and so what it has read.
    """
    stack, said = once_in_run(predictors, lambda: _opened(predictors, feedback.quiet()))
    for note in said.notes:
        feedback.note(note)
    for warning in said.warnings:
        feedback.warn(warning)
    return stack


def _opened(predictors: Predictors, feedback: Feedback) -> tuple[Stack, Feedback]:
    """Return the stack with what was said on opening it, which every step that shares it must hear."""
    bands = named_bands(predictors)
    offered = [band.aliases for band in bands]
    names = distinct(offered)
    categorical = {find(name, offered, "CATEGORICAL") for name in predictors.categorical}
    typed = [replace(b, name=names[j], categorical=b.categorical or j in categorical) for j, b in enumerate(bands)]
    return Stack.of(typed, feedback), feedback


def named_bands(predictors: Predictors, fitted: Sequence[PredictorEntry] = ()) -> list[Band]:
    """Open the predictors' bands under their final names. For a model, `fitted` is what it was fitted to."""
    return with_clips(stored_bands(predictors, fitted))


def stored_bands(predictors: Predictors, fitted: Sequence[PredictorEntry] = ()) -> list[Band]:
    """Return the named bands, before their zeros are judged. That takes all the bands of one date."""
    if not predictors.rasters:
        raise SdmError("PREDICTORS is empty; choose at least one raster.")
    bands = [band for source in predictors.rasters for band in open_bands(source)]
    names = renamed([band.aliases for band in bands], predictors.names)
    named = [replace(band, name=aliases[0], aliases=aliases) for band, aliases in zip(bands, names, strict=True)]
    known = {(entry.name, entry.source) for entry in fitted}
    chosen = {
        new
        for old, new in zip(bands, named, strict=True)
        if new.aliases != old.aliases or (new.name, new.source) in known
    }
    return _of_chosen_dates(named, chosen)


def _of_chosen_dates(bands: list[Band], chosen: set[Band]) -> list[Band]:
    """Return the bands without those dates of a time series that the user did not name."""
    variables: dict[object, list[Band]] = {}
    for band in bands:
        if band.date:
            variables.setdefault((band.raster, band.source.rpartition(", band ")[0]), []).append(band)
    unwanted: set[Band] = set()
    for series in variables.values():
        if not is_series([band.date for band in series]):
            continue
        if chosen.isdisjoint(series):
            shown = series if len(series) <= 24 else [*series[:12], *series[-12:]]
            dates = ", ".join(f"{band.date} (band {band.number})" for band in shown)
            last = series[-1]
            name = next(alias for alias in last.aliases if alias.endswith(f"_{last.number}")).rpartition("_")[0]
            raise SdmError(
                f"The {len(series):,} bands of '{last.source.rpartition(', band ')[0]}' are dates, not different "
                f"predictors: {dates}. Choose one by naming it in NAMES, as in {last.name}={name} for {last.date}; or "
                "extract one with Rearrange bands, or average them with Cell statistics."
            )
        unwanted |= set(series) - chosen
    return [band for band in bands if band not in unwanted]
