"""Downloads as users run them, against stand-ins on loopback."""

import numpy as np
import pandas as pd
import pytest
import services as made_up
from osgeo import gdal

from support import read_raster, write_polygon


@pytest.fixture
def area(tmp_path):
    return write_polygon(
        tmp_path / "area.geojson", (-55.63, -27.71), (-42.27, -27.71), (-42.27, -14.38), (-55.63, -14.38)
    )


def centres(path):
    raster = gdal.Open(str(path))
    left, size, _, top, *_ = raster.GetGeoTransform()
    rows, columns = np.indices((raster.RasterYSize, raster.RasterXSize)) + 0.5
    return left + columns * size, top - rows * size


@pytest.mark.parametrize(("source", "period"), [("chelsa", "2041-2070"), ("worldclim", "2041-2060")])
def test_a_name_and_an_area_lead_to_a_true_map_and_its_futures(run, services, area, tmp_path, source, period):
    records, group, folder = tmp_path / "records.gpkg", tmp_path / "group.gpkg", tmp_path / "climate"
    got = run("getoccurrences", SPECIES=made_up.SPECIES, AREA=area, OUTPUT=records, OUTPUT_TARGET_GROUP=group)
    assert got["MATCHED_NAME"] == made_up.SPECIES
    within = [
        -55.63 < row["decimalLongitude"] < -42.27 and -27.71 < row["decimalLatitude"] < -14.38
        for row in services.records
    ]
    assert got["READ"] == got["AVAILABLE"] == sum(within) < 400
    futures = {"CLIMATE_MODELS": "gfdl-esm4, MRI-ESM2-0", "PATHWAYS": "SSP5-8.5", "RESOLUTION": "10m"}
    run("getclimate", SOURCE=source, AREA=area, VARIABLES="bio1, BIO04, 12", OUTPUT_FOLDER=folder, **futures)
    present = {"PREDICTORS": [folder / "present/bio1.tif", folder / "present/bio12.tif"]}
    model, fitted = tmp_path / "model.sdm", tmp_path / "map.tif"
    run("samplingbias", TARGET_GROUP=group, TEMPLATE=present["PREDICTORS"], OUTPUT=tmp_path / "bias.tif")
    run("maxent", OCCURRENCES=records, BIAS=tmp_path / "bias.tif", OUTPUT=fitted, OUTPUT_MODEL=model, **present)
    values = read_raster(fitted)
    land = np.isfinite(values)
    assert np.corrcoef(values[land], made_up.suitability(*centres(fitted))[land])[0, 1] > 0.85
    run("scenarios", MODEL=model, SCENARIO_FOLDER=folder, OUTPUT_FOLDER=tmp_path / "later", **present)
    changes = pd.read_csv(tmp_path / "later/changes.csv")
    assert changes[["climate_model", "pathway", "period"]].to_numpy().tolist() == [
        ["GFDL-ESM4", "ssp585", period],
        ["MRI-ESM2-0", "ssp585", period],
    ]
    assert (changes["change_percent"] < 0).all()
