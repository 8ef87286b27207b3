"""Each species' range, the richness of presence-only methods, and the run's report."""

import numpy as np
import pandas as pd
import pytest
from pages import MARKUP, Parsed

from support import read_raster, write_raster


@pytest.fixture
def given(tmp_path):
    """Three species that each live in a band of heat, and one with too few records."""
    random = np.random.default_rng(7)
    heat, rain = np.indices((30, 40)) + random.normal(0, 2, (2, 30, 40))
    tables = []
    for name, best, count in (("Alpha una", 6, 50), ("Beta duo", 15, 50), (MARKUP, 22, 50), ("Delta rara", 9, 3)):
        rows, columns = random.permutation(np.argwhere(np.hypot(heat - best, (rain - 20) / 2) < 6))[:count].T
        tables.append(pd.DataFrame({"species": name, "lon": 10.25 + columns / 2, "lat": 69.75 - rows / 2}))
    pd.concat(tables).to_csv(tmp_path / "records.csv", index=False)
    frame = {"transform": (10, 0.5, 0, 70, 0, -0.5)}
    rasters = [write_raster(tmp_path / "heat.tif", heat, **frame), write_raster(tmp_path / "rain.tif", rain, **frame)]
    return {"OCCURRENCES": tmp_path / "records.csv", "PREDICTORS": rasters, "OUTPUT_FOLDER": tmp_path / "out"}


@pytest.mark.parametrize(
    ("method", "scale", "validation"),
    [
        ("maxent", "suitability", {}),
        ("maxent", "ror", {"VALIDATION": "none"}),
        ("ulsif", "suitability", {"VALIDATION": "none"}),
        ("rangebagging", "suitability", {}),
        ("mahalanobis", "raw", {}),
    ],
)
def test_ranges_are_those_of_threshold(run, given, tmp_path, method, scale, validation):
    run("manyspecies", **given, METHOD=method, SCALE=scale, **validation)
    out, total = given["OUTPUT_FOLDER"], 0
    for row in pd.read_csv(out / "summary.csv").query("status == 'ok'").itertuples():
        cut = run("threshold", MODEL=out / row.model, INPUT=out / row.map, OUTPUT=tmp_path / "range.tif")
        assert row.range_km2 == pytest.approx(cut["AREA_KM2"], rel=1e-9)
        total += read_raster(tmp_path / "range.tif")
    assert np.array_equal(read_raster(out / "richness.tif"), total) == (method in ("rangebagging", "mahalanobis"))


def test_one_report_that_follows_the_folder(run, given, tmp_path):
    report = given["OUTPUT_FOLDER"] / "report.html"
    assert run("manyspecies", **given)["OUTPUT_REPORT"] == str(report)
    page, summary = Parsed(report), pd.read_csv(report.with_name("summary.csv"), index_col="species")
    assert page.inert
    assert {MARKUP, "Delta rara", f"{summary.loc['Beta duo', 'range_km2']:,.0f}"} <= set(page.texts)
    assert len(page.pictures) == 1

    written, figures = report.stat().st_mtime_ns, given["OUTPUT_FOLDER"] / "figures"
    run("manyspecies", **given, OUTPUT_FIGURES=figures, FIGURE_FORMAT="svg")
    assert report.stat().st_mtime_ns == written
    assert sorted(path.name for path in figures.glob("[!.]*")) == ["richness.svg", "species.svg"]

    pd.read_csv(given["OCCURRENCES"]).query("species != 'Beta duo'").to_csv(given["OCCURRENCES"], index=False)
    run("manyspecies", **given)
    assert "Beta duo" not in Parsed(report).texts
