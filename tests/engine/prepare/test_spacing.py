"""Thinning by distance, against geodesics and the exact optimum."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.prepare.spacing import spaced
from support import shared


def distances_km(lon, lat):
    i, j = np.indices((len(lon), len(lon)))
    return Geod(ellps="WGS84").inv(lon[i], lat[i], lon[j], lat[j])[2] / 1000


@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (179.5, 65), (20, 89), (-70, -40)])
def test_kept_points_are_apart_and_none_could_be_added(lon, lat):
    random = np.random.default_rng(1)
    lon, lat = (lon + random.random(200) + 180) % 360 - 180, lat + random.random(200)
    kept, km = spaced(lon, lat, 12, 0, Feedback()), distances_km(lon, lat)
    assert km[np.ix_(kept, kept)][~np.eye(len(kept), dtype=bool)].min() >= 12
    assert km[:, kept].min(axis=1).max() < 12


@pytest.mark.parametrize("limit", [10, 50])
def test_keeps_the_most_possible_of_a_real_download(limit):
    lon, lat = pd.read_csv(shared("data/americas/acaule.csv"))[["lon", "lat"]].dropna().drop_duplicates().to_numpy().T
    pairs = np.argwhere(np.triu(distances_km(lon, lat) < limit, 1))
    clashes = coo_array((np.ones(pairs.size), (np.arange(pairs.size) // 2, pairs.ravel())), (len(pairs), len(lon)))
    best = milp(-np.ones(len(lon)), constraints=LinearConstraint(clashes, ub=1), integrality=1, bounds=Bounds(0, 1))
    assert len(spaced(lon, lat, limit, 0, Feedback())) == round(-best.fun)


def test_the_same_places_whatever_the_order_and_threads(monkeypatch):
    random = np.random.default_rng(2)
    lon, lat = random.random((2, 300))
    order = random.permutation(300)
    kept = spaced(lon, lat, 10, 5, Feedback())
    monkeypatch.setenv("SDM_THREADS", "1")
    assert sorted(order[spaced(lon[order], lat[order], 10, 5, Feedback())]) == kept.tolist()


def test_groups_do_not_clash_and_the_first_of_equal_points_stays():
    same = np.ones(4)
    assert spaced(same, same, 10, 0, Feedback()).tolist() == [0]
    assert spaced(same, same, 10, 0, Feedback(), np.array([0, 0, 1, 1])).tolist() == [0, 2]
