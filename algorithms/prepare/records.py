"""The outputs of algorithms that keep some records and drop the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..framework import parameters as p
from ..framework.base import Definition
from ..framework.run import Run

if TYPE_CHECKING:
    from ...qgis_sdm.prepare.records import LayerRows
    from ...qgis_sdm.tables.points import Points


def pool_species(help: str = "For synonyms. Otherwise records of several species are refused.") -> list[p.Parameter]:
    return p.advanced(p.flag("POOL_SPECIES", "Treat all names as one species", help))


def record_outputs(label: str, help: str) -> list[Definition]:
    dropped = "The rows that were left out, each with its 'reason'."
    return [
        p.layer_output("OUTPUT", label, help),
        p.layer_output("OUTPUT_DROPPED", "Dropped records", dropped, on=False),
        p.number_result("READ", "Records read"),
        p.number_result("KEPT", "Records kept"),
    ]


def write_records(run: Run, title: str, points: Points, kept: LayerRows | None = None) -> dict[str, Any]:
    """Write the `record_outputs`, and return their results. `kept` stands in for the usable rows as they were read."""
    from ...qgis_sdm.prepare.records import dropped_layer, kept_layer, record_facts

    run.outputs.layer("OUTPUT", f"{points.name}: {title}", *(kept or kept_layer(points)))
    if run.outputs.wanted("OUTPUT_DROPPED"):
        run.outputs.layer("OUTPUT_DROPPED", f"{points.name}: dropped", *dropped_layer(points))
    run.provenance.facts |= (facts := record_facts(points.reason))
    return {name: facts[name] for name in ("READ", "KEPT")}
