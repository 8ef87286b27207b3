"""The shortcut for the uncertainty of large maps, against the exact map and against the truth."""

import numpy as np
import pytest
from known_truth import Landscape

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.geo.libgdal import gdal
from qgis_sdm.predict import uncertainty
from qgis_sdm.predict.novel import Novelty
from qgis_sdm.predict.projection import Projection, ProjectionInputs
from support import read_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def species(example):
    return Landscape.island(example).species(0, sharp=False)


@pytest.fixture(scope="module")
def model(species):
    return species.fit(100, method="auto", validation="none", background_size=2000)


@pytest.fixture
def errors(tmp_path, monkeypatch):
    """A function that maps the standard error, exactly or as if the small island were large."""

    def mapped(model, paths, exact=False, **inputs):
        monkeypatch.setattr(uncertainty, "MOST_EXACT", 10**9 if exact else 0)
        monkeypatch.setattr(uncertainty, "_SAMPLE", 4000)
        predictors = Predictors(tuple(RasterSource(str(path)) for path in paths))
        projection = Projection.open(model, ProjectionInputs(predictors, trust_units=True, **inputs), Feedback())
        uncertainty.predict_with_uncertainty(projection, None, tmp_path / "se.tif", "suitability", None, Feedback())
        return read_raster(tmp_path / "se.tif")

    return mapped


def assert_close(estimated, exact):
    assert 0 < np.nanmean(np.abs(estimated - exact)) < 0.25 * np.nanmean(exact)
    assert np.nanmean(estimated) == pytest.approx(np.nanmean(exact), rel=0.1)


def test_the_estimate_follows_the_exact_map_and_covers_the_truth_as_often(species, model, errors):
    estimated, exact = (errors(model, species.land.paths, exact) for exact in (False, True))
    assert np.array_equal(np.isnan(estimated), np.isnan(exact))
    assert_close(estimated, exact)
    mapped, truth = (
        model.estimator.scaling.apply(model.estimator.score(species.land.values)),
        species.on_scale("cloglog"),
    )
    covered = [np.abs(mapped - truth) <= 2 * each[tuple(species.land.cells.T)] for each in (estimated, exact)]
    ours, theirs = (each[(truth > 0.1) | (mapped > 0.1)].mean() for each in covered)
    assert ours > max(0.85, theirs - 0.02)


def test_a_novel_climate_keeps_its_uncertainty(example, species, model, errors):
    paths = [example / "future/temperature.tif", example / "future/rainfall.tif", *species.land.paths[2:]]
    cells = tuple(species.land.cells.T)
    novel = Novelty(model)(np.array([read_raster(path)[cells] for path in paths], np.float32).T)
    assert novel.mean() > 0.05
    assert_close(*(errors(model, paths, exact)[cells][novel] for exact in (False, True)))


def test_a_small_patch_of_strange_conditions_is_exact(species, model, errors, tmp_path):
    patch, raster = (
        tuple(species.land.cells[5000:5010].T),
        gdal.Translate(str(tmp_path / "rainfall.tif"), str(species.land.paths[1])),
    )
    values = raster.ReadAsArray()
    values[patch] = 3 * values.max()
    raster.GetRasterBand(1).WriteArray(values)
    del raster
    paths = [species.land.paths[0], tmp_path / "rainfall.tif", *species.land.paths[2:]]
    np.testing.assert_allclose(*(errors(model, paths, exact)[patch] for exact in (False, True)), atol=1e-5)


def test_neither_windows_nor_threads_change_the_estimate(species, model, errors, tmp_path, monkeypatch):
    whole, tiles = errors(model, species.land.paths), ["TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=32"]
    for path in species.land.paths:
        gdal.Translate(str(tmp_path / path.name), str(path), creationOptions=tiles)
    monkeypatch.setattr("qgis_sdm.rasters.stack._WINDOW_CELLS", 2048)
    for threads in "13":
        monkeypatch.setenv("SDM_THREADS", threads)
        tiled = errors(model, [tmp_path / path.name for path in species.land.paths])
        np.testing.assert_allclose(tiled, whole, atol=1e-4)


def test_classes_a_prior_and_an_effect_of_place_are_allowed_for(example, species, errors):
    land = Landscape([*species.land.paths[:2], example / "landcover.tif"], ("temperature", "rainfall"))
    options = {"categorical": "landcover", "prior": example / "effort.tif", "spatial": True, "background_size": 2000}
    model = land.species(0, sharp=False).fit(100, method="auto", validation="none", **options)
    prior = (RasterSource(str(example / "effort.tif")),)
    assert_close(*(errors(model, land.paths, exact, prior=prior) for exact in (False, True)))
