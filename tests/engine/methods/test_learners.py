"""Forests, boosted trees and networks, against scikit-learn's own predictions and against known truth."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeRegressor

import qgis_sdm
from qgis_sdm.core.errors import Cancelled, SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import UNSEEN, Variable
from qgis_sdm.core.storing import decode, encode
from qgis_sdm.methods import METHODS
from qgis_sdm.methods.base import TrainingData
from qgis_sdm.methods.learners import regions
from qgis_sdm.methods.learners.cases import logistic
from qgis_sdm.methods.learners.splits import Splits
from qgis_sdm.methods.learners.trees import NodeArrays, Trees
from support import ROOT, training

SMOOTH = {
    "randomforest": {"TREES": 60, "NODE_SIZE": 80},
    "boostedtrees": {"TREES": 100, "SHRINKAGE": 0.06, "DEPTH": 2},
    "neuralnetwork": {"SIZE": 3},
}
each_learner = pytest.mark.parametrize("name", SMOOTH)


def fit(name, rows, feedback=None, **settings):
    method = METHODS[name]
    return method.fit(rows, method.resolve(SMOOTH[name] | settings), feedback or Feedback())


def surveyed(values, present, variables=None):
    """Presences and true absences, as the common code passes them."""
    variables = variables or tuple(Variable(f"v{j}") for j in range(values.shape[1]))
    return TrainingData(variables, values[present], values, np.ones(len(values)), present, absences=True)


@pytest.fixture(scope="module")
def niche():
    random = np.random.default_rng(0)
    return training(random.normal([1, 0, 0], [0.5, 1, 1], (150, 3)), random.normal(size=(700, 3)))


@pytest.mark.parametrize("rows", [0, 1, 63, 65, 9000])
def test_trees_reach_the_leaves_that_scikit_learn_reaches(rows):
    random = np.random.default_rng(rows)
    x, probe = random.integers(0, 20, (400, 3)), random.integers(-2, 22, (rows, 3)).astype(float)
    peers = [DecisionTreeRegressor(max_leaf_nodes=n).fit(x, random.random(400)).tree_ for n in (2, 9, 100)]
    peers.append(DecisionTreeRegressor().fit(x, np.ones(400)).tree_)  # a bare root
    roots = np.cumsum([0] + [peer.node_count for peer in peers[:-1]])
    children = [np.c_[peer.children_left, peer.children_right] + root for peer, root in zip(peers, roots, strict=True)]
    split = [np.where(peer.feature < 0, -1, 19 * peer.feature + peer.threshold.astype(int)) for peer in peers]
    codes = np.concatenate([np.arange(peer.node_count) for peer in peers])
    splits = Splits(np.tile(np.arange(19, dtype=np.float32) + 0.5, 3), np.full(3, 19), np.zeros(3, bool))
    reached = np.full((len(peers), rows), -1)
    for trees, some, tile in Trees.of(NodeArrays(roots, np.vstack(children), np.hstack(split)), codes, splits).leaves(
        probe
    ):
        reached[trees, some] = tile
    assert np.array_equal(reached, [peer.apply(probe.astype(np.float32)) for peer in peers])


def test_a_large_map_gets_the_same_votes_from_its_regions(monkeypatch):
    monkeypatch.setattr(regions, "LEAST_NODES", 200)
    monkeypatch.setattr(regions, "ROWS_BEFORE_HALVING", 100)
    rng = np.random.default_rng(5)
    values = np.c_[rng.integers(0, 4, 900), rng.integers(0, 30, (900, 2))].astype(float)
    variables = (Variable("soil", tuple("abcd")), Variable("x"), Variable("y"))
    forest = fit("randomforest", surveyed(values, rng.random(900) < 0.4, variables), TREES=9, NODE_SIZE=3)
    probe = np.c_[rng.integers(-1, 4, 9000), rng.integers(-2, 62, (9000, 2)) / 2]  # half of them exactly on a cut
    assert np.array_equal(forest.log_ratio(probe), forest.staged_log_odds(probe, [9])[9])
    assert forest._everywhere._halves[-1]._halves


@each_learner
def test_absences_give_the_plain_probability(name):
    random = np.random.default_rng(1)
    values = random.uniform(-2, 2, (3000, 2))
    truth = logistic(1.5 * values[:, 0] - 2)
    predicted = logistic(fit(name, surveyed(values, random.random(3000) < truth)).log_ratio(values))
    assert predicted.mean() == pytest.approx(truth.mean(), abs=0.02)
    assert np.abs(predicted - truth).mean() < 0.06


@each_learner
def test_weights_remove_sampling_bias_and_classes_are_balanced(name):
    """The species is everywhere alike, but effort rises with the predictor."""
    random = np.random.default_rng(2)
    records, background = random.normal(0.8, 1, (1500, 1)), random.normal(size=(5000, 1))
    probe = np.linspace(-0.5, 1.5, 50)[:, None]
    naive = fit(name, training(records, background)).log_ratio(probe)
    corrected = fit(name, training(records, background, weights=np.exp(0.8 * background[:, 0]))).log_ratio(probe)
    assert np.polyfit(probe[:, 0], naive, 1) == pytest.approx([0.8, -0.32], abs=0.25)
    assert np.polyfit(probe[:, 0], corrected, 1) == pytest.approx([0, 0], abs=0.2)


@each_learner
def test_appended_copies_change_nothing(name, niche):
    background = np.vstack([niche.background, niche.presences])
    appended = np.arange(len(background)) >= len(niche.background)
    longer = replace(niche, background=background, weights=np.ones(len(background)), appended=appended)
    assert np.array_equal(fit(name, longer).log_ratio(background), fit(name, niche).log_ratio(background))


@each_learner
def test_class_codes_are_not_numbers(name):
    random = np.random.default_rng(3)
    values = np.c_[random.integers(0, 6, 900), random.normal(size=900)]
    present = random.random(900) < np.where(values[:, 0] % 2, 0.9, 0.1)
    fitted = fit(name, surveyed(values, present, (Variable("soil", tuple("abcdefg")), Variable("noise"))))
    *seen, absent, unseen = logistic(fitted.log_ratio(np.c_[[0, 1, 2, 3, 4, 5, 6, UNSEEN], np.zeros(8)]))
    assert seen == pytest.approx([0.1, 0.9] * 3, abs=0.2)
    assert absent == unseen


def test_a_boosted_stump_is_the_best_newton_step():
    values, present = np.arange(10.0)[:, None], np.arange(10) >= 6
    stump = fit("boostedtrees", surveyed(values, present), TREES=1, DEPTH=1, SHRINKAGE=0.5, BAG_FRACTION=1)
    left, right = 6 * -0.4 / (6 * 0.24 + 1), 4 * 0.6 / (4 * 0.24 + 1)
    assert stump.log_ratio(np.array([[5.49], [5.51]])) == pytest.approx(np.log(4 / 6) + 0.5 * np.array([left, right]))


@pytest.mark.parametrize("odd_one", [0, 62, 63, 149])
def test_boosting_finds_one_class_among_many(odd_one):
    values = np.c_[np.arange(600) % 2, np.arange(600) // 4]
    variables = (Variable("side", ("a", "b")), Variable("unit", tuple(map(str, range(150)))))
    present = values[:, 1] == odd_one
    stump = fit("boostedtrees", surveyed(values.astype(float), present, variables), TREES=1, DEPTH=1, BAG_FRACTION=1)
    assert np.array_equal(stump.log_ratio(values.astype(float)) > stump.intercept, present)


def test_depth_counts_splits(niche):
    for depth in 1, 3, 7:
        assert len(np.unique(fit("boostedtrees", niche, TREES=1, DEPTH=depth).log_ratio(niche.background))) == depth + 1


def test_network_agrees_with_scikit_learn():
    """Our decay also shrinks the hidden units' biases, as nnet's does, hence the tolerance."""
    random = np.random.default_rng(4)
    values = random.normal(size=(1500, 2))
    present = random.random(1500) < logistic(1 - 2 * values[:, 0] ** 2 + values[:, 1])
    peer = MLPClassifier((3,), activation="logistic", solver="lbfgs", alpha=0.02, max_iter=2000, random_state=0)
    expected = peer.fit(values, present).predict_proba(values)[:, 1]
    ours = logistic(fit("neuralnetwork", surveyed(values, present), DECAY=0.01).log_ratio(values))
    assert np.abs(ours - expected).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("randomforest", {"TREES": (7, 20, 45), "NODE_SIZE": (1, 6), "SPLITS": ("best", "random")}),
        ("boostedtrees", {"TREES": (1, 30, 140), "DEPTH": (1, 3)}),
        ("neuralnetwork", {"ITERATIONS": (1, 12, 1000), "SIZE": (2, 5)}),
    ],
)
def test_a_sweep_equals_cold_fits(name, grid, niche):
    method = METHODS[name]
    candidates = [method.resolve(dict(zip(grid, values, strict=True))) for values in product(*grid.values())]
    swept = list(method.sweep(niche, candidates, niche.background, Feedback()))
    assert sorted(each.position for each in swept) == list(range(len(candidates)))
    for each in swept:
        cold = method.fit(niche, candidates[each.position], Feedback())
        assert each.log_ratio == pytest.approx(cold.log_ratio(niche.background), abs=1e-12)


@each_learner
def test_only_the_seed_changes_a_fit(name, niche, monkeypatch):
    scores = []
    for threads, seed in ("1", 0), ("3", 0), ("1", 1):
        monkeypatch.setenv("SDM_THREADS", threads)
        scores.append(fit(name, replace(niche, seed=seed)).log_ratio(niche.background))
    assert np.array_equal(scores[0], scores[1])
    assert not np.array_equal(scores[0], scores[2])


@each_learner
def test_a_stored_fit_predicts_each_row_alike(name, niche):
    fitted, arrays = fit(name, niche), []
    restored = decode(json.loads(json.dumps(encode(fitted, arrays))), arrays)
    probe = np.vstack([niche.background, np.full((1, 3), 1e30)]).astype(np.float32)
    expected = fitted.log_ratio(probe.astype(float))
    assert np.isfinite(expected).all()
    assert restored.log_ratio(np.asfortranarray(probe[::-3])) == pytest.approx(expected[::-3], abs=1e-12)


@each_learner
def test_a_fit_can_be_cancelled(name, niche):
    answers = iter([False, False])
    with pytest.raises(Cancelled):
        fit(name, niche, Feedback(is_cancelled=lambda: next(answers, True)))


@each_learner
def test_a_fit_needs_rows_to_contrast(name, niche):
    with pytest.raises(SdmError, match="no background points or absences"):
        fit(name, replace(niche, appended=np.ones(len(niche.background), bool)))


def test_without_scikit_learn_a_forest_predicts_but_does_not_grow(niche, tmp_path, monkeypatch):
    fitted, arrays = fit("randomforest", niche), []
    np.savez(tmp_path / "fit.npz", json.dumps(encode(fitted, arrays)), niche.presences, *arrays)
    script = """
import json, sys
sys.modules["sklearn"] = None
import numpy, qgis_sdm.methods, qgis_sdm.core.storing
text, values, *arrays = numpy.load(sys.argv[1]).values()
print(qgis_sdm.core.storing.decode(json.loads(str(text)), arrays).log_ratio(values).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "fit.npz"], cwd=ROOT)
    assert json.loads(printed) == fitted.log_ratio(niche.presences).tolist()
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(SdmError, match="pip install scikit-learn"):
        fit("randomforest", niche)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("contrast", ["background", "absences"])
@pytest.mark.parametrize(
    ("method", "settings"), [("randomforest", {"NODE_SIZE": 1}), ("plugandplay", {"BANDWIDTH": 0.6}), ("auto", {})]
)
def test_the_range_of_a_method_that_memorises_holds_new_records(contrast, method, settings):
    rng = np.random.default_rng(0)
    records, others = rng.normal([1, 0, 0, 0], 1, (1400, 4)), rng.normal(size=(6000, 4))
    given = {contrast: others[: 5000 if contrast == "background" else 400], "fields": list("abcd")}
    model = qgis_sdm.fit(records[:400], **given, method=method, settings=settings, validation="none")
    cut = model.range_thresholds(Feedback())["equal-sensitivity-specificity"]
    found = (model.estimator.score(records[400:]) >= cut).mean()
    excluded = (model.estimator.score(others[5000:]) < cut).mean()
    assert found == pytest.approx(excluded, abs=0.12)


def test_a_forest_of_five_records_is_not_flat(niche):
    forest = fit("randomforest", replace(niche, presences=niche.presences[:5]), NODE_SIZE=10)
    assert forest.log_ratio(niche.presences).mean() > forest.log_ratio(niche.background).mean() + 0.3
