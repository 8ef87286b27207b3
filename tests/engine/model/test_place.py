"""SPATIAL, on a species that lives in only one of two places with the same climate."""

import numpy as np
import pandas as pd
import pytest

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.geo.crs import transform
from qgis_sdm.geo.locations import Locations
from qgis_sdm.model.place import REACHES, excess_of_records
from qgis_sdm.predict.sharing import exported
from support import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sites(rng, count, west=0.0):
    x, y = rng.uniform(0, 10, (2, count))
    longitude = (x + west + 180) % 360 - 180
    return pd.DataFrame({"longitude": longitude, "latitude": y, "warmth": y, "noise": rng.normal(size=count)}), x


def twins(west=0.0, **options):
    """The species likes a warmth of 5, and has never crossed the 5th meridian."""
    rng = np.random.default_rng(0)
    (table, x), background = sites(rng, 3000, west), sites(rng, 1500, west)[0]
    records = table[(x < 5) & (rng.random(len(x)) < 0.4 * np.exp(-((table["warmth"] - 5) ** 2) / 2))]
    options = {"fields": ["warmth"], "validation": "none", "spatial": True} | options
    return qgis_sdm.fit(records, background=background, **options)


def home_and_away(model, west=0.0):
    longitude = (np.array([2.5, 8.5]) + west + 180) % 360 - 180
    return qgis_sdm.predict_table(model, pd.DataFrame({"longitude": longitude, "latitude": 5, "warmth": 5.0}))


@pytest.fixture(scope="module")
def model():
    return twins()


def surface_of(pick):
    """Of records that `pick` chooses among 2,000 sites; and what the sum over every site gives, at 200 other places."""
    rng = np.random.default_rng(1)
    xy, rates = rng.uniform(0, 1e5, (2000, 2)) * (1, 0.6), rng.gamma(2, size=2000)
    records, everywhere = pick(xy, rates), np.arange(2000)
    surface = excess_of_records(Locations(xy, None), records, everywhere, rates, ~np.isin(everywhere, records))
    at = rng.uniform(0, 6e4, (200, 2))
    distance = np.linalg.norm(at[:, None] - xy, axis=2) / np.sqrt(xy.var(axis=0).sum())
    kernels = [np.exp(-distance / reach) for reach in REACHES]
    exact = [np.log((k[:, records].sum(axis=1) + 1) / (k @ rates * 150 / rates.sum() + 1)) for k in kernels]
    return surface(Locations(at, None)), 2 * np.mean(exact, axis=0)


def test_the_surface_is_the_sum_over_every_site():
    ours, exact = surface_of(lambda xy, _: np.flatnonzero(xy[:, 0] < 4e4)[:150])
    assert np.abs(ours - exact).mean() < 0.08 * exact.std()


def test_records_that_are_spread_as_expected_leave_no_surface():
    def evenly(xy, rates):
        order = np.lexsort((xy[:, 0], xy[:, 1] // 8000))
        return order[np.cumsum(rates[order]).searchsorted(np.arange(0.5, 150) / 150 * rates.sum())]

    ours, exact = surface_of(evenly)
    assert exact.std() > 0.02
    assert not ours.any()


@pytest.mark.parametrize(
    ("method", "west"), [("maxent", 0), ("maxent", 177), ("auto", 0), ("rangebagging", 0), ("plugandplay", 0)]
)
def test_the_twin_goes_dark(method, west):
    home, away = home_and_away(twins(west, method=method), west)
    assert 0.6 < home <= 1
    assert away < 0.75 * home


def test_rasters_in_another_crs_get_the_same_place(model, tmp_path):
    left, top = transform(np.array([[0.0, 10]]), "EPSG:4326", "EPSG:3857")[0]
    shape = {"transform": (left, 11_000, 0, top, 0, -11_000), "crs": "EPSG:3857"}
    qgis_sdm.predict_raster(
        model,
        write_raster(tmp_path / "warmth.tif", np.full((100, 100), 5), **shape),
        tmp_path / "m.tif",
        trust_units=True,
    )
    row, column = np.indices((100, 100)).reshape(2, -1) + 0.5
    xy = transform(np.c_[left + 11_000 * column, top - 11_000 * row], "EPSG:3857", "EPSG:4326")
    expected = qgis_sdm.predict_table(model, pd.DataFrame(xy, columns=["longitude", "latitude"]).assign(warmth=5.0))
    assert np.ptp(expected) > 0.4
    np.testing.assert_allclose(read_raster(tmp_path / "m.tif").ravel(), expected, atol=1e-4)


def test_elsewhere_and_in_an_export_place_is_left_out(model):
    with pytest.warns(UserWarning, match="effect of place was left out in 2 of 2 rows"):
        elsewhere = home_and_away(model, west=100)
    copy = exported(model, Feedback())
    assert not copy.estimator.surfaces
    np.testing.assert_allclose(home_and_away(copy), elsewhere)
    assert elsewhere[0] == elsewhere[1]
    np.testing.assert_allclose(home_and_away(exported(model, Feedback(), reveal=True)), home_and_away(model))


def test_folds_include_place_and_it_earns_no_verdict():
    placed, plain = (twins(fields=["noise"], validation="random", spatial=spatial) for spatial in (True, False))
    assert placed.assessment.validation.auc > 0.8 > 0.6 > plain.assessment.validation.auc
    assert placed.verdict.grade == "unproven"
    assert placed.verdict.auc == pytest.approx(plain.verdict.auc, abs=1e-3)


def test_rows_without_coordinates_are_refused():
    table = pd.DataFrame({"warmth": np.arange(30.0)})
    with pytest.raises(qgis_sdm.SdmError, match="SPATIAL needs coordinates"):
        qgis_sdm.fit(table[:10], background=table, fields="warmth", spatial=True)
