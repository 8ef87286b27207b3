"""What an exported model holds finds no record's cell, for someone who has the rasters and knows the seed."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from scipy.spatial import cKDTree

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Samples, Variable
from qgis_sdm.core.storing import encode
from qgis_sdm.methods import method_named
from qgis_sdm.methods.auto.process import fit_process
from qgis_sdm.model.model import fit_model
from qgis_sdm.predict.sharing import check_shareable, exported
from support import ROOT, island, training

RANDOM = np.random.default_rng(0)
LAND = RANDOM.normal(20, 4, (20_000, 6)).astype(np.float32).astype(float)
RATE = np.exp(LAND[:, 0] / 3 - (LAND[:, 1] - 22) ** 2 / 20)
INNER = (np.abs(LAND - 20) < 8).all(axis=1)  # the ends of a training range stay exact, so no record may set one
CELLS = RANDOM.choice(len(LAND), 40, replace=False, p=INNER * RATE / (INNER @ RATE))
RECORDS, OTHERS = LAND[CELLS], np.delete(LAND, CELLS, axis=0)
BACKGROUNDS = {"random": OTHERS[:2000], "target group": np.r_[RECORDS, OTHERS[:150]]}


def fitted(method, background, **settings):
    values = np.r_[RECORDS, BACKGROUNDS[background]]
    variables = tuple(Variable(f"v{j}") for j in range(6))
    samples = Samples(variables, values, np.arange(len(values)) < len(RECORDS), np.zeros(len(values), int))
    return fit_model(samples, method_named(method), settings, 0, Feedback())


def shared_copy(model):
    check_shareable(model, Feedback())
    return exported(model, Feedback())


def own_values_in(model):
    """How many of the records' values are among a model's numbers."""
    encode(model.estimator, arrays := [])
    held = np.concatenate([array.ravel() for array in arrays])
    return int(np.isin(RECORDS, held).sum())


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("method", ["maxent", "auto", "boostedtrees", "mahalanobis"])
def test_a_copy_holds_no_value_of_a_record_and_predicts_the_same(method, background):
    model = fitted(method, background)
    copy = shared_copy(model)
    assert own_values_in(copy) == 0
    ours, theirs = (each.estimator.scaling.apply(each.estimator.score(LAND)) for each in (model, copy))
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_the_centres_of_the_process_neither_find_nor_follow_a_record(background):
    fit = fit_process(training(RECORDS, BACKGROUNDS[background]), Feedback())
    nearest = cKDTree(fit.scores(LAND)).query(fit.centres)[1]
    assert np.isin(CELLS, nearest).sum() <= 2  # 150 cells drawn from the true rate would hold one
    moved = RECORDS.copy()
    moved[0] += 0.01
    assert np.array_equal(fit_process(training(moved, BACKGROUNDS[background]), Feedback()).centres, fit.centres)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_the_cuts_of_trees_lie_no_closer_to_records_than_to_other_cells(background):
    splits = fitted("randomforest", background, TREES=200).estimator.fit.trees.splits
    closeness = np.zeros(len(LAND))
    for j, column in enumerate(LAND.T):
        cuts = np.r_[splits.cuts[splits.columns == j], np.inf]
        closeness -= np.log(cuts[cuts.searchsorted(column)] - column + 1e-6)
    assert np.isin(CELLS, np.argsort(-closeness)[: len(CELLS)]).sum() <= 1


@pytest.mark.parametrize(
    "name", ["auto", "randomforest", "boostedtrees", "lobag", "rangebagging", "ulsif", "plugandplay"]
)
def test_a_model_that_holds_its_records_is_exported_only_if_they_may_be_revealed(run, tmp_path, name):
    inputs = {"MODEL": ROOT / f"tests/models/v1/{name}.sdm", "OUTPUT_MODEL": tmp_path / "copy.sdm"}
    with pytest.raises(QgsProcessingException, match="set REVEAL_RECORDS"):
        run("exportmodel", **inputs)
    assert not list(tmp_path.iterdir())
    assert "can find the records' cells" in run("exportmodel", **inputs, REVEAL_RECORDS=True).warnings


def test_an_ensemble_is_as_unsafe_as_any_member(run, example, tmp_path):
    inputs = island(example, ("temperature", "rainfall")) | {"VALIDATION": "none", "BACKGROUND_SIZE": 300}
    members = [run(each, **inputs, OUTPUT_MODEL=tmp_path / each)["OUTPUT_MODEL"] for each in ("maxent", "rangebagging")]
    both = run("ensemble", MODELS=members, OUTPUT_MODEL=tmp_path / "both.sdm")["OUTPUT_MODEL"]
    with pytest.raises(QgsProcessingException, match="set REVEAL_RECORDS"):
        run("exportmodel", MODEL=both, OUTPUT_MODEL=tmp_path / "copy.sdm")


def test_a_covariance_of_very_few_records_is_refused():
    values = np.r_[RECORDS[:6], OTHERS[:500]]
    samples = Samples(tuple(Variable(f"v{j}") for j in range(6)), values, np.arange(506) < 6, np.zeros(506, int))
    settings = {"NUMERATOR": "regularized", "DENOMINATOR": "gaussian"}
    with pytest.raises(SdmError, match="so few records"):
        shared_copy(fit_model(samples, method_named("plugandplay"), settings, 0, Feedback()))
