"""A model makes each refit once, and its file can keep them all."""

from dataclasses import replace

import numpy as np
import pytest
from known_truth import Landscape

import qgis_sdm
from qgis_sdm.combine.ensembles import ensemble
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.history import Step
from qgis_sdm.model.alternatives import Alternatives
from qgis_sdm.model.intervals import Doubt
from qgis_sdm.model.thresholds import DEFAULT_RULE
from qgis_sdm.model.training import Problem
from qgis_sdm.predict.sharing import exported

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def model(example):
    species = Landscape.island(example).species(1, sharp=False)
    return species.fit(80, prior=example / "truth.tif", test_fraction=0.2, background_size=500)


def answers(model):
    fits = [*model.fold_fits(Feedback()), model.test_fit(Feedback()), *model.resampled(Feedback())[1]]
    alternatives = Alternatives.of(model, DEFAULT_RULE, False, Feedback())
    return [fit.score for fit in fits], Doubt.of_area(alternatives), alternatives.unaided.threshold


def test_a_file_with_refits_gives_the_same_answers_without_fitting(model, tmp_path, monkeypatch):
    qgis_sdm.save(model.with_refits(Feedback()), tmp_path / "whole.sdm")
    expected = answers(model)
    monkeypatch.delattr(Problem, "train")
    np.testing.assert_equal(answers(qgis_sdm.load(tmp_path / "whole.sdm")), expected)


def test_no_model_that_is_made_from_another_takes_over_its_refits(example):
    land = Landscape.island(example)
    plain = land.species(1, sharp=False).fit(40, spatial=True, background_size=500)

    def derived(model):
        yield exported(model, Feedback())
        yield model.refitted(Step("tune", ""), Feedback(), {"REGULARIZATION": 5})
        yield ensemble([model, model], "equal", Feedback())
        yield qgis_sdm.add_surveys(model, example / "survey.csv", predictors=land.paths)

    whole = plain.with_refits(Feedback())
    assert whole.refits
    for ours, theirs in zip(derived(whole), derived(replace(plain)), strict=True):
        assert not ours.refits and ours.range_thresholds(Feedback()) == theirs.range_thresholds(Feedback())


def test_stored_refits_are_not_used_for_folds_that_are_dealt_otherwise(model, monkeypatch):
    stored = replace(model.with_refits(Feedback()))
    monkeypatch.setattr("qgis_sdm.model.resampling._SQUARES_PER_RADIUS", 1)
    ours, fresh = ([fit.score for fit in each.resampled(Feedback())[1]] for each in (stored, replace(model)))
    np.testing.assert_equal(ours, fresh)


def test_alternatives_at_a_fixed_suitability_are_all_cut_there(model):
    alternatives = Alternatives.of(model, 0.4, False, Feedback())
    for cut in (alternatives.own, *alternatives.refits, *alternatives.thresholds):
        assert cut.estimator.scaling.apply(np.array(cut.threshold)) == pytest.approx(0.4)


def test_a_model_and_its_parts_print_briefly(model):
    assert repr(model).startswith("Model(") and "method='maxent'" in repr(model) and len(repr(model)) < 120
    parts = model.estimator, model.estimator.scaling, model.priors, model.assessment, model.as_member(1)
    assert max(len(repr(part)) for part in (*parts, *model.fold_fits(Feedback()))) < 400
