"""Bit-sliced evaluation of trees that have a 0 or 1 at each leaf: each uint64 operation handles 64 rows.

Walking each row down each tree is slow without compiled code. Instead a tree is worked from its leaves up, and each
node passes on its left or its right child's bits. Leaves are constants, so most nodes need one operation, or none.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array

FALSE, TRUE, ANSWERS = 0, 1, 2  # the first slots: then each split's answers, their opposites, and the gates
AND, OR, CHOICE = range(3)
GATES_AT_ONCE = 512


class _Step(NamedTuple):
    """Gates that do not depend on each other: the ANDs, then the ORs, then the choices."""

    filled: slice
    ands: int
    plain: int  # ANDs and ORs
    operands: Array  # slots: every gate's first, every gate's second, and the answers that the choices follow


class BitwiseTrees(NamedTuple):
    """A group of trees, compiled to bitwise operations (gates) on the rows of a table of slots."""

    steps: list[_Step]
    roots: Array
    size: int  # the slots that it needs

    def run(self, slots: Array) -> Array:
        """Return the (trees, words) bits that the rows reach."""
        for filled, ands, plain, operands in self.steps:
            taken, out = slots.take(operands, axis=0), slots[filled]
            count = len(out)
            if ands:
                np.bitwise_and(taken[:ands], taken[count : count + ands], out=out[:ands])
            if plain > ands:
                np.bitwise_or(taken[ands:plain], taken[count + ands : count + plain], out=out[ands:plain])
            if count > plain:
                left, change = taken[plain:count], taken[count + plain : 2 * count]
                change ^= left
                change &= taken[2 * count :]
                np.bitwise_xor(left, change, out=out[plain:])
        return slots.take(self.roots, axis=0)


def allocate_slots(answers: Array, size: int) -> Array:
    """Return a (size, words) table of slots: first the constants, the (splits, words) answers and their negations."""
    slots, opposites = np.empty((size, answers.shape[1]), np.uint64), ANSWERS + len(answers)
    slots[FALSE], slots[TRUE], slots[ANSWERS:opposites] = 0, ~np.uint64(0), answers
    np.invert(answers, out=slots[opposites : opposites + len(answers)])
    return slots


def compile_trees(nodes: Array, bits: Array, count: int, splits: int, group_size: int) -> list[BitwiseTrees]:
    """Compile each group of trees. `nodes` are laid out as in `Trees`, and `bits` has a 0 or 1 for each."""
    inputs, inner = ANSWERS + 2 * splits, np.flatnonzero(nodes >= 0)
    ends = [0, int(inner.searchsorted(count))]  # of each depth, among the inner nodes
    group = np.empty(len(nodes), np.intp)
    group[:count] = np.arange(count) // group_size
    while ends[-1] > ends[-2]:
        group[count + 2 * ends[-2] : count + 2 * ends[-1]] = group[inner[ends[-2] : ends[-1]]].repeat(2)
        ends.append(int(inner.searchsorted(count + 2 * ends[-1])))

    # A node's source is an input, or inputs + the position among the inner nodes of the gate that gives its bits.
    source, height = bits.astype(np.intp), np.zeros(len(nodes), np.intp)
    for start, stop in reversed(list(pairwise(ends))):
        own, lefts = inner[start:stop], slice(count + 2 * start, count + 2 * stop, 2)
        rights = slice(lefts.start + 1, lefts.stop, 2)
        left, right = source[lefts], source[rights]
        answer = ANSWERS + splits * left + nodes[own]
        gate = (left != right) & (left + right > TRUE)
        source[own] = np.where(gate, inputs + np.arange(start, stop), np.where(left == right, left, answer))
        height[own] = np.maximum(height[lefts], height[rights]) + gate

    gates = np.flatnonzero(source[inner] >= inputs)
    own, left, right = inner[gates], source[count + 2 * gates], source[count + 2 * gates + 1]
    kind = np.minimum(np.minimum(left, right), CHOICE)  # a FALSE child makes an AND, and a TRUE one an OR
    answer = ANSWERS + splits * ((left == TRUE) | (right == FALSE)) + nodes[own]
    operands = np.array([np.where(left > TRUE, left, right), np.where(kind == CHOICE, right, answer), answer])
    level = group[own] * (height.max() + 1) + height[own]
    order = np.argsort((3 * level + kind).astype(np.min_scalar_type(3 * level.max(initial=0) + 2)), kind="stable")
    firsts = group[own[order]].searchsorted(np.arange(group[count - 1] + 2))  # each group's first gate
    slot = np.arange(inputs + len(inner))
    slot[inputs + gates[order]] = inputs + np.arange(len(gates)) - np.repeat(firsts[:-1], np.diff(firsts))
    operands, level = slot[operands.take(order, axis=1)], level[order]
    ranked = 3 * level + kind[order]

    starts = np.union1d(np.flatnonzero(np.diff(level, prepend=-1)), np.arange(0, len(gates), GATES_AT_ONCE))
    stops = np.r_[starts, len(gates)][1:]
    ors, choices = (ranked.searchsorted(3 * level[starts] + each).clip(starts, stops) for each in (OR, CHOICE))
    made = [
        BitwiseTrees([], slot[source[:count][k * group_size : (k + 1) * group_size]], inputs + size)
        for k, size in enumerate(np.diff(firsts).tolist())
    ]
    places = group[own[order[starts]]], slot[inputs + gates[order[starts]]]
    for k, first, start, an_or, a_choice, stop in np.column_stack([*places, starts, ors, choices, stops]).tolist():
        taken = np.concatenate([operands[0, start:stop], operands[1, start:stop], operands[2, a_choice:stop]])
        made[k].steps.append(_Step(slice(first, first + stop - start), an_or - start, a_choice - start, taken))
    return made
