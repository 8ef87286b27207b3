"""Records per km², smoothed with a Gaussian kernel over true distances."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from ...core.arrays import Array, row_keys
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.threads import threaded
from ...geo.ground import apart, cell_sides, places
from ...offsets.template import Blocks, least_side
from ...rasters.stack import Stack

EVEN_SHARE = 0.01  # of the effort is spread evenly, so that a place without records is unlikely but not impossible

_REACH = 4  # bandwidths
_FOLDS, _MOST_PROBES = 5, 5000
_RUN = 4096


def kernel_density(
    template: Stack, cells: Array, km: float | None, seed: int, feedback: Feedback
) -> tuple[Blocks, Array, float]:
    """Smooth the (n, 2) cells of records. Returns blocks, the density in each over the mean, and the km used."""
    grid = template.grid
    side, cell_km = least_side(grid), float(cell_sides(grid).max())
    least = side * cell_km / 2
    if km is not None and km < least:
        raise SdmError(
            f"BANDWIDTH_KM is {km:g}, but this TEMPLATE resolves no less than {least * 1.005:.3g} km; raise it, or use "
            "a finer or smaller template."
        )
    keys, counts = np.unique(cells[:, 0].astype(np.int64) * grid.width + cells[:, 1], return_counts=True)
    sites = places(grid, *np.divmod(keys, grid.width))
    on_globe = np.isfinite(sites[:, 0])  # at the rim of a world map, a cell's centre may not be
    sites, counts = sites[on_globe], counts[on_globe]
    blocks = Blocks.of(template, side, feedback.part(0, 0.1))
    if km is None:
        km = _cross_validated(sites, counts, blocks, least, seed, feedback.part(0.1, 0.4))
    ground = _land_kernel(blocks, km)
    if km > 6 * side * cell_km:  # so smooth a surface needs fewer blocks
        blocks = Blocks.of(
            template, min(int(km / 3 / cell_km), max(side, least_side(grid, 2500))), feedback.part(0.4, 0.5)
        )
    land = blocks.land
    density = _Kernel(sites, counts, km).at(blocks.places[land], feedback.part(0.5, 0.7))
    some = density > 0
    density[some] /= ground.at(blocks.places[land][some], feedback.part(0.7, 1))
    relative = np.full(land.shape, EVEN_SHARE, np.float32)
    relative[land] += (1 - EVEN_SHARE) * density / np.average(density, weights=blocks.area[land])
    return blocks, relative, km


class _Kernel:
    """Weights, pooled at their centroid in boxes much smaller than the kernel, so that a sum has few terms."""

    def __init__(self, positions: Array, weights: Array, km: float) -> None:
        box = np.unique(row_keys(np.floor(positions / (0.6 * km))), return_inverse=True)[1]
        self._weights, self._km = np.bincount(box, weights), km
        centroids = np.column_stack([np.bincount(box, weights * axis) / self._weights for axis in positions.T])
        self._tree = KDTree(centroids, balanced_tree=False)

    def at(self, positions: Array, feedback: Feedback) -> Array:
        """Return the weight per km² at (n, 3) places."""

        def sums(run: Array) -> Array:
            pairs = KDTree(run).sparse_distance_matrix(self._tree, _REACH * self._km, output_type="ndarray")
            return np.bincount(
                pairs["i"], self._weights[pairs["j"]] * np.exp(-0.5 * (pairs["v"] / self._km) ** 2), len(run)
            )

        runs = np.array_split(positions, 1 + len(positions) // _RUN)
        return np.concatenate(list(threaded(sums, runs, feedback))) / (2 * np.pi * self._km**2)


def _land_kernel(blocks: Blocks, km: float) -> _Kernel:
    """Return the share of land under the kernel, for the edge correction of Diggle (1985) along coasts."""
    return _Kernel(blocks.places[blocks.land], blocks.area[blocks.land], km)


def _cross_validated(sites: Array, counts: Array, blocks: Blocks, least: float, seed: int, feedback: Feedback) -> float:
    """Find the bandwidth that best predicts held-out cells. Held-out records would favour 0, having duplicates."""
    if len(sites) < _FOLDS:
        raise SdmError(
            f"The target group lies in only {len(sites)} cells, too few to choose a bandwidth from; set BANDWIDTH_KM."
        )
    order = np.random.default_rng([seed, 10]).permutation(len(sites))
    folds = [fold[:_MOST_PROBES] for fold in np.array_split(order, _FOLDS)][: 1 + _FOLDS * _MOST_PROBES // len(sites)]
    widest = max(least, float(apart(sites.min(axis=0), sites.max(axis=0))) / 2)
    candidates = least * 1.25 ** np.arange(1 + np.log(widest / least) // np.log(1.25))
    scores: list[float] = []
    for km in candidates.tolist():
        feedback.progress(len(scores) / len(candidates))
        score, ground = 0.0, _land_kernel(blocks, km)
        for fold in folds:
            others, weights = np.delete(sites, fold, axis=0), np.delete(counts, fold)
            density = _Kernel(others, weights / weights.sum(), km).at(sites[fold], feedback.quiet())
            # As in the map. Otherwise what a wide kernel spills into the sea would count against it.
            land = ground.at(sites[fold], feedback.quiet())
            density = np.divide(density, land, out=np.zeros(len(fold)), where=land > 0)
            score += float(counts[fold] @ np.log((1 - EVEN_SHARE) * density + EVEN_SHARE / blocks.area.sum()))
        scores.append(score)
        if len(scores) > 4 and max(scores[-4:]) < max(scores):  # well past the peak
            break
    return float(candidates[np.argmax(scores)])
