"""Background cells, drawn without replacement from those that have every band of a stack."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, first_of_each, scramble
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.grid import Window
from .stack import Stack, complete

MAX_BACKGROUND = 1_000_000

_ALWAYS_SCAN = 2**20  # cells
_MOST_TRIES = 2**21  # where valid cells are so rare that it would take more, scanning is quicker


@dataclass(frozen=True, eq=False)
class Draw:
    """Every cell is as likely as any other, whatever its area. The order is random."""

    cells: Array  # (n, 2) row and column
    values: Array  # (n, bands)
    valid_cells: float  # in the whole stack: counted if it was scanned, else estimated


def draw_background(stack: Stack, size: int, seed: int, feedback: Feedback, spare: int = 0) -> Draw:
    """Depends only on the grid, the valid cells and the seed: not on file layout, band order or threads.

    `spare` more cells are drawn, for a caller that will reject some.
    """
    if not 1 <= size <= MAX_BACKGROUND:
        raise SdmError(f"BACKGROUND_SIZE is {size:,}, but must be from 1 to {MAX_BACKGROUND:,}.")
    size += spare
    draw = _rejection_sample(stack, size, seed, feedback) if stack.grid.size > _ALWAYS_SCAN else None
    draw = draw or _reservoir_sample(stack, size, seed, feedback)
    if not len(draw.cells):
        raise SdmError(
            "No cell has a value in every raster, within STUDY_AREA if there is one; check that these overlap, and "
            f"that each has the right CRS: {', '.join(dict.fromkeys(band.source for band in stack.bands))}."
        )
    return draw


def _rejection_sample(stack: Stack, size: int, seed: int, feedback: Feedback) -> Draw | None:
    """The first valid cells in a random sequence, or None if they are too rare.

    The cheapest layer is read first, and the others only where it has a value.
    """
    grid, rng = stack.grid, np.random.default_rng([seed, 2])
    screen = min(stack.layers[::-1], key=lambda layer: layer.cost)  # a study area comes last, and rules out the most
    screening = stack if len(stack.layers) == 1 else Stack(grid, (screen,), screen.bands)
    sequence = np.empty(0, np.int64)
    cells, values, places = [], [], []
    found, wanted = 0, 6 * size
    while wanted <= min(max(_MOST_TRIES, 6 * size), grid.size // 8):
        tried = len(sequence)
        sequence = np.r_[sequence, rng.integers(0, grid.size, wanted - tried)]
        sequence = sequence[first_of_each(sequence)]
        batch = np.column_stack(np.divmod(sequence[tried:], grid.width)).astype(np.int32)
        screened = screening.sample(batch, feedback.part(0, 0.1))
        passed, share = np.flatnonzero(complete(screened.T)), 1.0
        while len(passed) and found < size:
            take, passed = np.split(passed, [int(1.05 * (size - found) / share) + 20])
            read = screened[take] if screening is stack else stack.sample(batch[take], feedback.part(0.1, 1))
            valid = complete(read.T)
            cells.append(batch[take[valid]])
            values.append(read[valid])
            places.append(tried + take[valid])
            found, share = found + int(valid.sum()), max(valid.mean(), 0.02)
        if found >= size:
            tries = np.concatenate(places)[size - 1] + 1
            return Draw(np.concatenate(cells)[:size], np.concatenate(values)[:size], grid.size * size / tries)
        wanted = int(1.2 * len(sequence) * size / max(found, 1)) + size
    return None


def _reservoir_sample(stack: Stack, size: int, seed: int, feedback: Feedback) -> Draw:
    """Give each valid cell a random key that follows from its number, and keep those with the lowest."""
    salt = np.random.default_rng([seed, 2]).integers(0, 2**63, dtype=np.uint64)

    def lowest(keys: Array, *rest: Array) -> tuple[Array, ...]:
        chosen = np.argpartition(keys, size)[:size] if len(keys) > size else slice(None)
        return tuple(part[chosen] for part in (keys, *rest))

    def candidates(window: Window, values: Array) -> tuple[int, tuple[Array, ...]]:
        rows, columns = np.nonzero(complete(values))
        numbers = (rows + window.row) * stack.grid.width + columns + window.column
        keys = scramble(numbers.astype(np.uint64) + salt)
        hopeful = keys <= limit  # a thread may see an earlier limit, which only keeps more
        keys, rows, columns = lowest(keys[hopeful], rows[hopeful], columns[hopeful])
        cells = np.column_stack([rows + window.row, columns + window.column])
        return len(numbers), (keys, cells, values[:, rows, columns].T)

    total, kept, limit = 0, [], ~np.uint64(0)
    for _, (count, parts) in stack.scan(candidates, feedback):
        total += count
        kept.append(parts)
        if sum(len(keys) for keys, *_ in kept) > 1.25 * size:
            kept = [lowest(*map(np.concatenate, zip(*kept, strict=True)))]
            limit = kept[0][0].max()
    keys, cells, values = lowest(*map(np.concatenate, zip(*kept, strict=True)))
    order = np.argsort(keys)
    return Draw(cells[order].astype(np.int32), values[order], total)
