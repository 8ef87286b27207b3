"""Fits and maps as in QGIS for Windows, with no BLAS in NumPy and no threadpoolctl, beside their usual CPU times.

`make test-no-blas` builds that NumPy. With the argument `small`, the map is a quarter of the size.
"""

import json
import os
import sys
import tempfile
import time
import warnings

from harness import ROOT, landscape, process, table

import qgis_sdm as sdm
from qgis_sdm.core.linalg import NUMPY_HAS_BLAS

METHODS = ("maxent", "auto", "plugandplay", "ulsif", "lobag", "neuralnetwork")
SIDE = 450 if "small" in sys.argv else 900


def cpu_seconds(work, *arguments, **options):
    """The least of up to three calls, and their result."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.process_time()
        result = work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def measure(paths, records):
    import sklearn.svm
    import sklearn.tree  # noqa: F401

    sys.modules["threadpoolctl"] = None  # for us: scikit-learn cannot load without it
    warnings.simplefilter("ignore")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            seconds[f"{method}, fit"], model = cpu_seconds(sdm.fit, records, predictors=paths, method=method)
            seconds[f"{method}, map"], _ = cpu_seconds(sdm.predict_raster, model, paths, f"{folder}/map.tif")
    return seconds


inputs = landscape(8, SIDE, SIDE)
if "measure" in sys.argv:
    print(json.dumps([NUMPY_HAS_BLAS, measure(*inputs)]))
else:
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    (has_blas, usual), (still_has, without) = (
        json.loads(process([sys.executable, *sys.argv, "measure"], env | {"PYTHONPATH": str(path)}).output)
        for path in ("", os.environ.get("SDM_NO_BLAS", ROOT / ".env-no-blas"))
    )
    if still_has or not has_blas:
        sys.exit("This needs a NumPy with BLAS, and the one without that `make test-no-blas` builds.")
    rows = [[job, usual[job], without[job], without[job] / usual[job]] for job in usual]
    table([f"job (8 × {SIDE**2 / 1e6:.1f}M cells)", "usual (s)", "no BLAS (s)", "ratio"], rows)
