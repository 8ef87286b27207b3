"""The standard error of a model with surveys, against the truth."""

import numpy as np
import pandas as pd
import pytest
from known_truth import Landscape
from virtual_surveys import survey_sites

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.geo.locations import Locations
from qgis_sdm.model.standard_error import StandardError


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_error_holds_the_truth_far_from_clustered_sites_and_stays_narrow_among_random_ones():
    land, covered, widths = Landscape.americas(), [], []
    for seed in range(40, 44):
        species = land.species(seed, share=0.3, sharp=False, skewed=seed % 2)
        chance, rng, along = 0.85 * species.rate, species.rng, land.xy[:, seed % 2]
        rate = chance * 20 ** ((along.min() - along) / np.ptp(along))
        records = land.fit(rng.choice(len(rate), 300, p=rate / rate.sum()), validation="none", background_size=1000)
        values, at, true = land.values[::5], Locations(land.xy[::5], land.crs), chance[::5]
        for clusters in (0, 3):
            cells = survey_sites(land, 200, clusters, rng)
            sites = pd.DataFrame(land.xy[cells], columns=["x", "y"]).assign(
                presence=1 * (rng.random(200) < chance[cells])
            )
            model = qgis_sdm.add_surveys(records, sites, predictors=land.paths, points_crs=land.crs)
            score = model.estimator.score(values, at=at)
            mapped = model.estimator.scaling.apply(score)
            error = StandardError(model, False, Feedback())(values, None, score, True, Feedback(), at)
            matters = (true > 0.1) | (mapped > 0.1)
            covered.append(np.mean((np.abs(mapped - true) <= 2 * error)[matters]))
            widths.append(error[matters].mean())
    assert min(np.mean(covered[::2]), np.mean(covered[1::2])) >= 0.85 and np.mean(widths[::2]) < 0.14
