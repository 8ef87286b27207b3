"""An ensemble must give exactly the weighted mean of what its models give, or refuse."""

from dataclasses import replace

import numpy as np
import pytest

from qgis_sdm import fit, predict_table
from qgis_sdm.combine.ensembles import ensemble
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import UNSEEN
from qgis_sdm.evaluate.importance import jackknife, permutation_importance
from qgis_sdm.methods import METHODS
from qgis_sdm.model.file import load_model, save_model
from qgis_sdm.model.folds import Partition, partition
from qgis_sdm.model.model import Priors, fit_model
from qgis_sdm.model.training import train
from qgis_sdm.model.validation import EvaluationSet, Scores
from qgis_sdm.model.verdict import ModelScores
from support import climate_sites, correlation, island, read_raster, samples_of

QUICK = {"maxent": {"FEATURES": "lq"}, "randomforest": {"TREES": 20}, "mahalanobis": {}}


@pytest.fixture(scope="module")
def table():
    return climate_sites()


def fitted(table, method, names, seed=0, categorical=("biome",), priors=None, **fields):
    samples, made = partition(samples_of(table, names, categorical, **fields), Partition("random", 3), seed, Feedback())
    priors = priors or Priors(("",) if "prior" in fields else (), at_samples=fields.get("prior"))
    return fit_model(samples, METHODS[method], QUICK[method], seed, Feedback(), partition=made, priors=priors)


@pytest.fixture(scope="module")
def models(table):
    return [
        fitted(table, "maxent", ["bio1", "bio12", "biome"]),
        fitted(table, "randomforest", ["biome", "bio7", "bio1"]),
        fitted(table, "mahalanobis", ["bio12", "bio5"]),
    ]


def suitability(model, table, prior=None, clamp=True, estimator=None):
    columns = []
    for variable in model.variables:
        codes = {level: code for code, level in enumerate(variable.levels or ())}
        column = table[variable.name]
        columns.append([codes.get(str(value), UNSEEN) for value in column] if codes else column)
    estimator = estimator or model.estimator
    scaling = (prior is None and estimator.scaling_without_prior) or estimator.scaling
    return scaling.apply(estimator.score(np.column_stack(columns).astype(float), prior, clamp))


@pytest.mark.parametrize("clamp", [True, False])
def test_is_the_mean_of_its_models_far_outside_their_range_too(models, table, clamp, tmp_path):
    save_model(ensemble(models, "equal", Feedback()), tmp_path / "all.sdm")
    combined = load_model(tmp_path / "all.sdm")
    future = table.assign(bio1=table.bio1 + 60, bio5=table.bio5 + 150, biome=table.biome.replace(1, 99))
    for rows in table, future, future[:1]:
        expected = np.mean([suitability(model, rows, clamp=clamp) for model in models], axis=0)
        assert suitability(combined, rows, clamp=clamp) == pytest.approx(expected, abs=1e-12)


def test_gives_the_members_variance_for_the_uncertainty(models, table):
    combined = ensemble(models, "equal", Feedback())
    variance = combined.estimator.disagreement(combined.samples.values, None, True)
    assert variance == pytest.approx(np.var([suitability(model, table) for model in models], axis=0, ddof=1))
    assert models[0].estimator.disagreement(models[0].samples.values, None, True) == 0


def test_is_validated_on_its_models_own_fold_fits(models, table):
    combined = ensemble(models, "validation", Feedback())
    weights = [model.assessment.validation.auc - 0.5 for model in models]
    for k, fold in enumerate(combined.samples.folds):
        held = [suitability(model, table, estimator=model.fold_fits(Feedback())[k].estimator) for model in models]
        expected = EvaluationSet.held_out(combined.samples, fold).metric(
            "auc", np.average(held, axis=0, weights=weights)
        )
        assert combined.assessment.folds[k].auc == pytest.approx(expected, abs=1e-9)
    assert combined.optimistic
    assert not ensemble(models, "equal", Feedback()).optimistic


def test_refits_and_ranks_predictors_like_any_model(models):
    combined = ensemble(models[::2], "equal", Feedback())
    samples = combined.samples
    again = train(samples, samples.usable, combined.method, {}, 0, Feedback())
    assert again.score(samples.values) == pytest.approx(combined.estimator.score(samples.values))
    assert permutation_importance(samples, combined.estimator, 0, Feedback()).mean.sum() == pytest.approx(100)
    assert all(each.validation > 0.5 for each in jackknife(samples, combined.method, {}, 0, "auc", Feedback()).alone)


def test_an_ensemble_of_ensembles(models, table):
    nested = ensemble([ensemble(models[:2], "equal", Feedback()), models[2]], "equal", Feedback())
    expected = np.average([suitability(model, table) for model in models], axis=0, weights=[1, 1, 2])
    assert suitability(nested, table) == pytest.approx(expected)
    assert nested.assessment.validation.auc > 0.7


def test_other_samples_and_class_orders_are_combined_but_not_validated(models, table):
    other = fitted(table[table.biome != 2][::-1].sort_values("pa", ascending=False), "maxent", ["biome", "bio1"])
    assert other.variables[0].levels != models[0].variables[2].levels
    feedback = Feedback()
    combined = ensemble([other, models[0]], "equal", feedback)
    assert suitability(combined, table) == pytest.approx(
        (suitability(other, table) + suitability(models[0], table)) / 2
    )
    assert np.isnan(combined.assessment.validation.auc)
    assert "not validated" in feedback.warnings[0]
    assert combined.range_thresholds(Feedback())


def test_predictors_are_joined_at_the_points_that_the_models_have_in_common(models, table):
    fewer = table[table.index % 5 > 0].drop_duplicates(["x", "y", "pa"])
    other = fitted(fewer, "maxent", ["bio1"], prior=fewer.bio7.to_numpy(float))
    combined = ensemble([models[2], other], "equal", Feedback())
    assert np.array_equal(combined.samples.values, fewer[list(combined.names)])
    assert np.array_equal(combined.priors.at_samples, fewer.bio7)
    elsewhere = fitted(table.assign(x=table.x + 0.01), "maxent", ["bio1"])
    assert ensemble([models[2], elsewhere], "equal", Feedback()).samples is None


def test_other_folds_are_not_validated(models, table):
    pair = [models[0], fitted(table, "maxent", ["bio7"], seed=1)]
    assert not ensemble(pair, "equal", Feedback()).samples.folds
    with pytest.raises(SdmError, match="same records and folds"):
        ensemble(pair, "validation", Feedback())


def test_an_ensemble_that_kept_one_model_can_join_another(models, table):
    chance = replace(models[1], assessment=ModelScores(validation=Scores(auc=0.5)))
    single = ensemble([models[0], chance], "validation", Feedback())
    assert len(single.estimator.members) == 1
    expected = (suitability(models[0], table) + suitability(models[2], table)) / 2
    assert suitability(ensemble([single, models[2]], "equal", Feedback()), table) == pytest.approx(expected)


def test_rows_that_are_dropped_take_their_saturation_with_them(table):
    xy, saturation = np.c_[table.index, table.index % 7].astype(float), np.linspace(0.5, 1, len(table))
    first = fitted(table, "maxent", ["bio1"], xy=xy, saturation=saturation)
    second = fitted(table[10:], "maxent", ["bio7"], xy=xy[10:])
    samples = ensemble([first, second], "equal", Feedback()).samples
    np.testing.assert_array_equal(samples.saturation, saturation[10:])


def test_other_biases_are_not_validated(table):
    pair = [fitted(table, "maxent", ["bio1"], bias=table[name].to_numpy() + 1.0) for name in ("bio7", "bio12")]
    assert not ensemble(pair, "equal", Feedback()).samples.folds


def test_a_prior_or_bias_reaches_only_the_models_fitted_with_it(models, table):
    prior, bias = np.where(table.index % 3, 1, 0.05), np.exp(table.bio7.to_numpy() / 100)
    informed = [fitted(table, name, ["bio1", "bio12"], prior=prior, bias=bias) for name in ("maxent", "randomforest")]
    combined = ensemble([models[2], *informed], "equal", Feedback())
    again = train(combined.samples, combined.samples.usable, combined.method, {}, 0, Feedback())
    assert combined.priors
    for given in prior, None:
        expected = (suitability(models[2], table) + sum(suitability(model, table, given) for model in informed)) / 3
        assert suitability(combined, table, given) == pytest.approx(expected)
        assert suitability(combined, table, given, estimator=again) == pytest.approx(expected)


def test_a_column_that_one_model_dropped(table):
    rows = table.assign(flat=1.0, twin=table.bio1)
    pair = [fitted(rows, "maxent", ["flat", "bio1", "twin"]), fitted(rows, "maxent", ["twin", "biome"])]
    future = rows.assign(twin=rows.twin - 30)
    expected = np.mean([suitability(model, future) for model in pair], axis=0)
    assert suitability(ensemble(pair, "equal", Feedback()), future) == pytest.approx(expected)


def test_models_that_disagree_are_refused(models, table):
    prior = np.linspace(1, 2, len(table))
    named = [replace(models[0].variables[2], class_names=tuple(order)) for order in ("abcdefghijklm", "bacdefghijklm")]
    refusals = {
        "from 2 to 100": models[:1],
        "different units": [models[0], fitted(table.assign(bio1=table.bio1 / 10), "maxent", ["bio1"])],
        "categorical in one": [models[0], fitted(table, "maxent", ["biome"], categorical=())],
        "code the classes": [models[0], fitted(table.assign(biome=table.biome + 100), "maxent", ["biome"])],
        "'biome' differently": [replace(models[0], variables=(*models[0].variables[:2], each)) for each in named],
        "different priors": [fitted(table, "maxent", ["bio1"], prior=each) for each in (prior, prior[::-1])],
    }
    for message, pair in refusals.items():
        with pytest.raises(SdmError, match=message):
            ensemble(pair, "equal", Feedback())


def test_the_algorithm_maps_the_mean_of_its_models_maps(run, example, tmp_path):
    study = {"BACKGROUND_SIZE": 1000, "FOLDS": 2, "BIAS": example / "effort.tif"}
    expert = {"EXPERT_MAP": example / "expert_range.gpkg"}
    members = {
        "auto": island(example) | study | expert,
        "boostedtrees": island(example, ["landcover", "rainfall"]) | study | {"TREES": 30},
    }
    for name, inputs in members.items():
        run(name, **inputs, OUTPUT=tmp_path / f"{name}.tif", OUTPUT_MODEL=tmp_path / f"{name}.sdm")
    results = run("ensemble", MODELS=[tmp_path / f"{name}.sdm" for name in members], OUTPUT_MODEL=tmp_path / "all.sdm")
    assert results["VALIDATION_AUC"] > 0.7
    where = {"MODEL": tmp_path / "all.sdm", "PREDICTORS": island(example)["PREDICTORS"], **expert}
    run("predict", **where, OUTPUT=tmp_path / "all.tif")
    expected = np.mean([read_raster(tmp_path / f"{name}.tif") for name in members], axis=0)
    assert read_raster(tmp_path / "all.tif") == pytest.approx(expected, abs=1e-4, nan_ok=True)
    assert correlation(read_raster(tmp_path / "auto.tif"), read_raster(example / "truth.tif")) > 0.85


def test_one_layer_under_two_spellings_is_one_predictor(models, table):
    respelt = table.assign(wc_bio_01=table.bio1, BIOME=table.biome, chelsa_bio12=table.bio12 * 1.1)
    other = fitted(respelt, "maxent", ["BIOME", "wc_bio_01", "chelsa_bio12"], categorical=("BIOME",))
    for second in other, ensemble([other, other], "equal", Feedback()):
        combined = ensemble([models[0], second], "equal", Feedback())
        assert combined.names == ("bio1", "bio12", "biome", "chelsa_bio12")
        expected = (suitability(models[0], table) + suitability(other, respelt)) / 2
        assert predict_table(combined, respelt[list(combined.names)]) == pytest.approx(expected)
        assert combined.assessment.validation.auc > 0.7


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_full_grown_forest_does_not_shrink_the_range(tmp_path):
    rng = np.random.default_rng(0)
    records, others = rng.normal([1, 0, 0, 0], 1, (2200, 4)), rng.normal(size=(5000, 4))
    given = {"background": others[:3000], "fields": list("abcd"), "validation": "none"}
    save_model(
        fit(records[:200], **given, method="randomforest", settings={"NODE_SIZE": 1, "TREES": 100}), tmp_path / "a.sdm"
    )
    combined = ensemble([load_model(tmp_path / "a.sdm"), fit(records[:200], **given)], "equal", Feedback())
    cut = combined.range_thresholds(Feedback())["equal-sensitivity-specificity"]
    found = (combined.estimator.score(records[200:]) >= cut).mean()
    assert found == pytest.approx((combined.estimator.score(others[3000:]) < cut).mean(), abs=0.1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_forest_of_absences_is_cut_on_its_own_scale():
    rng = np.random.default_rng(0)
    records, others = rng.normal([1, 0], 1, (2100, 2)), rng.normal(size=(5000, 2))
    given = {"fields": list("ab"), "validation": "none"}
    forest = fit(records[:100], absences=others[:3000], **given, method="randomforest", settings={"NODE_SIZE": 300})
    combined = ensemble([fit(records[:100], background=others[:3000], **given), forest], "equal", Feedback())
    assert (
        combined.estimator.score(records[100:])
        >= combined.range_thresholds(Feedback())["equal-sensitivity-specificity"]
    ).mean() > 0.55
