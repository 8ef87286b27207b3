import numpy as np
import pytest

from qgis_sdm.model.lookup import Lookup


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [2, 50, 20_000])
def test_lookup_is_numpys_interpolation(size):
    rng = np.random.default_rng(size)
    knots = np.unique(np.r_[rng.standard_cauchy(size) ** 3, rng.normal(2, 1e-9, size // 3), [-1e30] * (size > 2)])
    shares = np.sort(rng.random(len(knots)))
    x = np.r_[
        knots, (knots[1:] + knots[:-1]) / 2, np.nextafter(knots, np.inf), rng.normal(size=999), -np.inf, np.inf, np.nan
    ]
    for values in (x, x.astype(np.float32), x[:0]):
        np.testing.assert_allclose(Lookup(knots, shares)(values), np.interp(values, knots, shares, 0, 1), atol=1e-12)
