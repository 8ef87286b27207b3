"""What the benchmarks share. Run one alone on an idle machine: `make benchmark NAME=maps`.

The tables of docs/methods/accuracy.md and benchmarks.md are written by `table`, whenever a script makes one whole.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from osgeo import gdal

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from services import OFFLINE  # noqa: E402

from tools.qgis_process import WORK, clean_profile, linked_plugin  # noqa: E402

os.environ.update(OFFLINE)
gdal.UseExceptions()

SHARED = ROOT.parent / "shared"
PEERS = Path(os.environ.get("SDM_PEERS", ROOT / ".env-peers")) / "bin"  # Python with elapid, and Rscript
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installed code is compiled once, the peers' and ours
DATA = WORK / "benchmarks"  # large inputs, made once
_TILES = ["TILED=YES", "COMPRESS=DEFLATE"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def timed(work, repeats=1):
    """The least wall time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(command, env=None, repeats=1):
    """The cost of a whole process, in its fastest run."""
    # A child's peak memory starts from that of its parent, so a small go-between starts it and reports.
    report = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); print('\\n', "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", report, *map(str, command)], env=env, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        output, _, peak = done.stdout.rstrip().rpartition("\n")
        costs.append(
            Cost(time.perf_counter() - start, int(peak) / (2**20 if sys.platform == "darwin" else 1024), output)
        )
    return min(costs)


def sdm(algorithm, repeats=1, threads="", **parameters):
    """The cost of a whole qgis_process run."""
    pairs = [
        f"{key}={item}" for key, value in parameters.items() for item in (value if isinstance(value, list) else [value])
    ]
    name = algorithm if ":" in algorithm or algorithm.endswith(".model3") else f"sdm:{algorithm}"
    env = clean_profile(WORK / "home", linked_plugin()) | {"SDM_THREADS": str(threads)}
    return process(["qgis_process", "--json", "run", name, "--", *pairs], env, repeats)


def peer(program, *arguments, repeats=1):
    """The cost of `python` or `Rscript` in the peers' environment, which must not see ours."""
    ours = ("PYTHONPATH", "GDAL_", "PROJ_", "CONDA_PREFIX")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return process([PEERS / program, *arguments], env | {"PROJ_NETWORK": "OFF"}, repeats)


def landscape(layers, height, width):
    """Paths of tiled, deflated float32 rasters of the example island's fields, and of records on it.

    Layers after the third mix those three with noise in changing proportions, as climate variables do.
    """
    from qgis_sdm.core.feedback import Feedback
    from qgis_sdm.prepare.example import write_example

    base, folder = DATA / "island", DATA / f"{height}x{width}"
    if not (base / "README.txt").exists():
        write_example(base, 800, 0, Feedback())
    folder.mkdir(exist_ok=True)
    paths = [folder / f"v{number:02}.tif" for number in range(1, layers + 1)]
    missing = [(number, path) for number, path in enumerate(paths) if not path.exists()]
    options = {"format": "MEM", "width": width, "height": height, "resampleAlg": "bilinear"}
    sources = [
        gdal.Translate("", str(base / f"{name}.tif"), **options)
        for name in ("temperature", "rainfall", "seasonality")
        if missing
    ]
    fields = [source.ReadAsArray() for source in sources]
    for number, path in missing:
        random = np.random.default_rng(number)
        mix = np.eye(3)[number] if number < 3 else random.normal(size=3)
        values = sum(
            np.float32(share / scale) * field for share, scale, field in zip(mix, (4, 300, 2), fields, strict=True)
        )
        values = np.round(
            100 * values + (3 if number < 3 else 30) * random.standard_normal(values.shape, np.float32), 1
        )
        sources[0].GetRasterBand(1).WriteArray(np.where(fields[0] == -9999, np.float32(-9999), values))
        gdal.GetDriverByName("GTiff").CreateCopy(str(path), sources[0], options=[*_TILES, "NUM_THREADS=ALL_CPUS"])
    return paths, base / "occurrences.csv"


def nceas_survey(region, species):
    """The path of the predictors at the sites where a species was sought, and the table of what was found there."""
    paths = (SHARED / "data/nceas").glob(f"{region}test_pa*.csv")
    path = next(path for path in paths if species in pd.read_csv(path, nrows=0))
    return path.with_name(path.name.replace("_pa", "_env")), pd.read_csv(path)


def map_step(model, paths, output, scale):
    """From a model file and rasters to a map, in this process."""
    from qgis_sdm.core.feedback import Feedback
    from qgis_sdm.core.sources import Predictors, RasterSource
    from qgis_sdm.core.threads import single_threaded_blas
    from qgis_sdm.model.file import load_model
    from qgis_sdm.predict.mapping import predict_map
    from qgis_sdm.predict.projection import Projection, ProjectionInputs

    inputs = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in paths)))
    with single_threaded_blas():
        predict_map(Projection.open(load_model(model), inputs, Feedback()), output, scale, None, Feedback())


def gdal_baseline(paths, like=None):
    """The seconds that GDAL needs just to read these rasters, and to write one as we do: `like`, or else the first."""
    model = gdal.Open(str(like or paths[0]))
    values = model.GetRasterBand(1).ReadAsArray()

    def read_and_write():
        for path in paths:
            gdal.Open(str(path)).ReadAsArray()
        with tempfile.TemporaryDirectory() as folder:
            size = (model.RasterXSize, model.RasterYSize, 1, model.GetRasterBand(1).DataType)
            copy = gdal.GetDriverByName("GTiff").Create(f"{folder}/copy.tif", *size, ["COMPRESS=DEFLATE", "ZLEVEL=1"])
            copy.GetRasterBand(1).WriteArray(values)
            del copy

    return timed(read_and_write, 2)


def table(header, rows, name=None):
    """Print a Markdown table. With a `name`, also write it into the manual, under the comment that names it."""
    lines = []
    for row in chain([header, ["---"] * len(header)], rows):
        lines.append(f"| {' | '.join(map(_cell, row))} |\n")
        print(lines[-1], end="", flush=True)
    print(flush=True)
    if name:
        mark = f"<!-- table: {name} -->\n\n"
        (page,) = (page for page in (ROOT / "docs/methods").glob("*.md") if mark in page.read_text(encoding="utf-8"))
        before, _, rest = page.read_text(encoding="utf-8").partition(mark)
        page.write_text(before + mark + "".join(lines) + re.sub(r"\A(\|.*\n)*", "", rest), encoding="utf-8")


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.3g}" if value < 100 else f"{value:,.0f}"
