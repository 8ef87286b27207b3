"""A network with one hidden layer of logistic units and weight decay (Ripley 1996), fitted by L-BFGS."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.linalg import matmul
from ...core.storing import stored
from ..base import Fit, Method, SweepResult, TrainingData
from ..settings import Setting, Settings, runs_of
from .cases import CANCELS_PRIORS, Cases, cases_of, softplus
from .inputs import Inputs, tiles

TOLERANCE = 1e-7  # of the relative fall in the loss over one iteration


@stored("network")
@dataclass(frozen=True)
class NetworkFit(Fit):
    """A fitted network, in terms of tanh, which is quicker than the logistic: logistic(a) = (1 + tanh(a / 2)) / 2."""

    inputs: Inputs
    hidden: Array  # (units, inputs)
    output: Array  # (units,)
    intercept: float

    def log_ratio(self, values: Array) -> Array:
        log_odds = np.empty(len(values))
        for rows in tiles(len(values), len(self.output)):
            active = _activations(self.hidden, self.inputs.dense(values[rows]), self.inputs.classes(values[rows]))
            log_odds[rows] = matmul(self.output, active)
        return log_odds + self.intercept


def _activations(hidden: Array, dense: Array, classes: list[Array]) -> Array:
    """Return the (units, n) hidden activations. Classes are looked up, so their number does not add to the cost."""
    first = len(dense) - 1
    active = matmul(np.c_[hidden[:, :first], hidden[:, -1]], dense)
    for positions in classes:
        active += np.c_[hidden[:, first:-1], np.zeros(len(hidden))].take(positions, axis=1)
    return np.tanh(active, out=active)


def _in_tanh_terms(weights: Array, units: int) -> tuple[Array, Array, float]:
    """Split a logistic network's flat weights into the hidden layer, output layer and intercept for tanh."""
    output = weights[-units - 1 : -1] / 2
    return weights[: -units - 1].reshape(units, -1) / 2, output, float(weights[-1] + output.sum())


def _objective(
    cases: Cases, inputs: Inputs, units: int, decay: float, feedback: Feedback
) -> Callable[[Array], tuple[float, Array]]:
    """Return the weighted log loss plus decay × the squared weights (but for the intercept), and its gradient."""
    batches = [
        (inputs.dense(values), inputs.classes(values), 1 - 2 * cases.present[rows], cases.weights[rows])
        for rows in tiles(len(cases.values), units)
        for values in [cases.values[rows]]
    ]
    first, class_count = len(inputs.continuous), len(inputs.class_codes)

    def objective(weights: Array) -> tuple[float, Array]:
        hidden, output, intercept = _in_tanh_terms(weights, units)
        loss, gradient = decay * (weights[:-1] @ weights[:-1]), 2 * decay * weights
        gradient[-1] = 0
        at_dense, at_classes = np.zeros((units, first + 1)), np.zeros((units, class_count))
        for x, classes, sign, case_weights in batches:
            feedback.check()
            active = _activations(hidden, x, classes)
            wrong = sign * (matmul(output, active) + intercept)  # the log odds of the other class
            losses = softplus(wrong)
            loss += case_weights @ losses
            slope = np.exp(wrong - losses) * case_weights * sign
            total = slope.sum()
            gradient[-1] += total
            gradient[-units - 1 : -1] += (matmul(active, slope) + total) / 2
            active *= active
            np.subtract(1, active, out=active)
            active *= slope
            at_dense += matmul(active, x.T)
            for positions in classes:
                at_classes += [np.bincount(positions, unit, class_count) for unit in active]
        gradient[: -units - 1] += (output[:, None] / 2 * np.c_[at_dense[:, :-1], at_classes, at_dense[:, -1]]).ravel()
        return float(loss), gradient

    return objective


def _train(training: TrainingData, settings: Settings, stops: set[int], feedback: Feedback) -> dict[int, NetworkFit]:
    """Return the network as it stands after each of these numbers of iterations."""
    from scipy.optimize import minimize

    cases = cases_of(training)
    inputs = Inputs.of(training.variables, cases.values, cases.weights)
    units, reach = settings["SIZE"], settings["INITIAL_RANGE"]
    size = units * (inputs.count + 1) + 1
    start = np.random.default_rng(training.seed).uniform(-reach, reach, size)
    passed: list[Array | None] = [None]

    def record(weights: Array) -> None:
        passed.append(weights.copy() if len(passed) in stops else None)
        feedback.progress((len(passed) - 1) / max(stops))

    objective = _objective(cases, inputs, units, settings["DECAY"], feedback)
    options = {"maxiter": max(stops), "maxfun": 50 * max(stops), "ftol": TOLERANCE}
    last = minimize(objective, start, jac=True, method="L-BFGS-B", callback=record, options=options).x
    reached = {stop: weights for stop, weights in enumerate(passed) if weights is not None}
    return {stop: NetworkFit(inputs, *_in_tanh_terms(reached.get(stop, last), units)) for stop in stops}


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> NetworkFit:
    return _train(training, settings, {settings["ITERATIONS"]}, feedback)[settings["ITERATIONS"]]


def _sweep(
    training: TrainingData, candidates: Sequence[Settings], values: Array, feedback: Feedback
) -> Iterator[SweepResult]:
    for run in runs_of(candidates, "ITERATIONS"):
        stops = {settings["ITERATIONS"] for settings in run.values()}
        fits = _train(training, next(iter(run.values())), stops, feedback.quiet())
        yield from (SweepResult(position, fits[each["ITERATIONS"]].log_ratio(values)) for position, each in run.items())


NEURAL_NETWORK = Method(
    id="neuralnetwork",
    label="Neural network",
    help="Fits smooth responses and their interactions with one layer of hidden units (ANN). Predictors are "
    "standardised for you. It needs more records than the other methods, and is worth tuning." + CANCELS_PRIORS,
    citation="Ripley (1996) Pattern Recognition and Neural Networks. Cambridge University Press",
    transform="odds",
    fit=_fit,
    sweep=_sweep,
    swept=("ITERATIONS",),
    settings=(
        Setting(
            "SIZE",
            "Hidden units",
            "More units allow more intricate responses.",
            int,
            8,
            minimum=1,
            maximum=1000,
            grid=(2, 4, 8, 16),
        ),
        Setting(
            "DECAY",
            "Weight decay",
            "The penalty on large weights. Larger values give smoother, more general models.",
            float,
            0.1,
            minimum=0,
            maximum=1000,
            grid=(0.01, 0.03, 0.1, 0.3, 1.0),
        ),
        Setting(
            "ITERATIONS",
            "Iterations",
            "The most steps that the fit may take. It stops sooner once it no longer improves.",
            int,
            500,
            minimum=1,
            maximum=100_000,
            grid=(100, 500),
        ),
        Setting(
            "INITIAL_RANGE",
            "Range of the starting weights",
            "The fit starts from random weights between minus and plus this value.",
            float,
            0.7,
            minimum=1e-6,
            maximum=100,
        ),
    ),
    tags=("ann", "nnet", "mlp", "perceptron", "machine learning"),
)
