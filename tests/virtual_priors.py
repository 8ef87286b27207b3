"""A virtual species on the example island for each use of a prior, with its true distribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from osgeo import gdal

from qgis_sdm.geo.crs import WGS84, transform
from support import read_raster, write_polygon

NAMES = ("temperature", "rainfall", "seasonality")


@dataclass
class Case:
    chain: str
    inputs: dict
    truths: dict  # by the chain's output
    plain: dict | None = None  # what plain Maxent is given, if not the chain's OCCURRENCES

    def errors(self, run_chain, run, folder):
        """By output: the share of the true distribution that plain Maxent's map and the chain's misplace."""
        maps = {name: folder / f"{name}.tif" for name in self.truths}
        run_chain(f"sdm:{self.chain}", **self.inputs, **maps, SCALE="ror")
        inputs = {name: self.inputs[name] for name in ("OCCURRENCES", "PREDICTORS")} | (self.plain or {})
        run("sdm:maxent", **inputs, OUTPUT=folder / "plain.tif", SCALE="ror", VALIDATION="none")
        return {
            name: [
                np.nansum(np.abs(read_raster(path) - truth / np.nansum(truth))) / 2
                for path in (folder / "plain.tif", maps[name])
            ]
            for name, truth in self.truths.items()
        }


class World:
    def __init__(self, example, folder, seed):
        self.example, self.folder, self.random = example, folder, np.random.default_rng(seed)
        self.predictors = [example / f"{name}.tif" for name in NAMES]
        self.temperature, self.rainfall, self.effort = (
            read_raster(example / f"{name}.tif") for name in ("temperature", "rainfall", "effort")
        )
        dataset = gdal.Open(str(self.predictors[0]))
        self._crs, (self._left, cell, _, self._top, _, _) = dataset.GetProjection(), dataset.GetGeoTransform()
        self.south, self.east = (np.indices(self.effort.shape) + 0.5) * cell / 1000  # km

    def niche(self, optimum=16.0, breadth=2.5):
        return np.exp(-0.5 * ((self.temperature - optimum) / breadth) ** 2) / (1 + np.exp((900 - self.rainfall) / 200))

    def degrees(self, east, south):
        return transform(
            np.column_stack([self._left + 1000 * np.asarray(east), self._top - 1000 * np.asarray(south)]),
            self._crs,
            WGS84,
        )

    def table(self, name, east, south, **columns):
        table = pd.DataFrame(self.degrees(east, south), columns=["longitude", "latitude"]).assign(**columns)
        table.to_csv(self.folder / f"{name}.csv", index=False)
        return self.folder / f"{name}.csv"

    def records(self, name, rate, count):
        chance = np.nan_to_num(rate).ravel()
        cells = self.random.choice(len(chance), count, p=chance / chance.sum())
        return self.table(name, self.east.flat[cells], self.south.flat[cells])

    def range_map(self, west, east):
        return write_polygon(
            self.folder / "range.geojson", *self.degrees([west, east, east, west], [20, 20, 280, 280]).tolist()
        )

    def case(self, chain, rate, count, truths, plain=None, **inputs):
        inputs |= {"OCCURRENCES": self.records("records", rate, count), "PREDICTORS": self.predictors}
        return Case(chain, inputs, truths, plain)


def sampling_bias(world, access=True):
    """200 records, made mostly near roads; and 3,000 of a target group."""
    truth = world.niche()
    group = {"TARGET_GROUP": world.records("group", world.effort, 3000)}
    group |= {"ACCESS": world.example / "road_distance.tif"} if access else {}
    return world.case("biaschain", truth * world.effort, 200, {"OUTPUT": truth}, **group)


def dispersal(world):
    """150 records, 30 years after an introduction. It spread at 4 km a year, and the prior is told 5."""
    potential = world.niche(18, 3)
    realised = potential / (1 + np.exp((np.hypot(world.east - 60, world.south - 170) - 4 * 30) / 8))
    sources = world.table("sources", [60], [170], year=1990)
    truths = {"OUTPUT": realised, "OUTPUT_POTENTIAL": potential}
    return world.case("dispersalchain", realised, 150, truths, SOURCES=sources, YEARS="2020", SPREAD_KM=5, RUNS=50)


def native_range(world):
    """25 records in the east, and 300 in the native west, where it likes 0.5 °C less. Both are mostly near roads."""
    truth, home = world.niche(16.5), world.east < 200
    native = {
        "NATIVE_OCCURRENCES": world.records("native", world.niche() * world.effort * home, 300),
        "NATIVE_TARGET_GROUP": world.records("native_group", world.effort * home, 2000),
        "TARGET_GROUP": world.records("group", world.effort * ~home, 2000),
    }
    halves = {}
    for name, window in (("NATIVE_", (0, 0, 80, 120)), ("", (80, 0, 80, 120))):
        (world.folder / f"{name}half").mkdir(exist_ok=True)
        paths = [world.folder / f"{name}half" / f"{layer}.tif" for layer in (*NAMES, "road_distance")]
        for path in paths:
            gdal.Translate(str(path), str(world.example / path.name), srcWin=window)
        halves |= {f"{name}PREDICTORS": paths[:-1], f"{name}ACCESS": paths[-1]}
    case = world.case("nativerangechain", truth * world.effort * ~home, 25, {"OUTPUT": truth[:, 80:]}, **native)
    case.inputs |= halves
    return case


def expert_map(world, drawn=(20, 170), **edge):
    """40 records. A competitor keeps it west of a line, which the expert draws 15 km too far east."""
    truth = world.niche() / (1 + np.exp((world.east - 155) / 8))
    return world.case("expertchain", truth, 40, {"OUTPUT": truth}, EXPERT_MAP=world.range_map(*drawn), **edge)


def related_taxa(world, optima=(14.5, 16, 17, 18)):
    """10 records, and 300 of four relatives whose optima are up to 2 °C from its own."""
    truth, pooled = world.niche(), sum(niche / np.nansum(niche) for niche in map(world.niche, optima))
    return world.case("relativeschain", truth, 10, {"OUTPUT": truth}, RELATIVES=world.records("relatives", pooled, 300))


def sequential_update(world):
    """300 museum records from near roads, then 40 from an even survey. Plain Maxent gets all 340."""
    truth = world.niche()
    first = world.records("museum", truth * world.effort, 300)
    case = world.case(
        "updatechain",
        truth,
        40,
        {"OUTPUT": truth},
        {"OCCURRENCES": world.folder / "pooled.csv"},
        FIRST_OCCURRENCES=first,
        FIRST_BIAS=world.example / "effort.tif",
    )
    pd.concat(map(pd.read_csv, (first, case.inputs["OCCURRENCES"]))).to_csv(world.folder / "pooled.csv", index=False)
    return case


def wrong_expert_map(world):
    """The same species as for the expert map, but the range is drawn on the wrong side of the island."""
    return expert_map(world, (200, 390))


def wrong_relatives(world):
    """The same species as for related taxa, but its relatives like 5 to 7 °C more."""
    return related_taxa(world, (21, 22, 22, 23))


APPLICATIONS = (sampling_bias, dispersal, native_range, expert_map, related_taxa, sequential_update)
