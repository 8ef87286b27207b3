"""The reader for points, on the columns and codes of portals and other programs."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource
from qgis_sdm.prepare.limits import Limits, apply_limits
from qgis_sdm.tables.reader import read_points

FIRST_TWO = [True, True, False, False, False, False]
NAMED = {"species": "Lynx lynx"}


def rows_with(columns):
    """Six rows. Of a pair of values, the first two rows have the first."""
    cells = {name: [v[0]] * 2 + [v[1]] * 4 if isinstance(v, tuple) else v for name, v in columns.items()}
    return pd.DataFrame({"lon": np.arange(6) + 10.5, "lat": 50.25, **cells})


@pytest.fixture(params=["file", "layer"])
def read(request, tmp_path):
    def read(columns, name="records", role="presence", feedback=None, **options):
        table = rows_with(columns)
        if request.param == "file":
            table.to_csv(tmp_path / "a.csv", index=False)
            source = PointSource(f"{name}.csv", str(tmp_path / "a.csv"), **options)
        else:
            source = PointSource(name, None, table.iloc[:, 2:], table.lon, table.lat, "EPSG:4326", **options)
        return read_points(source, feedback or Feedback(), role=role)

    return read


def used(points):
    return (points.reason == "").tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Response": (1, 0)},
        {"class": ("presence", "pseudoabs")},
        {"anything": ("Present", "Background"), **NAMED},
        {"Vorkommen": ("anwesend", "abwesend")},
        {"absence": (False, True), **NAMED},
        {"is_background": (0, 1)},
        {"pres_abs": (1, -1)},
        {"presencia": ("sí", "no")},
        {"aanwezig": ("ja", "nee"), **NAMED},
        {"detection": ("positive", "negative"), **NAMED},
        {"No. of individuals": (3, 0), **NAMED},
        {"Anzahl": (3, 0), **NAMED},
        {"LynxLynx": (1, 0)},
        {"used": (1, 0), **NAMED},
        {"case_": (True, False), **NAMED},
        {"y_obs": (1, 0), **NAMED},
        {"y": (1, 0), **NAMED},
        {"record type": ("present", "absent"), **NAMED},
        {"occurrenceStatus": ("detected", "notDetected"), "juvenile": (0, 1)},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_absences_under_any_name(read, columns):
    assert used(read(columns, "Lynx_lynx")) == FIRST_TWO
    assert used(read(columns, "Lynx_lynx", role="absence")) == [not each for each in FIRST_TWO]
    assert all(used(read(columns, "Lynx_lynx", presence_field="None")))


@pytest.mark.parametrize(
    ("columns", "field"),
    [
        ({"Ursus": (1, 0)}, "ursus"),
        ({"Testudo_graeca": (1, 0)}, "testudo_graeca"),
        ({"class": ("presence", "random"), **NAMED}, "class=presence"),
        ({"z": (True, False)}, "z"),
        ({"z": (1, 0), "name": list("abcdef")}, "z"),
        ({"predator": ("present", "absent"), **NAMED}, "predator"),
        ({"prey_presence": ("present", "absent"), **NAMED}, "prey_presence"),
        ({"label": (1, 0), **NAMED}, "label"),
        ({"z": (1, 0), **NAMED}, "z"),
        ({"z": (5, 0), **NAMED}, "z"),
        ({"cover": (5, 0), **NAMED}, "cover"),
        ({"result": ("positive", "negative"), **NAMED}, "result"),
        ({"Lynx.lynx": ("yes", "no"), **NAMED}, "Lynx.lynx"),
        ({"presence": ("trovato", "mancante")}, "presence=Trovato"),
        ({"presence": (2, 1)}, "presence = 2"),
    ],
)
def test_a_column_that_may_mark_absences_is_asked_about(read, columns, field):
    with pytest.raises(SdmError, match=f"“{next(iter(columns))}”.*PRESENCE_FIELD"):
        read(columns)
    assert used(read(columns, presence_field=field)) == FIRST_TWO


@pytest.mark.parametrize(
    ("field", "message"), [("nope", "no column “nope”"), ("how", "not clear which rows"), ("how=trap", "never “trap”")]
)
def test_a_wrong_presence_field_is_refused(read, field, message):
    with pytest.raises(SdmError, match=message):
        read({"how": ("camera", "track")}, presence_field=field)


def test_a_stray_cell_hides_no_absences():
    table = pd.DataFrame(
        {"x": np.arange(1.0, 41), "y": 5.0, "kind": ["presense", *["presence"] * 9, *["absence"] * 30]}
    )
    assert used(read_points(PointSource("a", table=table), Feedback())) == [True] * 10 + [False] * 30
    with pytest.raises(SdmError, match="PRESENCE_FIELD"):
        read_points(PointSource("a", table=table.assign(kind=["l", *"1" * 9, *"0" * 30])), Feedback())


def test_other_tables_need_not_have_the_presence_field(read):
    assert all(used(read({}, role="absence", presence_field="result")))


@pytest.mark.parametrize(
    "columns",
    [
        {"juvenile": (1, 0), **NAMED},
        {"age": (1, 0), **NAMED},
        {"collared": (True, False), **NAMED},
        {"marcado": (1, 0), "Nombre científico": "Lynx lynx"},
        *({"marked": (1, 0), name: "Luchs"} for name in ("Art", "name", "common_name")),
        {"chytrid": ("positive", "negative"), **NAMED},
        {"juvenile": (1, 0), "sex": ("F", "M"), "outlier": (1, 0)},
        {"chicks_present": (1, 0), **NAMED},
        {"observation": ("seen", "heard")},
        {"flowers": ("present", "absent"), **NAMED},
        {"visible": (True, False), "approved": (0, 1), "dropped": (1, 0), **NAMED},
        {"establishmentMeans": ("introduced", "native"), "degreeOfEstablishment": ("invasive", "unmanaged")},
        {"issue": ("CONTINENT_COORDINATE_MISMATCH;COORDINATE_ROUNDED", "PRESUMED_NEGATED_LONGITUDE")},
        {"EXOTIC CODE": ("N", "P"), "quality_grade": ("needs_id", "research"), "flags": ("ON_LAND", "")},
        {"presence": (3, 5), "origin": "Bern", "absence": False},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_ordinary_columns_lose_no_row(read, columns):
    assert all(used(read(columns)))


def test_a_column_with_another_job_marks_no_absences(read):
    assert all(used(read({"part": (0, 1)}, used_fields=("Part",))))


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"basisOfRecord": ("HUMAN_OBSERVATION", "FOSSIL_SPECIMEN")}, "basis of record: fossil"),
        ({"basisOfRec": ("PreservedSpecimen", "LivingSpecimen")}, "basis of record: living"),
        ({"dwc:degreeOfEstablishment": ("", "cultivated")}, "captive or cultivated"),
        ({"establishmentMeans": ("NATIVE", "MANAGED")}, "captive or cultivated"),
        ({"captive_cultivated": (False, True)}, "captive or cultivated"),
        ({"captive_cu": (0, 1)}, "captive or cultivated"),
        ({"quality_grade": ("research", "casual")}, "casual grade"),
        ({"issue": ("", "COORDINATE_ROUNDED;COUNTRY_COORDINATE_MISMATCH")}, "location flagged by its source"),
        ({"spatiallyValid": ("true", "false")}, "location flagged by its source"),
        ({"Identification verification status": ("Accepted", "Not accepted - incorrect")}, "rejected by its source"),
        ({"APPROVED": (1, 0), "REVIEWED": (0, 1)}, "rejected by its source"),
        ({"EXOTIC CODE": ("N", "X")}, "escaped from captivity"),
        ({"dropped": (False, True), "aphiaID": 7}, "rejected by its source"),
        (
            {"visible": (True, False), "algorithm-marked-outlier": True, "tag-local-identifier": 7},
            "marked as an outlier",
        ),
        ({"manually-marked-outlier": ("", "true")}, "marked as an outlier"),
        ({"presence": (1, 5), "origin": 1, "seasonal": 1}, "extinct"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_rows_that_their_source_flags(read, columns, reason):
    feedback = Feedback()
    assert read(columns, feedback=feedback).reason.tolist() == ["", "", *[reason] * 4]
    assert "KEEP_DOUBTFUL" in feedback.warnings[0]
    assert used(read(columns, role="background")) == FIRST_TWO
    assert all(used(read(columns, keep_doubtful=True)) + used(read(columns, role="site")))


def test_a_table_of_nothing_but_flagged_rows_is_refused(read):
    with pytest.raises(SdmError, match=r"fossil.*KEEP_DOUBTFUL"):
        read({"basisOfRecord": "FOSSIL_SPECIMEN"})


@pytest.mark.parametrize(
    ("columns", "metres"),
    [
        ({"coordinates_obscured": (False, True), "taxon_geoprivacy": "obscured", "positional_accuracy": 8}, 22_000),
        ({"institutionCode": "iNaturalist", "coordinateUncertaintyInMeters": (12, 27_443)}, 22_000),
        ({"geoprivacy": ("open", "obscured")}, 22_000),
        ({"informationWithheld": ("", "Coordinate uncertainty increased to 27443m to protect a taxon")}, 22_000),
        ({"dataGeneralizations": ("", "Location in NSW generalised to 0.1 degrees.")}, 11_100),
        ({"dataGeneralizations": ("not generalised", "Generalised to 2km")}, 2000),
        ({"sensitive": ("", "generalised"), "coordinateUncertaintyInMeters": (5, 7071)}, 7071),
    ],
)
def test_obscured_rows_are_that_uncertain(read, columns, metres):
    points = read(columns)
    assert points.obscured_m.tolist() == pytest.approx([0, 0, *[metres] * 4])
    assert (apply_limits(points, Limits(1000), Feedback()) == "").tolist() == FIRST_TWO
    assert set(apply_limits(points, Limits(30_000), Feedback())) == {""}


@pytest.mark.parametrize(
    "columns",
    [
        {"Start date": ("2015-05-01", "1960-05-01"), "Start date day": 1, "End date": ""},
        {"date_year": (2015, 1960), "modified": "2024-01-01"},
        {"timestamp": ("2015-05-01 19:30:00.000", "1960-05-01 20:00:00.000")},
        {"dateIdentified": "2020-01-01", "Survey Yr": (2015, 1960), "day_of_year": 200},
        {"Fecha de colecta": ("01/05/2015", "01/05/1960")},
        {"last_edited": "2024-01-01", "plot": 1999, "when": ("3 May 2015", "3 May 1960")},
        {"date": (32874, 32873)},  # in a spreadsheet, 1 January 1990 and the day before
        {"Fecha": (42125.1875, 22037.2001)},
        {"year": "", "Jahr": (2015, 1960)},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_the_year_under_any_name(read, columns):
    assert apply_limits(read(columns), Limits(min_year=1990), Feedback()).tolist() == ["", "", *["before 1990"] * 4]


def test_a_span_of_dates_ends_in_its_own_column(read):
    points = read({"Start date year": 1995, "End date year": ("", 2010)})
    assert (apply_limits(points, Limits(max_year=2000), Feedback()) == "").tolist() == FIRST_TWO


def test_the_date_of_an_edit_is_no_year(read):
    with pytest.raises(SdmError, match="no column such as “year”"):
        apply_limits(read({"modified": "2024-01-01"}), Limits(min_year=1990), Feedback())


def projected(lonlat, codes):
    return np.array(
        [Transformer.from_crs(4326, c, always_xy=True).transform(*p) for p, c in zip(lonlat, codes, strict=True)]
    )


ALPS, ANDES, SPAIN = [(11.5, 47), (12.5, 46)], [(-72.5, -13), (-71.5, -14)], [(-6.5, 37), (-5.5, 38)]


@pytest.mark.parametrize(
    ("lonlat", "codes", "columns", "crs"),
    [
        (ALPS, (32632, 32633), {"utm_zone": ["32T", "33T"]}, None),
        (ALPS, (32632, 32633), {"Zone": ["32 N", "33 N"]}, None),
        (ALPS, (23032, 23033), {"zone": [32, 33]}, "EPSG:23033"),
        (ALPS, (3035, 4326), {"EPSG": [3035, 4326]}, None),
        (ALPS, (4230, 32633), {"crs": ["ED50", "WGS 84 / UTM zone 33N"]}, None),
        (ANDES, (32718, 32719), {"zone": ["18S", "19S"]}, None),
        (ANDES, (32718, 32719), {"UTM Zone No.": [18, 19]}, "EPSG:32718"),
        (ANDES, (32718, 32719), {"Zona UTM (WGS84)": ["18L", "19L"]}, None),
        (ANDES, (32718, 32719), {"zone": [18, 19], "band": ["L", "L"]}, None),
        (SPAIN, (32629, 32630), {"huso": ["29S", "30S"], "hemisphere": ["N", "N"]}, None),
        ([(-6.5, 37), (-5.5, 41)], (32629, 32630), {"UTM zone": ["29S", "30T"]}, None),
    ],
)
def test_each_row_is_converted_from_its_own_crs(lonlat, codes, columns, crs):
    x, y = projected(lonlat, codes).T
    table = pd.DataFrame({"x": x, "y": y, **columns})
    layer = PointSource("a", None, table, x, y, crs or f"EPSG:{codes[0]}")
    for source in (PointSource("a", table=table, crs=crs), layer):
        points = read_points(source, Feedback())
        assert points.crs == "EPSG:4326"
        assert np.c_[points.x, points.y] == pytest.approx(np.array(lonlat), abs=1e-4)


@pytest.mark.parametrize("zones", [[29, 30], ["29S", "30S"]])
def test_zones_of_an_unknown_hemisphere_are_refused(zones):
    table = pd.DataFrame(projected(SPAIN, (32629, 32630)), columns=["x", "y"]).assign(utm_zone=zones)
    with pytest.raises(SdmError, match=r"north or south.*POINTS_CRS"):
        read_points(PointSource("a", table=table), Feedback())


def test_a_crs_that_we_do_not_know_is_refused():
    table = pd.DataFrame({"x": 600_000, "y": [2_400_000, 6_800_000], "crs": ["Lambert II", "EPSG:2154"]})
    with pytest.raises(SdmError, match=r"“lambert ii”.*EPSG code"):
        read_points(PointSource("a", table=table), Feedback())


def test_zones_that_are_not_the_crs():
    metric = pd.DataFrame({"easting": [300_000, 400_000, 500_000], "northing": 600_000})
    for table in (metric.assign(zone=[1, 2, 3]), rows_with({"utm_zone": ("32T", "33T"), "epsg": (32632, 32633)})):
        assert read_points(PointSource("a", table=table), Feedback()).x.tolist() == table.iloc[:, 0].tolist()
    lost = read_points(PointSource("a", table=metric.assign(zone=["32N", "33N", None])), Feedback())
    assert lost.reason.tolist() == ["", "", "no UTM zone or CRS"]


EVENTS = "id\teventID\tparentEventID\teventDate\tdecimalLatitude\tdecimalLongitude\n" + "".join(
    f"{n}\t{n}\t{rest}\n" for n, rest in (("c", "a\t\t\t"), ("a", "\t2001\t50\t10"), ("b", "\t2002\t51\t11"))
)
FOUND = "id\tscientificName\toccurrenceStatus\nb\tA b\tpresent\na\tA b\tabsent\nc\tA b\tpresent\nz\tA b\tpresent\n"
META = """<archive><core rowType="http://rs.tdwg.org/dwc/terms/Event">
<files><location>visits.txt</location></files></core><extension rowType="http://rs.tdwg.org/dwc/terms/Occurrence">
<files><location>found.txt</location></files></extension></archive>"""


@pytest.mark.parametrize(
    "files",
    [
        {"event.txt": EVENTS, "occurrence.txt": FOUND},
        {"visits.txt": EVENTS, "found.txt": FOUND, "facts.txt": "id\tvalue\na\t1\n", "meta.xml": META},
    ],
)
def test_occurrences_take_their_places_from_events(tmp_path, files):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path)
    for name in {"a.zip", "occurrence.txt"} & {"a.zip", *files}:
        points = read_points(PointSource(name, str(tmp_path / name)), Feedback())
        assert points.reason.tolist() == ["", "recorded as absent", "", "no coordinates"]
        assert (points.x[:3].tolist(), points.y[:3].tolist()) == ([11, 10, 10], [51, 50, 50])
        assert points.table.eventDate[:3].tolist() == [2002, 2001, 2001]
