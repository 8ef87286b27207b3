"""A column that is added where records are read goes wherever its rows go."""

import numpy as np
import pandas as pd
import pytest

import qgis_sdm as sdm
from qgis_sdm.fitting import data
from qgis_sdm.model.file import load_model, save_model
from support import write_raster


def with_years(read):
    def reader(*given, **options):
        points = read(*given, **options)
        return points.carrying(year=points.values("year"))

    return reader


def year_at(x, y):
    """A year that tells each row's place, so that a column which slipped by one row would show."""
    return 1000 + 30 * np.floor(x) + np.floor(y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("others", ["drawn", "background", "columns"])
def test_a_new_column_reaches_the_samples_a_fold_and_a_saved_model(others, tmp_path, monkeypatch):
    for name in ("read_points", "read_further_points"):
        monkeypatch.setattr(data, name, with_years(getattr(data, name)))
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(0, 33, (400, 2)), columns=["lon", "lat"])  # some are off the grid
    table = table.assign(year=year_at(table.lon, table.lat), heat=np.where(table.lon < 30, table.lat, np.nan))
    heat = write_raster(tmp_path / "heat.tif", random.normal(size=(30, 30)), transform=(0, 1, 0, 30, 0, -1))
    options = {"fields": "heat"} if others == "columns" else {"predictors": heat}
    model = sdm.fit(table[:150], background=None if others == "drawn" else table[150:], **options)
    save_model(model, tmp_path / "model.sdm")
    samples = load_model(tmp_path / "model.sdm").samples
    assert 100 < samples.presence.sum() < 150
    for rows in (samples, samples.take(samples.fold == 2), samples.keeping(["heat"]).take(samples.without(1))):
        dated = rows.presence | (others != "drawn")
        assert rows.presence.any()
        assert np.array_equal(rows.carried["year"], np.where(dated, year_at(*rows.xy.T), np.nan), equal_nan=True)
