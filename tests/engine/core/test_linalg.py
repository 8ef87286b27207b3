"""The products and solves that stand in for NumPy's where it has no BLAS."""

from itertools import product

import numpy as np
import pytest

from qgis_sdm.core.linalg import scipy_eigh, scipy_matmul, scipy_solve


def layouts(array):
    """The same values by rows, by columns, as part of a larger array, with gaps, and backwards in memory."""
    padded = np.pad(array, 3, constant_values=np.nan)[(slice(3, -3),) * array.ndim]
    return array, np.asfortranarray(array), padded, array.repeat(2, axis=-1)[..., ::2], array[::-1].copy()[::-1]


def whole_numbers(shape, dtype, seed):
    """Their products are exact, in any order of summing."""
    return np.random.default_rng(seed).integers(-9, 9, shape).astype(dtype)


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f8", "f8"), ("f4", "f8")])
@pytest.mark.parametrize(
    "shapes",
    [
        ((30, 40), (40, 50)),
        ((40, 40), (40, 40)),
        ((300,), (300, 50)),
        ((50, 300), (300,)),
        ((1, 300), (300, 50)),
        ((50, 300), (300, 1)),
        ((200, 1), (1, 90)),
        ((1, 1), (1, 20_000)),
        ((1, 20_000), (20_000, 1)),
        ((200, 0), (0, 90)),
        ((2, 30, 40), (40, 50)),
    ],
)
def test_products_equal_numpys_in_every_layout(shapes, dtypes):
    a, b = map(whole_numbers, shapes, dtypes, (0, 1))
    expected = a @ b
    for left, right in product(layouts(a), layouts(b)):
        found = scipy_matmul(left, right)
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_a_matrix_times_itself():
    for a in layouts(whole_numbers((40, 40), "f8", 0)) + layouts(whole_numbers((30, 70), "f4", 0)):
        assert np.array_equal(scipy_matmul(a, a.T), a @ a.T) and np.array_equal(scipy_matmul(a.T, a), a.T @ a)
        assert np.array_equal(scipy_matmul(a[:20], a.T), a[:20] @ a.T)
    a = whole_numbers((40, 40), "f8", 0)
    with pytest.raises(ValueError, match="mismatch"):
        scipy_matmul(a, a[1:])


def test_solves_and_eigenvalues():
    a, b = whole_numbers((20, 20), "f8", 0), whole_numbers(20, "f8", 1)
    assert a @ scipy_solve(a, b) == pytest.approx(b)
    values, vectors = scipy_eigh(a + a.T)
    assert (np.diff(values) > 0).all() and vectors * values @ vectors.T == pytest.approx(a + a.T, abs=1e-9)
    with pytest.raises(np.linalg.LinAlgError):
        scipy_solve(np.zeros((20, 20)), b)
