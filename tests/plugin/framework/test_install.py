"""The main job runs from each way of installing, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from support import ROOT, island, read_raster
from tools.package import build, metadata
from tools.qgis_process import clean_profile


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def expected(run, example, tmp_path_factory):
    return read_raster(
        run("maxent", **island(example), OUTPUT=tmp_path_factory.mktemp("expected") / "map.tif")["OUTPUT"]
    )


def test_the_zip_meets_the_plugin_repositorys_rules(archive, tmp_path):
    with zipfile.ZipFile(archive) as content:
        names = content.namelist()
        content.extractall(tmp_path)
    assert archive.stat().st_size < 25e6
    assert {name.split("/")[0] for name in names} == {"sdm_toolbox"}
    assert {f"sdm_toolbox/{name}" for name in ("__init__.py", "metadata.txt", "LICENSE", metadata()["icon"])} <= set(
        names
    )
    assert not [name for name in names if re.search(r"/tests/|/\.|__pycache__|\.(pyc|so|dll|exe)$", name)]
    assert all(metadata()[key] for key in ("name", "qgisMinimumVersion", "description", "about", "version", "author"))
    scan = subprocess.run([sys.executable, "-m", "bandit", "-q", "-r", str(tmp_path)], capture_output=True, text=True)
    assert scan.returncode == 0, scan.stdout


def test_from_the_zip_in_a_clean_profile_without_scikit_learn(archive, qgis_process, example, expected, tmp_path):
    env = clean_profile(tmp_path / "home")
    shutil.unpack_archive(archive, tmp_path / "home/profiles/default/python/plugins")
    absent = dict.fromkeys(("sklearn", "threadpoolctl", "distributed"))  # as on a new Windows install
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update({absent})")
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), env.get("PYTHONPATH", "")])
    qgis_process(
        "sdm:maxent", env=env, **island(example), OUTPUT=tmp_path / "map.tif", OUTPUT_REPORT=tmp_path / "report.html"
    )
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif"), expected, atol=1e-4)
    assert "Avis exemplaris" in (tmp_path / "report.html").read_text(encoding="utf-8")
    refused = qgis_process("sdm:lobag", check=False, env=env, **island(example), OUTPUT=tmp_path / "lobag.tif")
    assert refused.returncode == 1
    assert "scikit-learn" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_from_a_git_clone_in_the_plugins_folder(qgis_process, example, expected, tmp_path):
    env = clean_profile(tmp_path / "home")
    subprocess.run(
        ["git", "clone", "-q", ROOT, tmp_path / "home/profiles/default/python/plugins/sdm_toolbox"], check=True
    )
    qgis_process("sdm:maxent", env=env, **island(example), OUTPUT=tmp_path / "map.tif")
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif"), expected, atol=1e-4)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_engine_from_pip_without_qgis(route, example, expected, tmp_path):
    def pip(*arguments):
        subprocess.run(
            [sys.executable, "-m", "pip", "-q", *arguments, "--no-deps", "--no-index", "--no-build-isolation"],
            check=True,
        )

    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        (source,) = tmp_path.glob("*.whl")
    pip("install", source, "--target", tmp_path / "site")
    script = """
import sys
import qgis_sdm
model = qgis_sdm.fit(sys.argv[1], predictors=sys.argv[2:])
qgis_sdm.predict_raster(model, sys.argv[2:], "map.tif")
assert "site" in qgis_sdm.__file__ and "qgis" not in sys.modules
"""
    inputs = island(example)
    command = [sys.executable, "-c", script, inputs["OCCURRENCES"], *inputs["PREDICTORS"]]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif"), expected, atol=1e-4)
    assert list((tmp_path / "site/qgis_sdm/report").rglob("*.html"))
