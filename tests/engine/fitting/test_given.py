"""Layers as a script gives them: files, GeoDataFrames and GeoSeries."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal

import qgis_sdm as sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.fitting.given import region_source, table_source
from qgis_sdm.prepare.example import write_example
from support import ROOT, exact_csv, read_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def write_features(path, *features):
    listed = [{"type": "Feature", "geometry": shape, "properties": fields} for shape, fields in features]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    return path


@pytest.fixture
def layer(tmp_path):
    return write_features(
        tmp_path / "seen.geojson",
        ({"type": "Point", "coordinates": [1, 2, 30]}, {"count": 3, "day": "2020-01-31", "who": "Ann"}),
        ({"type": "MultiPoint", "coordinates": [[3, 4], [5, 6]]}, {"count": None, "day": None, "who": None}),
        (None, {"count": 5, "day": "2021-12-01", "who": "Bo"}),
    )


def test_a_layer_gives_a_row_for_each_point(layer):
    source = table_source(layer, "occurrences", ())
    np.testing.assert_array_equal([source.x, source.y], [[1, 3, 5, np.nan], [2, 4, 6, np.nan]])
    assert source.table.dropna().to_numpy().tolist() == [[3, "2020-01-31", "Ann"], [5, "2021-12-01", "Bo"]]
    assert "WGS 84" in source.crs


def test_one_of_several_layers_must_be_named(layer, tmp_path):
    path = tmp_path / "both.gpkg"
    gdal.VectorTranslate(str(path), str(layer), options="-nln old -a_srs None")
    gdal.VectorTranslate(str(path), str(layer), options="-nln new -update -where count=3")
    for wrong in (path, f"{path}|layername=newer"):
        with pytest.raises(sdm.SdmError, match="has these layers: old, new"):
            table_source(wrong, "occurrences", ())
    assert table_source(f"{path}|layername=new", "occurrences", ()).x.tolist() == [1]
    assert table_source(f"{path}|layername=old", "occurrences", (), points_crs="EPSG:3035").crs == "EPSG:3035"


def test_polygons_keep_their_fields_and_are_no_points(tmp_path):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}
    path = write_features(tmp_path / "a.geojson", (square, {"origin": 1}), (None, {"origin": 2}), (square, {}))
    region = region_source(path)
    assert len(region.wkb) == 2 and region.columns == (("origin", ("1", "")),)
    with pytest.raises(sdm.SdmError, match="but points are needed"):
        table_source(path, "occurrences", ())


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    folder = tmp_path_factory.mktemp("island")
    write_example(folder, 80, 0, Feedback())
    return folder


@pytest.mark.parametrize("kind", ["GeoDataFrame", "GeoSeries"])
def test_geopandas_in_any_crs_gives_what_files_do(island, tmp_path, kind):
    geopandas = pytest.importorskip("geopandas")

    def moved(frame, crs):
        return frame.to_crs(crs) if kind == "GeoDataFrame" else frame.geometry.to_crs(crs)

    def points(name, crs):
        table = exact_csv(island / name).set_axis(range(900, 900 - len(pd.read_csv(island / name)), -1))
        return moved(
            geopandas.GeoDataFrame(
                table, geometry=geopandas.points_from_xy(table["longitude"], table["latitude"]), crs=4326
            ),
            crs,
        )

    area = region_source(island / "expert_range.gpkg")
    polygons = moved(
        geopandas.GeoDataFrame(geometry=geopandas.GeoSeries.from_wkb([*area.wkb, None]), crs=area.crs), 3857
    )
    rasters = [island / "temperature.tif", island / "rainfall.tif"]
    files = island / "occurrences.csv", island / "target_group.csv", island / "expert_range.gpkg"
    frames = points("occurrences.csv", 3857), points("target_group.csv", 6933), polygons
    found = []
    for records, background, region in (files, frames):
        model = sdm.fit(records, background=background, study_area=region, predictors=rasters, validation="none")
        sdm.predict_raster(model, rasters, tmp_path / "map.tif", study_area=region)
        found.append(np.r_[read_raster(tmp_path / "map.tif").ravel(), sdm.predict_table(model, records, rasters)])
    np.testing.assert_array_equal(*found)

    with pytest.raises(sdm.SdmError, match="must be one point"):
        sdm.predict_table(model, polygons, rasters)
    with pytest.raises(sdm.SdmError, match=r"a GeoDataFrame or a GeoSeries, but is a .*Polygon"):
        region_source(polygons.geometry[0])
    plots = geopandas.GeoDataFrame({"temperature": [15], "rainfall": [900]}, geometry=polygons.geometry[:1])
    assert sdm.predict_table(model, plots) == sdm.predict_table(model, np.array([[15, 900]]))


def test_geopandas_in_degrees_needs_no_gdal():
    pytest.importorskip("geopandas")
    script = """
import sys
sys.modules["osgeo"] = None
import geopandas, numpy as np, qgis_sdm as sdm
x, y, heat = np.random.default_rng(0).uniform(0, 10, (3, 300))
sites = geopandas.GeoDataFrame({"heat": heat}, geometry=geopandas.points_from_xy(x, y), crs=4326)
print(sdm.fit(sites[heat > 8], background=sites, fields="heat").assessment.validation.auc)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    assert float(done.stdout) > 0.8
