"""Large kernel sums made quicker to evaluate: split by class, and reduced to fewer kernels (Girolami & He 2003)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.linalg import matmul
from ...core.storing import stored
from ..columns import kernel_matrix
from .kernels import IMPOSSIBLE, KernelSum

KEPT = 1500  # kernels of a reduced sum
MOST_RMS_ERROR, MOST_ERROR = 0.02, 0.15  # of its log density, or else the whole sum stays
_MANY_CLASSES = 32  # from which their indicators cost more than the rest of a kernel
_STEPS = 40


@stored("kernel-sum-by-class")
@dataclass(frozen=True)
class KernelSumByClass:
    """A kernel sum with one categorical predictor taken out: mismatch · all kernels + (match − mismatch) · its own."""

    column: int
    class_kernel: Array  # (levels, 2), as in `KernelSum`
    pooled: KernelSum
    by_class: tuple[KernelSum | None, ...]

    def log_density(self, values: Array) -> Array:
        codes, others = values[:, self.column], np.delete(values, self.column, axis=1)
        logs = self.pooled.log_density(others)
        for code, ((mismatch, match), own) in enumerate(zip(self.class_kernel, self.by_class, strict=True)):
            rows = np.flatnonzero(codes == code)
            logs[rows] += math.log(mismatch) if mismatch else IMPOSSIBLE
            if own is not None and len(rows) and match > mismatch:
                logs[rows] = np.logaddexp(logs[rows], math.log(match - mismatch) + own.log_density(others[rows]))
        return logs


def quickened(whole: KernelSum, rng: np.random.Generator | None) -> KernelSum | KernelSumByClass:
    """Put a kernel sum in its quickest form. With `rng` it may be reduced, and is then no longer exact."""
    if not whole.class_kernels or not whole.bandwidths.size:
        return reduced(whole, rng)
    widest = int(np.argmax([len(kernel) for kernel in whole.class_kernels]))
    column, kernel = whole.bandwidths.shape[1] + widest, whole.class_kernels[widest]
    centres = np.delete(whole.centres, column, axis=1)
    classes = whole.class_kernels[:widest] + whole.class_kernels[widest + 1 :]

    def part(rows: Array) -> KernelSum:
        groups = whole.weights[:, rows].any(axis=1)
        return reduced(KernelSum(centres[rows], whole.weights[groups][:, rows], whole.bandwidths[groups], classes), rng)

    used = whole.weights.sum(axis=0) > 0
    pooled = part(used)
    if len(pooled.centres) == used.sum() and len(kernel) < _MANY_CLASSES:
        return whole
    members = (used & (whole.centres[:, column] == code) for code in range(len(kernel)))
    return KernelSumByClass(column, kernel, pooled, tuple(part(rows) if rows.any() else None for rows in members))


def reduced(whole: KernelSum, rng: np.random.Generator | None) -> KernelSum:
    """Return KEPT of the kernels, weighted to give nearly the same density; or all, if they overlap too little for
    that.

    Kernels are drawn by their share of the density at their own centre, so isolated ones stay. The weights are fitted
    at the centres that came next in the draw, which are the hardest to replace, and are checked at others of those.
    """
    used = np.flatnonzero(whole.weights[0])
    if rng is None or len(used) <= 3 * KEPT or len(whole.weights) > 1 or whole.class_kernels:
        return whole
    centres, weights, widths = whole.centres[used], whole.weights[0, used], whole.bandwidths
    log_volume = np.log(widths * math.sqrt(2 * math.pi)).sum()

    def heights(kernels: KernelSum, rows: Array | slice) -> Array:
        """Return the density in units of a kernel's peak."""
        return np.exp(kernels.log_density(centres[rows].astype(np.float32)) + log_volume)

    some = rng.choice(len(used), KEPT // 2, p=weights / weights.sum())
    pilot = KernelSum(centres[some], np.full((1, len(some)), weights.sum() / len(some)), widths)
    shares = weights / (weights + heights(pilot, slice(None)))
    priorities = shares / (1 - rng.random(len(used)))
    order = np.argsort(-priorities)[: 3 * KEPT]
    kept, held_out = order[:KEPT], order[KEPT::4]
    fitted = np.setdiff1d(order, held_out)
    scaled = ((centres - centres.mean(axis=0)) / widths).astype(np.float32)
    overlaps = kernel_matrix(scaled[fitted], scaled[kept], 0.5) / heights(whole, fitted).astype(np.float32)[:, None]
    start = weights[kept] * np.maximum(1, priorities[order[KEPT]] / shares[kept])
    fewer = KernelSum(centres[kept], _fitted_weights(overlaps, start, weights[kept])[None], widths)
    errors = np.abs(np.log(heights(fewer, held_out) + 1e-300) - np.log(heights(whole, held_out)))
    return fewer if np.sqrt(np.mean(errors**2)) <= MOST_RMS_ERROR and errors.max() <= MOST_ERROR else whole


def _fitted_weights(overlaps: Array, start: Array, least: Array) -> Array:
    """Return weights that bring overlaps · weights close to 1, by Richardson–Lucy steps with momentum."""
    weights = ahead = start
    totals = overlaps.sum(axis=0)
    for step in range(_STEPS):
        factors = matmul(1 / matmul(overlaps, ahead.astype(np.float32)), overlaps) / totals
        weights, before = np.clip(ahead * factors, least, 1), weights
        ahead = weights * np.clip(weights / before, 0.5, 2) ** (step / (step + 3))
    return weights
