"""The outputs of algorithms that keep some records and drop the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..framework import parameters as p
from ..framework.base import Definition

if TYPE_CHECKING:
    from ...qgis_sdm.tables.points import Points
    from ..framework.run import Run


def pool_species(help: str) -> list[p.Parameter]:
    return p.advanced(p.flag("POOL_SPECIES", "Treat all names as one species", help))


def record_outputs(label: str, help: str) -> list[Definition]:
    dropped = "The rows that were left out, each with its 'reason'."
    return [
        p.layer_output("OUTPUT", label, help),
        p.layer_output("OUTPUT_DROPPED", "Dropped records", dropped, on=False),
        p.number_result("READ", "Records read"),
        p.number_result("KEPT", "Records kept"),
    ]


def write_records(run: Run, name: str, title: str, points: Points, rows: Any, columns: Mapping[str, Any]) -> None:
    """Write the `rows` of a mask, with further columns."""
    import numpy as np

    from ...qgis_sdm.tables.frames import joined

    if run.outputs.wanted(name):
        table = joined(points.table, columns)[rows]
        xy = np.column_stack([points.x, points.y])[rows]
        run.outputs.layer(name, f"{points.name}: {title}", table, xy, points.crs)


def write_dropped(run: Run, points: Points) -> dict[str, Any]:
    """Write the dropped rows, and return the counts of rows read and kept."""
    dropped = points.reason != ""
    run.provenance.facts["DROPPED"] = dict(Counter(points.reason[dropped]).most_common())
    write_records(run, "OUTPUT_DROPPED", "dropped", points, dropped, {"reason": points.reason})
    return {"READ": len(dropped), "KEPT": len(dropped) - dropped.sum()}
