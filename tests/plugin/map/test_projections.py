"""A model on other dates' rasters: which layer stands for each predictor, and whether its units are the same."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException

import qgis_sdm as sdm
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.model.units import units_differ
from qgis_sdm.predict.scenarios import scenario_bands
from qgis_sdm.rasters.files import Band
from qgis_sdm.rasters.names import match
from support import read_raster, shared, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.mgrid[:30, :40]
HEAT = 25 + COLUMNS / 16 + RANDOM.normal(0, 0.05, ROWS.shape)  # a small warm region: 25 to 27.5 °C
RAIN = 1100 + 10 * ROWS + RANDOM.normal(0, 10, ROWS.shape)
CLAY = RANDOM.uniform(10, 40, ROWS.shape)
CLIMATES = [(3, 1), (4, 0.5), (6, 2), (-5, 0.5)]
UNITS = {"kelvin": lambda t: t + 273.15, "tenths": lambda t: 10 * t, "fahrenheit": lambda t: 1.8 * t + 32}


def stack(path, **layers):
    dataset = gdal.Open(str(write_raster(path, list(layers.values()))), gdal.GA_Update)
    for number, name in enumerate(layers, 1):
        dataset.GetRasterBand(number).SetDescription(name)
    return path


def sites(cells, heat=HEAT, rain=RAIN):
    columns = {"lon": COLUMNS / 10 + 0.05, "lat": 9.95 - ROWS / 10, "bio_1": heat, "bio_12": rain, "clay": CLAY}
    return pd.DataFrame({name: values.ravel()[cells] for name, values in columns.items()})


@pytest.fixture(scope="module")
def today(run, tmp_path_factory):
    """The model of a species that likes the cool end, and the rasters that it was fitted to."""
    folder = tmp_path_factory.mktemp("today")
    rate = np.exp(-2 * (HEAT - 25.5) ** 2).ravel()
    sites(np.random.default_rng(1).choice(rate.size, 80, p=rate / rate.sum())).to_csv(folder / "records.csv")
    given = {"PREDICTORS": stack(folder / "current.tif", bio_1=HEAT, bio_12=RAIN, clay=CLAY)}
    fit = {"OCCURRENCES": folder / "records.csv", "FEATURES": "lq", "VALIDATION": "none"}
    run("maxent", **given, **fit, OUTPUT_MODEL=folder / "model.sdm")
    return given | {"MODEL": folder / "model.sdm"}


@pytest.mark.parametrize("algorithm", ["predict", "novelty", "report", "predictpoints", "evaluate"])
def test_todays_stack_beside_the_futures_is_refused(run, today, tmp_path, algorithm):
    both = [stack(tmp_path / "future.tif", bio01=HEAT + 3, bio12=RAIN), today["PREDICTORS"]]
    records = today["MODEL"].with_name("records.csv")
    own = {
        "report": {"OUTPUT_REPORT": tmp_path / "report.html"},
        "predictpoints": {"INPUT": records, "OUTPUT": tmp_path / "points.csv"},
        "evaluate": {"OCCURRENCES": records},
    }.get(algorithm, {"OUTPUT": tmp_path / "map.tif"})
    with pytest.raises(QgsProcessingException, match="bio_1 in more than one way: 'bio01' and 'bio_1'"):
        run(algorithm, MODEL=today["MODEL"], PREDICTORS=both, **own)


@pytest.mark.parametrize(
    ("name", "rival"),
    [
        ("bio_1", ("BIO1",)),
        ("bio_1", ("CHELSA_bio1_2041-2070_mri-esm2-0_ssp585_V.2.1",)),
        ("bio_1", ("Annual mean temperature", "bio1_2070")),
        ("Mean temp", ("mean_temp",)),
        ("rainfall", ("rainfall_ssp585_2070",)),
    ],
)
def test_the_closer_spelling_does_not_win(name, rival):
    with pytest.raises(SdmError, match="more than one way"):
        match([name], [(name,), rival], "rasters")


def test_predictors_that_the_fit_told_apart_are_no_rivals():
    offered = [("bio1_sd",), ("bio1",), ("ndvi_2010",), ("ndvi_2020",)]
    assert match(["bio1", "bio1_sd", "ndvi_2020"], offered, "rasters") == [1, 0, 3]
    assert match(["bio1"], offered, "rasters", unused=["bio1_sd"]) == [1]


def test_a_named_band_is_not_matched_by_its_number(run, today, tmp_path):
    shuffled = stack(tmp_path / "bio.tif", clay=CLAY, bio12=RAIN, bio01=HEAT)
    run("predict", **today, OUTPUT=tmp_path / "expected.tif")
    run("predict", MODEL=today["MODEL"], PREDICTORS=shuffled, OUTPUT=tmp_path / "map.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), read_raster(tmp_path / "expected.tif"))
    stack(shuffled, bio05=HEAT, bio12=RAIN, clay=CLAY)
    with pytest.raises(QgsProcessingException, match="lack bio_1"):
        run("predict", MODEL=today["MODEL"], PREDICTORS=shuffled, OUTPUT=tmp_path / "map.tif")


def test_the_future_chain_takes_the_soil_from_the_present(run, today, tmp_path):
    future = stack(tmp_path / "future.tif", bio01=HEAT + 3, bio12=RAIN, bio15=RAIN / 20)
    maps = {"OUTPUT": tmp_path / "change.tif", "OUTPUT_FUTURE": tmp_path / "later.tif"}
    results = run("futurechain", **today, FUTURE_PREDICTORS=future, **maps)
    assert "Taken from the present, as unchanging: clay" in results.log
    assert results["LOST_KM2"] > 30_000 and results["KEPT_KM2"] == results["GAINED_KM2"] == 0
    assert (results["CHANGE_PERCENT"], results["NOVEL_SHARE"]) == pytest.approx((-100, 1))
    whole = stack(tmp_path / "whole.tif", bio_1=HEAT + 3, bio_12=RAIN, clay=CLAY)
    model = sdm.load(today["MODEL"])
    sdm.predict_raster(model, whole, tmp_path / "whole_map.tif")
    sdm.predict_raster(model, future, tmp_path / "python.tif", present_predictors=today["PREDICTORS"])
    for path in (maps["OUTPUT_FUTURE"], tmp_path / "python.tif"):
        np.testing.assert_array_equal(read_raster(path), read_raster(tmp_path / "whole_map.tif"))


@pytest.mark.parametrize(
    ("layers", "message", "unchanging"),
    [
        ({"bio01": HEAT + 3}, "'bio_12' is missing.*climate variable", "bio12"),
        ({"bio01": HEAT + 3, "bio12": RAIN, "caly": CLAY}, "'clay' is missing.*'caly'", "clay"),
        ({"bio01": HEAT, "bio12": RAIN}, "nothing would change", None),
    ],
)
def test_no_slip_keeps_the_climate_as_it_is_today(run, today, tmp_path, layers, message, unchanging):
    given = today | {"FUTURE_PREDICTORS": stack(tmp_path / "future.tif", **layers), "OUTPUT": tmp_path / "change.tif"}
    with pytest.raises(QgsProcessingException, match=message):
        run("futurechain", **given)
    if unchanging:
        assert run("futurechain", **given, UNCHANGING=unchanging)["CHANGE_PERCENT"] == pytest.approx(-100)


def test_a_predictor_that_only_some_scenarios_hold_is_refused():
    present, first, second = ([Band(n, (n,)) for n in names] for names in (["t", "soil"], ["t", "soil"], ["t"]))
    with pytest.raises(SdmError, match="'soil' is missing from b, though other scenarios"):
        scenario_bands(["t", "soil"], present, {"a": first, "b": second}, (), Feedback())
    found = scenario_bands(["t", "soil"], present, {"a": first, "b": second}, ["soil"], Feedback())
    assert found == {"a": [first[0], present[1]], "b": [second[0], present[1]]}


def test_real_files_of_two_dates(run, tmp_path):
    folder = shared("data/myrcia")
    today = {"PREDICTORS": folder / "Current_variables.tif"}
    fit = {"OCCURRENCES": folder / "occ_data.csv", "CATEGORICAL": "SoilType", "VALIDATION": "none"}
    run("maxent", **today, **fit, OUTPUT_MODEL=tmp_path / "model.sdm")
    given = today | {"MODEL": tmp_path / "model.sdm", "OUTPUT": tmp_path / "change.tif"}
    mild, severe = (folder / f"wc2.1_10m_bioc_ACCESS-CM2_{s}.tif" for s in ("ssp126_2041-2060", "ssp585_2081-2100"))
    lost = [run("futurechain", **given, FUTURE_PREDICTORS=path)["LOST_KM2"] for path in (mild, severe)]
    assert 0 < lost[0] < lost[1]
    with pytest.raises(QgsProcessingException, match="more than one way"):
        run("futurechain", **given, FUTURE_PREDICTORS=[severe, today["PREDICTORS"]])


def predictions(today, tmp_path, heat, rain):
    """Ways to predict on these values: from rasters, and from columns."""
    model, rasters = sdm.load(today["MODEL"]), stack(tmp_path / "other.tif", bio_1=heat, bio_12=rain, clay=CLAY)
    table = sites(np.arange(HEAT.size), heat, rain)
    table[["lon", "lat"]] = np.array(sorted(model.samples.xy[~model.samples.presence], key=lambda xy: (-xy[1], xy[0])))
    return lambda: sdm.predict_table(model, table, rasters), lambda: sdm.predict_table(model, table)


@pytest.mark.parametrize(("warming", "wetting"), CLIMATES)
def test_real_climates_pass_the_check_of_units(today, tmp_path, warming, wetting):
    from_rasters, from_columns = predictions(today, tmp_path, HEAT + warming, RAIN * wetting)
    assert from_rasters() == pytest.approx(from_columns(), abs=1e-4)


@pytest.mark.parametrize("convert", UNITS.values(), ids=UNITS)
def test_other_units_do_not(today, tmp_path, convert):
    for predict in predictions(today, tmp_path, convert(HEAT + 3), RAIN):
        with pytest.raises(SdmError, match=r"other units.*'bio_1'"):
            predict()


@pytest.mark.parametrize("mean", [-20, -2, 1, 17, 27])
@pytest.mark.parametrize("spread", [0.5, 6])
def test_units_are_told_from_climate_in_any_region(mean, spread):
    """In both directions, as an ensemble's members come in any order."""
    random = np.random.default_rng(2)
    heat = mean + spread * random.uniform(-1.7, 1.7, 200)
    rain = (35 + mean) * 30 + 40 * (heat - mean) / spread

    def differ(first, second):
        return {units_differ(a, b, np.ptp(a)) for a, b in ((first, second), (second, first))}

    for warming, wetting in CLIMATES:
        later = heat + warming + random.normal(0, 0.1, 200)
        assert differ(heat, later) == differ(rain, rain * wetting) == differ(rain / 40, rain / 40 * wetting) == {False}
        for convert in UNITS.values():
            assert differ(heat, convert(later)) == differ(heat, convert(heat)) == {True}


@pytest.mark.parametrize("convert", UNITS.values(), ids=UNITS)
def test_temperatures_in_other_units_are_refused_in_another_region_too(today, tmp_path, convert):
    def predictions_elsewhere(heat):
        rasters = stack(tmp_path / "far.tif", bio_1=heat, bio_12=RAIN, clay=CLAY)
        gdal.Open(str(rasters), gdal.GA_Update).SetGeoTransform((50, 0.1, 0, 10, 0, -0.1))
        table = sites(np.arange(HEAT.size), heat).drop(columns=["lon", "lat"])
        return lambda: sdm.predict_raster(model, rasters, tmp_path / "map.tif"), lambda: sdm.predict_table(model, table)

    model = sdm.load(today["MODEL"])
    for predict in predictions_elsewhere(convert(HEAT)):
        with pytest.raises(SdmError, match="'bio_1' seems to be in other units"):
            predict()
    assert not (tmp_path / "map.tif").exists()
    for predict in predictions_elsewhere(HEAT - 20):
        predict()
