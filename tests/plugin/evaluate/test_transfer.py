"""A range that fails on independent records leads the log, the results and the page."""

import pandas as pd
import pytest
from osgeo import gdal
from pages import Parsed

from support import read_raster, shared


def missed_by(path, records):
    left, width, _, top, _, height = gdal.Open(str(path)).GetGeoTransform()
    x, y = pd.read_csv(records).to_numpy().T
    return int((read_raster(path)[((y - top) / height).astype(int), ((x - left) / width).astype(int)] == 0).sum())


def test_a_failed_transfer_is_the_headline(run, tmp_path):
    folder, model = shared("data/invader"), tmp_path / "m.sdm"
    native = {"OCCURRENCES": folder / "native.csv", "PREDICTORS": folder / "native.tif", "BACKGROUND_SIZE": 2000}
    invaded = {"OCCURRENCES": folder / "invaded.csv", "PREDICTORS": folder / "invaded.tif"}
    run("maxent", **native, OUTPUT_MODEL=model)
    away = run("evaluate", MODEL=model, **invaded, OUTPUT_REPORT=tmp_path / "r.html")

    run("predict", MODEL=model, PREDICTORS=invaded["PREDICTORS"], OUTPUT=tmp_path / "map.tif")
    run("threshold", MODEL=model, INPUT=tmp_path / "map.tif", OUTPUT=tmp_path / "range.tif")
    missed = missed_by(tmp_path / "range.tif", invaded["OCCURRENCES"])
    assert missed > 26 and away["OMISSION"] == pytest.approx(missed / 52)
    assert away["SUMMARY"].startswith(f"Failed on independent data: the model's range misses {missed} of the 52")
    text = Parsed(tmp_path / "r.html").text
    assert away["SUMMARY"] in away.warnings and text.index(away["SUMMARY"]) < text.index("Warning.") + 12
    assert f"{52 - missed} of 52" in text

    home = run("evaluate", MODEL=model, **native)
    assert home["OMISSION"] < 0.3 and "range holds" in home["SUMMARY"] and "Failed" not in home.log
