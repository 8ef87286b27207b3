"""The effect of place: a smooth surface on the ground that is added to a score, and how SPATIAL learns one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.samples import Samples
from ..core.storing import stored
from ..geo.crs import is_geographic
from ..geo.locations import Locations

REACHES = (0.1, 0.3)  # of SPATIAL's kernels, in radii
_MARGIN = 0.6  # radii
# Each site is moved to its nearest node, so a surface tells no more of a record than that. With fewer records the
# nodes are wider apart, as the records are: the area round a node doubles each time that their number halves.
_STEP, _MANY_RECORDS, _MOST_DOUBLINGS = 0.1, 128, 4
_MOST_NODES = 256
_GAIN = 2  # the kernels blur the pattern, and the record that is added to each count shrinks it


def locations(samples: Samples) -> Locations | None:
    """Return the samples' places, or None if they have no coordinates."""
    return None if samples.xy is None else Locations(samples.xy, samples.crs)


@stored("mesh")
@dataclass(frozen=True, eq=False)
class Mesh:
    """Evenly spaced nodes over some sites. Lengths are in radii.

    A radius is the sites' root mean square distance from their centre. Degrees of longitude are given the length that
    they have at the sites' mean latitude.
    """

    crs: str | None
    centre: Array  # (2,) in the CRS
    radius: Array  # (2,) in the CRS's units along x and y
    corner: Array  # (2,) the first node, from the centre
    step: float
    shape: tuple[int, int]  # nodes along x and y
    margin: float  # round the sites

    @classmethod
    def over(cls, sites: Locations, margin: float, nodes: int, least_step: float = 0) -> Mesh | None:
        """Lay a mesh over sites, with at most this many nodes along its longer side.

        None if they are all in one place.
        """
        centre, squeeze = sites.xy.mean(axis=0), np.ones(2)
        if is_geographic(sites.crs):
            centre[0] = np.angle(np.exp(1j * np.radians(sites.xy[:, 0])).mean(), deg=True)
            squeeze[0] = max(np.cos(np.radians(centre[1])), 0.05)
        offsets = _from_centre(sites.xy, centre, sites.crs) * squeeze
        if not np.ptp(offsets, axis=0).any():
            return None
        radius = np.sqrt(offsets.var(axis=0).sum())
        span = np.ptp(offsets, axis=0) / radius + 2 * margin
        step = float(max(least_step, span.max() / (nodes - 1)))
        across, up = (np.rint(span / step).astype(int) + 1).tolist()
        return cls(
            sites.crs, centre, radius / squeeze, offsets.min(axis=0) / radius - margin, step, (across, up), margin
        )

    def positions(self, at: Locations) -> Array:
        """Return the (n, 2) positions of locations, in steps from the first node."""
        return (_from_centre(at.to(self.crs), self.centre, self.crs) / self.radius - self.corner) / self.step

    def holds(self, positions: Array) -> Array:
        x, y = positions.T
        return (x >= 0) & (y >= 0) & (x < self.shape[0] - 1) & (y < self.shape[1] - 1)

    def surface(self, heights: Array) -> Surface:
        """Make a surface from a height at each node.

        It fades to 0 in the outer half of the margin, so that maps show no edge.
        """
        x, y = (np.minimum(np.arange(n), np.arange(n)[::-1]) * (2 * self.step / self.margin) for n in self.shape)
        return Surface(self, (heights * np.outer(x.clip(max=1), y.clip(max=1))).astype(np.float32))


def _from_centre(xy: Array, centre: Array, crs: str | None) -> Array:
    offsets = xy - centre
    if is_geographic(crs):
        offsets[:, 0] -= 360 * np.rint(offsets[:, 0] / 360)
    return offsets


@stored("surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """An effect of place: a term of the score at each node of a mesh."""

    mesh: Mesh
    heights: Array  # with the mesh's shape

    def __call__(self, at: Locations) -> Array:
        """Return the (n,) heights at locations, by bilinear interpolation.

        They are 0 off the mesh, or without coordinates.
        """
        positions = self.mesh.positions(at)
        x, y = np.where(self.mesh.holds(positions), positions.T, 0).astype(np.float32)  # the first node is at 0
        i, j, stride = np.floor(x), np.floor(y), self.mesh.shape[1]
        node = (i * stride + j).astype(np.intp)
        a, b, c, d = (self.heights.take(node + shift, mode="clip") for shift in (0, 1, stride, stride + 1))
        near, far = a + (b - a) * (y - j), c + (d - c) * (y - j)
        return near + (far - near) * (x - i)


def excess_of_records(
    sites: Locations, records: Array, landscape: Array, rates: Array, vacant: Array
) -> Surface | None:
    """Return the log of the records found near each place over those expected there, averaged over REACHES.

    `records` and `landscape` are row numbers of the sites, `rates` are the landscape's expected shares of the records,
    and `vacant` marks its rows that hold none. One record is added to both counts, so a place with no evidence either
    way gets 0. The surface fades out where the records gather no more than the rates explain.
    """
    from scipy.fft import irfft2, rfft2

    doublings = np.clip(np.ceil(np.log2(_MANY_RECORDS / len(records))), 0, _MOST_DOUBLINGS)
    if (mesh := Mesh.over(sites, _MARGIN, _MOST_NODES, _STEP * 2 ** (doublings / 2))) is None:
        return None
    across, up = mesh.shape
    node = np.ravel_multi_index(tuple(np.rint(mesh.positions(sites)).astype(int).T), mesh.shape, "clip")
    weighted = (records, None), (landscape, rates * len(records) / rates.sum())
    counts = np.array([np.bincount(node[rows], weights, across * up) for rows, weights in weighted])
    padded = 2 * across, 2 * up  # so that opposite edges do not meet
    x, y = (np.minimum(np.arange(n), n - np.arange(n)) for n in padded)
    spectra, distance = rfft2(counts.reshape(2, across, up), padded), np.hypot(x[:, None], y) * mesh.step
    heights, from_others = np.zeros((2, across * up))
    for reach in REACHES:
        found, expected = irfft2(spectra * rfft2(np.exp(-distance / reach)), padded)[:, :across, :up].reshape(2, -1)
        heights += np.log((found + 1) / (expected + 1)) / len(REACHES)
        from_others += np.log(found.clip(min=1) / (expected + 1)) / len(REACHES)
    gathering = _z_score(from_others[node[records]], heights[node[landscape[vacant]]], rates[vacant])
    return mesh.surface(heights.reshape(mesh.shape) * np.interp(gathering, [-1, 1], [0, _GAIN]))


def _z_score(records: Array, landscape: Array, rates: Array) -> float:
    """Return how far the records' mean lies above that of as many places drawn at these rates, in standard errors."""
    if not rates.any():
        return 0.0
    mean = np.average(landscape, weights=rates)
    variance = np.average((landscape - mean) ** 2, weights=rates)
    return float((records.mean() - mean) / np.sqrt(variance / len(records) + 1e-12))
