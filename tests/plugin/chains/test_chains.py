"""What holds for every bundled modeler chain."""

import json
from functools import cache

import pytest
from qgis.core import (
    Qgis,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameters,
    QgsProject,
)
from qgis.PyQt.QtCore import QEventLoop

from support import ROOT, island, read_raster
from tools.chains import FAMILIES, chains

FILES = sorted((ROOT / "resources" / "models").glob("*.model3"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
Kind = Qgis.ProcessingModelChildParameterSource


@cache  # a model must outlive its parameters
def loaded(path):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(path))
    return model


def listing(path):
    listed = json.loads(path.with_suffix(".json").read_bytes())
    parameters = map(QgsProcessingParameters.parameterFromVariantMap, listed["parameters"])
    return listed | {"parameters": [parameter.toVariantMap() for parameter in parameters]}


def test_the_files_are_what_their_script_makes(qgis_app, tmp_path):
    """If not, run `python -m tools.chains`. Both go through this QGIS, as each version writes a few keys of its own."""
    made = sorted(chain.write(tmp_path) for chain in chains(FAMILIES))
    assert [path.name for path in made] == [path.name for path in FILES]
    for fresh, committed in zip(made, FILES, strict=True):
        assert loaded(fresh).toVariant() == loaded(committed).toVariant(), committed.name
        assert listing(fresh) == listing(committed), committed.name


@each_file
def test_steps_use_only_parameters_and_options_that_exist(qgis_app, path):
    model = loaded(path)
    for step, child in model.childAlgorithms().items():
        assert model.validateChildAlgorithm(step) == (True, [])
        own = {parameter.name(): parameter for parameter in child.algorithm().parameterDefinitions()}
        assert child.parameterSources().keys() <= own.keys()
        for name, sources in child.parameterSources().items():
            for source in sources if own[name].type() == "enum" and own[name].usesStaticStrings() else ():
                if source.source() == Kind.StaticValue:
                    assert source.staticValue() in own[name].options()
                elif source.source() == Kind.ModelParameter:
                    asked = model.parameterDefinition(source.parameterName())
                    assert {asked.defaultValue(), *asked.options()} <= set(own[name].options())


@each_file
def test_the_toolbox_lists_it_with_help(qgis_app, path):
    listed = qgis_app.processingRegistry().algorithmById(f"sdm:{path.stem}")
    parameters = {parameter.name(): parameter for parameter in listed.parameterDefinitions()}
    assert parameters.keys() == {parameter.name().upper() for parameter in loaded(path).parameterDefinitions()}
    for parameter in parameters.values():
        assert parameter.help()
        assert set(parameter.dependsOnOtherParameters()) <= parameters.keys()


@pytest.fixture
def inputs(example):
    return island(example, ("temperature", "rainfall")) | {"EXPERT_MAP": example / "expert_range.gpkg"}


def test_a_chain_runs_by_its_file_as_by_its_id(run, qgis_process, inputs, tmp_path):
    assert run("expertchain", **inputs, OUTPUT=tmp_path / "id.tif") == {"OUTPUT": str(tmp_path / "id.tif")}
    outputs = {
        each.name(): "TEMPORARY_OUTPUT"
        for each in loaded(FILES[0].with_stem("expertchain")).destinationParameterDefinitions()
    }
    qgis_process(FILES[0].with_stem("expertchain"), **inputs, **outputs | {"output": tmp_path / "file.tif"})
    assert read_raster(tmp_path / "file.tif") == pytest.approx(read_raster(tmp_path / "id.tif"), nan_ok=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [({"SCALE": "rorr"}, "rorr"), ({"SEEDS": 1}, "did you mean SEED"), ({"X_FIELD": "lng"}, "lng")],
)
def test_a_mistake_stops_the_chain(run, inputs, tmp_path, mistake, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("expertchain", **inputs, **mistake, OUTPUT=tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()


def test_a_chain_runs_in_the_background_and_loads_its_map(qgis_app, inputs):
    context, feedback, loop, done = QgsProcessingContext(), QgsProcessingFeedback(), QEventLoop(), []
    context.setProject(QgsProject.instance())
    values = {name: list(map(str, value)) if isinstance(value, list) else str(value) for name, value in inputs.items()}
    values["OUTPUT"] = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    chain = qgis_app.processingRegistry().algorithmById("sdm:expertchain")
    task = QgsProcessingAlgRunnerTask(chain, values, context, feedback)
    task.executed.connect(lambda *outcome: (done.extend(outcome), loop.quit()))
    qgis_app.taskManager().addTask(task)
    loop.exec()
    assert done[0], feedback.textLog()
    details = context.layersToLoadOnCompletion()[done[1]["OUTPUT"]]
    assert details.name == chain.parameterDefinition("OUTPUT").description()
    assert details.postProcessor() is not None


@pytest.mark.parametrize("renamed", [False, True])
def test_the_toolbox_menu_opens_a_copy_in_the_designer(qgis_app, desktop, monkeypatch, renamed):
    from processing.gui.ProviderActions import ProviderContextMenuActions
    from processing.modeler.ModelerDialog import ModelerDialog

    if renamed and hasattr(ModelerDialog, "update_model"):  # as in QGIS 4.4
        monkeypatch.setattr(ModelerDialog, "modelUpdated", ModelerDialog.update_model, raising=False)
        monkeypatch.delattr(ModelerDialog, "update_model")
    action, registry = ProviderContextMenuActions.actions[-1], qgis_app.processingRegistry()
    action.setData(registry.algorithmById("sdm:maxent"), None)
    assert not action.isEnabled()
    action.setData(registry.algorithmById("sdm:expertchain"), None)
    assert action.isEnabled()
    action.execute()
    shown = ModelerDialog.dlgs[-1].model()
    assert shown.canExecute()[0] and shown.childAlgorithms() and not shown.sourceFilePath()
    ModelerDialog.dlgs.pop().close()


def test_no_step_overwrites_another_steps_input(run, example):
    inputs = island(example) | {"TARGET_GROUP": example / "target_group.csv", "ACCESS": [example / "road_distance.tif"]}
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("biaschain", **inputs, OUTPUT=example / "road_distance.tif")
