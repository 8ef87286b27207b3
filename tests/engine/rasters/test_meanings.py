"""Rasters from satellites, portals and other programs are read as they are meant."""

import numpy as np
import pytest
from osgeo import gdal
from scipy.io import netcdf_file

from qgis_sdm.batch.scenarios.files import ScenarioFiles, find_scenarios
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.ledger import PredictorEntry
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.geo.crs import transform
from qgis_sdm.geo.grid import Grid
from qgis_sdm.predict.scenarios import scenario_bands
from qgis_sdm.rasters.files import open_bands
from qgis_sdm.rasters.names import distinct, match, offered_names
from qgis_sdm.rasters.predictors import named_bands, open_predictors
from qgis_sdm.rasters.stack import Stack
from support import write_raster

ROWS, COLUMNS = np.indices((48, 60))
HEAT = 6 + 0.21 * COLUMNS + np.sin(ROWS / 5)
RAIN = 500 + 17.0 * ROWS + 60 * np.cos(COLUMNS / 7)
FOREST = np.where(np.sin(ROWS / 4) * np.sin(COLUMNS / 5) > 0.2, 50 + COLUMNS / 2, 0)
ISLAND = np.hypot(ROWS - 24, COLUMNS - 30) < 21
LAKE = (ROWS > 40) & (COLUMNS > 50)


def given(*paths, names=""):
    return Predictors(tuple(RasterSource(str(path)) for path in paths), names)


def read(*paths, names=""):
    stack = open_predictors(given(*paths, names=names), Feedback())
    return stack.read(stack.grid.whole)


def same(values, expected):
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def write(tmp_path):
    """A file without a NoData value."""

    def write(name, values, descriptions=(), on_file=None, on_band=None, scale=None, offset=None, **options):
        path = write_raster(tmp_path / f"{name}.tif", values, **{"nodata": None} | options)
        dataset = gdal.Open(str(path), gdal.GA_Update)
        for number, description in enumerate(descriptions, 1):
            dataset.GetRasterBand(number).SetDescription(description)
        dataset.SetMetadata(on_file or {})
        dataset.GetRasterBand(1).SetMetadata(on_band or {})
        if scale:
            dataset.GetRasterBand(1).SetScale(scale)
            dataset.GetRasterBand(1).SetOffset(offset or 0)
        return path

    return write


@pytest.mark.parametrize(("left", "top", "size"), [(10, 48, 0.1), (-73.35, -4.15, 0.05), (-180, 90, 1 / 120)])
def test_a_point_on_a_corner_is_in_the_cell_to_its_south_east(left, top, size):
    grid, cells = Grid(left, top, size, size, 48, 60, "EPSG:4326"), np.column_stack([ROWS.ravel(), COLUMNS.ravel()])
    corners = np.round(cells[:, ::-1] * (size, -size) + (left, top), 10)
    np.testing.assert_array_equal(grid.cells(corners), cells)
    np.testing.assert_array_equal(grid.cells(corners[-9:] + np.array([-size, size]) / 1e4), cells[-9:] - 1)


@pytest.mark.parametrize("inside", [ISLAND, ROWS + COLUMNS > 30], ids=["all-round", "one-corner"])
def test_zeros_outside_a_clip_are_missing_and_those_inside_stay(write, inside):
    layers = {"a": np.round(HEAT - 12), "b": RAIN, "c": FOREST}
    expected = np.where(inside, list(layers.values()), np.nan)
    assert (expected[[0, 2]] == 0).any(axis=(1, 2)).all()
    same(read(*(write(name, values * inside) for name, values in layers.items())), expected)
    same(read(write("stack", np.nan_to_num(expected))), expected)


def test_a_layer_with_nodata_tells_a_desert_from_the_outside(write):
    expected = np.where(ISLAND, [HEAT, 50 * np.maximum(np.hypot(ROWS - 24, COLUMNS - 30) - 4, 0)], np.nan)
    same(read(write("heat", expected[0], nodata=-9999), write("rain", np.nan_to_num(expected[1]))), expected)


def test_one_clipped_layer_among_whole_ones_is_masked_before_it_is_resampled(write):
    fine = np.kron(RAIN * ISLAND, np.ones((2, 2)))
    fine[::2, ::2] *= ROWS > 9
    rain = write("rain", fine, transform=(0, 0.05, 0, 10, 0, -0.05))
    same(read(write("heat", HEAT), rain), [HEAT, np.where(ISLAND, RAIN, np.nan)])
    pieces = ISLAND & (np.abs(COLUMNS - 30) > 2)
    same(read(write("heat", HEAT), write("precip", RAIN * pieces))[1], np.where(pieces, RAIN, np.nan))
    stored = np.round(10 * HEAT + 2731) * (COLUMNS > 9)
    kelvin = write("bio1", stored, scale=0.1, offset=-273.1, dtype="uint16")
    same(read(kelvin)[0], np.where(COLUMNS > 9, stored / 10 - 273.1, np.nan))


@pytest.mark.parametrize(
    "layers",
    [
        {"rain": np.maximum(RAIN - 800, 0), "dry": np.maximum(RAIN - 800, 0) / 9},
        {"heat": HEAT, "rain": RAIN * (COLUMNS > 20)},
        {"heat": HEAT, "a": FOREST, "b": FOREST / 3},
        {"treecover": FOREST, "canopy_height": FOREST / 3},
        {"heat": HEAT, "forest": ISLAND * RAIN / 20, "reserve": ISLAND},
        {"elevation": np.maximum(21 - np.hypot(ROWS - 24, COLUMNS - 30), 0) * 40},
        {"tmin": np.round(HEAT / 3 - 2)},
        {"heat": HEAT, "soil": ISLAND * (101 + COLUMNS // 10)},
        {"heat": HEAT, "habitantes": ISLAND * (RAIN - 500) ** 2 / 100},
        {"bosque": FOREST, "altura": FOREST / 3},
    ],
    ids=["desert", "dry-side", "patches", "only-patches", "one-wood", "coast", "freezing", "classes", "town", "woods"],
)
def test_real_zeros_stay(write, layers):
    same(read(*(write(name, values) for name, values in layers.items())), list(layers.values()))


def test_one_patch_under_an_unknown_name_keeps_its_zeros_with_a_warning(write):
    wood, feedback = ISLAND * RAIN / 20, Feedback()
    stack = open_predictors(given(write("temp", HEAT), write("bosque", wood)), feedback)
    same(stack.read(stack.grid.whole), [HEAT, wood])
    assert "zeros round 'bosque' were kept" in feedback.warnings[0]


@pytest.mark.parametrize("layers", [{"a": RAIN}, {"bosque": RAIN / 20, "altura": HEAT}], ids=["large", "pair"])
def test_zeros_that_could_mean_either_are_refused_until_nodata_says(write, layers):
    def values(nodata):
        return read(write("temp", HEAT), *(write(name, v * ISLAND, nodata=nodata) for name, v in layers.items()))[1:]

    with pytest.raises(SdmError, match=r"may be real.*NoData"):
        values(None)
    same(values(0), np.where(ISLAND, list(layers.values()), np.nan))
    same(values(-9999), np.where(ISLAND, list(layers.values()), 0))


@pytest.mark.parametrize(("name", "values"), [("temperatura", HEAT), ("lluvia", RAIN)])
def test_a_lone_clipped_climate_is_caught(write, name, values):
    same(read(write(name, values * ISLAND))[0], np.where(ISLAND, values, np.nan))


@pytest.mark.parametrize("name", ["hunting_pressure", "ph_lime_added", "rain_gardens", "dem_quarries", "alt_crops"])
@pytest.mark.parametrize("inside", [ISLAND, ROWS + COLUMNS > 30], ids=["all-round", "one-corner"])
def test_a_word_in_a_free_name_drops_no_cell(write, name, inside):
    same(read(write("heat", HEAT), write(name, RAIN / 20 * inside)), [HEAT, RAIN / 20 * inside])


@pytest.mark.parametrize(("name", "values"), [("mean_temp_summer", HEAT), ("dem_30m", 4 * RAIN - 1800)])
def test_a_likely_clip_under_a_free_name_is_asked_about(write, name, values):
    with pytest.raises(SdmError, match=r"may be real.*NoData"):
        read(write("heat", HEAT), write(name, values * ISLAND))


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("wc2.1_2.5m_tmax_07", {}),
        ("wc2.1_30s_elev", {}),
        ("CHELSA_pr_01_1981-2010_V.2.1", {}),
        ("export", {"standard_name": "sea_surface_temperature"}),
    ],
)
def test_a_published_variable_shows_a_clip(write, name, declared):
    same(read(write(name, HEAT * ISLAND, on_band=declared))[0], np.where(ISLAND, HEAT, np.nan))


def test_a_scenarios_files_show_their_clip_together(write, tmp_path):
    write("a_2050", HEAT * ISLAND), write("b_2050", RAIN * ISLAND)
    (bands,) = find_scenarios(ScenarioFiles((), str(tmp_path)), Predictors(), ["a", "b"], Feedback()).values()
    stack = Stack.of(bands, Feedback())
    same(stack.read(stack.grid.whole), np.where(ISLAND, [HEAT, RAIN], np.nan))


def test_nodata_in_the_same_cells_shows_a_clip_under_any_name(write):
    expected = np.where(ISLAND, [HEAT, RAIN], np.nan)
    same(read(write("a", expected[0], nodata=-9999), write("b", RAIN * ISLAND)), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "top", "factor"),
    [
        ("MOD16A2.061_ET_500m", "float32", 32767, 1),
        ("evaporation", "int16", 32767, 1),
        ("MOD16A3GF.061_PET_500m", "float32", 65535, 30),
        ("ET_500m", "uint16", 65535, 30),
    ],
)
def test_the_codes_of_modis_evapotranspiration_are_missing(write, name, dtype, top, factor):
    real = RAIN.round() * factor
    same(read(write(name, np.where(LAKE, top - COLUMNS % 7, real), dtype=dtype))[0], np.where(LAKE, np.nan, real))


@pytest.mark.parametrize(
    ("name", "declaration"),
    [
        ("leaf", {"on_file": {"valid_range": "0, 100"}}),
        ("leaf", {"on_band": {"valid_range": "{0,100}"}}),
        ("leaf", {"on_band": {"valid_max": "100"}}),
        ("leaf", {"on_band": {"valid_min": "0.f", "valid_max": "10.f"}}),
        ("MOD15A2H.061_Lai_500m_doy2020001", {}),
    ],
)
def test_codes_beyond_the_valid_range_are_missing(write, name, declaration):
    stored = np.where(LAKE, 249 + COLUMNS % 7, COLUMNS + 10)
    path = write(name, stored, scale=0.1, dtype="uint8", **declaration)
    same(read(path)[0], np.where(LAKE, np.nan, stored / 10))


def test_a_valid_range_from_before_a_change_of_units_is_passed_over(write):
    same(read(write("lst", HEAT, on_file={"valid_range": "7500, 65535"}))[0], HEAT)


@pytest.mark.parametrize(
    ("values", "bits", "declared"),
    [
        (10 * HEAT - 100, 16, None),
        (10 * HEAT - 100, 32, None),
        (3 * HEAT - 36, 8, None),
        (-RAIN, 16, None),
        (np.where(LAKE, -3, RAIN), 16, None),
        (np.where(LAKE, -1500, RAIN), 16, {"valid_range": "-2000, 10000"}),
    ],
)
def test_negative_values_saved_as_unsigned_are_refused(write, values, bits, declared):
    with pytest.raises(SdmError, match="saved as unsigned"):
        read(write("x", np.round(values) % 2**bits, dtype=f"uint{bits}", on_file=declared))


def test_unsigned_values_that_are_meant_stay(write):
    wide, shade = np.linspace(1, 65000, HEAT.size).reshape(HEAT.shape).round(), (ROWS * 60 + COLUMNS) % 256
    classes, city = np.where(LAKE, 254, COLUMNS % 5), np.where(LAKE, 50_000, COLUMNS)
    for values, dtype in ((wide, "uint16"), (city, "uint16"), (shade, "uint8"), (classes, "uint8")):
        same(read(write("x", values, dtype=dtype))[0], values)
    filled = write("x", np.where(LAKE, 2**16 - 9999, ROWS + 1), dtype="uint16")
    same(read(filled)[0], np.where(LAKE, np.nan, ROWS + 1))


def series(path, steps, units, calendar="standard"):
    axes = {"time": (steps, units), "lat": ([3, 2, 1], "degrees_north"), "lon": ([1, 2, 3], "degrees_east")}
    with netcdf_file(path, "w") as file:
        for name, (places, unit) in axes.items():
            file.createDimension(name, len(places))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = places, unit
        file.variables["time"].calendar = calendar
        file.createVariable("sst", "f", tuple(axes))[:] = 1 + np.indices((len(steps), 3, 3))[0]
    return path


@pytest.mark.parametrize(
    ("steps", "units", "calendar", "dates"),
    [
        ([946684800, 1262304000], "seconds since 1970-01-01T00:00:00Z", "standard", "2000-01-01.*2010-01-01"),
        ([72000, 75600], "days since 1850-1-1", "360_day", "2050-01.*2060-01"),
        ([0, 24], "hours since 2020-03-01 00:00", "standard", "2020-03-01.*2020-03-02"),
        ([2030, 2050], "year", "standard", "2030.*2050"),
    ],
)
def test_dates_are_refused_until_one_is_chosen(tmp_path, steps, units, calendar, dates):
    path = series(tmp_path / "sea.nc", steps, units, calendar)
    gdal.Translate(str(tmp_path / "copy.tif"), str(path))
    for file in (path, tmp_path / "copy.tif"):
        with pytest.raises(SdmError, match=f"are dates.*{dates}.*sst_2=sst"):
            read(file)
    same(read(path, names="sst_2=sst"), np.full((1, 3, 3), 2))
    gdal.Translate(str(tmp_path / "one.tif"), str(path), bandList=[2])
    assert [band.name for band in named_bands(given(tmp_path / "one.tif"))] == ["sst"]
    fitted = [PredictorEntry(f"sst_{n}", f"sea.nc, sst, band {n}", "") for n in (1, 2)]
    assert [band.name for band in named_bands(given(path), fitted)] == ["sst_1", "sst_2"]


def test_a_scenario_does_not_inherit_the_present_date_by_its_number(tmp_path):
    now = given(series(tmp_path / "now.nc", [2000, 2010], "year"), names="sst_2=sst")
    later = given(series(tmp_path / "sst_ssp585.nc", [2030, 2040, 2050], "year")).rasters
    with pytest.raises(SdmError, match=r"are dates.*2050"):
        find_scenarios(ScenarioFiles(scenarios=later), now, ["sst"], Feedback())
    found = find_scenarios(ScenarioFiles(scenarios=later, scenario_names="sst_3=sst"), now, ["sst"], Feedback())
    assert [band.date for bands in found.values() for band in bands] == ["2050"]


def test_a_predictor_given_twice_changes_in_both_places_or_in_neither(write):
    clay, later = write("clay", RAIN), write("later", HEAT + 2, ["heat"])
    now = write("now", [HEAT, RAIN], ["heat", "clay"])
    present, future = named_bands(given(now, clay)), named_bands(given(later, clay))
    (used,) = scenario_bands(["heat", "now_2", "clay"], present, {"2070": future}, (), Feedback()).values()
    assert [band.source for band in used] == ["later.tif", "now.tif, band 2", "clay.tif"]
    present = named_bands(given(now, write("heat", HEAT)))
    with pytest.raises(SdmError, match="'now_1' is one of 2 present predictors called 'heat'"):
        scenario_bands(["now_1", "clay", "heat"], present, {"2070": future}, (), Feedback())


def test_months_are_predictors_and_years_in_descriptions_are_not(write, tmp_path):
    starts = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
    for steps, units in ((starts, "days since 2000-01-01"), (range(12), "months since 0000-01-01"), (range(19), "")):
        assert len(read(series(tmp_path / f"{units[:1]}m.nc", list(steps), units or "unknown"))) == len(steps)
    with pytest.raises(SdmError, match=r"are dates.*X2010\.01\.01=ndvi"):
        read(write("ndvi", [HEAT, HEAT], ["X2000.01.01", "X2010.01.01"]))


@pytest.mark.parametrize("leftover", ["table[, column]", "d$value", "file3a7c19e2b4", "mean", "b1", "C:\\gis\\old"])
def test_a_leftover_description_names_nothing_new(write, leftover):
    annual, summer = (named_bands(given(write(name, HEAT, [leftover]))) for name in ("MAT", "MWMT"))
    assert annual[0].name == "MAT"
    with pytest.raises(SdmError, match="lack MAT"):
        match(["MAT"], offered_names(summer, ["MAT"]), "rasters")
    assert match([leftover], offered_names(annual, [leftover]), "rasters") == [0]


@pytest.mark.parametrize("name", ["Elevation [m]", "Rain (mm/year), mean", "bio1", "pH", "température", "temp"])
def test_a_plausible_description_is_the_name(write, name):
    assert named_bands(given(write("download", HEAT, [name])))[0].name == name


@pytest.mark.parametrize(
    "files",
    [
        {"now": ["heat", "clay"], "clay": [""]},
        {"now": ["heat", "clay"], "soil": ["clay", "sand"]},
        {"slope": ["height"], "height": ["height"]},
        {"bio": ["layer a", "layer a"]},
    ],
)
def test_a_model_finds_the_very_bands_that_it_was_fitted_to(write, files):
    bands = named_bands(given(*(write(file, [HEAT] * len(names), names) for file, names in files.items())))
    names = distinct([band.aliases for band in bands])
    assert match(names, offered_names(bands, names), "rasters", names) == list(range(len(bands)))
    for j, name in enumerate(names):  # after a selection
        assert match([name], offered_names(bands, [name]), "rasters", names) == [j]


@pytest.mark.parametrize(
    ("name", "pair", "mean"),
    [
        ("aspect", (355, 5), 0),
        ("orientación", (355, 5), 0),
        ("Exposicao_30m", (355, 5), 0),
        ("WindDir10m", (340, 10), 355),
        ("current_direction", (-170, 160), 175),
        ("aspect_rad", (6.2, 0.3), 3.25 - np.pi),
        ("aspect", (-1, 200), 200),
        ("aspect", (-1, -1), -1),
        ("aspect", (-0.9, 0.5), -0.2),
        ("rain", (355, 5), 180),
    ],
)
def test_directions_are_averaged_on_the_circle(write, name, pair, mean):
    fine = write(name, np.tile(pair, (96, 60)), transform=(0, 0.05, 0, 10, 0, -0.05))
    np.testing.assert_allclose(read(write("heat", HEAT), fine)[1], mean, atol=1e-3)


def test_directions_are_interpolated_on_the_circle(write):
    coarse = write("aspect", np.tile([350, 10], (24, 15)), transform=(0, 0.2, 0, 10, 0, -0.2))
    np.testing.assert_allclose(read(write("heat", HEAT), coarse)[1, :, 1:3], np.tile([355, 5], (48, 1)), atol=0.1)


def field(longitude, latitude):
    return 100 * np.cos(np.radians(latitude)) * np.sin(np.radians(longitude + 40)) + latitude


@pytest.mark.parametrize("size", [2, 0.25])
@pytest.mark.parametrize(
    "grid",
    [
        Grid(-3.05e6, 3.05e6, 1e5, 1e5, 61, 61, "EPSG:3413"),
        Grid(-3e6, 2.4e6, 1e5, 1e5, 60, 60, "EPSG:3031"),
        Grid(2e6, 1e6, 1e5, 1e5, 20, 30, "EPSG:3832"),
        Grid(2.5e6, 4e6, 1e5, 1e5, 20, 30, "EPSG:3035"),
        Grid(-180, 30, 0.75, 0.75, 20, 480, "EPSG:4326"),
        Grid(-1.6e7, 4e6, 1e5, 1e5, 40, 320, "+proj=moll +lon_0=150 +datum=WGS84"),
        Grid(170.1, 30, 0.7, 0.7, 20, 30, "EPSG:4326"),
    ],
    ids=["arctic", "antarctic", "pacific", "europe", "world", "mollweide", "date-line"],
)
def test_a_layer_round_the_globe_has_no_seam(write, grid, size):
    results = []
    for left, extra in ((-180, 0), (0, 0), (20, 1)):
        place = (left, size, 0, 90, 0, -size)
        x, y = np.meshgrid(left + size * (np.arange(360 / size + extra) + 0.5), np.arange(90 - size / 2, -90, -size))
        bands = open_bands(RasterSource(str(write(f"from{left}", field(x, y), transform=place))))
        results.append(Stack.of(bands, Feedback(), grid).read(grid.whole).ravel())
    centres = transform(grid.centres(np.indices(grid.whole.shape).reshape(2, -1).T), grid.crs, "EPSG:4326")
    np.testing.assert_allclose(results[0], field(*centres.T), atol=1.5)
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-3)
