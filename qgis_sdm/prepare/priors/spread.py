"""Stochastic spread: fronts that advance a random distance each year, and rare jumps that found new colonies.

Each run has a clock in km, the total advance so far. A block holds the reading at which a front arrives there, which
is a shortest path from a colony. So a year's advance may be a small part of a block or many blocks, and the result
does not depend on the cell size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.feedback import Feedback
from ...core.threads import threaded
from .kernels import KERNELS, Spread
from .paths import Paths

_BATCH_BLOCKS, _BATCH_RUNS = 2**22, 25  # runs advance together, to share the cost of each NumPy call
_RELAXED_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Introductions:
    block: Array  # numbers in Paths
    year: Array


def chance_reached(
    paths: Paths, sources: Introductions, years: Sequence[int], spread: Spread, seed: int, feedback: Feedback
) -> Array:
    """Return the (years, open blocks) share of runs in which each was reached by the year's end. `years` ascend."""
    size = max(1, min(_BATCH_RUNS, _BATCH_BLOCKS // len(paths.area)))

    def simulate(first: int) -> Array:
        """Count, for each run and block, the years that passed before it was reached."""
        runs = _Runs(
            paths,
            spread,
            [np.random.default_rng([seed, 11, run]) for run in range(first, min(first + size, spread.runs))],
        )
        waited = np.zeros(runs.arrival.shape, np.uint8)
        start = int(sources.year.min())
        for year in range(start, years[-1] + 1):
            if year > start:
                runs.advance(feedback)
                runs.jump()
            runs.colonise(np.arange(len(waited))[:, None], sources.block[sources.year == year])
            if year in years:
                waited += runs.arrival > runs.clock[:, None]
        return waited

    reached = np.zeros((len(years), len(paths.area)), np.float32)
    for waited in threaded(simulate, range(0, spread.runs, size), feedback):
        for position, counts in enumerate(reached):
            counts += (waited <= position).sum(axis=0)
    reached /= spread.runs
    return reached


class _Runs:
    def __init__(self, paths: Paths, spread: Spread, randoms: list[np.random.Generator]) -> None:
        self._paths, self._spread, self._rngs = paths, spread, randoms
        self._speeds = [spread.speed(rng) for rng in randoms]
        self.clock = np.zeros(len(randoms), np.float32)
        self.arrival = np.full((len(randoms), len(paths.area)), np.inf, np.float32)
        self._front = np.empty(0, np.intp)  # flat positions whose arrival has not been passed on to their neighbours
        self._on_front = np.zeros(self.arrival.size, bool)

    def colonise(self, runs: Array | int, blocks: Array) -> None:
        """Start new colonies at each run's current clock."""
        positions = (runs * self.arrival.shape[1] + blocks).ravel()
        self._arrive(positions, self.clock[positions // self.arrival.shape[1]])

    def advance(self, feedback: Feedback) -> None:
        start, kernel = self.clock, KERNELS[self._spread.kernel]
        step = np.array([speed * kernel(rng) for speed, rng in zip(self._speeds, self._rngs, strict=True)])
        self.clock = (start + step).astype(np.float32)
        # Nearest first, a few blocks at a time, so that few are reached by a long way round and then again.
        parts = min(math.ceil(step.max() / (2 * self._paths.block_km)), 500)
        for part in range(1, parts + 1):
            limit = self.clock if part == parts else np.minimum(start + step * part / parts, self.clock)
            while self._relax(limit):
                feedback.check()

    def _relax(self, limit: Array) -> bool:
        """Relax the edges from the blocks reached by each run's `limit`, once. Returns whether there were any."""
        arrival, count = self.arrival.ravel(), self.arrival.shape[1]
        due = arrival[self._front] <= limit[self._front // count]
        sources, self._front = self._front[due], self._front[~due]
        self._on_front[sources] = False
        for first in range(0, len(sources), _RELAXED_AT_ONCE):
            batch = sources[first : first + _RELAXED_AT_ONCE]
            blocks = batch % count
            targets = (batch - blocks)[:, None] + self._paths.target.take(blocks, axis=0)
            self._arrive(targets.ravel(), (arrival[batch][:, None] + self._paths.cost.take(blocks, axis=0)).ravel())
        return len(sources) > 0

    def _arrive(self, positions: Array, times: Array) -> None:
        arrival = self.arrival.ravel()
        sooner = np.flatnonzero(times < arrival.take(positions))
        positions = positions[sooner]
        np.minimum.at(arrival, positions, times[sooner])
        fresh = np.sort(positions[~self._on_front[positions]])
        self._on_front[fresh] = True
        self._front = np.concatenate([self._front, fresh[np.diff(fresh, prepend=-1) > 0]])

    def jump(self) -> None:
        """Make a year's jumps from anywhere in the range. A colony takes with the chance that the habitat gives."""
        paths, spread = self._paths, self._spread
        for run, rng in enumerate(self._rngs):
            if not (count := rng.poisson(spread.jumps)):
                continue
            occupied = np.flatnonzero(self.arrival[run] <= self.clock[run])
            area = np.cumsum(paths.area[occupied])
            origins = occupied[area.searchsorted(rng.random(count) * area[-1])]
            km, bearings = rng.exponential(spread.mean_jump_km, count), rng.uniform(0, 2 * np.pi, count)
            landed = paths.landing(origins, km, bearings)
            self.colonise(run, landed[rng.random(len(landed)) < paths.quality[landed]])
