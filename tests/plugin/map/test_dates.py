"""A map knows its date, so that two ranges cannot be swapped unnoticed."""

import shutil
from itertools import pairwise

import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException

from support import island, read_raster, write_raster


@pytest.fixture(scope="module")
def range_on(run, example, tmp_path_factory):
    """The range on the example's rasters, with these in place of temperature and of land cover."""
    home, given = tmp_path_factory.mktemp("dates"), island(example)
    model = run("maxent", **given, BACKGROUND_SIZE=500, FEATURES="lq", OUTPUT_MODEL=home / "m.sdm")["OUTPUT_MODEL"]

    def range_on(heat=example / "temperature.tif", cover=example / "landcover.tif", **more):
        rasters = [heat, example / "rainfall.tif", example / "seasonality.tif", cover]
        mapped = run("predict", MODEL=model, PREDICTORS=rasters, **more, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
        return run("threshold", INPUT=mapped, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]

    return range_on


def date(path):
    return gdal.Open(path).GetMetadataItem("SDM_DATE")


def test_values_tell_today_from_another_date_and_swapped_ranges_are_refused(run, range_on, example, tmp_path):
    (tmp_path / "future").mkdir()
    today = range_on(shutil.copy(example / "temperature.tif", tmp_path / "future"))
    later = range_on(example / "future/temperature.tif")
    assert (date(today), date(later)) == ("today", "other conditions")
    right = run("rangechange", BEFORE=today, AFTER=later)
    with pytest.raises(QgsProcessingException, match=r"swap them.*TRUST_ORDER"):
        run("rangechange", BEFORE=later, AFTER=today)
    assert run("rangechange", BEFORE=later, AFTER=today, TRUST_ORDER=True)["GAINED_KM2"] == right["LOST_KM2"] > 0


def test_a_change_of_land_cover_in_a_few_cells_is_not_today(range_on, example, tmp_path):
    cleared = shutil.copy(example / "landcover.tif", tmp_path)
    shutil.copy(example / "landcover.tif.aux.xml", tmp_path)
    assert date(range_on(cover=cleared)) == "today"
    with gdal.Open(cleared, gdal.GA_Update) as raster:
        codes = raster.ReadAsArray()
        codes[50:70, 70:90] = codes[codes != 255].max()
        raster.WriteArray(codes)
    assert date(range_on(cover=cleared)) == "other conditions"


def test_published_names_put_pasts_and_futures_in_order(run, range_on, example, tmp_path):
    heat = example / "temperature.tif"
    names = {"cclgmbi1": -2, "wc2.1_10m_bioc_MIROC6_ssp585_2041-2060": 1, "wc2.1_10m_bioc_MIROC6_ssp585_2081-2100": 2}
    ranges = [
        range_on(
            write_raster(tmp_path / f"{name}.tif", read_raster(heat) + warming, like=heat),
            NAMES="temperature, rainfall, seasonality, landcover",
        )
        for name, warming in names.items()
    ]
    assert date(ranges[1]) == "MIROC6 ssp585 2041-2060"
    past, today = ranges[0], range_on()
    run("rangechange", BEFORE=past, AFTER=today)
    for earlier, later in [(today, ranges[1]), *pairwise(ranges)]:
        run("rangechange", BEFORE=earlier, AFTER=later)
        with pytest.raises(QgsProcessingException, match="swap them"):
            run("rangechange", BEFORE=later, AFTER=earlier)
