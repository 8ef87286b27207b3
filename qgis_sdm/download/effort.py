"""A target group: the places where a species' wider taxon was recorded, from GBIF's density tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, PolygonSource
from ..geo.crs import WGS84
from ..geo.libgdal import gdal
from .area import Box, box_around, inside
from .gbif import CHECKLIST, FRESH_DAYS, Taxon
from .services import Credit, Service, Services

_SIDE = 512  # pixels
_FINEST = 7  # the last zoom whose tiles are wider than a degree, and so tell no more than the box does
_PIXELS = 8_000_000  # in the box, at most. With a quarter of them, a pixel is still no larger than a climate cell


@dataclass(frozen=True, eq=False)
class TargetGroup:
    name: str
    rank: str
    table: pd.DataFrame  # the `longitude` and `latitude` of each pixel with records, and how many `records` it has
    pixel_degrees: float
    accessed: date

    def points(self) -> PointSource:
        x, y = self.table[["longitude", "latitude"]].to_numpy(float).T
        return PointSource(self.name, None, self.table, x, y, WGS84, presence_field="none")

    @property
    def credit(self) -> Credit:
        source = f"Places where the {self.rank} {self.name} was recorded, from GBIF"
        return Credit(source, "GBIF's terms of use", f"GBIF.org, occurrence density maps, accessed {self.accessed}.")


def get_target_group(
    taxon: Taxon, area: PolygonSource | None, services: Services, feedback: Feedback, rank: str = "auto"
) -> TargetGroup:
    rank = _usual_rank(taxon) if rank == "auto" else rank
    if rank not in taxon.lineage:
        raise SdmError(f"GBIF gives {taxon.name} no {rank}; choose another GROUP_RANK.")
    (key, name), bounds, service = taxon.lineage[rank], box_around(area), services["GBIF"]
    zoom = min(_FINEST, int(math.log(_PIXELS / (bounds.width * bounds.height * (_SIDE / 180) ** 2), 4)))
    tiles, found, days = _tiles(bounds, zoom), [], []
    for done, (x, y) in enumerate(tiles, 1):
        file = _tile(service, key, zoom, x, y, feedback)
        found.append(np.load(file) + np.array([x, y, 0]) * _SIDE)
        days.append(date.fromtimestamp(file.stat().st_mtime))
        feedback.progress(done / len(tiles))
    (column, row, records), pixel = np.concatenate(found).T, 180 / 2**zoom / _SIDE
    table = pd.DataFrame({"longitude": column * pixel - 180, "latitude": 90 - row * pixel, "records": records})
    table = table[inside(area, table.to_numpy(float))].reset_index(drop=True)
    if table.empty:
        raise SdmError(
            f"GBIF's maps show no records of the {rank} {name} there; choose a wider GROUP_RANK in sdm:getoccurrences."
        )
    feedback.note(f"Target group: {len(table):,} places, {111.2 * pixel:.2g} km wide, with records of {name} ({rank}).")
    if area is None:
        feedback.warn(
            "Without an AREA the target group is coarse, and suits only predictors with cells of 10′ or more."
        )
    return TargetGroup(name, rank, table, pixel, min(days))


def _usual_rank(taxon: Taxon) -> str:
    """What one kind of recorder looks for: vascular plants, birds, beetles."""
    names = {name for _, name in taxon.lineage.values()}
    ranks = ["phylum", "class", "order", "family", "genus"]
    start = 0 if names & {"Plantae", "Fungi"} else 1 if "Chordata" in names else 2
    return next((rank for rank in ranks[start:] if rank in taxon.lineage), "kingdom")


def _tiles(bounds: Box, zoom: int) -> list[tuple[int, int]]:
    def span(start: int, end: int) -> range:
        return range(start * 2**zoom // 180, math.ceil(end * 2**zoom / 180))

    columns = {x for half in bounds.halves() for x in span(half.west + 180, half.east + 180)}
    return list(product(sorted(columns), span(90 - bounds.north, 90 - bounds.south)))


def _tile(service: Service, key: str, zoom: int, x: int, y: int, feedback: Feedback) -> Path:
    path = f"/v2/map/occurrence/density/{zoom}/{x}/{y}.mvt?srs=EPSG:4326&taxonKey={key}&checklistKey={CHECKLIST}"

    def write(file: Path) -> None:
        size = file.write_bytes(service.read(path, feedback))
        try:
            pixels = _pixels(file) if size else np.empty((0, 3), int)
        except (RuntimeError, KeyError) as error:
            raise service.unexpected("sent something other than a map tile, or only a part of one") from error
        with file.open("wb") as saved:
            np.save(saved, pixels)

    return service.cached(path, write, FRESH_DAYS)


def _pixels(file: Path) -> Array:
    """The column, row and count of a tile's points, without the margin that repeats its neighbours."""
    tile = gdal.OpenEx(f"MVT:{file}", gdal.OF_VECTOR, ["MVT"], ["CLIP=NO", "METADATA_FILE="])
    found = []
    for layer in map(tile.GetLayer, range(tile.GetLayerCount())):
        for feature in layer:
            shape, total = feature.GetGeometryRef(), feature.GetField("total")
            for point in shape if shape.GetGeometryCount() else [shape]:
                found.append((point.GetX(), _SIDE - point.GetY(), total))  # GDAL counts rows upwards
    pixels = np.array(found, int).reshape(-1, 3)
    return pixels[((pixels[:, :2] >= 0) & (pixels[:, :2] < _SIDE)).all(axis=1)]
