"""Work that several models have in common is done once, when they score the same cells in turn."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .arrays import Array

_held: ContextVar[dict[Hashable, tuple[Array, Array]] | None] = ContextVar("held", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Make `in_two_steps` keep what it first computes for each key, within this context and on this thread."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def in_two_steps(
    key: Hashable, common: Callable[[Array], Array], own: Callable[[Array], Array], values: Array
) -> Array:
    """Compute `own(common(values))`, where both work row by row, and equal keys stand for the same `common`.

    Each model clamps the cells to its own range, so the rows that differ from the first model's are computed anew.
    """
    held, key = _held.get(), (key, values.shape, values.dtype)
    if held is None:
        return own(common(values))
    if key not in held:
        held[key] = values, common(values)
    known, features = held[key]
    result = own(features)
    if len(changed := np.flatnonzero((values != known).any(axis=1))):
        result[changed] = own(common(values[changed]))
    return result
