"""Which species a row is, and whether it was found there: read one way, or asked about."""

import numpy as np
import pandas as pd
import pytest

from qgis_sdm.batch.species.species import absence_rows, species_rows
from qgis_sdm.combine.survey_table import SurveyTable
from qgis_sdm.conserve.assessment import AssessmentInputs, assess
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource
from qgis_sdm.prepare.outliers import require_one_species
from qgis_sdm.prepare.records import thin_by_distance
from qgis_sdm.tables.flags import not_native
from qgis_sdm.tables.reader import read_points
from qgis_sdm.tables.species import binomial
from support import shared

ROWS = np.arange(40)
FOUND, OTHER, THIRD = 1 * (ROWS < 9), 1 * (ROWS % 2 == 0), 1 * (ROWS % 5 == 0)
COUNTS = FOUND * (1 + ROWS % 4)


def source(*blocks, **options):
    """Each block of columns is the same 40 sites."""
    sites = {"lon": 20 + ROWS / 10, "lat": 48.25 + ROWS % 7 / 10}
    return PointSource("table.csv", table=pd.concat(pd.DataFrame(sites | block) for block in blocks), **options)


def read(*blocks, **options):
    return read_points(source(*blocks, **options), Feedback())


def surveyed(name, *blocks, **options):
    found = SurveyTable(source(*blocks, **options), True, Feedback()).of_one_species(name).found
    return len(found), found.sum()


def either(first, second):
    return np.where(FOUND, first, second)


@pytest.mark.parametrize(
    ("name", "species", "taxon"),
    [
        ("Abies alba Mill.", "Abies alba", None),
        ("abies_alba", "Abies alba", None),
        ("ABIES ALBA", "Abies alba", None),
        ("Acer campestre L.", "Acer campestre", None),
        ("Pan troglodytes (Blumenbach, 1775)", "Pan troglodytes", None),
        ("Aedes (Stegomyia) aegypti", "Aedes aegypti", None),
        ("Bombus alpinus de Geer", "Bombus alpinus", None),
        ("Mentha × piperita L.", "Mentha piperita", None),
        ("Pinus nigra Arnold subsp. laricio (Poir.) Maire", "Pinus nigra", "Pinus nigra laricio"),
        ("Lynx lynx carpathicus", "Lynx lynx", "Lynx lynx carpathicus"),
        ("Passer domesticus domesticus", "Passer domesticus", "Passer domesticus domesticus"),
        ("Felis silvestris f. catus", "Felis silvestris catus", None),
        *(
            (name, name, None)
            for name in (
                *("Great spotted woodpecker", "California sea lion", "Carex sp. 2", "Carex flava x viridula"),
                *("Anopheles gambiae M", "Virtual species 2", "nz07"),
            )
        ),
    ],
)
def test_names(name, species, taxon):
    assert (binomial(name), binomial(name, ranks=True)) == (species, taxon or species)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"Genus": either("Motacilla", "Tyto"), "Species": "alba"}, ["Motacilla alba", "Tyto alba"]),
        ({"genus": either("Pinus", "Populus"), "specificEpithet": "nigra"}, ["Pinus nigra", "Populus nigra"]),
        ({"species": "major", "full": either("Parus major", "Plantago major")}, ["Parus major", "Plantago major"]),
        (
            {"genus": either("Abies", "Salix"), "species": [*["alba"] * 38, "ALBA", "Alba."]},
            ["Abies alba", "Salix alba"],
        ),
        ({"genus": "Bufo", "species": either("BUBU", "BUSP")}, ["BUBU", "BUSP"]),
        ({"genus": "Bufo", "species": either("Bufo_bufo", "Bufo_spinosus")}, ["Bufo_bufo", "Bufo_spinosus"]),
        ({"Gattung": either("Abies", "Salix"), "Art": "alba"}, ["Abies alba", "Salix alba"]),
        (
            {"species": "Canis lupus", "infraspecificEpithet": ["familiaris", "signatus", None, None] * 10},
            ["Canis lupus", "Canis lupus familiaris"],
        ),
        ({"Sippe": either("Fagus sylvatica", "Quercus robur")}, ["Fagus sylvatica", "Quercus robur"]),
        ({"land": "Oak forest", "z": either("Bubo_bubo", "Strix_aluco")}, ["Bubo_bubo", "Strix_aluco"]),
        ({"common name": either("Red fox", "Wolf")}, ["Red fox", "Wolf"]),
        (
            {"species": ["Bufo bufo (Linnaeus, 1758)", "bufo bufo", "Hyla arborea"] * 13 + [""]},
            ["Bufo bufo", "Hyla arborea"],
        ),
        (
            {"taxon": ["Pinus nigra Arnold", "Pinus nigra subsp. laricio", "Pinus mugo", "Pinus mugo Turra"] * 10},
            ["Pinus mugo", "Pinus nigra"],
        ),
        ({"species": either("Sus scrofa", "Sus scrofa domesticus")}, ["Sus scrofa", "Sus scrofa domesticus"]),
    ],
)
def test_every_tool_counts_the_same_species(columns, names):
    points = read(columns)
    assert list(species_rows(points, None, Feedback())) == names
    with pytest.raises(SdmError, match="2 species"):
        require_one_species(points, "")
    field = points.species.column if points.species.guessed else None
    thinned = thin_by_distance(source(columns), 5000, field, 0, Feedback())
    assert len(thinned.species.names(thinned.reason == "")) == 2


def test_a_column_that_may_hold_the_genera_is_asked_about():
    points = read({"Gen.": either("Abies", "Salix"), "species": "alba"})
    with pytest.raises(SdmError, match=r"“Gen\.” may hold their genera"):
        species_rows(points, None, Feedback())
    with pytest.raises(SdmError, match="Abies alba, Salix alba"):
        require_one_species(points, "")
    assert list(species_rows(points, "species", Feedback())) == ["alba"]


def test_the_red_list_measures_one_species():
    records = source({"species": either("Abies alba", "Abies pectinata")})
    with pytest.raises(SdmError, match=r"2 species.*POOL_SPECIES"):
        assess(AssessmentInputs(records, pool_species=False), Feedback())
    assert len(assess(AssessmentInputs(records, pool_species=True), Feedback()).places) == 40


def test_other_text_names_no_species():
    land = ["Oak forest", "Wet meadow", "Urban area", "Camera trap"] * 10
    assert read({"habitat": land, "observer": either("Maria Silva", "Julius Nepos")}).species.column is None


def test_thinning_asks_whether_latin_names_are_the_species():
    with pytest.raises(SdmError, match=r"“host”.*SPECIES_FIELD.*POOL_SPECIES"):
        thin_by_distance(source({"host": either("Salix alba", "Salix caprea")}), 5, None, 0, Feedback())


def test_a_chosen_column_keeps_subspecies_apart_and_absences_find_theirs():
    points = read({"taxon": either("Pinus nigra Arnold", "Pinus nigra subsp. laricio")})
    assert [len(rows) for rows in species_rows(points, "taxon", Feedback()).values()] == [9, 31]
    absences = read({"species": either("Pinus_nigra", "Pinus mugo")})
    assert absence_rows(absences, None, ["Pinus nigra Arnold"], Feedback())("Pinus nigra Arnold").tolist() == [
        *range(9)
    ]


@pytest.mark.parametrize(
    ("name", "other"), [("Felis silvestris", "Felis silvestris catus"), ("Canis lupus", "Canis lupus dingo")]
)
def test_a_form_that_a_survey_lists_apart_is_no_detection(name, other):
    assert surveyed(name, {"species": name, "count": COUNTS}, {"species": other, "count": OTHER}) == (40, 9)
    assert surveyed(other, {"species": name, "count": COUNTS}, {"species": other, "count": OTHER}) == (40, 20)


def test_results_under_a_free_name_are_not_taken_for_lists():
    blocks = {"species": "Lynx lynx", "spoor": FOUND}, {"species": "Ursus arctos", "spoor": OTHER}
    with pytest.raises(SdmError, match="“spoor”"):
        surveyed("Lynx lynx", *blocks)
    assert [surveyed("Lynx lynx", *blocks, presence_field=field) for field in ("spoor", "none")] == [(40, 9), (40, 40)]


def test_a_subspecies_is_its_species_where_that_has_no_row():
    own = {"species": np.where(OTHER, "Lynx lynx", "Lynx lynx carpathicus"), "presence": FOUND}
    assert surveyed("Lynx lynx", own, {"species": "Ursus arctos", "presence": OTHER}) == (40, 9)


@pytest.mark.parametrize(
    "columns",
    [
        {"detected": FOUND, "is_cultivated": OTHER},
        {"count": COUNTS, "Cultivated": np.where(OTHER, "yes", "no")},
        {"Y.1": FOUND * OTHER, "Y.2": FOUND * (1 - OTHER), "wind.1": OTHER},
        {"y.1": FOUND * THIRD, "y.2": np.where(OTHER, np.nan, 0), "y.3": FOUND, "y.4": np.nan},
        {"PA": FOUND},
        {"presence": FOUND * 5, "origin": 1},
        {"Avis_ficta": COUNTS, "Avis_alba": OTHER, "count": COUNTS + OTHER},
    ],
    ids="-".join,
)
def test_surveys_with_one_reading(columns):
    assert surveyed("Avis ficta", columns) == (40, 9)


@pytest.mark.parametrize(
    ("columns", "field"),
    [
        ({"detected": FOUND, "used": OTHER}, "detected"),
        ({"occurrenceStatus": either("present", "absent"), "Response": OTHER}, "occurrenceStatus"),
        ({"SKYL": COUNTS, "WREN": OTHER, "abundance": COUNTS + OTHER}, "SKYL"),
        ({"bird": COUNTS, "total_count": COUNTS + THIRD}, "bird"),
        ({"visit1": FOUND * OTHER, "visit2": FOUND * (1 - OTHER)}, "visit1,visit2"),
        ({"May": COUNTS * THIRD, "June": COUNTS * (1 - THIRD)}, "May, June"),
        ({"AVMI": COUNTS}, "AVMI"),
        ({"Parus_major": COUNTS * 0.25}, "Parus_major"),
        ({"Stück": COUNTS}, "Stück"),
    ],
)
def test_records_and_surveys_ask_the_same_and_take_the_same_answer(columns, field):
    named = ".*".join(f"“{name}”" for name in columns) + ".*PRESENCE_FIELD"
    for reader in (read, lambda columns: surveyed("Avis ficta", columns)):
        with pytest.raises(SdmError, match=named):
            reader(columns)
    assert surveyed("Avis ficta", columns, presence_field=field) == (40, 9)
    assert (read(columns, presence_field=field).reason == "").sum() == 9


@pytest.mark.parametrize(
    "columns",
    [
        {"PA": OTHER, "species": "Avis ficta"},
        {"occupied": OTHER, "species": "Avis ficta"},
        {"fish": either("present", "absent")},
        {"Exemplare": COUNTS, "species": "Avis ficta"},
        {"cultivated": FOUND, "species": "Planta ficta"},
        {"presence": [1, 1, 4, 5] * 10},
    ],
    ids="-".join,
)
def test_a_free_name_drops_no_row_unasked(columns):
    with pytest.raises(SdmError, match=f"“{next(iter(columns))}”"):
        read(columns)
    assert set(read(columns, presence_field="none", keep_doubtful=True).reason) == {""}


def thirds(found, missed, other):
    return np.select([ROWS < 9, ROWS < 30], [found, missed], other)


@pytest.mark.parametrize(
    ("columns", "field"),
    [
        ({"gefunden": FOUND}, "gefunden"),
        ({"trovato": FOUND, "captive": "no"}, "trovato"),
        ({"Result": either("Found", "Nothing")}, "Result=found"),
        ({"Presence": thirds("yes", "no", "unsure")}, "Presence=yes"),
        ({"Presence": thirds(1, 0, np.nan)}, "Presence=1"),
        ({"Presence": either("X", None)}, "Presence=X"),
    ],
)
def test_a_row_that_may_be_no_record_is_asked_about(columns, field):
    with pytest.raises(SdmError, match=f"“{next(iter(columns))}”.*PRESENCE_FIELD"):
        read(columns | {"species": "Avis ficta"})
    assert (read(columns | {"species": "Avis ficta"}, presence_field=field).reason == "").tolist() == [*FOUND]


@pytest.mark.parametrize(
    ("columns", "records"),
    [
        ({"Presence": either("+", "-")}, 9),
        ({"Count": thirds("1-5", "0", ">0")}, 19),
        ({"Abundance": thirds("A", "none", "R")}, 19),
        ({"occurrenceStatus": thirds("present", "absent", "")}, 19),
        ({"coordinateUncertaintyInMeters": COUNTS}, 40),
        ({"quality_grade": "research", "captive_cultivated": False, "num_identification_disagreements": OTHER}, 40),
    ],
)
def test_records_with_one_reading(columns, records):
    assert (read(columns | {"species": "Avis ficta"}).reason == "").sum() == records


def test_counts_beside_predictors_are_asked_about_but_predictors_are_not():
    columns = {"frost": COUNTS, "lime": OTHER, "AVMI": COUNTS}
    with pytest.raises(SdmError, match="column “AVMI”"):
        read_points(source(columns, used_fields=("frost", "lime")), Feedback(), located=False)


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"is_cultivated_observation": either("1", "NA"), "is_cultivated_in_region": 1}, "captive or cultivated"),
        ({"is_location_cultivated": either(1, np.nan), "is_introduced": OTHER}, "captive or cultivated"),
        ({"is_geovalid": 1 - FOUND, "is_new_world": OTHER}, "location flagged by its source"),
        ({"presence": either(5, 1), "origin": 1}, "extinct"),
        ({"presence": either("Possibly Extinct", "Extant")}, "possibly extinct"),
        ({"establishmentMeans": either("cultivated field margin", "")}, ""),
    ],
)
def test_what_a_standard_defines_needs_no_question(columns, reason):
    feedback = Feedback()
    points = read_points(source(columns | {"scrubbed_species_binomial": "Planta ficta"}), feedback)
    assert (points.reason.tolist(), feedback.warnings) == ([reason] * 9 + [""] * 31, [])


@pytest.mark.parametrize(
    "columns",
    [
        {"dataGeneralizations": "Elevation generalized to 5000 m"},
        {"dataGeneralizations": "Coordinates were not generalised to 10km"},
        {"informationWithheld": "Collector's name obscured"},
        {"obscured": FOUND},
    ],
    ids="-".join,
)
def test_a_remark_moves_no_record(columns):
    assert read_points(source(columns), feedback := Feedback()).obscured_m is None
    assert f"“{next(iter(columns))}”" in feedback.warnings[-1]


@pytest.mark.parametrize(
    "columns",
    [
        {"establishmentMeans": either("introduced", "nativeReintroduced")},
        {"establishmentMeans": either("http://rs.tdwg.org/dwcem/values/e003", "introducedAssistedColonisation")},
        {"degreeOfEstablishment": either("widespreadInvasive", "native")},
        {"EXOTIC CODE": either("N", "")},
        {"is_introduced": FOUND},
        {"presence": 1, "origin": either(3, 2)},
    ],
    ids="-".join,
)
def test_introduced_records_are_read_and_marked(columns):
    points = read(columns | {"species": "Avis ficta"})
    assert set(points.reason) == {""}
    assert not_native(points.table).tolist() == ["introduced"] * 9 + [""] * 31


@pytest.mark.parametrize(
    ("path", "species"),
    [
        *(("americas/acaule.csv", 1), ("americas/bradypus.csv", 1), ("myrcia/occ_data_noclean.csv", 1)),
        *(("horses/records.csv", 0), ("lacerta/records.csv", 0), ("nceas/AWTtrain_po.csv", 40)),
    ],
)
def test_real_records_load_with_no_question(path, species):
    points = read_points(PointSource(path, str(shared(f"data/{path}")), keep_doubtful=True), Feedback())
    assert set(points.reason) <= {"", "no coordinates", "coordinates 0, 0"}
    assert len(points.species.groups()) == species
