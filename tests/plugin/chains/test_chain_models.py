"""Every bundled chain's model can be projected from what the chain saves."""

import numpy as np
import pytest
import virtual_priors as virtual
from qgis.core import QgsProcessingException

from support import island, read_raster

QUICK = {"BACKGROUND_SIZE": 500}


def saved(folder, *names):
    return {name: folder / f"{name}.{'sdm' if name.endswith('MODEL') else 'tif'}" for name in names}


def check_predicts_its_map(run, files, predictors, **priors):
    again = files["OUTPUT"].with_name("again.tif")
    results = run("predict", MODEL=files["OUTPUT_MODEL"], PREDICTORS=predictors, **priors, OUTPUT=again)
    np.testing.assert_allclose(read_raster(again), read_raster(files["OUTPUT"]), atol=1e-4)
    assert "prior" not in results.warnings


@pytest.mark.parametrize("make", virtual.APPLICATIONS, ids=lambda make: make.__name__)
def test_a_prior_chains_model_gives_its_map_again(qgis_app, run, example, tmp_path, make):
    case = make(virtual.World(example, tmp_path, 0))
    chain = qgis_app.processingRegistry().algorithmById(f"sdm:{case.chain}")
    names = ("OUTPUT", "OUTPUT_MODEL", "OUTPUT_PRIOR", "OUTPUT_PRIOR_MODEL")
    files, predictors = saved(tmp_path, *filter(chain.parameterDefinition, names)), case.inputs["PREDICTORS"]
    forecast = {"YEARS": "2020, 2035", "RUNS": 10} if "YEARS" in case.inputs else {}
    run(case.chain, **case.inputs | forecast, **QUICK, FEATURES="lq", **files)
    check_predicts_its_map(run, files, predictors, PRIOR=files.get("OUTPUT_PRIOR"))
    if "OUTPUT_PRIOR_MODEL" in files:
        run("predict", MODEL=files["OUTPUT_PRIOR_MODEL"], PREDICTORS=predictors, SCALE="raw", OUTPUT=tmp_path / "p.tif")
        check_predicts_its_map(run, files, predictors, PRIOR=tmp_path / "p.tif")


def test_the_tuning_chains_model_gives_its_map_again(run, example, tmp_path):
    inputs, files = island(example, ("temperature", "rainfall")), saved(tmp_path, "OUTPUT", "OUTPUT_MODEL")
    run("tuningchain", **inputs, **QUICK, GRID="FEATURES=l,lq", **files)
    check_predicts_its_map(run, files, inputs["PREDICTORS"])


@pytest.mark.parametrize("edge", [{}, {"EDGE": "decay", "RATE": 0.2}], ids=["sharp", "decay"])
def test_the_expert_chains_model_predicts_with_the_same_polygon(run, example, tmp_path, edge):
    world = virtual.World(example, tmp_path, 0)
    inputs, files = virtual.expert_map(world, **edge).inputs, saved(tmp_path, "OUTPUT", "OUTPUT_MODEL")
    run("expertchain", **inputs, **QUICK, **files)
    check_predicts_its_map(run, files, inputs["PREDICTORS"], EXPERT_MAP=inputs["EXPERT_MAP"])
    given = {"MODEL": files["OUTPUT_MODEL"], "PREDICTORS": inputs["PREDICTORS"], "OUTPUT": tmp_path / "other.tif"}
    assert "not that of the fit" in run("predict", **given, EXPERT_MAP=world.range_map(200, 390)).warnings
    with pytest.raises(QgsProcessingException, match="fitted with a prior"):
        run("predict", **given)


@pytest.mark.parametrize("kept", [(), ("NATIVE_TARGET_GROUP",)])
def test_the_native_range_chain_runs_without_target_groups(run, example, tmp_path, kept):
    inputs = virtual.native_range(virtual.World(example, tmp_path, 0)).inputs
    inputs = {name: value for name, value in inputs.items() if name in kept or "TARGET_GROUP" not in name}
    files = saved(tmp_path, "OUTPUT", "OUTPUT_MODEL", "OUTPUT_PRIOR", "OUTPUT_PRIOR_MODEL")
    warnings = run("nativerangechain", **inputs, **QUICK, FEATURES="lq", **files).warnings
    assert "not corrected in the invaded range" in warnings
    assert ("not corrected in the native range" in warnings) == (not kept)
    alone = {"OCCURRENCES": inputs["OCCURRENCES"], "PREDICTORS": inputs["PREDICTORS"], "PRIOR": files["OUTPUT_PRIOR"]}
    run("maxent", **alone, **QUICK, FEATURES="lq", OUTPUT=tmp_path / "alone.tif")
    np.testing.assert_allclose(read_raster(files["OUTPUT"]), read_raster(tmp_path / "alone.tif"), atol=1e-4)
