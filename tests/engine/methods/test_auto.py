"""The automatic recipe, on virtual species whose true niches are known."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from qgis_sdm.core.errors import Cancelled
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Samples, Variable
from qgis_sdm.methods.auto import AUTO
from qgis_sdm.methods.auto.process import fit_process
from qgis_sdm.methods.base import Community
from qgis_sdm.methods.learners.cases import logistic
from qgis_sdm.model.file import load_model, save_model
from qgis_sdm.model.model import fit_model
from support import training

VARIABLES = (Variable("soil", ("a", "b", "c")), *(Variable(f"v{j}") for j in range(6)))
RANDOM = np.random.default_rng(0)
LAND = np.c_[RANDOM.integers(0, 3, 6000), RANDOM.normal(size=(6000, 6))]
BACKGROUND = LAND[:1500]


def niche(optimum):
    """Every species answers to one hidden gradient, and all of them favour soil 'b'."""
    gradient = LAND[:, 1:4].sum(axis=1) / 3**0.5
    return np.exp(-((gradient - optimum) ** 2) / 0.8) * np.where(LAND[:, 0] == 1, 3, 1)


def records(rate, count, seed=0):
    return LAND[np.random.default_rng(seed).choice(len(LAND), count, replace=False, p=rate / rate.sum())]


def agreement(fit, truth):
    return np.corrcoef(logistic(fit.log_ratio(LAND)), truth / (truth + truth.mean()))[0, 1]


@pytest.fixture(scope="module")
def community():
    """Four rare species, then eight common ones."""
    optima = [-0.8, -0.3, 0.3, 0.8, *np.linspace(-1.5, 1.5, 8)]
    found = [records(niche(optimum), 10 if k < 4 else 150, k) for k, optimum in enumerate(optima)]
    given = Community(VARIABLES, found, BACKGROUND, np.ones(len(BACKGROUND)))
    return given, AUTO.share(given, Feedback()), optima


def test_recovers_a_niche_whatever_the_effort():
    effort = np.exp(LAND[:, 5])
    found = records(niche(0.5) * effort, 250)
    corrected = AUTO.fit(training(found, LAND, VARIABLES, effort), {}, Feedback())
    naive = AUTO.fit(training(found, LAND, VARIABLES), {}, Feedback())
    assert agreement(corrected, niche(0.5)) > 0.85 > agreement(naive, niche(0.5))


def test_absences_give_the_probability_of_presence():
    truth = logistic(2 * BACKGROUND[:, 1] - 1.5)
    present = np.random.default_rng(1).random(len(truth)) < truth
    order = np.argsort(~present)
    samples = Samples(VARIABLES, BACKGROUND[order], present[order], np.zeros(1500, int), absences=True)
    estimator = fit_model(samples, AUTO, {}, 0, Feedback()).estimator
    assert np.abs(estimator.scaling.apply(estimator.score(BACKGROUND)) - truth).mean() < 0.06
    assert [logistic(part.log_odds(BACKGROUND)).mean() for part in estimator.fit.parts] == pytest.approx(
        [truth.mean()] * 4, abs=0.03
    )


def test_the_process_ignores_units_and_skew_and_keeps_no_record():
    found = records(niche(0), 60)

    def warped(values):
        return np.c_[values[:, 0], 1e6 * np.exp(values[:, 1:])]

    plain = fit_process(training(found, BACKGROUND, VARIABLES), Feedback())
    skewed = fit_process(training(warped(found), warped(BACKGROUND), VARIABLES), Feedback())
    assert skewed.log_ratio(warped(BACKGROUND)) == pytest.approx(plain.log_ratio(BACKGROUND), abs=0.1)
    assert np.linalg.norm(plain.centres[:, None] - plain.scores(found), axis=2).min() > 0.1


def test_rare_species_gain_from_the_others(community):
    given, borrowed, optima = community
    gains = []
    for k in range(4):
        own = training(given.records[k], BACKGROUND, VARIABLES)
        together = AUTO.fit(replace(own, borrowed=borrowed[k]), {}, Feedback())
        alone = AUTO.fit(own, {}, Feedback())
        gains.append(agreement(together, niche(optima[k])) - agreement(alone, niche(optima[k])))
    assert np.mean(gains) > 0.05


def test_what_all_species_share_is_not_taken_for_bias(community):
    _, borrowed, _ = community
    score = borrowed[7].fit.log_ratio(LAND)
    assert score[LAND[:, 0] == 1].mean() - score[LAND[:, 0] != 1].mean() == pytest.approx(np.log(3), abs=0.45)


def test_borrowing_matches_by_name_and_leaves_validation_alone(community, tmp_path):
    given, borrowed, _ = community
    values = np.vstack([given.records[0], BACKGROUND])[:, ::-1].copy()
    values[:, -1] = 2 - values[:, -1]
    variables = (*VARIABLES[:0:-1], Variable("soil", ("c", "b", "a")))
    presence = np.arange(len(values)) < 10
    samples = Samples(variables, values, presence, np.where(presence, 1 + np.arange(len(values)) % 2, 0))
    alone, together = (fit_model(samples, AUTO, {}, 0, Feedback(), borrowed=each) for each in (None, borrowed[0]))
    assert together.assessment.validation.auc == alone.assessment.validation.auc
    assert any("left out of validation" in note for note in together.ledger.notes)
    save_model(together, tmp_path / "rare.sdm")
    estimator = load_model(tmp_path / "rare.sdm").estimator
    network, used = estimator.fit.parts[-1], estimator.domain.select(values[10:])
    assert network.log_odds(used) == pytest.approx(borrowed[0].fit.log_ratio(BACKGROUND), abs=1e-5)


def test_sharing_survives_a_constant_column_and_ignores_threads(community, monkeypatch):
    given = community[0]
    padded = Community(
        (*VARIABLES, Variable("flat")),
        [np.c_[each, np.ones(len(each))] for each in given.records],
        np.c_[BACKGROUND, np.ones(1500)],
        given.weights,
    )
    monkeypatch.setenv("SDM_THREADS", "1")
    borrowed = AUTO.share(padded, Feedback())[2]
    assert borrowed.variables == VARIABLES
    assert np.array_equal(borrowed.fit.log_ratio(LAND), community[1][2].fit.log_ratio(LAND))


def test_two_species_are_too_few_to_share(community):
    feedback = Feedback()
    assert AUTO.share(replace(community[0], records=community[0].records[:2]), feedback) == [None, None]
    assert "on its own" in feedback.notes[0]


def test_sharing_can_be_cancelled(community):
    answers = iter([False] * 50)
    with pytest.raises(Cancelled):
        AUTO.share(community[0], Feedback(is_cancelled=lambda: next(answers, True)))


def test_needs_no_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    records = LAND[LAND[:, 1] > 2]
    fit = AUTO.fit(training(records[:20], BACKGROUND, VARIABLES), {}, Feedback())
    assert np.median(fit.log_ratio(records[20:])) > np.quantile(fit.log_ratio(BACKGROUND), 0.9)
