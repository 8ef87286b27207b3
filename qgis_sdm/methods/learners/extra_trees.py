"""Extremely randomised trees (Geurts et al. 2006), grown many at a time, level by level.

They need no sorting, so whole-array steps beat one library call for each tree, above all where records are few.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, scramble
from .splits import Binned

_SHIFT = 16  # a tally holds a number of rows in its low bits, and the presences among them in its high bits
_LOW = 2**_SHIFT - 1


class Nodes(NamedTuple):
    """The nodes of some trees, with each root before the rest of its tree."""

    tree: Array
    children: Array  # (nodes, 2)
    split: Array  # a position in the Splits, or negative at a leaf
    rows: Array  # how many drawn rows it holds
    share: Array  # of presences among those


def grow_extra_trees(
    data: Binned, present: Array, draws: Sequence[tuple[Array, Array]], keys: Array, tried: int, node_size: int
) -> Nodes:
    """Return a tree for each draw of distinct rows and their copies, down to `node_size`.

    Each tries `tried` columns a node.

    A node's random choices follow from its tree's uint64 key and its place, so a tree is the same however many others
    there are, and a larger `node_size` only prunes it.
    """
    row, copies = map(np.concatenate, zip(*draws, strict=True))
    tally = (copies * (1 + (present[row].astype(int) << _SHIFT))).astype(np.int32)
    lengths, tree = np.array([len(rows) for rows, _ in draws]), np.arange(len(draws))
    totals = np.add.reduceat(tally, np.cumsum(lengths) - lengths)
    levels: list[tuple[Array, ...]] = []
    by_column, made = np.ascontiguousarray(data.bins.T), 0
    while len(tree):
        rows, presences = totals & _LOW, totals >> _SHIFT
        growing = (presences > 0) & (presences < rows) & (rows > (node_size if levels else 1))
        split, children = np.full(len(tree), -1), np.zeros((len(tree), 2), int)
        levels.append((tree, children, split, rows, presences / rows))
        made += len(tree)
        if not growing.any():
            break
        kept = growing.repeat(lengths)
        row, tally = row[kept], tally[kept]
        lengths, tree, keys, totals = (part[growing] for part in (lengths, tree, keys, totals))
        column, cut, right, divided = _random_splits(by_column, row, tally, lengths, totals, keys, tried)
        parents = np.flatnonzero(growing)[divided]
        split[parents] = (data.first[column] + cut)[divided]
        children[parents] = made + np.arange(2 * len(parents)).reshape(2, -1).T
        # The next level has all the left children, and then all the right ones.
        starts = np.cumsum(lengths) - lengths
        on_right = np.add.reduceat(right, starts, dtype=np.int32), np.add.reduceat(tally * right, starts)
        order = np.r_[np.flatnonzero(~right & divided.repeat(lengths)), np.flatnonzero(right)]
        row, tally = row.take(order), tally.take(order)
        lengths, totals = (
            np.r_[(whole - part)[divided], part[divided]]
            for whole, part in zip((lengths, totals), on_right, strict=True)
        )
        tree, keys = np.tile(tree[divided], 2), scramble(np.r_[keys[divided] - np.uint64(1), ~keys[divided]])
    return Nodes(*map(np.concatenate, zip(*levels, strict=True)))


def _random_splits(
    by_column: Array, row: Array, tally: Array, lengths: Array, totals: Array, keys: Array, tried: int
) -> tuple[Array, Array, Array, Array]:
    """Return each node's best of some random cuts: its column and bin, the rows that go right, and whether there is
    one.
    """
    starts, nodes = np.cumsum(lengths) - lengths, np.arange(len(lengths))
    chances = scramble(keys[:, None] + np.arange(1, len(by_column) + 1, dtype=np.uint64))
    columns = np.argsort(chances, axis=1)[:, :tried].T.copy()
    places = (columns * by_column.shape[1]).repeat(lengths, axis=1)
    places += row
    bins = by_column.take(places)
    low, high = np.minimum.reduceat(bins, starts, axis=1), np.maximum.reduceat(bins, starts, axis=1)
    if (stuck := (low == high).all(axis=0)).any():  # these take the first other column that varies
        own, firsts = stuck.repeat(lengths), np.cumsum(lengths[stuck]) - lengths[stuck]
        every = by_column[:, row[own]]
        lows, highs = np.minimum.reduceat(every, firsts, axis=1), np.maximum.reduceat(every, firsts, axis=1)
        columns[0, stuck] = other = np.where((lows < highs).T, chances[stuck], ~np.uint64(0)).argmin(axis=1)
        low[0, stuck], high[0, stuck] = (ends[other, np.arange(len(other))] for ends in (lows, highs))
        bins[0, own] = by_column[other.repeat(lengths[stuck]), row[own]]
    uniform = (chances[nodes, columns] & np.uint64(_LOW)) / (_LOW + 1)
    cuts = low + (uniform * (high - low)).astype(np.uint8)
    above = bins > cuts.repeat(lengths, axis=1)
    rights = np.add.reduceat(above * tally, starts, axis=1, dtype=np.int32)
    purity = sum((side >> _SHIFT) ** 2 / np.maximum(side & _LOW, 1) for side in (rights, totals - rights))  # Gini
    best = np.where(low < high, purity, -1).argmax(axis=0)
    right = above.take((best * len(row)).repeat(lengths) + np.arange(len(row)))
    return columns[best, nodes], cuts[best, nodes], right, (low < high)[best, nodes]
