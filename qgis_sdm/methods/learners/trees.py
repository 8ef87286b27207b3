"""Decision trees as arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.storing import stored
from .bitwise import BitwiseTrees, allocate_slots, compile_trees
from .splits import Splits

ROWS_AT_ONCE = 4096
NODES_AT_ONCE = 30_000  # with ROWS_AT_ONCE, a group of trees fits the cache
TREES_AT_ONCE = 128


class NodeArrays(NamedTuple):
    """Trees in scikit-learn's layout: nodes in any order, which point to their children."""

    roots: Array
    children: Array  # (nodes, 2)
    split: Array  # (nodes,) a position in the Splits, or negative at a leaf


@stored("trees")
@dataclass(frozen=True)
class Trees:
    """Trees in breadth-first order: `count` roots first, and the k-th inner node's children at count + 2k and next."""

    splits: Splits
    count: int
    nodes: Array  # a position in `splits`, or for a leaf ~code, with a code from 0 to 255

    @classmethod
    def of(cls, grown: NodeArrays, codes: Array, splits: Splits) -> Trees:
        """Return the trees of the nodes that can be reached, with `codes` (one per node) at the leaves."""
        levels = [grown.roots]
        while len(levels[-1]):
            levels.append(grown.children[levels[-1][grown.split[levels[-1]] >= 0]].ravel())
        order = np.concatenate(levels)
        split = grown.split[order]
        used = np.bincount(split[split >= 0], minlength=len(splits.cuts) + 1) > 0
        nodes = np.where(split >= 0, (np.cumsum(used) - 1)[split.clip(0)], ~codes[order].astype(int))
        small = np.int16 if used.sum() < 2**15 else np.int32
        return cls(splits.subset(np.flatnonzero(used)), len(grown.roots), nodes.astype(small))

    def given(self, settled: Array, answer: bool) -> Trees:
        """Return the trees pruned for rows that all give `answer` to the splits in the mask `settled`."""
        inner = np.flatnonzero(self.nodes >= 0)
        pairs = np.arange(self.count, len(self.nodes)).reshape(-1, 2)
        skipped = settled[self.nodes[inner]]
        moving, successor = inner[skipped], np.arange(len(self.nodes))
        successor[moving] = pairs[skipped, int(answer)]
        while len(moving := moving[successor[successor[moving]] != successor[moving]]):
            successor[moving] = successor[successor[moving]]
        children = np.zeros((len(self.nodes), 2), np.intp)
        children[inner] = successor[pairs]
        return Trees.of(NodeArrays(successor[: self.count], children, self.nodes), ~self.nodes, self.splits)

    def leaves(self, values: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Yield tiles: some trees, some rows, and the (trees, rows) uint8 codes of the leaves that the rows reach."""
        size = max(compiled.size for plane in self._bit_planes for compiled in plane)
        for start in range(0, len(values), ROWS_AT_ONCE):
            rows = slice(start, min(start + ROWS_AT_ONCE, len(values)))
            slots, done = allocate_slots(self.splits.answers(values[rows]), size), 0
            for group in zip(*self._bit_planes, strict=True):
                reached, *lower = (
                    np.unpackbits(compiled.run(slots).view(np.uint8), axis=1, count=rows.stop - start)
                    for compiled in group
                )
                for bits in lower:
                    reached += reached
                    reached += bits
                yield slice(done, done + len(reached)), rows, reached
                done += len(reached)

    @cached_property
    def _bit_planes(self) -> list[list[BitwiseTrees]]:
        """The compiled trees for each bit of the leaf codes, from the highest."""
        codes = ~self.nodes
        group_size = int(np.clip(NODES_AT_ONCE * self.count // len(codes), 1, TREES_AT_ONCE))
        return [
            compile_trees(self.nodes, codes >> plane & 1, self.count, len(self.splits.cuts), group_size)
            for plane in reversed(range(max(1, int(codes.max()).bit_length())))
        ]


def running_totals(tiles: Iterator[tuple[slice, slice, Array]], counts: list[int], rows: int) -> dict[int, Array]:
    """Return the (rows,) sums over the first so many trees, for each count, from tiles as `Trees.leaves`
    yields them.
    """
    totals = {count: np.empty(rows) for count in counts}
    so_far = np.zeros(rows)
    for trees, some, terms in tiles:
        done = 0
        for stop in sorted({trees.stop, *(count for count in totals if trees.start < count < trees.stop)}):
            part = terms[done : stop - trees.start]
            so_far[some] += part.sum(axis=0, dtype=np.uint16 if part.dtype == np.uint8 else float)
            done = stop - trees.start
            if stop in totals:
                totals[stop][some] = so_far[some]
    return totals
