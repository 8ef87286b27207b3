"""Generalised additive and linear models, against R's glm, scikit-learn and known responses."""

import numpy as np
import pandas as pd
import pytest
from known_truth import Landscape
from sklearn.linear_model import LogisticRegression

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.methods.gam import GAM
from qgis_sdm.methods.learners.cases import logistic
from support import reference, sloth, training

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SITES = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=list("abc"))


def surveyed(truth, sites=SITES, **settings):
    found = np.random.default_rng(1).random(len(sites)) < truth
    options = {"fields": list(sites), "method": "gam", "settings": settings, "validation": "none"}
    return qgis_sdm.fit(sites[found], absences=sites[~found], **options), found


def test_quadratic_terms_give_the_rates_of_glm_with_an_offset():
    table, bias = reference("swd_bradypus.csv"), reference("java_bias.csv")
    values = table[["bio1", "bio7", "bio12"]].to_numpy(float)
    rows = bias["in_background"].to_numpy() == 1
    given = training(values[table["pa"] == 1], values[rows], weights=bias["bias"][rows])
    rate = np.exp(GAM.fit(given, GAM.resolve({"TERMS": "quadratic"}), Feedback()).log_ratio(values))
    assert rate / rate[rows].sum() == pytest.approx(reference("offset_glm.csv")["ror_nuisance"], rel=1e-3)


def test_linear_terms_with_absences_are_a_logistic_regression():
    model, found = surveyed(logistic(SITES["a"] - 2 * SITES["b"] - 1), TERMS="linear")
    expected = LogisticRegression(C=1e9, tol=1e-10).fit(SITES, found).predict_proba(SITES)[:, 1]
    assert qgis_sdm.predict_table(model, SITES) == pytest.approx(expected, abs=1e-5)


def test_splines_find_a_wavy_response_and_shrink_a_useless_predictor_away():
    truth = logistic(1.5 * np.sin(2 * SITES["a"]) + SITES["b"])
    model, _ = surveyed(truth)
    assert np.abs(qgis_sdm.predict_table(model, SITES) - truth).mean() < 0.03
    assert model.estimator.fit.terms[2](SITES["c"].to_numpy()).std() < 0.05


def test_classes_have_effects_of_their_own_and_an_unseen_one_has_none():
    sites = SITES[["a"]].assign(soil=np.resize(["clay", "sand", "peat"], len(SITES)))
    model, _ = surveyed(sites["soil"].map({"clay": 0.1, "sand": 0.5, "peat": 0.8}), sites)
    probe = pd.DataFrame({"a": 0.0, "soil": ["clay", "sand", "peat", "chalk"]})
    assert qgis_sdm.predict_table(model, probe) == pytest.approx([0.1, 0.5, 0.8, 0.45], abs=0.06)


def test_without_clamping_a_spline_goes_on_in_a_straight_line():
    term = surveyed(logistic(SITES["a"] ** 2 - 1))[0].estimator.fit.terms[0]
    for end, step in ((term.knots[0], -1), (term.knots[-1], 1)):
        slopes = np.diff(term(end + step * np.array([-1e-4, 0, 1, 2]))) / [1e-4, 1, 1]
        assert slopes == pytest.approx(slopes[0], rel=1e-3)


def test_it_maps_virtual_species_as_well_as_maxent():
    land, errors = Landscape.americas(), []
    for seed in range(4):
        species = land.species(seed, 0.1, sharp=False, skewed=seed % 2)
        cells = species.records(60)
        options = {"validation": "none", "background_size": 2000}
        errors.append([species.error(land.fit(cells, method=method, **options)) for method in ("gam", "maxent")])
    assert np.mean(errors, axis=0)[0] < np.mean(errors, axis=0)[1] + 0.01


def test_the_algorithm_fits_tunes_and_reports(run, tmp_path):
    model = tmp_path / "gam.sdm"
    results = run("gam", **sloth(), BACKGROUND_SIZE=1500, OUTPUT_MODEL=model, OUTPUT_REPORT=tmp_path / "report.html")
    assert results["VALIDATION_AUC"] > 0.75
    assert "Wood" in (tmp_path / "report.html").read_text(encoding="utf-8")
    run("tune", MODEL=model, METRIC="aicc", GRID="TERMS=linear,spline", OUTPUT_MODEL=tmp_path / "tuned.sdm")
    assert qgis_sdm.load(tmp_path / "tuned.sdm").settings["TERMS"] == "spline"
