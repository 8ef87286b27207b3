"""Rates and richness against virtual species, where many records or a method's scale could distort them."""

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException
from scipy import ndimage, stats

import qgis_sdm
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.model.thresholds import DEFAULT_RULE
from support import correlation, read_raster, write_raster
from tools.models import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["heat", "rain", "wind"]


class Land:
    """Smooth random predictors near the equator, on which species respond to the first two."""

    def __init__(self, folder, size):
        noise = np.random.default_rng(size).normal(size=(3, size, size))
        layers = ndimage.gaussian_filter(noise, (0, size / 15, size / 15)).astype(np.float32)
        self.values = stats.zscore(layers.reshape(3, -1).T)
        self.rasters = [
            write_raster(folder / f"{name}.tif", column.reshape(size, size), transform=(0, 0.01, 0, 1, 0, -0.01))
            for name, column in zip(NAMES, self.values.T, strict=True)
        ]
        row, column = np.divmod(np.arange(size**2), size)
        self.table = pd.DataFrame(self.values, columns=NAMES).assign(lon=0.005 + column / 100, lat=0.995 - row / 100)

    def species(self, rng, share, sharp=False):
        distance = np.square(self.values - rng.choice(self.values))[:, :2].sum(axis=1)
        distance /= np.quantile(distance, share)
        return 1.0 * (distance <= 1) if sharp else 0.5**distance

    def records(self, rng, truth, count):
        return self.table.iloc[rng.choice(len(truth), count, p=truth / truth.sum())]

    def error(self, model, truth):
        """1 − Schoener's D."""
        rate = np.exp(model.estimator.score(self.values))
        return 1 - np.minimum(rate / rate.sum(), truth / truth.sum()).sum()


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    return Land(tmp_path_factory.mktemp("coarse"), 100)


@pytest.fixture(scope="module")
def fine(tmp_path_factory):
    return Land(tmp_path_factory.mktemp("fine"), 400)


@pytest.mark.parametrize("count", [1000, 3000])
def test_a_supplied_background_does_as_well_as_a_drawn_one(fine, count):
    rng = np.random.default_rng(count)
    truth = fine.species(rng, 0.05)
    records, background = fine.records(rng, truth, count), fine.table.sample(10_000, random_state=1)

    def error(**options):
        return fine.error(qgis_sdm.fit(records, validation="none", **options), truth)

    drawn = error(predictors=fine.rasters)
    assert error(predictors=fine.rasters, background=background) < drawn + 0.02
    assert error(fields=NAMES, background=background) < drawn + 0.02
    assert error(fields=NAMES, background=background, added_weight=1) > drawn + 0.03


def test_added_weight_reaches_single_fits_and_many_species(run, fine, tmp_path):
    fine.table[:50].assign(species="one").to_csv(tmp_path / "records.csv")
    fine.table[50::400].to_csv(tmp_path / "background.csv")
    inputs = {"OCCURRENCES": tmp_path / "records.csv", "BACKGROUND": tmp_path / "background.csv"}
    inputs |= {"FIELDS": NAMES, "VALIDATION": "none"}
    for given, expected in (({}, 0.08), ({"ADDED_WEIGHT": 0.5}, 0.5)):
        run("maxent", **inputs, **given, OUTPUT_MODEL=tmp_path / "one.sdm")
        run("manyspecies", **inputs, **given, OUTPUT_FOLDER=tmp_path / "out")
        for path in (tmp_path / "one.sdm", tmp_path / "out" / "one.sdm"):
            samples = qgis_sdm.load(path).samples
            _, area = samples.landscape(samples.usable)
            assert area[-1] / area[0] == pytest.approx(expected)
    with pytest.raises(QgsProcessingException, match="turn ADD_OCCURRENCES off"):
        run("maxent", **inputs, ADDED_WEIGHT=0, OUTPUT_MODEL=tmp_path / "one.sdm")


@pytest.mark.parametrize("method", ["maxent", "plugandplay"])
def test_a_version_1_model_is_refitted_as_it_was_fitted(method):
    models = [model for model in map(qgis_sdm.load, MODELS.glob("v1/*.sdm")) if model.method_id == method]
    assert models
    for model in models:
        refitted = model.refitted(model.history[0], Feedback())
        before, after = (each.estimator.score_samples(model.samples) for each in (model, refitted))
        np.testing.assert_allclose(after, before, atol=1e-2)


@pytest.mark.parametrize(("count", "most"), [(2000, 0.08), (10_000, 0.18)])
def test_full_cells_do_not_flatten_the_map(coarse, count, most):
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = coarse.species(rng, 0.05)
        model = qgis_sdm.fit(coarse.records(rng, truth, count), predictors=coarse.rasters, validation="none")
        assert model.samples.bias is None
        errors.append(coarse.error(model, truth))
    assert np.mean(errors) < most


def test_a_presence_only_method_is_untouched_by_full_cells(coarse):
    rng = np.random.default_rng(2)
    records = coarse.records(rng, coarse.species(rng, 0.05), 2000)
    options = {"predictors": coarse.rasters, "validation": "none", "method": "mahalanobis"}
    model, thinned = (qgis_sdm.fit(rows, **options) for rows in (records, records.drop_duplicates()))
    assert model.samples.saturation.min() < 0.5
    assert model.range_thresholds(Feedback()) == thinned.range_thresholds(Feedback())
    assert model.assessment.training == thinned.assessment.training


def test_full_cells_leave_a_density_ratio_averaging_one(coarse):
    """Its probabilities are PREVALENCE times it."""
    rng = np.random.default_rng(7)
    records = coarse.records(rng, coarse.species(rng, 0.05), 3000)
    model = qgis_sdm.fit(records, predictors=coarse.rasters, validation="none", method="ulsif", background_size=3000)
    ratio = model.estimator.scaling.apply(model.estimator.score(coarse.values), "raw")
    assert model.samples.saturation.min() < 0.5
    assert ratio.mean() == pytest.approx(1, abs=0.2)


def test_an_even_bias_levels_off_as_none_does(coarse, tmp_path):
    rng = np.random.default_rng(3)
    records = coarse.records(rng, coarse.species(rng, 0.05), 2000)
    even = write_raster(tmp_path / "even.tif", np.ones((100, 100)), like=coarse.rasters[0])
    models = [qgis_sdm.fit(records, predictors=coarse.rasters, validation="none", bias=bias) for bias in ((), even)]
    np.testing.assert_allclose(*(model.estimator.score(coarse.values) for model in models), atol=1e-6)


def test_a_sharp_species_that_fills_its_cells_keeps_its_plateau_and_its_range(coarse):
    rng = np.random.default_rng(4)
    truth = coarse.species(rng, 0.05, sharp=True)
    records = coarse.records(rng, truth, 5000)
    options = {"predictors": coarse.rasters, "validation": "none"}
    model, thinned = (qgis_sdm.fit(rows, **options) for rows in (records, records.drop_duplicates()))
    assert coarse.error(model, truth) < coarse.error(thinned, truth) + 0.01
    present = model.estimator.score(coarse.values) >= model.range_thresholds(Feedback())[DEFAULT_RULE]
    assert 0.75 < present.sum() / truth.sum() < 1.5


@pytest.mark.parametrize(
    ("method", "absences"),
    [("plugandplay", False), ("ulsif", False), ("boostedtrees", False), ("plugandplay", True), ("ulsif", True)],
)
def test_richness_is_near_the_true_one_on_any_scale(run, coarse, tmp_path, method, absences):
    rng = np.random.default_rng(5)
    truths = {f"s{k}": coarse.species(rng, 0.15) for k in range(5)}
    inputs = {"OCCURRENCES": tmp_path / "records.csv", "PREDICTORS": coarse.rasters, "BACKGROUND_SIZE": 1000}
    if absences:
        sites, inputs["ABSENCES"] = coarse.table.sample(300, random_state=0), tmp_path / "absences.csv"
        found = {name: rng.random(300) < truth[sites.index] for name, truth in truths.items()}
        pd.concat(sites[~rows].assign(species=name) for name, rows in found.items()).to_csv(inputs["ABSENCES"])
        records = {name: sites[rows] for name, rows in found.items()}
    else:
        records = {name: coarse.records(rng, truth, 60) for name, truth in truths.items()}
    pd.concat(rows.assign(species=name) for name, rows in records.items()).to_csv(inputs["OCCURRENCES"])
    maps, truth = [], sum(truths.values())
    for scale in ("suitability", "ror"):
        run("manyspecies", **inputs, METHOD=method, SCALE=scale, VALIDATION="none", OUTPUT_FOLDER=tmp_path / "out")
        maps.append(read_raster(tmp_path / "out" / "richness.tif").ravel())
    np.testing.assert_allclose(*maps, atol=0.01)
    level = truth.mean()
    if not absences:  # records alone do not show how common a species is, so Maxent sets the level
        run("manyspecies", **inputs, METHOD="maxent", VALIDATION="none", OUTPUT_FOLDER=tmp_path / "maxent")
        level = read_raster(tmp_path / "maxent" / "richness.tif").mean()
    assert maps[0].mean() == pytest.approx(level, rel=0.25)
    assert correlation(maps[0], truth) > 0.75


def fit_classes(ours, theirs):
    rng = np.random.default_rng(6)
    records = pd.DataFrame({"heat": rng.normal(size=40), "cover": [ours] * 30 + ["town"] * 10})
    background = pd.DataFrame({"heat": rng.normal(size=200), "cover": [theirs, "town"] * 100})
    return qgis_sdm.fit(
        records, fields=["heat", "cover"], categorical="cover", background=background, validation="none"
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Evergreen forest", "evergreen_forest"),
        ("rain forest", "Rainforest"),
        ("Forêt", "Foret"),
        ("Forest", "Forests"),
        ("forest", "forrest"),
        ("grassland", "grasland"),
        ("broadleaf forest", "Forest, broadleaved"),
        ("trees & shrubs", "trees/shrubs"),
        ("zone-2", "Zone 2"),
    ],
)
def test_a_class_that_the_background_spells_otherwise_is_refused(ours, theirs):
    with pytest.raises(qgis_sdm.SdmError, match=f"'{ours}' in the occurrences, but '{theirs}' in the other"):
        fit_classes(ours, theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("serpentine", "granite"),
        ("wet forest", "dry forest"),
        ("subtropical forest", "tropical forest"),
        ("mangrove forest", "forest"),
        ("class 12", "class 13"),
        ("zone 1.5", "zone 15"),
        ("soil A", "soil B"),
        ("Cfa", "Cfb"),
        ("<10 m", ">10 m"),
    ],
)
def test_a_specialist_of_a_class_that_the_background_lacks_is_fitted(ours, theirs):
    sites = pd.DataFrame({"heat": 0.0, "cover": [ours, theirs]})
    own, other = qgis_sdm.predict_table(fit_classes(ours, theirs), sites)
    assert own > other
