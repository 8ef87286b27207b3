"""Importing, thinning, background, samples and correlation, through Processing."""

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from pages import MARKUP, Parsed
from pyproj import Geod, Transformer
from qgis.core import QgsProcessingException, QgsVectorLayer

from qgis_sdm.geo.reach import generalised
from support import CONTINUOUS, exact_csv, read_raster, reference, shared, sloth, write_polygon, write_raster

GEOD = Geod(ellps="WGS84")


def table(path):
    return exact_csv(path)


def layer_rows(path):
    layer = QgsVectorLayer(str(path))
    places = [feature.geometry().asPoint() for feature in layer.getFeatures() if feature.hasGeometry()]
    rows = pd.DataFrame([feature.attributes() for feature in layer.getFeatures()], columns=layer.fields().names())
    return rows, np.array([(place.x(), place.y()) for place in places]), layer.crs().authid()


def km_between(first, second):
    i, j = np.indices((len(first), len(second)))
    return GEOD.inv(*first[i].transpose(2, 0, 1), *second[j].transpose(2, 0, 1))[2] / 1000


DOWNLOAD = """gbifID|decimalLongitude|decimalLatitude|\
coordinateUncertaintyInMeters|year|eventDate|basisOfRecord|occurrenceStatus
1|10|50|1000|2000||HUMAN_OBSERVATION|PRESENT
2|11|50|1001|2000||HUMAN_OBSERVATION|PRESENT
3|12|50||2010||PRESERVED_SPECIMEN|PRESENT
4|13|50|5|1999||HUMAN_OBSERVATION|PRESENT
5|14|50|5||2009-05-01/2011-02-01|HUMAN_OBSERVATION|PRESENT
6|15|50|5|||MACHINE_OBSERVATION|PRESENT
7|16|50|5|2005||FOSSIL_SPECIMEN|PRESENT
8|17|50|5|2005||LIVING_SPECIMEN|PRESENT
9|18|50|5|2005||HUMAN_OBSERVATION|ABSENT
10|||5|2005||HUMAN_OBSERVATION|PRESENT
11|19|50|5||03/04/05|HUMAN_OBSERVATION|PRESENT
""".replace("|", "\t")


@pytest.fixture
def download(tmp_path):
    (tmp_path / "occurrence.txt").write_text(DOWNLOAD)
    return {"INPUT": tmp_path / "occurrence.txt", "OUTPUT": tmp_path / "a.gpkg", "OUTPUT_DROPPED": tmp_path / "b.csv"}


@pytest.mark.parametrize("kind", ["shp", "gpkg", "geojson", "kml", "layer", "dat", "tab"])
def test_import_takes_layers_and_any_text_file(run, tmp_path, kind):
    text = "lon,lat,year,country\n10.1,50.2,2001,DE\n11.1,50.2,1980,DE\n2.1,47.2,2001,DE\n"
    (table := tmp_path / "a.csv").write_text(text)
    given = tmp_path / f"b.{kind.replace('layer', 'gpkg')}"
    if kind in ("dat", "tab"):
        given.write_text(text)
    else:
        run("importoccurrences", INPUT=table, KEEP_DOUBTFUL=True, OUTPUT=tmp_path / "all.gpkg")
        gdal.VectorTranslate(str(given), str(tmp_path / "all.gpkg"))
    given = QgsVectorLayer(str(given)) if kind == "layer" else given
    done = run("importoccurrences", INPUT=given, MIN_YEAR=1990, OUTPUT=tmp_path / "kept.gpkg")
    assert (done["READ"], layer_rows(done["OUTPUT"])[1].tolist()) == (3, [[10.1, 50.2]])


def test_import_limits(run, download):
    limits = {"MAX_UNCERTAINTY_M": 1000, "MIN_YEAR": 2000, "MAX_YEAR": 2010}
    done = run("importoccurrences", **download, **limits)
    rows, xy, crs = layer_rows(done["OUTPUT"])
    assert (done["READ"], done["KEPT"], crs) == (11, 3, "EPSG:4326")
    assert (rows.gbifID.tolist(), xy[:, 0].tolist()) == ([1, 3, 6], [10, 12, 15])
    assert table(done["OUTPUT_DROPPED"]).set_index("gbifID").reason.to_dict() == {
        2: "uncertainty over 1,000 m",
        4: "before 2000",
        5: "after 2010",
        7: "basis of record: fossil",
        8: "basis of record: living",
        9: "recorded as absent",
        10: "no coordinates",
        11: "unreadable date",
    }
    assert all(words in done.warnings for words in ("state no year", "line 12: “03/04/05”"))
    assert (
        run("importoccurrences", **download, **limits, KEEP_UNKNOWN=False, EXCLUDE_BASIS="living,fossil")["KEPT"] == 1
    )
    assert "1 living" in run("importoccurrences", **download, EXCLUDE_BASIS="fossil").warnings
    assert run("importoccurrences", **download, EXCLUDE_BASIS="none")["KEPT"] == 9
    assert run("importoccurrences", **download, EXCLUDE_BASIS="HUMAN_OBSERVATION")["KEPT"] == 4


def test_import_with_older_column_names(run, tmp_path):
    path = shared("data/americas/acaule.csv")
    truth = table(path).query("lon < -60 and lat > -60")  # without its errors of place
    done = run("importoccurrences", INPUT=path, OUTPUT=tmp_path / "a.gpkg", MAX_UNCERTAINTY_M=100)
    assert (done["READ"], done["KEPT"]) == (1366, 1064)
    assert layer_rows(done["OUTPUT"])[0].catalogNumber[0] == "00745416"
    assert "1,064 records state no coordinate uncertainty" in done.warnings
    recent = (truth.earliestDateCollected.str[:4].astype(float) >= 2000).sum()
    assert run("importoccurrences", INPUT=path, MIN_YEAR=2000, KEEP_UNKNOWN=False)["KEPT"] == recent > 0
    specimens = (truth.basisOfRecord == "specimen").sum()
    assert run("importoccurrences", INPUT=path, EXCLUDE_BASIS="living, unknown")["KEPT"] == specimens


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"MIN_YEAR": 2000}, "no column such as “year”"),
        ({"MAX_UNCERTAINTY_M": 5}, "coordinateUncertaintyInMeters"),
        ({"EXCLUDE_BASIS": "living"}, "basisOfRecord"),
        ({"EXCLUDE_BASIS": "fosil"}, "“fosil”, but takes"),
        ({"MIN_YEAR": 2000, "MAX_YEAR": 1990}, "is after"),
    ],
)
def test_a_limit_is_never_ignored(run, tmp_path, limit, message):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(QgsProcessingException, match=message):
        run("importoccurrences", INPUT=tmp_path / "a.csv", **limit)


def test_thinning_uses_true_distances_in_any_crs(run, tmp_path):
    lonlat = np.random.default_rng(0).random((150, 2)) + np.array([20, 70])
    mercator = Transformer.from_crs(4326, 3857, always_xy=True).transform(*lonlat.T)
    pd.DataFrame({"id": range(150), "x": mercator[0], "y": mercator[1]}).to_csv(tmp_path / "a.csv", index=False)
    inputs = {"INPUT": tmp_path / "a.csv", "DISTANCE_KM": 10, "OUTPUT": tmp_path / "thin.gpkg"}
    with pytest.raises(QgsProcessingException, match="POINTS_CRS"):
        run("thin", **inputs)
    rows, _, crs = layer_rows(run("thin", **inputs, POINTS_CRS="EPSG:3857")["OUTPUT"])
    km = km_between(lonlat, lonlat[rows.id])
    assert crs == "EPSG:3857"
    assert np.sort(km[rows.id], axis=1)[:, 1].min() >= 10 > km.min(axis=1).max()

    again = run("thin", INPUT=inputs["OUTPUT"], DISTANCE_KM=10, OUTPUT=tmp_path / "again.csv")
    assert table(again["OUTPUT"]).id.tolist() == rows.id.tolist()


def test_a_layer_saved_as_csv_keeps_its_coordinates(run, tmp_path):
    point = '{"type": "Feature", "properties": {"name": "a"}, "geometry": {"type": "Point", "coordinates": [3, 4]}}'
    (tmp_path / "a.geojson").write_text(point)
    done = run("thin", INPUT=tmp_path / "a.geojson", DISTANCE_KM=1, OUTPUT=tmp_path / "a.csv")
    assert table(done["OUTPUT"]).to_dict("records") == [{"name": "a", "x": 3, "y": 4}]


@pytest.mark.parametrize("way", ["DISTANCE_KM", "TEMPLATE"])
def test_thinning_pooled_and_by_species(run, tmp_path, way):
    rows = ["A,0.01,9.99,ABSENT", "A,0.02,9.98,", "A,0.03,9.97,", "B,0.04,9.96,", "B,0.25,9.75,"]
    (tmp_path / "a.csv").write_text("\n".join(["species,x,y,occurrenceStatus", *rows]))
    rule = 8 if way == "DISTANCE_KM" else write_raster(tmp_path / "grid.tif", np.ones((5, 5)))
    inputs = {"INPUT": tmp_path / "a.csv", way: rule, "OUTPUT": tmp_path / "out.csv"}
    assert run("thin", **inputs, POOL_SPECIES=True)["KEPT"] == 2
    assert run("thin", **inputs)["KEPT"] == 3
    kept = table(run("thin", **inputs, SPECIES_FIELD="species")["OUTPUT"])
    assert kept.species.tolist() == ["A", "B", "B"]
    assert 0.01 not in kept.x.tolist()


def test_thinning_needs_one_rule(run):
    occurrences, rasters = sloth(["bio1"]).values()
    assert run("thin", INPUT=occurrences, TEMPLATE=rasters[0])["KEPT"] == 94
    for rules in ({}, {"DISTANCE_KM": 5, "TEMPLATE": rasters[0]}):
        with pytest.raises(QgsProcessingException, match="either"):
            run("thin", INPUT=occurrences, **rules)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_background_is_even_per_km2(run, tmp_path, crs):
    top = Transformer.from_crs(4326, crs, always_xy=True).transform(0, 80)[1]
    grid = write_raster(
        tmp_path / "v.tif", np.ones((800, 500)), None, (0, top / 800, 0, top, 0, -top / 800), f"EPSG:{crs}"
    )
    drawn = table(run("background", PREDICTORS=[grid], OUTPUT=tmp_path / "a.csv")["OUTPUT"])
    assert len(drawn.drop_duplicates(["x", "y"])) == 10_000
    latitude = Transformer.from_crs(crs, 4326, always_xy=True).transform(drawn.x, drawn.y)[1]
    bands = np.arange(0, 81, 20)
    shares = np.diff(np.sin(np.radians(bands))) / np.sin(np.radians(80))
    np.testing.assert_allclose(np.histogram(latitude, bands)[0] / 10_000, shares, atol=0.015)


def test_background_stays_even_when_cells_run_out(run, tmp_path):
    grid = write_raster(tmp_path / "v.tif", np.ones((80, 100)), transform=(0, 1, 0, 80, 0, -1))
    done = run("background", PREDICTORS=[grid], OUTPUT=tmp_path / "a.csv")
    assert (table(done["OUTPUT"]).y > 60).mean() == pytest.approx(
        1 - np.sin(np.pi / 3) / np.sin(np.radians(80)), abs=0.015
    )
    assert "not 10,000" in done.warnings


@pytest.mark.parametrize(
    ("crs", "transform", "centres"),
    [
        (3035, (4.8e6, 2000, 0, 5.4e6, 0, -2000), [(24, 70), (26, 70.5)]),
        (4326, (178, 0.02, 0, 2, 0, -0.02), [(-179.9, 0.1)]),
    ],
)
def test_a_buffer_holds_just_the_cells_within_its_true_distance(run, tmp_path, crs, transform, centres):
    grid = write_raster(tmp_path / "v.tif", np.ones((200, 200)), transform=transform, crs=f"EPSG:{crs}")
    pd.DataFrame(centres, columns=["lon", "lat"]).to_csv(tmp_path / "a.csv", index=False)
    inputs = {"PREDICTORS": [grid], "OCCURRENCES": tmp_path / "a.csv", "OUTPUT": tmp_path / "b.csv"}
    drawn = table(run("background", **inputs, BUFFER_KM=90, BACKGROUND_SIZE=40_000)["OUTPUT"])
    rows, columns = np.indices((200, 200)).reshape(2, -1) + 0.5
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    cells = np.column_stack(to_degrees(transform[0] + columns * transform[1], transform[3] + rows * transform[5]))
    centres = generalised(np.array(centres), 90)
    within = (km_between(cells, centres).min(axis=1) <= 90).sum()
    assert km_between(np.column_stack(to_degrees(drawn.x, drawn.y)), centres).min(axis=1).max() <= 90.0001
    assert len(drawn) == pytest.approx(within, abs=2)
    with pytest.raises(QgsProcessingException, match="BUFFER_KM"):
        run("background", **inputs)


def test_background_in_a_study_area_has_values_and_repeats(run, tmp_path):
    area = write_polygon(tmp_path / "area.geojson", (-90, -20), (-60, -20), (-60, 0), (-90, 0))
    inputs = {"PREDICTORS": sloth(["bio1"])["PREDICTORS"], "STUDY_AREA": area, "BACKGROUND_SIZE": 300}
    first, again, other = (
        table(run("background", **inputs, SEED=seed, OUTPUT=tmp_path / "a.csv")["OUTPUT"]) for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)
    assert len(first) == 300 and first.x.between(-90, -60).all() and first.y.between(-20, 0).all()
    left, dx, _, top, _, dy = gdal.Open(str(inputs["PREDICTORS"][0])).GetGeoTransform()
    cells = ((first.y - top) // dy).astype(int), ((first.x - left) // dx).astype(int)
    assert first.bio1.tolist() == read_raster(inputs["PREDICTORS"][0])[cells].tolist()


def test_samples_match_terra_in_java_maxents_layout(run, tmp_path):
    inputs, truth = sloth(), reference("swd_bradypus.csv")
    inputs["INPUT"] = inputs.pop("OCCURRENCES")
    found = table(run("samples", **inputs, OUTPUT=tmp_path / "a.csv")["OUTPUT"])
    assert list(found) == ["species", "x", "y", *CONTINUOUS, "biome"]
    assert set(found.species) == {"Bradypus variegatus"}
    np.testing.assert_array_equal(found.iloc[:, 1:], truth[truth.pa == 1][list(found)[1:]])


def test_samples_of_a_survey_keep_its_absences_apart(run, tmp_path):
    grid = write_raster(tmp_path / "v.tif", [[1, 2, np.nan]])
    (tmp_path / "plots.csv").write_text("x,y,pa,v\n0.05,9.95,1,a\n0.15,9.95,0,b\n0.25,9.95,1,c\n")
    inputs = {"INPUT": tmp_path / "plots.csv", "PREDICTORS": [grid], "OUTPUT_DROPPED": tmp_path / "dropped.csv"}
    done = run("samples", **inputs, OUTPUT=tmp_path / "a.csv")
    assert table(done["OUTPUT"]).species.tolist() == ["plots", "absent"]
    assert table(done["OUTPUT_DROPPED"]).reason.tolist() == ["on NoData"]
    assert run("importoccurrences", INPUT=done["OUTPUT"])["KEPT"] == 1
    rows, _, crs = layer_rows(run("samples", **inputs, OUTPUT=tmp_path / "a.gpkg")["OUTPUT"])
    assert (rows.v.tolist(), rows.v_input.tolist(), rows.pa.tolist(), crs) == ([1, 2], ["a", "b"], [1, 0], "EPSG:4326")


def test_correlations_and_vif(run, tmp_path):
    rasters = sloth([name for name in CONTINUOUS if name != "bio7"])["PREDICTORS"]
    cells = pd.DataFrame({path.stem: read_raster(path).ravel() for path in rasters}).dropna()
    pairs = table(run("correlation", PREDICTORS=rasters, OUTPUT_TABLE=tmp_path / "a.csv")["OUTPUT_TABLE"])
    assert len(pairs) == 21 and pairs.spearman.abs().is_monotonic_decreasing
    for method in ("spearman", "pearson"):
        truth = cells.corr(method).stack()[list(zip(pairs.variable_1, pairs.variable_2, strict=True))]
        np.testing.assert_allclose(pairs[method], truth, atol=1e-9)
    assert pairs.correlated.tolist() == (pairs.spearman.abs() > 0.7).tolist()
    for name, vif in set(zip(pairs.variable_2, pairs.vif_2, strict=True)):
        residual = np.linalg.lstsq(cells.assign(**{name: 1.0}), cells[name], rcond=None)[1][0]
        assert vif == pytest.approx(cells[name].var(ddof=0) * len(cells) / residual, rel=1e-6)


def test_dependent_constant_and_categorical_predictors(run, tmp_path):
    a, b, c = np.random.default_rng(0).normal(size=(3, 40, 40))
    grid = write_raster(tmp_path / "v.tif", [a, b, a + b, c, np.ones_like(a), np.round(a)])
    dataset = gdal.Open(str(grid), gdal.GA_Update)
    for band, name in enumerate(["a", "b", "sum", MARKUP, "flat", "cover"], 1):
        dataset.GetRasterBand(band).SetDescription(name)
    del dataset
    outputs = {"OUTPUT_TABLE": tmp_path / "a.csv", "OUTPUT_REPORT": tmp_path / "a.html"}
    done = run("correlation", PREDICTORS=[grid], CATEGORICAL="cover", **outputs)
    vif = table(done["OUTPUT_TABLE"]).groupby("variable_2").vif_2.first()
    assert sorted(vif) == pytest.approx([1, np.inf, np.inf], abs=0.01)
    page = Parsed(outputs["OUTPUT_REPORT"])
    assert page.inert and all(
        words in page.text for words in (MARKUP, "'flat' was left out", "'cover' was left out", "∞")
    )
    with pytest.raises(QgsProcessingException, match="need two"):
        run("correlation", PREDICTORS=[write_raster(tmp_path / "one.tif", a)], **outputs)


def test_a_target_groups_background_follows_its_counts_with_some_random_cells(run, example, tmp_path):
    raster, group = example / "temperature.tif", example / "target_group.csv"
    run("background", PREDICTORS=raster, TARGET_GROUP=group, OUTPUT=tmp_path / "background.csv")
    cells = run("thin", INPUT=group, TEMPLATE=raster, POOL_SPECIES=True)["KEPT"]
    table = pd.read_csv(tmp_path / "background.csv")
    repeats = table[table["species"] == "target group"].value_counts(["x", "y"])
    assert 0.99 * cells < len(repeats) <= cells
    assert repeats.max() > 2 * repeats.min()
    assert 0.05 < np.mean(table["species"] == "background") < 0.2
    assert not table[table["species"] == "background"].duplicated(["x", "y"]).any()
