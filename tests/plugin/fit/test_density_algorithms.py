"""The density ratios and presence-only methods as users run them."""

import re

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

from qgis_sdm.model.file import load_model, save_model
from support import correlation, read_raster, shared, sloth, write_polygon, write_raster

GAUSSIAN = {"NUMERATOR": "gaussian", "DENOMINATOR": "gaussian"}
# The algorithm, its settings, what it must say that it dropped, and whether the model keeps records.
CASES = [
    ("plugandplay", {}, (), True),
    ("plugandplay", {"BAGGING": "both", "BAGS": 10}, (), True),
    ("plugandplay", GAUSSIAN, ("biome", "bio7"), False),
    ("plugandplay", {"NUMERATOR": "robust", "DENOMINATOR": "robust"}, ("biome", "bio7"), False),
    ("plugandplay", {"NUMERATOR": "regularized"}, ("biome",), True),
    ("plugandplay", {"DENOMINATOR": "none"}, (), True),
    ("ulsif", {}, ("biome",), True),
    ("lobag", {"VOTES": 20}, ("biome",), True),
    ("rangebagging", {}, ("biome",), True),
    *(("mahalanobis", {"COVARIANCE": kind}, ("biome", "bio7"), False) for kind in ("sample", "mcd", "mve")),
]


@pytest.mark.parametrize(("method", "settings", "dropped", "keeps_records"), CASES)
def test_real_data_give_a_whole_map_that_the_saved_model_repeats(
    run, tmp_path, method, settings, dropped, keeps_records
):
    inputs, model, path = sloth(), tmp_path / "sloth.sdm", tmp_path / "sloth.tif"
    quick = {"BACKGROUND_SIZE": 1500, "VALIDATION": "random", "FOLDS": 2}
    results = run(method, **inputs, **settings, **quick, OUTPUT=path, OUTPUT_MODEL=model)
    assert results["VALIDATION_AUC"] > 0.65
    assert tuple(name for name in ("biome", "bio7") if re.search(f"Dropped:? {name}", results.warnings)) == dropped
    suitability = read_raster(path)
    valid = np.isfinite([read_raster(layer) for layer in inputs["PREDICTORS"]]).all(axis=0)
    np.testing.assert_array_equal(np.isfinite(suitability), valid)
    assert 0 <= np.nanmin(suitability) < 0.05 < 0.8 < np.nanmax(suitability) <= 1

    loaded = load_model(model)
    assert loaded.estimator.fit.keeps_records == keeps_records
    save_model(loaded, model)
    run("predict", MODEL=model, PREDICTORS=inputs["PREDICTORS"], OUTPUT=tmp_path / "again.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "again.tif"), suitability)

    # From columns, in float64. A site within rounding of a boundary may gain or lose a vote.
    run("predictpoints", MODEL=model, INPUT=shared("reference/swd_bradypus.csv"), OUTPUT=tmp_path / "points.csv")
    points = pd.read_csv(tmp_path / "points.csv").query("pa == 0")
    mapped = suitability[((40 - points.y) // 0.5).astype(int), ((points.x + 125) // 0.5).astype(int)]
    assert np.mean(np.abs(points.prediction - mapped) < 2e-3) > 0.998


@pytest.fixture(scope="module")
def roadside(run, tmp_path_factory):
    """A virtual species that is collected far more where it is warm: a fit's inputs, the effort and the truth."""
    folder = tmp_path_factory.mktemp("roadside")
    warmth, rain = np.meshgrid(np.linspace(-3, 3, 50), np.linspace(-3, 3, 50))
    predictors = [write_raster(folder / "warmth.tif", warmth), write_raster(folder / "rain.tif", rain)]
    effort, truth, records = (
        write_raster(folder / "effort.tif", np.exp(1.5 * warmth)),
        folder / "t.tif",
        folder / "r.csv",
    )
    niche = {"OPTIMUM": "-0.5, 0", "TOLERANCE": "1, 1", "SAMPLE_SIZE": 1500}
    run("virtualspecies", PREDICTORS=predictors, **niche, BIAS=[effort], OUTPUT=truth, OUTPUT_OCCURRENCES=records)
    inputs = {"OCCURRENCES": records, "PREDICTORS": predictors, "KEEP_DUPLICATES": True, "VALIDATION": "none"}
    return inputs, effort, read_raster(truth)


@pytest.mark.parametrize(
    ("method", "settings"), [("plugandplay", {}), ("plugandplay", {"BAGGING": "both"}), ("ulsif", {})]
)
def test_a_bias_raster_is_factored_out(run, tmp_path, roadside, method, settings):
    inputs, effort, truth = roadside
    run(method, **inputs, **settings, SCALE="raw", OUTPUT=tmp_path / "naive.tif")
    run(method, **inputs, **settings, SCALE="raw", BIAS=[effort], OUTPUT=tmp_path / "corrected.tif")
    naive, corrected = (correlation(read_raster(tmp_path / f"{name}.tif"), truth) for name in ("naive", "corrected"))
    assert naive < 0.75 < 0.9 < corrected


@pytest.mark.parametrize("method", ["plugandplay", "ulsif"])
def test_priors_and_expert_maps_act_where_the_predictors_cannot_tell_places_apart(run, tmp_path, method):
    """Two continents have the same climates, and the species lives on the western one."""
    warmth, rain = np.meshgrid(np.tile(np.linspace(-3, 3, 25), 2), np.linspace(-3, 3, 30))
    predictors = [write_raster(tmp_path / "warmth.tif", warmth), write_raster(tmp_path / "rain.tif", rain)]
    prior = write_raster(tmp_path / "reach.tif", np.tile(np.repeat([9.0, 1], 25), (30, 1)))
    west = write_polygon(tmp_path / "west.geojson", (0, 7), (2.5, 7), (2.5, 10), (0, 10))
    run("virtualspecies", PREDICTORS=predictors, BIAS=[prior], OUTPUT_OCCURRENCES=tmp_path / "r.csv")
    inputs = {"OCCURRENCES": tmp_path / "r.csv", "PREDICTORS": predictors, "VALIDATION": "none", "SCALE": "ror"}
    for offset, share in (({}, 0.5), ({"PRIOR": [prior]}, 0.9), ({"EXPERT_MAP": west, "EXPERT_SHARE": 0.8}, 0.8)):
        run(method, **inputs, **offset, OUTPUT=tmp_path / "ror.tif")
        ror = read_raster(tmp_path / "ror.tif")
        assert (ror.sum(), ror[:, :25].sum()) == pytest.approx((1, share), abs=1e-3)


def test_probability_averages_the_prevalence_or_says_that_it_does_not(run, tmp_path, roadside):
    inputs, asked = roadside[0], {"SCALE": "probability", "PREVALENCE": 0.05, "OUTPUT": tmp_path / "p.tif"}
    assert "average" not in run("plugandplay", **inputs, **asked).warnings
    assert read_raster(tmp_path / "p.tif").mean() == pytest.approx(0.05, rel=0.1)
    assert "probabilities average" in run("plugandplay", **inputs, **asked | {"PREVALENCE": 0.9}).warnings
    with pytest.raises(QgsProcessingException, match="choose a DENOMINATOR"):
        run("plugandplay", **inputs, **asked, DENOMINATOR="none")


def test_the_density_of_records_alone_refuses_a_bias(run, roadside):
    with pytest.raises(QgsProcessingException, match="cannot apply BIAS"):
        run("plugandplay", **roadside[0], DENOMINATOR="none", BIAS=[roadside[1]], OUTPUT="TEMPORARY_OUTPUT")


def test_too_few_records_are_refused_with_a_method_that_works(run, tmp_path):
    pd.read_csv(sloth()["OCCURRENCES"]).iloc[::20].to_csv(tmp_path / "six.csv", index=False)
    inputs = sloth() | {"OCCURRENCES": tmp_path / "six.csv", "OUTPUT": tmp_path / "six.tif", "BACKGROUND_SIZE": 1000}
    with pytest.raises(QgsProcessingException, match=r"at least 9 records.*regularized"):
        run("mahalanobis", **inputs)
    assert run("plugandplay", **inputs, NUMERATOR="regularized", DENOMINATOR="regularized")["TRAIN_AUC"] > 0.8
