"""Metrics and thresholds against SDMtune, ENMeval and ecospat."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qgis_sdm.model.metrics import auc, boyce, tss
from qgis_sdm.model.thresholds import error_thresholds, presence_thresholds
from support import reference


def scores(column):
    table = reference("metrics_input.csv")
    present = table[table["pa"] == 1]
    train, test = (present.loc[present["role"] == role, column].to_numpy() for role in ("train", "test"))
    return train, test, table.loc[table["pa"] == 0, column].to_numpy()


@pytest.mark.parametrize("column", ["cloglog", "rf"])
def test_matches_the_r_packages(column):
    train, test, background = scores(column)
    expected = reference("metrics.json")[column]
    for role, presences in (("train", train), ("test", test)):
        assert auc(presences, background) == pytest.approx(expected[f"auc_{role}"], abs=1e-12)
        assert tss(presences, background) == pytest.approx(expected[f"tss_{role}"], abs=1e-12)
        assert boyce(presences, background, windows=100) == pytest.approx(expected[f"boyce_{role}"], abs=6e-4)
    ours = error_thresholds(train, background) | presence_thresholds(train)
    rules = ("minimum-presence", "equal-sensitivity-specificity", "max-sensitivity-specificity")
    assert [ours[rule] for rule in rules] == pytest.approx(
        [row["value"] for row in expected["thresholds"][:3]], abs=1e-12
    )
    assert ours["tenth-percentile"] == pytest.approx(expected["p10_threshold"], abs=1e-12)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), distinct=st.integers(2, 50))
def test_a_weight_counts_like_repeated_rows(seed, distinct):
    random = np.random.default_rng(seed)
    presences, others = random.integers(0, distinct, 20) / distinct, random.integers(0, distinct, 60) / distinct
    counts = random.integers(1, 5, 60)
    repeated = np.repeat(others, counts)
    wins = (presences[:, None] > repeated).mean() + (presences[:, None] == repeated).mean() / 2
    best = max((presences >= cut).mean() + (repeated < cut).mean() - 1 for cut in np.r_[presences, repeated])
    assert auc(presences, others, counts) == pytest.approx(wins)
    assert tss(presences, others, counts) == pytest.approx(best)
    assert error_thresholds(presences, others, counts) == error_thresholds(presences, repeated)


def test_tenth_percentile_discounts_heavily_sampled_records():
    presences = np.arange(100.0)
    effort = np.where(presences >= 50, 4.0, 1.0)  # so the lower half holds 80% of the weight
    assert presence_thresholds(presences)["tenth-percentile"] == 10
    assert presence_thresholds(presences, effort)["tenth-percentile"] == 6
    assert presence_thresholds(presences[:9])["tenth-percentile"] == 1


def test_boyce_of_a_flat_map_is_undefined():
    assert np.isnan(boyce(np.full(5, 0.5), np.full(50, 0.5)))
