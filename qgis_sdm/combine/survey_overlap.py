"""Records that are the surveys themselves. Left in, they would make the records model look right where it is tested."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array, row_keys
from ..core.samples import Samples
from ..geo.crs import WGS84, is_geographic
from ..geo.distances import in_space
from ..geo.locations import Locations
from ..model.folds import rows_identify_sites
from ..model.place import locations

_METRES = 15  # coordinates in degrees are often published with four decimals
_OF_EXTENT = 1e-3  # so that sites stay apart in a small plot, or in units larger than metres
_DECIMALS = (2, 3)  # of degrees, in records that were rounded by more than _METRES


def at_sites(points: Locations, sites: Locations) -> Array:
    """Return a mask of the points that lie at one of the sites, or are one with its degrees rounded."""
    from scipy.spatial import KDTree

    crs = points.crs or sites.crs
    ours, theirs = (1000 * in_space(*xy.T) if is_geographic(crs) else xy for xy in (points.to(crs), sites.to(crs)))
    known, theirs = np.isfinite(ours).all(axis=1), theirs[np.isfinite(theirs).all(axis=1)]
    near = np.zeros(len(ours), bool)
    if len(theirs) and known.any():
        reach = min(_METRES, _OF_EXTENT * np.ptp(ours[known], axis=0).max())
        near[known] = KDTree(theirs).query(ours[known])[0] <= reach
    return near | _rounded_from(points.to(WGS84), sites.to(WGS84)) if points.crs and sites.crs else near


def _rounded_from(points: Array, sites: Array) -> Array:
    """Return a mask of the (n, 2) points that are sites with their degrees rounded.

    Noise from another CRS is ignored.
    """
    rounded = np.vstack([sites[np.isfinite(sites).all(axis=1)].round(decimals) for decimals in _DECIMALS])
    return np.isin(row_keys(points.round(6)), row_keys(rounded.round(6)))


def repeated_rows(records: Samples, surveys: Samples) -> Array | None:
    """Return a mask of a model's records and true absences that are at surveyed sites. None if that cannot be told.

    What the survey found there plays no part, or the records that remain would lean against the surveys.
    """
    evidence = records.presence | records.absences
    if (ours := locations(records)) and (theirs := locations(surveys)):
        return evidence & at_sites(ours, theirs)
    if rows_identify_sites(records.values[~records.presence]):
        return evidence & np.isin(row_keys(records.values), row_keys(surveys.values))
    return None
