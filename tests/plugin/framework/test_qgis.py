"""The plugin inside QGIS: chains, background tasks, and layers that arrive named and styled."""

import shutil

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QEventLoop, Qt, QTimer

from support import island, read_raster


def as_text(example):
    inputs = island(example)
    return {"OCCURRENCES": str(inputs["OCCURRENCES"]), "PREDICTORS": list(map(str, inputs["PREDICTORS"]))}


def test_a_chain_from_a_native_algorithm_to_maxent_to_predict(run, qgis_process, example, tmp_path):
    source, inputs = QgsProcessingModelChildParameterSource, as_text(example)
    chain = QgsProcessingModelAlgorithm("chain", "tests")
    steps = {
        "native:createpointslayerfromtable": {
            "INPUT": inputs["OCCURRENCES"],
            "XFIELD": "longitude",
            "YFIELD": "latitude",
            "TARGET_CRS": "EPSG:4326",
        },
        "sdm:maxent": {
            "OCCURRENCES": source.fromChildOutput("0", "OUTPUT"),
            "PREDICTORS": inputs["PREDICTORS"],
            "FEATURES": "lq",
        },
        "sdm:predict": {
            "MODEL": source.fromChildOutput("1", "OUTPUT_MODEL"),
            "PREDICTORS": inputs["PREDICTORS"],
            "SCALE": "ror",
        },
    }
    for number, (algorithm, parameters) in enumerate(steps.items()):
        child = QgsProcessingModelChildAlgorithm(algorithm)
        child.setChildId(str(number))
        for name, value in parameters.items():
            child.addParameterSources(name, [value if isinstance(value, source) else source.fromStaticValue(value)])
        if algorithm == "sdm:predict":
            output = QgsProcessingModelOutput("map")
            output.setChildOutputName("OUTPUT")
            child.setModelOutputs({"map": output})
        chain.addChildAlgorithm(child)
    chain.updateDestinationParameters()
    assert chain.toFile(str(tmp_path / "chain.model3"))
    qgis_process(
        tmp_path / "chain.model3", **{chain.destinationParameterDefinitions()[0].name(): tmp_path / "chained.tif"}
    )
    run("maxent", **inputs, FEATURES="lq", SCALE="ror", OUTPUT=tmp_path / "direct.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "chained.tif"), read_raster(tmp_path / "direct.tif"))


def in_background(qgis_app, name, parameters, feedback):
    """Whether it succeeded, run as the dialog runs it."""
    context, loop, outcome = QgsProcessingContext(), QEventLoop(), []
    context.setProject(QgsProject.instance())
    task = QgsProcessingAlgRunnerTask(qgis_app.processingRegistry().algorithmById(name), parameters, context, feedback)
    task.executed.connect(lambda fine, _: (outcome.append(fine), loop.quit()))
    qgis_app.taskManager().addTask(task)
    QTimer.singleShot(120_000, loop.quit)
    loop.exec()
    return outcome[0]


@pytest.fixture
def project(qgis_app):
    yield QgsProject.instance()
    QgsProject.instance().removeAllMapLayers()


@pytest.mark.parametrize(("name", "suffix"), [("maxent", "tif"), ("maxent", "asc"), ("expertchain", "asc")])
def test_a_loaded_map_shows_the_result_that_replaces_it(qgis_app, run, project, example, tmp_path, name, suffix):
    path = str(tmp_path / f"map.{suffix}")
    parameters = as_text(example) | {"BACKGROUND_SIZE": 500, "FEATURES": "lq", "OUTPUT": path}
    parameters["EXPERT_MAP"] = str(example / "expert_range.gpkg")
    run(name, **parameters)
    layer = project.addMapLayer(QgsRasterLayer(path, "mine"))
    layer.renderer().setOpacity(0.5)
    layer.dataProvider().bandStatistics(1)  # which GDAL saves on closing, with the metadata
    assert in_background(qgis_app, f"sdm:{name}", parameters | {"SCALE": "ror"}, QgsProcessingFeedback())
    shown = layer.dataProvider().block(1, layer.extent(), layer.width(), layer.height()).as_numpy()
    assert shown[shown > 0].sum() == pytest.approx(1, rel=1e-4)
    assert (layer.name(), layer.renderer().opacity()) == ("mine", 0.5)
    project.removeAllMapLayers()
    assert gdal.Open(path).GetMetadataItem("SDM_SCALE") == "ror"


def test_a_loaded_layer_is_replaced_unless_it_is_being_edited(qgis_app, run, project, example, tmp_path):
    parameters = {"PREDICTORS": as_text(example)["PREDICTORS"], "OUTPUT": str(tmp_path / "points.gpkg")}
    run("background", **parameters, BACKGROUND_SIZE=20)
    layer = project.addMapLayer(QgsVectorLayer(parameters["OUTPUT"], "mine"))
    layer.renderer().symbol().setSize(7)
    run("background", **parameters, BACKGROUND_SIZE=30)
    assert (layer.featureCount(), layer.renderer().symbol().size()) == (30, 7)
    layer.startEditing()
    feedback = QgsProcessingFeedback()
    assert not in_background(qgis_app, "sdm:background", parameters | {"BACKGROUND_SIZE": 40}, feedback)
    assert "'points.gpkg' is being edited as 'mine'" in feedback.textLog()
    layer.rollBack()
    assert len(list(QgsVectorLayer(parameters["OUTPUT"]).getFeatures())) == 30


def test_a_loaded_map_follows_its_folder(run, project, tmp_path):
    run("exampledata", SIZE=100, OUTPUT_FOLDER=tmp_path)
    layer = project.addMapLayer(QgsRasterLayer(str(tmp_path / "truth.tif")))
    own = project.addMapLayer(QgsVectorLayer(str(shutil.copy(tmp_path / "roads.gpkg", tmp_path / "own.gpkg"))))
    own.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    run("exampledata", SIZE=120, OUTPUT_FOLDER=tmp_path)
    assert (layer.width(), own.crs().authid()) == (120, "EPSG:3857")


@pytest.mark.parametrize("cancel_at", [None, 10, 40, 100])
def test_a_background_task_finishes_or_cancels_cleanly(qgis_app, example, tmp_path, cancel_at):
    parameters = as_text(example) | {"OUTPUT": str(tmp_path / "map.tif"), "OUTPUT_MODEL": str(tmp_path / "model.sdm")}
    feedback = QgsProcessingFeedback()
    if cancel_at:
        feedback.progressChanged.connect(
            lambda done: done >= cancel_at and feedback.cancel(), Qt.ConnectionType.DirectConnection
        )
    assert in_background(qgis_app, "sdm:maxent", parameters, feedback) == (not cancel_at)
    assert sorted(path.name for path in tmp_path.iterdir()) == (
        [] if cancel_at else ["map.qml", "map.tif", "model.sdm"]
    )


@pytest.mark.parametrize("scale", ["suitability", "ror"])
def test_results_arrive_named_and_styled(run, example, scale):
    loaded = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    result = run("maxent", **island(example), SCALE=scale, BACKGROUND_SIZE=500, OUTPUT=loaded, OUTPUT_SAMPLES=loaded)
    details = result.context.layersToLoadOnCompletion()
    assert details[result["OUTPUT"]].name.startswith(
        f"Avis exemplaris: {'relative occurrence rate' if scale == 'ror' else scale}"
    )
    assert details[result["OUTPUT_SAMPLES"]].name == "Avis exemplaris: samples"
    samples = QgsProcessingUtils.mapLayerFromString(result["OUTPUT_SAMPLES"], result.context)
    assert (samples.featureCount(), samples.crs().authid()) == (900, "EPSG:32728")

    processed = QgsProcessingUtils.mapLayerFromString(result["OUTPUT"], result.context)
    details[result["OUTPUT"]].postProcessor().postProcessLayer(processed, result.context, QgsProcessingFeedback())
    for layer in (processed, QgsRasterLayer(result["OUTPUT"])):
        colours = layer.renderer().shader().rasterShaderFunction().colorRampItemList()
        assert (colours[0].color.name(), colours[-1].color.name()) == ("#440154", "#fde725")
        assert colours[-1].value == pytest.approx(
            1 if scale == "suitability" else np.nanmax(read_raster(result["OUTPUT"])), rel=0.5
        )


def test_a_layers_rows_and_types_survive_prediction(run, example, tmp_path):
    run("maxent", **island(example), OUTPUT_MODEL=tmp_path / "model.sdm")
    features = [
        '{"type":"Feature","properties":{"fid":7,"seen":"2020-05-01","count":3,"note":"007"},"geometry":{"type":"Point","coordinates":[-15,-32]}}',
        '{"type":"Feature","properties":{"fid":7,"seen":null,"count":null,"note":null},"geometry":null}',
    ]
    (tmp_path / "sites.geojson").write_text(f'{{"type":"FeatureCollection","features":[{",".join(features)}]}}')
    run(
        "predictpoints",
        MODEL=tmp_path / "model.sdm",
        INPUT=tmp_path / "sites.geojson",
        PREDICTORS=island(example)["PREDICTORS"],
        OUTPUT=tmp_path / "out.gpkg",
    )
    first, second = QgsVectorLayer(str(tmp_path / "out.gpkg")).getFeatures()
    assert [first[name] for name in ("fid", "seen", "count", "note")] == [7, QDate(2020, 5, 1), 3, "007"]
    assert first.geometry().asWkt() == "Point (-15 -32)"
    assert 0 < first["prediction"] < 1
    assert not second["prediction"]
    assert second.geometry().isEmpty()
