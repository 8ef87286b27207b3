"""Portals' records and range maps, through the algorithms that take them."""

import json

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer
from qgis.core import QgsProcessingException, QgsVectorLayer

from qgis_sdm import api
from qgis_sdm.core.errors import SdmError
from support import read_raster, write_raster

CELLS = np.random.default_rng(3).choice(400, 45, replace=False)
RECORDS = pd.DataFrame({"lon": 11.05 + CELLS % 20 / 10, "lat": 46.95 - CELLS // 20 / 10})
NAMED = RECORDS.assign(species="Lynx lynx (Linnaeus, 1758)")
FIRST_15 = np.arange(45) < 15


@pytest.fixture
def fit(run, tmp_path):
    def fit(records, side=0.1, **more):
        if isinstance(records, pd.DataFrame):
            records.to_csv(tmp_path / "records.csv", index=False)
            records = tmp_path / "records.csv"
        values = np.random.default_rng(0).random((round(4 / side), round(4 / side)))
        heat = write_raster(tmp_path / "heat.tif", values, transform=(10, side, 0, 48, 0, -side))
        return run("maxent", OCCURRENCES=records, PREDICTORS=[heat], FEATURES="l", **{"VALIDATION": "none"} | more)

    return fit


def test_presence_field(fit):
    table = RECORDS.assign(Ursus=1 - FIRST_15)
    with pytest.raises(QgsProcessingException, match=r"“Ursus”.*PRESENCE_FIELD"):
        fit(table)
    used = [fit(table, PRESENCE_FIELD=field)["OCCURRENCES_USED"] for field in ("Ursus", "Ursus=0", "none")]
    assert used == [30, 15, 45]
    assert fit(table, VALIDATION="field", FOLD_FIELD="Ursus")["OCCURRENCES_USED"] == 45


def test_a_fit_and_an_import_leave_out_the_same_rows(fit, run, tmp_path):
    bases = ["FOSSIL_SPECIMEN"] * 4 + ["LIVING_SPECIMEN"] * 5 + ["HUMAN_OBSERVATION"] * 36
    table = NAMED.assign(basisOfRecord=bases, captive_cultivated=np.arange(45) >= 39)
    done = fit(table)
    assert done["OCCURRENCES_USED"] == run("importoccurrences", INPUT=tmp_path / "records.csv")["KEPT"] == 30
    assert all(words in done.log for words in ("6 dropped: captive or cultivated", "KEEP_DOUBTFUL"))
    assert fit(table, KEEP_DOUBTFUL=True)["OCCURRENCES_USED"] == 45
    assert run("importoccurrences", INPUT=tmp_path / "records.csv", KEEP_DOUBTFUL=True)["KEPT"] == 45


def test_obscured_records_need_coarse_cells(fit):
    some = NAMED.assign(coordinates_obscured=FIRST_15)
    assert fit(some)["OCCURRENCES_USED"] == 30
    assert fit(some, KEEP_DOUBTFUL=True)["OCCURRENCES_USED"] == 45
    assert fit(some, side=1 / 6, KEEP_DUPLICATES=True)["OCCURRENCES_USED"] == 45
    with pytest.raises(QgsProcessingException, match=r"Cells of 15 km.*would serve.*KEEP_DOUBTFUL"):
        fit(NAMED.assign(coordinates_obscured=True))


def test_zones_in_a_layer_and_in_what_we_write(fit, run, tmp_path):
    zone = np.where(RECORDS.lon < 12, 32, 33)
    xy = {
        z: Transformer.from_crs(4326, 32600 + z, always_xy=True).transform(RECORDS.lon, RECORDS.lat) for z in (32, 33)
    }
    x, y = np.where(zone == 32, xy[32], xy[33]).round(2)
    path = tmp_path / "utm.csv"
    pd.DataFrame({"zone": [f"{z}T" for z in zone], "easting": x, "northing": y}).to_csv(path, index=False)
    layer = QgsVectorLayer(f"{path.as_uri()}?xField=easting&yField=northing&crs=EPSG:32633", "utm", "delimitedtext")
    written = [run("importoccurrences", INPUT=path, OUTPUT=tmp_path / name)["OUTPUT"] for name in ("a.csv", "a.gpkg")]
    for records in (path, layer, *written):
        fit(records, OUTPUT_SAMPLES=tmp_path / "samples.csv")
        found = pd.read_csv(tmp_path / "samples.csv").query("presence == 1")
        assert found[["x", "y"]].to_numpy() == pytest.approx(RECORDS.to_numpy(), abs=1e-6)


def range_map(path, *others, name="sci_name"):
    """The lynx's present range, and a strip beside it for each set of codes."""

    def polygon(west, east, codes):
        ring = [[west, 45], [east, 45], [east, 47], [west, 47], [west, 45]]
        own = {name: "Lynx lynx", "presence": 1, "origin": 1, "seasonal": 1} | codes
        return {"type": "Feature", "properties": own, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    strips = [polygon(10 + k / 5, 10.2 + k / 5, codes) for k, codes in enumerate(others)]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [polygon(11, 13, {}), *strips]}))
    return path


FORMER = [{"presence": 5}, {"presence": 4}, {"origin": 4}, {"seasonal": 4}]


def test_only_the_species_present_range_counts(fit, run, tmp_path):
    clean = range_map(tmp_path / "clean.geojson")
    coded = range_map(tmp_path / "coded.geojson", *FORMER, {"sci_name": "Lynx pardinus"})
    truth = read_raster(fit(NAMED, EXPERT_MAP=clean, OUTPUT=tmp_path / "clean.tif")["OUTPUT"])
    done = fit(NAMED, EXPERT_MAP=coded, OUTPUT=tmp_path / "coded.tif", OUTPUT_MODEL=tmp_path / "a.sdm")
    assert "5 of 6 polygons were left out (extinct: 1; possibly extinct: 1; vagrant: 1; passage: 1; another" in done.log
    heat = tmp_path / "heat.tif"
    run("predict", MODEL=tmp_path / "a.sdm", PREDICTORS=[heat], EXPERT_MAP=coded, OUTPUT=tmp_path / "later.tif")
    api.predict_raster(api.load(tmp_path / "a.sdm"), heat, tmp_path / "script.tif", expert_map=coded)
    for name in ("coded", "later", "script"):
        assert read_raster(tmp_path / f"{name}.tif") == pytest.approx(truth, rel=1e-5)

    former = range_map(tmp_path / "former.geojson", *FORMER)
    priors = [
        read_raster(run("expertmap", EXPERT_MAP=each, TEMPLATE=[heat], OUTPUT=each.with_suffix(".prior.tif"))["OUTPUT"])
        for each in (clean, former)
    ]
    assert (priors[0] == priors[1]).all()
    introduced = range_map(tmp_path / "introduced.geojson", *FORMER, {"origin": 3})
    areas = [run("assess", OCCURRENCES=tmp_path / "records.csv", RANGE=r)["RANGE_KM2"] for r in (clean, introduced)]
    assert areas[0] == areas[1]


def test_several_species_are_refused_unless_one_is_meant(fit, run, tmp_path):
    two = range_map(tmp_path / "two.geojson", {"BINOMIAL": "Lynx pardinus"}, name="BINOMIAL")
    for records in (RECORDS, RECORDS.assign(species="Lynx rufus")):
        with pytest.raises(QgsProcessingException, match="ranges of 2 species"):
            fit(records, EXPERT_MAP=two)
    assert "another species: 1" in fit(RECORDS, EXPERT_MAP=two, SPECIES_NAME="Lynx lynx").log
    prior = {"EXPERT_MAP": two, "TEMPLATE": [tmp_path / "heat.tif"], "OUTPUT": tmp_path / "prior.tif"}
    with pytest.raises(QgsProcessingException, match="SPECIES_NAME"):
        run("expertmap", **prior)
    assert "another species: 1" in run("expertmap", **prior, SPECIES_NAME="lynx pardinus").log
    both = RECORDS.assign(species=np.where(FIRST_15, "Lynx lynx", "Lynx rufus"))
    with pytest.raises(SdmError, match="is used for Lynx lynx, Lynx rufus"):
        api.fit_many(both, tmp_path / "many", predictors=tmp_path / "heat.tif", expert_map=two)
