"""A model's scores as an algorithm's results."""

from __future__ import annotations

from ...qgis_sdm.evaluate.results import LABELS
from ...qgis_sdm.evaluate.results import score_results as score_results
from . import parameters as p
from .base import Definition


def score_definitions() -> list[Definition]:
    return [
        *(p.number_result(name, label) for name, label in LABELS.items()),
        p.text_result("VERDICT", "Verdict: good, fair, poor or unproven"),
    ]
