"""A model's report."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.image import imread
from pages import MARKUP, Parsed, artists, saved_figures
from qgis.core import QgsProcessingException
from scipy.spatial import ConvexHull

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors, RasterSource
from qgis_sdm.core.storing import decode, encode
from qgis_sdm.evaluate.preview import summary
from qgis_sdm.evaluate.report_data import report_data
from qgis_sdm.geo.grid import Window
from qgis_sdm.methods import METHODS
from qgis_sdm.model.file import fingerprint, load_model
from qgis_sdm.model.model import Step
from qgis_sdm.predict.projection import Projection, ProjectionInputs
from qgis_sdm.report.commands import Script
from qgis_sdm.report.maps import map_figures
from qgis_sdm.report.paths import Folders
from qgis_sdm.report.scores import RULE_NAMES
from support import island, read_raster, reference, write_raster

PARTS = [
    "Verdict",
    "Map",
    "Scores and range",
    "Responses and importance",
    "History",
    "Records and predictors",
    "Methods",
]


def report(run, path, algorithm, **parameters):
    with saved_figures() as figures:
        results = run(algorithm, **parameters, OUTPUT_REPORT=path / "report.html")
    page = Parsed(path / "report.html")
    page.figures = figures
    assert page.inert
    assert page.texts[-1].startswith("SDM for QGIS")
    assert [text[3:] for text in page.texts if re.fullmatch(r"\d\. [A-Za-z ]+", text)] == PARTS * 2  # with the links
    assert not re.search(r"\b(nan|inf|None)\b", page.text)
    return results, page


def commands(history):
    return Script(history).lines(Folders([]))


def areas(page):
    rows = page.texts[page.texts.index("Area (km²)") :]
    return {
        rule: float(rows[rows.index(name) + 2].replace(",", ""))
        for rule, name in (RULE_NAMES | {"all": "Whole map"}).items()
    }


def shades(picture, colours):
    """Each pixel's place along a colour bar, from 0 to 1. NaN where it is transparent."""
    bar = colormaps[colours](np.arange(256), bytes=True)[:, :3] / 255
    nearest = np.linalg.norm(picture[..., None, :3] - bar, axis=-1).argmin(axis=-1)
    return np.where(picture[..., 3] > 0, (nearest + 0.5) / 256, np.nan)


@pytest.fixture(scope="module")
def north(run, tmp_path_factory):
    """A species that likes the north of a longitude/latitude grid from 0 to 60° N, with sea in its western tenth."""
    folder, random = tmp_path_factory.mktemp("north"), np.random.default_rng(0)
    latitude = np.repeat(np.arange(59.75, 0, -0.5)[:, None], 100, axis=1)
    latitude[:, :10] = np.nan
    write_raster(folder / "cold.tif", latitude, transform=(0, 0.5, 0, 60, 0, -0.5))
    records = pd.DataFrame({"lon": random.uniform(5, 50, 150), "lat": 60 - random.exponential(7, 150) % 60})
    records.to_csv(folder / "records.csv", index=False)
    inputs = {"OCCURRENCES": folder / "records.csv", "PREDICTORS": [folder / "cold.tif"]}
    results, page = report(
        run,
        folder,
        "maxent",
        **inputs,
        FEATURES="l",
        BACKGROUND_SIZE=4000,
        OUTPUT=folder / "map.tif",
        OUTPUT_MODEL=folder / "m.sdm",
    )
    return inputs, results, page


def test_areas_match_the_closed_form(north):
    _, results, page = north
    model, found = load_model(results["OUTPUT_MODEL"]), areas(page)
    latitudes = np.arange(59.75, 0, -0.5)

    def zone(latitude):  # Snyder's authalic q, for WGS 84
        e, sine = 0.0818191908426215, np.sin(np.radians(latitude))
        return 6378.137**2 * (1 - e**2) / 2 * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e) * np.radians(45)

    assert found["all"] == pytest.approx(zone(60), abs=1)
    for rule, threshold in model.range_thresholds(Feedback()).items():
        edge = latitudes[model.estimator.score(latitudes[:, None]) >= threshold - 1e-9].min() - 0.25
        assert found[rule] == pytest.approx(zone(60) - zone(edge), abs=1)


def test_areas_agree_with_the_threshold_tool(run, north):
    _, results, page = north
    for rule in RULE_NAMES:
        cut = run("threshold", MODEL=results["OUTPUT_MODEL"], INPUT=results["OUTPUT"], RULE=rule)
        assert areas(page)[rule] == pytest.approx(cut["AREA_KM2"], abs=1)


def test_the_picture_is_the_map(north):
    _, results, page = north
    np.testing.assert_allclose(shades(page.pictures[0], "viridis"), read_raster(results["OUTPUT"])[:, 10:], atol=0.005)
    assert list(page.figures[0].axes[0].images[0].get_extent()) == [5, 50, 0, 60]


def test_the_scale_bar_is_true_at_the_middle_latitude(north):
    page = north[2]
    km = float(next(text for text in page.texts if text.endswith(" km"))[:-3].replace(",", ""))
    (degrees,) = np.diff(page.figures[0].axes[0].lines[-1].get_xdata())
    assert km / degrees == pytest.approx(96.49, rel=0.01)


def test_the_map_has_qgis_coasts(north):
    borders = north[2].figures[0].axes[0].lines[0].get_xydata()
    assert np.nanmin(np.hypot(*(borders - (15.1, 36.7)).T)) < 0.2  # the southern tip of Sicily


@pytest.mark.parametrize(("kind", "start"), [(None, b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")])
def test_figures_are_written_without_a_report(run, north, tmp_path, kind, start):
    run("report", MODEL=north[1]["OUTPUT_MODEL"], OUTPUT_FIGURES=tmp_path, **({"FIGURE_FORMAT": kind} if kind else {}))
    names = {"suitability", "range", "roc", "response_curves", "importance"}
    assert {path.name for path in tmp_path.glob("[!.]*")} == {f"{name}.{kind or 'pdf'}" for name in names}
    assert all(path.read_bytes().startswith(start) for path in tmp_path.glob("[!.]*"))
    if kind == "png":
        assert imread(tmp_path / "importance.png").shape[1] == 7 * 300


def test_a_report_without_an_output_says_so(run, north):
    assert "OUTPUT_REPORT, OUTPUT_FIGURES or both" in run("report", MODEL=north[1]["OUTPUT_MODEL"]).warnings


def test_a_later_report_agrees_with_the_fits(run, north, tmp_path):
    inputs, results, page = north
    model = {"MODEL": results["OUTPUT_MODEL"]}
    assert areas(report(run, tmp_path, "report", **model, PREDICTORS=inputs["PREDICTORS"])[1]) == areas(page)
    without_rasters = report(run, tmp_path, "report", **model)[1]
    assert "estimated from 4,000 of its cells" in without_rasters.text
    assert areas(without_rasters) == pytest.approx(areas(page), rel=0.07)


def test_locations_appear_only_on_request(run, north, tmp_path):
    _, results, page = north
    assert not page.figures[0].axes[0].collections
    shown = report(run, tmp_path, "report", MODEL=results["OUTPUT_MODEL"], SHOW_RECORDS=True)[1]
    assert len(shown.figures[0].axes[0].collections[0].get_offsets()) == results["OCCURRENCES_USED"]


def test_rugs_show_single_records_only_on_request(run, example, tmp_path):
    pd.read_csv(example / "occurrences.csv")[:18].to_csv(tmp_path / "few.csv", index=False)
    inputs = island(example, ("temperature", "rainfall")) | {"OCCURRENCES": tmp_path / "few.csv", "VALIDATION": "none"}
    ticks = []
    for shown in (False, True):
        page = report(run, tmp_path, "maxent", **inputs, SHOW_RECORDS=shown)[1]
        ticks.append(sum(len(rug.get_xdata()) for rug in artists(page.figures[1:], "Records")))
    assert 0 < ticks[0] <= 2 * 6 < ticks[1]


@pytest.mark.parametrize(
    ("source", "secret"),
    [
        ("dbname='birds' user='me' password={} table=\"nests\" (geom)", r"'open \' sesame'"),
        ("PG:dbname=birds password={} table=rain", "sesame"),
        ("/vsicurl/https://me:{}@localhost/rain.tif", "sesame"),
        ("/vsicurl/https://localhost:8000/rain.tif?access_token={}&year=2070", "sesame"),
    ],
)
def test_commands_hold_no_password(source, secret):
    (line,) = commands([Step("maxent", "", {"OCCURRENCES": source.format(secret)})])
    assert shlex.split(line)[4] == "OCCURRENCES=" + source.format("WITHHELD")


def test_the_command_repeats_the_run(qgis_process, north, tmp_path, monkeypatch):
    inputs, results, page = north
    monkeypatch.chdir(inputs["OCCURRENCES"].parent)
    program, verb, algorithm, _, *pairs = shlex.split(
        next(text for text in page.texts if text.startswith("qgis_process"))
    )
    assert (program, verb) == ("qgis_process", "run")
    outputs = {"OUTPUT_MODEL": tmp_path / "again.sdm", "OUTPUT": tmp_path / "again.tif"}
    qgis_process(algorithm, **dict(pair.split("=", 1) for pair in pairs) | outputs)
    np.testing.assert_array_equal(read_raster(outputs["OUTPUT"]), read_raster(results["OUTPUT"]))
    assert fingerprint(load_model(tmp_path / "again.sdm")) == fingerprint(load_model(results["OUTPUT_MODEL"]))


def test_commands_pass_models_along_a_history():
    history = [
        Step("maxent", "", {"PREDICTORS": ("a b.tif", "$(c).tif"), "CLAMP": False}),
        Step("tune", "", {"MODEL": "gone.sdm", "GRID": "A=1; B=2"}),
        Step("randomforest", "", {"TREES": 5}),
        Step("ensemble", "", {"MODELS": ("gone.sdm", "gone.sdm")}),
    ]
    assert [shlex.split(line)[4:] for line in commands(history)] == [
        ["PREDICTORS=a b.tif", "PREDICTORS=$(c).tif", "CLAMP=false", "OUTPUT_MODEL=step1.sdm"],
        ["MODEL=step1.sdm", "GRID=A=1; B=2", "OUTPUT_MODEL=step2.sdm"],
        ["TREES=5", "OUTPUT_MODEL=step3.sdm"],
        ["MODELS=step2.sdm", "MODELS=step3.sdm", "OUTPUT_MODEL=repeated.sdm"],
    ]


def test_a_grid_of_many_windows_is_thinned_but_counted_in_full(run, north, tmp_path):
    inputs, _, small = north
    latitude = np.repeat(np.arange(59.975, 0, -0.05)[:, None], 900, axis=1)
    write_raster(tmp_path / "cold.tif", latitude, transform=(5, 0.05, 0, 60, 0, -0.05))
    page = report(run, tmp_path, "maxent", **inputs | {"PREDICTORS": [tmp_path / "cold.tif"]}, FEATURES="l")[1]
    assert areas(page)["all"] == pytest.approx(areas(small)["all"], abs=1)
    assert page.pictures[0].shape[:2] == (600, 450) and "every cell counted" in page.text


def test_a_lattice_is_bounded_whatever_the_order_of_windows(monkeypatch):
    monkeypatch.setattr(summary, "MOST_KEPT", 500)
    values, found = np.arange(9000.0).reshape(90, 100), []
    for order in (1, -1):
        lattice = summary.ThinnedCells()
        for window in Window(0, 0, 90, 100).tiles(13, 37)[::order]:
            lattice.add(window, values[window.within(Window(0, 0, 90, 100))])
        cells, (kept,) = lattice.gathered()
        np.testing.assert_array_equal(kept, values[tuple(cells.T)])
        found.append(kept)
    np.testing.assert_array_equal(*found)
    np.testing.assert_array_equal(np.sort(found[0]), values[::8, ::8].ravel())


def test_a_slow_method_on_a_large_grid_is_estimated_and_says_so(run, example, tmp_path, monkeypatch):
    inputs = island(example, ("temperature", "rainfall"))
    model = load_model(run("mahalanobis", **inputs, OUTPUT_MODEL=tmp_path / "m.sdm")["OUTPUT_MODEL"])
    rasters = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in inputs["PREDICTORS"])))

    def ranges():
        return summary.MapSummary(Projection.open(model, rasters, Feedback())).preview(Feedback()).ranges

    exact = ranges()
    monkeypatch.setattr(summary, "MOST_COUNTED", 1000)
    monkeypatch.setattr(summary, "MOST_KEPT", 4000)
    estimated = ranges()
    assert exact.sampled == 0 < estimated.sampled <= 4000
    assert estimated.total == pytest.approx(exact.total) and estimated.above == pytest.approx(exact.above, rel=0.02)


def test_a_stored_preview_gives_the_range_at_any_threshold(run, example, tmp_path):
    inputs, arrays = island(example, ("temperature", "rainfall")), []
    run("maxent", **inputs, FEATURES="lq", OUTPUT_MODEL=tmp_path / "m.sdm", OUTPUT=tmp_path / "map.tif")
    model, values = load_model(tmp_path / "m.sdm"), read_raster(tmp_path / "map.tif")
    rasters = ProjectionInputs(Predictors(tuple(RasterSource(str(path)) for path in inputs["PREDICTORS"])))
    preview = summary.MapSummary(Projection.open(model, rasters, Feedback())).preview(Feedback())
    maps = report_data(model, Feedback(), decode(encode(preview, arrays), arrays), threshold=0.8).maps
    assert np.nansum(maps.suitable) == pytest.approx(np.sum(values >= 0.8), abs=2) != 0
    assert "cells of 0.8 or more" in map_figures(maps, True)[-1].caption


def test_a_polygon_across_the_date_line_has_no_edge_along_it(run, tmp_path):
    (tmp_path / "fiji.csv").write_text("longitude,latitude\n178.2,-18.1\n-178.6,-18.3\n-179.1,-16.2\n178.7,-16.4\n")
    with saved_figures() as figures:
        run("assess", OCCURRENCES=tmp_path / "fiji.csv", SHOW_RECORDS=True, OUTPUT_REPORT=tmp_path / "page.html")
    sides = [np.hypot(*np.diff(line.get_xydata(), axis=0).T) for line in artists(figures, "Records' polygon")]
    corners = artists(figures, "Records")[0].axes.collections[0].get_offsets()
    assert np.nansum(np.concatenate(sides)) == pytest.approx(ConvexHull(corners.data).area, rel=0.01)  # the perimeter


def test_offsets_are_mapped_and_the_prior_is_needed(run, example, tmp_path):
    offsets = {"BIAS": example / "effort.tif", "EXPERT_MAP": example / "expert_range.gpkg"}
    results, page = report(
        run,
        tmp_path,
        "maxent",
        **island(example),
        **offsets,
        SCALE="ror",
        OUTPUT=tmp_path / "m.tif",
        OUTPUT_MODEL=tmp_path / "m.sdm",
    )
    assert {"Prior", "Prediction", "What the data changed", "Folds", "Sampling bias"} <= set(page.texts)
    prior, departure = shades(page.pictures[1], "cividis"), shades(page.pictures[3], "RdBu_r")
    land, levels = ~np.isnan(prior), load_model(results["OUTPUT_MODEL"]).priors.expert_levels
    rate, expected = read_raster(tmp_path / "m.tif"), np.where(prior[land] > 0.99, levels[1], levels[0])
    log2 = np.log2(rate[np.isfinite(rate)] / (expected / expected.sum()))
    np.testing.assert_allclose(departure[land] * 8 - 4, log2.clip(-4, 4), atol=0.04)
    assert f"upwards in {np.mean(log2 >= 1):.0%} of the area" in page.text
    given = {"MODEL": results["OUTPUT_MODEL"], "PREDICTORS": island(example)["PREDICTORS"]}
    with pytest.raises(QgsProcessingException, match="fitted with a prior"):
        run("report", **given, OUTPUT_REPORT=tmp_path / "r.html")
    assert "The prior was left out" in report(run, tmp_path, "report", **given, WITHOUT_PRIOR=True)[1].text
    assert "Sampling bias" in report(run, tmp_path, "report", MODEL=results["OUTPUT_MODEL"])[1].texts


def test_names_stay_text_and_every_warning_is_in_the_verdict(run, tmp_path):
    table = reference("swd_bradypus.csv")[["pa", "bio1", "bio12"]].rename(columns={"bio1": "<i>$t$</i>"})
    table = table.assign(species=MARKUP, flat=1, kind=np.where(table.bio12 > 2000, MARKUP, "dry"))
    for name, rows in (("records", table.pa == 1), ("background", table.pa == 0)):
        table[rows].drop(columns="pa").to_csv(tmp_path / f"{name}.csv", index=False)
    points = {"OCCURRENCES": tmp_path / "records.csv", "BACKGROUND": tmp_path / "background.csv"}
    results, page = report(
        run, tmp_path, "maxent", **points, FIELDS=["<i>$t$</i>", "bio12", "flat", "kind"], VALIDATION="none"
    )
    assert page.texts[0] == MARKUP and "<i>$t$</i>" in page.texts
    verdict = page.text.split("1. Verdict")[2].split("2. Map")[0]
    assert results.warnings and all(warning in verdict for warning in results.warnings.splitlines())
    assert "not validated" in verdict and "There is no map" in page.text


def test_a_tuned_models_scores_are_labelled_in_every_part(run, north, tmp_path):
    run(
        "tune",
        MODEL=north[1]["OUTPUT_MODEL"],
        GRID="REGULARIZATION=1:12:1; FEATURES=l",
        OUTPUT_MODEL=tmp_path / "tuned.sdm",
    )
    page = report(run, tmp_path, "report", MODEL=tmp_path / "tuned.sdm")[1]
    parts = dict(zip(PARTS, re.split(r"\n\d\. [A-Za-z ]+(?=\n)", page.text)[8:], strict=True))
    assert all("optimistic" in parts[name] for name in ("Verdict", "Scores and range", "History", "Methods"))
    assert "the best 10 of 12 candidates" in parts["History"] and "sdm:tune -- MODEL=step1.sdm" in parts["Methods"]
    assert "optimistic" not in north[2].text


QUICK = {"TREES": 10, "BAGS": 5, "VOTES": 5, "ITERATIONS": 20}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_report(run, example, tmp_path, method):
    settings = {setting.name: QUICK[setting.name] for setting in METHODS[method].settings if setting.name in QUICK}
    inputs = island(example, ("temperature", "rainfall"))
    results, page = report(run, tmp_path, method, **inputs, **settings, BACKGROUND_SIZE=200, FOLDS=2)
    assert f"Validation: AUC {results['VALIDATION_AUC']:.3f}" in page.texts
    assert Path(results["OUTPUT_REPORT"]).stat().st_size < 300_000


def test_the_page_does_not_depend_on_the_threads(run, example, tmp_path, monkeypatch):
    pages = []
    for threads in ("1", "3"):
        monkeypatch.setenv("SDM_THREADS", threads)
        report(run, tmp_path, "maxent", **island(example), BACKGROUND_SIZE=500, FEATURES="lq")
        pages.append((tmp_path / "report.html").read_bytes())
    assert pages[0] == pages[1]


def test_a_fit_without_a_background_gets_a_short_page_and_can_be_tested(run, tmp_path):
    table = reference("swd_bradypus.csv")
    points = {"OCCURRENCES": tmp_path / "found.csv", "ABSENCES": tmp_path / "absent.csv"}
    for path, present in zip(points.values(), (1, 0), strict=True):
        table[table.pa == present][["bio1", "bio12"]].to_csv(path, index=False)
    outputs = {"OUTPUT_MODEL": tmp_path / "m.sdm", "OUTPUT_REPORT": tmp_path / "r.html"}
    fit = run("mahalanobis", OCCURRENCES=points["OCCURRENCES"], FIELDS=["bio1", "bio12"], **outputs)
    assert fit.warnings and fit.warnings in Parsed(tmp_path / "r.html").text
    run(
        "evaluate",
        MODEL=tmp_path / "m.sdm",
        **points,
        OUTPUT_THRESHOLDS=tmp_path / "t.csv",
        OUTPUT_REPORT=tmp_path / "r.html",
    )
    assert pd.read_csv(tmp_path / "t.csv").set_index("rule").omission["minimum-presence"] == 0


def test_few_records_absences_and_ensembles_have_reports(run, example, tmp_path):
    survey = pd.read_csv(example / "survey.csv")
    for name, present, count in (("found", 1, 12), ("absent", 0, 60)):
        survey[survey.present == present][:count].drop(columns="present").to_csv(tmp_path / f"{name}.csv", index=False)
    inputs = island(example) | {"OCCURRENCES": tmp_path / "found.csv", "ABSENCES": tmp_path / "absent.csv"}
    models = [tmp_path / "a.sdm", tmp_path / "b.sdm"]
    page = report(run, tmp_path, "maxent", **inputs, OUTPUT_MODEL=models[0])[1]
    assert "found at only 12 sites" in page.text and "60 absences" in page.text and "spatial blocks" in page.text
    run("randomforest", **inputs, TREES=10, OUTPUT_MODEL=models[1])
    run("ensemble", MODELS=models, OUTPUT_MODEL=tmp_path / "both.sdm")
    page = report(run, tmp_path, "report", MODEL=tmp_path / "both.sdm")[1]
    assert "MODELS=step1.sdm MODELS=step2.sdm" in page.text and "needs rasters" in page.text
