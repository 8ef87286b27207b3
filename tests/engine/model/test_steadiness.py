"""A range must not turn on one record, the seed, or the order of the predictors; and its interval must be honest."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from virtual_futures import Climate, round_a_city

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.reasons import Reason
from qgis_sdm.fitting.effort import by_effort
from qgis_sdm.model.alternatives import Alternatives
from qgis_sdm.model.intervals import Doubt, Interval, tells_area, tells_change
from qgis_sdm.model.thresholds import DEFAULT_RULE, range_threshold
from qgis_sdm.predict.sharing import exported
from qgis_sdm.rasters.sites import Sites

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def iberia(tmp_path_factory):
    return Climate("Iberia", 4, tmp_path_factory.mktemp("iberia"))


def fitted(climate, records, **options):
    return qgis_sdm.fit(records, **{"predictors": climate.paths[0], "validation": "none"} | options)


def area(climate, model):
    return climate.area @ (model.estimator.score(climate.values[0]) >= model.range_thresholds(Feedback())[DEFAULT_RULE])


def test_one_record_or_the_seed_hardly_moves_the_area(iberia):
    moves = []
    for seed in range(3):
        records = iberia.species(3000 + seed, "additive").records(200)
        variants = (records, 0), (records[1:], 0), (records, 1)
        first, *others = (area(iberia, fitted(iberia, table, method="auto", seed=each)) for table, each in variants)
        moves += [abs(other / first - 1) for other in others]
    assert np.mean(moves) < 0.02
    assert max(moves) < 0.05


@pytest.mark.parametrize("method", ["auto", "rangebagging", "boostedtrees"])
def test_the_order_of_the_predictors_changes_nothing(iberia, method):
    records = iberia.species(3000, "interacting").records(60)
    first, second = (fitted(iberia, records, method=method, predictors=iberia.paths[0][::step]) for step in (1, -1))
    assert np.array_equal(first.estimator.score(iberia.values[0]), second.estimator.score(iberia.values[0][:, ::-1]))
    assert first.range_thresholds(Feedback()) == second.range_thresholds(Feedback())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([1, 3, 10**9]))
def test_the_default_cut_keeps_most_records_and_follows_only_the_order_of_scores(seed, count, levels):
    rng = np.random.default_rng(seed)
    records, land = (np.floor(levels * each) for each in (rng.beta(4, 1, count), rng.random(500)))
    cut = range_threshold(records, land)
    assert np.mean(records >= cut) > 0.7
    assert range_threshold(records * records * records, land * land * land) == cut * cut * cut


def test_a_niche_is_open_only_where_the_landscape_cuts_it_off(iberia):
    def heat_is_open(kind):
        model = fitted(iberia, iberia.species(3001, kind).records(300))
        return np.isfinite(Alternatives.of(model, DEFAULT_RULE, False, Feedback()).open_ends[:, 0]).tolist()

    assert heat_is_open("cut off") == [False, True]
    assert heat_is_open("additive") == [False, False]


def test_fewer_records_widen_the_interval_and_an_export_has_none(iberia):
    species = iberia.species(3002, "additive")
    few, many = (fitted(iberia, species.records(count)) for count in (15, 400))
    wide, narrow = (Doubt.of_area(Alternatives.of(each, DEFAULT_RULE, False, Feedback())) for each in (few, many))
    assert wide.below + wide.above > 1.3 * (narrow.below + narrow.above)
    assert Alternatives.of(exported(many, Feedback()), DEFAULT_RULE, False, Feedback()) is None


def test_an_interval_stays_within_what_is_possible_and_says_when_it_cannot_tell():
    doubt = Doubt(1.0, 1.0, {})
    assert doubt.change(-75) == (-75, -100, 125)
    assert doubt.area(100, most_km2=150) == pytest.approx((100, 36.8, 150), abs=0.1)
    assert [tells_area(doubt.area(100, most)) for most in (150, 1000)] == [True, False]
    spans = (-75, -100, 125), (-75, -100, -10), (5, -10, 20), (200, 50, 500)
    assert [tells_change(Interval(*each)) for each in spans] == [False, True, True, True]


def test_a_group_counts_by_its_records_until_visits_stop_adding_any():
    counts = np.repeat([1.0, 10, 10_000], [5000, 500, 5])
    cell = np.c_[np.arange(len(counts)), np.zeros(len(counts), int)]
    group = Sites("group", np.full(len(counts), "", object), cell.astype(float), None, [counts], cell[:, 0], cell)
    drawn = by_effort(group, counts, 100, 100_000)
    rarely, often, always = (np.mean(drawn.columns[0] == each) / np.mean(counts == each) for each in np.unique(counts))
    assert 7 < often / rarely < 10
    assert always / often < 4
    row_by_row = group.take(np.repeat(np.arange(len(counts)), counts.astype(int)))
    assert np.array_equal(by_effort(row_by_row, None, 100, 100_000).cell, drawn.cell)


def test_only_a_hot_spot_is_thinned(tmp_path):
    climate = Climate("Madagascar", 2, tmp_path)
    species, surplus = climate.species(3000, "additive"), []
    for records in (species.records(2000), round_a_city(species, 400)):
        count = fitted(climate, records, background_size=500).ledger.records[0]
        surplus.append(count.dropped.get(Reason.HOT_SPOT, 0) / count.used)
    assert surplus[0] == 0
    assert surplus[1] > 0.3
