"""A run that fails says why in a sentence, leaves nothing behind and harms nothing."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from qgis.core import QgsProcessingException

from qgis_sdm.core.errors import SdmError
from qgis_sdm.model.file import load_model, save_model
from support import island, read_raster, write_raster


@pytest.fixture(scope="module")
def model(run, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.sdm"
    run("maxent", **island(example), OUTPUT_MODEL=path)
    return path


def test_qgis_process_gives_one_sentence_and_no_output(qgis_process, example, model, tmp_path):
    (tmp_path / "sea.csv").write_text("lon,lat\n" + "NA,NA\n" * 9)
    (tmp_path / "cut.sdm").write_bytes(model.read_bytes()[:3000])
    out = tmp_path / "out"
    out.mkdir()
    outputs = {"OUTPUT": out / "map.tif", "OUTPUT_MODEL": out / "model.sdm"}
    for algorithm, parameters, message in (
        (
            "maxent",
            island(example) | outputs | {"OCCURRENCES": tmp_path / "absent.csv"},
            "absent.csv', which does not exist",
        ),
        (
            "maxent",
            island(example) | outputs | {"REGULARISATION": 2},
            "no parameter REGULARISATION; did you mean REGULARIZATION?",
        ),
        (
            "maxent",
            island(example) | outputs | {"OCCURRENCES": tmp_path / "sea.csv"},
            "9 dropped: no coordinates; 0 used",
        ),
        (
            "predict",
            {"MODEL": tmp_path / "cut.sdm", "PREDICTORS": island(example)["PREDICTORS"], "OUTPUT": out / "map.tif"},
            "'cut.sdm' is damaged",
        ),
    ):
        done = qgis_process(f"sdm:{algorithm}", check=False, **parameters)
        assert done.returncode == 1
        assert message in done.stderr
        assert "Traceback" not in done.stderr + done.stdout
        assert not list(out.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"SCALE": "cloglogs"}, "must be one of: suitability, ror"),
        ({"SCALE": 1}, "must be one of"),
        ({"FEATURES": "lqx"}, "letters from 'lqpht'"),
        ({"REGULARIZATION": "1,5"}, "must be a number"),
        ({"FOLDS": 2.5}, "must be a whole number"),
        ({"KEEP_DUPLICATES": "nope"}, "must be true or false"),
        ({"BACKGROUND_SIZE": 10**8}, "at most 1,000,000"),
        ({"POINTS_CRS": "EPSG:0"}, "not a known CRS"),
        ({"PREDICTORS": []}, "either PREDICTORS rasters or the FIELDS"),
        ({"VALIDATION": "field"}, "FOLD_FIELD must name"),
    ],
)
def test_a_wrong_value_is_refused(run, example, change, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("maxent", **island(example) | change)


def test_destinations_are_checked_first(run, example, tmp_path):
    records = shutil.copy(example / "occurrences.csv", tmp_path)
    inputs = island(example) | {"OCCURRENCES": records, "CATEGORICAL": "would fail later"}
    for outputs, message in (
        ({"OUTPUT_SAMPLES": records}, "also an input"),
        ({"OUTPUT": example / "future" / ".." / "rainfall.tif"}, "also an input"),
        ({"OUTPUT": tmp_path / "a.tif", "OUTPUT_MODEL": tmp_path / "a.tif"}, "are both"),
        ({"OUTPUT": tmp_path / "map.png"}, "cannot be saved as '.png'"),
        ({"OUTPUT_MODEL": tmp_path}, "is a folder"),
        ({"OUTPUT": f"{records}/map.tif"}, "cannot be written"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            run("maxent", **inputs, **outputs)
    assert [path.name for path in tmp_path.iterdir()] == ["occurrences.csv"]


def test_a_late_failure_leaves_earlier_files_as_they_were(run, example, tmp_path):
    """The prior's one negative cell is met only in the map, after the model has been written."""
    prior = read_raster(example / "effort.tif")
    prior[60, 80] = -1
    out = tmp_path / "out"
    out.mkdir()
    before = {out / name: name for name in ("map.tif", "map.tif.ovr", "model.sdm")}
    for path, text in before.items():
        path.write_text(text)
    inputs = island(example) | {"BACKGROUND_SIZE": 100, "OUTPUT": out / "map.tif", "OUTPUT_MODEL": out / "model"}
    with pytest.raises(QgsProcessingException, match="negative"):
        run("maxent", **inputs, PRIOR=[write_raster(tmp_path / "prior.tif", prior, like=example / "effort.tif")])
    assert {path: path.read_text() for path in out.iterdir()} == before
    run("maxent", **inputs)
    assert sorted(path.name for path in out.iterdir()) == ["map.qml", "map.tif", "model.sdm"]


def rewritten(model, path, change):
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if (content := change(name, source.read(name))) is not None:
                target.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, content: None if name == "arrays/3.npy" else content, "damaged"),
        (lambda name, content: content[:-8] + bytes(8) if name == "arrays/5.npy" else content, "damaged"),
        (lambda name, content: content.replace(b"temperature", b"rainfall"), "damaged"),
        (lambda name, content: None if name == "manifest.json" else content, "not a model of SDM for QGIS"),
        (
            lambda name, content: (
                json.dumps(json.loads(content) | {"version": 99}) if name == "manifest.json" else content
            ),
            "newer",
        ),
    ],
)
def test_a_changed_model_file_is_refused(model, tmp_path, change, message):
    with pytest.raises(SdmError, match=message):
        load_model(rewritten(model, tmp_path / "changed.sdm", change))


def test_no_flipped_byte_gives_another_model(model, tmp_path):
    content, random = model.read_bytes(), np.random.default_rng(0)
    refused = 0
    for position in np.r_[random.integers(0, len(content), 40), random.integers(len(content) - 1200, len(content), 60)]:
        damaged = bytearray(content)
        damaged[position] ^= 1 << random.integers(8)
        (tmp_path / "flipped.sdm").write_bytes(damaged)
        try:
            save_model(load_model(tmp_path / "flipped.sdm"), tmp_path / "again.sdm")
        except SdmError:
            refused += 1
        else:
            assert (tmp_path / "again.sdm").read_bytes() == content
    assert refused > 40


def test_the_same_inputs_give_the_same_file_whatever_the_threads(run, example, model, tmp_path, monkeypatch):
    monkeypatch.setenv("SDM_THREADS", "1")
    run("maxent", **island(example), OUTPUT_MODEL=tmp_path / "again.sdm")
    assert (tmp_path / "again.sdm").read_bytes() == model.read_bytes()
