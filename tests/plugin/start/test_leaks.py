"""Searches for the records in all that is meant for sharing, by someone who also has the predictors."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pages import Parsed, saved_figures
from scipy import ndimage
from scipy.spatial import KDTree

from support import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIDE, DEGREES, COUNT = 200, 0.025, 14
CELL_KM, FRAME = 111 * DEGREES, (30, DEGREES, 0, 2.5, 0, -DEGREES)  # on the equator, so cells are square
BY_CHANCE = 2  # records, at most


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A rare species in the middle of the rasters, and a target group that includes its records."""
    folder, random = tmp_path_factory.mktemp("leaks"), np.random.default_rng(0)
    heat, rain = (
        field / field.std() for field in ndimage.gaussian_filter(random.normal(size=(2, SIDE, SIDE)), (0, 7, 7))
    )
    rate = (np.exp(-2 * heat**2) * (np.hypot(*(np.indices(heat.shape) - SIDE / 2)) < 40)).ravel()
    cells = np.column_stack(np.divmod(random.choice(rate.size, COUNT, False, rate / rate.sum()), SIDE))
    places = np.r_[cells + random.uniform(0.3, 0.7, cells.shape), random.uniform(30, SIDE - 30, (120, 2))]
    group = pd.DataFrame(
        {"species": "Rara avis", "lon": 30 + DEGREES * places[:, 1], "lat": 2.5 - DEGREES * places[:, 0]}
    )
    group.to_csv(folder / "group.csv", index=False)
    group[:COUNT].to_csv(folder / "records.csv", index=False)
    rasters = [write_raster(folder / f"{name}.tif", v, transform=FRAME) for name, v in (("heat", heat), ("rain", rain))]
    later = [
        write_raster(folder / f"{name}_ssp585_2050.tif", v, transform=FRAME)
        for name, v in (("heat", heat + 0.3), ("rain", rain))
    ]
    given = {"OCCURRENCES": folder / "records.csv", "PREDICTORS": rasters, "BACKGROUND_SIZE": 1000}
    lonlat = group[:COUNT][["lon", "lat"]].to_numpy()
    return SimpleNamespace(given=given, group=folder / "group.csv", later=later, cells=cells, lonlat=lonlat)


def found(world, guesses, within=1.0):
    """How many records have a guess in their cell, or this many cells from it."""
    return int((KDTree(np.reshape(guesses, (-1, 2))).query(world.cells)[0] <= within).sum()) if len(guesses) else 0


def best(values):
    """The highest local peaks, as many as there are records."""
    values = np.nan_to_num(values, nan=-np.inf)
    peaks = np.where(values == ndimage.maximum_filter(values, 5), values, -np.inf)
    return np.column_stack(np.divmod(np.argsort(-peaks, axis=None)[:COUNT], SIDE))


def centres(mask, km):
    """Of the circles of this radius that fit inside the mask, those that run along most of its edge."""
    radius, edge = km / CELL_KM, KDTree(np.argwhere(ndimage.binary_dilation(mask) & ~mask))
    inner, votes = np.argwhere(np.abs(ndimage.distance_transform_edt(mask) - radius) < 1), np.zeros(mask.shape)
    votes[tuple(inner.T)] = edge.query_ball_point(inner, radius + 1, return_length=True)
    return best(votes)


def spikes(values):
    return best(-ndimage.laplace(values))


def check_maps(world, *paths):
    """No map peaks, spikes or dips at the records."""
    for path in paths:
        values = read_raster(path)
        assert max(found(world, each) for each in (best(values), spikes(values), spikes(-values))) <= BY_CHANCE, path


def check_pages(world, figures, *paths):
    """No dot or corner of a line is at a record, and no number in a file is one's coordinate."""
    axes = [ax for figure in figures for ax in figure.axes]
    marks = [line.get_xydata() for ax in axes for line in ax.lines if line.get_color() != "#858585"]  # but borders
    marks = np.vstack([*marks, *(dots.get_offsets() for ax in axes for dots in ax.collections)])
    assert (KDTree(marks[np.isfinite(marks).all(axis=1)]).query(world.lonlat)[0] < DEGREES).sum() <= BY_CHANCE
    for path in paths:
        text = Parsed(path).text if path.suffix == ".html" else path.read_text(encoding="utf-8")
        numbers = np.array(re.findall(r"\d+\.\d{3,}", text), float)
        assert not (np.abs(numbers[:, None] - world.lonlat[:, 0]) < 0.002).any(), path


def test_the_search_finds_records_in_circles_round_them(world):
    away = KDTree(world.cells).query(np.indices((SIDE, SIDE)).transpose(1, 2, 0))[0]
    assert found(world, centres(away * CELL_KM < 110, 110)) >= 5
    assert found(world, spikes(np.exp(-away / 10))) == COUNT


@pytest.fixture(scope="module")
def study(run, world, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    with saved_figures() as figures:
        run("study", **world.given, TARGET_GROUP=world.group, SCENARIOS=world.later, OUTPUT_FOLDER=out)
    return out, figures


def test_the_maps_of_a_study(run, world, study, tmp_path):
    out, values = study[0], read_raster(study[0] / "suitability.tif")
    km = float(re.search(r"within (?:about )?(\d+) km", Parsed(out / "report.html").text)[1])
    assert found(world, centres(np.isfinite(values), km)) <= BY_CHANCE
    check_maps(world, *out.rglob("*.tif"))
    lowest = np.argsort(np.where(read_raster(out / "range.tif") == 1, values, np.inf), axis=None)[:3]
    assert not found(world, np.column_stack(np.divmod(lowest, SIDE)), within=0)  # no record sets the threshold


def test_the_pages_of_a_study(world, study):
    check_pages(world, study[1], *study[0].rglob("*.html"), *study[0].rglob("*.csv"))


def place_alone(run, world, model, mapped, folder):
    """The log of a model's map over that of its exported copy, which has no effect of place."""
    run("exportmodel", MODEL=model, OUTPUT_MODEL=folder / "shared.sdm")
    run("predict", MODEL=folder / "shared.sdm", PREDICTORS=world.given["PREDICTORS"], OUTPUT=folder / "shared.tif")
    check_maps(world, folder / "shared.tif")
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.log1p(-read_raster(mapped)) / np.log1p(-read_raster(folder / "shared.tif")))


def test_a_study_beside_its_exported_model(run, world, study, tmp_path):
    ratio = place_alone(run, world, study[0] / "model.sdm", study[0] / "suitability.tif", tmp_path)
    assert found(world, spikes(ratio)) <= BY_CHANCE


def test_a_fit_with_an_effect_of_place(run, world, tmp_path):
    model, mapped = tmp_path / "model.sdm", tmp_path / "map.tif"
    run("maxent", **world.given, SPATIAL=True, BUFFER_KM=110, VALIDATION="none", OUTPUT=mapped, OUTPUT_MODEL=model)
    assert found(world, centres(np.isfinite(read_raster(mapped)), 110)) <= BY_CHANCE
    assert found(world, spikes(place_alone(run, world, model, mapped, tmp_path))) <= BY_CHANCE
    check_maps(world, mapped)


def test_the_report_of_a_fit_beside_its_map(run, world, tmp_path):
    """With every cell as background, each step of the training ROC curve would be one record's rank on the map."""
    mapped, page = tmp_path / "map.tif", tmp_path / "report.html"
    with saved_figures() as figures:
        run("maxent", **world.given | {"BACKGROUND_SIZE": 5000}, BUFFER_KM=30, OUTPUT=mapped, OUTPUT_REPORT=page)
    check_pages(world, figures, page)
    values = read_raster(mapped)
    ranked = np.column_stack(np.divmod(np.argsort(-values, axis=None)[: np.isfinite(values).sum()], SIDE))
    (curve,) = (line for f in figures for ax in f.axes for line in ax.lines if line.get_label().startswith("Training"))
    ranks = np.unique(np.rint(curve.get_xdata() * len(ranked)).astype(int))
    assert found(world, ranked[np.clip(np.r_[ranks, ranks - 1], 0, len(ranked) - 1)], within=0) <= BY_CHANCE


def test_many_species_their_scenarios_and_an_assessment(run, world, tmp_path):
    many, later, page = tmp_path / "many", tmp_path / "later", tmp_path / "assessed.html"
    with saved_figures() as figures:
        run("manyspecies", **world.given, OUTPUT_FOLDER=many)
        run(
            "scenarios",
            MODELS_FOLDER=many,
            PREDICTORS=world.given["PREDICTORS"],
            SCENARIOS=world.later,
            OUTPUT_FOLDER=later,
        )
        run("assess", OCCURRENCES=world.given["OCCURRENCES"], RANGE=many / "ranges/Rara_avis.tif", OUTPUT_REPORT=page)
    (km,) = pd.read_csv(many / "summary.csv")["reach_km"]
    assert found(world, centres(read_raster(many / "richness.tif") > 0, km)) <= BY_CHANCE
    check_maps(world, *tmp_path.rglob("*.tif"))
    check_pages(world, figures, *tmp_path.rglob("*.html"), *tmp_path.rglob("*.csv"))
