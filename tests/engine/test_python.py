"""The Python interface, and the examples in its documentation."""

import dataclasses
import doctest
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import qgis_sdm as sdm
from qgis_sdm import api
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.prepare.example import write_example
from support import ROOT, correlation, exact_csv, island, read_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.DOTALL)


def test_the_documented_examples_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example, tmp_path / "example"))
    made = {}
    for source in EXAMPLES:
        exec(source, made)
    good, bad, unknown = made["plots"]["suitability"]
    assert good > 0.7 and bad < 0.01 and np.isnan(unknown)
    assert correlation(read_raster("now.tif"), read_raster("truth.tif")) > 0.85
    assert 0 < np.isfinite(read_raster("later.tif")).sum() < np.isfinite(read_raster("now.tif")).sum()
    assert len(made["at_survey"]) == len(pd.read_csv("birds/sites.csv")) == len(pd.read_csv("survey.csv"))
    assert set(made["summary"]["status"]) == {"ok"} and made["first"].name == made["summary"]["species"][0]


def test_tables_need_neither_gdal_nor_qgis(tmp_path):
    script = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
sys.modules.update(dict.fromkeys(["osgeo", "qgis", "sklearn", "distributed", "jinja2"]))
import qgis_sdm
assert not {{"numpy", "pandas"}} & set(sys.modules)
{EXAMPLES[0]}
table = pd.DataFrame(background[:90], columns=["heat", "rain"])
table.assign(species=["a", "b", "c"] * 30, lon=table["heat"], lat=table["rain"] / 30).to_csv("all.csv")
summary = sdm.fit_many("all.csv", "out", fields="heat,rain", target_group_background=True, sites=plots)
print(*summary["status"], *summary["validation"])
sdm.predict_raster(model, "heat.tif", "map.tif")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "ok ok ok spatial" in done.stdout, done.stderr
    assert re.search(r"SdmError: .* need GDAL", done.stderr.splitlines()[-1])


def test_a_script_gets_what_the_toolbox_gives(run, example, tmp_path):
    inputs = island(example) | {"EXPERT_MAP": example / "expert_range.gpkg", "BACKGROUND_SIZE": 1000, "SEED": 2}
    results = run("maxent", **inputs, REGULARIZATION=2, OUTPUT=tmp_path / "qgis.tif")
    options = {name.lower(): value for name, value in inputs.items()} | {"settings": {"regularization": 2}}
    records = exact_csv(options.pop("occurrences"))
    model = sdm.fit(records, **options)
    assert model.assessment.validation.auc == results["VALIDATION_AUC"]
    sdm.predict_raster(model, inputs["PREDICTORS"], tmp_path / "script.tif", expert_map=inputs["EXPERT_MAP"])
    np.testing.assert_array_equal(read_raster(tmp_path / "script.tif"), read_raster(tmp_path / "qgis.tif"))

    rasters, expert = inputs["PREDICTORS"], {"expert_map": inputs["EXPERT_MAP"]}
    from_array = sdm.predict_table(model, records[["longitude", "latitude"]].to_numpy(), rasters, **expert)
    np.testing.assert_array_equal(from_array, sdm.predict_table(model, records, rasters, **expert))
    with pytest.raises(sdm.SdmError, match="also an input"):
        sdm.predict_raster(model, [tmp_path / "script.tif"], tmp_path / "script.tif")


def test_mistakes_are_refused_and_doubts_are_warnings():
    values = np.random.default_rng(0).normal(size=(300, 2))
    with pytest.raises(sdm.SdmError, match="a column for each of: a, b, c"):
        sdm.fit(values[:30], background=values, fields="a,b,c")
    with pytest.raises(TypeError, match="backgound"):
        sdm.fit(values[:30], backgound=values, fields="a,b")
    with pytest.warns(UserWarning, match="little better than chance") as caught:
        sdm.fit(values[:100], background=values, fields="a,b")
    assert caught[0].filename == __file__


def test_a_class_that_two_tables_spell_differently_is_refused():
    sites = pd.DataFrame({"heat": np.arange(40.0), "soil": ["clay", "sand"] * 20})
    records = sites[10:30].replace("clay", "Clay")
    with pytest.raises(sdm.SdmError, match="'Clay' in the occurrences, but 'clay'"):
        sdm.fit(records, background=sites, fields=list(sites), categorical=["soil"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_names_may_be_a_list_or_a_dict_and_a_map_never_replaces_its_polygons(example, tmp_path):
    rasters = [example / "temperature.tif", example / "rainfall.tif"]
    model = sdm.fit(example / "occurrences.csv", predictors=rasters, names=["heat", "rain"], validation="none")
    assert model.names == ("heat", "rain")
    names, area = {"rainfall": "rain", "temperature": "heat"}, tmp_path / "range.gpkg"
    area.write_bytes((example / "expert_range.gpkg").read_bytes())
    sdm.predict_raster(model, rasters, tmp_path / "map.tif", names=names, study_area=area)
    with pytest.raises(sdm.SdmError, match="also an input"):
        sdm.predict_raster(model, rasters, area, names=names, study_area=area)


def test_a_masked_value_is_missing():
    sites = np.random.default_rng(0).normal(size=(200, 2))
    model = sdm.fit(sites[:30] + 1, background=sites, fields=["a", "b"], bias=None)
    predicted = sdm.predict_table(model, np.ma.masked_equal([[-1, 2], [1, 2]], -1))
    assert np.isnan(predicted).tolist() == [True, False]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_examples_in_the_docstrings_run(tmp_path, monkeypatch):
    write_example(tmp_path, 80, 0, Feedback())
    monkeypatch.chdir(tmp_path)
    for module, least in (api, 10), (sys.modules[sdm.Model.__module__], 3):
        results = doctest.testmod(module)
        assert results.attempted > least
        assert not results.failed


def test_every_option_is_documented_and_is_a_parameter_of_the_toolbox(qgis_app):
    algorithms = (qgis_app.processingRegistry().algorithmById(f"sdm:{name}") for name in ("maxent", "manyspecies"))
    defaults = {each.name().lower(): each.defaultValue() for one in algorithms for each in one.parameterDefinitions()}
    documented = re.findall(r"\w+", " ".join(re.findall(r"^ *([\w, ]+) : ", api.Options.__doc__, re.MULTILINE)))
    for option in dataclasses.fields(api.Options):
        assert option.name in documented
        assert defaults[option.name] == option.default or not defaults[option.name]
