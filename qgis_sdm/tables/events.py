"""Darwin Core's sampling events, which hold the places and dates of the occurrences in another table."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..core.errors import SdmError
from .columns import by_text, column_key, columns_named

_MOST_PARENTS = 10  # such as a sample at a station on a cruise


def with_events(occurrences: pd.DataFrame, events: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return the occurrences, with what each does not state taken from its event, or from that event's parents."""
    links = [
        _positions(occurrences[ours], events[theirs])
        for ours in columns_named(occurrences, ("coreid", "eventid", "id"))
        for theirs in columns_named(events, ("id", "eventid"))
    ]
    rows = max(links, key=lambda rows: int((rows >= 0).sum()), default=np.array([-1]))
    if (rows < 0).all():
        raise SdmError(
            f"{name}: no occurrence has the eventID of any event. Check that the two tables belong together."
        )
    parents, own = np.full(len(events), -1), columns_named(events, ("eventid", "id"))[0]
    for column in columns_named(events, ["parenteventid"]):
        parents = _positions(events[column], events[own])
    events, table = events.reset_index(drop=True), occurrences.copy()
    names = {column_key(column): column for column in table}
    for _ in range(_MOST_PARENTS):
        inherited = events.reindex(rows).set_axis(table.index)
        for column in events:
            ours = names.setdefault(column_key(column), column)
            stated = table[ours].astype(object) if ours in table else inherited[column]
            table[ours] = stated.where(stated.notna(), inherited[column])
        rows = np.where(rows < 0, -1, parents[rows])
        if (rows < 0).all():
            break
    return table


def _positions(wanted: pd.Series, keys: pd.Series) -> np.ndarray:
    """Return where each wanted identifier is among the keys; -1 if nowhere."""
    position = {key: row for row, key in enumerate(by_text(keys, _identifier).tolist()) if key}
    return by_text(wanted, lambda text: position.get(_identifier(text), -1))


def _identifier(text: str) -> str:
    return text.strip().removesuffix(".0")
