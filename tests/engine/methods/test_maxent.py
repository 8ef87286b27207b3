"""The Maxent solver against maxnet, Java Maxent, R's glm and the optimality conditions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qgis_sdm.core.arrays import log_sum_exp
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Variable
from qgis_sdm.methods.maxent import MAXENT, automatic_classes
from qgis_sdm.methods.maxent.features import Features
from qgis_sdm.methods.maxent.solver import solve
from qgis_sdm.methods.maxent.terms import CATEGORY, HINGE, LINEAR, PRODUCT, QUADRATIC, THRESHOLD
from qgis_sdm.model.training import Problem
from support import CONTINUOUS, climate_sites, nceas_species, reference, samples_of, training

# On real, correlated predictors. test_answers.py has each class of features and each multiplier.
CASES = ["bradypus/lqp_rm0.5", "bradypus/lqpht_rm1_cat", "bradypus/lq_rm1_noadd", "virtual/lq_rm1"]


def problem_of(samples):
    return Problem(samples, samples.usable, 0, Feedback())


def fitted(samples, classes, multiplier=1):
    return problem_of(samples).train(MAXENT, {"FEATURES": classes, "REGULARIZATION": multiplier}, Feedback())


def case_samples(case):
    table = reference(f"swd_{case.split('/')[0]}.csv")
    return samples_of(table, CONTINUOUS + ["biome"] * ("_cat" in case), ["biome"], add_occurrences="noadd" not in case)


def dense(features, values):
    """Every feature written out from its definition, to check the solver without its own shortcuts."""
    terms = features.terms
    x, y = values[:, terms.first], values[:, terms.second]
    ramp = np.clip((np.where(np.isin(terms.kind, [QUADRATIC, PRODUCT]), x * y, x) - terms.lower) / terms.span, 0, 1)
    return np.select([terms.kind == THRESHOLD, terms.kind == CATEGORY], [x >= terms.lower, x == terms.lower], ramp)


def violation(given_rows, features, penalty, beta):
    """The worst breach of the optimality conditions, as a share of the penalty."""
    background = dense(features, given_rows.background)
    eta = background @ beta
    shares = given_rows.weights * np.exp(eta - eta.max())
    gradient = dense(features, given_rows.presences).mean(axis=0) - shares @ background / shares.sum()
    return np.max(np.where(beta == 0, np.abs(gradient) - penalty, np.abs(gradient - penalty * np.sign(beta))) / penalty)


@pytest.mark.parametrize("case", CASES)
def test_matches_maxnet(case):
    data, column = case.split("/")
    expected, predictions = reference("maxnet_models.json")[case], reference(f"maxnet_{data}.csv")
    samples = case_samples(case)
    rows = problem_of(samples).training
    features = Features(rows, expected["classes"])
    penalty = expected["multiplier"] * features.penalty
    assert rows.appended.sum() == expected["n_added"]
    assert len(features.terms) == expected["n_features"]
    raw_units = np.where(features.terms.kind < HINGE, features.terms.span, 1)
    assert penalty @ raw_units == pytest.approx(expected["penalty_sum"], rel=1e-10)

    estimator = fitted(samples, expected["classes"], expected["multiplier"])
    cloglog = estimator.scaling.apply(estimator.score(samples.values))
    tight = -np.expm1(-predictions[f"{column}_tight_raw"] * np.exp(expected["tight"]["entropy"]))
    assert np.abs(cloglog - tight).max() < 0.01
    assert np.abs(cloglog - predictions[f"{column}_cloglog"]).max() < 0.06
    assert np.corrcoef(cloglog, predictions[f"{column}_cloglog"])[0, 1] >= 0.999
    assert estimator.scaling.entropy == pytest.approx(expected["tight"]["entropy"], abs=0.005)

    optimum = reference("ppm_objective.json")[case]
    beta = solve(features, rows.weights, penalty, Feedback())
    objective = -features.target @ beta + log_sum_exp(dense(features, rows.background) @ beta) + penalty @ np.abs(beta)
    assert objective == pytest.approx(optimum["objective"], abs=1e-6)
    assert estimator.scaling.entropy == pytest.approx(optimum["entropy"], abs=1e-3)


def test_each_penalty_matches_maxnet():
    samples = case_samples("bradypus/lqpht_rm1_cat")
    # A fit takes the predictors in the order of their names, which must here be maxnet's.
    samples = replace(samples, variables=tuple(replace(v, name=f"v{j}") for j, v in enumerate(samples.variables)))
    features = Features(problem_of(samples).training, "lqpht")
    terms = features.terms
    ours = features.penalty * np.where(terms.kind < HINGE, terms.span, 1)
    by_kind = {kind: ours[terms.kind == kind] for kind in range(6)}
    by_kind[CATEGORY] = by_kind[CATEGORY][np.argsort([int(level) for level in samples.variables[-1].levels])]
    ordered = np.concatenate([by_kind[kind] for kind in (LINEAR, QUADRATIC, HINGE, THRESHOLD, CATEGORY, PRODUCT)])
    np.testing.assert_allclose(ordered, reference("maxnet_penalties.csv")["penalty"], rtol=1e-10)


def java_rows():
    """The presences, then the rows that Java used as background."""
    table = reference("swd_bradypus.csv").merge(reference("java_bias.csv"), on="id")
    rows = np.r_[np.flatnonzero(table["pa"]), np.flatnonzero(table["in_background"])]
    return table.iloc[rows].assign(pa=np.arange(len(rows)) < table["pa"].sum()).reset_index(drop=True)


@pytest.mark.parametrize("run", ["bias", "nobias"])
def test_matches_java_with_a_bias_grid(run):
    table = java_rows()
    bias = table["bias"].to_numpy(float) if run == "bias" else None
    samples = samples_of(table, CONTINUOUS, add_occurrences=False, bias=bias)
    estimator = fitted(samples, "lq")
    score = estimator.score(samples.values)
    np.testing.assert_allclose(
        estimator.scaling.apply(score, "raw"), table["raw" if run == "bias" else "nobias_raw"], rtol=2e-3
    )
    if run == "bias":
        np.testing.assert_allclose(estimator.scaling.apply(score), table["cloglog"], atol=1e-4)
    java = {key.replace(" ", ""): value for key, value in reference("java_results.json")[run].items()}
    assert estimator.scaling.entropy == pytest.approx(java["Entropy"], abs=2e-4)
    rows = problem_of(samples).training
    features = Features(rows, "lq")
    beta = solve(features, rows.weights, features.penalty, Feedback())
    log_mean = log_sum_exp(dense(features, rows.background) @ beta, rows.weights / len(rows.weights))
    gain = features.target @ beta - log_mean - features.penalty @ np.abs(beta)
    assert gain == pytest.approx(java["Regularizedtraininggain"], abs=2e-4)


def test_close_to_javas_default_model():
    samples = case_samples("bradypus/lqph_rm1_cat")
    estimator = fitted(samples, "lqph")
    ours = estimator.scaling.apply(estimator.score(samples.values))
    assert np.corrcoef(ours, reference("java_predictions.csv")["default_cloglog"])[0, 1] >= 0.99


@pytest.mark.parametrize(("role", "column"), [("bias", "ror_nuisance"), ("prior", "ror_informative")])
def test_unpenalised_fit_matches_a_poisson_glm_with_an_offset(role, column):
    table = java_rows().merge(reference("offset_glm.csv"), on="id", how="left")
    table = table.assign(a=table["bio1"] / 100, b=table["bio7"] / 100, c=table["bio12"] / 1000)
    samples = samples_of(table, ["a", "b", "c"], add_occurrences=False, **{role: table["bias"].to_numpy(float)})
    estimator = fitted(samples, "lq", 0)
    slopes, glm = estimator.fit.coefficient / estimator.fit.terms.span, reference("offset_glm.json")
    np.testing.assert_allclose(slopes, glm["poisson"][1:], atol=1e-5, rtol=0)
    np.testing.assert_allclose(slopes, glm["iwlr"][1:], atol=1e-4, rtol=0)
    np.testing.assert_allclose(
        estimator.scaling.apply(estimator.score_samples(samples), "raw"), table[column], rtol=1e-5
    )


@pytest.mark.parametrize("target_group", [False, True])
@pytest.mark.parametrize("region", ["AWT", "NZ", "SWI"])
def test_converges_for_every_nceas_species(region, target_group):
    for number, (name, samples) in enumerate(nceas_species(region, target_group)):
        rows = problem_of(samples).training
        features = Features(rows, automatic_classes(len(rows.presences)))
        beta = solve(features, rows.weights, features.penalty, Feedback())  # raises unless it converges
        if number % 15 == 0:
            assert violation(rows, features, features.penalty, beta) < 1.01e-4, name


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    records=st.integers(2, 150),
    classes=st.sets(st.sampled_from("lqpht"), min_size=1).map("".join),
    multiplier=st.sampled_from([0.1, 1, 5]),
    origin=st.sampled_from([0, 300, 1e5]),
)
def test_awkward_problems_reach_the_optimum(seed, records, classes, multiplier, origin):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, 400))
    values = np.c_[a + origin, np.round(b), a - np.round(b), random.lognormal(0, 3, 400), random.integers(0, 4, 400)]
    chance = np.exp(random.normal(0, 2) * a - b**2)
    variables = [*map(Variable, "abcd"), Variable("class", tuple("vwxyz"))]
    presences = values[random.choice(400, records, p=chance / chance.sum())]
    rows = training(presences, values, variables, weights=random.lognormal(0, 2, 400))
    features = Features(rows, classes)
    penalty = multiplier * features.penalty
    beta = solve(features, rows.weights, penalty, Feedback())
    assert violation(rows, features, penalty, beta) < 1.1e-4
    np.testing.assert_allclose(features.fitted(beta).log_ratio(values), dense(features, values) @ beta, atol=1e-6)


def test_clamping_holds_predictions_at_the_edge_of_the_training_range():
    samples = samples_of(climate_sites(), CONTINUOUS)
    estimator = fitted(samples, "lq")
    edge, beyond = samples.values[:1].copy(), samples.values[:1].copy()
    edge[0, 0], beyond[0, 0] = samples.values[:, 0].max(), 1000
    assert estimator.score(beyond) == pytest.approx(estimator.score(edge))
    assert estimator.score(beyond, clamp=False) != pytest.approx(estimator.score(edge), abs=0.1)


def test_an_offsets_scale_does_not_matter():
    samples = samples_of(climate_sites(), CONTINUOUS)
    prior = np.random.default_rng(0).lognormal(size=len(samples.values))

    def suitability(**offsets):
        changed = replace(samples, **offsets)
        estimator = fitted(changed, "lqph")
        return estimator.scaling.apply(estimator.score_samples(changed))

    np.testing.assert_allclose(suitability(prior=prior * 1000), suitability(prior=prior), atol=1e-5)
    np.testing.assert_allclose(suitability(prior=prior * 0 + 7, bias=prior * 0 + 3), suitability(), atol=1e-5)
