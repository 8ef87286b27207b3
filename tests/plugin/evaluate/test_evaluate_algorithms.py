"""sdm:evaluate, importance, responsecurves and compare, in QGIS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pages import Parsed, artists, saved_figures
from qgis.core import QgsProcessingException
from sklearn.metrics import roc_auc_score, roc_curve

from qgis_sdm.model.file import load_model, save_model
from qgis_sdm.model.model import Step
from support import island


@pytest.fixture
def figures():
    with saved_figures() as saved:
        yield saved


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluate")


@pytest.fixture(scope="module")
def fit(run, example, folder):
    def fit(name, method="maxent", **parameters):
        return run(method, **island(example) | parameters, BACKGROUND_SIZE=1500, OUTPUT_MODEL=folder / f"{name}.sdm")

    return fit


@pytest.fixture(scope="module")
def plain(fit):
    return fit("plain", FEATURES="lq")


@pytest.fixture(scope="module")
def survey(example, folder):
    table = pd.read_csv(example / "survey.csv")
    for name, present in (("found", 1), ("absent", 0)):
        table[table.present == present].drop(columns="present").to_csv(folder / f"{name}.csv", index=False)
    return {"OCCURRENCES": folder / "found.csv", "ABSENCES": folder / "absent.csv"}


def altered(results, path, **changes):
    save_model(replace(load_model(results["OUTPUT_MODEL"]), **changes), path)
    return path


def test_a_model_is_evaluated_on_its_folds(run, plain, tmp_path):
    outputs = {
        "OUTPUT_TABLE": tmp_path / "t.csv",
        "OUTPUT_THRESHOLDS": tmp_path / "c.csv",
        "OUTPUT_REPORT": tmp_path / "r.html",
    }
    found = run("evaluate", MODEL=plain["OUTPUT_MODEL"], **outputs)
    assert [found[name] for name in ("AUC", "TSS", "BOYCE")] == [
        plain[f"VALIDATION_{name}"] for name in ("AUC", "TSS", "BOYCE")
    ]
    assert found["EVALUATED_ON"] == "validation" and found["AICC"] > 0
    table, cuts = pd.read_csv(found["OUTPUT_TABLE"]), pd.read_csv(found["OUTPUT_THRESHOLDS"])
    assert list(table.data) == ["training", "fold 1", "fold 2", "fold 3", "fold 4", "validation"]
    assert table.auc[1:5].mean() == pytest.approx(found["AUC"])
    assert (table.tss_at_training_threshold <= table.tss + 1e-12).all()
    assert set((cuts.true_positives + cuts.false_negatives)[cuts.data == "validation"]) == {plain["OCCURRENCES_USED"]}
    assert set(cuts.false_positives + cuts.true_negatives) == {1500}
    page = Parsed(tmp_path / "r.html")
    assert page.inert and f"Validation: AUC {found['AUC']:.3f}" in page.texts


def test_the_best_evidence_is_used_and_doubtful_evidence_is_labelled(run, fit, plain, tmp_path):
    tuning = (Step("tune", "Tuned.", chose_on_folds=True),)
    held = fit("held", FEATURES="lq", TEST_FRACTION=0.25)
    found = run("evaluate", MODEL=altered(held, tmp_path / "h.sdm", history=tuning), OUTPUT_REPORT=tmp_path / "h.html")
    assert (found["EVALUATED_ON"], found["AUC"]) == ("held-apart test", held["TEST_AUC"])
    assert "optimistic" not in found.warnings and ("Failed" in found.warnings) == (found["OMISSION"] > 0.5)
    assert found["SUMMARY"] in held.log
    tuned = altered(plain, tmp_path / "t.sdm", history=tuning)
    assert "optimistic" in run("evaluate", MODEL=tuned).warnings
    for name, parameters in {
        "evaluate": {"MODEL": tuned},
        "importance": {"MODEL": tuned, "METHOD": "jackknife"},
        "compare": {"MODELS": [tuned]},
    }.items():
        run(name, **parameters, OUTPUT_TABLE=tmp_path / "t.csv", OUTPUT_REPORT=tmp_path / "t.html")
        assert "optimistic" in (tmp_path / "t.csv").read_text() and "(optimistic)" in Parsed(tmp_path / "t.html").text
    unvalidated = run("evaluate", MODEL=fit("none", FEATURES="l", VALIDATION="none")["OUTPUT_MODEL"])
    assert unvalidated["EVALUATED_ON"] == "training" and "not validated" in unvalidated.warnings


@pytest.mark.parametrize("expert", [False, True])
def test_independent_scores_match_scikit_learn(run, example, fit, plain, survey, tmp_path, expert):
    prior = {"EXPERT_MAP": example / "expert_range.gpkg"} if expert else {}
    model = (fit("expert", FEATURES="lq", **prior) if expert else plain)["OUTPUT_MODEL"]
    given = {"MODEL": model, "PREDICTORS": island(example)["PREDICTORS"], **prior}
    run("predictpoints", **given, INPUT=example / "survey.csv", OUTPUT=tmp_path / "p.csv")
    sites = pd.read_csv(tmp_path / "p.csv").dropna(subset="prediction")
    found = run("evaluate", **given, **survey, OUTPUT_THRESHOLDS=tmp_path / "c.csv")
    false, true, _ = roc_curve(sites.present, sites.prediction)
    assert found["AUC"] == pytest.approx(roc_auc_score(sites.present, sites.prediction), abs=1e-9)
    assert found["TSS"] == pytest.approx((true - false).max(), abs=1e-9)
    for cut in pd.read_csv(tmp_path / "c.csv").query("data == 'independent data'").itertuples():
        above = sites.present[sites.prediction >= cut.threshold * (1 - 1e-12)]
        assert (cut.true_positives, cut.false_positives) == (above.sum(), len(above) - above.sum())
    if expert:
        with pytest.raises(QgsProcessingException, match="fitted with a prior"):
            run("evaluate", MODEL=model, PREDICTORS=given["PREDICTORS"], **survey)


def test_columns_give_the_same_scores_as_rasters(run, example, plain, survey, tmp_path):
    model, rasters = plain["OUTPUT_MODEL"], island(example)["PREDICTORS"]
    tables = {
        name: run("samples", INPUT=path, PREDICTORS=rasters, OUTPUT=tmp_path / path.name)["OUTPUT"]
        for name, path in survey.items()
    }
    from_rasters = run("evaluate", MODEL=model, PREDICTORS=rasters, **survey)
    assert run("evaluate", MODEL=model, **tables)["AUC"] == pytest.approx(from_rasters["AUC"], abs=1e-4)
    own = run("evaluate", MODEL=model, OCCURRENCES=tables["OCCURRENCES"])
    drawn = run("evaluate", MODEL=model, OCCURRENCES=survey["OCCURRENCES"], PREDICTORS=rasters, BACKGROUND_SIZE=1500)
    assert own["AUC"] == pytest.approx(drawn["AUC"], abs=1e-4) and own["AUC"] < from_rasters["AUC"]


@pytest.mark.parametrize("shared_rows", [True, False])
def test_prior_columns_keep_one_scale_across_two_tables(run, tmp_path, shared_rows):
    random = np.random.default_rng(0)
    land = pd.DataFrame({"v": random.normal(size=900), "prior": random.lognormal(size=900)})
    land["here"] = random.random(900) < 0.15 * land.prior * np.exp(land.v)

    def tables(rows, names, factor):
        for name, here in zip(names, (True, False), strict=True):
            rows[rows.here == here].assign(prior=lambda t: t.prior * factor).to_csv(
                tmp_path / f"{name}.csv", index=False
            )
        return {name: tmp_path / f"{name}.csv" for name in names} | {"FIELDS": ["v"], "PRIOR_FIELD": ["prior"]}

    model = run(
        "maxent", **tables(land[:500], ("OCCURRENCES", "BACKGROUND"), 1), FEATURES="l", OUTPUT_MODEL=tmp_path / "m.sdm"
    )["OUTPUT_MODEL"]
    sites = land[(land.index >= 500) | (~land.here & shared_rows)]  # only the absences can show the prior's scale
    found = run(
        "evaluate", MODEL=model, **tables(sites, ("OCCURRENCES", "ABSENCES"), 1000), OUTPUT_REPORT=tmp_path / "r.html"
    )
    score = load_model(model).estimator.score(sites[["v"]].to_numpy(), sites.prior.to_numpy())
    assert found["AUC"] == pytest.approx(roc_auc_score(sites.here, score))
    assert (found["BOYCE"] is not None) == shared_rows == ("scale is unknown" not in found.warnings)


def test_training_records_are_known_without_coordinates(run, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)).round(3), columns=["warm", "wet"])
    fitted, background, survey, model = (tmp_path / name for name in ("a.csv", "b.csv", "c.csv", "m.sdm"))
    for path, some in (fitted, rows[:30]), (survey, rows[20:50]), (background, rows[50:]):
        some.to_csv(path, index=False)
    run("maxent", OCCURRENCES=fitted, BACKGROUND=background, FIELDS=["warm", "wet"], OUTPUT_MODEL=model)
    assert "10 of the 30 records" in run("evaluate", MODEL=model, OCCURRENCES=survey).warnings


def test_training_records_are_no_independent_test(run, example, fit):
    biased = fit("biased", FEATURES="lq", BIAS=example / "effort.tif", KEEP_DUPLICATES=True)
    given = {"MODEL": biased["OUTPUT_MODEL"], **island(example), "BACKGROUND_SIZE": 1500}
    found = run("evaluate", **given, BIAS=example / "effort.tif")
    assert "400 of the 400 records lie in cells that the model was trained on" in found.warnings
    assert found["AUC"] == pytest.approx(biased["TRAIN_AUC"], abs=1e-6)
    assert "give it as BIAS" in run("evaluate", **given).warnings


def test_a_model_without_samples_serves_only_for_independent_data(run, example, plain, survey, tmp_path):
    bare, rasters = (
        altered(plain, tmp_path / "bare.sdm", samples=None, cached_thresholds={}),
        island(example)["PREDICTORS"],
    )
    for name in ("evaluate", "importance", "responsecurves", "report", "compare"):
        with pytest.raises(QgsProcessingException, match="holds no records"):
            run(name, **{"MODELS" if name == "compare" else "MODEL": bare}, OUTPUT_REPORT=tmp_path / "r.html")
    assert not (tmp_path / "r.html").exists()
    outputs = {
        "OUTPUT_TABLE": "TEMPORARY_OUTPUT",
        "OUTPUT_THRESHOLDS": tmp_path / "c.csv",
        "OUTPUT_REPORT": tmp_path / "r.html",
    }
    found = run("evaluate", MODEL=bare, PREDICTORS=rasters, **survey, **outputs)
    assert found["AUC"] == run("evaluate", MODEL=plain["OUTPUT_MODEL"], PREDICTORS=rasters, **survey)["AUC"]
    assert found["AICC"] is None


def test_inputs_that_would_be_ignored_are_refused(run, plain, survey):
    with pytest.raises(QgsProcessingException, match="go with independent OCCURRENCES"):
        run("evaluate", MODEL=plain["OUTPUT_MODEL"], ABSENCES=survey["ABSENCES"])
    with pytest.raises(QgsProcessingException, match="cannot be used with BACKGROUND"):
        run("evaluate", MODEL=plain["OUTPUT_MODEL"], **survey, BACKGROUND=survey["ABSENCES"])


@pytest.mark.parametrize("method", ["permutation", "contribution"])
def test_the_predictor_that_the_species_ignores_comes_last(run, plain, tmp_path, figures, method):
    run(
        "importance",
        MODEL=plain["OUTPUT_MODEL"],
        METHOD=method,
        OUTPUT_TABLE=tmp_path / "t.csv",
        OUTPUT_REPORT=tmp_path / "r.html",
    )
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.importance.sum() == pytest.approx(100) and table.importance.is_monotonic_decreasing
    assert table.variable.iloc[-1] == "seasonality"
    assert [bar.get_width() for bar in figures[0].axes[0].patches] == pytest.approx(list(table.importance))


def test_response_curves_cover_numbers_and_classes(run, plain, tmp_path, figures):
    run(
        "responsecurves",
        MODEL=plain["OUTPUT_MODEL"],
        OUTPUT_TABLE=tmp_path / "t.csv",
        OUTPUT_REPORT=tmp_path / "r.html",
    )
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.groupby("variable").size().to_dict() == {
        "temperature": 101,
        "rainfall": 101,
        "seasonality": 101,
        "landcover": 5,
    }
    assert table.filter(regex="marginal|alone").stack().between(0, 1).all()
    assert table["class"][table.query("variable == 'landcover'").alone.idxmax()] == "forest"
    assert len(artists(figures, "Records")) == len(artists(figures, "Background")) == 3


def test_other_methods_are_compared_but_have_no_contribution(run, fit, plain, tmp_path):
    forest = fit("forest", "randomforest", TREES=20)
    models = [plain["OUTPUT_MODEL"], forest["OUTPUT_MODEL"]]
    run("compare", MODELS=models, OUTPUT_TABLE=tmp_path / "t.csv", OUTPUT_REPORT=tmp_path / "r.html")
    table = pd.read_csv(tmp_path / "t.csv")
    assert list(table.model) == ["plain", "forest"]
    np.testing.assert_allclose(table.auc, [plain["VALIDATION_AUC"], forest["VALIDATION_AUC"]])
    assert run("evaluate", MODEL=models[1])["AICC"] is None
    with pytest.raises(QgsProcessingException, match="Maxent only"):
        run("importance", MODEL=models[1], METHOD="contribution")


@pytest.mark.parametrize(
    ("experiment", "column"), [("learning-curve", "training_records"), ("noise-variables", "noise_variables")]
)
def test_experiments_have_a_row_and_a_point_for_each_level(run, plain, tmp_path, figures, experiment, column):
    run(
        "compare",
        MODELS=[plain["OUTPUT_MODEL"]],
        EXPERIMENT=experiment,
        OUTPUT_TABLE=tmp_path / "t.csv",
        OUTPUT_REPORT=tmp_path / "r.html",
    )
    table = pd.read_csv(tmp_path / "t.csv")
    assert table[column].is_monotonic_increasing and not table.failed_fits.any()
    assert sum(len(line.get_xdata()) for line in figures[0].axes[0].lines) == len(table) >= 7
