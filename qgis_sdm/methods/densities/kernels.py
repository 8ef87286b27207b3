"""Sums of Gaussian kernels, in logs: the inner loop of kernel densities and of uLSIF."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, log_sum_exp
from ...core.linalg import matmul
from ...core.storing import stored
from ..learners.cases import softplus

TILE = 1 << 17  # kernel values held at once: they stay in the cache
CHUNK = 100  # neighbouring kernels in a tile
AXES = 3  # principal axes, along which a chunk is known to be far from a row
NEGLIGIBLE = {"f": -6.0, "d": -30.0}  # for each precision: the log of the share of a sum below which a chunk is skipped
MANY = 4096  # kernels, from which float64 is not worth twice the time
FLOOR = -80.0  # below this exp gives subnormal float32 numbers, which are slow
IMPOSSIBLE = -1e4  # stands for log 0 inside matrix products


class _Chunk(NamedTuple):
    """Kernels of one group that lie close together."""

    group: int
    terms: Array  # (kernels, features): each log kernel is this times (z, 1, class indicators), less the group's ½|z|²
    log_peak: float  # their sum cannot exceed it
    low: Array  # (AXES, 1) the corners of the box that holds their centres
    high: Array

    def log_bound(self, places: Array) -> Array:
        """Return the most that the log of their sum can be at each of the (AXES, n) places."""
        outside = places.clip(self.low, self.high)
        outside -= places
        outside *= outside
        return self.log_peak - outside.sum(axis=0) / 2

    def log_sum(self, features: Array) -> Array:
        """Return the (n,) log of their sum at (n, features) rows, before ½|z|² is taken off."""
        terms, logs = self.terms.astype(features.dtype), np.empty(len(features))
        ones, width = np.ones(len(terms), features.dtype), TILE // len(terms)
        for start in range(0, len(logs), width):
            tile = matmul(terms, features[start : start + width].T)
            tile -= (top := tile.max(axis=0))
            np.exp(tile.clip(FLOOR, 0, out=tile), out=tile)
            logs[start : start + width] = top.astype(float) + np.log(matmul(ones, tile))
        return logs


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

    def log_density(self, values: Array) -> Array:
        """Return the (n,) log of the sum at (n, q + categorical) values.

        Large sums, and float32 values, are worked in float32: the log's error is then under 1e-3 + 1e-5·|log|.
        """
        single = values.dtype == np.float32 or np.count_nonzero(self.weights) > MANY
        q = len(self._origin)
        offsets = values[:, :q].T - self._origin[:, None]
        indicators = [
            codes == np.arange(len(kernel))[:, None]
            for codes, kernel in zip(values[:, q:].T, self.class_kernels, strict=True)
        ]
        features = np.vstack([offsets, np.ones(len(values)), *indicators]).T
        halves, places = matmul(self.bandwidths**-2.0, np.square(offsets)) / 2, matmul(self._axes, offsets)
        logs = self._log_sums(features.astype(np.float32 if single else float, order="C"), halves, places)
        if single:
            # Near a kernel that is far from the origin, the result is a small difference of large terms.
            rough = halves.max(axis=0) > 600 + 6 * np.abs(logs)
            if rough.any():
                logs[rough] = self._log_sums(features[rough], halves[:, rough], places[:, rough])
        return logs

    def _log_sums(self, features: Array, halves: Array, places: Array) -> Array:
        """Start each row with its most promising chunk, and add only the chunks that could still matter to it."""
        places = places.astype(features.dtype, order="C")
        bounds, logs = np.empty((len(self._chunks), len(features)), features.dtype), np.empty(len(features))
        for chunk, bound in zip(self._chunks, bounds, strict=True):
            bound[:] = chunk.log_bound(places)
        best = bounds.max(axis=0)
        for chunk, bound in zip(self._chunks, bounds, strict=True):
            if len(rows := np.flatnonzero(bound == best)):
                logs[rows] = chunk.log_sum(features.take(rows, axis=0)) - halves[chunk.group].take(rows)
                best[rows], bound[rows] = np.inf, -np.inf
        for chunk, bound in zip(self._chunks, bounds, strict=True):
            if len(rows := np.flatnonzero(bound - NEGLIGIBLE[features.dtype.char] > logs)):
                old, new = logs.take(rows), chunk.log_sum(features.take(rows, axis=0)) - halves[chunk.group].take(rows)
                logs[rows] = old + softplus(new - old)
        return logs

    @cached_property
    def _origin(self) -> Array:
        return np.median(self.centres[:, : self.bandwidths.shape[1]], axis=0)

    @cached_property
    def _axes(self) -> Array:
        """The (AXES, q) projection on the centres' longest axes. It overstates no group's distance in bandwidths."""
        widest = self.bandwidths.max(axis=0)
        scaled = (self.centres[:, : len(widest)] - self._origin) / widest
        axes = np.linalg.eigh(matmul(scaled.T, scaled))[1].T[::-1] / widest
        return np.vstack([axes, np.zeros((AXES, len(widest)))])[:AXES]

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        q, classes, chunks = len(self._origin), [], []
        for codes, kernel in zip(self.centres[:, q:].T, self.class_kernels, strict=True):
            logs = np.log(kernel, out=np.full(kernel.shape, IMPOSSIBLE), where=kernel > 0)
            classes.append(np.where(codes[:, None] == np.arange(len(kernel)), logs[:, 1], logs[:, 0]))
        offsets = self.centres[:, :q] - self._origin
        places = matmul(offsets, self._axes.T).astype(np.float32)
        for group, (weights, widths) in enumerate(zip(self.weights, self.bandwidths, strict=True)):
            for used in _neighbours(places, np.flatnonzero(weights)):
                scaled = offsets[used] / widths
                heights = np.log(weights[used]) - np.log(widths * math.sqrt(2 * math.pi)).sum()
                terms = [scaled / widths, heights - np.square(scaled).sum(axis=1) / 2, *(own[used] for own in classes)]
                low, high = places[used].min(axis=0)[:, None], places[used].max(axis=0)[:, None]
                chunks.append(_Chunk(group, np.column_stack(terms), log_sum_exp(heights), low, high))
        return chunks


def _neighbours(places: Array, rows: Array) -> Iterator[Array]:
    """Divide the rows into compact runs of at most CHUNK, by cutting across the axis of their widest spread."""
    if (count := math.ceil(len(rows) / CHUNK)) == 1:
        yield rows
        return
    order = rows[np.argsort(places[rows, places[rows].std(axis=0).argmax()], kind="stable")]
    for part in np.split(order, [len(rows) * (count // 2) // count]):
        yield from _neighbours(places, part)
