"""Folders that version 0.2.0 wrote, whole or killed halfway. tests/folders/make.py made them."""

import shutil

import numpy as np
import pytest
from qgis.core import QgsProcessingException

from support import ROOT, read_raster


def results_in(folder):
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.parts[0].startswith((".", "version"))}


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(ROOT / "tests/folders/0.2.0.zip", tmp_path)
    return tmp_path


@pytest.fixture
def resume(run, home):
    today = {"PREDICTORS": sorted(home.glob("present/*.tif"))}
    species = today | {"OCCURRENCES": home / "records.csv", "BACKGROUND_SIZE": 100, "SETTINGS": "FEATURES=lq"}
    scenarios = today | {"MODEL": home / "species/Alpha_una.sdm", "SCENARIO_FOLDER": home / "future"}

    def resume(name, **changes):
        tool, inputs = ("manyspecies", species) if name.startswith("species") else ("scenarios", scenarios)
        return run(tool, **inputs | changes, OUTPUT_FOLDER=home / name)

    return resume


@pytest.mark.parametrize("name", ["species", "species_killed", "scenarios", "scenarios_killed"])
def test_old_results_are_kept_apart_and_the_folder_is_finished(home, resume, name):
    out, old = home / name, results_in(home / name)
    assert len(old) >= 3 and "subfolder 'version_0.2.0'" in resume(name).warnings
    assert results_in(out / "version_0.2.0") == old
    resume(f"{name}_fresh")
    new, fresh = results_in(out), results_in(home / f"{name}_fresh")
    assert new.keys() == fresh.keys() and all(new[file] == fresh[file] for file in new if file.suffix != ".html")
    again = resume(name)
    assert again["SPECIES_REUSED" if name.startswith("species") else "GROUPS_REUSED"] == 2
    assert "0.2.0" not in again.warnings and results_in(out / "version_0.2.0") == old and results_in(out) == new


def test_the_users_files_stay_and_the_old_models_still_predict(run, home, resume):
    out, mine = home / "species", ("notes.txt", "Alpha_una.qml", "summary.csv")
    for name in mine:
        (out / name).write_text("mine")
    resume("species")
    for name in ("notes.txt", "Alpha_una.qml", "summary.csv.1.kept", "version_0.2.0/Alpha_una.qml"):
        assert (out / name).read_text() == "mine"
    old, today = out / "version_0.2.0", sorted(home.glob("present/*.tif"))
    run("predict", MODEL=old / "Beta_duo.sdm", PREDICTORS=today, OUTPUT=home / "map.tif")
    np.testing.assert_allclose(read_raster(home / "map.tif"), read_raster(old / "Beta_duo.tif"), atol=1e-6)
    assert resume("scenarios_of_old", MODEL=None, MODELS_FOLDER=old)["SCENARIO_COUNT"] == 2


def test_a_move_that_was_killed_halfway_goes_on_into_the_same_subfolder(home, resume):
    (home / "species/Alpha_una.qml").write_text("a style")
    out, old = home / "species", results_in(home / "species")
    (out / "version_0.2.0").mkdir()
    for name in ("Alpha_una.qml", "Alpha_una.sdm"):
        (out / name).rename(out / "version_0.2.0" / name)
    resume("species")
    assert results_in(out / "version_0.2.0") == old


def test_a_refused_run_leaves_an_old_folder_as_it_was(home, resume):
    old = results_in(home / "species")
    with pytest.raises(QgsProcessingException, match="fitted to other rasters"):
        resume("species", PREDICTORS=sorted(home.glob("future/ssp585*/*.tif")))
    assert results_in(home / "species") == old
