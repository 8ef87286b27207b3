"""Formulas for which no other program is at hand, against their published definitions written out the slow way."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.methods.ulsif import ULSIF, LeastSquares
from qgis_sdm.model.folds import blocks
from qgis_sdm.model.intervals import Doubt
from qgis_sdm.model.thresholds import range_threshold
from qgis_sdm.offsets.expert import Decay, area_sums, far_level
from support import training


def kernels(rows, centres, sigma):
    return np.exp(-cdist(rows, centres, "sqeuclidean") / (2 * sigma**2))


def kernel_weights(at_records, at_background, ridge):
    """Kanamori et al. (2009)."""
    gram = at_background.T @ at_background / len(at_background)
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), at_records.mean(axis=0)).clip(0)


def test_ulsif_is_a_ridge_regression_on_kernels_and_scores_as_refitting_would():
    random = np.random.default_rng(0)
    records, background = random.normal(0.5, 0.6, (25, 2)), random.normal(size=(150, 2))
    background = (background - background.mean(axis=0)) / background.std(axis=0, ddof=1)
    inside, around = (kernels(rows, records, 0.7) for rows in (records, background))
    fitted = ULSIF.fit(training(records, background), ULSIF.resolve({"SIGMA": 0.7, "LAMBDA": 0.1}), Feedback())
    assert np.exp(fitted.log_ratio(background)) == pytest.approx(around @ kernel_weights(inside, around, 0.1))

    refits = [kernel_weights(np.delete(inside, k, 0), np.delete(around, k, 0), 0.1) for k in range(25)]
    errors = [(around[k] @ refit) ** 2 / 2 - inside[k] @ refit for k, refit in enumerate(refits)]
    problem = LeastSquares.of(records, background, records, np.ones(150), 0.7)
    assert problem.leave_one_out(0.1, np.arange(25)) == pytest.approx(np.mean(errors))


def test_an_expert_map_fades_by_a_generalised_logistic_curve_and_holds_its_share():
    """Merow et al. (2017)."""
    km = np.arange(-200.5, 600)
    area = np.linspace(1, 3, len(km))
    near = Decay(rate=0.05, skew=0.3, shift=10).closeness(km)
    assert near == pytest.approx(1 - (1 + np.exp(-0.05 * (km - 10))) ** (-1 / 0.3), abs=1e-12)
    far = far_level(area_sums(near, km < 0, area), 0.6, "range")
    assert np.average(km < 0, weights=area * (far + (1 - far) * near)) == pytest.approx(0.6)


def test_four_blocks_halve_the_records_by_latitude_and_then_each_half_by_longitude():
    """Muscarella et al. (2014)."""
    xy, presence = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) < 40
    north = xy[:, 1] > np.median(xy[presence, 1])
    lines = [np.median(xy[presence & half, 0]) for half in (north, ~north)]
    np.testing.assert_array_equal(blocks(xy, presence, 4), 1 + 2 * north + (xy[:, 0] > np.where(north, *lines)))


def test_the_jackknife_of_a_mean_gives_students_interval():
    values = np.random.default_rng(0).normal(size=5)
    refits = (values.sum() - values) / 4
    doubt = Doubt.of(SimpleNamespace(methods={}), values.mean(), np.empty(0), refits)
    assert (-doubt.below, doubt.above) == pytest.approx(stats.t.interval(0.9, 4, scale=stats.sem(values)), rel=2e-3)


def test_the_range_rule_cuts_where_sensitivity_squared_over_area_is_greatest():
    """Lee & Liu (2003). A core holds 85% of the records on a tenth of the land, and a fringe the rest on a fifth."""
    land = np.linspace(0, 1, 20_000)
    records = np.r_[np.linspace(0.9, 1, 850), np.linspace(0.7, 0.9, 150)]
    assert range_threshold(records, land) == pytest.approx(0.9, abs=0.003)


def test_the_range_rule_keeps_over_three_quarters_of_the_records_however_dense_the_core():
    land = np.linspace(0, 1, 20_000)
    records = np.r_[np.linspace(0.99, 1, 500), np.linspace(0.5, 0.99, 500)]
    assert np.mean(records >= range_threshold(records, land)) == pytest.approx(0.78, abs=0.01)
