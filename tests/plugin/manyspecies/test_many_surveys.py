"""SURVEYS for many species, on virtual species whose records are biased alike."""

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

import qgis_sdm
from support import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = [f"Avis {name}" for name in ("alba", "fusca", "nigra", "rubra", "viridis", "ignota")]
SURVEYED = NAMES[:-1]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The inputs, each species' true probabilities, and the surveys with a column for each species."""
    folder, rng = tmp_path_factory.mktemp("world"), np.random.default_rng(0)
    row, column = np.indices((40, 40))
    heat, rain = row / 39 + 0.1 * np.sin(column / 4), column / 39
    truth = {name: 0.8 * np.exp(-(((heat - k / 5) / 0.25) ** 2)) for k, name in enumerate(NAMES)}
    cells = pd.DataFrame({"longitude": 0.05 + column.ravel() / 10, "latitude": 9.95 - row.ravel() / 10})
    cells = cells.assign(heat=heat.ravel(), rain=rain.ravel())
    seen = {name: rng.random(1600) < 0.4 * (chance * np.exp(-2 * rain)).ravel() for name, chance in truth.items()}
    pd.concat([cells[seen[name]].assign(species=name) for name in NAMES]).to_csv(folder / "records.csv", index=False)
    surveys = cells.sample(150, random_state=0)
    surveys = surveys.assign(**{name: 1 * (rng.random(150) < truth[name].ravel()[surveys.index]) for name in SURVEYED})
    surveys.to_csv(folder / "surveys.csv", index=False)
    rasters = [write_raster(folder / f"{name}.tif", values) for name, values in (("heat", heat), ("rain", rain))]
    return (
        {"OCCURRENCES": folder / "records.csv", "PREDICTORS": rasters, "SURVEYS": folder / "surveys.csv"},
        truth,
        surveys,
    )


def test_richness_is_the_expected_number_of_the_surveyed_species(run, world, tmp_path):
    inputs, truth, surveys = world
    run("manyspecies", **inputs, OUTPUT_FOLDER=tmp_path)
    richness, true = read_raster(tmp_path / "richness.tif"), sum(truth[name] for name in SURVEYED)
    assert richness.mean() == pytest.approx(true.mean(), rel=0.08)
    assert 0.75 < richness[:, 25:].mean() / richness[:, :15].mean() < 1.25  # the records are 3.5 to 1
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="species")
    assert summary.loc[SURVEYED, "detections"].tolist() == surveys[SURVEYED].sum().tolist()
    assert (summary.loc[SURVEYED, "brier"] < surveys[SURVEYED].var()).all()
    assert summary.loc[NAMES[-1], "surveys"] == 0
    assert "keeps its records model" in summary.loc[NAMES[-1], "warnings"]
    ledger = qgis_sdm.load(tmp_path / "Avis_alba.sdm").ledger
    assert ledger.records[0].dropped["at a surveyed site"] > 0
    assert any("surveys make to 5 species" in note for note in ledger.notes)

    assert run("manyspecies", **inputs, OUTPUT_FOLDER=tmp_path)["SPECIES_REUSED"] == len(NAMES)
    surveys[1:].to_csv(fewer := tmp_path.parent / "fewer.csv", index=False)
    assert not run("manyspecies", **inputs | {"SURVEYS": fewer}, OUTPUT_FOLDER=tmp_path)["SPECIES_REUSED"]


def test_a_row_for_each_site_and_species_is_the_same_as_a_column_for_each(world, tmp_path):
    inputs, _, wide = world
    long = wide.melt(["longitude", "latitude", "heat", "rain"], var_name="species", value_name="presence")
    options = {"fields": "heat,rain", "target_group_background": True, "validation": "none", "sites": wide.iloc[:, :4]}
    for name, table in (("wide", wide), ("long", long)):
        qgis_sdm.fit_many(inputs["OCCURRENCES"], tmp_path / name, surveys=table, **options)
    first, second = (pd.read_csv(tmp_path / name / "sites.csv") for name in ("wide", "long"))
    pd.testing.assert_frame_equal(first, second)
    np.testing.assert_allclose(first[SURVEYED].mean(), wide[SURVEYED].mean(), atol=0.01)


def test_surveys_of_other_species_are_refused_at_once(run, world, tmp_path):
    inputs, _, surveys = world
    surveys.rename(columns=lambda name: name.replace("Avis", "A.")).to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(QgsProcessingException, match="for none of the species"):
        run("manyspecies", **inputs | {"SURVEYS": tmp_path / "short.csv"}, OUTPUT_FOLDER=tmp_path / "out")
