"""What users read off a model under default settings, against the truth of virtual species."""

import numpy as np
import pytest
from known_truth import Landscape

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.model.resampling import resampling_folds
from qgis_sdm.model.thresholds import range_threshold
from support import read_raster, sloth

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"validation": "none", "background_size": 2000}


@pytest.fixture(scope="module")
def americas():
    return Landscape.americas()


def measured(land, measure, records, seeds=5, share=0.15, sharp=True, **options):
    found = []
    for seed in range(seeds):
        species = land.species(seed, share, sharp)
        found.append(measure(species, species.fit(records, **QUICK | options)))
    return np.array(found)


@pytest.mark.parametrize(
    ("method", "settings", "records"),
    [
        ("maxent", {"REGULARIZATION": 0.05}, 20),
        ("boostedtrees", {"TREES": 40, "DEPTH": 16, "SHRINKAGE": 0.3}, 20),
        ("randomforest", {"TREES": 60, "NODE_SIZE": 1}, 30),
        ("lobag", {"VOTES": 15}, 20),
        ("lobag", {"VOTES": 15, "GAMMA": 1}, 50),
        ("rangebagging", {}, 30),
        ("plugandplay", {}, 20),
    ],
)
def test_the_default_range_has_about_the_true_area_however_the_method_overfits(americas, method, settings, records):
    ratio, inside = measured(americas, lambda s, m: s.range(m), records, 7, method=method, settings=settings).T
    assert 0.75 < np.median(ratio) < 1.5
    assert inside.mean() > 0.75


@pytest.mark.parametrize("share", [0.005, 0.85])
def test_the_default_range_suits_rare_and_widespread_species(americas, share):
    ratio = measured(americas, lambda s, m: s.range(m)[0], 100, share=share, background_size=10_000)
    assert 0.75 < np.median(ratio) < 1.5


def test_the_range_rule_finds_the_edge_whatever_the_prevalence():
    rng = np.random.default_rng(0)
    for share in (0.01, 0.3, 0.9):
        cut = range_threshold(rng.uniform(1 - share, 1, 500), rng.random(100_000))
        assert 1 - cut == pytest.approx(share, rel=0.06)


def test_the_tenth_percentile_leaves_out_a_tenth_of_new_records(americas):
    settings = {"TREES": 40, "DEPTH": 16, "SHRINKAGE": 0.3}
    inside = measured(
        americas,
        lambda s, m: s.range(m, "tenth-percentile")[1],
        60,
        sharp=False,
        method="boostedtrees",
        settings=settings,
    )
    assert 0.85 < inside.mean() < 0.95


def test_the_minimum_presence_range_holds_every_record(americas):
    model = americas.species(0).fit(40, method="mahalanobis", **QUICK)
    records = model.samples.values[model.samples.presence]
    assert model.estimator.score(records).min() >= model.range_thresholds(Feedback())["minimum-presence"]


@pytest.mark.parametrize(("method", "records"), [("maxent", 24), ("maxent", 25), ("maxent", 200), ("auto", 30)])
def test_two_standard_errors_cover_the_truth(americas, method, records):
    assert 0.85 < measured(americas, lambda s, m: s.coverage(m), records, 5, 0.1, False, method=method).mean() < 0.99


def test_the_validation_boyce_index_of_a_good_model_is_high(americas):
    boyce = measured(americas, lambda _, m: m.assessment.validation.boyce, 200, sharp=False, validation="spatial")
    assert boyce.mean() > 0.85


def test_resampling_keeps_a_tight_cluster_in_one_fold(americas):
    samples = americas.species(1).fit(200, **QUICK).samples
    samples.xy[:8] = samples.xy[0] + np.linspace(0, 1e-3, 8)[:, None]
    fold = resampling_folds(samples, samples.usable).fold
    assert len(set(fold[:8])) == 1
    assert np.bincount(fold[samples.presence])[1:].min() > samples.presence.sum() / 10


def test_maps_ranges_and_uncertainty_do_not_depend_on_validation_or_a_test_set(run, tmp_path):
    found = []
    for name, options in {"a": {"VALIDATION": "none"}, "b": {"TEST_FRACTION": 0.3}}.items():
        model, mapped, errors = (tmp_path / f"{name}{end}" for end in (".sdm", ".tif", "-se.tif"))
        results = run("maxent", **sloth(), **options, OUTPUT_MODEL=model)
        run("predict", MODEL=model, PREDICTORS=sloth()["PREDICTORS"], OUTPUT=mapped, OUTPUT_UNCERTAINTY=errors)
        area = run("threshold", MODEL=model, INPUT=mapped, OUTPUT=tmp_path / "range.tif")["AREA_KM2"]
        found.append((read_raster(mapped), read_raster(errors), area))
    for first, second in zip(*found, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)
    # The test score is still that of a fit which never saw those records.
    model = qgis_sdm.load(model)
    test, held = model.test_fit(Feedback()), ~model.samples.usable & model.samples.presence
    others = np.flatnonzero(~model.samples.presence)
    auc = np.average(test.score[held, None] > test.score[others], 1, model.samples.background_weights(others)).mean()
    assert results["TEST_AUC"] == pytest.approx(auc, abs=1e-3)
    assert not np.allclose(test.score, model.estimator.score_samples(model.samples), atol=0.1)
