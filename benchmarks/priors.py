"""Priors: how close each bundled chain comes to a known truth, and what the three algorithms cost on a large grid.

python benchmarks/priors.py [accuracy] [small | large]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import harness  # noqa: F401 (it puts the tests on the path)
import numpy as np
import virtual_priors as virtual
from harness import DATA, gdal_baseline, landscape, sdm, table
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

from tools.headless import headless_qgis

SEEDS = 10
CASES = {
    "sampling bias, on access": virtual.sampling_bias,
    "sampling bias, kernel density": partial(virtual.sampling_bias, access=False),
    "dispersal": virtual.dispersal,
    "native range": virtual.native_range,
    "expert map, sharp": virtual.expert_map,
    "expert map, decay": partial(virtual.expert_map, EDGE="decay", RATE=0.2),
    "related taxa": virtual.related_taxa,
    "sequential update": virtual.sequential_update,
    "wrong expert map": virtual.wrong_expert_map,
    "wrong relatives": virtual.wrong_relatives,
}


def run(name, **parameters):
    values = {
        key: list(map(str, value)) if isinstance(value, list) else str(value) for key, value in parameters.items()
    }
    algorithm = QgsApplication.processingRegistry().algorithmById(name)
    algorithm.run(values, QgsProcessingContext(), QgsProcessingFeedback(), {}, False)


def accuracy(folder):
    rows = []
    with headless_qgis():
        run("sdm:exampledata", SIZE=160, OUTPUT_FOLDER=folder / "island")
        for label, make in CASES.items():
            found = [
                make(virtual.World(folder / "island", folder, seed)).errors(run, run, folder) for seed in range(SEEDS)
            ]
            for output in found[0]:
                plain, chain = np.transpose([errors[output] for errors in found])
                rows.append(
                    [
                        label if output == "OUTPUT" else f"{label}, `{output}`",
                        f"{plain.mean():.1%}",
                        f"{chain.mean():.1%}",
                        f"{(chain < plain).sum()} of {SEEDS}",
                    ]
                )
    table(["case", "error of plain Maxent", "of the chain", "chain closer"], rows, "priors")


def cost(folder, height, width):
    (template,), _ = landscape(1, height, width)
    island, output = DATA / "island", folder / "prior.tif"
    expert, group = {"EXPERT_MAP": island / "expert_range.gpkg"}, {"TARGET_GROUP": island / "target_group.csv"}
    sources = virtual.World(island, folder, 0).table("sources", [60], [170], year=1990)
    jobs = {
        "expert map, sharp": ("expertmap", expert),
        "expert map, decay": ("expertmap", expert | {"EDGE": "decay", "EXPERT_SHARE": 0.25}),
        "sampling bias, kernel density": ("samplingbias", group),
        "dispersal, 30 years": ("dispersal", {"SOURCES": sources, "YEARS": 2020, "SPREAD_KM": 5}),
    }
    baseline, rows = gdal_baseline([template]), []
    for label, (algorithm, inputs) in jobs.items():
        spent = sdm(algorithm, TEMPLATE=template, OUTPUT=output, **inputs)
        rows.append([label, spent.seconds, spent.seconds / baseline, spent.megabytes])
    table([f"{height:,} × {width:,} cells", "seconds", "× GDAL's read and write", "peak MB"], rows)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["accuracy", "large"]
    with tempfile.TemporaryDirectory() as scratch:
        for part, size in {"small": (1800, 2000), "large": (5400, 6000)}.items():
            if part in parts:
                cost(Path(scratch), *size)
        if "accuracy" in parts:
            accuracy(Path(scratch))
