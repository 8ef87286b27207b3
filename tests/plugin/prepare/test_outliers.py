"""Screening for outliers, and the virtual species that it is tried on."""

import numpy as np
import pandas as pd
import pytest
from pages import MARKUP, Parsed
from qgis.core import QgsProcessingException, QgsVectorLayer

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import Variable
from qgis_sdm.methods.outliers import find_outliers
from support import read_raster, reference, shared, sloth, write_raster


@pytest.mark.parametrize(
    ("kind", "predictors", "records"),
    [
        ("mcd", 2, 30),
        ("mcd", 2, 200),
        ("mcd", 8, 40),
        ("mcd", 8, 200),
        ("mve", 2, 50),
        ("mve", 8, 60),
        ("sample", 8, 15),
    ],
)
def test_clean_records_are_flagged_at_the_nominal_rate(kind, predictors, records):
    samples = np.random.default_rng(0).normal(size=(2000 // records, records, predictors))
    variables, settings = [Variable(f"v{j}") for j in range(predictors)], {"COVARIANCE": kind, "SUBSET": 0.75}
    probabilities = np.array(
        [find_outliers(each, variables, settings, 0, Feedback()).probabilities for each in samples]
    )
    assert 0.015 < np.mean(probabilities > 0.975) < 0.037
    assert 0.08 < np.mean(probabilities > 0.9) < 0.12


@pytest.mark.parametrize("kind", ["mcd", "mve"])
@pytest.mark.parametrize(("name", "fields"), [("2d", ["temp", "rain"]), ("4d", ["v1", "v2", "v3", "v4"])])
def test_planted_errors_are_found(run, tmp_path, name, fields, kind):
    given = shared(f"reference/robust_input_{name}.csv")
    run("outliers", OCCURRENCES=given, FIELDS=fields, COVARIANCE=kind, OUTPUT=tmp_path / "judged.csv")
    judged = pd.read_csv(tmp_path / "judged.csv")
    assert judged.id.tolist() == reference(given.name).id.tolist()
    assert judged.outlier[judged.planted == 1].all()
    assert judged.outlier[judged.planted == 0].mean() < 0.06
    assert (judged.outlier == (judged.probability > 0.975)).all()


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    """Etherington's plane of temperature and rainfall, as rasters."""
    folder = tmp_path_factory.mktemp("gradients")
    values = np.meshgrid(np.linspace(0, 16, 161), np.linspace(-2000, 7000, 91))
    plane = {"transform": (500_000, 100, 0, 4_000_000, 0, -100), "crs": "EPSG:32630"}
    return [
        write_raster(folder / f"{name}.tif", grid, **plane) for name, grid in zip(("temp", "rain"), values, strict=True)
    ]


NICHE = {"OPTIMUM": "rain=1800, temp=7.5", "COVARIANCE": "2, -950; -950, 800000"}
MEAN, COVARIANCE = np.array([7.5, 1800]), np.array([[2, -950], [-950, 800_000]])


def true_niche(values):
    return np.exp(-((values - MEAN) @ np.linalg.inv(COVARIANCE) * (values - MEAN)).sum(axis=-1) / 2)


def test_a_virtual_species_is_sampled_as_etherington_does(run, tmp_path, gradients):
    outputs = {"OUTPUT": tmp_path / "truth.tif", "OUTPUT_OCCURRENCES": tmp_path / "records.csv"}
    shares = {"ERROR_SHARE": 0.1, "BIAS_SHARE": 0.2, "BIAS_OPTIMUM": "8.5 1300"}
    run("virtualspecies", PREDICTORS=gradients, **NICHE, **shares, SAMPLE_SIZE=10_000, **outputs)
    expected = true_niche(np.dstack([read_raster(path) for path in gradients]))
    np.testing.assert_allclose(read_raster(outputs["OUTPUT"]), expected, atol=1e-6)
    records = pd.read_csv(outputs["OUTPUT_OCCURRENCES"])
    assert records.kind.value_counts().to_dict() == {"ideal": 7000, "biased": 2000, "error": 1000}
    cells = ((4_000_000 - records.y) // 100).astype(int), ((records.x - 500_000) // 100).astype(int)
    np.testing.assert_allclose(records.niche, expected[cells], atol=1e-6)

    rng = np.random.default_rng(0)
    drawn = rng.multivariate_normal(MEAN, COVARIANCE, 50_000)
    kept = drawn[rng.random(len(drawn)) < 1 / (1 + np.exp(-10 * (2.5 * true_niche(drawn) - 0.5)))]
    values = {kind: group[["temp", "rain"]].to_numpy() for kind, group in records.groupby("kind")}
    np.testing.assert_allclose(np.cov(values["ideal"].T), np.cov(kept.T), rtol=0.06)
    np.testing.assert_allclose(values["biased"].mean(axis=0), [8.5, 1300], rtol=0.02)
    np.testing.assert_allclose(np.cov(values["biased"].T), COVARIANCE / 25, rtol=0.15)
    np.testing.assert_allclose(values["error"].mean(axis=0), [8, 2500], rtol=0.1)


def test_virtual_records_are_even_per_square_kilometre_across_windows(run, tmp_path, monkeypatch):
    path = write_raster(tmp_path / "v.tif", np.tile(np.arange(700.0), (900, 1)), transform=(0, 0.1, 0, 90, 0, -0.1))
    tables = []
    for threads in ("1", "2"):
        monkeypatch.setenv("SDM_THREADS", threads)
        run("virtualspecies", PREDICTORS=[path], SAMPLE_SIZE=4000, OUTPUT_OCCURRENCES=tmp_path / "r.csv")
        tables.append(pd.read_csv(tmp_path / "r.csv"))
    assert tables[0].equals(tables[1])
    assert np.histogram(tables[0].y, [0, 30, 60, 90])[0] / 4000 == pytest.approx([0.5, 0.366, 0.134], abs=0.025)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"OPTIMUM": "7.5"}, "one number for each of these 2 predictors: temp, rain"),
        ({"OPTIMUM": "temp=7, temp=8"}, "one number for each"),
        ({"OPTIMUM": "warm, wet"}, "takes numbers"),
        ({"OPTIMUM": "75, 1800"}, "No cell lies within the niche.*temp 0 to 16"),
        ({"TOLERANCE": "1, 0"}, "above 0"),
        ({"COVARIANCE": "1, 2, 2, 1"}, "not a covariance matrix"),
        ({"ERROR_SHARE": 0.6, "BIAS_SHARE": 0.6}, "more than 1"),
    ],
)
def test_an_impossible_virtual_species_is_refused(run, tmp_path, gradients, asked, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("virtualspecies", PREDICTORS=gradients, **asked, OUTPUT=tmp_path / "truth.tif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kept", ["kept.gpkg", "kept.csv"])
def test_kept_records_chain_into_a_better_fit(run, tmp_path, gradients, kept):
    records, truth = tmp_path / "records.gpkg", tmp_path / "truth.tif"
    run("virtualspecies", PREDICTORS=gradients, **NICHE, ERROR_SHARE=0.15, OUTPUT=truth, OUTPUT_OCCURRENCES=records)
    bare = run("native:retainfields", INPUT=records, FIELDS=["kind"], OUTPUT=tmp_path / "bare.gpkg")["OUTPUT"]
    screened = run("outliers", OCCURRENCES=bare, PREDICTORS=gradients, OUTPUT_KEPT=tmp_path / kept)
    assert 12 <= screened["OUTLIERS"] == 100 - screened["KEPT"] <= 17
    errors = []
    for occurrences in (records, screened["OUTPUT_KEPT"]):
        run("mahalanobis", OCCURRENCES=occurrences, PREDICTORS=gradients, OUTPUT=tmp_path / "map.tif")
        errors.append(np.abs(read_raster(tmp_path / "map.tif") - read_raster(truth)).mean())
    assert errors[1] < errors[0] / 4


def test_a_raw_download_keeps_every_row_and_gets_a_page(run, tmp_path):
    inputs = sloth(("bio5", "bio6", "bio7", "bio12", "biome")) | {"OCCURRENCES": shared("data/americas/acaule.csv")}
    outputs = {"OUTPUT": tmp_path / "judged.gpkg", "OUTPUT_REPORT": tmp_path / "page.html"}
    results = run(
        "outliers", **inputs, NAMES=f"bio12={MARKUP.replace('=', '').replace(',', '').replace(';', '')}", **outputs
    )
    layer = QgsVectorLayer(results["OUTPUT"])
    verdicts = [feature["outlier"] for feature in layer.getFeatures()]
    assert (len(verdicts), verdicts.count(1), verdicts.count(0)) == (1366, results["OUTLIERS"], results["KEPT"])
    assert sum(feature["reason"] == "no coordinates" for feature in layer.getFeatures()) == 284
    page = Parsed(outputs["OUTPUT_REPORT"])
    assert page.inert
    assert all(words in page.text for words in ("Dropped bio7", "k = 0.75", "Oddest value", "Limit if all records"))


def test_one_predictor_is_enough(run, tmp_path):
    pd.DataFrame({"depth": [*np.linspace(10, 20, 30), 95]}).to_csv(tmp_path / "dives.csv", index=False)
    results = run(
        "outliers", OCCURRENCES=tmp_path / "dives.csv", FIELDS=["depth"], OUTPUT_REPORT=tmp_path / "page.html"
    )
    assert results["OUTLIERS"] == 1
    assert "depth = 95, too high" in Parsed(tmp_path / "page.html").text
