"""Gaussian and kernel densities, and their ratios, against R's corpcor and np and against known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import UNSEEN, Variable
from qgis_sdm.methods.densities import ESTIMATORS, PLUG_AND_PLAY, kde
from qgis_sdm.methods.densities.gaussian import shrunk_moments
from qgis_sdm.methods.densities.kernels import KernelSum
from qgis_sdm.methods.ulsif import GRID, ULSIF, LeastSquares
from support import CONTINUOUS, climate_sites, reference, shared, training


def fit(method, data, feedback=None, **settings):
    return method.fit(data, method.resolve(settings), feedback or Feedback())


@pytest.fixture(scope="module")
def sloth():
    table = reference("swd_bradypus.csv")
    values, present = table[CONTINUOUS].to_numpy(float), table.pa.to_numpy() == 1
    scaled = (values - values[~present].mean(axis=0)) / values[~present].std(axis=0, ddof=1)
    return table, values, scaled, present


def test_shrinkage_matches_corpcor(sloth):
    _, values, scaled, present = sloth
    cases = {
        "presence_raw": values[present],
        "presence_scaled": scaled[present],
        "background_scaled": scaled[~present],
        "six_rows_scaled": scaled[[0, 19, 39, 59, 79, 99]],
    }
    for name, rows in cases.items():
        np.testing.assert_allclose(shrunk_moments(rows)[1], reference("corpcor.json")[name]["cov"], rtol=1e-10)


@pytest.mark.parametrize("side", ["f1", "f"])
@pytest.mark.parametrize("case", ["cont", "mixed", "fixed"])
def test_kernel_density_matches_np(sloth, case, side):
    table, values, _, present = sloth
    q, kernels = 8, ()
    if case != "cont":
        levels, codes = np.unique(table.biome, return_inverse=True)
        values, q = np.column_stack([table.bio1, table.bio12, codes]).astype(float), 2
        # With 1 record added to each of 13 classes, 47 records give λ = 12/60.
        kernels = (kde.class_kernel(np.ones(len(levels), bool), float(case == "fixed"), 47),)
    own = values[present == (side == "f1")]
    rows = kde.WeightedRows(own, np.ones(len(own)), q)
    bandwidths = np.array([10.0, 300.0]) if case == "fixed" else rows.bandwidths(np.nan)
    theirs = reference("np_bandwidths.csv").query(f"case == '{case}_{side}'").bandwidth[:q]
    np.testing.assert_allclose(bandwidths, theirs, rtol=1e-9)
    density, expected = kde.plain_density(rows, bandwidths, kernels), reference("np_density.csv")[f"{case}_{side}"]
    for precision, tolerance in ((np.float64, 1e-9), (np.float32, 1e-3)):
        ours = np.exp(density.log_density(values[:400].astype(precision)))
        np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=1e-290)


def test_the_fitted_ratio_is_that_of_np(sloth):
    _, values, _, present = sloth
    expected = reference("np_density.csv")
    separate = fit(PLUG_AND_PLAY, training(values[present], values[~present]), KERNELS="separate")
    ratio = np.exp(separate.log_ratio(values[:400]))
    np.testing.assert_allclose(ratio, expected.cont_f1 / expected.cont_f, rtol=1e-9, atol=1e-260)


@pytest.mark.parametrize("bagging", ["none", "both"])
def test_few_records_on_many_predictors_do_not_collapse_the_rate(bagging):
    """The ten best of 4,000 cells truly hold about 2% of the rate."""
    land = pd.read_csv(shared("data/nceas/SWItrain_bg.csv")).iloc[:4000, 6:].drop(columns="calc").to_numpy(float)
    scaled, tops = stats.zscore(land[:, [0, 5]]), []
    for seed in range(20, 24):
        rng = np.random.default_rng(seed)
        distance = np.square(scaled - rng.choice(scaled)).sum(axis=1)
        truth = 0.5 ** (distance / np.quantile(distance, 0.15))
        records = rng.choice(land, 20, p=truth / truth.sum())
        rate = np.exp(fit(PLUG_AND_PLAY, training(records, land), BAGGING=bagging).log_ratio(land))
        tops.append(np.sort(rate)[-10:].sum() / rate.sum())
    assert np.mean(tops) < 0.12


def direct_log_density(points, centres, weights, widths):
    logs = stats.norm.logpdf(points[:, None], centres, widths).sum(axis=2)
    return special.logsumexp(logs, b=weights, axis=1)


def test_float32_keeps_its_error_bound_under_heavy_tails():
    rng = np.random.default_rng(0)
    centres = rng.standard_t(1, size=(500, 4))
    points = np.vstack([centres[:300] + rng.normal(0, 0.3, (300, 4)), rng.normal(0, 50, (300, 4))]).astype(np.float32)
    weights, widths = np.full(500, 1 / 500), np.array([0.1, 0.3, 0.2, 0.5])
    expected = direct_log_density(points.astype(float), centres, weights, widths)
    ours = KernelSum(centres, weights[None], widths[None]).log_density(points)
    assert expected.min() < -1000
    np.testing.assert_allclose(ours, expected, atol=1e-3, rtol=1e-5)


def test_bagging_is_the_mean_of_densities_of_bootstrap_samples():
    rng = np.random.default_rng(1)
    rows, points = kde.WeightedRows(rng.normal(size=(40, 3)), np.ones(40), 3), rng.normal(size=(50, 3)) * 2
    shares, bandwidths = kde.bootstrap(rows, 20, np.ones(3), rng, Feedback())
    densities = []
    for share in shares:
        sample = np.repeat(rows.values, np.rint(share * 40).astype(int), axis=0)
        spreads = [sample.std(axis=0, ddof=1), stats.iqr(sample, axis=0, scale="normal")]
        spreads.append(1.4826 * stats.median_abs_deviation(sample))
        widths = 1.059224 * np.min(spreads, axis=0) * 40 ** (-1 / 7)
        densities.append(np.exp(direct_log_density(points, sample, 1 / 40, widths)))
    bagged = kde.bagged_density(rows, shares, bandwidths, (), 12_000)
    np.testing.assert_allclose(np.exp(bagged.log_density(points)), np.mean(densities, axis=0), rtol=1e-9)


@pytest.mark.parametrize(("present", "budget"), [(1, 12_000), (0, 3_000)])
def test_pooling_bags_errs_less_than_another_seed_does(present, budget):
    table = climate_sites(400, 5000)
    own = table[table.pa == present][CONTINUOUS].to_numpy(float)
    rows, points = kde.WeightedRows(own[100:], np.ones(len(own) - 100), 8), own[:100]

    def log_density(seed, kernels):
        bags = kde.bootstrap(rows, 100, np.ones(8), np.random.default_rng(seed), Feedback())
        return kde.bagged_density(rows, *bags, (), kernels).log_density(points)

    exact = log_density(0, 10**9)
    error, noise = np.abs(log_density(0, budget) - exact), np.abs(log_density(1, 10**9) - exact)
    assert 0 < np.median(error) < min(0.02, np.median(noise))


@pytest.mark.parametrize("denominator", ESTIMATORS)
@pytest.mark.parametrize("numerator", ESTIMATORS)
def test_every_pair_of_estimators_recovers_a_known_ratio(numerator, denominator):
    rng = np.random.default_rng(2)
    niche, landscape = stats.norm([11, 900], [1.2, 300]), stats.norm([10, 1000], [2, 400])
    data = training(niche.rvs((1500, 2), rng), landscape.rvs((3000, 2), rng))
    points = niche.rvs((200, 2), rng)
    error = fit(PLUG_AND_PLAY, data, NUMERATOR=numerator, DENOMINATOR=denominator).log_ratio(points)
    error -= (niche.logpdf(points) - landscape.logpdf(points)).sum(axis=1)
    assert np.median(np.abs(error)) < 0.2


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        *((PLUG_AND_PLAY, {"DENOMINATOR": kind}) for kind in ESTIMATORS),
        (PLUG_AND_PLAY, {"BAGGING": "both"}),
        (ULSIF, {}),
    ],
)
def test_weights_take_sampling_effort_out(method, settings):
    """The niche peaks at 0. Effort of exp(z) moves the records to 0.5, and the uncorrected peak to 1."""
    rng = np.random.default_rng(3)
    records, background = rng.normal(0.5, 0.5**0.5, (1500, 1)), rng.normal(size=(4000, 1))
    line = np.linspace(-1, 1.5, 26)

    def peak(weights):
        logs = fit(method, training(records, background, weights=weights), **settings).log_ratio(line[:, None])
        curve = np.polyfit(line, logs, 2)
        return -curve[1] / (2 * curve[0])

    assert abs(peak(np.exp(background[:, 0]))) < 0.25 < 0.7 < peak(None)


def test_classes_without_records_are_not_favoured_and_unseen_ones_have_no_effect():
    rng = np.random.default_rng(4)
    variables = [Variable("t"), Variable("soil", ("liked", "avoided", "rare", "in another fold"))]
    records = np.column_stack([rng.normal(size=60), np.zeros(60)])
    background = np.column_stack([rng.normal(size=3000), np.repeat([0, 1, 2], [1500, 1495, 5])])
    sites = np.array([[0, code] for code in (0, 1, 2, 3, UNSEEN)], float)
    liked, avoided, rare, absent, unseen = fit(PLUG_AND_PLAY, training(records, background, variables)).log_ratio(sites)
    without = fit(PLUG_AND_PLAY, training(records[:, :1], background[:, :1])).log_ratio(sites[:1, :1])[0]
    assert absent == pytest.approx(without) == unseen
    assert avoided < rare < without < liked


def test_classes_alone_give_the_ratio_of_their_shares():
    data = training([[0]] * 30 + [[1]] * 10, [[0]] * 100 + [[1]] * 300, [Variable("soil", ("a", "b"))])
    logs = fit(PLUG_AND_PLAY, data, CLASS_SMOOTHING=0).log_ratio(np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(np.exp(logs), [3, 1 / 3])
    assert np.isfinite(fit(PLUG_AND_PLAY, data, BAGGING="both").log_ratio(data.background)).all()
    with pytest.raises(SdmError, match=r"only classes \(soil\).*Maxent"):
        fit(PLUG_AND_PLAY, data, NUMERATOR="gaussian")


def test_a_large_background_is_thinned_without_changing_the_ratio(monkeypatch):
    rng = np.random.default_rng(5)
    background = rng.normal(size=(20_000, 1))
    data = training(rng.normal(size=(200, 1)), background, weights=np.exp(background[:, 0]))
    line = np.linspace(-0.5, 2, 20)[:, None]
    whole = fit(PLUG_AND_PLAY, data).log_ratio(line)
    monkeypatch.setattr(kde, "MAX_CENTRES", 4500)
    thinned = fit(PLUG_AND_PLAY, data)
    assert len(thinned.denominator.centres) == 4500
    np.testing.assert_allclose(thinned.log_ratio(line), whole, atol=0.15)


def test_without_a_denominator_the_background_plays_no_part():
    values, present = climate_sites()[CONTINUOUS].to_numpy(), slice(116)
    fits = [
        fit(PLUG_AND_PLAY, training(values[present], background), NUMERATOR="regularized", DENOMINATOR="none")
        for background in (values, values[::3] * 2)
    ]
    assert not fits[0].uses_background
    np.testing.assert_array_equal(fits[0].log_ratio(values), fits[1].log_ratio(values))


def test_bagging_needs_kernels():
    values, present = climate_sites()[CONTINUOUS].to_numpy(), slice(116)
    with pytest.raises(SdmError, match="DENOMINATOR is gaussian"):
        fit(PLUG_AND_PLAY, training(values[present], values), DENOMINATOR="gaussian", BAGGING="both")


def test_ulsif_matches_densratio(sloth):
    _, values, scaled, present = sloth
    expected = reference("ulsif.json")
    records = scaled[np.sort(np.unique(scaled[present], axis=0, return_index=True)[1])]
    rows = records, scaled[~present], records

    def score(sigma, ridge):
        return LeastSquares.of(*rows, np.ones(1000), sigma).leave_one_out(ridge, np.arange(len(records)))

    for case in expected["loocv"]:
        assert score(case["sigma"], case["lambda"]) == pytest.approx(case["score"], rel=1e-8)
    best = min((score(sigma, ridge), sigma, ridge) for sigma in GRID for ridge in GRID)
    assert best[1:] == pytest.approx((expected["sigma"], expected["lambda"]))

    feedback, data = Feedback(), training(values[present], values[~present])
    ratio = np.exp(fit(ULSIF, data, feedback, SIGMA=best[1], LAMBDA=best[2]).log_ratio(values[:300]))
    np.testing.assert_allclose(ratio, expected["ratio_rows_1_300"], rtol=1e-8)
    assert "22 records repeat" in feedback.notes[0]


def test_ulsif_warns_of_a_choice_on_the_edge():
    """Records that are a sample of the landscape call for the flattest ratio."""
    background, feedback = np.random.default_rng(6).normal(size=(300, 2)), Feedback()
    fit(ULSIF, training(background, background), feedback)
    assert "SIGMA = 10 is on the edge" in feedback.warnings[0]


def test_ulsif_does_not_shrink_to_the_localities_of_clustered_records():
    rng = np.random.default_rng(7)
    background = rng.normal(size=(3000, 3))
    records = rng.normal(0.5, 0.5, (25, 3)).repeat(6, axis=0) + rng.normal(0, 0.02, (150, 3))
    truth = np.exp(stats.norm.logpdf(background, 0.5, 0.5).sum(axis=1) - stats.norm.logpdf(background).sum(axis=1))
    ratio = np.exp(fit(ULSIF, training(records, background)).log_ratio(background))
    assert np.minimum(ratio / ratio.sum(), truth / truth.sum()).sum() > 0.6


def test_the_one_value_of_a_predictor_at_all_records_scores_above_its_neighbours():
    """Days of frost: none in most of the landscape, a few in some of it, and many in the mountains."""
    rng = np.random.default_rng(8)
    background = np.column_stack([rng.normal(size=5000), np.maximum(rng.normal(-0.4, 1, 5000), 0) ** 3])
    records = np.column_stack([rng.normal(size=100), np.zeros(100)])
    logs = fit(PLUG_AND_PLAY, training(records, background)).log_ratio(np.array([[0, 0], [0, 0.1], [0, 0.3]]))
    assert logs[0] > logs[1:].max()
