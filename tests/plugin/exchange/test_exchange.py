"""Java Maxent's .lambdas files, and the copy of a model that can be shared."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

from qgis_sdm.model.file import fingerprint, load_model
from qgis_sdm.model.thresholds import RULES
from support import island, read_raster, reference, shared, sloth, write_raster

CONSTANTS = "linearPredictorNormalizer, 0\ndensityNormalizer, 10\nnumBackgroundPoints, 10\nentropy, 2\n"


def imported(run, source, folder):
    return run("importlambdas", INPUT=source, OUTPUT_MODEL=folder / "imported.sdm")["OUTPUT_MODEL"]


def at_rows(run, model, table, folder, **options):
    run("predictpoints", MODEL=model, INPUT=table, OUTPUT=folder / "rows.csv", **options)
    return pd.read_csv(folder / "rows.csv")["prediction"].to_numpy()


def mapped(run, model, predictors, path, **options):
    run("predict", MODEL=model, PREDICTORS=predictors, OUTPUT=path, **options)
    return read_raster(path)


def fit_and_export(run, folder, method="maxent", **inputs):
    """The model, its copy, and the export's results."""
    paths = folder / "model.sdm", folder / "copy.sdm"
    run(method, **inputs, OUTPUT_MODEL=paths[0], OUTPUT=folder / "map.tif")
    return *paths, run("exportmodel", MODEL=paths[0], OUTPUT_MODEL=paths[1])


def test_an_imported_model_predicts_as_java_does(run, tmp_path):
    rows, java = shared("reference/swd_bradypus.csv"), reference("java_predictions.csv")
    model = imported(run, shared("reference/java_all.lambdas"), tmp_path)
    raw = at_rows(run, model, rows, tmp_path, SCALE="raw")
    assert raw == pytest.approx(java["raw"].to_numpy(), rel=1e-6)
    assert raw[:116] == pytest.approx(java["raw_double"][:116].to_numpy(), rel=1e-12)
    for scale, column in (("suitability", "cloglog"), ("logistic", "logistic")):
        assert np.abs(at_rows(run, model, rows, tmp_path, SCALE=scale) - java[column]).max() < 1e-6
    model = imported(run, shared("reference/java_default.lambdas"), tmp_path)
    assert np.abs(at_rows(run, model, rows, tmp_path) - java["default_cloglog"]).max() < 1e-6


@pytest.mark.parametrize("again", [False, True])
def test_an_imported_model_extrapolates_as_java_does_even_after_a_round_trip(run, tmp_path, again):
    model = imported(run, shared("reference/java_all.lambdas"), tmp_path)
    if again:
        run("exportmodel", MODEL=model, OUTPUT_LAMBDAS=tmp_path / "again.lambdas")
        model = imported(run, tmp_path / "again.lambdas", tmp_path)
    for clamp, column in ((True, "raw_clamp"), (False, "raw_noclamp")):
        raw = at_rows(run, model, shared("reference/java_extrapolation.csv"), tmp_path, SCALE="raw", CLAMP=clamp)
        assert raw == pytest.approx(reference("java_extrapolation.csv")[column].to_numpy(), rel=1e-6, abs=1e-44)


def test_unclamped_hinges_keep_rising_until_raw_is_one(run, tmp_path):
    text = "\ufeffx, 0, 0, 4\n'x, 1, 2, 4\n`x, 0.5, 0, 1\n\n" + CONSTANTS
    (tmp_path / "hinges.lambdas").write_bytes(text.replace("\n", "\r\n").encode())
    pd.DataFrame({"x": [-2, 1.5, 5, 50]}).to_csv(tmp_path / "x.csv", index=False)
    model = imported(run, tmp_path / "hinges.lambdas", tmp_path)
    raw = at_rows(run, model, tmp_path / "x.csv", tmp_path, SCALE="raw", CLAMP=False)
    assert raw == pytest.approx([np.exp(1.5) / 10, 0.1, np.exp(1.5) / 10, 1])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_lambdas_saved_on_windows_keep_their_accents(run, tmp_path, encoding):
    (tmp_path / "a.lambdas").write_bytes(("précip, 1, 0, 4\n" + CONSTANTS).encode(encoding))
    assert load_model(imported(run, tmp_path / "a.lambdas", tmp_path)).variables[0].name == "précip"


def test_an_imported_model_maps_and_says_what_it_lacks(run, tmp_path):
    model, layers = imported(run, shared("reference/java_default.lambdas"), tmp_path), sloth()["PREDICTORS"]
    assert "never saw" not in run("predict", MODEL=model, PREDICTORS=layers, OUTPUT=tmp_path / "map.tif").warnings
    with pytest.raises(QgsProcessingException, match="set RULE to value"):
        run("threshold", MODEL=model, INPUT=tmp_path / "map.tif")
    novelty = run("novelty", MODEL=model, PREDICTORS=layers)
    assert novelty["NOVEL_SHARE"] < 0.02
    assert "'biome' was left out" in novelty.warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no linearPredictorNormalizer"),
        (CONSTANTS, "has no features"),
        ("x, 1, 0, 1\n" + CONSTANTS.replace("entropy, 2\n", ""), "has no entropy"),
        ("x, 1, 0, 1\n" + CONSTANTS.replace("Normalizer, 10", "Normalizer, 0"), "above 0"),
        ("species,lon,lat\n", "Line 1 "),
        ("x, 1, 0, 1\ny, NaN, 0, 1\n" + CONSTANTS, "Line 2 "),
        ("x, 1, 3, 3\n" + CONSTANTS, "Line 1 "),
        ("x, 1, 0, 1\n(x=1.0), 1, 0, 1\n" + CONSTANTS, "both classes and a number"),
    ],
)
def test_damaged_lambdas_are_refused(run, tmp_path, text, message):
    (tmp_path / "bad.lambdas").write_text(text)
    with pytest.raises(QgsProcessingException, match=message):
        imported(run, tmp_path / "bad.lambdas", tmp_path)


def test_our_model_survives_the_round_trip_with_its_classes(run, tmp_path):
    inputs = sloth(("biome", "bio1", "bio7", "bio12"))
    options = {"FEATURES": "lqpht", "REGULARIZATION": 0.3, "VALIDATION": "none", "BACKGROUND_SIZE": 400}
    model, copy, _ = fit_and_export(run, tmp_path, **inputs, **options)
    assert "clamping on" in run("exportmodel", MODEL=copy, OUTPUT_LAMBDAS=tmp_path / "our.lambdas").warnings
    back = imported(run, tmp_path / "our.lambdas", tmp_path)
    found = mapped(run, back, inputs["PREDICTORS"], tmp_path / "back.tif")
    assert found == pytest.approx(read_raster(tmp_path / "map.tif"), abs=1e-6, nan_ok=True)
    assert load_model(back).variables[-1].levels == load_model(model).variables[0].levels
    assert set(load_model(back).estimator.fit.formula.terms.kind) == set(range(6))


def test_what_java_cannot_express_is_refused(run, example, tmp_path):
    table = reference("swd_bradypus.csv").assign(soil=lambda rows: np.where(rows["bio1"] > 250, "clay", "sand"))
    table[table["pa"] == 1].to_csv(tmp_path / "records.csv")
    table[table["pa"] == 0].to_csv(tmp_path / "background.csv")
    columns = {"OCCURRENCES": tmp_path / "records.csv", "BACKGROUND": tmp_path / "background.csv"}
    rasters = island(example, ("temperature", "rainfall")) | {"BACKGROUND_SIZE": 500}
    for method, inputs, message in [
        ("mahalanobis", rasters, "Only a Maxent model"),
        ("maxent", rasters | {"EXPERT_MAP": example / "expert_range.gpkg"}, "cannot hold the model's prior"),
        ("maxent", rasters | {"NAMES": "t*10,rain"}, "misread the predictor name"),
        ("maxent", columns | {"FIELDS": ["bio7", "soil"]}, "only numbers as classes"),
    ]:
        run(method, **inputs, VALIDATION="none", OUTPUT_MODEL=tmp_path / "model.sdm")
        with pytest.raises(QgsProcessingException, match=message):
            run("exportmodel", MODEL=tmp_path / "model.sdm", OUTPUT_LAMBDAS=tmp_path / "model.lambdas")


def contents(path):
    """A model file's text, and every number in its arrays."""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
        return archive.read("model.json").decode(), arrays


def leaks(model, path):
    """How many of the records' coordinates, priors and scores are in a file."""
    text, arrays = contents(path)
    samples, estimator = model.samples, model.estimator
    score = estimator.score_samples(samples)[samples.presence]
    secrets = [samples.xy[samples.presence].ravel(), score, score - estimator.scaling.log_normaliser]
    secrets += [] if model.priors.at_samples is None else [model.priors.at_samples[samples.presence]]
    held = np.sort(
        np.concatenate([each.ravel() for each in arrays] + [list(load_model(path).cached_thresholds.values())])
    )
    secrets = np.concatenate(secrets)
    return int((held.searchsorted(secrets - 1e-9) < held.searchsorted(secrets + 1e-9)).sum()) + text.count(".csv")


def test_the_copy_holds_nothing_of_the_records_and_predicts_the_same(run, example, tmp_path):
    inputs = island(example)
    priors = {"PRIOR": example / "effort.tif", "EXPERT_MAP": example / "expert_range.gpkg"}
    path, copy, _ = fit_and_export(run, tmp_path, **inputs, **priors, BIAS=example / "effort.tif")
    model, (text, arrays) = load_model(path), contents(copy)
    assert leaks(model, path) > 1000
    assert leaks(model, copy) == 0
    text = text.replace('"effort":', "")  # the verdict's field, which is not the raster's name
    assert not any(word in text for word in (example.name, ".tif", ".gpkg", "effort", "PROJC", "EPSG"))
    assert max(each.size for each in arrays) < len(model.samples.values) / 4
    assert fingerprint(load_model(copy)) == fingerprint(model)
    for scale, tolerance in (("suitability", 1e-6), ("cumulative", 1)):
        maps = [
            mapped(run, each, inputs["PREDICTORS"], tmp_path / "p.tif", SCALE=scale, **priors) for each in (path, copy)
        ]
        assert maps[1] == pytest.approx(maps[0], abs=tolerance, nan_ok=True)
    for rule in RULES:
        exact, rounded = (run("threshold", MODEL=each, INPUT=tmp_path / "map.tif", RULE=rule) for each in (path, copy))
        assert exact["AREA_KM2"] <= rounded["AREA_KM2"] < 1.02 * exact["AREA_KM2"]
    larger = write_raster(tmp_path / "larger.tif", 1000 * read_raster(priors["PRIOR"]), like=priors["PRIOR"])
    with pytest.raises(QgsProcessingException, match="unlike the one"):
        mapped(run, copy, inputs["PREDICTORS"], tmp_path / "p.tif", **priors | {"PRIOR": larger})
    with pytest.raises(QgsProcessingException, match="holds no records"):
        run("tune", MODEL=copy, OUTPUT_MODEL=tmp_path / "tuned.sdm")


def test_an_ensembles_members_are_cleared_too(run, example, tmp_path):
    inputs = island(example, ("temperature", "rainfall")) | {"VALIDATION": "none"}
    gaussian = {"NUMERATOR": "gaussian", "DENOMINATOR": "gaussian"}
    members = [tmp_path / "secret valley.sdm", tmp_path / "ratio.sdm"]
    run("maxent", **inputs, OUTPUT_MODEL=members[0])
    run("plugandplay", **inputs, **gaussian, OUTPUT_MODEL=members[1])
    path, copy = tmp_path / "both.sdm", tmp_path / "copy.sdm"
    run("ensemble", MODELS=members, OUTPUT_MODEL=path)
    run("exportmodel", MODEL=path, OUTPUT_MODEL=copy)
    for member in map(load_model, members):
        assert leaks(member, copy) == 0 < leaks(member, path)
    assert "secret" not in contents(copy)[0]
    maps = [mapped(run, each, inputs["PREDICTORS"], tmp_path / "p.tif") for each in (path, copy)]
    assert maps[1] == pytest.approx(maps[0], abs=1e-3, nan_ok=True)


def test_a_kernel_density_says_that_it_keeps_the_records_values(run, example, tmp_path):
    inputs = island(example, ("temperature", "rainfall"))
    path, copy = tmp_path / "model.sdm", tmp_path / "copy.sdm"
    run("plugandplay", **inputs, VALIDATION="none", BACKGROUND_SIZE=500, OUTPUT_MODEL=path, OUTPUT=tmp_path / "map.tif")
    export = run("exportmodel", MODEL=path, OUTPUT_MODEL=copy, REVEAL_RECORDS=True)
    assert "predictor values of its records" in export.warnings
    found = mapped(run, copy, inputs["PREDICTORS"], tmp_path / "p.tif")
    assert np.array_equal(found, read_raster(tmp_path / "map.tif"), equal_nan=True)
    for each in (path, copy):
        run("novelty", MODEL=each, PREDICTORS=inputs["PREDICTORS"], OUTPUT=each.with_suffix(".tif"))
    full, ranges_only = (np.minimum(read_raster(each.with_suffix(".tif")), 0) for each in (path, copy))
    assert np.nanmin(full) < 0
    assert ranges_only == pytest.approx(full, nan_ok=True)
