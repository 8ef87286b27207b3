"""Ranges, their intervals and standard errors against virtual species on the example island, with no outside data."""

import numpy as np
import pytest
from known_truth import Landscape
from scipy import stats

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.model.alternatives import Alternatives
from qgis_sdm.model.intervals import Doubt
from qgis_sdm.model.standard_error import StandardError
from qgis_sdm.model.thresholds import DEFAULT_RULE
from qgis_sdm.prepare.example import write_example

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"validation": "none", "background_size": 1500}


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    folder = tmp_path_factory.mktemp("island")
    write_example(folder, 160, 0, Feedback())
    return Landscape.island(folder)


def test_an_overfitted_model_still_has_a_range_of_about_the_true_area(island):
    species = [island.species(seed) for seed in range(7)]
    found = [each.range(each.fit(20, **QUICK, method="plugandplay")) for each in species]
    ratio, inside = np.median(found, axis=0)
    assert 0.75 < ratio < 1.5 and inside > 0.75


def test_two_standard_errors_cover_the_truth(island):
    species = [island.species(seed, 0.1, sharp=False) for seed in range(8)]
    covered = np.mean([each.coverage(each.fit(40, **QUICK, settings={"FEATURES": "lqh"})) for each in species])
    assert 0.85 < covered < 0.99


def test_a_standard_error_is_the_jackknifes_and_somewhat_more(island):
    """Bias and calibration add to it. Student's t makes ± 2 errors a 95% interval from five refits."""
    model, values = island.species(0, 0.1, sharp=False).fit(60, **QUICK), island.values[::5]
    refits = [fit.estimator.scaling.apply(fit.estimator.score(values)) for fit in model.resampled(Feedback())[1]]
    jackknife = np.sqrt(4 / 5 * np.square(refits - np.mean(refits, axis=0)).sum(axis=0)) * stats.t.ppf(0.975, 4) / 2
    ratio = StandardError(model, False, Feedback())(
        values, None, model.estimator.score(values), True, Feedback()
    ) / jackknife.clip(max=StandardError.MOST)
    assert len(refits) == 5
    assert ratio.min() == pytest.approx(1, abs=0.05)


def test_the_interval_of_a_range_usually_holds_the_true_area_and_is_not_much_wider(island):
    held, widths = [], []
    for seed in range(20):
        species = island.species(seed)
        model = species.fit(25, **QUICK)
        area = Doubt.of_area(Alternatives.of(model, DEFAULT_RULE, False, Feedback())).area(species.range(model)[0])
        held.append(area.low <= 1 <= area.high)
        widths.append(area.high / area.low)
    assert np.mean(held) >= 0.8 and np.median(widths) < 4
