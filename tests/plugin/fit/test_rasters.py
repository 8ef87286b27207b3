"""Rasters as people have them give the clean rasters' map, or a message that names the cause."""

import shutil

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from qgis_sdm.geo.crs import transform
from support import correlation, read_raster, write_polygon, write_raster

SHAPE, PLACE = (60, 80), (10, 0.1, 0, 50, 0, -0.1)
ROWS, COLUMNS = np.indices(SHAPE)
SEA = (ROWS < 8) & (COLUMNS < 25)
HEAT = np.where(SEA, np.nan, np.round(5 + 0.25 * COLUMNS + 2 * np.sin(ROWS / 7), 1))
RAIN = np.where(SEA, np.nan, np.round(400 + 20 * ROWS + 90 * np.cos(COLUMNS / 9)))
COVER = np.where(SEA, np.nan, 1 + (ROWS // 6 + COLUMNS // 10) % 4)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    rate = np.nan_to_num(np.exp(-(((HEAT - 15) / 4) ** 2) + RAIN / 600 + (COVER == 2))).ravel()
    row, column = np.divmod(np.random.default_rng(0).choice(rate.size, 200, p=rate / rate.sum()), SHAPE[1])
    pd.DataFrame({"lon": 10.05 + column / 10, "lat": 49.95 - row / 10}).to_csv(folder / "records.csv", index=False)
    for name, values in (("heat", HEAT), ("rain", RAIN), ("cover", COVER)):
        write_raster(folder / f"{name}.tif", values, transform=PLACE)
    return folder


@pytest.fixture
def fit(run, clean, tmp_path):
    """Maxent with some rasters replaced, or added. The result has `.map`."""

    def fit(*rasters, **changes):
        named = {name: changes.pop(name, clean / f"{name}.tif") for name in ("heat", "rain", "cover")}
        predictors = list(rasters) or [path for path in named.values() if path is not None]
        defaults = {
            "OCCURRENCES": clean / "records.csv",
            "CATEGORICAL": "cover",
            "VALIDATION": "none",
            "OUTPUT": tmp_path / "map.tif",
        }
        result = run("maxent", PREDICTORS=predictors, **defaults | changes)
        result.map = read_raster(result["OUTPUT"])
        return result

    return fit


@pytest.fixture
def expected(fit):
    return fit().map


def same(first, second, tolerance=2e-4):
    np.testing.assert_allclose(first, second, atol=tolerance)


@pytest.mark.parametrize(
    ("fill", "nodata", "dtype"),
    [
        (-1, -1, "float32"),
        (np.nan, None, "float32"),
        (np.nan, np.nan, "float32"),
        (-3.4e38, None, "float32"),
        (-3.4028235e38, -3.4e38, "float32"),
        (9.96921e36, None, "float32"),
        (-1.7976931348623157e308, -1.7976931348623157e308, "float64"),
        (-9999, None, "float32"),
        (-9999, -32768, "int16"),
        (-32768, None, "int16"),
        (65535, None, "uint16"),
        (2147483647, 2147483647, "int32"),
    ],
)
def test_every_way_of_marking_nodata(fit, tmp_path, fill, nodata, dtype):
    lake = (ROWS > 50) & (COLUMNS > 70)
    declared = write_raster(tmp_path / "a" / "rain.tif", np.where(lake, np.nan, RAIN), transform=PLACE)
    marked = write_raster(
        tmp_path / "rain.tif", np.where(lake | SEA, fill, RAIN), transform=PLACE, nodata=nodata, dtype=dtype
    )
    result = fit(rain=marked).map
    assert np.isnan(result[lake]).all()
    same(result, fit(rain=declared).map)


def test_minus_9999_among_like_values_is_a_measurement(fit, tmp_path):
    depth = write_raster(tmp_path / "rain.tif", RAIN - 10_999, transform=PLACE, nodata=-32768)
    assert (RAIN == 1000).any()
    np.testing.assert_array_equal(np.isnan(fit(rain=depth).map), SEA)


def test_a_mask_band(fit, expected, tmp_path):
    paths = [
        write_raster(tmp_path / f"{name}.tif", np.nan_to_num(values), transform=PLACE, nodata=None)
        for name, values in (("heat", HEAT), ("rain", RAIN), ("cover", COVER))
    ]
    dataset = gdal.Open(str(paths[1]), gdal.GA_Update)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.where(SEA, 0, 255))
    del dataset
    same(fit(*paths).map, expected)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint16"])
def test_a_raster_clipped_with_an_alpha_band(fit, expected, tmp_path, dtype):
    whole = write_raster(tmp_path / "whole.tif", np.nan_to_num(RAIN), transform=PLACE, nodata=None, dtype=dtype)
    south = write_polygon(tmp_path / "south.geojson", (10, 44), (18, 44), (18, 48), (10, 48))
    gdal.Warp(str(tmp_path / "rain.tif"), str(whole), cutlineDSName=str(south), dstAlpha=True)
    np.testing.assert_array_equal(np.isnan(fit(rain=tmp_path / "rain.tif").map), ROWS < 20)


def test_nodata_unticked_on_a_layer(fit, expected, tmp_path, qgis_app):
    path = write_raster(tmp_path / "heat.tif", np.nan_to_num(HEAT, nan=1), transform=PLACE, nodata=15)
    layer = QgsRasterLayer(str(path), "x")
    assert np.isnan(fit(heat=layer).map[HEAT == 15]).all()
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    same(fit(heat=layer).map, expected)


def test_nodata_and_crs_set_on_a_layer(fit, expected, tmp_path, qgis_app):
    layer = QgsRasterLayer(
        str(
            write_raster(
                tmp_path / "heat.tif", np.nan_to_num(HEAT, nan=77), transform=PLACE, nodata=None, crs="EPSG:3857"
            )
        ),
        "x",
    )
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(70, 80)])
    filled = [
        write_raster(tmp_path / f"{name}.tif", np.nan_to_num(values, nan=1), transform=PLACE)
        for name, values in (("rain", RAIN), ("cover", COVER))
    ]
    same(fit(layer, *filled).map, expected)


def test_scale_and_offset_apply_in_the_fit_and_in_prediction(run, fit, clean, expected, tmp_path):
    packed = write_raster(
        tmp_path / "heat.tif", np.round((HEAT + 273.1) * 10), transform=PLACE, nodata=65535, dtype="uint16"
    )
    dataset = gdal.Open(str(packed), gdal.GA_Update)
    dataset.GetRasterBand(1).SetScale(0.1)
    dataset.GetRasterBand(1).SetOffset(-273.1)
    del dataset
    result = fit(heat=packed)
    same(result.map, expected)
    assert "multiplied by 0.1" in result.log
    fit(OUTPUT_MODEL=tmp_path / "plain.sdm")
    run(
        "predict",
        MODEL=tmp_path / "plain.sdm",
        PREDICTORS=[packed, clean / "rain.tif", clean / "cover.tif"],
        OUTPUT=tmp_path / "p.tif",
    )
    same(read_raster(tmp_path / "p.tif"), expected)


@pytest.mark.parametrize(
    ("values", "place"),
    [
        (RAIN, (10.0001, 0.100001, 0, 49.9999, 0, -0.099999)),
        (np.pad(RAIN, ((3, 5), (7, 2)), constant_values=9), (9.3, 0.1, 0, 50.3, 0, -0.1)),
        (RAIN[::-1], (10, 0.1, 0, 44, 0, 0.1)),
        (RAIN, (370, 0.1, 0, 50, 0, -0.1)),
    ],
    ids=["rounding", "extent", "south-up", "one-turn-east"],
)
def test_the_same_cells_are_not_resampled(fit, expected, tmp_path, values, place):
    result = fit(rain=write_raster(tmp_path / "rain.tif", values, transform=place))
    np.testing.assert_array_equal(result.map, expected)
    assert "by resampling" not in result.log


def test_finer_cells_are_averaged_after_masking_and_classes_are_not(fit, expected, tmp_path):
    fine = (10, 0.025, 0, 50, 0, -0.025)
    rain = np.kron(RAIN, np.ones((4, 4))) + np.tile([-30, 0, 0, 30], (240, 80))
    rain[::4, 1::4] = -9999
    result = fit(
        rain=write_raster(tmp_path / "rain.tif", rain, transform=fine, nodata=None),
        cover=write_raster(tmp_path / "cover.tif", np.kron(COVER, np.ones((4, 4))), transform=fine),
    )
    same(result.map, expected)
    assert "resampling (average)" in result.log
    assert "resampling (nearest cell)" in result.log


def test_another_crs_is_aligned(fit, clean, expected, tmp_path):
    for name, rule in (("rain", "bilinear"), ("cover", "near")):
        gdal.Warp(
            str(tmp_path / f"{name}.tif"),
            str(clean / f"{name}.tif"),
            dstSRS="EPSG:3035",
            xRes=2000,
            yRes=2000,
            resampleAlg=rule,
        )
    result = fit(rain=tmp_path / "rain.tif", cover=tmp_path / "cover.tif")
    assert correlation(result.map, expected) > 0.999
    assert np.isfinite(result.map[~SEA]).all()
    assert "4 classes" in result.log


def test_a_smaller_raster_limits_the_map_and_a_distant_one_is_refused(fit, tmp_path):
    result = fit(rain=write_raster(tmp_path / "rain.tif", RAIN[:, :60], transform=PLACE))
    np.testing.assert_array_equal(np.isnan(result.map), SEA | (COLUMNS >= 60))
    with pytest.raises(QgsProcessingException, match=r"on NoData, most often in 'rain\.tif'"):
        fit(rain=write_raster(tmp_path / "rain.tif", RAIN, transform=(100, 0.1, 0, 0, 0, -0.1)))


def test_ascii_grids_without_a_crs_in_and_out(fit, clean, expected, tmp_path):
    for name in ("heat", "rain", "cover"):
        gdal.Translate(str(tmp_path / f"{name}.asc"), str(clean / f"{name}.tif"))
        for sidecar in (f"{name}.prj", f"{name}.asc.aux.xml"):
            (tmp_path / sidecar).unlink(missing_ok=True)
    result = fit(*(tmp_path / f"{name}.asc" for name in ("heat", "rain", "cover")), OUTPUT=tmp_path / "map.asc")
    same(result.map, expected)
    assert "without a CRS were taken to be in WGS 84" in result.log
    assert (tmp_path / "map.asc").read_text().split()[10:12] == ["NODATA_value", "-9999"]


def test_a_netcdf_file_gives_a_predictor_for_each_variable(fit, clean, expected, tmp_path):
    stack = gdal.Translate(
        "", gdal.BuildVRT("", [str(clean / f"{name}.tif") for name in ("heat", "rain")], separate=True), format="MEM"
    )
    for number, name in enumerate(("tas", "pr"), 1):
        stack.GetRasterBand(number).SetMetadataItem("NETCDF_VARNAME", name)
    gdal.Translate(str(tmp_path / "climate.nc"), stack)
    result = fit(tmp_path / "climate.nc", clean / "cover.tif")
    same(result.map, expected)
    assert "Predictor 'pr2' (climate.nc, pr2)" in result.log  # GDAL's writer adds the band numbers
    same(fit(f'NETCDF:"{tmp_path / "climate.nc"}":tas1', clean / "rain.tif", clean / "cover.tif").map, expected)


def write_netcdf(path, values, latitudes, **attributes):
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(path))
    root, double = dataset.GetRootGroup(), gdal.ExtendedDataType.Create(gdal.GDT_Float64)
    dimensions = []
    for name, unit, places in (("lat", "degrees_north", latitudes), ("lon", "degrees_east", 10.05 + COLUMNS[0] / 10)):
        dimensions.append(root.CreateDimension(name, None, None, len(places)))
        axis = root.CreateMDArray(name, dimensions[-1:], double)
        axis.SetUnit(unit)
        axis.WriteArray(places)
    variable = root.CreateMDArray("rain", dimensions, double)
    variable.SetNoDataValueDouble(-32767)
    for name, value in attributes.items():
        variable.CreateAttribute(name, [], double).Write(value)
    variable.WriteArray(values)
    return path


def test_netcdf_missing_values_and_uneven_rows(fit, tmp_path):
    lake, even = (ROWS > 50) & (COLUMNS > 70), 49.95 - ROWS[:, 0] / 10
    bend = np.sin(np.linspace(0, np.pi, len(even)))
    values = np.where(lake | SEA, -99, RAIN)
    nearly = write_netcdf(tmp_path / "gaussian.nc", values, even + 0.002 * bend, missing_value=-99.0)
    for source in (nearly, f"NETCDF:{nearly}:rain"):
        np.testing.assert_array_equal(np.isnan(fit(rain=source).map), lake | SEA)
    with pytest.raises(QgsProcessingException, match="unevenly spaced values of 'lat'"):
        fit(rain=write_netcdf(tmp_path / "mercator.nc", values, even + 0.3 * bend))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(" 900 ", " NA ", "holds 'NA'"), ("ncols 80", "ncols 79", "4,800 values.*60 rows of 79")],
)
def test_ascii_grids_that_gdal_would_misread(fit, tmp_path, old, new, message):
    path = tmp_path / "rain.asc"
    header = "ncols 80\nnrows 60\nxllcorner 10\nyllcorner 44\ncellsize 0.1\nNODATA_value -9999"
    np.savetxt(path, np.nan_to_num(RAIN, nan=-9999), "%g", header=header, comments="")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(QgsProcessingException, match=message):
        fit(rain=path)


def test_a_virtual_stack_is_matched_by_its_files_not_by_position(run, fit, clean, expected, tmp_path):
    files = [str(clean / f"{name}.tif") for name in ("heat", "rain", "cover")]
    for folder, order in (("now", files), ("later", files[::-1])):
        (tmp_path / folder).mkdir()
        gdal.BuildVRT(str(tmp_path / folder / "stack.vrt"), order, separate=True).FlushCache()
    model = fit(tmp_path / "now" / "stack.vrt", OUTPUT_MODEL=tmp_path / "m.sdm")["OUTPUT_MODEL"]
    later = run("predict", MODEL=model, PREDICTORS=[tmp_path / "later" / "stack.vrt"], OUTPUT=tmp_path / "later.tif")
    same(read_raster(later["OUTPUT"]), expected)


def test_names_that_a_format_gives_to_every_raster_are_passed_over(fit, clean, tmp_path):
    (tmp_path / "heat").mkdir()
    grid = shutil.copy(clean / "heat.tif", tmp_path / "heat" / "w001001.adf")  # GDAL cannot write ESRI's own format
    gdal.Translate(str(tmp_path / "rain.gpkg"), str(clean / "rain.tif"))
    log = fit(heat=grid, rain=tmp_path / "rain.gpkg").log
    assert "Predictor 'heat'" in log and "Predictor 'rain'" in log


@pytest.mark.parametrize("options", [(), ("INTERLEAVE=BAND", "TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16")])
def test_bands_of_one_file(fit, expected, tmp_path, options):
    stack = write_raster(tmp_path / "all.tif", [HEAT, RAIN, COVER], transform=PLACE, options=options)
    same(fit(stack, CATEGORICAL="all_3").map, expected)
    same(fit(stack, NAMES="heat, rain, cover").map, expected)
    with pytest.raises(QgsProcessingException, match="2 names for 3 predictors"):
        fit(stack, NAMES="heat, rain")


def test_any_name_is_a_label(fit, clean, expected, tmp_path):
    paths = [
        shutil.copy(clean / f"{old}.tif", tmp_path / f"{new}.tif")
        for old, new in (("heat", "wc2.1_10m_bio_1"), ("rain", "précip. año"), ("cover", "2020"))
    ]
    result = fit(*paths, CATEGORICAL="2020")
    same(result.map, expected)
    assert all(f"Predictor '{path.stem}'" in result.log for path in paths)


def test_two_of_one_name_are_refused_until_renamed(fit, clean, expected, tmp_path):
    paths = [clean / "heat.tif", shutil.copy(clean / "rain.tif", tmp_path / "heat.tif"), clean / "cover.tif"]
    with pytest.raises(QgsProcessingException, match=r"2 predictors are called 'heat'.*NAMES"):
        fit(*paths)
    same(fit(*paths, NAMES="heat,rain,cover").map, expected)
    with pytest.raises(QgsProcessingException, match="CATEGORICAL names 'soil', which is not among"):
        fit(CATEGORICAL="soil")


def test_relabelled_classes_and_a_class_table_give_the_same_map(fit, expected, tmp_path):
    relabelled = write_raster(
        tmp_path / "cover.tif",
        np.select([k == COVER for k in (1, 2, 3, 4)], [40, 7, 210, 0], np.nan),
        transform=PLACE,
        nodata=255,
        dtype="uint8",
    )
    same(fit(cover=relabelled).map, expected)
    assert "looks like class codes" in fit(cover=relabelled, NAMES="cover=landcover", CATEGORICAL="").warnings
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
    for row, code in enumerate((0, 7, 40, 210)):
        table.SetValueAsInt(row, 0, code)
        table.SetValueAsString(row, 1, f"class {code}")
    dataset = gdal.Open(str(relabelled), gdal.GA_Update)
    dataset.GetRasterBand(1).SetDefaultRAT(table)
    del dataset
    same(fit(cover=relabelled, CATEGORICAL="").map, expected)


def test_a_measurement_declared_categorical_is_refused(fit):
    with pytest.raises(QgsProcessingException, match="must be whole numbers"):
        fit(CATEGORICAL="heat")


def test_constant_identical_and_dependent_predictors(fit, clean, expected, tmp_path):
    usual = [clean / f"{name}.tif" for name in ("heat", "rain", "cover")]
    flat, twin, total = (
        write_raster(tmp_path / f"{name}.tif", values, transform=PLACE)
        for name, values in (("flat", HEAT * 0 + 3), ("twin", RAIN), ("total", HEAT + RAIN / 50))
    )
    result = fit(*usual, flat, twin)
    same(result.map, expected)
    assert "'flat' was dropped" in result.warnings
    assert "'twin' was dropped: it is identical to 'rain'" in result.warnings
    assert correlation(fit(*usual, total).map, expected) > 0.97
    assert correlation(fit(usual[0], CATEGORICAL="").map, np.exp(-(((HEAT - 15) / 4) ** 2))) > 0.9


def test_a_predictor_or_class_that_one_fold_lacks(fit, clean, tmp_path):
    corner = (ROWS > 54) & (COLUMNS > 74)
    spot, cover = (
        write_raster(tmp_path / f"{name}.tif", values, transform=PLACE)
        for name, values in (("spot", corner), ("cover", np.where(corner, 9, COVER)))
    )
    result = fit(clean / "heat.tif", spot, cover, VALIDATION="spatial")
    assert result["VALIDATION_AUC"] > 0.7
    assert "In some folds: Predictor 'spot' was dropped" in result.log


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_species_spread_evenly_per_km2_gets_a_flat_map(run, tmp_path, crs):
    random = np.random.default_rng(0)
    latitude = np.degrees(np.arcsin(random.uniform(0, np.sin(np.radians(75)), 3000)))
    pd.DataFrame({"lon": random.uniform(0, 60, 3000), "lat": latitude}).to_csv(tmp_path / "even.csv", index=False)
    east, north = transform(np.array([[60.0, 75.0]]), "EPSG:4326", crs)[0]
    write_raster(
        tmp_path / "north.tif", np.indices((300, 240))[0], transform=(0, east / 240, 0, north, 0, -north / 300), crs=crs
    )
    run(
        "maxent",
        OCCURRENCES=tmp_path / "even.csv",
        PREDICTORS=[tmp_path / "north.tif"],
        FEATURES="lq",
        VALIDATION="none",
        OUTPUT=tmp_path / "map.tif",
    )
    same(read_raster(tmp_path / "map.tif"), 1 - np.exp(-1), 0.04)


def test_what_is_not_a_usable_raster_is_named(fit, clean, tmp_path, qgis_app):
    cut = write_raster(tmp_path / "cut.tif", RAIN, transform=PLACE)
    cut.write_bytes(cut.read_bytes()[:5000])
    (tmp_path / "notes.tif").write_text("not a raster")
    gdal.GetDriverByName("GTiff").Create(str(tmp_path / "photo.tif"), 5, 5)
    for raster, message in (
        (cut, "'cut.tif' could not be read"),
        (tmp_path / "notes.tif", "'notes.tif' is not a raster"),
        (tmp_path / "photo.tif", "'photo.tif' is not georeferenced"),
        (QgsVectorLayer("Point", "dots", "memory"), "'dots', which is not a raster"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            fit(rain=raster)


def test_a_grid_that_counts_longitude_on_past_the_records_gives_the_same_folds(fit, tmp_path):
    turned = [
        write_raster(tmp_path / f"{name}.tif", values, transform=(370, *PLACE[1:]))
        for name, values in (("heat", HEAT), ("rain", RAIN), ("cover", COVER))
    ]
    assert fit(*turned, VALIDATION="spatial")["VALIDATION_AUC"] == pytest.approx(
        fit(VALIDATION="spatial")["VALIDATION_AUC"], abs=0.002
    )


def test_rasters_clipped_without_nodata_give_the_masked_map_in_the_fit_and_later(run, fit, expected, tmp_path):
    paths = [
        write_raster(tmp_path / f"{name}.tif", np.nan_to_num(values), transform=PLACE, nodata=None)
        for name, values in (("heat", HEAT), ("rain", RAIN), ("cover", COVER))
    ]
    result = fit(*paths, OUTPUT_MODEL=tmp_path / "m.sdm")
    same(result.map, expected)
    assert "left by a clip" in result.log
    run("predict", MODEL=tmp_path / "m.sdm", PREDICTORS=paths, OUTPUT=tmp_path / "p.tif")
    same(read_raster(tmp_path / "p.tif"), expected)


def test_a_model_predicts_on_its_own_rasters_though_one_was_given_twice(run, fit, clean, tmp_path):
    files = [str(clean / f"{name}.tif") for name in ("heat", "rain", "cover")]
    gdal.BuildVRT(str(tmp_path / "all.vrt"), files, separate=True).FlushCache()
    rasters = [tmp_path / "all.vrt", clean / "rain.tif"]
    fitted = fit(*rasters, OUTPUT_MODEL=tmp_path / "m.sdm").map
    run("predict", MODEL=tmp_path / "m.sdm", PREDICTORS=rasters, OUTPUT=tmp_path / "p.tif")
    same(read_raster(tmp_path / "p.tif"), fitted)
