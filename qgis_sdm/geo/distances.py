"""True distances as straight lines through the Earth, which a k-d tree can search."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array

RADIUS_KM, ECCENTRICITY = 6378.137, 0.0818191908426215  # of WGS 84
MAX_DISTANCE_KM = 5000  # that users may give: `chord` is exact enough up to it

_FLATTEST_KM = RADIUS_KM / (1 - ECCENTRICITY**2) ** 0.5  # the largest radius of curvature


def in_space(lon: Array, lat: Array) -> Array:
    """Return the (n, 3) geocentric km of (n,) WGS 84 degrees. They have no break at the poles or the date line."""
    lon, lat = np.radians(lon), np.radians(lat)
    normal = RADIUS_KM / np.sqrt(1 - (ECCENTRICITY * np.sin(lat)) ** 2)
    ring = normal * np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), normal * (1 - ECCENTRICITY**2) * np.sin(lat)])


def in_degrees(places: Array) -> Array:
    """Return the (n, 2) longitudes and latitudes where rays from the Earth's centre to (n, 3) places surface."""
    x, y, z = places.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, (1 - ECCENTRICITY**2) * np.hypot(x, y))]))


def chord(km: float) -> float:
    """Return the chord of an arc of this length, 2R·sin(km / 2R). It is too long by under 0.1% up to 5,000 km."""
    return float(2 * _FLATTEST_KM * np.sin(km / (2 * _FLATTEST_KM)))
