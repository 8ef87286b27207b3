"""Which pages of GBIF's search to read, so that every record has the same chance.

The search gives the newest records first, and stalls when asked for deep ones. So the map is halved until each part can
be paged, each part gets its share of the sample, and that share is read in short runs spread over the part's records.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

PAGE, DEEPEST = 300, 10_000  # the most records in a reply, and the furthest that offset + limit may reach

_RUNS = 200  # in a sample, at least: neighbours in the order are often of one survey
_LEAST_READ, _MOST_READ = 2_000, 100_000  # records in one sample
_ONE_PLACE = 0.001  # degrees


class Extent(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    def halves(self) -> tuple[Extent, Extent]:
        """Cut the extent in two, at a seventh decimal: GBIF's coordinates have six, and its ranges are inclusive."""
        if self.east - self.west >= self.north - self.south:
            cut = round((self.west + self.east) / 2, 6) + 5e-7
            return self._replace(east=cut), self._replace(west=cut)
        cut = round((self.south + self.north) / 2, 6) + 5e-7
        return self._replace(north=cut), self._replace(south=cut)


class SearchPage(NamedTuple):
    extent: Extent
    offset: int
    limit: int


def sample_sizes(wanted: int, total: int) -> Iterator[int]:
    """Yield ever larger sample sizes, to be read until there is enough; `total` where that costs little more."""
    size, read = max(wanted, _LEAST_READ), 0
    while read < _MOST_READ and 1.5 * size < total:
        yield size
        read += size
        size = read
    if read < _MOST_READ:
        yield total


def draw_pages(
    parts: Sequence[tuple[Extent, int]], size: int, count: Callable[[Extent], int], random: np.random.Generator
) -> list[SearchPage]:
    """Choose pages with `size` of the records in these parts, which come with their counts. A sample's are shuffled."""
    run = min(PAGE, math.ceil(size / _RUNS))

    def shared(parts: Sequence[tuple[Extent, int]], quota: int) -> Iterator[SearchPage]:
        ends = np.cumsum([0, *(held for _, held in parts)])
        # A small quota goes whole to one part, or a common bird's millions would take thousands of counts.
        units = 1 if quota <= min(run // 2, *(held for _, held in parts if held)) else quota
        shares = np.diff((ends * units + random.integers(ends[-1])) // ends[-1]) * (quota // units)
        for (extent, held), share in zip(parts, shares.tolist(), strict=True):
            if not share:
                continue
            if held <= DEEPEST or max(extent.east - extent.west, extent.north - extent.south) < _ONE_PLACE:
                reach = min(held, DEEPEST)
                yield from (SearchPage(extent, *span) for span in _runs(reach, min(share, reach), run, random))
            else:
                first, second = extent.halves()
                in_first = min(held, count(first))
                yield from shared([(first, in_first), (second, held - in_first)], share)

    pages = list(shared(parts, size)) if size else []
    return pages if size == sum(held for _, held in parts) else [pages[j] for j in random.permutation(len(pages))]


def _runs(held: int, quota: int, run: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Yield the offsets and lengths of runs that are spread round a circle of `held` records, from a random start."""
    if quota == held:
        yield from ((offset, min(PAGE, held - offset)) for offset in range(0, held, PAGE))
        return
    number, turn = math.ceil(quota / run), int(rng.integers(held))
    for j in range(number):
        before, length = quota * j // number, quota * (j + 1) // number - quota * j // number
        start = (turn + before + int((j + rng.random()) * (held - quota) / number)) % held
        yield start, min(length, held - start)
        if start + length > held:
            yield 0, start + length - held
