"""Each map tool beside GDAL's own read of its inputs and write of its map, and the memory of a whole run.

With the argument `small`, only the first size.
"""

import sys
import tempfile
from functools import partial

from harness import gdal_baseline, landscape, sdm, table, timed

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.model.file import load_model
from qgis_sdm.predict.change import range_change
from qgis_sdm.predict.mess import novelty_map
from qgis_sdm.predict.overlap import overlaps
from qgis_sdm.predict.projection import Projection, ProjectionInputs
from qgis_sdm.predict.threshold import threshold_map
from qgis_sdm.predict.uncertainty import predict_with_uncertainty

RULE = "max-sensitivity-specificity"


def measure(paths, records, folder, repeats):
    file, first, second, before, after, output = (
        f"{folder}/{name}" for name in ("a.sdm", "a.tif", "b.tif", "before.tif", "after.tif", "output.tif")
    )
    sdm("maxent", OCCURRENCES=records, PREDICTORS=paths[:2], VALIDATION="none", OUTPUT=second)
    sdm("maxent", OCCURRENCES=records, PREDICTORS=paths, OUTPUT=first, OUTPUT_MODEL=file)
    model, predictors = load_model(file), Predictors(tuple(RasterSource(str(path)) for path in paths))
    maps, ranges = ([RasterSource(path) for path in pair] for pair in ((first, second), (before, after)))
    threshold_map(maps[0], model, RULE, None, before, Feedback())
    threshold_map(maps[1], None, "value", 0.5, after, Feedback())

    def uncertainty(path, feedback):
        projection = Projection.open(load_model(file), ProjectionInputs(predictors), feedback)
        predict_with_uncertainty(projection, None, path, "suitability", None, feedback)

    on_layers, on_map = {"MODEL": file, "PREDICTORS": paths}, {"MODEL": file, "INPUT": first}
    for name, work, inputs, parameters in [
        ("threshold", partial(threshold_map, maps[0], model, RULE, None), [first], on_map),
        ("rangechange", partial(range_change, *ranges), [before, after], {"BEFORE": before, "AFTER": after}),
        ("overlap", partial(overlaps, maps), [first, second], {"MAPS": [first, second]}),
        ("novelty", lambda path, told: novelty_map(model, predictors, None, path, None, told), paths, on_layers),
        ("predict", uncertainty, paths, on_layers),
    ]:
        destination = "OUTPUT_UNCERTAINTY" if name == "predict" else "OUTPUT"
        memory = sdm(name, **parameters, **{destination: output}).megabytes
        with single_threaded_blas():
            seconds = timed(partial(work, output, Feedback()), repeats)
        baseline = gdal_baseline(inputs, output)
        yield [f"{name}, {destination}", seconds, baseline, seconds / baseline, memory]
    memory = sdm("threshold", **on_map, OUTPUT_POLYGONS=f"{folder}/range.gpkg").megabytes
    yield ["threshold, OUTPUT_POLYGONS", "", "", "", memory]


rows = []
for height, width, repeats in [(1800, 2000, 3), (5400, 6000, 1)][: 1 if "small" in sys.argv else 2]:
    with tempfile.TemporaryDirectory() as scratch:
        size = f"{height * width / 1e6:.1f}M"
        rows += [[size, *row] for row in measure(*landscape(8, height, width), scratch, repeats)]
table(["cells", "tool (8 predictors, 4 folds)", "ours (s)", "GDAL (s)", "ratio", "whole run (MB)"], rows)
