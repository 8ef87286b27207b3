"""Where virtual surveys go."""

import numpy as np
from scipy.spatial.distance import cdist


def survey_sites(land, count, clusters, rng):
    """Cell numbers: at random, or round some bases. A lone cluster is wider."""
    if not clusters:
        return rng.choice(len(land.xy), count)
    radius = np.sqrt(np.prod(np.ptp(land.xy, axis=0))) / (12 if clusters == 1 else 40)
    effort = np.exp(-0.5 * np.square(cdist(land.xy, rng.choice(land.xy, clusters)) / radius)).sum(axis=1)
    return rng.choice(len(effort), count, p=effort / effort.sum())
