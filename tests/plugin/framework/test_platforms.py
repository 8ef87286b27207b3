"""Computers that lack what the toolbox needs, and files that Windows would keep locked."""

import ast
import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from qgis.core import QgsProcessingException

import qgis_sdm as sdm
from support import ROOT, island


def started(profile, before, after=""):
    """What the plugin logs and then prints, in a new QGIS where `before` has spoilt something."""
    script = f"""
import json, sys
from qgis.core import *
app = QgsApplication([], False)
app.initQgis()
app.messageLog().messageReceived.connect(lambda text, *_: print(json.dumps(text), flush=True))
{before}
import sdm_toolbox
plugin = sdm_toolbox.classFactory(None)
plugin.initProcessing()
{after}
plugin.unload()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=profile, cwd=profile["QGIS_PLUGINPATH"], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr + done.stdout, done.stderr + done.stdout
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_an_old_python_gets_one_sentence_before_any_other_file_is_read(profile):
    ast.parse((ROOT / "__init__.py").read_text(encoding="utf-8"), feature_version=(3, 7))
    loaded = "print(json.dumps([name for name in sys.modules if 'sdm' in name]), flush=True)"
    assert started(profile, "sys.version_info = (3, 9, 5)", loaded) == [
        "SDM for QGIS: The toolbox needs Python 3.10, and this QGIS has 3.9; install a newer QGIS.",
        ["sdm_toolbox"],
    ]


def test_without_numpy_the_toolbox_says_so(profile):
    (message,) = started(profile, "sys.modules['numpy'] = None")
    assert "The toolbox needs numpy, which Python cannot find; " in message


def test_each_missing_package_gets_one_sentence_and_installing_it_is_enough(profile, example, tmp_path):
    packages = {"jinja2": "", "matplotlib": "", "pandas": "", "charset_normalizer": "charset-normalizer", "scipy": ""}
    inputs = island(example) | {"OUTPUT": tmp_path / "map.tif", "OUTPUT_MODEL": tmp_path / "model.sdm"}
    runs = f"""
parameters = {json.dumps(inputs, default=os.fspath)}
for module in {list(packages)}:
    sys.modules[module] = None
    report = {{"OUTPUT_REPORT": "TEMPORARY_OUTPUT"}} if module in ("jinja2", "matplotlib") else {{}}
    algorithm = app.processingRegistry().createAlgorithmById("sdm:maxent")
    algorithm.run(parameters | report, QgsProcessingContext(), QgsProcessingFeedback(False))
    del sys.modules[module]
_, finished = algorithm.create().run(parameters, QgsProcessingContext(), QgsProcessingFeedback(False))
print(json.dumps(finished), flush=True)
"""
    *messages, finished = started(profile, "", runs)
    assert finished is True and len(messages) == len(packages)
    for message, (module, name) in zip(messages, packages.items(), strict=True):
        assert f"needs {name or module}, which Python cannot find; " in message
        assert f"pip install {name or module} numpy==" in message and ". " not in message


@pytest.fixture
def still_open(example, tmp_path):
    """Lists the open files among the inputs and outputs, while garbage is not collected."""
    if not Path("/proc/self/fd").is_dir():
        pytest.skip("needs Linux's list of open files")
    gc.collect()
    gc.disable()

    def files():
        found = [link.resolve() for link in Path("/proc/self/fd").iterdir()]
        return {path.name for path in found if path.is_relative_to(example) or path.is_relative_to(tmp_path)}

    before = files()  # the layers of other tests
    yield lambda: files() - before
    gc.enable()


def test_a_run_leaves_no_file_open(run, example, tmp_path, still_open):
    inputs, model = island(example), tmp_path / "model.sdm"
    run("maxent", **inputs, OUTPUT=tmp_path / "map.tif", OUTPUT_MODEL=model, OUTPUT_REPORT=tmp_path / "report.html")
    assert not still_open()
    future = [example / "future" / Path(path).name for path in inputs["PREDICTORS"]]
    future = [new if new.exists() else old for new, old in zip(future, inputs["PREDICTORS"], strict=True)]
    run(
        "futurechain", MODEL=model, PREDICTORS=inputs["PREDICTORS"], FUTURE_PREDICTORS=future, OUTPUT=tmp_path / "c.tif"
    )
    assert not still_open()
    with pytest.raises(QgsProcessingException):
        run("predict", MODEL=model, PREDICTORS=inputs["PREDICTORS"][:1], OUTPUT=tmp_path / "none.tif")
    assert not still_open()


def test_nor_does_a_script_that_keeps_its_error(example, tmp_path, still_open):
    inputs = island(example)
    with pytest.raises(sdm.SdmError, match="BACKGROUND_SIZE") as kept:
        sdm.fit(inputs["OCCURRENCES"], predictors=inputs["PREDICTORS"], background_size=0)
    assert kept.traceback and not still_open()
