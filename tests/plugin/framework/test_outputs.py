"""Outputs hold all that they were given, and writing them harms nothing else."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsVectorLayer

from support import island, read_raster, write_raster


@pytest.fixture(scope="module")
def model(run, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.sdm"
    return run("maxent", **island(example), VALIDATION="none", OUTPUT_MODEL=path)["OUTPUT_MODEL"]


def as_layer(example, path, layer="records", **options):
    """The example's records as points without coordinate columns."""
    source = gdal.OpenEx(
        str(example / "occurrences.csv"), open_options=["X_POSSIBLE_NAMES=lon*", "Y_POSSIBLE_NAMES=lat*"]
    )
    options.setdefault("selectFields", ["species"])
    gdal.VectorTranslate(str(path), source, srcSRS="EPSG:4326", dstSRS="EPSG:3857", layerName=layer, **options)
    return path


def test_a_geopackage_keeps_columns_whose_names_clash(run, model, example, tmp_path):
    records = pd.read_csv(example / "occurrences.csv").assign(geom="g", fid=1, Name="upper", name="lower")
    records.to_csv(tmp_path / "in.csv", index=False)
    run(
        "predictpoints",
        MODEL=model,
        INPUT=tmp_path / "in.csv",
        PREDICTORS=island(example)["PREDICTORS"],
        OUTPUT=tmp_path / "out.gpkg",
    )
    first = next(QgsVectorLayer(str(tmp_path / "out.gpkg")).getFeatures())
    assert first.attributes()[-5:-1] == ["g", 1, "upper", "lower"]
    assert 0 < first["prediction"] < 1


def test_every_offered_format_keeps_the_rows_in_order(qgis_app, run, model, example, tmp_path):
    records = pd.read_csv(example / "occurrences.csv").head(40).assign(place=range(40))
    records.to_csv(tmp_path / "in.csv", index=False)
    inputs = {"MODEL": model, "INPUT": tmp_path / "in.csv", "PREDICTORS": island(example)["PREDICTORS"]}
    for extension in qgis_app.processingRegistry().providerById("sdm").supportedOutputVectorLayerExtensions():
        written = run("predictpoints", **inputs, OUTPUT=tmp_path / f"año 2.1.{extension}")["OUTPUT"]
        assert [int(row["place"]) for row in QgsVectorLayer(written).getFeatures()] == list(range(40)), extension
    assert gdal.OpenEx(str(tmp_path / "año 2.1.gpkg")).GetLayer(0).GetName() == "año 2.1"


@pytest.mark.parametrize("suffix", ["shp", "json", "dxf"])
def test_a_format_that_cannot_hold_a_table_is_refused(run, model, tmp_path, suffix):
    with pytest.raises(QgsProcessingException, match=f"cannot be saved as '.{suffix}'"):
        run("responsecurves", MODEL=model, OUTPUT_TABLE=tmp_path / f"curves.{suffix}")


def test_a_shapefile_that_would_confuse_two_predictors_is_refused(run, example, tmp_path):
    inputs = {"PREDICTORS": island(example)["PREDICTORS"][:2], "BACKGROUND_SIZE": 20, "OUTPUT": tmp_path / "points.shp"}
    with pytest.raises(QgsProcessingException, match="would confuse 'wc2_10m_bio_1' with 'wc2_10m_bio_12'"):
        run("background", **inputs, NAMES="wc2_10m_bio_1,wc2_10m_bio_12")
    assert not list(tmp_path.iterdir())
    assert "cuts these names to 10 characters: temperature" in run("background", **inputs).warnings


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_spreadsheet_gets_the_geometrys_coordinates(run, example, tmp_path, suffix):
    read = pd.read_csv if suffix == "csv" else pd.read_excel
    output = tmp_path / f"out.{suffix}"
    run("thin", INPUT=as_layer(example, tmp_path / "bare.gpkg"), DISTANCE_KM=5, OUTPUT=output)
    assert list(read(output)) == ["fid", "species", "x", "y"]
    both = as_layer(example, tmp_path / "both.gpkg", selectFields=["longitude", "latitude"])
    run("thin", INPUT=both, DISTANCE_KM=5, OUTPUT=output)
    assert list(read(output)) == ["fid", "longitude", "latitude"]
    dataset = gdal.OpenEx(str(both), gdal.OF_UPDATE)
    dataset.ExecuteSQL("UPDATE records SET longitude = longitude + 1")
    del dataset
    run("thin", INPUT=both, DISTANCE_KM=5, OUTPUT=output)
    assert list(read(output)) == ["fid", "longitude_input", "latitude_input", "x", "y"]


def test_files_beside_a_map_belong_to_it_alone(run, example, tmp_path):
    inputs = island(example) | {"OCCURRENCES": as_layer(example, tmp_path / "bird.shp"), "VALIDATION": "none"}
    with pytest.raises(QgsProcessingException, match=r"share its \.prj file with 'bird\.shp'"):
        run("maxent", **inputs, OUTPUT=tmp_path / "bird.asc")
    (tmp_path / "bird.qml").write_text("the points' own style")
    run("maxent", **inputs, OUTPUT=tmp_path / "bird.tif")
    assert (tmp_path / "bird.qml").read_text() == "the points' own style"

    run("maxent", **inputs, OUTPUT=tmp_path / "map.asc")
    plain = write_raster(
        tmp_path / "plain.tif", read_raster(example / "rainfall.tif"), transform=(0, 500, 0, 9e4, 0, -500), crs=None
    )
    run("virtualspecies", PREDICTORS=[plain], OUTPUT=tmp_path / "map.asc")
    assert not (tmp_path / "map.prj").exists()


def test_inputs_inside_other_files_are_protected(run, example, tmp_path):
    rasters = [
        write_raster(tmp_path / path.name, read_raster(path), like=path) for path in island(example)["PREDICTORS"][:2]
    ]
    package, records = tmp_path / "all.gpkg", {"OCCURRENCES": example / "occurrences.csv", "VALIDATION": "none"}
    for path in rasters:
        gdal.Translate(str(package), str(path), creationOptions=[f"RASTER_TABLE={path.stem}", "APPEND_SUBDATASET=YES"])
    gdal.BuildVRT(str(tmp_path / "stack.vrt"), list(map(str, rasters)), separate=True).FlushCache()
    tables = [f"GPKG:{package}:{path.stem}" for path in rasters]
    for predictors, output in ((tables, package), ([tmp_path / "stack.vrt"], rasters[0])):
        with pytest.raises(QgsProcessingException, match="also an input"):
            run("maxent", **records, PREDICTORS=predictors, OUTPUT=output)
    maps = [
        run("maxent", **records, PREDICTORS=each, OUTPUT=tmp_path / f"{k}.tif")
        for k, each in enumerate((rasters, tables))
    ]
    np.testing.assert_array_equal(*(read_raster(result["OUTPUT"]) for result in maps))
    assert "Predictor 'rainfall' (all.gpkg, rainfall)" in maps[1].log


def test_the_other_layers_of_a_geopackage_are_kept(run, example, tmp_path):
    package = as_layer(example, as_layer(example, tmp_path / "project.gpkg"), "others", accessMode="update")
    thin = {"INPUT": f"{package}|layername=records", "DISTANCE_KM": 20}
    with pytest.raises(QgsProcessingException, match="the layer 'records', which is also an input"):
        run("thin", **thin, OUTPUT=f"ogr:dbname='{package}' table=\"records\" (geom)")
    with pytest.raises(QgsProcessingException, match=r"with all its layers \(records, others\)"):
        run("thin", INPUT=example / "occurrences.csv", DISTANCE_KM=20, OUTPUT=package)
    with pytest.raises(QgsProcessingException, match="holds several layers"):
        run("thin", INPUT=package, DISTANCE_KM=20, OUTPUT=tmp_path / "out.csv")
    kept = run("thin", **thin, OUTPUT=f"ogr:dbname='{package}' table=\"thinned\" (geom)")["KEPT"]
    counts = [QgsVectorLayer(f"{package}|layername={name}").featureCount() for name in ("records", "others", "thinned")]
    assert counts == [400, 400, kept]
