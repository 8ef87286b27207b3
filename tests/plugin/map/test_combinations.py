"""New combinations of familiar values."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from qgis_sdm.model.file import load_model
from qgis_sdm.predict.novel import Novelty
from support import read_raster, write_raster


def layers(folder, **values):
    folder.mkdir()
    return [write_raster(folder / f"{name}.tif", each) for name, each in values.items()]


@pytest.fixture
def today(run, tmp_path):
    """Heat and rain go together, `span` is their difference, and the species likes heat."""
    random = np.random.default_rng(3)
    heat = random.uniform(100, 300, (40, 50))
    rain = heat + random.normal(0, 15, heat.shape)
    values = {"heat": heat, "rain": rain, "span": heat - rain, "soil": random.integers(1, 4, heat.shape)}
    rows, columns = np.nonzero(random.random(heat.shape) < (heat / 500) ** 3)
    records = tmp_path / "records.csv"
    np.savetxt(records, np.c_[columns + 0.5, 99.5 - rows] / 10, delimiter=",", header="lon,lat", comments="")
    given = {"OCCURRENCES": records, "PREDICTORS": layers(tmp_path / "now", **values), "CATEGORICAL": "soil"}
    run("maxent", **given, FEATURES="l", VALIDATION="none", OUTPUT_MODEL=tmp_path / "model.sdm")
    return values


def test_swapped_values_are_new_combinations_but_rounding_is_not(run, today, tmp_path):
    later = {name: values.copy() for name, values in today.items()}
    later["span"] = later["span"].round(1)
    later["heat"][:10], later["rain"][:10], later["span"][:10] = 150, 150, 30  # which no longer add up
    later["heat"][10:12] += 300
    later["soil"][12] = 9
    outputs = {"OUTPUT": tmp_path / "mess.tif", "OUTPUT_COMBINATIONS": tmp_path / "new.tif"}
    results = run("novelty", MODEL=tmp_path / "model.sdm", PREDICTORS=layers(tmp_path / "then", **later), **outputs)
    mess, distance = map(read_raster, outputs.values())
    assert (mess[:10] > 0).all()
    assert (distance[:10] > 1).all()
    assert (distance[12:] > 1.01).sum() == 0
    assert results["COMBINATIONS_KM2"] / results["NOVEL_KM2"] == pytest.approx(10 / 3, rel=0.03)

    model = load_model(tmp_path / "model.sdm")
    codes = {float(level): code for code, level in enumerate(model.variables[3].levels)}
    later["soil"] = np.vectorize(lambda soil: codes.get(soil, -1))(later["soil"])
    values = np.array(list(later.values()), np.float32).reshape(4, -1).T
    assert np.array_equal(Novelty(model)(values), ((mess < 0) | (distance > 1)).ravel())
    assert not Novelty(model)(model.samples.values.astype(np.float32)).any()


def test_the_measure_is_the_mahalanobis_distance_over_the_greatest_in_training(run, today, tmp_path):
    now = [tmp_path / "now" / f"{name}.tif" for name in ("heat", "rain")]
    model = tmp_path / "two.sdm"
    run("maxent", OCCURRENCES=tmp_path / "records.csv", PREDICTORS=now, VALIDATION="none", OUTPUT_MODEL=model)
    later = {"heat": today["heat"], "rain": today["rain"][::-1]}
    given = {"FUTURE_PREDICTORS": layers(tmp_path / "then", **later), "OUTPUT": tmp_path / "change.tif"}
    results = run("futurechain", MODEL=model, PREDICTORS=now, **given, OUTPUT_COMBINATIONS=tmp_path / "new.tif")
    rows, cells = load_model(model).samples.values, np.reshape(list(later.values()), (2, -1)).T
    own, new = (cdist(x, [rows.mean(0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T))) ** 2 for x in (rows, cells))
    assert read_raster(tmp_path / "new.tif").ravel() == pytest.approx(new.ravel() / own.max(), rel=1e-3, abs=1e-5)
    assert results["COMBINATIONS_KM2"] > results["NOVEL_KM2"] == 0


def test_a_report_says_how_much_of_the_range_is_novel(run, today, tmp_path):
    given = {"MODEL": tmp_path / "model.sdm", "OUTPUT_REPORT": tmp_path / "report.html"}
    assert "of the range has" not in run("report", **given, PREDICTORS=sorted(tmp_path.glob("now/*.tif"))).warnings
    span = today["span"] + 15 * (np.arange(50) < 25) * np.where(today["span"] > 0, -1, 1)  # half no longer adds up
    run("report", **given, PREDICTORS=layers(tmp_path / "then", **today | {"span": span}))
    share = re.search(r"About (\d+)% of the range has", given["OUTPUT_REPORT"].read_text("utf-8"))
    assert 45 <= int(share[1]) <= 55


def test_an_exported_model_gives_no_combinations_and_says_why(run, today, tmp_path):
    run("exportmodel", MODEL=tmp_path / "model.sdm", OUTPUT_MODEL=tmp_path / "copy.sdm")
    now = sorted((tmp_path / "now").glob("*.tif"))
    results = run("novelty", MODEL=tmp_path / "copy.sdm", PREDICTORS=now, OUTPUT_COMBINATIONS=tmp_path / "new.tif")
    assert "no map of new combinations" in results.warnings
    assert results["COMBINATIONS_KM2"] is None
    assert not (tmp_path / "new.tif").exists()
