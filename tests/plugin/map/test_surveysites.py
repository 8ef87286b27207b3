"""Where to look next, against a plain search of every cell."""

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

from qgis_sdm.conserve import surveysites
from support import write_raster

FRAME = (177, 0.1, 0, 64, 0, -0.1)  # across the date line, where a cell is twice as high as wide


def km(first, second):
    (x, y), (u, v) = np.radians(first).T[:, :, None], np.radians(second).T
    return 2 * 6390 * np.arcsin(np.sqrt(np.sin((y - v) / 2) ** 2 + np.cos(y) * np.cos(v) * np.sin((x - u) / 2) ** 2))


@pytest.fixture
def given(tmp_path):
    rows, columns = np.indices((40, 60))
    values = np.exp(-((rows - 20) ** 2 + (columns - 31) ** 2) / 300) + np.random.default_rng(4).random((40, 60)) / 20
    values[:, 35:38] = np.nan
    found = np.array([[-179.93, 62.02], [179.22, 61.53]])
    np.savetxt(tmp_path / "records.csv", found, "%.2f", ",", header="lon,lat", comments="")
    inputs = {"INPUT": write_raster(tmp_path / "map.tif", values, transform=FRAME), "OUTPUT": tmp_path / "sites.csv"}
    centres = np.c_[177.05 + columns.ravel() / 10, 63.95 - rows.ravel() / 10]
    return inputs | {"OCCURRENCES": tmp_path / "records.csv"}, np.nan_to_num(values.ravel()), centres, found


@pytest.mark.parametrize("held", [2**17, 30])
def test_each_site_is_the_best_cell_that_is_still_clear(run, given, monkeypatch, held):
    monkeypatch.setattr(surveysites, "_HELD", held)
    inputs, values, centres, taken = given
    run("surveysites", **inputs, COUNT=12, DISTANCE_KM=41)
    sites = pd.read_csv(inputs["OUTPUT"])
    assert list(sites["rank"]) == list(range(1, 13))
    assert list(sites["record_km"]) == pytest.approx(km(sites.iloc[:, -2:].to_numpy(), taken).min(axis=1), rel=0.003)
    for site in sites.iloc[:, -2:].to_numpy():
        best = centres[np.argmax(values * (km(centres, taken).min(axis=1) > 41))]
        assert site % 360 == pytest.approx(best)
        taken = np.vstack([taken, best])


def test_a_large_map_keeps_the_distance_and_nearly_the_values(run, given, monkeypatch):
    inputs, tables = given[0], []
    for limit in (2**22, 100):
        monkeypatch.setattr(surveysites, "_EVERY_CELL", limit)
        run("surveysites", **inputs, COUNT=2, DISTANCE_KM=180)
        tables.append(pd.read_csv(inputs["OUTPUT"]))
    xy = tables[1].iloc[:, -2:].to_numpy()
    assert min(km(xy, xy)[0, 1], *tables[1]["record_km"]) > 179.5
    assert list(tables[1]["value"]) == pytest.approx(list(tables[0]["value"]), abs=0.04)


def test_a_range_gives_only_its_unrecorded_cells(run, given, tmp_path):
    present = np.zeros((40, 60))
    present[19, 29:33] = 1  # one of them has a record
    inputs = given[0] | {"INPUT": write_raster(tmp_path / "range.tif", present, transform=FRAME)}
    results = run("surveysites", **inputs, DISTANCE_KM=0)
    assert results["SITES"] == 3
    assert "Only 3 of 20" in results.warnings
    with pytest.raises(QgsProcessingException, match="lower DISTANCE_KM"):
        run("surveysites", **inputs, DISTANCE_KM=100)


def test_the_default_distance_is_told_and_kept(run, given):
    inputs = {name: given[0][name] for name in ("INPUT", "OUTPUT")}
    results = run("surveysites", **inputs)
    xy = pd.read_csv(inputs["OUTPUT"]).iloc[:, -2:].to_numpy()
    assert results["SITES"] == 20
    assert km(xy, xy)[np.triu_indices(20, 1)].min() > 0.995 * results["SPACING_KM"] > 11
