"""Each shortcut that saves time on a large study, against the long way round."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn.ensemble import ExtraTreesRegressor

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import UNSEEN
from qgis_sdm.core.storing import decode, encode
from qgis_sdm.methods import lobag
from qgis_sdm.methods.densities import kde, kernels
from qgis_sdm.methods.densities.kernels import KernelSum
from qgis_sdm.methods.densities.reduction import KEPT, KernelSumByClass, quickened
from qgis_sdm.methods.learners.extra_trees import grow_extra_trees
from qgis_sdm.methods.learners.forest import RANDOM_FOREST
from qgis_sdm.methods.learners.splits import Binned, Splits
from qgis_sdm.model.metrics import auc
from support import training


def climate(rng, rows, predictors=8):
    """Skewed predictors that share three gradients."""
    gradients = rng.gamma(6, size=(rows, 3)) / 6**0.5
    mixes = np.random.default_rng(0).normal(size=(3, predictors)) / 3**0.5
    return gradients @ mixes + 0.15 * rng.normal(size=(rows, predictors))


def kernel_sum(centres, width, classes=()):
    widths = np.full((1, centres.shape[1] - len(classes)), width)
    return KernelSum(centres, np.full((1, len(centres)), 1 / len(centres)), widths, classes)


def test_a_reduced_density_is_within_two_percent_at_new_places():
    rng = np.random.default_rng(1)
    whole, places = kernel_sum(climate(rng, 8000), 0.9), climate(rng, 3000)
    fewer = quickened(whole, rng)
    errors = np.abs(fewer.log_density(places) - whole.log_density(places))
    assert len(fewer.centres) == KEPT
    assert np.sqrt(np.mean(errors**2)) < 0.02 and np.quantile(errors, 0.999) < 0.15


def test_kernels_that_hardly_overlap_are_all_kept():
    rng = np.random.default_rng(2)
    whole = kernel_sum(climate(rng, 5000), 0.15)
    assert quickened(whole, rng) is whole


@pytest.mark.parametrize("smoothing", [1, 0])
def test_a_density_split_by_class_is_the_same_density(smoothing):
    rng = np.random.default_rng(3)
    centres = np.c_[climate(rng, 600, 2), rng.integers(3, size=600), rng.integers(48, size=600)]
    kernels = kde.class_kernel(np.ones(3, bool), 1, 100), kde.class_kernel(np.arange(50) < 49, smoothing, 100)
    whole, places = kernel_sum(centres, 0.5, kernels), centres[:200].copy()
    places[:3, 3] = 48, 49, UNSEEN  # a class without kernels, one that training did not see, and an unknown one
    arrays = []
    split = decode(encode(quickened(whole, None), arrays), arrays)
    assert isinstance(split, KernelSumByClass)
    np.testing.assert_allclose(split.log_density(places), whole.log_density(places), rtol=1e-9)


def test_one_kernel_for_all_outlines_changes_the_map_less_than_another_seed(monkeypatch):
    rng = np.random.default_rng(4)
    data, places = training(climate(rng, 250, 4), climate(rng, 10, 4)), 1.2 * climate(rng, 2000, 4)

    def suitability(seed):
        fit = lobag.LOBAG.fit(replace(data, seed=seed), lobag.LOBAG.resolve({"VOTES": 40}), Feedback())
        return np.exp(fit.log_ratio(places))

    shared = suitability(0)
    monkeypatch.setattr(lobag, "SHARED_FROM", 1000)
    assert 0 < np.std(shared - suitability(0)) < np.std(suitability(1) - suitability(0))


def test_a_quick_forest_scores_new_records_as_the_whole_forest_does():
    rng = np.random.default_rng(5)
    land = climate(rng, 20_000, 4)
    rate = np.exp(-np.square(land[:, :2] - land[0, :2]).sum(axis=1))
    records = land[rng.choice(len(land), 2500, p=rate / rate.sum())]
    data, settings = training(records[:500], land[:2000]), RANDOM_FOREST.resolve({"TREES": 300})
    whole, quick = (RANDOM_FOREST.fit(replace(data, quick=each), settings, Feedback()) for each in (False, True))
    scores = [auc(fit.log_ratio(records[500:]), fit.log_ratio(land[-5000:]), None) for fit in (whole, quick)]
    assert (whole.voting_trees, quick.voting_trees) == (300, 100)
    assert scores[1] == pytest.approx(scores[0], abs=0.003)


def test_extremely_randomised_trees_are_those_of_scikit_learn():
    rng = np.random.default_rng(6)
    bins = np.c_[rng.integers(40, size=(600, 3)), rng.random((600, 5)) < 0.03].astype(np.uint8)
    bins[500:] = bins[400:500]  # twins, which no split can part
    present = 1.0 * (rng.random(600) < np.where(bins[:, 0] > 20, 0.8, 0.1))
    splits = Splits(np.tile(np.arange(40, dtype=np.float32) + 0.5, 8), np.full(8, 40), np.zeros(8, bool))
    draws, keys = [(np.arange(600), np.ones(600, int))] * 200, rng.integers(2**63, size=200).astype(np.uint64)
    ours = grow_extra_trees(Binned(bins, 40 * np.arange(8), splits), present, draws, keys, 2, 10)
    theirs = ExtraTreesRegressor(200, max_features=2, min_samples_split=11, random_state=0).fit(bins, present)
    places, at = np.c_[rng.integers(40, size=(300, 3)), np.zeros((300, 5))], np.tile(np.arange(200), (300, 1))
    while (inner := ours.split[at] >= 0).any():
        column, cut = np.divmod(ours.split[at], 40)
        at = np.where(inner, ours.children[at, 1 * (np.take_along_axis(places, column, axis=1) > cut)], at)
    assert len(ours.tree) == pytest.approx(sum(tree.tree_.node_count for tree in theirs), rel=0.03)
    assert np.std(ours.share[at].mean(axis=1) - theirs.predict(places)) < 0.025


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-3), (np.float64, 1e-9)])
def test_narrow_kernels_skip_most_chunks_and_give_the_whole_sum(dtype, error, monkeypatch):
    rng = np.random.default_rng(0)
    centres, rows = rng.normal(size=(2000, 5)), rng.normal(0, 1.5, (400, 5)).astype(dtype)
    weights, widths = rng.lognormal(0, 2, (2, 2000)), np.array([[0.05, 0.5, 1, 1, 1], [0.07, 0.3, 1, 2, 1]])
    terms = [
        np.log(own) + stats.norm.logpdf(rows[:, None].astype(float), centres, width).sum(axis=2)
        for own, width in zip(weights, widths, strict=True)
    ]
    worked, log_sum = [], kernels._Chunk.log_sum
    monkeypatch.setattr(kernels._Chunk, "log_sum", lambda chunk, some: worked.append(len(some)) or log_sum(chunk, some))
    found = kernels.KernelSum(centres, weights, widths).log_density(rows)
    assert found == pytest.approx(special.logsumexp(np.hstack(terms), axis=1), abs=error, rel=error / 100)
    assert sum(worked) * kernels.CHUNK < 0.6 * weights.size * len(rows)
