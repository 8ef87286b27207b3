"""Tables whose names mislead, through the tools that read them."""

import pandas as pd
import pytest
from qgis.core import QgsProcessingException

import qgis_sdm
from support import shared

QUICK = {"BACKGROUND_SIZE": 300, "VALIDATION": "none", "FEATURES": "l"}


def records(case):
    return shared(f"cases/{case}/records.csv")


def climate(case):
    return [shared(f"cases/{case}/today/{name}.tif") for name in ("bio1", "bio12")]


def add_surveys(run, case, folder, **more):
    """The numbers of sites and of detections."""
    run("maxent", OCCURRENCES=records(case), PREDICTORS=climate(case), **QUICK, OUTPUT_MODEL=folder / "a.sdm")
    inputs = {"MODEL": folder / "a.sdm", "SURVEYS": shared(f"cases/{case}/survey.csv"), "PREDICTORS": climate(case)}
    run("addsurveys", **inputs, **more, OUTPUT_MODEL=folder / "b.sdm")
    found = qgis_sdm.load(folder / "b.sdm").samples.presence
    return len(found), found.sum()


@pytest.mark.parametrize("case", ["domestic-subspecies", "habitat-called-cultivated", "survey-visits"])
def test_surveys_with_one_reading(run, case, tmp_path):
    assert add_surveys(run, case, tmp_path) == (80, 9)


@pytest.mark.parametrize(
    ("case", "named", "field"),
    [("second-flag-column", "“presence”, “PA”", "presence"), ("survey-total-column", "“AVFI”, “AVAL”", "AVFI")],
)
def test_surveys_with_two_readings(run, case, named, field, tmp_path):
    with pytest.raises(QgsProcessingException, match=f"{named}.*PRESENCE_FIELD"):
        add_surveys(run, case, tmp_path)
    assert add_surveys(run, case, tmp_path, PRESENCE_FIELD=field) == (80, 9)


@pytest.mark.parametrize(
    ("case", "willow"), [("epithet-column", "Salix alba"), ("species-split-by-author", "Salix alba L.")]
)
def test_two_species_are_two_models(run, case, willow, tmp_path):
    inputs = {"OCCURRENCES": records(case), "PREDICTORS": climate(case), "METHOD": "maxent", "BACKGROUND_SIZE": 300}
    run("manyspecies", **inputs, VALIDATION="none", OUTPUT_FOLDER=tmp_path)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert (summary.species.tolist(), summary.records.tolist()) == (["Abies alba", willow], [30, 30])


def test_a_study_finds_two_species_under_any_heading(run, tmp_path):
    case = "species-column-unknown"
    with pytest.raises(QgsProcessingException, match="2 species"):
        run("study", OCCURRENCES=records(case), PREDICTORS=climate(case), METHOD="maxent", OUTPUT_FOLDER=tmp_path)


def test_biens_cultivated_records_are_left_out(run, tmp_path):
    done = run("importoccurrences", INPUT=records("bien-cultivated"), OUTPUT_DROPPED=tmp_path / "dropped.csv")
    assert done["KEPT"] == 35 and "PRESENCE_FIELD" not in done.log
    assert pd.read_csv(tmp_path / "dropped.csv").reason.tolist() == ["captive or cultivated"] * 5


def test_a_remark_loses_no_record(run):
    assert run("assess", OCCURRENCES=records("remark-as-obscured"))["EOO_KM2"] == pytest.approx(51_403, abs=1)


def test_counts_of_zero_are_no_records(run, tmp_path):
    table = pd.read_csv(records("zero-counts"))
    table.assign(heat=table.lat * 1.5).to_csv(path := tmp_path / "counts.csv", index=False)
    for tool, more in (("assess", {}), ("maxent", {"FIELDS": "heat", "BACKGROUND": path})):
        with pytest.raises(QgsProcessingException, match=r"“Avis\.minor”.*PRESENCE_FIELD"):
            run(tool, OCCURRENCES=path, **more)
    assert "16 used" in run("assess", OCCURRENCES=path, PRESENCE_FIELD="Avis.minor").log


@pytest.mark.parametrize("heading", ["status", "occurrenceStatus"])
def test_samples_keep_a_surveys_absences(run, heading, tmp_path):
    table = pd.read_csv(shared("cases/second-flag-column/survey.csv"))
    words = table.presence.map({1: "present", 0: "absent"})
    table[["lon", "lat"]].assign(**{heading: words}).to_csv(tmp_path / "a.csv", index=False)
    run("samples", INPUT=tmp_path / "a.csv", PREDICTORS=climate("second-flag-column"), OUTPUT=tmp_path / "b.csv")
    assert pd.read_csv(tmp_path / "b.csv").species.value_counts().to_dict() == {"absent": 71, "a": 9}
