"""Virtual species as a user meets them: recorded where people went, with some records in the wrong place."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from known_truth import Species
from scipy.spatial.distance import cdist

from qgis_sdm.geo.crs import WGS84, transform

WRONG = 0.06  # of the records


@dataclass
class Case:
    species: Species
    records: pd.DataFrame
    group: pd.DataFrame

    def error(self, rate):
        """1 − Schoener's D over the whole landscape, of a rate at each of its cells. An unmapped cell counts as 0."""
        shares = np.nan_to_num(rate) * self.species.land.area
        return np.abs(shares / shares.sum() - self.species.shares).sum() / 2


def case(land, seed):
    """Seeds take turns at sharp and smooth edges, skewed niches, barriers, and few or many records."""
    species = land.species(seed, (0.08, 0.15, 0.25)[seed % 3], sharp=seed % 2 == 0, skewed=seed % 4 > 1)
    rng, span = species.rng, np.sqrt(np.prod(np.ptp(land.xy, axis=0)))
    if seed % 5 < 2:  # it never reached the rest of its niche
        species.rate = species.rate * (cdist(land.xy, land.xy[species.records(1)])[:, 0] < span / 4)
    towns = land.xy[rng.choice(len(land.xy), 25)]
    effort = 0.03 + np.exp(-cdist(land.xy, towns) / (span / 30)) @ rng.lognormal(0, 1, len(towns))
    effort *= rng.lognormal(0, 0.7, len(effort))  # favourite sites
    if seed % 7 < 3:  # people keep to the warm lowlands, cell by cell
        warmth = land.values[:, land.drivers[0]]
        effort *= np.exp(0.7 * (warmth - warmth.mean()) / warmth.std())
    richness = sum(land.species((seed, other), 0.3, sharp=False).rate for other in range(20))

    def recorded(rate, count):
        return rng.choice(len(rate), count, p=rate * land.area / (rate @ land.area))

    def table(cells):
        return pd.DataFrame(transform(land.xy[cells], land.crs, WGS84), columns=["longitude", "latitude"])

    count = (60, 150, 400)[seed // 2 % 3]
    wrong = round(WRONG * count)
    # Half of the wrong records are misidentified, and so where people went. The rest are misplaced, anywhere.
    cells = recorded(species.rate * effort, count - wrong), recorded(effort, wrong // 2)
    records = table(np.concatenate([*cells, recorded(np.ones(len(effort)), wrong - wrong // 2)]))
    records.loc[len(records)] = 0.0, 0.0
    return Case(species, records, table(recorded(richness * effort, (1000, 5000)[seed // 3 % 2])))
