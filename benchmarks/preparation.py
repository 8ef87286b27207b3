"""Reading a GBIF download, thinning, study areas, and the memory of background and correlation. `--small` is quick."""

import csv
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from harness import DATA, landscape, sdm, table, timed

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PointSource
from qgis_sdm.geo.borders import borders_file
from qgis_sdm.prepare.limits import Limits
from qgis_sdm.prepare.records import import_occurrences, thin_by_distance
from qgis_sdm.prepare.studyarea import study_area

SMALL = "--small" in sys.argv
ROWS = 100_000 if SMALL else 1_000_000
RASTERS = (4, 1800, 2000) if SMALL else (13, 5400, 6000)
# West, south, east and north. The corners of each box lie at sea or over a border.
COUNTRIES = {"US": (-123, 32, -76, 49), "BR": (-60, -23, -39, -2), "FR": (-1, 43, 7, 50), "AU": (115, -34, 152, -17)}


def download_rows(start, count):
    """Made-up records in the 50 columns of GBIF's simple format, with its gaps and stray quotes."""
    random, ids = np.random.default_rng(start), np.arange(start, start + count)

    def text(pattern, kinds):
        return np.array([pattern.format(i) for i in range(kinds)], object)[random.integers(kinds, size=count)]

    def sometimes(values, share):
        return pd.Series(values).where(random.random(count) < share)

    def words(names, kinds):
        return {name: text(name[:7] + " {}", kinds) for name in names.split()}

    year, located = random.integers(1900, 2025, count), random.random(count) < 0.9
    country = random.integers(len(COUNTRIES), size=count)
    boxes = np.array(list(COUNTRIES.values()))[country]
    lon, lat = random.uniform(boxes[:, :2], boxes[:, 2:]).round(6).T
    lon[random.random(count) < 0.01] *= -1
    return pd.DataFrame(
        {
            "gbifID": 10**9 + ids,
            "datasetKey": text("50c9509d-22c7-4a22-a47d-8c48425ef{:03}", 200),
            "occurrenceID": [f"urn:catalog:OBS{i}" for i in ids],
            **words("kingdom phylum class order family genus species infraspecificEpithet taxonRank", 1),
            **words("scientificName verbatimScientificName verbatimScientificNameAuthorship", 5),
            "countryCode": np.array(list(COUNTRIES))[country],
            "locality": np.where(random.random(count) < 0.002, '"El Alto', text("Río Nuñez, {} km N", 20_000)),
            **words("stateProvince", 300),
            "occurrenceStatus": np.where(random.random(count) < 0.02, "ABSENT", "PRESENT"),
            "individualCount": sometimes(random.integers(1, 9, count), 0.5).astype("Int64"),
            "publishingOrgKey": text("28eb1a3f-1c15-4a95-931a-4af90ecb5{:03}", 50),
            "decimalLatitude": np.where(located, lat, np.nan),
            "decimalLongitude": np.where(located, lon, np.nan),
            "coordinateUncertaintyInMeters": sometimes(random.integers(1, 9000, count), 0.6),
            "coordinatePrecision": "",
            "elevation": sometimes(random.integers(0, 4000, count), 0.2),
            **dict.fromkeys(["elevationAccuracy", "depth", "depthAccuracy"], ""),
            "eventDate": [f"{each}-06-15" for each in year],
            "day": 15,
            "month": 6,
            "year": year,
            "taxonKey": 2436353,
            "speciesKey": 2436353,
            "basisOfRecord": np.where(random.random(count) < 0.01, "FOSSIL_SPECIMEN", "HUMAN_OBSERVATION"),
            **words("institutionCode collectionCode", 50),
            "catalogNumber": [f"{i:08}" for i in ids],
            **dict.fromkeys(["recordNumber", "identifiedBy", "dateIdentified"], ""),
            **words("license rightsHolder recordedBy", 2000),
            **dict.fromkeys(["typeStatus", "establishmentMeans"], ""),
            "lastInterpreted": text("2024-03-01T10:20:30.{:03}Z", 1000),
            **words("mediaType issue", 10),
        }
    )


def reading():
    path = DATA / f"download_{ROWS}.csv"
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        with draft.open("w", encoding="utf-8", newline="") as file:
            for start in range(0, ROWS, 100_000):
                rows = download_rows(start, 100_000)
                rows.to_csv(file, sep="\t", index=False, header=not start, quoting=csv.QUOTE_NONE)
        draft.replace(path)
    baseline = timed(lambda: pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE))
    source = PointSource("gbif", str(path))
    if not borders_file():
        sys.exit("QGIS's world map is missing, so the cleaning cannot be timed.")
    ours = timed(lambda: import_occurrences(source, Limits(5000, 1950), Feedback()))
    header = ["GBIF rows", "MB", "pandas reads (s)", "we read and clean (s)", "ratio (target: 4)"]
    table(header, [[f"{ROWS:,}", path.stat().st_size / 1e6, baseline, ours, ours / baseline]])


def thin(source, kept):
    kept.append((thin_by_distance(source, 10, None, 0, Feedback()).reason == "").sum())


def thinning():
    def spread(random, count):
        return random.random((count, 2)) * 60 * (count / 1e6) ** 0.5  # the same density at each size

    def clustered(random, count):
        return random.uniform(0, 40, (20, 2))[random.integers(20, size=count)] + random.normal(0, 0.1, (count, 2))

    rows = []
    for pattern in (spread, clustered):
        seconds, kept = [], []
        for count in (ROWS // 10, ROWS):
            points = pd.DataFrame(pattern(np.random.default_rng(0), count), columns=["lon", "lat"])
            seconds.append(timed(partial(thin, PointSource("points", table=points), kept)))
        rows.append([pattern.__name__, *seconds, seconds[1] / seconds[0], f"{kept[1]:,}"])
    table(["thinning to 10 km", f"{ROWS // 10:,} points (s)", f"{ROWS:,} points (s)", "ratio", "kept"], rows)


def study_areas():
    random = np.random.default_rng(0)
    towns = random.uniform((-10, 35), (40, 65), (300, 2))
    places = towns[random.integers(300, size=ROWS // 10)] + random.normal(0, 0.7, (ROWS // 10, 2))
    source = PointSource("points", table=pd.DataFrame(places, columns=["lon", "lat"]))
    cases = [("buffer", 1000), ("buffer", 100), ("buffer", 10), ("hull", 100)]
    rows = [[shape, km, timed(partial(study_area, source, Feedback(), shape, km))] for shape, km in cases]
    table([f"study area of {len(places):,} records", "km", "seconds"], rows)


def memory():
    paths, occurrences = landscape(*RASTERS)
    with tempfile.TemporaryDirectory() as folder:
        points = {"PREDICTORS": paths, "OUTPUT": f"{folder}/points.gpkg"}
        costs = {
            "background": sdm("background", **points),
            "background in a buffer": sdm("background", **points, OCCURRENCES=occurrences, BUFFER_KM=10),
            "correlation": sdm(
                "correlation", PREDICTORS=paths, OUTPUT_TABLE=f"{folder}/a.csv", OUTPUT_REPORT=f"{folder}/a.html"
            ),
        }
    header = ["{} layers of {:,} × {:,}".format(*RASTERS), "whole process (s)", "peak MB (target: 700)"]
    table(header, [[name, cost.seconds, cost.megabytes] for name, cost in costs.items()])


if __name__ == "__main__":
    reading()
    thinning()
    study_areas()
    memory()
