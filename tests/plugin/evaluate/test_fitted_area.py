"""A report says how much of the range is projected, where the background covers only a part of the rasters."""

import numpy as np
import pytest
import virtual_priors as virtual
from pages import Parsed
from scipy.spatial import KDTree

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.evaluate.preview.maps import raster_maps
from qgis_sdm.evaluate.preview.summary import MapSummary
from qgis_sdm.model.file import load_model
from qgis_sdm.predict.projection import Projection, ProjectionInputs
from support import read_raster

CELL_KM2 = 2.5**2


def fitted(run, world, records, background):
    """The report's text, its ranges, and the cells of the whole map's range."""
    model, suitability, cut, report = (world.folder / name for name in ("m.sdm", "m.tif", "r.tif", "r.html"))
    inputs = {"OCCURRENCES": records, "BACKGROUND": background, "PREDICTORS": world.predictors, "VALIDATION": "none"}
    run("maxent", **inputs, FEATURES="lq", OUTPUT_MODEL=model, OUTPUT=suitability, OUTPUT_REPORT=report)
    run("threshold", MODEL=model, INPUT=suitability, OUTPUT=cut)
    rasters = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in world.predictors)))
    projection = Projection.open(load_model(model), rasters, Feedback())
    _, ranges = raster_maps(projection.model, MapSummary(projection).preview(Feedback()), (), None, Feedback())
    return Parsed(report).text, ranges, read_raster(cut) == 1


def test_the_headline_is_the_whole_range_and_its_part_beyond_the_buffer(run, example, tmp_path):
    world = virtual.World(example, tmp_path, 0)
    records = world.records("records", world.niche() * (world.east < 150), 60)
    buffer = {"OCCURRENCES": records, "BUFFER_KM": 30, "BACKGROUND_SIZE": 1500}
    run("background", PREDICTORS=world.predictors, **buffer, OUTPUT=tmp_path / "background.gpkg")
    text, ranges, present = fitted(run, world, records, tmp_path / "background.gpkg")
    samples, land = load_model(tmp_path / "m.sdm").samples, ~np.isnan(world.temperature)
    km = KDTree(2.5 * samples.cell[samples.presence]).query(2.5 * np.indices(land.shape).transpose(1, 2, 0))[0]
    whole, beyond = (next(iter(each.above.values())) for each in (ranges, ranges.projected))
    inside = whole - beyond
    assert ranges.total - ranges.projected.total == pytest.approx((land & (km <= 30)).sum() * CELL_KM2, rel=0.05)
    assert inside == pytest.approx((present & (km <= 30)).sum() * CELL_KM2, rel=0.05)
    assert inside + beyond == pytest.approx(present.sum() * CELL_KM2, rel=0.01) and beyond > 0.3 * inside
    assert all(f"{float(f'{km2:.3g}'):,.0f}\nkm² of" in text for km2 in (inside + beyond, beyond))
    assert f"{inside + beyond:,.0f}" in text and f"{beyond:,.0f}" in text and "is a projection" in text


@pytest.mark.parametrize(("count", "by_effort"), [(200, False), (3000, False), (2000, True)])
def test_a_background_of_the_whole_map_leaves_no_projection(run, example, tmp_path, count, by_effort):
    world = virtual.World(example, tmp_path, 1)
    background = world.records("background", world.effort if by_effort else np.isfinite(world.temperature) * 1.0, count)
    text, ranges, _ = fitted(run, world, world.records("records", world.niche(), 60), background)
    assert ranges.projected is None and "is a projection" not in text
