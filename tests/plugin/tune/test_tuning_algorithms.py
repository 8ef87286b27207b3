"""Tuning as users run it: outputs, the live page and the chain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import Parsed
from qgis.core import QgsProcessingContext, QgsProcessingFeedback
from qgis.PyQt.QtCore import QUrl

from qgis_sdm.core.samples import TEST
from qgis_sdm.model.file import load_model
from support import island, read_raster


@pytest.fixture(scope="module")
def start(run, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / "start.sdm"
    run("maxent", **island(example), BACKGROUND_SIZE=1000, OUTPUT_MODEL=path)
    return path


def test_tune_gives_a_model_a_table_and_a_page(run, start, tmp_path):
    model, table, page = (tmp_path / "new" / name for name in ("tuned.sdm", "tried.csv", "tuning.html"))
    grid = "REGULARIZATION=1:4:1; FEATURES=l,lq"
    outputs = {"OUTPUT_MODEL": model, "OUTPUT_TABLE": table, "OUTPUT_REPORT": page}
    results = run("tune", MODEL=start, METRIC="auc", GRID=grid, **outputs)
    tried, tuned, page = pd.read_csv(table), load_model(model), Parsed(page)
    assert results["CANDIDATES"] == len(tried) == 8
    assert results["BEST_SCORE"] == pytest.approx(tried["validation_auc"].max())
    assert results["BEST_SCORE"] == pytest.approx(results["VALIDATION_AUC"], abs=1e-4)
    assert tuned.settings == tried.loc[0, ["FEATURES", "REGULARIZATION"]].to_dict()
    assert tuned.history[-1].parameters["GRID"] == grid
    assert np.array_equal(tuned.samples.fold, load_model(start).samples.fold)
    assert "8 of 8" in results.log
    assert all("optimistic" in text for text in (results.log, page.text, tried.loc[0, "note"]))
    assert "REGULARIZATION=4\nFEATURES=lq\ntraining AUC" in page.text  # a tooltip
    assert page.inert
    assert not page.reloads


def test_the_page_of_a_genetic_search_follows_its_generations(run, start, tmp_path):
    search = {"SEARCH": "genetic", "POPULATION": 5, "GENERATIONS": 2, "GRID": "REGULARIZATION=1:8:1; FEATURES=l,lq"}
    run("tune", MODEL=start, **search, OUTPUT_MODEL=tmp_path / "tuned.sdm", OUTPUT_REPORT=tmp_path / "page.html")
    assert "generation" in Parsed(tmp_path / "page.html").text


def test_a_start_that_nothing_beats_is_kept(run, start, tmp_path):
    model, table, page = (tmp_path / name for name in ("tuned.sdm", "tried.csv", "tuning.html"))
    grid = "REGULARIZATION=20,40; FEATURES=l"
    results = run("tune", MODEL=start, GRID=grid, OUTPUT_MODEL=model, OUTPUT_TABLE=table, OUTPUT_REPORT=page)
    tried, tuned = pd.read_csv(table), load_model(model)
    assert tuned.settings == load_model(start).settings
    assert (results["CANDIDATES"], results["BEST_SETTINGS"]) == (2, "REGULARIZATION=1; FEATURES=auto")
    assert list(tried["REGULARIZATION"]) == [1, 20, 40]
    assert results["BEST_SCORE"] == pytest.approx(tried.loc[0, "validation_likelihood"])
    assert tried.loc[0, "validation_auc"] == pytest.approx(results["VALIDATION_AUC"], abs=1e-4)
    assert tuned.history[-1].facts["KEPT_START"]
    assert "No candidate is clearly better" in Parsed(page).text
    assert not results.warnings


@pytest.mark.parametrize("earlier", [None, "an earlier page"])
@pytest.mark.parametrize("name", ["tune", "selectvariables", "reducevariables"])
def test_the_page_is_live_and_a_cancelled_run_leaves_nothing(qgis_app, start, tmp_path, name, earlier):
    page, seen = tmp_path / "page.html", []
    if earlier:
        page.write_text(earlier)

    class Impatient(QgsProcessingFeedback):
        def pushInfo(self, text):
            if "file://" in text:
                seen.append(Parsed(Path(QUrl(text.split()[-1]).toLocalFile())))
                self.cancel()

    parameters = {"MODEL": str(start), "OUTPUT_REPORT": str(page), "OUTPUT_MODEL": str(tmp_path / "new.sdm")}
    algorithm = qgis_app.processingRegistry().createAlgorithmById(f"sdm:{name}")
    assert not algorithm.run(parameters, QgsProcessingContext(), Impatient())[1]
    assert seen[0].reloads
    assert [path.read_text() for path in tmp_path.iterdir()] == ([earlier] if earlier else [])


def test_the_chain_allows_for_a_bias_as_a_plain_fit_does(run, example, tmp_path):
    inputs = island(example) | {"BIAS": example / "effort.tif", "BACKGROUND_SIZE": 1000, "TEST_FRACTION": 0.2}
    assert "levelled off" in run("maxent", **inputs, OUTPUT_MODEL=tmp_path / "plain.sdm").log
    run("tuningchain", **inputs, GRID="FEATURES=l", OUTPUT=tmp_path / "map.tif", OUTPUT_MODEL=tmp_path / "chain.sdm")
    plain, chained = (load_model(tmp_path / name).samples for name in ("plain.sdm", "chain.sdm"))
    assert np.array_equal(plain.bias, chained.bias)


def test_the_seven_step_chain(run, example, tmp_path):
    paths = {"OUTPUT": "map.tif", "OUTPUT_MODEL": "m.sdm", "OUTPUT_TABLE": "scores.csv", "OUTPUT_REPORT": "r.html"}
    outputs = {name: tmp_path / path for name, path in paths.items()}
    run("tuningchain", **island(example), BACKGROUND_SIZE=1000, GRID="REGULARIZATION=1,2; FEATURES=lq,lqh", **outputs)
    model = load_model(outputs["OUTPUT_MODEL"])
    assert [step.algorithm for step in model.history] == ["maxent", "selectvariables", "tune", "reducevariables"]
    assert np.mean(model.samples.fold[model.samples.presence] == TEST) == pytest.approx(0.2, abs=0.02)
    assert np.isclose(pd.read_csv(outputs["OUTPUT_TABLE"])["auc"], model.assessment.test.auc).any()
    assert {step.facts["METRIC"] for step in model.history[1:]} == {"likelihood"}
    assert "Tuned by a grid search of 4 candidates" in Parsed(outputs["OUTPUT_REPORT"]).text
    assert 0.5 < np.nanmax(read_raster(outputs["OUTPUT"])) <= 1
