"""The elliptical niche of a virtual species (Etherington 2021), from what the user types."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.samples import Variable
from ..methods.columns import continuous_columns, moments, with_usable_columns
from ..methods.densities.gaussian import Gaussian, require_independent
from ..rasters.names import find, split_list

TYPICAL_DISTANCE = 8.0  # the landscape's mean D² from a niche whose breadth is not given
BIAS_BREADTH = 0.2  # of the biased records, relative to the niche's
BIAS_DISTANCE = 0.7  # from the optimum to their centre, in Mahalanobis units


@dataclass(frozen=True)
class NicheInputs:
    """The parameters of sdm:virtualspecies that describe the niche, as they were typed."""

    optimum: str | None = None
    tolerance: str | None = None
    covariance: str | None = None
    bias_optimum: str | None = None


@dataclass(frozen=True)
class Niche:
    columns: list[int]
    shape: Gaussian
    biased: Gaussian  # where biased records come from


def persistence(squared_distances: Array) -> Array:
    """Return the chance that a population lasts, which rises steeply with its growth rate of 2.5·exp(−D²/2)."""
    return 1 / (1 + np.exp(-10 * (2.5 * np.exp(-squared_distances / 2) - 0.5)))


def read_niche(inputs: NicheInputs, variables: Sequence[Variable], landscape: Array, feedback: Feedback) -> Niche:
    """Return the niche that the user describes. What they leave out comes from `landscape`, (n, p) values of cells."""
    if inputs.tolerance and inputs.covariance:
        raise SdmError("Give TOLERANCE or COVARIANCE, not both.")
    columns = continuous_columns(variables, "An elliptical niche", feedback)
    names = [variables[j].name for j in columns]
    covariance = moments(landscape[:, columns])[1]
    used = list(range(len(names)))
    if inputs.covariance:
        covariance = _matrix(inputs.covariance, len(names))
    elif inputs.tolerance:
        if ((tolerances := _per_predictor(inputs.tolerance, names, "TOLERANCE")) <= 0).any():
            raise SdmError(f"TOLERANCE is '{inputs.tolerance}', but every standard deviation must be above 0.")
        covariance = np.diag(tolerances**2)
    else:

        def independent(chosen: list[int]) -> list[int]:
            require_independent(landscape[:, chosen], "cells")
            return [columns.index(j) for j in chosen]

        used = with_usable_columns(independent, columns, variables, feedback)
        covariance = covariance[np.ix_(used, used)] * len(used) / TYPICAL_DISTANCE
    if inputs.optimum:
        optimum = _per_predictor(inputs.optimum, names, "OPTIMUM")[used]
    else:  # a real cell, as the mean itself may be a climate that occurs nowhere
        cells = landscape[:, columns][:, used]
        optimum = cells[Gaussian.of(cells.mean(axis=0), covariance).squared_distances(cells).argmin()]
    sd = np.sqrt(np.diag(covariance))
    if inputs.bias_optimum:
        centre = _per_predictor(inputs.bias_optimum, names, "BIAS_OPTIMUM")[used]
    else:  # as seen by someone who collects where the first predictor is high
        centre = optimum + BIAS_DISTANCE * covariance[0] / sd[0]
    described = (f"{names[j]} {value:.6g} ± {spread:.4g}" for j, value, spread in zip(used, optimum, sd, strict=True))
    feedback.note(f"The niche's optimum and standard deviation: {'; '.join(described)}.")
    shape, biased = Gaussian.of(optimum, covariance), Gaussian.of(centre, covariance * BIAS_BREADTH**2)
    return Niche([columns[j] for j in used], shape, biased)


def _numbers(text: str, parameter: str) -> Array:
    problem = f"{parameter} has '{text}', but takes numbers such as 7.5, separated by commas."
    try:
        numbers = np.array(re.findall(r"[^\s,;\[\]()]+", text.replace("−", "-")), float)
    except ValueError:
        raise SdmError(problem) from None
    if not (np.abs(numbers) < 1e30).all():
        raise SdmError(problem)
    return numbers


def _per_predictor(text: str, names: list[str], parameter: str) -> Array:
    """Read a number for each predictor, given in their order, or as name=number pairs."""
    order = list(range(len(names)))
    if "=" in text:
        pairs = [item.rpartition("=") for item in split_list(text)]
        order = [find(name.strip() or value, [(each,) for each in names], parameter) for name, _, value in pairs]
        text = ",".join(value for _, _, value in pairs)
    numbers = _numbers(text, parameter)
    if len(numbers) != len(names) or sorted(order) != list(range(len(names))):
        raise SdmError(f"{parameter} needs one number for each of these {len(names)} predictors: {', '.join(names)}.")
    return numbers[np.argsort(order)]


def _matrix(text: str, size: int) -> Array:
    numbers = _numbers(text, "COVARIANCE")
    if len(numbers) != size**2:
        raise SdmError(f"COVARIANCE has {len(numbers)} numbers, but {size} predictors need {size**2}, row by row.")
    matrix = numbers.reshape(size, size)
    if (np.diag(matrix) > 0).all():
        correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-9:
            return matrix
    raise SdmError(
        "COVARIANCE is not a covariance matrix: it must be symmetric, with positive variances, and with correlations "
        "between −1 and 1 that agree with each other. TOLERANCE is simpler."
    )
