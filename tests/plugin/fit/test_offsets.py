"""Bias rasters, priors and expert maps, in the fit and in prediction."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException

from qgis_sdm.model.file import load_model
from support import CONTINUOUS, correlation, island, read_raster, sloth, write_polygon, write_raster


@pytest.fixture
def fit(run, example, tmp_path):
    def fit(**changes):
        defaults = {
            "FEATURES": "lq",
            "VALIDATION": "none",
            "OUTPUT": tmp_path / "map.tif",
            "OUTPUT_MODEL": tmp_path / "model.sdm",
        }
        result = run("maxent", **island(example) | defaults | changes)
        result.map = read_raster(result["OUTPUT"])
        return result

    return fit


@pytest.fixture
def predict(run, example, tmp_path):
    def predict(**changes):
        defaults = {
            "MODEL": tmp_path / "model.sdm",
            "PREDICTORS": island(example)["PREDICTORS"],
            "OUTPUT": tmp_path / "predicted.tif",
        }
        return read_raster(run("predict", **defaults | changes)["OUTPUT"])

    return predict


@pytest.fixture
def effort(example):
    return read_raster(example / "effort.tif")


@pytest.fixture
def raster(example, tmp_path):
    return lambda name, values: write_raster(tmp_path / f"{name}.tif", values, like=example / "effort.tif")


@pytest.mark.parametrize(("side", "records"), [(300, 2000), (70, 3000)], ids=["sparse", "crowded"])
@pytest.mark.parametrize("seed", range(2))
def test_a_species_sampled_with_strong_bias_is_recovered(run, tmp_path, side, records, seed):
    south, east = np.indices((side, side)) / side
    heat, rain = 10 + 15 * east + 2 * np.sin(7 * south), 500 + 1500 * south + 150 * np.cos(9 * east)
    truth = np.exp(-0.5 * ((heat - 19) / 3.5) ** 2 - 0.5 * ((rain - 1300) / 400) ** 2)
    effort = np.exp(-4 * east - 2 * south)
    chance = (truth * effort).ravel()
    row, column = np.divmod(np.random.default_rng(seed).choice(chance.size, records, p=chance / chance.sum()), side)
    pd.DataFrame({"lon": 0.005 + column / 100, "lat": 2.995 - row / 100}).to_csv(tmp_path / "records.csv", index=False)
    paths = [
        write_raster(tmp_path / f"{name}.tif", values, transform=(0, 0.01, 0, 3, 0, -0.01))
        for name, values in (("heat", heat), ("rain", rain), ("effort", effort))
    ]
    inputs = {"OCCURRENCES": tmp_path / "records.csv", "PREDICTORS": paths[:2], "SCALE": "ror", "VALIDATION": "none"}
    naive = read_raster(run("maxent", **inputs, OUTPUT=tmp_path / "naive.tif")["OUTPUT"])
    corrected = read_raster(run("maxent", **inputs, BIAS=paths[2:], OUTPUT=tmp_path / "corrected.tif")["OUTPUT"])
    assert correlation(naive, truth) < 0.85
    assert correlation(corrected, truth) > 0.97
    assert corrected.sum() == pytest.approx(1, abs=1e-6)


def test_an_even_bias_stays_even_where_cells_are_crowded(run, tmp_path):
    random = np.random.default_rng(0)
    pd.DataFrame({"lon": random.beta(4, 4, 900) * 2, "lat": 10 - random.random(900) * 2}).to_csv(
        tmp_path / "records.csv", index=False
    )
    inputs = {
        "OCCURRENCES": tmp_path / "records.csv",
        "PREDICTORS": [write_raster(tmp_path / "east.tif", np.indices((20, 20))[1])],
    }
    plain = run("maxent", **inputs, OUTPUT=tmp_path / "plain.tif")
    even = run(
        "maxent",
        **inputs,
        BIAS=[write_raster(tmp_path / "even.tif", np.full((20, 20), 3))],
        OUTPUT=tmp_path / "map.tif",
    )
    np.testing.assert_allclose(read_raster(even["OUTPUT"]), read_raster(plain["OUTPUT"]), atol=1e-6)


@pytest.mark.parametrize("role", ["BIAS", "PRIOR"])
def test_only_an_offsets_pattern_matters(fit, raster, effort, example, role):
    np.testing.assert_allclose(fit(**{role: [raster("flat", effort * 0 + 5)]}).map, fit().map, atol=1e-4)
    expected = fit(**{role: [example / "effort.tif"]}).map
    assert correlation(expected, fit().map) < 0.99
    np.testing.assert_allclose(fit(**{role: [raster("large", effort * 1000)]}).map, expected, atol=1e-4)
    np.testing.assert_allclose(
        fit(**{role: [raster("a", effort**0.25), raster("b", effort**0.75)]}).map, expected, atol=1e-4
    )


def test_a_prior_is_in_the_map_and_a_bias_is_not(fit, predict, example, effort):
    potential = fit(BIAS=[example / "effort.tif"], SCALE="ror", KEEP_DUPLICATES=True).map
    realised = fit(PRIOR=[example / "effort.tif"], SCALE="ror", KEEP_DUPLICATES=True).map
    np.testing.assert_allclose(realised, potential * effort / np.nansum(potential * effort), rtol=1e-4)
    np.testing.assert_allclose(predict(WITHOUT_PRIOR=True, SCALE="ror"), potential, rtol=1e-4)
    without = predict(WITHOUT_PRIOR=True)
    np.testing.assert_allclose(without, fit(BIAS=[example / "effort.tif"], KEEP_DUPLICATES=True).map, atol=1e-5)


@pytest.mark.parametrize("role", ["BIAS", "PRIOR"])
def test_zeros_nodata_and_negative_values(fit, raster, effort, role):
    remote = effort < 0.04
    zeros = fit(**{role: [raster("zeros", np.where(remote, 0, effort))]})
    assert "zero or tiny values raised" in zeros.log
    np.testing.assert_array_equal(np.isnan(zeros.map), np.isnan(effort))
    gaps = fit(**{role: [raster("gaps", np.where(remote, np.nan, effort))]})
    assert "gaps.tif" in gaps.log
    assert "NoData" in gaps.warnings
    np.testing.assert_array_equal(np.isnan(gaps.map), np.isnan(effort) | (remote & (role == "PRIOR")))
    with pytest.raises(QgsProcessingException, match=r"records lie where the \w+ 'none\.tif' is zero"):
        fit(**{role: [raster("none", np.where(effort < 0.6, 0, effort))]})
    with pytest.raises(QgsProcessingException, match="negative values"):
        fit(**{role: [raster("logs", np.log(effort))]})


def test_an_offset_that_few_rows_carry_gets_a_warning(fit, raster, effort):
    peak = np.where(effort > np.nanquantile(effort, 0.998), 1e4, effort)
    assert "nearly all weight" in fit(BIAS=[raster("peak", peak)]).warnings


def test_a_model_asks_for_its_prior_and_matches_its_scale(fit, predict, raster, effort, example):
    priors = {"PRIOR": [example / "effort.tif"], "EXPERT_MAP": example / "expert_range.gpkg"}
    expected = fit(**priors).map
    np.testing.assert_array_equal(predict(**priors), expected)
    np.testing.assert_allclose(predict(**priors | {"PRIOR": [raster("tiny", effort / 1e5)]}), expected, atol=1e-6)
    for some in ({}, {"PRIOR": priors["PRIOR"]}):
        with pytest.raises(QgsProcessingException, match=r"fitted with a prior.*WITHOUT_PRIOR"):
            predict(**some)


def test_a_prior_elsewhere_defines_only_ror(fit, predict, example, tmp_path):
    expected = fit(PRIOR=[example / "effort.tif"], SCALE="ror").map
    moved = []
    for path in [*island(example)["PREDICTORS"], example / "effort.tif"]:
        moved.append(tmp_path / path.name)
        gdal.Translate(str(moved[-1]), str(path), outputBounds=[300_000, 7_600_000, 700_000, 7_300_000])
    with pytest.raises(QgsProcessingException, match="only SCALE=ror"):
        predict(PREDICTORS=moved[:-1], PRIOR=moved[-1:])
    np.testing.assert_allclose(predict(PREDICTORS=moved[:-1], PRIOR=moved[-1:], SCALE="ror"), expected, rtol=1e-5)


def test_an_expert_map_alone_puts_its_share_inside(run, fit, raster, effort, example, tmp_path):
    """With a penalty so heavy that the records add nothing, the map is the prior."""
    inside = np.indices(effort.shape)[1] < 60
    for outside in (0, np.nan):
        ror = fit(
            EXPERT_MAP=raster("range", np.where(inside, 1, outside)), EXPERT_SHARE=0.8, REGULARIZATION=1e5, SCALE="ror"
        ).map
        assert np.nansum(ror[inside]) == pytest.approx(0.8, abs=1e-6)
        assert np.nansum(ror) == pytest.approx(1, abs=1e-6)
    with pytest.raises(QgsProcessingException, match=r"feasible range is from 0\.3"):
        fit(EXPERT_MAP=tmp_path / "range.tif", EXPERT_SHARE=0.2)
    with pytest.raises(QgsProcessingException, match="must be 1 inside"):
        fit(EXPERT_MAP=example / "effort.tif")
    with pytest.raises(QgsProcessingException, match="covers none"):
        fit(EXPERT_MAP=write_polygon(tmp_path / "far.geojson", (-14, -10), (-13, -10), (-13, -11)))


def test_offsets_as_columns_give_the_rasters_model(run, fit, example, tmp_path):
    run(
        "maxent",
        OCCURRENCES=example / "occurrences.csv",
        PREDICTORS=[example / f"{name}.tif" for name in ("temperature", "rainfall", "effort")],
        BACKGROUND_SIZE=2000,
        OUTPUT_SAMPLES=tmp_path / "samples.csv",
    )
    table = pd.read_csv(tmp_path / "samples.csv").query("reason.isna()")[
        ["presence", "x", "y", "temperature", "rainfall", "effort"]
    ]
    for name, flag in (("records", 1), ("background", 0)):
        table[table["presence"] == flag].drop(columns="presence").to_csv(tmp_path / f"{name}.csv", index=False)
    points = {
        "OCCURRENCES": tmp_path / "records.csv",
        "BACKGROUND": tmp_path / "background.csv",
        "KEEP_DUPLICATES": True,
    }
    for role in ("BIAS", "PRIOR"):
        prior = role == "PRIOR"
        run(
            "maxent",
            **points,
            FIELDS="temperature,rainfall",
            **{f"{role}_FIELD": "effort"},
            OUTPUT_MODEL=tmp_path / "columns.sdm",
        )
        run(
            "maxent",
            **points,
            PREDICTORS=island(example)["PREDICTORS"][:2],
            **{role: [example / "effort.tif"]},
            OUTPUT_MODEL=tmp_path / "rasters.sdm",
        )
        run(
            "predictpoints",
            MODEL=tmp_path / "columns.sdm",
            INPUT=tmp_path / "records.csv",
            PRIOR_FIELD="effort" if prior else "",
            OUTPUT=tmp_path / "a.csv",
        )
        run(
            "predictpoints",
            MODEL=tmp_path / "rasters.sdm",
            INPUT=tmp_path / "records.csv",
            PREDICTORS=island(example)["PREDICTORS"],
            PRIOR=[example / "effort.tif"] * prior,
            OUTPUT=tmp_path / "b.csv",
        )
        np.testing.assert_allclose(
            *(pd.read_csv(tmp_path / name)["prediction"] for name in ("a.csv", "b.csv")), atol=1e-5
        )


def test_an_offset_that_would_be_ignored_is_refused(fit, example):
    with pytest.raises(QgsProcessingException, match="BIAS cannot be used with ABSENCES"):
        fit(BIAS=[example / "effort.tif"], ABSENCES=example / "survey.csv")
    with pytest.raises(QgsProcessingException, match="BIAS_FIELD and PRIOR_FIELD go with FIELDS"):
        fit(BIAS_FIELD="latitude")


def test_the_sloth_with_a_bias_and_an_expert_polygon(run, tmp_path):
    inputs = sloth()
    rows, columns = np.indices((192, 186))
    bias = write_raster(
        tmp_path / "effort.tif",
        1 + 5 * np.exp(-(((rows - 62) / 20) ** 2) - ((columns - 84) / 20) ** 2),
        like=inputs["PREDICTORS"][0],
    )
    expert = write_polygon(
        tmp_path / "range.geojson", (-88, 16), (-60, 11), (-34, -6), (-45, -26), (-68, -18), (-82, -3)
    )
    result = run("maxent", **inputs, BIAS=[bias], EXPERT_MAP=expert, SCALE="ror", OUTPUT=tmp_path / "ror.tif")
    ror = read_raster(tmp_path / "ror.tif")
    assert result["OCCURRENCES_USED"] == 94
    assert np.nansum(ror) == pytest.approx(1, abs=1e-6)
    assert np.nansum(ror[:30]) < 0.02  # North America
    assert result["VALIDATION_AUC"] > 0.7


def test_another_expert_map_at_prediction_is_noticed(run, fit, predict, example, tmp_path):
    fit(EXPERT_MAP=example / "expert_range.gpkg")
    with pytest.raises(QgsProcessingException, match="covers none of the places"):
        predict(EXPERT_MAP=write_polygon(tmp_path / "far.geojson", (-14, -10), (-13, -10), (-13, -11)))
    inputs = {
        "MODEL": tmp_path / "model.sdm",
        "PREDICTORS": island(example)["PREDICTORS"],
        "OUTPUT": tmp_path / "p.tif",
    }
    west = write_polygon(tmp_path / "west.geojson", (-18, -30), (-15, -30), (-15, -34), (-18, -34))
    assert "not that of the fit" in run("predict", **inputs, EXPERT_MAP=west).warnings
    assert "not that of the fit" not in run("predict", **inputs, EXPERT_MAP=example / "expert_range.gpkg").warnings


def test_a_few_records_on_a_priors_zeros_do_not_take_over_the_niche(run, tmp_path):
    """The species has reached the west, and one record in twenty comes from beyond."""
    south, east = np.indices((100, 100)) / 100
    heat, rain = 10 + 15 * east + 2 * np.sin(7 * south), 500 + 1500 * south
    truth, reached = np.exp(-0.5 * ((rain - 1300) / 300) ** 2), east < 0.4
    chance = (truth * np.where(reached, 1, 0.035)).ravel()
    row, column = np.divmod(np.random.default_rng(0).choice(chance.size, 200, p=chance / chance.sum()), 100)
    pd.DataFrame({"lon": 0.05 + column / 10, "lat": 9.95 - row / 10}).to_csv(tmp_path / "records.csv", index=False)
    layers = {"heat": heat, "rain": rain, "reached": reached}
    *predictors, prior = (write_raster(tmp_path / f"{name}.tif", values) for name, values in layers.items())
    model, out = tmp_path / "model.sdm", {"SCALE": "raw", "OUTPUT": tmp_path / "map.tif"}
    fitted = run(
        "maxent", OCCURRENCES=tmp_path / "records.csv", PREDICTORS=predictors, PRIOR=[prior], **out, OUTPUT_MODEL=model
    )
    assert "records lie where the prior 'reached.tif' is zero" in fitted.warnings
    realised = read_raster(out["OUTPUT"])
    assert realised[~reached].sum() < 1e-4 * realised.sum()
    run("predict", MODEL=model, PREDICTORS=predictors, WITHOUT_PRIOR=True, **out)
    assert correlation(read_raster(out["OUTPUT"]), truth) > 0.8
    # The prior is matched to its scale even where nearly all of it is zero.
    border = write_raster(tmp_path / "border.tif", np.where(east > 0.385, 7 * reached, np.nan))
    run("predict", MODEL=model, PREDICTORS=predictors, PRIOR=[border], **out)
    np.testing.assert_allclose(read_raster(out["OUTPUT"])[:, 39:], realised[:, 39:], rtol=1e-4)


def test_a_density_ratio_that_explodes_is_still_a_useful_prior(run, tmp_path):
    inputs, first = sloth(CONTINUOUS) | {"VALIDATION": "none"}, tmp_path / "first.tif"
    run("plugandplay", **inputs, NUMERATOR="gaussian", DENOMINATOR="gaussian", SCALE="raw", OUTPUT=first)
    assert np.nanmax(read_raster(first)) > 1e12
    second = run("maxent", **inputs, PRIOR=[first], REGULARIZATION=1e5, OUTPUT=tmp_path / "second.tif")
    assert second["TRAIN_AUC"] > 0.85
    assert "density ratios capped at 100" in second.log


@pytest.mark.parametrize("role", ["BIAS", "PRIOR"])
def test_records_appended_to_a_given_background_do_not_outweigh_it(run, tmp_path, role):
    rng = np.random.default_rng(0)
    heat = rng.normal(size=200_000)
    sites = pd.DataFrame({"heat": heat, "offset": np.exp(1.7 * rng.normal(size=len(heat)))})
    sites.sample(600, weights=np.exp(heat) * sites["offset"], replace=True, random_state=0).to_csv(
        tmp_path / "records.csv"
    )
    sites.head(10_000).to_csv(tmp_path / "background.csv")
    model = run(
        "maxent",
        OCCURRENCES=tmp_path / "records.csv",
        BACKGROUND=tmp_path / "background.csv",
        FIELDS="heat",
        FEATURES="l",
        VALIDATION="none",
        OUTPUT_MODEL=tmp_path / "model.sdm",
        **{f"{role}_FIELD": "offset"},
    )["OUTPUT_MODEL"]
    slope = np.diff(load_model(model).estimator.score(np.array([[0.0], [1.0]])))
    assert slope == pytest.approx(1, abs=0.2)


def test_another_prior_at_prediction_is_noticed(run, fit, raster, effort, example, tmp_path):
    fit(PRIOR=[raster("prior", effort)])
    inputs = {
        "MODEL": tmp_path / "model.sdm",
        "PREDICTORS": island(example)["PREDICTORS"],
        "OUTPUT": tmp_path / "p.tif",
    }
    assert "not that of the fit" not in run("predict", **inputs, PRIOR=[raster("same", 9 * effort)]).warnings
    assert "not that of the fit" in run("predict", **inputs, PRIOR=[raster("other", 1 / (effort + 0.01))]).warnings


@pytest.mark.parametrize("located", [True, False])
@pytest.mark.parametrize("decimals", [0, 9], ids=["coarse", "fine"])
def test_a_prior_column_keeps_its_scale_at_old_and_new_sites(run, tmp_path, located, decimals):
    rng = np.random.default_rng(0)
    heat, east = rng.normal(0, 5, 2300).round(decimals), rng.random(2300)
    sites = pd.DataFrame({"heat": heat, "prior": np.exp(4 * east)})
    sites = sites.assign(lon=east, lat=rng.random(2300)) if located else sites
    old, new = sites[:2000], sites[2000:].query("prior < 5")
    old.sample(150, weights=old["prior"] * np.exp(old["heat"] / 5), replace=True, random_state=0).to_csv(
        tmp_path / "records.csv"
    )
    old.to_csv(tmp_path / "background.csv")
    given = {"FIELDS": "heat", "PRIOR_FIELD": "prior"}
    model = run(
        "maxent",
        **given,
        OCCURRENCES=tmp_path / "records.csv",
        BACKGROUND=tmp_path / "background.csv",
        VALIDATION="none",
        OUTPUT_MODEL=tmp_path / "model.sdm",
    )["OUTPUT_MODEL"]
    estimator = load_model(model).estimator

    def check(rows, factor=1, **options):
        rows.assign(prior=factor * rows["prior"]).to_csv(tmp_path / "rows.csv")
        run("predictpoints", **given, MODEL=model, INPUT=tmp_path / "rows.csv", OUTPUT=tmp_path / "out.csv", **options)
        expected = estimator.scaling.apply(estimator.score(rows[["heat"]].to_numpy(), rows["prior"].to_numpy()))
        np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected, rtol=1e-6)

    check(old)
    if located or decimals:
        check(old, factor=1000)
    with pytest.raises(QgsProcessingException, match="set TRUST_UNITS=true"):
        check(new)
    check(new, TRUST_UNITS=True)


def test_an_expert_range_given_as_a_prior_at_prediction_is_refused(fit, predict, raster, effort):
    inside = raster("range", np.indices(effort.shape)[1] < 80)
    fit(EXPERT_MAP=inside)
    with pytest.raises(QgsProcessingException, match="give the range as EXPERT_MAP"):
        predict(PRIOR=[inside])
