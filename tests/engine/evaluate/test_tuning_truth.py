"""Tuning and selection judged by what they do to the map of a species whose truth is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.evaluate.aicc import model_aicc
from qgis_sdm.evaluate.tuning.correlated import CorrelationSelection
from qgis_sdm.evaluate.tuning.likelihood import RecordLikelihood, gain_less_error
from qgis_sdm.evaluate.tuning.search import Search, SearchOptions
from qgis_sdm.evaluate.tuning.selection import SelectionOptions
from qgis_sdm.evaluate.tuning.unimportant import ImportanceSelection
from qgis_sdm.methods import METHODS
from qgis_sdm.model.folds import Partition, partition
from qgis_sdm.model.model import fit_model
from support import CONTINUOUS, read_raster, samples_of, shared

SHAPES = {"smooth": lambda d: 0.5**d, "sharp": lambda d: 1.0 * (d <= 1), "heavy-tailed": lambda d: 1 / (1 + d**3)}


@cache
def land():
    layers = np.array([read_raster(shared(f"data/americas/{name}.tif")) for name in CONTINUOUS], float)
    row, column = np.nonzero(np.isfinite(layers).all(axis=0))
    return pd.DataFrame(layers[:, row, column].T, columns=CONTINUOUS).assign(x=column, y=-row)


def species(seed, method="maxent", records=60, **settings):
    """A fitted model, and a function from any model of it to 1 − Schoener's D against the truth."""
    random, cells = np.random.default_rng(seed), land()
    climate = (cells[["bio1", "bio12"]] / cells[["bio1", "bio12"]].std()).to_numpy()
    distance = ((climate - random.choice(climate)) ** 2).sum(axis=1)
    truth = list(SHAPES.values())[seed % 3](distance / np.quantile(distance, 0.15))
    truth /= truth.sum()
    rows = np.r_[random.choice(len(cells), records, p=truth), random.choice(len(cells), 1000, replace=False)]
    table = cells.iloc[rows].assign(pa=np.arange(len(rows)) < records)
    samples, made = partition(samples_of(table, CONTINUOUS, added_weight=None), Partition(), seed, Feedback())

    def error(model):
        score = model.estimator.score(cells[list(model.names)].to_numpy()[::3])
        rate = np.exp(score - score.max())
        return np.abs(rate / rate.sum() - truth[::3] / truth[::3].sum()).sum() / 2

    return fit_model(samples, METHODS[method], settings, 0, Feedback(), partition=made), error


def tuned(model, **options):
    return Search(model, SearchOptions(**options), Feedback()).run()


def change(cases, improve=tuned):
    return np.mean([error(improve(model)) - error(model) for model, error in cases])


def test_default_tuning_does_not_spoil_a_default_maxent_as_the_auc_does():
    cases = [species(seed) for seed in range(9)]
    assert change(cases) <= 0.002 < 0.01 < change(cases, lambda model: tuned(model, metric="auc"))


@pytest.mark.parametrize("start", [{"REGULARIZATION": 8}, {"REGULARIZATION": 0.05}, {"FEATURES": "l"}], ids=str)
def test_default_tuning_mends_a_poor_start(start):
    assert change(species(seed, **start) for seed in (10, 11)) < -0.05


@pytest.mark.parametrize(
    ("method", "grid"),
    [
        ("boostedtrees", "TREES=100,200; DEPTH=8; SHRINKAGE=0.05"),
        ("rangebagging", ""),
        ("mahalanobis", ""),
        ("plugandplay", ""),
    ],
)
def test_default_tuning_does_not_spoil_other_methods(method, grid):
    cases = [species(seed, method, 30) for seed in (12, 13)]
    assert change(cases, lambda model: tuned(model, grid=grid)) <= 0.002


def test_default_tuning_mends_a_density_ratio_whose_kernels_are_too_narrow():
    assert change(species(seed, "plugandplay", BANDWIDTH=0.5) for seed in (14, 15, 16)) < -0.03


def test_the_likelihood_is_that_of_a_record_against_a_flat_map():
    table = pd.DataFrame({"a": [0, 1, 2, 0, 1, 2, 3], "pa": [1, 1, 1, 0, 0, 0, 0]})
    samples, rows = samples_of(table, "a"), np.ones(7, bool)
    with np.errstate(divide="ignore"):
        score = np.log([0, 1, 3, 0, 1, 3, 4])  # of mean 2 over the background
    plain = RecordLikelihood(samples, rows, False)
    assert np.exp(plain.log_likelihoods(score + 900)) == pytest.approx([0.01, 0.505, 1.495])
    assert not plain.log_likelihoods(np.full(7, -np.inf)).any()
    effort = replace(samples, bias=np.array([1, 1, 1, 1, 1, 1, 5.0]), prior=np.arange(1.0, 8))  # and now of mean 3
    assert np.exp(RecordLikelihood(effort, rows, False).log_likelihoods(score)) == pytest.approx([0.01, 0.34, 1])


def test_a_gain_in_one_block_alone_is_not_clear():
    flat = [[np.zeros(50)]] * 4
    assert gain_less_error([[np.full(50, 0.1)]] * 4, flat) == pytest.approx(0.1)
    assert gain_less_error([[np.full(50, 0.4)], *flat[1:]], flat) == pytest.approx(0.1 - (1 + 40 / 200) * 0.1)
    assert gain_less_error([[np.ones(50), -np.ones(50)]] * 4, flat) == pytest.approx(-1)


@pytest.mark.parametrize("metric", ["likelihood", "omission", "aicc"])
def test_the_table_has_every_score_of_a_plain_fit(metric):
    model = species(17)[0]
    table = pd.DataFrame(tuned(model, metric=metric, grid="REGULARIZATION=1,4; FEATURES=l,lq").history[-1].table)
    for row in table.itertuples():
        settings = {"FEATURES": row.FEATURES, "REGULARIZATION": row.REGULARIZATION}
        plain, omissions = fit_model(model.samples, model.method, settings, 0, Feedback()), []
        for fit in plain.fold_fits(Feedback()):
            score, held = fit.score[:60], model.samples.fold[:60] == fit.fold
            omissions.append(np.mean(score[held] < np.sort(score[~held])[-41]))  # the 41st of 45
        assert row.validation_omission == pytest.approx(np.mean(omissions))
        assert row.validation_auc == pytest.approx(plain.assessment.validation.auc, abs=1e-4)
        assert (row.aicc, row.parameters) == pytest.approx(
            (model_aicc(plain), plain.estimator.fit.parameter_count), abs=0.05
        )
    if metric == "omission":
        assert table["validation_omission"].is_monotonic_increasing


def test_a_flat_map_does_not_win_by_omitting_nothing():
    assert tuned(species(17)[0], metric="omission", grid="REGULARIZATION=1,1000").settings["REGULARIZATION"] == 1


def test_the_chains_three_steps_do_not_spoil_the_map():
    def chain(model):
        selected = CorrelationSelection(model, SelectionOptions("likelihood"), 0.7, "spearman", Feedback()).run()
        return ImportanceSelection(tuned(selected), SelectionOptions("likelihood"), 2, True, Feedback()).run()

    assert change((species(seed) for seed in range(20, 24)), chain) <= 0.002


def test_selections_take_omission():
    model = species(18)[0]
    reduction = ImportanceSelection(model, SelectionOptions("omission"), 100, True, Feedback())
    reduction.run()
    start = reduction.attempts[0].score.omission
    assert all(each.removed == (each.score.omission <= start + 1e-5) for each in reduction.attempts[1:])
    selection = CorrelationSelection(model, SelectionOptions("omission"), 0.7, "spearman", Feedback())
    selection.run()
    first = [each for each in selection.attempts if each.step == 1]
    assert next(each.score.omission for each in first if each.removed) == min(each.score.omission for each in first)
