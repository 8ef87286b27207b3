"""Multivariate normal densities, and the covariance estimates that need no search."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, effective_size, row_keys
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.linalg import matmul
from ...core.storing import stored
from ..columns import Unusable, moments

MAX_CONDITION = 1e4  # of the correlation matrix


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian:
    mean: Array
    whitener: Array  # the inverse of the covariance's Cholesky factor

    @classmethod
    def of(cls, mean: Array, covariance: Array) -> Gaussian:
        return cls(mean, np.linalg.inv(np.linalg.cholesky(covariance)))

    @property
    def covariance(self) -> Array:
        return np.linalg.inv(self.whitener.T @ self.whitener)

    def squared_distances(self, values: Array) -> Array:
        """Return Mahalanobis D² of (n, p) values, in their precision."""
        whitened = matmul(self.whitener.astype(values.dtype), (values - self.mean.astype(values.dtype)).T)
        return np.einsum("ij,ij->j", whitened, whitened)

    def log_density(self, values: Array) -> Array:
        peak = float(np.log(np.diag(self.whitener)).sum()) - len(self.mean) / 2 * math.log(2 * math.pi)
        return peak - self.squared_distances(values) / 2


def sample_gaussian(values: Array, rows: str, weights: Array | None = None) -> Gaussian:
    """Return the plain mean and covariance. `rows` names them in messages."""
    require_rows(values, values.shape[1] + 1, rows)
    require_independent(values, rows, weights)
    return Gaussian.of(*moments(values, weights))


def require_rows(values: Array, needed: int, rows: str) -> None:
    distinct = len(np.unique(row_keys(values)))
    if distinct < needed:
        raise SdmError(
            f"A covariance of {values.shape[1]} predictors needs at least {needed} {rows} with different values, and "
            f"there are {distinct}. Use fewer predictors, Maxent, or Plug-and-play with regularized or kde densities."
        )


def advise_on_size(records: int, predictors: int, feedback: Feedback) -> None:
    if records < 5 * predictors:
        feedback.warn(
            f"{records} records are few for a covariance of {predictors} predictors: five for each are advised. "
            "Use fewer predictors, or Plug-and-play with regularized densities."
        )


def require_independent(values: Array, rows: str, weights: Array | None = None, limit: float = MAX_CONDITION) -> None:
    """Raise Unusable for a column that is constant, or that others all but determine, among these `rows`."""
    constant = np.flatnonzero(np.ptp(values, axis=0) == 0)
    if len(constant):
        raise Unusable(constant[0], f"has one value in all {rows}")
    covariance = moments(values, weights)[1]
    sd = np.sqrt(np.diag(covariance))
    sizes, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    if sizes[0] * limit <= sizes[-1]:
        # Of the columns in the dependence the last goes: derived predictors tend to follow their sources.
        loadings = np.abs(axes[:, 0]) / np.abs(axes[:, 0]).max()
        column = np.flatnonzero(loadings > 0.3)[-1]
        partners = [j for j in np.flatnonzero(loadings > 0.05).tolist() if j != column]
        raise Unusable(column, f"is almost a linear combination of {{}} in the {rows}", partners)


def shrunk_moments(values: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return correlations shrunk towards 0 (Schäfer & Strimmer 2005), variances towards their median (Opgen-Rhein &
    Strimmer 2007).

    The result depends on units, so standardise first.
    """
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    n = max(effective_size(shares), 2.0)
    mean, covariance = moments(values, shares)
    variances = np.where(np.ptp(values, axis=0) > 0, np.diag(covariance), 0)
    inverse_sd = np.divide(1, np.sqrt(variances), out=np.zeros(len(mean)), where=variances > 0)
    squares = np.square(values - mean)
    # The sampling variance of each entry of the covariance matrix
    noise = (matmul(squares.T * shares, squares) - np.square(covariance * (n - 1) / n)) * n**2 / (n - 1) ** 3
    to_correlation = np.outer(inverse_sd, inverse_sd) * (1 - np.eye(len(mean)))
    correlation = covariance * to_correlation
    # Two distinct rows give an intensity of 0 and a singular matrix, hence the floors.
    correlation *= 1 - max(_intensity(noise * to_correlation**2, correlation), 1e-6)
    excess = variances - np.median(variances)
    variances = variances - _intensity(np.diag(noise), excess) * excess
    sd = np.sqrt(np.maximum(variances, 1e-6))
    return mean, (correlation + np.eye(len(mean))) * np.outer(sd, sd)


def _intensity(noise: Array, departure: Array) -> float:
    """Return the shrinkage intensity: Σ sampling variance / Σ (estimate − target)², held to [0, 1]."""
    signal = np.square(departure).sum()
    return float(np.clip(noise.sum() / signal, 0, 1)) if signal > 0 else 1.0
