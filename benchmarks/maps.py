"""Occurrences and rasters to a map beside elapid, and the map step beside GDAL's own read and write.

With the argument `small`, only the first size.
"""

import sys
import tempfile
from functools import partial

from harness import ROOT, gdal_baseline, landscape, map_step, peer, sdm, table, timed

from qgis_sdm.core.threads import MAX_THREADS

whole, steps = [], []
for layers, height, width, repeats in [(8, 1800, 2000, 3), (19, 5400, 6000, 1)][: 1 if "small" in sys.argv else 2]:
    paths, records = landscape(layers, height, width)
    size = f"{layers} × {height * width / 1e6:.1f}M"
    with tempfile.TemporaryDirectory() as folder:
        model, output = f"{folder}/model.sdm", f"{folder}/map.tif"
        job = {"OCCURRENCES": records, "PREDICTORS": paths, "VALIDATION": "none", "OUTPUT": output}
        most = sdm("maxent", threads=MAX_THREADS, **job).megabytes
        ours = sdm("maxent", repeats, **job, OUTPUT_MODEL=model)
        theirs = peer(
            "python", ROOT / "benchmarks/peers/elapid_map.py", records, f"{folder}/elapid.tif", *paths, repeats=repeats
        )
        whole.append(
            [size, ours.seconds, ours.megabytes, most, theirs.seconds, theirs.megabytes, theirs.seconds / ours.seconds]
        )
        baseline = gdal_baseline(paths, output)
        for scale in ("suitability", "ror"):
            step = timed(partial(map_step, model, paths, output, scale), repeats)
            memory = sdm("predict", MODEL=model, PREDICTORS=paths, SCALE=scale, OUTPUT=output).megabytes
            steps.append([size, scale, step, baseline, step / baseline, memory])
header = ["ours (s)", "ours (MB)", f"on {MAX_THREADS} threads (MB)", "elapid (s)", "elapid (MB)", "× faster"]
table(["layers × cells", *header], whole, None if "small" in sys.argv else "maps")
table(["layers × cells", "scale", "map step (s)", "GDAL (s)", "ratio", "whole run (MB)"], steps)
