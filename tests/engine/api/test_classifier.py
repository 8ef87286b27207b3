"""The scikit-learn classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import qgis_sdm as sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.methods import METHODS
from qgis_sdm.model.thresholds import DEFAULT_RULE
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SITES = pd.read_csv(ROOT / "tests/answers/sites.csv").sample(frac=1, random_state=0)
X, Y = SITES[["heat", "rain", "slope"]], SITES["pa"]

# The checks that do not apply, with the reasons.
RANGE = {
    "check_classifiers_train": "predict() cuts at the range's threshold rather than 0.5, as it must for a background"
}
RANKS = {
    "check_methods_subset_invariance": "a rank steps up to 1 above the best background row, which rounding can cross"
}


@pytest.mark.parametrize(("method", "exceptions"), [("maxent", RANGE), ("gam", RANGE), ("plugandplay", RANGE | RANKS)])
def test_it_passes_scikit_learns_checks(method, exceptions):
    pytest.importorskip("sklearn", minversion="1.6")
    results = check_estimator(sdm.SdmClassifier(method), expected_failed_checks=exceptions)
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize("absences", [False, True])
def test_it_is_the_model_that_fit_gives(absences, tmp_path):
    table = X.assign(soil=SITES["soil"].map(dict(enumerate(["clay", "sand", "peat", "loam"], 1))))
    labels = np.where(Y, "seen", "elsewhere")
    classifier = sdm.SdmClassifier("gam", absences, knots=5).fit(table, labels)
    others = {"absences" if absences else "background": table[Y == 0]}
    model = sdm.fit(table[Y == 1], **others, fields=list(table), method="gam", settings={"KNOTS": 5})
    suitability = classifier.predict_proba(table[table.columns[::-1]])[:, 1]
    np.testing.assert_allclose(suitability, model.predict(table), atol=1e-9)
    assert classifier.score(table, labels) == pytest.approx(roc_auc_score(Y, suitability))
    threshold = model.estimator.scaling.apply(np.array(model.range_thresholds(Feedback())[DEFAULT_RULE]))
    clear = np.abs(suitability - threshold) > 1e-6
    np.testing.assert_array_equal((classifier.predict(table) == "seen")[clear], (suitability > threshold)[clear])
    classifier.model_.save(tmp_path / "model.sdm")
    np.testing.assert_allclose(sdm.load(tmp_path / "model.sdm").predict(table), suitability)


def test_it_works_in_a_pipeline_a_search_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), sdm.SdmClassifier(features="lq"))
    scores = cross_val_score(pipeline, X, Y, cv=3, scoring="roc_auc")
    np.testing.assert_allclose(scores, cross_val_score(pipeline, X, Y, cv=3))
    assert scores.mean() > 0.6
    grids = [{"regularization": [1, 1e4]}, {"method": ["mahalanobis"], "covariance": ["mcd"]}]
    search = GridSearchCV(sdm.SdmClassifier(), grids, cv=3, error_score="raise").fit(X, Y)
    usual, flat, other = search.cv_results_["mean_test_score"]
    assert flat == 0.5 < 0.6 < min(usual, other)


def test_every_setting_is_a_parameter_and_mistakes_are_named():
    parameters = sdm.SdmClassifier().get_params()
    names = {setting.name.lower() for method in METHODS.values() for setting in method.settings}
    assert names - set(parameters) == {"lambda"}
    assert sdm.SdmClassifier("ulsif", sigma=1, ulsif_lambda=0.5).fit(X, Y).model_.settings["LAMBDA"] == 0.5
    assert repr(sdm.SdmClassifier(features="lq")) == "SdmClassifier(features='lq')"
    with pytest.raises(sdm.SdmError, match="Maxent has no setting 'trees'"):
        sdm.SdmClassifier(trees=5).fit(X, Y)
    with pytest.raises(sdm.SdmError, match="'soil', but the columns are: x0, x1, x2"):
        sdm.SdmClassifier(categorical="soil").fit(X.to_numpy(), Y)
    fitted = sdm.SdmClassifier().fit(X.astype(object), Y)
    assert not any(variable.categorical for variable in fitted.model_.variables)
    with pytest.raises(ValueError, match="lacks these columns, which the fit had: rain"):
        fitted.predict(X.drop(columns="rain"))
    coded = sdm.SdmClassifier(categorical="x1").fit(SITES[["heat", "soil"]].to_numpy(), Y)
    assert sorted(coded.model_.variables[1].levels) == ["1", "2", "3", "4"]
