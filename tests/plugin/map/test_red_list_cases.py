"""What could make a Red List figure wrong without a word: stray records, numbers as typed, and a standard's flags."""

import json
import re

import numpy as np
import pytest
from pyproj import Geod
from qgis.core import QgsProcessingException
from scipy.spatial import ConvexHull

from support import shared, write_raster

CLOUD = np.random.default_rng(0).uniform((30, -12), (30.5, -11.5), (60, 2))
PLACE = (29.9, 0.01, 0, -11.4, 0, -0.01)
SLOPE = np.tile(np.arange(70.0), (70, 1))


def table(path, lonlat, **columns):
    rows = zip(*np.transpose(lonlat), *columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [("lon", "lat", *columns), *rows]), encoding="utf-8")
    return path


def hull_km2(lonlat):
    return abs(Geod(ellps="WGS84").polygon_area_perimeter(*lonlat[ConvexHull(lonlat).vertices].T)[0]) / 1e6


def without(text):
    return float(re.search(r"is ([\d,]+) km² without", text)[1].replace(",", ""))


def test_several_strays_count_and_the_extent_is_given_both_ways(qgis_process, tmp_path):
    page = tmp_path / "report.html"
    done = qgis_process("sdm:assess", OCCURRENCES=shared("cases/several-strays/records.csv"), OUTPUT_REPORT=page)
    assert done.results["EOO_KM2"] > 50_000
    for text in (str(json.loads(done.stdout)["log"]), page.read_text("utf-8")):
        assert "remotest 3 records, and is 2,162 km² without them. A lost or added minus sign" in text
    assert "B1, without the remotest records" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("strays", "mirrored"),
    [
        ([[33.1, -9.2], [33.12, -9.21]], False),
        (CLOUD[:7] * (-1, 1), True),
        ([[-149.7, 11.8], [120.3, 40.2], [-60.2, -50.3]], False),
    ],
    ids=["disjunct-pair", "seven-longitudes", "round-the-world"],
)
def test_other_strays(run, tmp_path, strays, mirrored):
    results = run("assess", OCCURRENCES=table(tmp_path / "r.csv", np.vstack([strays, CLOUD])))
    assert without(results.warnings) == pytest.approx(hull_km2(CLOUD), rel=0.002)
    assert f"remotest {len(strays)} records" in results.warnings
    assert "Check line 2, line 3" in results.warnings
    assert ("minus sign" in results.warnings) == mirrored
    assert results["EOO_KM2"] is None or results["EOO_KM2"] > 2 * hull_km2(CLOUD)


def test_a_record_that_only_crosses_a_threshold_is_named(run, tmp_path):
    wider = (CLOUD - CLOUD.mean(axis=0)) * 1.3 + (30, -12)
    both = np.vstack([wider, [30.9, -12]])
    assert hull_km2(both) / 2 < hull_km2(wider) < 5000 < hull_km2(both)
    results = run("assess", OCCURRENCES=table(tmp_path / "r.csv", both))
    assert (results["EOO_KM2"], without(results.warnings)) == pytest.approx((hull_km2(both), hull_km2(wider)), 0.002)


def test_introduced_records_are_no_part_of_the_extent(qgis_process):
    done = qgis_process("sdm:assess", OCCURRENCES=shared("cases/redlist-introduced/records.csv"))
    assert round(done.results["EOO_KM2"]) == 988


@pytest.mark.parametrize(
    ("column", "native", "other"),
    [("establishmentMeans", "nativeReintroduced", "vagrant"), ("is_introduced", 0, 1)],
)
def test_other_marks_of_records_outside_the_native_range(run, tmp_path, column, native, other):
    given = table(tmp_path / "r.csv", np.vstack([CLOUD, CLOUD[:30] + 3]), **{column: [native] * 60 + [other] * 30})
    results = run("assess", OCCURRENCES=given)
    assert results["EOO_KM2"] == pytest.approx(hull_km2(CLOUD), rel=0.002)
    assert "30 dropped" in results.log


def test_thousands_in_a_span_are_refused(qgis_process):
    case = shared("cases/thousands-in-span")
    given = {"OCCURRENCES": case / "records.csv", "HABITAT": case / "dem.tif"}
    done = qgis_process("sdm:assess", check=False, **given, HABITAT_CLASSES="600-1,900")
    assert done.returncode
    assert "could mean '600-1900' or '600-1, 900'" in done.stderr + done.stdout
    assert round(qgis_process("sdm:assess", **given, HABITAT_CLASSES="600-1900").results["HABITAT_KM2"]) == 23_533


@pytest.mark.parametrize(
    ("values", "typed", "meant"),
    [
        (40 * SLOPE, "0-1,500", "0-1500"),
        (40 * SLOPE, "1.200 to 2.400", "1200 to 2400"),
        (40 * SLOPE, "3,000-3,500", "3000-3500"),
        (SLOPE / 70, "0,25-0,8", "0.25-0.8"),
    ],
)
def test_other_numbers_with_two_readings(run, tmp_path, values, typed, meant):
    habitat = write_raster(tmp_path / "habitat.tif", values, transform=PLACE)
    with pytest.raises(QgsProcessingException, match=f"could mean '{meant}' or"):
        run("assess", OCCURRENCES=table(tmp_path / "r.csv", CLOUD), HABITAT=habitat, HABITAT_CLASSES=typed)


@pytest.mark.parametrize(
    ("values", "typed"),
    [(SLOPE // 5 * 10, "30,50-60,100"), (40 * SLOPE, "600-800,900-1200"), (SLOPE / 20, "1.250-2.500")],
)
def test_commas_with_one_reading_need_no_space(run, tmp_path, values, typed):
    given = {
        "OCCURRENCES": table(tmp_path / "r.csv", CLOUD),
        "HABITAT": write_raster(tmp_path / "habitat.tif", values, transform=PLACE),
    }
    tight, spaced = (run("assess", **given, HABITAT_CLASSES=text) for text in (typed, typed.replace(",", ", ")))
    assert tight["HABITAT_KM2"] == spaced["HABITAT_KM2"] > 100


@pytest.mark.parametrize(
    ("field", "park", "other"), [("PA_DEF", "1", "0"), ("pa_def", 1, 0), ("SITE_TYPE", "PA", "OECM")]
)
def test_other_conserved_areas_are_not_protected_areas(run, tmp_path, field, park, other):
    def site(west, east, kind):
        ring = [[west, -13], [east, -13], [east, -11], [west, -11], [west, -13]]
        return {"type": "Feature", "properties": {field: kind}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    sites = tmp_path / "sites.geojson"
    sites.write_text(
        json.dumps({"type": "FeatureCollection", "features": [site(29, 30.1, park), site(30.1, 31, other)]})
    )
    square = table(tmp_path / "r.csv", [[30.01, -12.2], [30.46, -12.2], [30.46, -11.7], [30.01, -11.7]])
    results = run("assess", OCCURRENCES=square, PROTECTED_AREAS=sites)
    assert results["PROTECTED_PERCENT"] == pytest.approx(20, abs=0.1)
    assert "1 listed as other conserved areas (OECMs)" in results.log
