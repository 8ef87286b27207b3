"""The chance that each cell has been reached, from dated introductions, as rasters for PRIOR."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.ledger import RecordCount
from ...core.reasons import Reason
from ...core.sources import PointSource, RasterSource
from ...geo.grid import Window
from ...geo.ground import places
from ...model.maptags import MapTags
from ...model.scales import Scaling
from ...offsets.rates import open_offsets
from ...offsets.template import Blocks, least_side
from ...rasters.sites import on_grid
from ...rasters.stack import Stack
from ...tables.dates import date_columns, year_spans
from ...tables.reader import read_points
from .kernels import Spread
from .paths import Paths
from .spread import Introductions, chance_reached

MOST_YEARS, LONGEST = 50, 1000

_SNAP = 3  # blocks: ports and river mouths often lie just off a raster's land
_YEARS = re.compile(r"(\d{4})(?::(\d{4})(?::([1-9]\d{0,2}))?)?")
# Chances need no rescaling, so a model that was fitted with one year's takes another year's as it stands.
_TAGS = MapTags("dispersal", "raw", Scaling("share", 0.0))


@dataclass(frozen=True, eq=False)
class Reached:
    blocks: Blocks
    years: Sequence[int]
    chance: Array  # (years, rows, columns)

    def write(self, path: Path, bands: slice, feedback: Feedback) -> None:
        names = [f"reached by {year}" for year in self.years[bands]]
        self.blocks.write(self.chance[bands], path, feedback, names, _TAGS.metadata())


def parse_years(text: str) -> list[int]:
    """Return the years in a typed list of years and start:stop:step ranges, in ascending order."""
    years: set[int] = set()
    for part in re.split(r"[,;\s]+", text.strip(",; ")):
        found = _YEARS.fullmatch(part)
        span = found and range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        if not span:
            raise SdmError(
                f"YEARS has '{part}', but takes years such as '2000, 2020' or a range such as '1990:2020:5'."
            )
        years.update(span)
    if len(years) > MOST_YEARS:
        raise SdmError(f"YEARS has {len(years):,} years, but at most {MOST_YEARS} can be mapped; use a longer step.")
    return sorted(years)


def simulate_dispersal(
    sources: PointSource,
    year_field: str | None,
    template: Stack,
    habitat: RasterSource | None,
    years: Sequence[int],
    spread: Spread,
    seed: int,
    feedback: Feedback,
) -> Reached:
    """Simulate the spread from dated introductions over a template's cells, as in Merow et al. (2016)."""
    if not spread.spread_km > 0:
        raise SdmError("SPREAD_KM must be above 0.")
    quality = _habitat(habitat, template, feedback.part(0, 0.05)) if habitat else None
    blocks = Blocks.of(template, least_side(template.grid), feedback.part(0.05, 0.1), quality)
    paths = Paths(blocks, feedback.part(0.1, 0.15))
    introductions = _introductions(sources, year_field, template, paths, feedback)
    first = int(introductions.year.min())
    if years[0] < first or years[-1] > first + LONGEST:
        raise SdmError(
            f"YEARS must be from {first}, the year of the first introduction, to {first + LONGEST}, but has "
            f"{years[0] if years[0] < first else years[-1]}."
        )
    if blocks.side > 1:
        feedback.note(
            f"The spread is simulated on blocks of {blocks.side} × {blocks.side} cells, {paths.block_km:.3g} km "
            "across, so narrower barriers only slow it or are crossed; crop the TEMPLATE for more detail."
        )
    _warn_of_standstill(paths, introductions, years[-1], spread, feedback)
    chance = np.zeros((len(years), *paths.open.shape), np.float32)
    chance[:, paths.open] = chance_reached(paths, introductions, years, spread, seed, feedback.part(0.15, 1))
    for year, values in zip(years, chance, strict=True):
        feedback.info(f"By {year}, about {np.average(values, weights=blocks.area):.1%} of the area is reached.")
    return Reached(blocks, years, chance)


def _warn_of_standstill(paths: Paths, sources: Introductions, year: int, spread: Spread, feedback: Feedback) -> None:
    km = spread.spread_km * (year - sources.year)
    # Half of the first move lies in the block that it starts from.
    stuck = (km > paths.block_km) & (km * paths.quality[sources.block] < paths.block_km / 2)
    if 0 < km.max() < 2 * paths.block_km:
        feedback.warn(
            f"By {year} the front has moved about {km.max():.3g} km, too little to show on blocks of "
            f"{paths.block_km:.3g} km; check SPREAD_KM, or use a finer or smaller TEMPLATE."
        )
    elif stuck.any():
        feedback.warn(
            f"{stuck.sum():,} of {len(stuck):,} introductions lie where HABITAT is so poor (at most "
            f"{paths.quality[sources.block[stuck]].max():.2g}) that by {year} hardly any front has left them; check "
            "the habitat there, as the species did establish."
        )


def _habitat(source: RasterSource, template: Stack, feedback: Feedback) -> Stack:
    stack, (offset,) = open_offsets("habitat", [source], template.grid, feedback)

    def extremes(_: Window, values: Array) -> tuple[float, float]:
        known = values[1][~np.isnan(values).any(axis=0)]
        return known.min(initial=0), known.max(initial=0)

    limits = np.array([result for _, result in (template + stack).scan(extremes, feedback)])
    low, high = limits.min(), limits.max()
    if low < 0 or not 0.02 < high <= 1 + 1e-6:
        raise SdmError(
            f"HABITAT '{offset.source}' has values from {low:.3g} to {high:.3g} on the template, but must run from 0, "
            "a barrier, to about 1, full speed; use a suitability map, or rescale it."
        )
    return stack


def _introductions(
    source: PointSource, field: str | None, template: Stack, paths: Paths, feedback: Feedback
) -> Introductions:
    points, grid = read_points(source, feedback), template.grid
    column = str(points.column(field).name) if field else next(iter(date_columns(points.table)), None)
    if column is None:
        raise SdmError(
            f"{points.name} has no column such as “year” or “eventDate” to date the introductions; set YEAR_FIELD."
        )
    year, located = year_spans(points.table[column])[:, 0], points.usable
    if (undated := located & ~np.isfinite(year)).any():
        row = int(undated.argmax())
        raise SdmError(
            f"{points.name}, {points.where(row)}: column “{column}” has no four-digit year from 1500 to 2099. Write it "
            "as 1998 or 1998-06-21, or leave that introduction out."
        )
    cells = grid.cells(on_grid(points.xy, points.crs, grid, points.name, feedback))
    on = located & (cells[:, 0] >= 0)
    block = np.full(len(year), -1)
    block[on] = paths.nearest(np.nan_to_num(places(grid, *cells[on].T)), _SNAP * paths.block_km)
    reason = np.select([~located, ~on, block < 0], [points.reason, Reason.OFF_GRID, Reason.NO_HABITAT], "")
    count = RecordCount.of("introductions", points.name, reason)
    if not count.used:
        raise SdmError(f"No introduction can be used; check POINTS_CRS and the TEMPLATE's extent. {count}.")
    (feedback.info if count.used == count.read else feedback.warn)(f"{count}.")
    return Introductions(block[block >= 0], year[block >= 0].astype(int))
