"""Maxent as a penalised point process (Phillips et al. 2017), with offsets (Merow et al. 2016)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ..base import Method, SweepResult, TrainingData
from ..settings import Setting, Settings
from .imported import ImportedFit  # noqa: F401 (so that model files can hold one)
from .terms import MaxentFit

CLASSES = "lqpht"


def automatic_classes(presences: int) -> str:
    return "l" if presences < 10 else "lq" if presences < 15 else "lqh" if presences < 80 else "lqph"


def _tidy_classes(text: str) -> str:
    if text == "auto":
        return text
    if not text or set(text) - set(CLASSES):
        raise SdmError(f"FEATURES is '{text}', but must be 'auto' or letters from '{CLASSES}', such as 'lqh'.")
    return "".join(letter for letter in CLASSES if letter in text)


def _classes(training: TrainingData, settings: Settings, feedback: Feedback) -> str:
    if settings["FEATURES"] != "auto":
        return settings["FEATURES"]
    classes = feedback.chosen["FEATURES"] = automatic_classes(len(training.presences))
    feedback.note(f"Automatic feature classes for {len(training.presences):,} records: {classes}.")
    return classes


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> MaxentFit:
    from .features import Features
    from .solver import solve

    features = Features(training, _classes(training, settings, feedback))
    penalty = settings["REGULARIZATION"] * features.penalty
    guess = None
    # Without a penalty the optimum may not be unique, and the result would depend on the start.
    if training.warm_start and isinstance(training.warm_start.fit, MaxentFit) and penalty.any():
        guess = features.coefficients_of(training.warm_start.fit, training.warm_start.variables)
    return features.fitted(solve(features, training.weights, penalty, feedback, guess))


def _sweep(
    training: TrainingData, candidates: Sequence[Settings], values: Array, feedback: Feedback
) -> Iterator[SweepResult]:
    from .path import sweep_path

    paths: dict[str, dict[int, float]] = {}
    for position, settings in enumerate(candidates):
        paths.setdefault(_classes(training, settings, feedback), {})[position] = settings["REGULARIZATION"]
    for classes, multipliers in paths.items():
        yield from sweep_path(training, classes, multipliers, values, feedback)


def _contribution(training: TrainingData, settings: Settings, feedback: Feedback) -> Array:
    from .path import credited_gain

    return credited_gain(training, _classes(training, settings, feedback), settings["REGULARIZATION"], feedback)


MAXENT = Method(
    id="maxent",
    label="Maxent",
    help="Finds the most even distribution that matches the conditions at the records. With a bias raster, a prior or "
    "an expert map it finds the one closest to those instead (Minxent).",
    citation="Phillips et al. (2017) Ecography 40: 887–893; Merow et al. (2016) Global Ecology and Biogeography 25: "
    "1022–1036",
    transform="cloglog",
    fit=_fit,
    sweep=_sweep,
    swept=("REGULARIZATION",),
    contribution=_contribution,
    settings=(
        Setting(
            "FEATURES",
            "Feature classes",
            "The shapes that responses may take: any of l (linear), q (quadratic), p (product), h (hinge) and "
            "t (threshold). 'auto' allows more as the records grow in number.",
            str,
            "auto",
            tidy=_tidy_classes,
            grid=("l", "lq", "lqp", "lqh", "lqph"),
        ),
        Setting(
            "REGULARIZATION",
            "Regularisation multiplier",
            "Larger values give smoother, more general models.",
            float,
            1.0,
            minimum=0,
            maximum=1e6,
            grid=(0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0),
        ),
    ),
    tags=("maxnet", "minxent", "maximum entropy", "point process"),
)
