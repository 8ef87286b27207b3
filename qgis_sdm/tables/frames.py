"""Our result columns beside a user's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..geo.crs import WGS84, transform
from .coordinates import coordinate_pairs
from .numerals import parse_numbers
from .points import Points


def joined(table: pd.DataFrame, results: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table with result columns added.

    An input column of the same name, in any case, becomes `name_input`.
    """
    ours = {name.casefold() for name in results}
    taken = ours | {str(name).casefold() for name in table}
    renames = {}
    for name in (name for name in table if str(name).casefold() in ours):
        new = f"{name}_input"
        while new.casefold() in taken:
            new += "_"
        taken.add(new.casefold())
        renames[name] = new
    return pd.concat([table.rename(columns=renames), pd.DataFrame(results, index=table.index)], axis=1)


def with_coordinates(table: pd.DataFrame, xy: Array, crs: str | None) -> pd.DataFrame:
    """Return the table with x and y, unless it has these coordinates already. Outdated ones become `name_input`."""
    pairs = coordinate_pairs(table)
    for pair in pairs:
        written = np.column_stack([parse_numbers(table[name], "").values for name in pair])
        known = np.isfinite(written + xy).all(axis=1)  # none, where they are text such as 12°30'S
        readings = (transform(xy[known], crs, target) for target in (crs, WGS84))
        if any(np.allclose(written[known], reading, rtol=1e-6, atol=1e-4) for reading in readings):
            return table
    stale = {name: f"{name}_input" for pair in pairs for name in pair}
    return joined(table.rename(columns=stale), {"x": xy[:, 0], "y": xy[:, 1]})


def with_results(points: Points, results: Mapping[str, Any]) -> tuple[pd.DataFrame, Array | None]:
    """Return the points' table with the results, and their (n, 2) coordinates if any row has them."""
    return joined(points.table, results), None if np.isnan(points.xy).all() else points.xy
