"""Background cells, drawn without replacement from those that have every band of a stack."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, scramble
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..geo.grid import Window
from .stack import Stack, complete

MAX_BACKGROUND = 1_000_000


@dataclass(frozen=True, eq=False)
class Draw:
    """Cells in random order. Each was as likely to be drawn as any other, whatever its area."""

    cells: Array  # (n, 2) row and column
    values: Array  # (n, bands)
    valid_cells: int  # in the whole stack


def draw_background(stack: Stack, size: int, seed: int, feedback: Feedback, spare: int = 0) -> Draw:
    """Draw `size` cells in one pass over the stack, and `spare` more for a caller that will reject some.

    Each valid cell gets a random key from its number, and those with the lowest are kept. So the result depends only on
    the grid, the valid cells and the seed: not on file layout, band order or threads.
    """
    if not 1 <= size <= MAX_BACKGROUND:
        raise SdmError(f"BACKGROUND_SIZE is {size:,}, but must be from 1 to {MAX_BACKGROUND:,}.")
    size, width = size + spare, stack.grid.width
    salt = np.random.default_rng([seed, 2]).integers(0, 2**63, dtype=np.uint64)

    def lowest(keys: Array, *rest: Array) -> tuple[Array, ...]:
        chosen = np.argpartition(keys, size)[:size] if len(keys) > size else slice(None)
        return tuple(part[chosen] for part in (keys, *rest))

    def candidates(window: Window, values: Array) -> tuple[int, tuple[Array, ...]]:
        starts = (window.row + np.arange(window.height, dtype=np.int64)) * width + window.column
        numbers = np.add.outer(starts, np.arange(window.width))[complete(values)]
        keys = scramble(numbers.view(np.uint64) + salt)
        hopeful = keys <= limit  # a thread may see an earlier limit, which only keeps more
        keys, chosen = lowest(keys[hopeful], numbers[hopeful])
        rows, columns = np.divmod(chosen, width)
        at_cells = values[:, rows - window.row, columns - window.column].T
        return len(numbers), (keys, np.column_stack([rows, columns]), at_cells)

    total, waiting, kept, limit = 0, 0, [], ~np.uint64(0)
    for _, (count, parts) in stack.scan(candidates, feedback, only_complete=True):
        total, waiting = total + count, waiting + len(parts[0])
        kept.append(parts)
        if waiting > 1.25 * size:
            kept, waiting = [lowest(*map(np.concatenate, zip(*kept, strict=True)))], size
            limit = kept[0][0].max()
    if not total:
        raise SdmError(
            "No cell has a value in every raster, within STUDY_AREA if there is one; check that these overlap, and "
            f"that each has the right CRS: {', '.join(dict.fromkeys(band.source for band in stack.bands))}."
        )
    keys, cells, values = lowest(*map(np.concatenate, zip(*kept, strict=True)))
    order = np.argsort(keys)
    return Draw(cells[order].astype(np.int32), values[order], total)
