"""Which files make which scenario, and how the spread between scenarios is split."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from qgis_sdm.batch.scenarios.files import ScenarioFiles, find_scenarios, grouped
from qgis_sdm.batch.scenarios.spread import spread
from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import Predictors
from qgis_sdm.rasters.scenario_names import Identity
from support import write_raster


def scenarios(folder, names, wanted=("bio1", "bio12"), **given):
    """The number of bands in each scenario."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_raster(folder / f"{name}.tif", np.ones((2, 2)), transform=(0, 1, 0, 2, 0, -1))
    found = find_scenarios(ScenarioFiles(scenario_folder=str(folder), **given), Predictors(), wanted, Feedback())
    return {tuple(identity): len(bands) for identity, bands in found.items()}


@pytest.mark.parametrize(
    ("pattern", "identity"),
    [
        ("bio{0}/CHELSA_mpi-esm1-2-hr_ssp370_bio{0:02}_2071-2100_V.2.1", ("MPI-ESM1-2-HR", "ssp370", "2071-2100")),
        ("CHELSA_bio{}_2041-2070_gfdl-esm4_ssp126_V.2.1", ("GFDL-ESM4", "ssp126", "2041-2070")),
        ("wc2.1_2.5m_bioc_EC-Earth3-Veg_ssp245_2021-2040_{}", ("EC-Earth3-Veg", "ssp245", "2021-2040")),
        ("CHELSA_TraCE21k_bio{:02}_-190_V1.0", ("TraCE21k", "past", "21 ka")),
        ("CHELSA_bio_mon_MPI-ESM-LR_rcp45_r1i1p1_g025.nc_{}_2061-2080_V1.2", ("MPI-ESM-LR", "rcp45", "2061-2080")),
        ("bio{}_MIROC6_ssp585_2050", ("MIROC6", "ssp585", "2050")),
        ("MIROC6/bio_{}_MIROC6_ssp585_2050", ("MIROC6", "ssp585", "2050")),
        ("cc85bi70{}", ("CC", "rcp85", "2061-2080")),
        ("mrlgmbi{}", ("MR", "past", "22 ka")),
        ("MIROC6/SSP5-8.5/2050/bio{}", ("MIROC6", "ssp585", "2050")),
        ("MIROC6_ssp585_2041_2060/bio{}", ("MIROC6", "ssp585", "2041-2060")),
        ("bio{}_ssp585_2050", ("", "ssp585", "2050")),
        ("warm and dry/bio{}", ("", "warm and dry", "")),
        ("2070/bio{}", ("", "", "2070")),
    ],
)
def test_names_say_what_a_file_is(tmp_path, pattern, identity):
    assert scenarios(tmp_path, [pattern.format(1), pattern.format(12)]) == {identity: 2}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/bio1", "b/bio1", "notes/depth", "present/bio1"], [("", "a", ""), ("", "b", "")]),
        (["bio1 mild", "bio1 hot"], [("", "bio1 hot", ""), ("", "bio1 mild", "")]),
        (["x/A/ssp126/bio1", "x/B/ssp126/bio1"], [("", "A/ssp126", ""), ("", "B/ssp126", "")]),
        (["x/A/ssp126/2050/bio1", "x/B/ssp126/2050/bio1"], [("A", "ssp126", "2050"), ("B", "ssp126", "2050")]),
        (["miroc6/ssp126/bio1", "UKESM/ssp126/bio1"], [("miroc6", "ssp126", ""), ("UKESM", "ssp126", "")]),
        (["ssp126/A/bio1", "ssp126/B/bio1"], [("", "ssp126/A", ""), ("", "ssp126/B", "")]),
        (["2050/ssp126/A/bio1", "2050/ssp126/B/bio1"], [("A", "ssp126", "2050"), ("B", "ssp126", "2050")]),
    ],
)
def test_files_of_one_predictor_are_never_one_scenario(tmp_path, names, expected):
    assert scenarios(tmp_path, names, ["bio1"]) == dict.fromkeys(expected, 1)


def test_climate_models_in_one_folder_are_told_apart_by_the_files_names(tmp_path):
    names = [f"BIO{number}_{model}_ssp585_2050" for number in (1, 12) for model in ("MIROC6", "ACCESS-CM2")]
    assert scenarios(tmp_path, names) == {("MIROC6", "ssp585", "2050"): 2, ("ACCESS-CM2", "ssp585", "2050"): 2}
    alone = scenarios(tmp_path, [f"BIO{number}_MIROC6_ssp126_2050" for number in (1, 12)])
    assert alone["MIROC6", "ssp126", "2050"] == 2


@pytest.mark.parametrize(
    "pair",
    [
        ("ssp585_mid/bio1", "ssp585_late/bio1"),
        ("MIROC6_ssp585_2041-60/bio1", "MIROC6_ssp585_2041-70/bio1"),
        ("MIROC6_ssp585_mid/bio1", "CanESM5_ssp585_late/bio1"),
        ("2025/rcp85/near/bio1", "2025/rcp85/far/bio1"),
        ("bio1_ssp245_50", "bio1_ssp245_70"),
        ("ssp370_1981-2010_2050/bio1", "ssp370_1981-2010_2090/bio1"),
    ],
)
def test_two_dates_are_never_averaged_however_they_are_written(tmp_path, pair):
    found = scenarios(tmp_path, pair, ["bio1"])
    assert [len(group.members) for group in grouped([Identity(*each) for each in found])] == [1, 1]


@pytest.mark.parametrize(
    ("wanted", "names", "expected"),
    [
        (["temp", "rain"], ["ssp126_2070/temp", "ssp126_2070/Rain ssp126"], [("", "ssp126", "2070")]),
        (["temp", "rain"], ["A/ssp126/2070/2070_temp", "A/ssp126/2070/rain"], [("A", "ssp126", "2070")]),
        (["t_2000", "p_2000"], ["t_2050", "p_2050", "t_2080", "p_2080"], [("", "", "2050"), ("", "", "2080")]),
        (
            ["base_1961_1990_tmean", "base_1961_1990_ppt", "soil"],
            [f"{model}_ssp370_2071_2100_{name}" for model in ("MIROC6", "UKESM1-0-LL") for name in ("tmean", "ppt")],
            [("MIROC6", "ssp370", "2071-2100"), ("UKESM1-0-LL", "ssp370", "2071-2100")],
        ),
        (["temp", "rain"], ["temp_rcp45_2050s_CCSM4", "rain_rcp45_2050s_CCSM4"], [("CCSM4", "rcp45", "2050s")]),
    ],
)
def test_a_predictor_is_known_under_another_date(tmp_path, wanted, names, expected):
    assert scenarios(tmp_path, names, wanted) == dict.fromkeys(expected, 2)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["ssp585_2050/temp", "ssp585_2050/rain", "ssp585_2050/rain_2050"], r"rain\.tif' and .*rain_2050\.tif' both"),
        ([f"{name}_ssp585_2050{end}" for name in ("temp", "rain") for end in ("", "_sd")], "'sd' .* may be a climate"),
    ],
)
def test_files_with_two_readings_are_refused(tmp_path, names, message):
    with pytest.raises(SdmError, match=f"{message}.*SCENARIO_TABLE"):
        scenarios(tmp_path, names, ["temp", "rain"])


@pytest.mark.parametrize(
    "pair",
    [("low", "high"), ("MIROC6_min", "MIROC6_max"), ("MIROC6", "ensemble"), ("10m", "30s"), ("CanESM5", "CanESM5_sd")],
)
def test_only_climate_models_are_averaged_unasked(tmp_path, pair):
    names = [f"ssp585_2050_{name}/bio1" for name in pair]
    with pytest.raises(SdmError, match=f"{pair[1]}.*SCENARIO_TABLE"):
        scenarios(tmp_path, names, ["bio1"])
    rows = [f"{name}.tif,{own},ssp585,2050" for name, own in zip(names, pair, strict=True)]
    (table := tmp_path / "table.csv").write_text("\n".join(["file,climate_model,pathway,period", *rows]))
    assert len(scenarios(tmp_path, [], ["bio1"], scenario_table=str(table))) == 2


def test_climate_models_as_users_spell_them(tmp_path):
    models = ["clim_access_cm2", "clim_ACCESS-ESM1-5", "ukesm", "EC-Earth3", "EC-Earth3-Veg", "mpi_r1i1p1f1", "model 7"]
    found = scenarios(tmp_path, [f"{model}_ssp585_2050/bio1" for model in models], ["bio1"])
    assert [len(group.members) for group in grouped([Identity(*each) for each in found])] == [7]


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_model_pathway_and_period_in_folders_and_names(tmp_path, seed):
    random = np.random.default_rng(seed)
    periods = [("2050", "2070"), ("2050s", "2080s"), ("2041-2060", "2081-2100")][seed % 3]
    expected = list(product(("MIROC6", "MPI-ESM1-2-HR"), ("ssp126", "rcp85"), periods))
    layout = "".join(f"{{{j}}}{random.choice(['/', '_'])}" for j in random.permutation(3))
    names = [layout.format(*each) + variable for each in expected for variable in ("bio1", "bio12")]
    assert scenarios(tmp_path, names) == dict.fromkeys(expected, 2)


def test_a_table_names_files_or_folders_as_users_type_them(tmp_path):
    table = tmp_path / "table.csv"
    rows = [
        "File;Climate model;Pathway;Period",
        "a\\bio1.tif;A;SSP1-2.6;2050",
        "a/bio12;A;ssp126;2050",
        "e\u0301;B;low;2050",
    ]
    table.write_text("\r\n".join(rows), encoding="utf-8-sig")
    names = ["a/bio1", "a/bio12", "é/bio1", "é/bio12"]
    assert scenarios(tmp_path, names, scenario_table=str(table)) == {
        ("A", "ssp126", "2050"): 2,
        ("B", "low", "2050"): 2,
    }
    table.write_text("file,climate_model,pathway,period\nc.tif,A,low,2050")
    with pytest.raises(SdmError, match=r"line 2, names 'c\.tif', which was not found"):
        scenarios(tmp_path, [], scenario_table=str(table))


def test_any_names_give_distinct_folders_inside_the_output():
    folders = [group.folder for group in grouped([Identity("", name, "") for name in ("../a", "A", "present", "NUL")])]
    assert len({name.casefold() for name in folders} - {"present", "nul"}) == 4
    assert not set("".join(folders)) & set("./\\")


def test_the_spread_recovers_the_variances_that_made_it():
    random = np.random.default_rng(0)
    models, pathways = random.normal(0, 3, 5), random.normal(0, 10, 3)
    rows = [("a", "2050", p, effect + own) for p, effect in enumerate(pathways) for own in models]
    changes = pd.DataFrame(rows, columns=["species", "period", "pathway", "change_percent"])
    fit = [SimpleNamespace(fit_variance=variance) for variance in np.linspace(3, 5, len(changes))]
    assert spread(changes, fit).loc["2050"].tolist() == pytest.approx([models.var(ddof=1), pathways.var(ddof=1), 4])
    assert spread(changes[:1], [None]).isna().all(axis=None)
