"""As many points as can be found with no two closer than a distance.

That is a maximum independent set, which is NP-hard. A greedy pass gives a good start. Then a local search swaps kept
points for neighbours in one random direction after another, and adds the records that this frees. The pairs within the
distance are never listed, so a dense cluster costs no more than a sparse one.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Array, first_of_each, row_keys
from ..core.feedback import Feedback
from ..core.threads import threaded
from ..geo.distances import RADIUS_KM, chord, in_space

_EFFORT = 1_500_000  # points × rounds of local search
_ROUNDS = (3, 400)
_BATCH = 50_000


def spaced(lon: Array, lat: Array, km: float, seed: int, feedback: Feedback, groups: Array | None = None) -> Array:
    """Choose the rows, in order, of points at least `km` apart on the ellipsoid. Different `groups` never clash.

    No point that is left out could be added, and which places are kept does not depend on the order of the rows.
    """
    places = in_space(lon, lat)
    if groups is not None:
        places = np.column_stack([places, groups * 4.0 * RADIUS_KM])
    rows = first_of_each(row_keys(places))
    rows = rows[np.lexsort((lon[rows], lat[rows]))]
    places = places[rows]
    feedback.check()
    reach = chord(km)
    alone = _two_nearest(places, places, reach, feedback.part(0, 0.2))[:, 1] == len(places)
    crowded = rows[~alone][_independent_set(places[~alone], reach, seed, feedback.part(0.2, 1))]
    return np.sort(np.concatenate([rows[alone], crowded]))


def _independent_set(places: Array, reach: float, seed: int, feedback: Feedback) -> Array:
    """Return a mask of (n, d) places, no two of which are within `reach`."""
    if not len(kept := np.zeros(len(places), bool)):
        return kept
    kept[list(greedy(places, reach, feedback.part(0, 0.4)))] = True  # from south to north, which packs close rows
    rng = np.random.default_rng(seed)
    rounds = int(np.clip(_EFFORT // len(places), *_ROUNDS))
    for turn in range(rounds):
        feedback.progress(0.4 + 0.6 * turn / rounds)
        if turn % 4 == 0:
            height = places[:, :3] @ rng.normal(size=3)
        _swap(places, kept, rng.random(len(places)) if turn % 4 == 3 else height, reach, feedback.quiet())
    free = np.flatnonzero(~kept & (_two_nearest(places[kept], places, reach, feedback.quiet())[:, 0] == kept.sum()))
    kept[free[list(greedy(places[free], reach, feedback.quiet()))]] = True
    return kept


def greedy(places: Array, reach: float, feedback: Feedback) -> Iterator[int]:
    """Yield the row of each of (n, d) places that is out of reach of those yielded before it."""
    tree, free = _tree(places), np.ones(len(places), bool)
    for row in range(len(places)):
        if row % 5000 == 0:
            feedback.progress(row / len(places))
        if free[row]:
            yield row
            free[tree.query_ball_point(places[row], reach)] = False


def _swap(places: Array, kept: Array, height: Array, reach: float, feedback: Feedback) -> None:
    """Move each kept point to the highest record that it alone excludes, and add records that none excludes."""
    current, others = np.flatnonzero(kept), np.flatnonzero(~kept)
    first, second = _two_nearest(places[current], places[others], reach, feedback).T
    none = len(current)
    movable = (first < none) & (second == none)
    leaving, entering = current[first[movable]], others[movable]
    best = height.copy()
    np.maximum.at(best, leaving, height[entering])
    chosen = np.flatnonzero(height[entering] == best[leaving])
    chosen = chosen[first_of_each(leaving[chosen])]
    free = others[first == none]
    free = free[first_of_each(row_keys(np.floor(places[free] / reach)))]  # one to a box, so that pairs stay few
    arriving = np.concatenate([free, entering[chosen]])
    clear = np.ones(len(arriving), bool)
    clear[_tree(places[arriving]).query_pairs(reach, output_type="ndarray")[:, 1]] = False  # the later of each pair
    kept[leaving[chosen][clear[len(free) :]]] = False
    kept[arriving[clear]] = True


def _two_nearest(among: Array, places: Array, reach: float, feedback: Feedback) -> Array:
    """Return the (n, 2) rows in `among` of each place's two nearest within reach; len(among) where there is none."""
    tree = _tree(among)
    batches = np.array_split(places, len(places) // _BATCH + 1)
    return np.concatenate(list(threaded(lambda b: tree.query(b, 2, distance_upper_bound=reach)[1], batches, feedback)))


def _tree(places: Array) -> KDTree:
    return KDTree(places, balanced_tree=False)
