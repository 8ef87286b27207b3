"""The moves between blocks that a spreading front can make, and what each costs."""

from __future__ import annotations

import math
from itertools import pairwise, product

import numpy as np
from scipy.spatial import KDTree

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...geo.ground import apart, on_earth, travelled
from ...offsets.template import Blocks

_MOST_ACROSS = 6  # blocks in one move


class Paths:
    """The open blocks, numbered. A move costs its true km, divided by the quality of the habitat on the way."""

    def __init__(self, blocks: Blocks, feedback: Feedback) -> None:
        grid = blocks.grid
        self.open = (blocks.weighted > 0) & blocks.land
        self.places, self.area = blocks.places[self.open], blocks.area[self.open]
        self.quality = blocks.weighted[self.open] / self.area
        count = len(self.area)
        number = np.full(self.open.shape, -1, np.int32)
        number[self.open] = np.arange(count)
        located = np.isfinite(blocks.places[..., 0])
        self._everywhere, self._numbers = KDTree(blocks.places[located], balanced_tree=False), number[located]
        self._round = on_earth(grid)

        wraps = grid.geographic and blocks.template.grid.width * blocks.template.grid.dx > 360 - grid.dx / 2
        padded = np.pad(
            number, ((0, 0), (_MOST_ACROSS,) * 2), **({"mode": "wrap"} if wraps else {"constant_values": -1})
        )
        padded = np.pad(padded, ((_MOST_ACROSS,) * 2, (0, 0)), constant_values=-1)
        rows, columns = np.add(np.nonzero(self.open), _MOST_ACROSS)
        slowness = np.r_[1 / self.quality, np.inf]  # the last is that of a barrier, whose number is −1

        def beside(down: int, across: int) -> Array:
            return padded[rows + down, columns + across]

        sides = [apart(self.places, self.places[other])[other >= 0] for other in (beside(1, 0), beside(0, 1))]
        moves = _moves(*(np.quantile(side, 0.05) if len(side) else 1.0 for side in sides))
        self.block_km = float(max((np.median(side) for side in sides if len(side)), default=np.sqrt(self.area.max())))
        self._widest = 0.71 * max((side.max() for side in sides if len(side)), default=self.block_km)
        self.target = np.empty((count, len(moves)), np.int32)
        self.cost = np.empty((count, len(moves)), np.float32)
        for j, move in enumerate(moves):
            feedback.progress(j / len(moves))
            halves = 2 * max(map(abs, move))
            crossed = np.rint(np.outer((np.arange(halves) + 0.5) / halves, move)).astype(int).tolist()
            cost = np.mean([slowness[beside(*block)] for block in crossed], axis=0)
            for (row, column), (next_row, next_column) in pairwise(crossed):  # no slipping through a diagonal barrier
                cost[(beside(row, next_column) < 0) & (beside(next_row, column) < 0)] = np.inf
            target = beside(*move)
            self.target[:, j] = np.maximum(target, 0)
            self.cost[:, j] = np.where(target < 0, np.inf, apart(self.places, self.places[target])) * cost

    def nearest(self, positions: Array, km: float) -> Array:
        """Return the number of the block whose centre is nearest to each place, or −1 if none is within `km`."""
        distance, number = KDTree(self.places, balanced_tree=False).query(positions, distance_upper_bound=km)
        return np.where(np.isfinite(distance), number, -1)

    def landing(self, origins: Array, km: Array, bearing: Array) -> Array:
        """Return the blocks where journeys end, leaving out those that end on a barrier or off the grid."""
        ends = travelled(self.places[origins], km, bearing, self._round)
        distance, nearest = self._everywhere.query(ends)
        numbers = self._numbers[nearest]
        return numbers[(numbers >= 0) & (distance <= self._widest)]


def _moves(height: float, width: float) -> list[tuple[int, int]]:
    """List enough moves for a front to stay round within about 3%: more where blocks are narrow, as near a pole."""
    rows, columns = (min(max(2, round(2 * ratio)), _MOST_ACROSS) for ratio in (width / height, height / width))
    return [
        (down, across)
        for down, across in product(range(-rows, rows + 1), range(-columns, columns + 1))
        if math.gcd(down, across) == 1 and min(abs(down), abs(across)) <= 1
    ]
