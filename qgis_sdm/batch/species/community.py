"""All the species' records together, for a method that borrows strength across them."""

from __future__ import annotations

import numpy as np

from ...core.feedback import Feedback
from ...methods.base import Borrowed, Community
from ...model.classes import Coder
from .job import LoadedJob


def borrow(loaded: LoadedJob, feedback: Feedback) -> dict[str, Borrowed | None]:
    """Fit the shared model, and return the part of each species that has usable records."""
    share, fit_data = loaded.job.method.share, loaded.fit_data
    if share is None:
        return {}
    pooled = fit_data.prepare(feedback.quiet()).samples
    coders = [Coder(variable) if variable.categorical else None for variable in pooled.variables]
    records = {}
    for name in loaded.species:
        sites = loaded.records(name)
        rows = np.flatnonzero(sites.usable)
        if len(rows):
            pairs = zip(coders, sites.columns, strict=False)
            records[name] = np.column_stack([coder.of_column(c[rows]) if coder else c[rows] for coder, c in pairs])
        feedback.check()
    others = np.flatnonzero(~pooled.presence)
    weights = pooled.offset(others) * (1 if pooled.drawn is None else pooled.drawn.area[others])
    community = Community(
        pooled.variables, list(records.values()), pooled.values[others], weights, fit_data.inputs.seed
    )
    return dict(zip(records, share(community, feedback), strict=True))
