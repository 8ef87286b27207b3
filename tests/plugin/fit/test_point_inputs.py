"""Occurrences as users have them, from the input of sdm:maxent to its map."""

import json
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from pyproj import Transformer
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)

from qgis_sdm.model.file import load_model
from support import read_raster, shared, sloth, write_polygon, write_raster

GRID = (-70, 0.1, 0, -20, 0, -0.1)  # 30 × 30 cells, the first three columns sea


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("rasters"), np.random.default_rng(0)
    rows, columns = np.indices((30, 30))
    layers = {"heat": rows + random.integers(0, 9, (30, 30)), "rain": np.where(columns < 3, np.nan, columns)}
    return [write_raster(folder / f"{name}.tif", values, transform=GRID) for name, values in layers.items()]


@pytest.fixture(scope="module")
def records():
    """40 records, each in a cell of its own."""
    rows, columns = np.divmod(np.random.default_rng(1).choice(144, 40, replace=False), 12)
    lon, lat = np.round(-69.053 + columns / 10, 3), np.round(-20.447 - rows / 10, 3)
    return pd.DataFrame({"species": "Aus bus", "locality": "Río Nuñez, 5°", "lon": lon, "lat": lat})


@pytest.fixture(scope="module")
def fit(run, rasters, tmp_path_factory):
    def fit(occurrences, **parameters):
        folder = tmp_path_factory.mktemp("fit")
        if isinstance(occurrences, pd.DataFrame):
            occurrences.to_csv(folder / "records.csv", index=False)
            occurrences = folder / "records.csv"
        defaults = {"PREDICTORS": rasters, "FEATURES": "lq", "VALIDATION": "none", "OUTPUT": folder / "map.tif"}
        done = run("maxent", OCCURRENCES=occurrences, OUTPUT_MODEL=folder / "model.sdm", **(defaults | parameters))
        done.count = load_model(done["OUTPUT_MODEL"]).ledger.records[0]
        done.map = read_raster(done["OUTPUT"]) if done.get("OUTPUT") else None
        return done

    return fit


@pytest.fixture(scope="module")
def clean(fit, records):
    done = fit(records)
    assert done["OCCURRENCES_USED"] == 40 and np.nanmax(done.map) - np.nanmin(done.map) > 0.5
    return done.map


def same(done, clean):
    np.testing.assert_array_equal(done.map, clean)


def gbif(records):
    """Stray quotes, and absences that would change the map."""
    rows = records.assign(locality=['"El Alto', "Lima", 'the mill"', "Puno"] * 10, occurrenceStatus="PRESENT")
    rows = pd.concat([rows, rows[:7].assign(lon=-67.25, occurrenceStatus="ABSENT")])
    rows = rows.rename(columns={"lon": "decimalLongitude", "lat": "decimalLatitude"})
    return rows.to_csv(sep="\t", index=False, quoting=3)


def angles(values, letter):
    return [f"{int(-value)}°{-value % 1 * 60:.2f}'{letter}" for value in values]


SAVED = {
    "european.csv": lambda d: d.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": lambda d: d.to_csv(sep="\t", index=False).encode("utf-16"),
    "titled.csv": lambda d: ("Survey\n\n" + d.to_csv(index=False).replace("\n", "\n\n")).encode("utf-8-sig"),
    "numbered.csv": lambda d: d.rename(columns={"lon": " X", "lat": "Y "}).iloc[:, ::-1].to_csv().encode(),
    "maxent.csv": lambda d: d.iloc[:, [0, 2, 3]].to_csv(index=False, header=["species", "dd long", "dd lat"]).encode(),
    "minutes.csv": lambda d: d.assign(lon=angles(d.lon, "W"), lat=angles(d.lat, "S")).to_csv(index=False).encode(),
    "download.csv": lambda d: gbif(d).encode(),
    "occurrence.txt": lambda d: gbif(d).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_files_give_the_clean_map(fit, records, clean, tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name](records))
    same(fit(tmp_path / name), clean)


def test_workbooks_and_archives_give_the_clean_map(fit, records, clean, tmp_path):
    records.to_excel(tmp_path / "a.xlsx", startrow=2, index=False)
    same(fit(tmp_path / "a.xlsx"), clean)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("occurrence.txt", gbif(records))
        archive.writestr("verbatim.txt", "gbifID\n1\n")
    done = fit(tmp_path / "a.zip")
    same(done, clean)
    assert (done.count.read, done.count.dropped) == (47, {"recorded as absent": 7})


def test_imported_western_longitudes_can_be_read_again(run, fit, records, clean, tmp_path):
    unsigned = pd.DataFrame({"Longitude (°W)": -records.lon, "Latitude (°S)": -records.lat})
    unsigned.to_csv(tmp_path / "a.csv", index=False)
    same(fit(run("importoccurrences", INPUT=tmp_path / "a.csv", OUTPUT=tmp_path / "b.csv")["OUTPUT"]), clean)


def test_a_named_sheet(fit, records, clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        records[:9].to_excel(book, sheet_name="old", index=False)
        records.to_excel(book, sheet_name="new", index=False, startrow=0)
    same(fit(f"{tmp_path / 'a.xlsx'}|layername=new"), clean)


def test_two_pairs_of_coordinates(fit, records, clean):
    both = records.assign(x=1, y=2)
    with pytest.raises(QgsProcessingException, match="“lon” and “lat”; “x” and “y”"):
        fit(both)
    same(fit(both, X_FIELD="lon", Y_FIELD="lat"), clean)


def test_unusable_rows_are_counted_before_folds_are_made(fit, records, clean):
    extra = pd.DataFrame({"lon": [None, "NA", 0, -50, -69.95], "lat": [None, "NA", 0, -21, -21]})
    validation = {"VALIDATION": "random", "FOLDS": 3}
    done = fit(pd.concat([extra.assign(species="Aus bus"), records, records[:6]]), **validation)
    same(done, clean)
    assert done["VALIDATION_AUC"] == fit(records, **validation)["VALIDATION_AUC"]
    assert done.count.dropped == {
        "no coordinates": 2,
        "coordinates 0, 0": 1,
        "off the grid": 1,
        "on NoData": 1,
        "duplicate in its cell": 6,
    }


def test_the_ledger_accounts_for_a_real_download(fit, tmp_path):
    path, rasters = shared("data/americas/acaule.csv"), sloth(["bio1", "bio12"])["PREDICTORS"]
    done = fit(path, PREDICTORS=rasters, OUTPUT_SAMPLES=tmp_path / "samples.csv")
    rows = pd.read_csv(path).query("lon < -60 and lat > -60")  # without its errors of place
    left, dx, _, top, _, dy = gdal.Open(str(rasters[0])).GetGeoTransform()
    valid = np.isfinite(read_raster(rasters[0]) + read_raster(rasters[1]))
    cells = np.floor([(rows.lat - top) / dy, (rows.lon - left) / dx]).astype(int).T
    on_grid = cells[((cells >= 0) & (cells < valid.shape)).all(axis=1)]
    on_land = on_grid[valid[tuple(on_grid.T)]]
    used = len(np.unique(on_land, axis=0))
    assert (done.count.read, done.count.used, done["OCCURRENCES_USED"]) == (1366, used, used)
    assert {"on NoData": 0, "off the grid": 0} | done.count.dropped == {
        "no coordinates": 284,
        "outside the stated country": 2,
        "outside the stated country, but inside with both signs flipped": 9,
        "a coordinate of exactly 0": 6,
        "the same number twice": 1,
        "off the grid": len(cells) - len(on_grid),
        "on NoData": len(on_grid) - len(on_land),
        "duplicate in its cell": len(on_land) - used,
    }
    assert "1,366 read" in done.log
    listed = pd.read_csv(tmp_path / "samples.csv").query("presence == 1")
    assert (len(listed), listed.reason.value_counts().to_dict()) == (1366, done.count.dropped)


@pytest.mark.parametrize("swapped", [40, 28])
def test_swapped_coordinates_are_refused(fit, records, swapped):
    rows = pd.concat([records[:swapped].rename(columns={"lon": "lat", "lat": "lon"}), records[swapped:]])
    with pytest.raises(QgsProcessingException, match="swapped"):
        fit(rows)


@pytest.mark.parametrize(("lon", "cause"), [(-50, "50 are off the grid"), (-69.95, "50 on NoData")])
def test_mostly_missing_the_rasters_needs_a_study_area(fit, records, clean, tmp_path, lon, cause):
    rows = pd.concat([records, pd.DataFrame({"lon": lon, "lat": np.linspace(-22.9, -20.1, 50)})])
    with pytest.raises(QgsProcessingException, match=cause):
        fit(rows)
    area = write_polygon(tmp_path / "area.geojson", (-71, -24), (-66, -24), (-66, -19), (-71, -19))
    same(fit(rows, STUDY_AREA=area), clean)


def test_duplicates_never_count_towards_a_refusal(fit, records, clean):
    same(fit(pd.concat([records] * 5)), clean)


def geojson(path, geometries, crs=4326):
    features = [{"type": "Feature", "properties": {"n": n}, "geometry": shape} for n, shape in enumerate(geometries)]
    named = {"type": "name", "properties": {"name": f"EPSG:{crs}"}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": named, "features": features}))
    return path


def in_utm(records):
    return np.column_stack(Transformer.from_crs(4326, 32719, always_xy=True).transform(records.lon, records.lat))


def test_another_crs_and_multipoints(fit, records, clean, tmp_path):
    xy = in_utm(records)
    shapes = [{"type": "MultiPoint", "coordinates": part.tolist()} for part in np.split(xy, 8)]
    done = fit(geojson(tmp_path / "a.geojson", [*shapes, None], 32719))
    same(done, clean)
    assert done.count.dropped == {"no coordinates": 1}
    same(fit(pd.DataFrame(xy, columns=["x", "y"]), POINTS_CRS="EPSG:32719"), clean)


def test_degrees_with_projected_rasters(fit, records, rasters, tmp_path):
    projected = [tmp_path / path.name for path in rasters]
    for source, target in zip(rasters, projected, strict=True):
        gdal.Warp(str(target), str(source), dstSRS="EPSG:32719")
    in_metres = fit(pd.DataFrame(in_utm(records), columns=["x", "y"]), PREDICTORS=projected)
    same(fit(records, PREDICTORS=projected), in_metres.map)
    same(fit(records.rename(columns={"lon": "x", "lat": "y"}), PREDICTORS=projected), in_metres.map)


@pytest.fixture(params=["geopackage", "ogr csv", "delimited text", "delimited text table"])
def layer(request, run, records, tmp_path):
    """In the project: the records, and after them those of another species."""
    path = tmp_path / "both.csv"
    pd.concat([records, records[:20].assign(species="Cus dus", lon=-67.25)]).to_csv(path, index=False)
    if request.param == "geopackage":
        layer = QgsVectorLayer(run("importoccurrences", INPUT=path, OUTPUT=tmp_path / "both.gpkg")["OUTPUT"])
    elif request.param == "ogr csv":
        layer = QgsVectorLayer(str(path))
    else:
        geometry = "geomType=none" if "table" in request.param else "xField=lon&yField=lat&crs=EPSG:4326"
        layer = QgsVectorLayer(f"{path.as_uri()}?delimiter=,&{geometry}", "both", "delimitedtext")
    QgsProject.instance().addMapLayer(layer)
    yield layer
    QgsProject.instance().removeMapLayer(layer)


def test_selections_and_filters_are_honoured_and_species_pooled(fit, layer, clean):
    pooled = fit(layer)
    assert pooled.count.read == 60 and "Aus bus, Cus dus" in pooled.warnings
    layer.selectByExpression("species = 'Aus bus'")
    same(fit(QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)), clean)
    layer.setSubsetString("species = 'Aus bus'")
    filtered = fit(layer)
    same(filtered, clean)
    assert "pooled" not in filtered.warnings


@pytest.fixture
def loaded(qgis_app):
    def loaded(source, provider="ogr"):
        return QgsProject.instance().addMapLayer(QgsVectorLayer(str(source), "loaded", provider))

    yield loaded
    QgsProject.instance().removeAllMapLayers()


def test_rows_that_qgis_loses_at_stray_quotes(fit, records, clean, loaded, tmp_path):
    path = tmp_path / "my download.csv"
    path.write_text(gbif(records))
    uri = f"{path.as_uri()}?type=csv&delimiter=%5Ct&xField=decimalLongitude&yField=decimalLatitude&crs=EPSG:4326"
    points = loaded(uri, "delimitedtext")
    assert points.featureCount() < 40
    same(fit(points), clean)
    same(fit(f"delimitedtext://{uri}"), clean)
    for layer in (points, loaded(path)):
        layer.setSubsetString("species = 'Aus bus'")
        with pytest.raises(QgsProcessingException, match=r"QGIS lost \d+ rows.*Import occurrences"):
            fit(layer)
    same(fit(loaded(f"{uri}&quote=&escape=&subset=species%20is%20not%20null", "delimitedtext")), clean)


def test_text_layers_that_only_qgis_can_place(fit, records, clean, loaded, tmp_path):
    shapes = [f"POINT ({lon} {lat})" for lon, lat in zip(records.lon, records.lat, strict=True)]
    records[["species"]].assign(WKT=shapes).to_csv(tmp_path / "shapes.csv", index=False)
    same(fit(loaded(tmp_path / "shapes.csv")), clean)
    records.to_csv(tmp_path / "bare.csv", index=False, header=False)
    bare = loaded(f"{(tmp_path / 'bare.csv').as_uri()}?type=csv&useHeader=No&geomType=none", "delimitedtext")
    same(fit(bare, X_FIELD="field_3", Y_FIELD="field_4"), clean)


@pytest.mark.parametrize("name", ["years.kml", "years.zip"])
def test_one_of_several_layers_is_never_taken_unasked(fit, records, clean, tmp_path, monkeypatch, name):
    shapes = [{"type": "Point", "coordinates": xy} for xy in records[["lon", "lat"]].to_numpy().tolist()]
    for year in ("first", "second"):
        source = str(geojson(tmp_path / "a.geojson", shapes))
        gdal.VectorTranslate(str(tmp_path / "years"), source, format="ESRI Shapefile", layerName=year)
    gdal.VectorTranslate(str(tmp_path / "years.kml"), str(tmp_path / "years"), format="KML")
    shutil.make_archive(tmp_path / "years", "zip", tmp_path / "years")
    with pytest.raises(QgsProcessingException, match="holds several layers") as refusal:
        fit(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    same(fit(re.search("OCCURRENCES='(.+)'", str(refusal.value))[1]), clean)


def test_a_class_is_the_same_as_text_and_as_qgis_types_it(run, fit, records, loaded, tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / name for name in ("seen.csv", "back.csv", "new.csv")]
    for path, share in zip(paths, (0.8, 0.3), strict=False):
        records.assign(wet=np.where(rng.random(40) < share, "yes", "no")).to_csv(path, index=False)
    paths[2].write_text("id,wet\n1,yes\n2,no\n3,Yes\n4,NO\n")
    columns = {"BACKGROUND": paths[1], "PREDICTORS": None, "OUTPUT": None, "FIELDS": ["wet"]}
    typed = loaded(f"{paths[0].as_uri()}?type=csv&xField=lon&yField=lat&crs=EPSG:4326", "delimitedtext")
    found = []
    for occurrences in (paths[0], typed):
        model = fit(occurrences, **columns)["OUTPUT_MODEL"]
        run("predictpoints", MODEL=model, INPUT=paths[2], CATEGORICAL="wet", OUTPUT=tmp_path / "out.csv")
        found.append(pd.read_csv(tmp_path / "out.csv").prediction.to_numpy())
    assert found[0][0] > found[0][1]
    np.testing.assert_allclose(found, [np.tile(found[0][:2], 2)] * 2)


def test_too_few_records(fit, records):
    with pytest.raises(QgsProcessingException, match=r"at least 5.*12 read; 8 dropped: duplicate.*4 used"):
        fit(pd.concat([records[:4]] * 3))
    done = fit(records[:6], VALIDATION="random", FOLDS=10)
    folds = load_model(done["OUTPUT_MODEL"]).samples
    assert len(set(folds.fold[folds.presence])) <= 6 and "10" in done.log and "folds" in done.log


def test_predictpoints_keeps_rows_with_missing_values(run, fit, records, tmp_path):
    (tmp_path / "sites.csv").write_text("id,heat,rain\n1,9,12\n2,,12\n3,9,-9999\n4,NA,NA\n5,9,12\n")
    inputs = {"MODEL": fit(records)["OUTPUT_MODEL"], "INPUT": tmp_path / "sites.csv", "OUTPUT": tmp_path / "out.csv"}
    found = pd.read_csv(run("predictpoints", **inputs)["OUTPUT"])
    assert found.id.tolist() == [1, 2, 3, 4, 5]
    assert found.prediction.isna().tolist() == [False, True, True, True, False]


def test_samples_with_data_give_the_fit_from_rasters(run, fit, records, rasters, tmp_path):
    records.to_csv(tmp_path / "a.csv", index=False)
    samples = run("samples", INPUT=tmp_path / "a.csv", PREDICTORS=rasters, OUTPUT=tmp_path / "samples.csv")["OUTPUT"]
    background = run("background", PREDICTORS=rasters, BACKGROUND_SIZE=300, OUTPUT=tmp_path / "back.csv")["OUTPUT"]
    from_rasters = fit(records, BACKGROUND=background)
    with open(samples, "a") as file:
        file.write("Aus bus,-68,-21,-9999,7\n")
    from_table = fit(samples, BACKGROUND=background, PREDICTORS=None, OUTPUT=None, FIELDS=["heat", "rain"])
    assert from_table.count.dropped == {"no value of heat": 1}
    maps = [
        run("predict", MODEL=done["OUTPUT_MODEL"], PREDICTORS=rasters, OUTPUT=tmp_path / f"{n}.tif")["OUTPUT"]
        for n, done in enumerate((from_rasters, from_table))
    ]
    np.testing.assert_allclose(*map(read_raster, maps), atol=1e-6)


def test_ascii_grids_in_and_out(fit, records, rasters, clean, tmp_path):
    grids = [tmp_path / f"{path.stem}.asc" for path in rasters]
    for source, grid in zip(rasters, grids, strict=True):
        header = "ncols 30\nnrows 30\nxllcorner -70\nyllcorner -23\ncellsize 0.1\nNODATA_value -9999"
        np.savetxt(grid, np.nan_to_num(read_raster(source), nan=-9999), "%g", header=header, comments="")
    done = fit(records, PREDICTORS=grids, OUTPUT=tmp_path / "map.asc")
    header = dict(line.split() for line in (tmp_path / "map.asc").read_text().splitlines()[:6])
    assert (float(header["cellsize"]), float(header["NODATA_value"])) == (pytest.approx(0.1), -9999)
    np.testing.assert_allclose(done.map, clean, rtol=1e-6)
