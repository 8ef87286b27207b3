"""Models side by side on the same folds: as they are, with fewer records, or with irrelevant predictors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ..combine.agreement import same_rows
from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Samples, Variable
from ..core.threads import threaded
from ..model.file import load_model
from ..model.metrics import METRICS
from ..model.model import Model
from ..model.training import train
from ..model.validation import FoldFit, Scores, validate
from .importance import spread_over

MOST_MODELS = 100
NOISE_COUNTS = (0, 1, 2, 4, 8, 16, 32)  # as in Drake and Richards (2017)
SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500, 1000, 2000, 5000, 10_000)

# From a model's samples, a level of the experiment and a fold: the samples to fit, and the rows of them.
Treatment = Callable[[Samples, int, int], tuple[Samples, Array]]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Several models' held-out scores at each level of an experiment."""

    experiment: str
    models: Mapping[str, Model]  # by label
    levels: tuple[int, ...]  # training records, or noise variables; just 0 for the plain folds
    folds: tuple[int, ...]
    scores: Array  # (models, levels, folds, metrics), held out; NaN where a fit failed or a metric is undefined
    validation: Array  # (models, levels, metrics), over the folds as in a model's own validation
    failed: Array  # (models, levels, folds) bool

    def summary(self, metric: str) -> tuple[Array, Array]:
        """Return the validation score, and the sd over the folds that have a score, each (models, levels)."""
        at = list(METRICS).index(metric)
        return self.validation[..., at], mean_and_sd(self.scores[..., at])[1]

    def behind_best(self) -> tuple[Array, Array]:
        """Return each model's AUC less the best model's, paired by fold: the mean and its standard error."""
        aucs = self.scores[:, 0, :, 0]
        differences = aucs - aucs[np.nan_to_num(mean_and_sd(aucs)[0]).argmax()]
        mean, sd = mean_and_sd(differences)
        return mean, sd / np.sqrt(np.maximum(np.isfinite(differences).sum(axis=1), 1))


def mean_and_sd(values: Array) -> tuple[Array, Array]:
    """Return the mean and the standard deviation along the last axis, without the NaNs."""
    known = np.ma.masked_invalid(values)
    return known.mean(axis=-1).filled(np.nan), known.std(axis=-1, ddof=1).filled(np.nan)


def load_labelled(paths: Sequence[str]) -> dict[str, Model]:
    """Load models, labelled by file name; or by position and method if names repeat, as in the modeler."""
    if len(paths) > MOST_MODELS:
        raise SdmError(f"At most {MOST_MODELS} MODELS can be compared, but there are {len(paths):,}.")
    models, names = list(map(load_model, paths)), [Path(path).stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"{number}. {model.method.label}" for number, model in enumerate(models, 1)]
    return dict(zip(names, models, strict=True))


def compare(models: Mapping[str, Model], experiment: str, seed: int, feedback: Feedback) -> Comparison:
    """Refit and score each model's method and settings, all on the same folds, subsets of records and noise."""
    reference, samples = _common_samples(models, feedback)
    for label, model in models.items():
        if model.optimistic:  # held-apart records are no help, as only the folds are scored here
            feedback.warn(f"The scores of '{label}' are optimistic: it was tuned or selected on these records.")
    folds = tuple(reference.folds if experiment == "folds" else spread_over(reference.folds))
    if len(folds) < len(reference.folds):
        feedback.note(f"The experiment uses {len(folds)} of the {len(reference.folds)} folds.")
    levels, treatment = _design(experiment, reference, folds, np.random.default_rng([seed, 3]))

    def trial(task: tuple[str, int, int]) -> FoldFit | None:
        label, level, fold = task
        model, (treated, rows) = models[label], treatment(samples[label], level, fold)
        try:
            estimator = train(treated, rows, model.method, model.settings, model.seed, feedback.quiet())
        except SdmError as error:
            causes.setdefault(label, {})[level, fold] = str(error)
            return None
        return FoldFit(fold, estimator, estimator.score_samples(treated))

    causes: dict[str, dict[tuple[int, int], str]] = {}
    tasks = [(label, level, fold) for label in models for level in levels for fold in folds]
    results, shape = threaded(trial, tasks, feedback), (len(models), len(levels), len(folds))
    scores, validation = np.empty((*shape, len(METRICS))), np.empty((*shape[:2], len(METRICS)))
    failed = np.empty(shape, bool)
    for at in np.ndindex(shape[:2]):
        overall, each = validate(reference, list(filter(None, islice(results, len(folds)))), feedback.quiet())
        scores[at], validation[at] = [astuple(each.get(fold, Scores())) for fold in folds], astuple(overall)
        failed[at] = [fold not in each for fold in folds]
    for label in filter(causes.__contains__, models):
        feedback.note(f"{len(causes[label])} fits of '{label}' failed. The first: {min(causes[label].items())[1]}")
    return Comparison(experiment, models, levels, folds, scores, validation, failed)


def _design(
    experiment: str, reference: Samples, folds: Sequence[int], rng: np.random.Generator
) -> tuple[tuple[int, ...], Treatment]:
    if experiment == "learning-curve":
        queues = {fold: rng.permutation(np.flatnonzero(reference.without(fold) & reference.presence)) for fold in folds}
        most = min(map(len, queues.values()))

        def fewer_records(samples: Samples, size: int, fold: int) -> tuple[Samples, Array]:
            rows = samples.without(fold)
            rows[queues[fold][size:]] = False
            return samples, rows

        return (*(size for size in SIZES if size < most), most), fewer_records
    levels = NOISE_COUNTS if experiment == "noise-variables" else (0,)
    noise = rng.standard_normal((len(reference.presence), levels[-1]))

    def with_noise(samples: Samples, count: int, fold: int) -> tuple[Samples, Array]:
        variables = (*samples.variables, *(Variable(f"noise {i + 1}") for i in range(count)))
        values = np.c_[samples.values, noise[:, :count]]
        return replace(samples, variables=variables, values=values), samples.without(fold)

    return levels, with_noise


def _common_samples(models: Mapping[str, Model], feedback: Feedback) -> tuple[Samples, dict[str, Samples]]:
    """Return the samples that score every model, and each model's own samples with those rows and folds."""
    own = {label: model.require_samples(f"comparing '{label}'") for label, model in models.items()}
    first = next((label for label, samples in own.items() if samples.folds), None)
    if first is None:
        raise SdmError("None of the MODELS has folds to compare them on; fit one with a VALIDATION other than 'none'.")
    reference, common = own[first], {}
    for label, samples in own.items():
        if same_rows(reference, samples):
            if not np.array_equal(samples.fold, reference.fold):
                feedback.note(f"'{label}' was refitted on the folds of '{first}'.")
            common[label] = replace(samples, fold=reference.fold)
        elif _can_refit_on(samples, reference):
            feedback.note(f"'{label}' was refitted on the background and folds of '{first}'.")
            common[label] = replace(reference.keeping(samples.names), bias=None, prior=None, spatial=samples.spatial)
        else:
            raise SdmError(
                f"'{label}' and '{first}' were fitted to different rows, so their scores cannot be compared; fit them "
                "with the same occurrences, background and SEED, on predictors that cover the same cells."
            )
        if not samples.usable.all() and reference.usable[reference.presence][~samples.usable[samples.presence]].any():
            feedback.warn(
                f"The folds of '{first}' include records that '{label}' holds apart, so choosing it here spends its "
                "test; fit all the models with the same TEST_FRACTION, VALIDATION and SEED."
            )
    biased = next((label for label, samples in common.items() if samples.bias is not None), None)
    if biased is not None:
        feedback.note(f"In every model's scores the background is weighted by the sampling bias of '{biased}'.")
        reference = replace(reference, bias=common[biased].bias)
    return reference, common


def _records(samples: Samples) -> Samples:
    rows = samples.presence
    xy = None if samples.xy is None else samples.xy[rows]
    return Samples(
        samples.variables, samples.values[rows], rows[rows], samples.fold[rows], xy, absences=samples.absences
    )


def _can_refit_on(samples: Samples, to: Samples) -> bool:
    """Tell whether `to` has the same records and all the predictors of `samples`, which has no offsets to lose."""
    plain = samples.bias is None and samples.prior is None
    return plain and set(samples.names) <= set(to.names) and same_rows(_records(samples), _records(to))
