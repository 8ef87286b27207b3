"""The few features that a Newton step may change, and their curvature."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from ...core.linalg import matmul
from .design import Design

_CACHED = 8  # columns that are made or centred together, while they are in the processor's cache


class WorkingSet:
    """Dense columns of some features, and their covariance under one distribution of the background.

    Both are kept from step to step, and grow as features join.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self._slot = np.full(len(design.terms), -1)  # each feature's row in the buffers
        self._held = np.empty(0, int)
        self._columns = self._centred = np.empty((0, design.columns.shape[1]))
        self._covariance = np.empty((0, 0))
        self._root = self._mean = np.empty(0)

    @property
    def ready(self) -> bool:
        return len(self._root) > 0

    @property
    def ridge(self) -> float:
        """A ridge that is enough to outweigh the rounding of the covariances."""
        return 10 * float(np.finfo(self._root.dtype).eps) + 1e-13

    def refresh(self, wanted: Array, shares: Array, mean: Array, precision: type[np.floating]) -> None:
        """Take covariances under this distribution from now on, and let go of the features outside the mask."""
        # The floor keeps float32 products out of the subnormal range, where they are a hundred times slower.
        self._root, self._mean = np.sqrt(np.maximum(shares, 1e-20)).astype(precision), mean.astype(precision)
        self._covariance = np.empty((0, 0))
        if self._centred.dtype != precision:
            self._centred = np.empty(self._columns.shape, precision)
        stays = wanted[self._held]
        count = np.count_nonzero(stays)
        holes, movers = np.flatnonzero(~stays[:count]), count + np.flatnonzero(stays[count:])
        self._slot[self._held[~stays]] = -1
        for hole, mover in zip(holes, movers, strict=True):
            self._columns[hole], self._held[hole] = self._columns[mover], self._held[mover]
        self._held, self._slot[self._held[holes]] = self._held[:count], holes

    def covariance(self, features: Array) -> Array:
        """Return the covariance of the features at these ascending positions, which join the set."""
        self._hold(features)
        known, count = len(self._covariance), len(self._held)
        if known < count:
            new = self._centred[known:count]
            for start in range(known, count, _CACHED):
                rows = slice(start, min(start + _CACHED, count))
                self._centred[rows] = self._columns[rows]
                self._centred[rows] -= self._mean[self._held[rows], None]
                self._centred[rows] *= self._root
            covariance = np.empty((count, count))
            covariance[:known, :known] = self._covariance
            covariance[known:] = matmul(new, self._centred[:count].T)
            covariance[:known, known:] = covariance[known:, :known].T
            self._covariance = covariance
        slots = self._slot[features]
        return self._covariance[slots][:, slots]

    def sum(self, coefficients: Array, features: Array) -> Array:
        """Return the (fits, n) Σ coefficient·feature, of the features at these ascending positions."""
        self._hold(features)
        placed = np.zeros((len(coefficients), len(self._held)))
        placed[:, self._slot[features]] = coefficients
        return matmul(placed, self._columns[: len(self._held)])

    def _hold(self, features: Array) -> None:
        new = features[self._slot[features] < 0]
        if not len(new):
            return
        start, stop = len(self._held), len(self._held) + len(new)
        if stop > len(self._columns):
            room = min(2 * stop + 128, len(self._slot))  # memory that is never written costs nothing
            self._columns = _enlarged(self._columns, start, room)
            self._centred = _enlarged(self._centred, len(self._covariance), room)
        for first in range(0, len(new), _CACHED):
            self._design.features(new[first : first + _CACHED], self._columns[start:stop][first : first + _CACHED])
        self._held, self._slot[new] = np.concatenate([self._held, new]), np.arange(start, stop)


def _enlarged(buffer: Array, used: int, rows: int) -> Array:
    larger = np.empty((rows, buffer.shape[1]), buffer.dtype)
    larger[:used] = buffer[:used]
    return larger
