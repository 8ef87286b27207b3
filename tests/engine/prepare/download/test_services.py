"""What is asked of the services, and what is made of their replies."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import services as made_up

from qgis_sdm.core.errors import Cancelled, SdmError, Unwritable
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PolygonSource
from qgis_sdm.geo.borders import borders_from
from qgis_sdm.geo.shapes import box
from qgis_sdm.prepare.download.area import box_around
from qgis_sdm.prepare.download.catalogue import SOURCES, Remote, chosen_futures
from qgis_sdm.prepare.download.climate import ClimateRequest, get_climate
from qgis_sdm.prepare.download.effort import _pixels, get_target_group
from qgis_sdm.prepare.download.gbif import X, Y, get_records, match_species
from qgis_sdm.prepare.download.services import Services
from qgis_sdm.prepare.download.windows import read_box
from support import read_raster, shared

ONLINE = Services()
BIO1 = "/bioclim/bio01/1981-2010/CHELSA_bio01_1981-2010_V.2.1.tif"
TILE = "/worldclim/climate/worldclim/2_1/tiles/tile/tile_41_wc2.1_30s_bio.tif"


def area(*bounds, crs="EPSG:4326"):
    return PolygonSource("area", (bytes(box(*bounds).ExportToWkb()),), crs)


def truth(number, west, south, east, north, warming=0.0):
    """At the centres of the stand-in's cells."""
    lon, lat = np.meshgrid(np.arange(west, east, 0.5) + 0.25, np.arange(north, south, -0.5) - 0.25)
    return made_up.climate(number, lon, lat, warming)


def bio1(feedback=None, per_degree=2):
    bounds = box_around(area(*made_up.HOME))
    pieces = read_box(ONLINE["CHELSA"], Remote(BIO1, {1: 1}), bounds, per_degree, feedback or Feedback())
    return np.vstack([values[0] for _, values in pieces])


@pytest.fixture
def taxon(services):
    return match_species(made_up.SPECIES, ONLINE, Feedback())


def test_a_synonym_gives_the_accepted_species_and_says_so(taxon):
    assert match_species(made_up.SYNONYM, ONLINE, told := Feedback()) == taxon
    assert "synonym" in told.warnings[0]


def test_a_busy_server_is_asked_again_and_a_redirect_is_followed(services, taxon):
    faults = [(429, {"Retry-After": 0}, b""), "moved"]

    def fault(path):
        found = faults.pop(0) if faults else None
        return (301, {"Location": f"{services.url}{path}"}, b"") if found == "moved" else found

    services.fault = fault
    assert len(get_records(taxon, None, ONLINE, Feedback()).table) == 400
    assert not faults


def test_a_wait_can_be_cancelled(services):
    services.fault, said = lambda path: (429, {"Retry-After": 100}, b""), []
    with pytest.raises(Cancelled):
        match_species(made_up.SPECIES, ONLINE, Feedback(said.append, is_cancelled=lambda: bool(said)))
    assert len(services.requests) == 1


def test_areas_in_the_same_whole_degrees_look_the_same_to_a_server(services, taxon, tmp_path, monkeypatch):
    asked = []
    for number, bounds in enumerate([(-49.9, -24.9, -44.8, -19.7), (-49.2, -24.3, -44.1, -19.1)]):
        monkeypatch.setenv("SDM_CACHE", str(tmp_path / str(number)))
        services.requests, services.sent = [], 0
        table = get_records(taxon, area(*bounds), ONLINE, Feedback()).table
        assert table[X].between(bounds[0], bounds[2]).all() and table[Y].between(bounds[1], bounds[3]).all()
        get_target_group(taxon, area(*bounds), ONLINE, Feedback())
        get_climate(ClimateRequest("worldclim", area(*bounds), ("bio1",)), tmp_path, ONLINE, Feedback())
        asked.append((services.requests, services.sent))
    assert asked[0] == asked[1]


def test_boxes_of_projected_areas_and_across_the_date_line():
    assert box_around(area(400e3, 7_400e3, 600e3, 7_500e3, crs="EPSG:32723")) == (-46, -24, -44, -22)
    assert box_around(area(700e3, 8_000e3, 900e3, 8_100e3, crs="EPSG:32760")) == (178, -19, 181, -17)
    assert box_around(area(-180, -90, 180, 90)) == (-180, -90, 180, 90)
    with pytest.raises(SdmError, match="set its CRS"):
        box_around(area(400e3, 7_400e3, 600e3, 7_500e3, crs=None))


def test_recorded_tiles_give_gbifs_own_totals_in_the_right_place():
    def pixels(name):
        return [_pixels(shared(f"data/gbif/tile-{name}-0-{x}-0.mvt").read_bytes()) for x in (0, 1)]

    assert sum(tile[:, 2].sum() for tile in pixels("country-FJ")) == 181_654
    west, east = pixels("taxon-2480528")
    assert (west[:, 2].sum(), len(east)) == (5884, 0)
    column, row = np.average(west[:, :2], 0, west[:, 2]) * 180 / 512
    assert (column - 180, 90 - row) == pytest.approx((-155.5, 19.6), abs=0.3)  # the island of Hawaii


@pytest.mark.parametrize("bounds", [(-48, -24, -46, -22), (-70, -40, -30, 0)])
def test_the_target_group_is_complete_and_as_fine_as_the_area_allows(services, taxon, bounds):
    group = get_target_group(taxon, area(*bounds), ONLINE, Feedback())
    places = np.round(services.group / group.pixel_degrees) * group.pixel_degrees
    places = places[((places > bounds[:2]) & (places < bounds[2:])).all(axis=1)]
    assert (group.name, group.table["records"].sum()) == ("Tracheophyta", len(places))
    assert np.average(group.table.iloc[:, :2], 0, group.table["records"]) == pytest.approx(places.mean(axis=0))
    assert group.pixel_degrees < (bounds[2] - bounds[0]) / 500
    assert sum(".mvt" in path for path in services.requests) < 40


def test_only_the_areas_part_is_fetched_once_and_coarser_cells_are_means(services):
    expected = truth(1, *made_up.HOME)
    assert bio1() == pytest.approx(expected, abs=0.051)
    assert services.sent < len(services.files[f"/chelsa{BIO1}"]) / 4
    services.requests.clear()
    bio1()
    assert not services.requests
    assert bio1(per_degree=1) == pytest.approx(expected.reshape(14, 2, 14, 2).mean(axis=(1, 3)), abs=0.051)


def test_a_cancelled_download_resumes_within_a_file(services):
    shown = []
    with pytest.raises(Cancelled):
        bio1(Feedback(on_progress=shown.append, is_cancelled=lambda: bool(shown) and shown[-1] > 0.5))
    assert shown == sorted(shown)
    (kept,) = ONLINE["CHELSA"].cache.folder.iterdir()
    written = kept.stat().st_mtime_ns
    assert bio1() == pytest.approx(truth(1, *made_up.HOME), abs=0.051)
    assert kept.stat().st_mtime_ns == written


@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_that_is_short_on_the_server_is_refused_until_it_is_whole(services, ranges):
    whole, services.ranges = made_up.tiff([1], 0, 0.1, -273.15), ranges
    services.files[f"/chelsa{BIO1}"] = whole[: len(whole) // 3]
    with pytest.raises(SdmError, match="cut short"):
        bio1()
    services.files.clear()
    services.fault = lambda path: "short"
    with pytest.raises(SdmError, match="cut short"):
        bio1()
    services.fault = lambda path: None
    assert bio1() == pytest.approx(truth(1, *made_up.HOME), abs=0.051)


@pytest.mark.parametrize(("resolution", "step", "ranges"), [("30s", 60, True), ("10m", 3, True), ("10m", 3, False)])
def test_worldclims_tiles_archive_and_futures_give_the_true_values(services, tmp_path, resolution, step, ranges):
    bounds, future, services.ranges = (-61, -31, -59, -29), ("MRI-ESM2-0", "ssp245", "2081-2100"), ranges
    models = ("GFDL-ESM4", future[0])
    request = ClimateRequest("worldclim", area(*bounds), ("bio12", "bio5"), resolution, models, future[1:2], future[2:])
    climate = get_climate(request, tmp_path, ONLINE, told := Feedback())
    assert list(climate.futures) == [future]
    assert "does not have them: GFDL-ESM4 ssp245" in told.warnings[0]
    for band, number in enumerate((5, 12), 1):
        now, later = read_raster(climate.present[f"bio{number}"]), read_raster(climate.futures[future], band)
        assert now[::step, ::step] == pytest.approx(truth(number, *bounds), rel=1e-5)
        assert later[::step, ::step] == pytest.approx(truth(number, *bounds, made_up.warming_of(*future)), rel=1e-5)


def test_kelvin_becomes_celsius_and_a_lost_scale_is_refused(services, tmp_path, monkeypatch):
    request, tile = ClimateRequest("worldclim", area(-50, -20, -49, -19), ("bio1",)), {"box": (-60, -30, -30, 0)}
    services.files[TILE] = made_up.tiff([1], 273.15, **tile)
    found = read_raster(get_climate(request, tmp_path, ONLINE, Feedback()).present["bio1"])
    assert found[::60, ::60] == pytest.approx(truth(1, -50, -20, -49, -19), abs=1e-3)
    monkeypatch.setenv("SDM_CACHE", str(tmp_path / "empty"))
    services.files[TILE] = made_up.tiff([1], 2731.5, **tile)
    with pytest.raises(SdmError, match="lost its scale"):
        get_climate(request, tmp_path, ONLINE, Feedback())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"variables": ("bio20",)}, "bio1 to bio19"),
        ({"periods": ("2041-2060",)}, "CHELSA offers 2011-2040, 2041-2070"),
        ({"pathways": ("ssp245",)}, "CHELSA offers ssp126"),
        ({"climate_models": ("MIROC6",)}, "CHELSA offers GFDL-ESM4"),
        ({"resolution": "30s"}, "coarser RESOLUTION"),
        ({}, "world_map.gpkg"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_download(services, tmp_path, given, message):
    with pytest.raises(SdmError, match=message), borders_from(tmp_path / "missing.gpkg"):
        get_climate(replace(ClimateRequest(), **given), tmp_path, ONLINE, Feedback())
    assert not services.requests


@pytest.mark.parametrize(
    "listing", [None, (404, {}, b""), (500, {}, b""), (200, {}, b"bioc_MIROC6_ssp245_2041-2060.tif\n"), (200, {}, b"")]
)
def test_worldclims_futures_are_the_same_with_or_without_its_list(services, listing):
    services.fault = lambda path: listing if path.endswith("files.txt") else None
    asked = ["gfdl-esm4", "MIROC6", "mri-esm2-0"], ["ssp245"], [], (told := Feedback())
    found = chosen_futures(SOURCES["worldclim"], ONLINE["WorldClim"], *asked)
    assert found == [("MIROC6", "ssp245", "2041-2060"), ("MRI-ESM2-0", "ssp245", "2041-2060")]
    assert "GFDL-ESM4 ssp245" in told.warnings[0]
    assert (len(services.requests) == 1) == (listing is None)


def group(taxon):
    return get_target_group(taxon, area(-48, -24, -44, -20), ONLINE, Feedback()).table


@pytest.mark.parametrize("empty", [(200, {}, b""), (204, {}, b"")])
def test_tiles_that_are_wrongly_empty_are_filled_from_the_search(services, taxon, tmp_path, monkeypatch, empty):
    services.group = services.group[:1500]
    true = group(taxon).sort_values(["longitude", "latitude"]).to_numpy()
    monkeypatch.setenv("SDM_CACHE", str(tmp_path / "empty"))
    services.fault = lambda path: empty if ".mvt" in path else None
    found = group(taxon).to_numpy()
    assert {*map(tuple, found)} <= {*map(tuple, true)}
    assert len(found) > 0.98 * len(true) > 100  # all but the tiles' outermost pixels


def test_a_full_tile_that_comes_empty_is_refused_and_not_kept(services, taxon):
    services.group = np.random.default_rng(0).uniform((-46, -22), (-45.5, -21.5), (400, 2))
    services.fault = lambda path: (200, {}, b"") if ".mvt" in path else None
    with pytest.raises(SdmError, match="map is empty where it has 400 records"):
        group(taxon)
    services.fault = lambda path: None
    assert group(taxon)["records"].sum() == 400


def everything(taxon):
    records = get_records(taxon, None, ONLINE, Feedback()).table[[X, Y]].to_numpy()
    futures = chosen_futures(SOURCES["worldclim"], ONLINE["WorldClim"], [], ["ssp245"], [], Feedback())
    return records, group(taxon).to_numpy(), bio1(), futures


@pytest.mark.parametrize("ranges", [True, False])
def test_damaged_files_in_the_cache_are_fetched_again(services, taxon, tmp_path, ranges):
    services.ranges = ranges
    expected = everything(taxon)
    for damage in (lambda data: b"", lambda data: data[: len(data) // 2]):
        for file in (tmp_path / "cache").glob("*/*"):
            file.write_bytes(damage(file.read_bytes()))
        np.testing.assert_equal(everything(taxon), expected)
    services.requests.clear()
    everything(taxon)
    assert not services.requests


@pytest.mark.parametrize("ranges", [True, False])
def test_a_full_disk_is_named_as_the_cause(services, taxon, monkeypatch, ranges):
    def full(path, mode="r", *more, opened=Path.open, **named):
        if "w" in mode and path.suffix == ".part":
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *more, **named)

    services.ranges = ranges
    monkeypatch.setattr(Path, "open", full)
    for download in (bio1, lambda: group(taxon), lambda: everything(taxon)):
        with pytest.raises(Unwritable, match=r"folder that keeps downloads.*No space left"):
            download()
