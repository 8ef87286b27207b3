"""Screening a species' records for improbable environments."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.arrays import Array, row_keys
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import RecordCount
from ..core.samples import Variable
from ..methods.columns import moments
from ..methods.outliers import Outliers, find_outliers
from ..methods.settings import Settings
from ..rasters.predictors import open_predictors
from ..rasters.sites import Sites, given_crs, sites_on
from ..study.environment import TableEnvironment
from ..study.options import Options
from ..tables.frames import with_results
from ..tables.points import Points, binomial, read_points, species_names


@dataclass(frozen=True, eq=False)
class Screening:
    """`rows` are the records that could be judged; the other arrays follow them."""

    points: Points
    crs: str | None
    reason: Array  # for every record: why it could not be judged, or ""
    rows: Array
    names: tuple[str, ...]  # the predictors that were used
    values: Array
    squared_distances: Array
    probabilities: Array
    level: float
    found: Outliers

    @property
    def flagged(self) -> Array:
        return self.probabilities > self.level

    @property
    def kept(self) -> Array:
        return self.rows[~self.flagged]

    @property
    def plain_moments(self) -> tuple[Array, Array]:
        return moments(self.values)

    def deviations(self) -> Array:
        """(n, p) residuals of each value given the record's others, in SDs: Σ⁻¹(x − μ) / √diag(Σ⁻¹)."""
        precision = np.linalg.inv(self.found.covariance)
        return (self.values - self.found.centre) @ precision / np.sqrt(np.diag(precision))

    def revealing_pairs(self, count: int) -> list[tuple[int, int]]:
        """The pairs of predictors in which the outliers stand out most."""
        offsets = self.values[self.flagged] - self.found.centre

        def prominence(pair: tuple[int, int]) -> float:
            part = offsets[:, pair]
            precision = np.linalg.inv(self.found.covariance[np.ix_(pair, pair)])
            return float(np.log1p((part @ precision * part).sum(axis=1)).sum())

        return sorted(sorted(itertools.combinations(range(len(self.names)), 2), key=prominence, reverse=True)[:count])

    def table(self, kept_only: bool = False) -> tuple[pd.DataFrame, Array | None]:
        """The input's rows with the verdicts, and their coordinates."""
        judged = {"d2": self.squared_distances, "probability": self.probabilities, "outlier": self.flagged.astype(int)}
        results = pd.DataFrame(judged, index=self.rows).astype({"outlier": "Int64"}).reindex(self.points.table.index)
        if not kept_only:
            results["reason"] = pd.Series(self.reason).where(self.reason != "", None)
        table, xy = with_results(self.points, dict(results.items()))
        if kept_only:
            return table.iloc[self.kept].reset_index(drop=True), None if xy is None else xy[self.kept]
        return table, xy


def screen(inputs: Options, settings: Settings, level: float, feedback: Feedback, pool: bool = False) -> Screening:
    """Of `inputs`, only the occurrences, predictors, fields and seed count."""
    if not 0.5 <= level < 1:
        raise SdmError(f"LEVEL is {level:g}, but must be at least 0.5 and under 1, such as 0.975.")
    inputs.check_predictors()
    points = read_points(inputs.occurrences, feedback, located=not inputs.fields)
    if not pool and len(species := sorted(set(map(binomial, species_names(points))))) > 1:
        raise SdmError(
            f"{points.name} has {len(species):,} species ({', '.join(species[:5])}), and the records of a rare one "
            "would pass for outliers of the others. Select one species, or set POOL_SPECIES if the names are synonyms."
        )
    sites, variables, crs = _sample_environment(points, inputs, feedback)
    count = RecordCount.of("occurrences", points.name, sites.reason)
    (feedback.warn if count.dropped else feedback.note)(f"{count}.")
    rows = np.flatnonzero(sites.usable)
    if not len(rows):
        raise SdmError(f"No record can be judged. {count}.")
    values = np.zeros((len(rows), len(variables)))
    for j, variable in enumerate(variables):
        if not variable.categorical:
            values[:, j] = sites.columns[j][rows]
    # As in a fit, the records of one cell count once.
    keys = rows if sites.cell is None else row_keys(sites.cell[rows])
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) < len(rows):
        feedback.note(f"The {len(rows):,} records lie in {len(first):,} cells. Each cell counts once.")
    found = find_outliers(values[first], variables, settings, inputs.seed, feedback)
    names = tuple(variables[j].name for j in found.columns)
    distances, probabilities = found.squared_distances[same], found.probabilities[same]
    screening = Screening(
        points, crs, sites.reason, rows, names, values[:, found.columns], distances, probabilities, level, found
    )
    feedback.info(
        f"{screening.flagged.sum():,} of {len(rows):,} records are outliers; chance alone flags {1 - level:.1%}."
    )
    if (share := np.mean(found.probabilities > level)) > 0.1 + 2 * (1 - level):
        feedback.warn(
            f"{share:.0%} of the sites are flagged. So many suggest a skewed or divided niche, not errors: look "
            "at them before you discard them, and try fewer predictors or a larger SUBSET."
        )
    return screening


def _sample_environment(
    points: Points, inputs: Options, feedback: Feedback
) -> tuple[Sites, list[Variable], str | None]:
    if inputs.fields:
        table = TableEnvironment(inputs, feedback)
        sites, bands, crs = table.at(points, feedback), table.bands, points.crs
    else:
        stack = open_predictors(inputs.predictors, feedback)
        sites, bands, crs = sites_on(points, stack, feedback), stack.bands, given_crs(points, stack.grid)
    variables = [
        Variable(band.name, () if band.categorical or column.dtype == object else None)
        for band, column in zip(bands, sites.columns, strict=True)
    ]
    return sites, variables, crs
