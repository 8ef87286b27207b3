"""Searches: warm scores against cold fits, the published result, and what users type and see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pages import Parsed

from qgis_sdm.core.arrays import log_sum_exp
from qgis_sdm.core.errors import Cancelled, SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import TEST
from qgis_sdm.evaluate.aicc import Likelihood
from qgis_sdm.evaluate.tuning.genetic import GeneticOptions
from qgis_sdm.evaluate.tuning.grid import ParameterGrid
from qgis_sdm.evaluate.tuning.search import Search, SearchOptions
from qgis_sdm.methods import METHODS
from qgis_sdm.methods.maxent import MAXENT
from qgis_sdm.methods.maxent.features import Features
from qgis_sdm.methods.maxent.solver import solve
from qgis_sdm.model.folds import Partition, partition
from qgis_sdm.model.model import fit_model
from qgis_sdm.model.training import Problem
from qgis_sdm.report.page import render
from qgis_sdm.report.tuning import search_page
from support import CONTINUOUS, climate_sites, samples_of

PUBLISHED = "REGULARIZATION=0.1:4.88:0.02; FEATURES=l,lh,lqp,lqph,lqpht"


def model_of(large=False, scheme="spatial", folds=2, test=0.0, method=MAXENT, settings=None, **fields):
    names = [*CONTINUOUS, "biome"] if not large and method is MAXENT else CONTINUOUS
    samples = samples_of(climate_sites(400, 5000) if large else climate_sites(), names, ["biome"], **fields)
    samples, made = partition(samples, Partition(scheme, folds, test), 0, Feedback())
    return fit_model(samples, method, settings or {}, 0, Feedback(), partition=made)


def searched(model, feedback=None, metric="auc", **options):
    search = Search(model, SearchOptions(metric=metric, **options), feedback or Feedback())
    search.run()
    return search


def cold(model, settings, metric):
    fitted = fit_model(model.samples, model.method, {**model.settings, **settings}, model.seed, Feedback())
    if metric == "aicc":  # of a fit that has not seen the records held apart
        estimator = Problem(model.samples, model.samples.usable, model.seed, Feedback()).train(
            model.method, fitted.settings, Feedback()
        )
        return Likelihood(model.samples).aicc(estimator.score(model.samples.values), estimator.fit.parameter_count)
    return np.mean([getattr(fold, metric) for fold in fitted.assessment.folds])


def test_grids_are_read_as_typed():
    grid = ParameterGrid.parse(PUBLISHED, MAXENT)
    assert grid.shape == (240, 5)
    assert grid.values["REGULARIZATION"] == tuple((10 + 2 * step) / 100 for step in range(240))
    assert ParameterGrid.parse(" features = HQ, qh ,l,regularization=3:1:-1, 0.5;", MAXENT).values == {
        "FEATURES": ("qh", "l"),
        "REGULARIZATION": (0.5, 1, 2, 3),
    }
    assert ParameterGrid.parse("DEPTH=1:3", METHODS["boostedtrees"]).values == {"DEPTH": (1, 2, 3)}
    for pasted in "'REGULARIZATION=1 : 2 : 1; FEATURES=l lq'", 'REGULARIZATION=c(1, 2), FEATURES=["l", "lq"]':
        assert ParameterGrid.parse(pasted, MAXENT).values == {"REGULARIZATION": (1, 2), "FEATURES": ("l", "lq")}
    assert ParameterGrid.parse("REGULARIZATION=0,1,2", MAXENT).shape == (3,)
    assert ParameterGrid.parse("", MAXENT).size == 50


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("BETA=1,2", "no setting 'BETA'.*REGULARIZATION"),
        ("1,2", "NAME="),
        ("FEATURES=", "no values"),
        ("FEATURES=lx", "letters from"),
        ("FEATURES=l; FEATURES=q", "twice"),
        ("REGULARIZATION=-1,1", "at least 0"),
        *(
            (f"REGULARIZATION={text}", "start:stop:step")
            for text in ("1:5", "1:5:0", "5:1:1", "1:inf:1", "nan:1:1", "a:b:c", "1:1:5")
        ),
        *((f"REGULARIZATION={text}", "like 0.5") for text in ("0,5", "1, 1,5, 2", "0,5,1,1,5", "1:4:0,5", "1,000")),
        ("REGULARIZATION=0:1000:1e-9", "over 10,000 values"),
        ("REGULARIZATION=0:9:0.001; FEATURES=l,q", "18,002 combinations, and the limit is 10,000"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(SdmError, match=message):
        Search(model_of(settings={"FEATURES": "l"}), SearchOptions(grid=grid), Feedback())


@pytest.mark.parametrize(("metric", "tolerance"), [("auc", 1e-4), ("tss", 1e-3), ("boyce", 2e-3), ("aicc", 0.05)])
def test_the_path_scores_as_cold_fits_do(metric, tolerance):
    bias, prior = np.random.default_rng(0).lognormal(0, 0.5, (2, 1116))
    model = model_of(test=0.1, bias=bias, prior=prior)
    search = searched(model, metric=metric, grid="REGULARIZATION=0.5:3:0.05; FEATURES=lqp,lqpht")
    assert len(search.tried) == 102
    for trial in search.ranked[::10]:
        assert trial.score.value == pytest.approx(cold(model, trial.settings, metric), abs=tolerance, nan_ok=True)
    values = [trial.score.value for trial in search.ranked]
    assert values[0] == (np.nanmin(values) if metric == "aicc" else np.nanmax(values))
    assert search.result.settings == search.ranked[0].settings
    assert search.result.optimistic


@pytest.mark.parametrize(
    ("method", "grid"),
    [
        ("boostedtrees", "TREES=5,20; DEPTH=1,3"),
        ("randomforest", "TREES=5,20; NODE_SIZE=1,10"),
        ("mahalanobis", "COVARIANCE=sample,mcd"),
    ],
)
def test_other_methods_score_as_cold_fits_do(method, grid):
    model = model_of(method=METHODS[method], settings={"TREES": 5} if "TREES" in grid else {})
    for trial in searched(model, grid=grid).ranked:
        assert trial.score.value == pytest.approx(cold(model, trial.settings, "auc"), abs=1e-4)


def test_a_genetic_search_grows_each_forest_once(monkeypatch):
    forest, sweeps = METHODS["randomforest"], []
    model, grid = model_of(method=forest, settings={"TREES": 4}), "TREES=2:12; VARIABLES_PER_SPLIT=2,3; NODE_SIZE=5,20"
    whole = searched(model, grid=grid).tried
    monkeypatch.setitem(
        METHODS, forest.id, replace(forest, sweep=lambda *given: sweeps.append(1) or forest.sweep(*given))
    )
    tried = searched(model, search="genetic", grid=grid, genetic=GeneticOptions(5)).tried
    assert len(sweeps) == 2 * 2  # values of VARIABLES_PER_SPLIT × folds
    assert 5 < len(tried) <= 15
    assert all(trial.score == whole[candidate].score for candidate, trial in tried.items())


def test_the_genetic_search_comes_close_to_the_published_grid():
    """The whole grid is in benchmarks/tuning.py; here is the class that wins it."""
    model = model_of(large=True, scheme="random", folds=10)
    best = searched(model, grid="REGULARIZATION=0.1:1:0.02; FEATURES=lqp").ranked[0].score.value
    assert best >= 0.857 - 0.005
    genetic = searched(model, search="genetic", grid=PUBLISHED)
    assert genetic.ranked[0].score.value >= best - 0.005
    assert 50 <= len(genetic.tried) <= 60
    for before, after in zip(genetic.populations, genetic.populations[1:], strict=False):
        assert len(after) == 20
        assert set(before[:8]) <= set(after)


def test_children_take_after_their_parents_unless_they_mutate():
    parents, shape = [(0, 0, 0), (1, 1, 1)] * 10, (2, 9, 9)
    for chance, new in ((0, 0), (1, 1)):
        genetic = GeneticOptions(keep_best=0.1, keep_random=0, mutation_chance=chance)
        children = np.array(genetic.next_generation(parents, shape, (), np.random.default_rng(0))[2:])
        assert len(children) == 18
        assert ((children > 1).sum(axis=1) == new).all()
        assert set(children[:, 0]) == {0, 1}


def test_the_seed_decides_a_search_and_threads_do_not(monkeypatch):
    model, tables = model_of(), []
    for threads, seed in ((1, 0), (3, 0), (1, 1)):
        monkeypatch.setenv("SDM_THREADS", str(threads))
        tables.append(searched(model, search="random", genetic=GeneticOptions(6), seed=seed).table())
    assert len(tables[0]["rank"]) == 6
    assert tables[0] == tables[1] != tables[2]


@pytest.mark.parametrize("metric", ["auc", "likelihood"])
def test_held_apart_records_play_no_part(metric):
    model = model_of(test=0.25)
    values = model.samples.values.copy()
    values[model.samples.fold == TEST, :8] *= 3
    altered = fit_model(replace(model.samples, values=values), MAXENT, {}, 0, Feedback())
    first, second = (
        searched(each, None, metric, grid="REGULARIZATION=1:3:1; FEATURES=lq,h") for each in (model, altered)
    )
    pd.testing.assert_frame_equal(pd.DataFrame(first.table()), pd.DataFrame(second.table()), check_exact=True)
    assert first.result.assessment.test.auc != second.result.assessment.test.auc


def test_a_failed_candidate_is_marked_and_the_search_goes_on(monkeypatch):
    def fit(training, settings, feedback):
        if settings["REGULARIZATION"] == 2:
            raise SdmError("Too few records.")
        return MAXENT.fit(training, settings, feedback)

    def sweep(training, candidates, values, feedback):
        yield from MAXENT.sweep(training, candidates[:1], values, feedback)
        raise SdmError("The sweep stopped.")

    model, feedback = model_of(), Feedback()
    monkeypatch.setitem(METHODS, "maxent", replace(MAXENT, fit=fit, sweep=sweep))
    search = searched(model, feedback, grid="REGULARIZATION=1:3:1")
    assert search.table()["note"][1:] == ("", "Failed. Too few records.")
    assert "1 of the 3 candidates" in feedback.warnings[0]
    assert "Failed. Too few records." in Parsed(render(search_page(search))).text
    monkeypatch.setitem(METHODS, "maxent", replace(MAXENT, fit=fit, sweep=None))
    with pytest.raises(SdmError, match=r"No candidate.*Too few records"):
        searched(model, grid="REGULARIZATION=2")


def test_multipliers_without_an_optimum_fail_alone():
    """Without the records in the background, a light penalty lets the gain grow for ever."""
    model = model_of(scheme="none", settings={"FEATURES": "l"}, add_occurrences=False)
    table = searched(model, metric="aicc", grid="FEATURES=lqph; REGULARIZATION=0.02:0.1:0.02,4,4.1").table()
    failed = {value for value, note in zip(table["REGULARIZATION"], table["note"], strict=True) if "no optimum" in note}
    assert failed == {0.02, 0.04, 0.06, 0.08, 0.1}


def test_sdmtunes_ranking_is_an_option_that_never_aborts():
    model = model_of(scheme="none")
    others = [model_of(scheme="none", settings={"FEATURES": classes, "REGULARIZATION": 8}) for classes in ("l", "lq")]
    ranks = [each.estimator.score(model.samples.values).argsort().argsort() for each in (model, *others)]
    worst = np.min(ranks, axis=0)
    easy = model.samples.presence & (worst > np.quantile(worst[model.samples.presence], 0.8))  # for every candidate
    easy[::2] = False  # the fit must keep some like them
    model = fit_model(replace(model.samples, fold=easy.astype(int)), MAXENT, {}, 0, Feedback())
    ranked = searched(model, grid="REGULARIZATION=1,2,8; FEATURES=l,lq", overfitted_first=True).ranked
    excess = [trial.score.value - trial.score.training for trial in ranked]
    assert excess == sorted(excess)
    assert excess[0] > 0


def test_a_tuned_model_loses_the_warning_about_its_weak_start():
    weak = model_of(settings={"REGULARIZATION": 1000})
    assert weak.assessment.verdict.grade == "unproven"
    tuned = searched(weak, grid="REGULARIZATION=1").result
    assert tuned.assessment.verdict.grade != "unproven" and not tuned.ledger.warnings


def test_what_a_metric_cannot_judge_is_refused():
    unfolded = model_of(scheme="none")
    assert searched(unfolded, metric="aicc", grid="REGULARIZATION=1,2").table()["delta_aicc"][0] == 0
    few = samples_of(climate_sites()[110:], CONTINUOUS)
    single = fit_model(partition(few, Partition("leave-one-out"), 0, Feedback())[0], MAXENT, {}, 0, Feedback())
    for model, options, message in [
        (unfolded, SearchOptions(), "no validation folds.*aicc"),
        (single, SearchOptions(metric="boyce"), "one record"),
        (model_of(method=METHODS["mahalanobis"]), SearchOptions(metric="aicc"), "Maxent only"),
        (replace(single, method_id="auto"), SearchOptions(), "no settings"),
        (replace(single, samples=None), SearchOptions(), "holds no records"),
        (single, SearchOptions("genetic", grid="REGULARIZATION=1:50:1"), "two or more settings"),
        (single, SearchOptions("genetic", genetic=GeneticOptions(keep_best=0.9)), "room for a child"),
    ]:
        with pytest.raises(SdmError, match=message):
            Search(model, options, Feedback())


def test_contributions_add_up_to_the_gain_and_find_the_cause():
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 3))
    chance = np.exp(1.5 * values[:, 0] + 0.7 * values[:, 1])
    table = pd.DataFrame(np.r_[values[random.choice(2000, 400, p=chance / chance.sum())], values], columns=[*"abc"])
    samples = samples_of(table.assign(pa=table.index < 400), "abc")
    rows = Problem(samples, samples.usable, 0, Feedback()).training
    credit = MAXENT.contribution(rows, {"FEATURES": "l", "REGULARIZATION": 1}, Feedback())
    features = Features(rows, "l")
    beta = solve(features, rows.weights, features.penalty, Feedback())
    fit = features.fitted(beta)
    gain = fit.log_ratio(rows.presences).mean() - log_sum_exp(fit.log_ratio(rows.background), 1 / len(rows.weights))
    assert credit.sum() == pytest.approx(gain - features.penalty @ np.abs(beta), rel=0.01)
    assert credit / credit.sum() == pytest.approx(np.array([1.5, 0.7, 0]) ** 2 / (1.5**2 + 0.7**2), abs=0.06)
    assert not MAXENT.contribution(rows, {"FEATURES": "l", "REGULARIZATION": 1e5}, Feedback()).any()


def test_a_search_checks_for_cancelling_within_one_path():
    checks = []
    feedback = Feedback(is_cancelled=lambda: checks.append(1) or len(checks) > 20)
    search = Search(model_of(), SearchOptions(grid="REGULARIZATION=0.1:4.88:0.02"), feedback)
    with pytest.raises(Cancelled):
        search.run()
    assert not search.tried
