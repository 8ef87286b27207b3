"""Matrix products and solves for the inner loops: use these in place of `@` and `np.linalg` where time matters.

They are NumPy's own functions, unless NumPy was built without BLAS, as in QGIS for Windows. Its products are then up to
fifty times slower, so the work goes to the BLAS that SciPy brings.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np

from .arrays import Array

_BUILD = getattr(np.__config__, "CONFIG", None)  # from NumPy 1.25
NUMPY_HAS_BLAS = _BUILD is None or bool(_BUILD.get("Build Dependencies", {}).get("blas", {}).get("found"))

_LEAST_PRODUCTS = 10_000  # fewer multiplications take less time than a call through ctypes
_REALS = {np.dtype(np.float32): ("s", ctypes.c_float), np.dtype(np.float64): ("d", ctypes.c_double)}


def scipy_matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """`np.matmul`. Products of vectors, stacks of matrices and whole numbers are left to NumPy."""
    dtype = np.promote_types(a.dtype, b.dtype)
    suits = dtype in _REALS and (a.ndim, b.ndim) in ((1, 2), (2, 1), (2, 2)) and a.shape[-1] == len(b)
    if not suits or a.size * b.size < _LEAST_PRODUCTS * max(len(b), 1):
        return np.matmul(a, b, out=out)
    shape = a.shape[:-1] + b.shape[1:]
    direct = out is not None and (out.shape, out.dtype) == (shape, dtype) and out.flags.carray
    direct = direct and not (np.may_share_memory(out, a) or np.may_share_memory(out, b))
    product = out if direct and out is not None else np.empty(shape, dtype)
    left, right = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    _multiply(left if a.ndim == 2 else left[None], right if b.ndim == 2 else right[:, None], product)
    if out is None or direct:
        return product
    out[...] = product
    return out


def _multiply(a: Array, b: Array, product: Array) -> None:
    """BLAS reads and writes by columns, so it is asked for bᵀ·aᵀ, which by rows is a·b."""
    (m, k), n = a.shape, b.shape[1]
    if m == 1 or n == 1:
        matrix, vector = (b.T, a) if m == 1 else (a, b)
        order, matrix, lead = _by_columns(matrix)
        size = matrix.shape if order == b"N" else matrix.shape[::-1]
        _call("gemv", product.dtype, order, *size, 1.0, matrix, lead, vector.ravel(), 1, 0.0, product, 1)
    elif m == n and a.strides == b.strides[::-1] and a.ctypes.data == b.ctypes.data:  # a·aᵀ takes half the work
        order, a, lead = _by_columns(a)
        _call("syrk", product.dtype, b"U", order, n, k, 1.0, a, lead, 0.0, product, n)
        np.copyto(product, product.T, where=~np.tri(n, dtype=bool))
    else:
        (first, b, b_lead), (second, a, a_lead) = _by_columns(b.T), _by_columns(a.T)
        _call("gemm", product.dtype, first, second, n, m, k, 1.0, b, b_lead, a, a_lead, 0.0, product, n)


def _by_columns(matrix: Array) -> tuple[bytes, Array, int]:
    """Whether BLAS must transpose what it reads, the matrix (copied only if it must be), and its leading dimension."""
    if matrix.flags.aligned:
        for order, axis in ((b"N", 0), (b"T", 1)):
            lead, rest = divmod(matrix.strides[1 - axis], matrix.itemsize)
            if matrix.strides[axis] == matrix.itemsize and lead >= matrix.shape[axis] and not rest:
                return order, matrix, lead
    return b"T", matrix.copy(), matrix.shape[1]


def _call(name: str, dtype: np.dtype[Any], *arguments: Any) -> None:
    """Fortran takes every argument by its address. On a little-endian processor an int64 also reads as an int32."""
    prefix, real = _REALS[dtype]
    kinds: dict[type, Any] = {int: ctypes.c_int64, float: real, bytes: ctypes.c_char}
    addresses = [
        each.ctypes.data if isinstance(each, np.ndarray) else ctypes.byref(kinds[type(each)](each))
        for each in arguments
    ]
    _routine(prefix + name, len(arguments))(*addresses)


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    """From SciPy's table for compiled code. `scipy.linalg.blas` holds the GIL, so our threads would take turns."""
    from scipy.linalg import cython_blas

    capsule, api = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer(capsule, signature))


def scipy_solve(a: Array, b: Array) -> Array:
    """`np.linalg.solve` for one matrix. `scipy.linalg.solve` would also estimate its condition, and warn."""
    from scipy.linalg import lapack

    *_, solution, failed = lapack.dgesv(a, b)
    if failed:
        raise np.linalg.LinAlgError("Singular matrix")
    return solution.astype(np.result_type(a, b, np.float32), copy=False)


def scipy_eigh(a: Array) -> tuple[Array, Array]:
    """`np.linalg.eigh` for one matrix: by the same routine, and likewise in float64."""
    from scipy import linalg

    dtype = np.result_type(a, np.float32)
    values, vectors = linalg.eigh(a.astype(float), driver="evd", check_finite=False)
    return values.astype(dtype), vectors.astype(dtype)


matmul: Callable[..., Array] = np.matmul if NUMPY_HAS_BLAS else scipy_matmul
solve: Callable[[Array, Array], Array] = np.linalg.solve if NUMPY_HAS_BLAS else scipy_solve
eigh = cast(Callable[[Array], tuple[Array, Array]], np.linalg.eigh if NUMPY_HAS_BLAS else scipy_eigh)
