"""Mahalanobis niches against R's MASS, and the two voting methods against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import spatial, stats
from sklearn.svm import OneClassSVM

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Variable
from qgis_sdm.methods.chisquare import log_tail
from qgis_sdm.methods.columns import moments
from qgis_sdm.methods.densities import PLUG_AND_PLAY
from qgis_sdm.methods.densities.robust import reweighted
from qgis_sdm.methods.lobag import LOBAG, automatic_gamma
from qgis_sdm.methods.mahalanobis import MAHALANOBIS
from qgis_sdm.methods.rangebagging import RANGE_BAGGING
from qgis_sdm.methods.ulsif import ULSIF
from support import CONTINUOUS, reference, training


def fit(method, records, feedback=None, variables=None, **settings):
    return method.fit(training(records, records, variables), method.resolve(settings), feedback or Feedback())


def mass_input(name):
    table = reference("robust_input_4d.csv" if name == "4d" else "robust_input_2d.csv")
    values = table.drop(columns=["id", "planted"]).to_numpy()
    return values[np.r_[:27, 90:93]] if name == "small" else values


ROBUST = [f"{name}/{kind}/{k}" for name in ("small", "2d") for kind in ("mcd", "mve") for k in (0.55, 0.75, 0.95)]


@pytest.mark.parametrize("key", ["small/sample", "2d/sample", "4d/sample", "4d/mcd/0.75", *ROBUST])
def test_estimates_match_mass(key):
    name, kind, *share = key.split("/")
    records, expected = mass_input(name), reference("robust_mass.json")[key]
    fitted = fit(MAHALANOBIS, records, COVARIANCE=kind, SUBSET=share[0] if share else None)
    from_random_starts = key.startswith("2d/mve")
    np.testing.assert_allclose(
        np.exp(fitted.log_ratio(records)), expected["p_niche"], atol=0.1 if from_random_starts else 1e-9
    )
    if from_random_starts:
        centre, covariance = moments(records[reweighted(records, np.array(expected["best"]) - 1)])
    else:
        sd = fitted.standardiser.sd
        centre = fitted.standardiser.mean + fitted.niche.mean * sd
        covariance = fitted.niche.covariance * np.outer(sd, sd)
    np.testing.assert_allclose(centre, expected["center"], rtol=1e-9)
    np.testing.assert_allclose(covariance, expected["cov"], rtol=1e-9)


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 7, 8, 19, 60])
def test_the_chi_square_tail_matches_scipy(degrees):
    squares = np.append(0, np.geomspace(1e-6, 1300, 300))
    np.testing.assert_allclose(log_tail(squares, degrees), stats.chi2.logsf(squares, degrees), atol=1e-9)
    assert (np.diff(log_tail(np.geomspace(1000, 1e30, 50), degrees)) < 0).all()


@pytest.mark.parametrize("kind", ["mcd", "mve"])
@pytest.mark.parametrize("size", [100, 3000])
def test_robust_estimates_ignore_a_cluster_of_errors_and_a_wild_value(kind, size):
    records = np.random.default_rng(0).normal(size=(size, 3))
    records[: size // 5] += 6
    records[0] = -9999
    feedback = Feedback()
    fitted = fit(MAHALANOBIS, records, feedback, COVARIANCE=kind)
    assert np.abs(fitted.standardiser.mean).max() < 0.35
    assert not feedback.warnings
    assert "k = 0.75" in feedback.notes[0]


@pytest.mark.parametrize("kind", ["sample", "mcd", "mve"])
def test_bio7_is_dropped_by_name(kind):
    table, feedback = reference("swd_bradypus.csv").query("pa == 1"), Feedback()
    variables = [Variable(name) for name in CONTINUOUS]
    fit(MAHALANOBIS, table[CONTINUOUS], feedback, variables, COVARIANCE=kind)
    assert "Dropped bio7: it is almost a linear combination of bio5, bio6" in feedback.warnings[0]
    assert any("22 records repeat" in note for note in feedback.notes) == (kind != "sample")


@pytest.mark.parametrize("kind", ["mcd", "mve"])
def test_a_dependence_that_only_errors_break_is_found(kind):
    rng, feedback = np.random.default_rng(1), Feedback()
    records = rng.normal(size=(100, 3))
    records[10:, 2] = records[10:, 0] - records[10:, 1]
    assert len(fit(MAHALANOBIS, records, feedback, COVARIANCE=kind).niche.mean) == 2
    assert "Dropped v2" in feedback.warnings[0]


def test_repeats_of_a_rounded_predictor_keep_its_spread():
    records = np.random.default_rng(2).normal(0, 5, (1000, 1)).round()
    assert fit(MAHALANOBIS, records, COVARIANCE="mcd").standardiser.sd[0] == pytest.approx(4.7, abs=0.4)


def test_too_few_records_are_refused_with_a_method_that_works():
    rng = np.random.default_rng(3)
    records = np.repeat(rng.normal(size=(6, 8)), 3, axis=0)
    for kind in ("sample", "mcd"):
        with pytest.raises(SdmError, match=r"there are 6\..*regularized"):
            fit(MAHALANOBIS, records, COVARIANCE=kind)
    data = training(records, rng.normal(size=(500, 8)))
    for kind in ("regularized", "kde"):
        fitted = PLUG_AND_PLAY.fit(data, PLUG_AND_PLAY.resolve({"NUMERATOR": kind}), Feedback())
        assert np.isfinite(fitted.log_ratio(data.background)).all()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_one_whole_hull_is_scipys_with_the_boundary_inside(dimensions):
    rng = np.random.default_rng(4)
    records = rng.normal(2000, [30, 1, 500][:dimensions], (80, dimensions))
    sites = records + rng.normal(size=(20, *records.shape)) * records.std(axis=0)
    sites = sites.reshape(-1, dimensions)
    fitted = fit(RANGE_BAGGING, records, VOTES=1, RECORD_SHARE=1, DIMENSIONS=dimensions)
    assert np.mean((fitted.log_ratio(sites) == 0) == (spatial.Delaunay(records).find_simplex(sites) >= 0)) > 0.998
    assert (fitted.log_ratio(records.astype(np.float32)) == 0).all()


def test_range_bagging_samples_without_replacement():
    """Only a draw that holds the largest record takes it in, which half of them do."""
    records = np.arange(20.0)[:, None]
    shares = np.exp(fit(RANGE_BAGGING, records, VOTES=2000).log_ratio(np.array([[19.0], [9.5], [19.1]])))
    np.testing.assert_allclose(shares, [0.5, 1, 0], atol=0.03)


def test_flat_hulls_become_boxes():
    records, feedback = np.arange(10.0)[:, None] * [1, 2], Feedback()
    shares = np.exp(fit(RANGE_BAGGING, records, feedback).log_ratio(np.array([[4.5, 9], [30, 9]])))
    assert shares[0] > 0.9 > shares[1] == 0
    assert "bounding boxes" in feedback.warnings[0]


def test_lobag_votes_as_scikit_learn_does_on_the_same_bootstrap_samples():
    rng = np.random.default_rng(5)
    records = rng.normal([20, 1500, 0], [2, 400, 1], (120, 3))
    sites = rng.normal([20, 1500, 0], [4, 800, 2], (2000, 3))
    votes = []
    for member in range(10):
        drawn = np.random.default_rng([0, member]).integers(120, size=120)
        sample = records[drawn]
        mean, sd = sample.mean(axis=0), sample.std(axis=0, ddof=1)
        svm = OneClassSVM(nu=0.01, gamma=automatic_gamma((sample - mean) / sd), tol=1e-6).fit((sample - mean) / sd)
        out_of_bag = svm.decision_function((np.delete(records, drawn, axis=0) - mean) / sd)
        votes.append(svm.decision_function((sites - mean) / sd) >= min(0, np.quantile(out_of_bag, 0.1, method="lower")))
    ours = np.exp(fit(LOBAG, records, VOTES=10).log_ratio(sites.astype(np.float32)))
    assert 0.1 < ours.mean() < 0.9
    assert np.abs(ours - np.mean(votes, axis=0)).mean() < 0.002


EVERY = [
    *(
        (PLUG_AND_PLAY, {"NUMERATOR": kind, "DENOMINATOR": kind})
        for kind in ("kde", "gaussian", "robust", "regularized")
    ),
    (PLUG_AND_PLAY, {"BAGGING": "both", "BAGS": 10}),
    *((MAHALANOBIS, {"COVARIANCE": kind}) for kind in ("sample", "mcd", "mve")),
    (ULSIF, {}),
    (LOBAG, {"VOTES": 10}),
    (RANGE_BAGGING, {"VOTES": 10}),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("method", "settings"), EVERY)
@pytest.mark.parametrize("seed", range(8))
def test_awkward_data_give_a_refusal_or_numbers(method, settings, seed):
    """Few records, ties, repeats, dependent columns, columns constant at the records, and absurd sites."""
    rng = np.random.default_rng(seed)
    background = rng.normal(size=(200, 5)) * [1e-4, 1, 1, 1e5, 1]
    background[:, 1] = background[:, 1].round().clip(0)
    background[:, 4] = background[:, 1] + background[:, 2]
    background = background[:, rng.permutation(5)[: rng.integers(1, 6)]]
    records = background[rng.integers([1, 2, 3, 5, 8, 12, 30, 100][seed], size=rng.integers(4, 40))]
    if seed % 3 == 0:
        records[:, 0] = records[0, 0]
    try:
        fitted = method.fit(training(records, background), method.resolve(settings), Feedback())
    except SdmError as refusal:
        assert "Plug-and-play" in str(refusal)
        return
    extremes = rng.choice([-3e38, 0, 3e38], (10, background.shape[1]))
    for precision in (np.float32, np.float64):
        sites = np.vstack([background, extremes]).astype(precision)
        sites.flags.writeable = False
        assert (fitted.log_ratio(sites) < np.inf).all()
        assert fitted.log_ratio(sites[:0]).shape == (0,)


def test_range_bagging_keeps_the_limit_of_a_predictor_with_one_value_at_the_records():
    records, feedback = np.random.default_rng(7).normal(size=(60, 3)) * [1, 1, 0], Feedback()
    shares = np.exp(fit(RANGE_BAGGING, records, feedback).log_ratio(np.array([[0.0, 0, 0], [0, 0, 5]])))
    assert shares == pytest.approx([1, 1 / 3], abs=0.1)  # one pair of predictors in three lacks the last
    assert not feedback.warnings
