"""sdm:addsurveys, as users run it."""

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

import qgis_sdm
from support import island, read_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def records(run, example, tmp_path_factory):
    """The inputs that add surveys to a Maxent model of the island's biased records."""
    inputs, path = island(example), tmp_path_factory.mktemp("surveys") / "records.sdm"
    run("maxent", **inputs, BACKGROUND_SIZE=2000, VALIDATION="none", OUTPUT_MODEL=path)
    return {"MODEL": path, "PREDICTORS": inputs["PREDICTORS"]}


@pytest.fixture(scope="module")
def survey(example):
    return pd.read_csv(example / "survey.csv")


@pytest.fixture(scope="module")
def both(run, records, example):
    folder = records["MODEL"].parent
    outputs = {"OUTPUT": folder / "both.tif", "OUTPUT_MODEL": folder / "both.sdm", "OUTPUT_REPORT": folder / "r.html"}
    return run("addsurveys", **records, SURVEYS=example / "survey.csv", **outputs)


def added(run, records, table, folder, **more):
    table.to_csv(folder / "table.csv", index=False)
    outputs = {"OUTPUT": folder / "map.tif", "OUTPUT_MODEL": folder / "model.sdm"}
    return run("addsurveys", **records, SURVEYS=folder / "table.csv", **outputs, **more)


def test_the_map_is_the_probability_of_presence(both, survey, example):
    chance, truth = read_raster(both["OUTPUT"]), read_raster(example / "truth.tif")
    assert np.nanmean(chance) == pytest.approx(np.nanmean(truth), abs=0.03)
    assert np.nanmean(np.abs(chance - truth)) < 0.06
    assert both["BRIER"] < 0.8 * survey["present"].var()
    assert min(both["VALIDATION_AUC"], both["RECORDS_ALONE_AUC"], both["SURVEYS_ALONE_AUC"]) > 0.7
    page = open(both["OUTPUT_REPORT"], encoding="utf-8").read()  # noqa: SIM115
    assert all(text in page for text in ("Calibration.", "Surveys alone", "Place, from the surveys", "surveyed sites"))


def test_it_is_a_model_like_any_other(run, both, records, example, tmp_path):
    inputs = records | {"MODEL": both["OUTPUT_MODEL"]}
    run("predict", **inputs, OUTPUT=tmp_path / "map.tif", OUTPUT_UNCERTAINTY=tmp_path / "error.tif")
    chance, error = read_raster(both["OUTPUT"]), read_raster(tmp_path / "error.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), chance)
    covered = np.abs(chance - read_raster(example / "truth.tif")) <= 2 * error
    assert covered[np.isfinite(chance)].mean() > 0.85
    assert np.nanmean(error) < 0.1
    assert run("threshold", INPUT=both["OUTPUT"], MODEL=inputs["MODEL"], OUTPUT=tmp_path / "range.tif")["AREA_KM2"] > 0
    models = [inputs["MODEL"], records["MODEL"]]
    for order in (models, models[::-1]):
        run("ensemble", MODELS=order, OUTPUT_MODEL=tmp_path / "mean.sdm")
        qgis_sdm.predict_raster(qgis_sdm.load(tmp_path / "mean.sdm"), records["PREDICTORS"], tmp_path / "mean.tif")
        qgis_sdm.predict_raster(qgis_sdm.load(records["MODEL"]), records["PREDICTORS"], tmp_path / "alone.tif")
        mean = (chance + read_raster(tmp_path / "alone.tif")) / 2
        np.testing.assert_allclose(read_raster(tmp_path / "mean.tif"), mean, atol=1e-4)


def test_an_export_holds_no_survey_site(run, both, records, tmp_path):
    result = run("exportmodel", MODEL=both["OUTPUT_MODEL"], OUTPUT_MODEL=tmp_path / "copy.sdm")
    copy = qgis_sdm.load(tmp_path / "copy.sdm")
    assert "leaves it out" in result.warnings
    assert not copy.estimator.surfaces
    assert copy.samples is copy.estimator.fit.basis.knots is copy.estimator.fit.basis.mesh is None
    qgis_sdm.predict_raster(copy, records["PREDICTORS"], tmp_path / "copy.tif")
    assert np.nanmean(read_raster(tmp_path / "copy.tif")) == pytest.approx(np.nanmean(read_raster(both["OUTPUT"])), 0.1)


@pytest.mark.parametrize("layout", ["wide", "long", "lists", "words"])
def test_every_layout_gives_the_same_map(layout, run, both, records, survey, tmp_path):
    place, found, name = survey[["longitude", "latitude"]], survey["present"], "Avis exemplaris"
    long = pd.concat([place.assign(species=name, count=3 * found), place.assign(species="Other bird", count=1)])
    table = {
        "wide": place.assign(Other_bird=1 - found, Avis_exemplaris=found),
        "long": long,
        "lists": long[long["count"] > 0].drop(columns="count").sort_index(kind="stable"),
        "words": place.assign(result=found.map({1: "heard", 0: "silent"})),
    }[layout]
    result = added(run, records, table, tmp_path, **({"PRESENCE_FIELD": "result=heard"} if layout == "words" else {}))
    np.testing.assert_allclose(read_raster(result["OUTPUT"]), read_raster(both["OUTPUT"]), atol=1e-4)
    assert ("marks no absences" in result.warnings) == (layout == "lists")


@pytest.mark.parametrize("decimals", [4, 3, 2])
def test_surveys_among_the_records_count_once(decimals, run, both, records, survey, example, tmp_path):
    own = pd.read_csv(example / "occurrences.csv")
    found = survey[survey["present"] == 1].round(decimals)
    pd.concat([own, found])[["longitude", "latitude"]].to_csv(tmp_path / "all.csv")
    inputs = records | {"MODEL": tmp_path / "all.sdm"}
    fit = {"PREDICTORS": records["PREDICTORS"], "BACKGROUND_SIZE": 2000, "VALIDATION": "none"}
    run("maxent", OCCURRENCES=tmp_path / "all.csv", **fit, OUTPUT_MODEL=inputs["MODEL"])
    result = added(run, inputs, survey, tmp_path)
    assert "fitted again without them" in result.log
    assert result["RECORDS_ALONE_AUC"] == pytest.approx(both["RECORDS_ALONE_AUC"], abs=0.002)


def test_records_that_are_all_surveys_get_no_held_out_score(run, records, survey, example, tmp_path):
    inputs = records | {"MODEL": tmp_path / "same.sdm"}
    fit = {"PREDICTORS": records["PREDICTORS"], "BACKGROUND_SIZE": 2000, "VALIDATION": "none"}
    run("maxent", OCCURRENCES=example / "survey.csv", **fit, OUTPUT_MODEL=inputs["MODEL"])
    result = added(run, inputs, survey, tmp_path, OUTPUT_REPORT=tmp_path / "report.html")
    assert result["RECORDS_ALONE_AUC"] is None
    assert result["VALIDATION_AUC"] == pytest.approx(result["SURVEYS_ALONE_AUC"])
    assert " nan " not in result.log
    assert "records were fitted first" not in (tmp_path / "report.html").read_text("utf-8")


def test_an_imported_model_takes_surveys(run, records, survey, tmp_path):
    lambdas, imported = tmp_path / "java.lambdas", tmp_path / "java.sdm"
    run("exportmodel", MODEL=records["MODEL"], OUTPUT_MODEL=tmp_path / "copy.sdm", OUTPUT_LAMBDAS=lambdas)
    run("importlambdas", INPUT=lambdas, OUTPUT_MODEL=imported)
    result = added(run, records | {"MODEL": imported}, survey, tmp_path, OUTPUT_REPORT=tmp_path / "report.html")
    assert result["RECORDS_ALONE_AUC"] > 0.7
    assert f"from an imported model and {len(survey):,} surveyed" in (tmp_path / "report.html").read_text("utf-8")


def test_an_ensemble_cannot_take_its_members_surveys_again(run, both, records, survey, tmp_path):
    run("ensemble", MODELS=[records["MODEL"], both["OUTPUT_MODEL"]], OUTPUT_MODEL=tmp_path / "mean.sdm")
    with pytest.raises(QgsProcessingException, match="has surveys already"):
        added(run, records | {"MODEL": tmp_path / "mean.sdm"}, survey, tmp_path)


def test_surveys_the_wrong_way_round_are_queried(run, both, records, survey, tmp_path):
    assert "contradict" in added(run, records, survey.assign(present=1 - survey["present"]), tmp_path).warnings
    assert "contradict" not in both.warnings


def test_a_jackknife_that_can_fit_nothing_is_refused(run, both, tmp_path):
    with pytest.raises(QgsProcessingException, match="No jackknife fit"):
        run("importance", MODEL=both["OUTPUT_MODEL"], METHOD="jackknife", OUTPUT_TABLE=tmp_path / "table.csv")


@pytest.mark.parametrize("found", [0, 2])
def test_few_detections_still_give_a_level(found, run, records, survey, tmp_path):
    table = pd.concat([survey[survey["present"] == 1][:found], survey[survey["present"] == 0][:50]])
    result = added(run, records, table, tmp_path, OUTPUT_REPORT=tmp_path / "report.html")
    assert np.nanmean(read_raster(result["OUTPUT"])) < 0.05 + 0.05 * found
    assert "cannot test the model" in result.warnings
    assert result["VALIDATION_AUC"] is None
    assert (f"found at only {found} sites" in (tmp_path / "report.html").read_text("utf-8")) == bool(found)
    inputs = {"INPUT": result["OUTPUT"], "MODEL": result["OUTPUT_MODEL"]}
    assert (run("threshold", **inputs, OUTPUT=tmp_path / "range.tif")["AREA_KM2"] > 0) == bool(found)


def test_tables_that_are_no_surveys_are_refused(run, both, records, survey, tmp_path):
    place, found = survey[["longitude", "latitude"]], survey[survey["present"] == 1]
    for table, message in (
        (place, "does not say where"),
        (place.assign(present=survey["present"].replace(0, np.nan)), "marks no absence"),
        (pd.concat([survey.assign(species="Ara macao"), found.assign(species="Avis exemplaris")]), "has no surveys of"),
        (survey[:6], "From 10 to"),
        (pd.concat([survey.assign(species="Ara macao"), survey.assign(species="Ara ararauna")]), "SPECIES_NAME"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            added(run, records, table, tmp_path)
    with pytest.raises(QgsProcessingException, match="has surveys already"):
        added(run, records | {"MODEL": both["OUTPUT_MODEL"]}, survey, tmp_path)


def test_a_prior_stays_part_of_the_model(run, records, survey, example, tmp_path):
    prior = {"PRIOR": [example / "truth.tif"], "EXPERT_MAP": example / "expert_range.gpkg"}
    run("maxent", **island(example), **prior, BACKGROUND_SIZE=2000, VALIDATION="none", OUTPUT_MODEL=tmp_path / "m.sdm")
    result = added(run, records | {"MODEL": tmp_path / "m.sdm"}, survey, tmp_path, **prior)
    at_sites = qgis_sdm.predict_table(
        qgis_sdm.load(result["OUTPUT_MODEL"]),
        survey,
        records["PREDICTORS"],
        prior=prior["PRIOR"],
        expert_map=prior["EXPERT_MAP"],
    )
    assert np.nanmean(at_sites) == pytest.approx(survey["present"].mean(), abs=0.005)
