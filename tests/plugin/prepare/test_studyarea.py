"""sdm:studyarea, and BUFFER_KM on fits and on many species."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from osgeo import ogr
from qgis.core import QgsProcessingException

import qgis_sdm as sdm
from qgis_sdm.geo.reach import generalised
from support import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def km_to_nearest(places, records):
    """By the haversine formula, which is within 0.6% of the ellipsoid's distance."""
    (lon, lat), (lon2, lat2) = np.radians(places).T[:, :, None], np.radians(records).T
    half = np.sin((lat - lat2) / 2) ** 2 + np.cos(lat) * np.cos(lat2) * np.sin((lon - lon2) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(half)).min(axis=1)


@pytest.fixture
def draw(run, tmp_path):
    """Gives the results and the polygon."""

    def draw(places, **more):
        pd.DataFrame(places, columns=["lon", "lat"]).to_csv(tmp_path / "places.csv", index=False)
        done = run("studyarea", OCCURRENCES=tmp_path / "places.csv", OUTPUT=tmp_path / "area.gpkg", **more)
        with ogr.Open(done["OUTPUT"]) as file:
            (feature,) = file.GetLayer()
            return done, feature.GetGeometryRef().Clone()

    return draw


def holds(shape, places):
    return np.array([shape.Intersects(ogr.CreateGeometryFromWkt(f"POINT ({x} {y})")) for x, y in places])


@pytest.mark.parametrize("place", [(20, 0), (179.5, -17), (359, 60), (40, 88), (0, -90), (-179, 85.4)])
def test_a_circle_has_the_same_area_anywhere(draw, place):
    done, shape = draw([place], BUFFER_KM=500)
    assert done["AREA_KM2"] == pytest.approx(2 * np.pi * 6371**2 * (1 - np.cos(500 / 6371)), rel=1e-3)
    assert shape.IsValid()


@pytest.mark.parametrize(("middle", "spread"), [((180, -17), (4, 4)), ((0, 83), (180, 7))])
def test_a_buffer_holds_just_what_is_within_the_distance(draw, middle, spread):
    random = np.random.default_rng(0)
    records = middle + spread * random.uniform(-1, 1, (1500, 2))
    records = records[km_to_nearest(records, records[[np.abs(records - middle).sum(axis=1).argmin()]]) > 150]
    probes = np.clip(middle + spread * random.uniform(-1.3, 1.3, (500, 2)), (-999, -90), (999, 90))
    probes[:, 0] = (probes[:, 0] + 180) % 360 - 180
    km = km_to_nearest(probes, generalised(records, 60))
    clear = np.abs(km - 60) > 0.6
    assert (holds(draw(records, BUFFER_KM=60)[1], probes) == (km < 60))[clear].all()
    assert 50 < (km < 60).sum() < 450


def test_the_default_distance_follows_the_range_and_not_a_stray(draw):
    square = np.random.default_rng(0).uniform(0, 5, (300, 2))  # the median distance in a square is 0.512 of its side
    for records, km in ((square, 285), (np.vstack([square, (100, 40)]), 285), (square / 100, 50), (square * 15, 1000)):
        _, shape = draw(records, SHAPE="buffer")
        assert (records[:, 1].min() - shape.GetEnvelope()[2]) * 110.6 == pytest.approx(km, rel=0.2)


def test_a_hull_fills_the_space_between_records(draw):
    corners = [(179.5, 0), (-179.5, 0), (-179.5, 1), (179.5, 1)]
    assert draw(corners, SHAPE="hull", BUFFER_KM=0)[0]["AREA_KM2"] == pytest.approx(12_308.8, rel=1e-4)
    with pytest.raises(QgsProcessingException, match="one line"):
        draw(corners[:2], SHAPE="hull", BUFFER_KM=0)


def test_regions_are_taken_whole(draw, tmp_path):
    def square(west):
        return [[[west, 0], [west + 1, 0], [west + 1, 1], [west, 1], [west, 0]]]

    shapes = [[square(10), square(20)], [square(11)], [square(179.5)]]
    features = [{"type": "Feature", "geometry": {"type": "MultiPolygon", "coordinates": each}} for each in shapes]
    (tmp_path / "regions.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    records, given = [(10.9, 0.5), (-179.8, 0.5), (50, 50)], {"REGIONS": tmp_path / "regions.geojson"}
    done, shape = draw(records, SHAPE="regions", **given)
    assert done["AREA_KM2"] == pytest.approx(3 * 12_308.46, rel=1e-5)
    assert holds(shape, [(20.5, 0.5), (11.5, 0.5), (179.8, 0.5)]).tolist() == [True, False, True]
    assert "1 of the 3 recorded places" in done.log
    assert draw(records, SHAPE="regions", BUFFER_KM=20, **given)[0]["AREA_KM2"] == pytest.approx(4 * 12_308.46)
    with pytest.raises(QgsProcessingException, match="both or neither"):
        draw(records, **given)


@pytest.fixture
def pacific(tmp_path):
    """Rasters across the date line, a table of two species that live apart, and each cell's km from their squares."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:50, :100]
    layers = {"heat": np.where(rows < 2, np.nan, np.sin(rows / 4)), "rain": np.cos(columns / 4)}
    rasters = [write_raster(tmp_path / f"{k}.tif", v, transform=(170, 0.2, 0, 65, 0, -0.2)) for k, v in layers.items()]
    homes = {"east": (-173, 60), "middle": (180, 60)}
    places = {name: home + random.uniform(-1.5, 1.5, (40, 2)) for name, home in homes.items()}
    table = pd.concat(pd.DataFrame({"species": name, "lon": xy[:, 0], "lat": xy[:, 1]}) for name, xy in places.items())
    table.to_csv(tmp_path / "both.csv", index=False)
    table[table.species == "middle"].to_csv(tmp_path / "middle.csv", index=False)
    cells = np.column_stack([170.1 + 0.2 * columns.ravel(), 64.9 - 0.2 * rows.ravel()])
    return rasters, {
        name: km_to_nearest(cells, generalised(xy, 150)).reshape(rows.shape) for name, xy in places.items()
    }


def test_a_fit_in_a_buffer_is_a_fit_in_that_study_area(run, pacific, tmp_path):
    rasters, km = pacific[0], pacific[1]["middle"]
    given = {"OCCURRENCES": tmp_path / "middle.csv", "PREDICTORS": rasters, "VALIDATION": "none"}
    area = run("studyarea", OCCURRENCES=given["OCCURRENCES"], BUFFER_KM=150, OUTPUT=tmp_path / "area.gpkg")["OUTPUT"]
    maps = []
    for name, limit, words in (("a", {"BUFFER_KM": 150}, "cells"), ("b", {"STUDY_AREA": area}, "area")):
        run("maxent", **given, **limit, OUTPUT=tmp_path / f"{name}.tif", OUTPUT_REPORT=tmp_path / f"{name}.html")
        maps.append(read_raster(tmp_path / f"{name}.tif"))
        assert (np.isfinite(maps[-1]) == (km < 150))[np.abs(km - 150) > 1].all()
        page = html.unescape((tmp_path / f"{name}.html").read_text(encoding="utf-8"))
        assert f"The study area was the {words} within about 150 km of the records" in page
    assert np.nanmax(np.abs(maps[0] - maps[1])) < 0.02
    with pytest.raises(QgsProcessingException, match=r"cells are 22\.3 km wide"):
        run("maxent", **given, BUFFER_KM=10)


@pytest.mark.parametrize("supplied", [False, True])
def test_each_of_many_species_has_its_own_buffer(run, pacific, tmp_path, supplied):
    (rasters, km), folder = pacific, tmp_path / "out"
    given = {"PREDICTORS": rasters, "VALIDATION": "none", "BUFFER_KM": 150}
    if supplied:
        given["BACKGROUND"] = run("background", PREDICTORS=rasters, BACKGROUND_SIZE=2000, OUTPUT=tmp_path / "b.csv")[
            "OUTPUT"
        ]
    many = {"OCCURRENCES": tmp_path / "both.csv", "METHOD": "maxent", "OUTPUT_FOLDER": folder}
    run("manyspecies", **many, **given)
    run("maxent", OCCURRENCES=tmp_path / "middle.csv", **given, OUTPUT=tmp_path / "alone.tif")
    maps = {name: read_raster(folder / f"{name}.tif") for name in km}
    np.testing.assert_allclose(maps["middle"], read_raster(tmp_path / "alone.tif"), atol=1e-6)
    total = np.where(np.isnan(read_raster(rasters[0])), np.nan, np.nansum(list(maps.values()), axis=0))
    np.testing.assert_allclose(read_raster(folder / "richness.tif"), total, atol=1e-6)

    run("manyspecies", **many, **given | {"BUFFER_KM": 100, "SCALE": "raw"})  # resumed, it fits again
    east = km["east"]
    assert (np.isfinite(read_raster(folder / "east.tif")) == (east < 100))[np.abs(east - 100) > 1].all()
    assert (read_raster(folder / "richness.tif")[2:][np.minimum(*km.values())[2:] > 101] == 0).all()
    samples = sdm.load(folder / "east.sdm").samples
    assert east[tuple(samples.cell.T)].max() < 101


def test_python_takes_a_buffer(pacific, tmp_path):
    rasters, km = pacific
    model = sdm.fit(tmp_path / "middle.csv", predictors=rasters, buffer_km=150, validation="none")
    assert 145 < km["middle"][tuple(model.samples.cell.T)].max() < 151
