"""sdm:scenarios, against the single steps that it stands for."""

import numpy as np
import pandas as pd
import pytest

from support import read_raster, shared

AREAS = ["lost_km2", "kept_km2", "gained_km2", "change_percent"]


def by_hand(run, model, folder, name, **rasters):
    """The paths of a map and its range."""
    suitability, cut = folder / f"{name}.tif", folder / f"{name}_range.tif"
    run("predict", MODEL=model, OUTPUT=suitability, **rasters)
    run("threshold", MODEL=model, INPUT=suitability, OUTPUT=cut)
    return suitability, cut


def test_worldclims_futures_go_in_as_they_are_and_give_what_the_single_steps_give(run, tmp_path):
    data, model, out = shared("data/myrcia"), tmp_path / "model.sdm", tmp_path / "out"
    today = data / "Current_variables.tif"
    run("maxent", OCCURRENCES=data / "occ_data.csv", PREDICTORS=today, CATEGORICAL="SoilType", OUTPUT_MODEL=model)
    result = run("scenarios", MODEL=model, PREDICTORS=today, SCENARIO_FOLDER=data, OUTPUT_FOLDER=out)
    changes = pd.read_csv(out / "changes.csv")
    assert len(changes) == result["SCENARIO_COUNT"] == 8
    before = by_hand(run, model, tmp_path, "today", PREDICTORS=today)[1]
    for (pathway, period), rows in changes.groupby(["pathway", "period"]):
        maps = []
        for row in rows.itertuples():
            future = data / f"wc2.1_10m_bioc_{row.climate_model}_{pathway}_{period}.tif"
            paths = by_hand(run, model, tmp_path, future.stem, PREDICTORS=future, PRESENT_PREDICTORS=today)
            change = run("rangechange", BEFORE=before, AFTER=paths[1])
            assert [getattr(row, name) for name in AREAS] == pytest.approx([change[name.upper()] for name in AREAS])
            maps.append([read_raster(path) for path in paths])
        for name, expected in zip(["mean", "agreement"], np.mean(maps, axis=0), strict=True):
            np.testing.assert_allclose(read_raster(out / f"{pathway}_{period}/{name}.tif"), expected, atol=1e-6)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "as unchanging: SoilType" in page
    assert "as unchanging: SoilType" in result.log
