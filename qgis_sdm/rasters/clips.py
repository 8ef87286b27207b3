"""Zeros that a clip left round a raster with no NoData value, told from zeros that were measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..geo.grid import Grid, Window
from .files import STATE_ZEROS, Band, Raster
from .names import is_variable
from .products import GRADUAL, NEVER_ZERO, TEMPERATURES, mentions

_DECODED = 2**22  # about the most values that are decoded to judge one file
_FEWEST_ROWS, _MOST_ROWS = 6, 64


@dataclass(frozen=True, eq=False)
class _Suspect:
    """A band with a zero in a corner."""

    band: Band
    grid: Grid
    corners: int  # that are zero
    rows: Array  # evenly spread, as stored

    @property
    def zeros(self) -> Array:
        return self.rows == 0

    @property
    def outer(self) -> Array:
        """The zeros that run in from either side."""
        run = np.logical_and.accumulate
        return run(self.zeros, axis=1) | run(self.zeros[:, ::-1], axis=1)[:, ::-1]

    @property
    def values(self) -> Array:
        return self.rows[np.abs(self.rows) > 0]


def with_clips(bands: Sequence[Band]) -> list[Band]:
    """Return the bands, with those that were clipped set to read as NoData outside the clip.

    Shape alone never shows a clip, as one wood in open country has the same. It takes other bands, or a known
    variable. A word in a free name may raise the question, but never drops a cell.
    """
    rasters = [raster for raster in dict.fromkeys(band.raster for band in bands) if raster is not None]
    suspects = [found for raster in rasters for found in _suspects(raster, [b for b in bands if b.raster is raster])]
    judged: dict[Band, Band] = {}
    unexplained = []
    for suspect in sorted(suspects, key=lambda suspect: suspect.zeros.sum()):
        band, outer = suspect.band, suspect.outer
        if band in judged:
            continue
        alike = [other for other in suspects if suspect.grid.placed(other.grid) == suspect.grid.whole]
        others = [o for o in alike if o is not suspect and (o.zeros & outer).sum() >= 0.9 * outer.sum()]
        unanimous = bool(others) and len(others) + 1 >= sum(not band.categorical for band in bands)
        if not _ends_abruptly(suspect, unanimous):
            continue
        shared = any(0.9 * o.outer.sum() <= outer.sum() and len(np.unique(o.values)) > 1 for o in others)
        names, one_piece = (band.name, *band.titles), _is_one_piece(suspect)
        gradual = is_variable(GRADUAL, names) and (suspect.corners >= 3 or shared or unanimous)
        if is_variable(NEVER_ZERO, names) or gradual or (unanimous and shared and one_piece):
            # Inside the clip a zero may be real, as 0 °C is. It is outside only if a second band has one there too.
            second = min(others, key=lambda other: other.zeros.sum(), default=None)
            far_from_zero = suspect.values.min() > 0.1 * np.ptp(suspect.values)
            witness = None if far_from_zero else second.band if second else _masked_alike(suspect, bands)
        elif not (unanimous or (one_piece and _is_surrounded(suspect)) or mentions(TEMPERATURES, band.wording)):
            continue
        elif not (witness := _masked_alike(suspect, bands)):
            unexplained.append((suspect, shared and one_piece))
            continue
        judged[band] = replace(band, clipped=True, witness=witness)
        for other in others:
            judged.setdefault(other.band, replace(other.band, clipped=True, witness=band))
    judged |= {each.band: _in_doubt(each, shared) for each, shared in unexplained if each.band not in judged}
    return [judged.get(band, band) for band in bands]


def _in_doubt(suspect: _Suspect, shared: bool) -> Band:
    """Keep a band's zeros if it could be a share of cover or a density that falls to zero; else ask the user."""
    band, values = suspect.band, suspect.values
    if shared or 100 < np.median(values) < 50 * values.min() or mentions(TEMPERATURES, band.wording):
        raise SdmError(
            f"The values of '{band.name}' ({band.source}) end abruptly in zeros, which may be real or may be the "
            f"outside of a clip. {STATE_ZEROS}"
        )
    return replace(band, may_be_clipped=True)


def _masked_alike(suspect: _Suspect, bands: Sequence[Band]) -> Band | None:
    """Return a band of the same grid that has NoData where the suspect has its outer zeros."""
    for band in bands:
        if band.raster and suspect.grid.placed(band.raster.grid) == suspect.grid.whole:
            (rows,) = _read(band.raster, [band], _rows(suspect.grid))
            if np.isnan(rows[suspect.outer]).sum() > 0.9 * suspect.outer.sum():
                return band
    return None


def _ends_abruptly(suspect: _Suspect, unanimous: bool) -> bool:
    """Return whether a band's values jump to zero, as at a clip, rather than fade, as rain does into a desert.

    It is `unanimous` if all other predictors are zero there too.
    """
    left, right = suspect.rows[:, :-1], suspect.rows[:, 1:]
    edges = np.abs(left + right)[(left == 0) != (right == 0)]
    steps = np.abs(left - right)[(left != 0) & (right != 0)]
    edges, steps = edges[edges > 0], steps[steps > 0]
    if suspect.band.categorical or not len(edges) or not len(steps):
        return False
    if unanimous and np.median(edges) > 0.5 * np.median(np.abs(suspect.values)):
        return True
    return bool(np.median(edges) > 4 * np.median(steps))


def _is_one_piece(suspect: _Suspect) -> bool:
    """Tell whether the values make one large piece, with few zeros within."""
    from scipy.ndimage import label

    filled = ~suspect.zeros
    if suspect.outer.sum() < 0.8 * suspect.zeros.sum() or filled.mean() < 0.2:
        return False
    pieces = np.bincount(label(filled, np.ones((3, 3)))[0][filled])
    return bool(pieces.max() >= 0.9 * pieces.sum())


def _is_surrounded(suspect: _Suspect) -> bool:
    """Return whether a band is measurements with zeros all round. Among classes, 0 may be one."""
    left, right = suspect.rows[:, :-1], suspect.rows[:, 1:]
    steps = np.count_nonzero((left != right) & (left != 0) & (right != 0))
    classes = not (suspect.values % 1).any() and 4 * steps < len(suspect.values)
    return bool(suspect.corners >= 3 and not classes and suspect.zeros[:, [0, -1]].mean() > 0.6)


def _suspects(raster: Raster, bands: Sequence[Band]) -> list[_Suspect]:
    """Return the bands that have no NoData value and a zero in a corner. Only those are read any further."""
    grid = raster.grid
    if not (bands := [band for band in bands if band.number in raster.decoder.zeros]):
        return []
    corners = [Window(row, column, 1, 1) for row in (0, grid.height - 1) for column in (0, grid.width - 1)]
    counts = dict(zip(bands, (_read(raster, bands, corners) == 0).sum(axis=(1, 2)).tolist(), strict=True))
    if not (bands := [band for band in bands if counts[band]]):
        return []
    sampled = zip(bands, _read(raster, bands, _rows(grid)), strict=True)
    return [_Suspect(band, grid, counts[band], rows) for band, rows in sampled]


def _rows(grid: Grid) -> list[Window]:
    """Return the rows to look at, which follow from the grid alone so that files can be compared."""
    count = min(grid.height, int(np.clip(_DECODED // (256 * grid.width), _FEWEST_ROWS, _MOST_ROWS)))
    return [Window(int((j + 0.5) * grid.height / count), 0, 1, grid.width) for j in range(count)]


def _read(raster: Raster, bands: Sequence[Band], windows: Sequence[Window]) -> Array:
    """Return the stored (bands, windows, columns) values of windows that are one row high."""
    values = np.empty((len(bands), len(windows), 1, windows[0].width), np.float32)
    for j, window in enumerate(windows):
        raster.read(window, bands, list(values[:, j]), stored=True)
    return np.where(np.abs(values) < 1e20, values, np.nan)[:, :, 0]
