"""The best step under a quadratic model of the loss, where no coefficient may change its sign."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.linalg import matmul

NO_OPTIMUM = "Maxent found no optimum for these records; raise REGULARIZATION or keep ADD_OCCURRENCES on."
_SMALL = 80  # features: for a single fit with no more than this, bounding them all is quicker


def newton_step(curvature: Array, sign: Array, size: Array, net_gradient: Array, ridge: float) -> Array:
    """Return the new sizes |β|, (fits, features).

    With signs fixed that is non-negative least squares on a Cholesky factor.

    Most coefficients are far from zero and need no bound. Ordered first, they drop out of the problem and follow by
    back-substitution, for all fits at once. One that then turns out to cross zero gets its bound after all.
    """
    scale = np.sqrt(np.maximum(curvature.diagonal(), 1e-12))
    correlation = curvature / scale / scale[:, None]
    beta, slope = (sign * size * scale).T, (sign * net_gradient / scale).T
    bounded = (np.min(size, axis=0) == 0) | (len(size) == 1 and size.size <= _SMALL)
    while True:
        order, free = np.argsort(bounded, kind="stable"), np.count_nonzero(~bounded)
        factor = _cholesky(correlation[order][:, order], ridge)
        goal = matmul(factor, beta[order]) + lapack.dtrtrs(factor, slope[order], trans=1)[0]
        signs, best = sign[:, order], np.empty(size.shape)
        if free < len(order):
            # The last row is zeros: SciPy 1.15's nnls can miss the optimum once it has used as many columns as rows.
            last = np.zeros((1, len(order) - free))
            corners = np.ascontiguousarray(np.vstack([factor[free:, free:], last])) * signs[:, None, free:]
            goals = np.vstack([goal[free:], np.zeros(len(size))]).T
            try:
                for fit, (corner, own) in enumerate(zip(corners, goals, strict=True)):
                    best[fit, free:] = nnls(corner, own, maxiter=50 * len(own))[0]
            except RuntimeError:  # out of iterations
                raise SdmError(NO_OPTIMUM) from None
        if free:
            rest = goal[:free] - matmul(factor[:free, free:], (best[:, free:] * signs[:, free:]).T)
            best[:, :free] = lapack.dtrtrs(factor[:free, :free], rest)[0].T * signs[:, :free]
        crossed = (best[:, :free] < 0).any(axis=0)
        if not crossed.any():
            return best[:, np.argsort(order)] / scale
        bounded[order[:free][crossed]] = True


def _cholesky(correlation: Array, ridge: float) -> Array:
    while ridge < 1:  # rounding can leave exactly dependent features with a slightly negative variance
        factor, failed = lapack.dpotrf(correlation + ridge * np.eye(len(correlation)))
        if not failed:
            return factor
        ridge *= 10
    raise SdmError(NO_OPTIMUM)
