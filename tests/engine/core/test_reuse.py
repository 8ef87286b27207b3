import numpy as np

from qgis_sdm.core.reuse import in_two_steps, reusing


def test_only_rows_that_differ_are_computed_again():
    values, computed = np.arange(12.0).reshape(6, 2), []

    def common(rows):
        computed.append(len(rows))
        return rows**2

    def total(key, rows):
        return in_two_steps(key, common, lambda squares: squares.sum(axis=1), rows).tolist()

    with reusing():
        for key, rows in ("a", values), ("a", values.clip(0, 9)), ("a", values), ("b", values):
            assert total(key, rows) == (rows**2).sum(axis=1).tolist()
    total("a", values)
    assert computed == [6, 1, 6, 6]
