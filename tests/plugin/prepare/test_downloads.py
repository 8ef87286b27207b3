"""Downloads as users run them, against stand-ins on loopback."""

import json
import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import services as made_up
from osgeo import gdal
from qgis.core import QgsNetworkAccessManager, QgsProcessingException, QgsSettings

from support import read_raster, write_polygon


@pytest.fixture(autouse=True)
def no_waits(qgis_app, monkeypatch):
    monkeypatch.setattr("sdm_toolbox.qgis_sdm.prepare.download.services._WAITS", (0, 0, 0))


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


def download(run, tool, area, folder, **more):
    """Either tool, with all its outputs in one folder."""
    if tool == "gbif":
        outputs = {name: folder / f"{name}.csv" for name in ("OUTPUT", "OUTPUT_TARGET_GROUP", "OUTPUT_DATASETS")}
        return run("getoccurrences", **{"SPECIES": made_up.SPECIES, "AREA": area} | outputs | more)
    usual = {"SOURCE": tool, "AREA": area, "VARIABLES": "bio1,bio12", "RESOLUTION": "10m", "OUTPUT_FOLDER": folder}
    return run("getclimate", **usual | more)


PAGE = 200, {"Content-Type": "text/html"}, b"<html>Welcome to our Wi-Fi</html>"
LATE = {"gbif": "density", "chelsa": "bio12", "worldclim": "ssp370"}  # asked for when most of the work is done


@pytest.mark.parametrize("tool", LATE)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((503, {"Retry-After": 0}, b""), r"out of service \(HTTP 503\).*Try again later"),
        ((429, {"Retry-After": 3600}, b""), "too many requests.*Try again later"),
        ((404, {}, b""), "may have moved.*SDM_[A-Z]+_URL"),
        (PAGE, "web page came.*sign in"),
        ((511, {}, b""), "sign in"),
        ("short", "cut short"),
    ],
)
def test_a_late_failure_is_explained_and_leaves_nothing(run, services, area, tmp_path, tool, fault, message):
    more = {"CLIMATE_MODELS": "MRI-ESM2-0"} if tool == "worldclim" else {}
    services.fault = lambda path: fault if LATE[tool] in path else None
    with pytest.raises(QgsProcessingException, match=message):
        download(run, tool, area, tmp_path / "out", **more)
    assert {path.name for path in tmp_path.iterdir()} == {"area.geojson", "cache"}
    services.fault, services.requests = lambda path: None, []
    download(run, tool, area, tmp_path / "out", **more)
    assert services.requests
    assert all(LATE[tool] in path or "hasGeospatialIssue" in path for path in services.requests), (
        "the rest was in the cache"
    )


@pytest.mark.parametrize("tool", LATE)
def test_a_server_that_is_gone(run, services, area, tmp_path, tool):
    services.stop()
    with pytest.raises(QgsProcessingException, match=r"could not be reached.*Check your connection"):
        download(run, tool, area, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("Calopteryx splendens", "only to the genus Calopteryx"), ("Aves", "class Aves"), ("Nulla nulla", "no single")],
)
def test_only_a_species_is_downloaded(run, services, area, tmp_path, name, message):
    with pytest.raises(QgsProcessingException, match=message):
        download(run, "gbif", area, tmp_path / "out", SPECIES=name)
    assert len(services.requests) == 1
    assert not (tmp_path / "out").exists()


def test_real_records_keep_their_data_sets_and_licences(run, services, tmp_path):
    got = download(run, "gbif", None, tmp_path, SPECIES=" encelia_californica ")
    rows = pd.DataFrame(made_up.recorded_rows()).dropna(subset="decimalLatitude")
    records, counts = pd.read_csv(got["OUTPUT"]), pd.read_csv(got["OUTPUT_DATASETS"])
    for column in ("datasetKey", "license", "decimalLatitude"):
        assert records[column].equals(rows[column].reset_index(drop=True))
    assert dict(counts.to_numpy()) == Counter(rows["datasetKey"])
    assert "derived-dataset" in got.log
    assert run("importoccurrences", INPUT=got["OUTPUT"])["KEPT"] > 0.9 * len(rows)


def test_a_folder_never_mixes_two_sources(run, services, area, tmp_path):
    download(run, "chelsa", area, tmp_path / "out")
    download(run, "chelsa", area, tmp_path / "out", VARIABLES="bio5")
    with pytest.raises(QgsProcessingException, match=r"other climate \(bio5.tif, from CHELSA"):
        download(run, "worldclim", area, tmp_path / "out")


@pytest.mark.parametrize("tool", LATE)
def test_qgis_proxy_is_used_except_where_it_is_excluded(run, services, area, tmp_path, monkeypatch, tool):
    proxy, settings = made_up.StandIn(tmp_path), QgsSettings()
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    chosen = {"proxyEnabled": True, "proxyType": "HttpProxy", "proxyHost": "127.0.0.1", "proxyPort": proxy.server_port}
    try:
        for name, value in chosen.items():
            settings.setValue(f"proxy/{name}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        download(run, tool, area, tmp_path / "out")
        assert len(proxy.requests) > 2
        assert not services.requests
        proxy.requests.clear()
        settings.setValue("proxy/noProxyUrls", [services.url])
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        monkeypatch.setenv("SDM_CACHE", str(tmp_path / "empty"))
        download(run, tool, area, tmp_path / "out")
        assert not proxy.requests
    finally:
        settings.remove("proxy")
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        proxy.stop()


def test_the_environment_overrides_processings_settings(desktop, services, monkeypatch):
    from processing.core.ProcessingConfig import ProcessingConfig

    from sdm_toolbox.algorithms.framework import network

    try:
        ProcessingConfig.setSettingValue("SDM_GBIF_URL", f"{services.url}/moved/")
        assert network.services()["GBIF"].address == f"{services.url}/gbif"
        monkeypatch.delenv("SDM_GBIF_URL")
        assert network.services()["GBIF"].address == f"{services.url}/moved"
    finally:
        ProcessingConfig.setSettingValue("SDM_GBIF_URL", "")


def test_without_a_stand_in_no_test_can_download(run, area, tmp_path):
    assert all(os.environ[name] == "offline" for name in made_up.OFFLINE)
    with pytest.raises(QgsProcessingException, match="address of GBIF is 'offline'"):
        download(run, "gbif", area, tmp_path)


def test_chelsa_has_no_sea_and_keeps_coasts_and_the_date_line(run, services, tmp_path):
    fiji = tmp_path / "fiji.geojson"
    halves = [[[[x, -19], [x + 3, -19], [x + 3, -16], [x, -16], [x, -19]]] for x in (177, -180)]
    fiji.write_text(json.dumps({"type": "MultiPolygon", "coordinates": halves}))
    download(run, "chelsa", fiji, tmp_path, VARIABLES="1", RESOLUTION="auto")
    values = read_raster(tmp_path / "present/bio1.tif")
    assert values.shape == (360, 720)
    land = [(178.44, -18.14), (177.42, -17.77), (179.96, -16.9), (180.06, -16.82)]  # Suva, Nadi and Taveuni
    for lon, lat in [*land, (177.2, -18.8), (182.5, -16.5)]:
        value = values[int((-16 - lat) * 120), int((lon - 177) * 120)]
        cell = np.floor(np.array([(lon + 180) % 360 - 180, lat]) * 2) / 2 + 0.25
        assert value == pytest.approx(made_up.climate(1, *cell), abs=0.051) if (lon, lat) in land else np.isnan(value)
    records = tmp_path / "records.csv"
    records.write_text("lon,lat\n178.44,-18.14\n-179.94,-16.82\n")
    sampled = run("samples", INPUT=records, PREDICTORS=[tmp_path / "present/bio1.tif"], OUTPUT=tmp_path / "at.csv")
    assert pd.read_csv(sampled["OUTPUT"])["bio1"].notna().sum() == 2
    sea = write_polygon(tmp_path / "sea.geojson", (-30, -30), (-29, -30), (-29, -29))
    with pytest.raises(QgsProcessingException, match="covers only land"):
        download(run, "chelsa", sea, tmp_path / "sea")
