"""Matrix products and solves for the inner loops: use these in place of `@` and `np.linalg` where time matters.

They are NumPy's own functions, unless NumPy was built without BLAS, as in QGIS for Windows. Its products are then up to
fifty times slower, so the work goes to the BLAS that SciPy brings.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from .arrays import Array

_BUILD = getattr(np.__config__, "CONFIG", None)  # from NumPy 1.25
NUMPY_HAS_BLAS = _BUILD is None or bool(_BUILD.get("Build Dependencies", {}).get("blas", {}).get("found"))

_LEAST_PRODUCTS = 10_000  # fewer multiplications take less time than a call to SciPy


def scipy_matmul(a: Array, b: Array) -> Array:
    """Return the product `a @ b`. Products of vectors, stacks of matrices and whole numbers are left to NumPy."""
    from scipy.linalg.blas import get_blas_funcs

    dtype = np.promote_types(a.dtype, b.dtype)
    suits = dtype.char in "fd" and (a.ndim, b.ndim) in ((1, 2), (2, 1), (2, 2)) and a.shape[-1] == len(b)
    if not suits or a.size * b.size < _LEAST_PRODUCTS * max(len(b), 1):
        return a @ b
    gemv, gemm = get_blas_funcs(("gemv", "gemm"), dtype=dtype)
    if a.ndim == 1 or b.ndim == 1:
        (matrix, turned), vector = (_by_columns(b.T), a) if a.ndim == 1 else (_by_columns(a), b)
        return gemv(1, matrix, vector, trans=turned)
    # BLAS writes by columns, so it is asked for bᵀ·aᵀ, which by rows is a·b.
    (first, first_turned), (second, second_turned) = _by_columns(b.T), _by_columns(a.T)
    return gemm(1, first, second, trans_a=first_turned, trans_b=second_turned).T


def _by_columns(matrix: Array) -> tuple[Array, bool]:
    """Return a matrix or its transpose, whichever is stored by columns and so needs no copy, and whether it was
    transposed.
    """
    return (matrix, False) if matrix.strides[0] <= matrix.strides[1] else (matrix.T, True)


def scipy_solve(a: Array, b: Array) -> Array:
    """Solve a·x = b, as `np.linalg.solve` does. `scipy.linalg.solve` would also estimate the condition, and warn."""
    from scipy.linalg import lapack

    *_, solution, failed = lapack.dgesv(a, b)
    if failed:
        raise np.linalg.LinAlgError("Singular matrix")
    return solution.astype(np.result_type(a, b, np.float32), copy=False)


def scipy_eigh(a: Array) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors of a symmetric matrix, by the routine and precision of
    `np.linalg.eigh`.
    """
    from scipy import linalg

    dtype = np.result_type(a, np.float32)
    values, vectors = linalg.eigh(a.astype(float), driver="evd", check_finite=False)
    return values.astype(dtype), vectors.astype(dtype)


matmul: Callable[[Array, Array], Array] = np.matmul if NUMPY_HAS_BLAS else scipy_matmul
solve: Callable[[Array, Array], Array] = np.linalg.solve if NUMPY_HAS_BLAS else scipy_solve
eigh = cast(Callable[[Array], tuple[Array, Array]], np.linalg.eigh if NUMPY_HAS_BLAS else scipy_eigh)
