"""Sums of Gaussian kernels, in logs: the inner loop of kernel densities and of uLSIF."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array
from ...core.linalg import matmul
from ...core.storing import stored

TILE = 1 << 17  # kernel values held at once: they stay in the cache
CHUNK = 128  # kernels in a tile
MANY = 4096  # kernels, from which float64 is not worth twice the time
FLOOR = -80.0  # below this exp gives subnormal float32 numbers, which are slow
IMPOSSIBLE = -1e4  # stands for log 0 inside matrix products


@stored("kernel-sum")
@dataclass(frozen=True)
class KernelSum:
    """Σ weight · Π normal kernels · Π class kernels, over groups of kernels that each share their bandwidths.

    Columns are the q continuous predictors, then one for each categorical predictor.
    """

    centres: Array  # (n, q + categorical)
    weights: Array  # (groups, n)
    bandwidths: Array  # (groups, q)
    class_kernels: tuple[Array, ...] = ()  # each (levels, 2): the kernel at that level on a mismatch and on a match
    _origin: Array = field(init=False, repr=False)
    _chunks: list[tuple[int, Array]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Write each log kernel as a linear function of (z, 1, class indicators), less the ½|z|² of its group."""
        q = self.bandwidths.shape[1]
        origin = np.median(self.centres[:, :q], axis=0)
        classes = []
        for codes, kernel in zip(self.centres[:, q:].T, self.class_kernels, strict=True):
            logs = np.log(kernel, out=np.full(kernel.shape, IMPOSSIBLE), where=kernel > 0)
            classes.append(np.where(codes[:, None] == np.arange(len(kernel)), logs[:, 1], logs[:, 0]))
        chunks = []
        for group, (weights, widths) in enumerate(zip(self.weights, self.bandwidths, strict=True)):
            used = np.flatnonzero(weights)
            scaled = (self.centres[used, :q] - origin) / widths
            heights = np.log(weights[used]) - np.log(widths * math.sqrt(2 * math.pi)).sum()
            terms = [scaled / widths, heights - np.square(scaled).sum(axis=1) / 2, *(part[used] for part in classes)]
            chunks += [(group, part) for part in np.array_split(np.column_stack(terms), math.ceil(len(used) / CHUNK))]
        object.__setattr__(self, "_origin", origin)
        object.__setattr__(self, "_chunks", chunks)

    def log_density(self, values: Array) -> Array:
        """Large sums, and float32 values, are worked in float32: the log's error is then under 1e-3 + 1e-5·|log|."""
        single = values.dtype == np.float32 or np.count_nonzero(self.weights) > MANY
        q = len(self._origin)
        offsets = values[:, :q].T - self._origin[:, None]
        indicators = [
            codes == np.arange(len(kernel))[:, None]
            for codes, kernel in zip(values[:, q:].T, self.class_kernels, strict=True)
        ]
        features = np.vstack([offsets, np.ones(len(values)), *indicators])
        halves = matmul(self.bandwidths**-2.0, np.square(offsets)) / 2
        logs = self._log_sums(features.astype(np.float32) if single else features, halves)
        if single:
            # Near a kernel that is far from the origin, the result is a small difference of large terms.
            rough = halves.max(axis=0) > 600 + 6 * np.abs(logs)
            if rough.any():
                logs[rough] = self._log_sums(features[:, rough], halves[:, rough])
        return logs

    def _log_sums(self, features: Array, halves: Array) -> Array:
        groups = [group for group, _ in self._chunks]
        chunks = [terms.astype(features.dtype) for _, terms in self._chunks]
        longest = max(map(len, chunks))
        width = TILE // longest
        ones = np.ones(longest, features.dtype)
        logs = np.empty(features.shape[1])
        for start in range(0, len(logs), width):
            rows = np.ascontiguousarray(features[:, start : start + width])
            tops, sums = np.empty((2, len(chunks), rows.shape[1]), features.dtype)
            for terms, top, total in zip(chunks, tops, sums, strict=True):
                tile = matmul(terms, rows)
                tile -= tile.max(axis=0, out=top)
                np.exp(tile.clip(FLOOR, 0, out=tile), out=tile)
                total[:] = matmul(ones[: len(terms)], tile)
            peaks = tops - halves[groups, start : start + width]
            peak = peaks.max(axis=0)
            logs[start : start + width] = peak + np.log((sums * np.exp((peaks - peak).clip(FLOOR, 0))).sum(axis=0))
        return logs
