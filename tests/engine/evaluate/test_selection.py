"""The two selections, on a made-up species whose causes are known, and against their rules worked by cold fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pages import MARKUP, Parsed

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.samples import TEST
from qgis_sdm.evaluate.tuning.correlated import CorrelationSelection
from qgis_sdm.evaluate.tuning.selection import SelectionOptions
from qgis_sdm.evaluate.tuning.unimportant import ImportanceSelection
from qgis_sdm.methods import METHODS
from qgis_sdm.model.file import load_model, save_model
from qgis_sdm.model.folds import Partition, partition
from qgis_sdm.model.model import fit_model
from qgis_sdm.model.validation import EvaluationSet
from support import CONTINUOUS, climate_sites, samples_of


def fitted(table, names, scheme="random", test=0.0, method="maxent", **settings):
    samples, made = partition(samples_of(table, names, ["soil"]), Partition(scheme, 3, test), 0, Feedback())
    return fit_model(samples, METHODS[method], settings, 0, Feedback(), partition=made)


def made_up(**options):
    """Heat and rain are the causes. 'warm' follows heat, and 'lush' rises with rain but not in a straight line."""
    random = np.random.default_rng(1)
    heat, rain, noise, a, b = random.normal(size=(5, 20_000))
    columns = {"warm": heat + 0.6 * a, "heat": heat, "rain": rain, "lush": np.exp(3 * rain + b), MARKUP: noise}
    table = pd.DataFrame({**columns, "soil": random.integers(3, size=20_000)})
    chance = np.exp(1.5 * heat - rain**2)
    rows = np.r_[random.choice(20_000, 300, False, chance / chance.sum()), :1000]
    return fitted(table.iloc[rows].assign(pa=np.arange(1300) < 300), table.columns, **options)


def decorrelated(model, kind="spearman", feedback=None, **options):
    selection = CorrelationSelection(model, SelectionOptions(**options), 0.7, kind, feedback or Feedback())
    selection.run()
    return selection


def reduced(model, below=2, jackknife=True, **options):
    selection = ImportanceSelection(model, SelectionOptions(**options), below, jackknife, Feedback())
    selection.run()
    return selection


@pytest.mark.parametrize(
    "options", [{}, {"importance": "contribution"}, {"metric": "aicc"}, {"metric": "tss"}], ids=str
)
@pytest.mark.parametrize("scheme", ["random", "none"])
def test_the_causes_stay_and_their_proxies_go(scheme, options):
    assert decorrelated(made_up(scheme=scheme, FEATURES="lq"), **options).result.names == (
        "heat",
        "rain",
        MARKUP,
        "soil",
    )


def test_pearson_misses_a_curved_relation():
    assert decorrelated(made_up(FEATURES="lq"), "pearson").removed == ["warm"]


def test_kept_predictors_stay():
    model, feedback = made_up(FEATURES="lq"), Feedback()
    assert decorrelated(model, feedback=feedback, keep=["WARM", "rain", "lush"]).removed == ["heat"]
    assert "'lush' and 'rain' are correlated" in feedback.warnings[0]
    assert reduced(model, 100, False, keep=["soil"]).result.names == ("soil",)
    with pytest.raises(SdmError, match="KEEP names 'cold'"):
        reduced(model, keep=["cold"])


def test_each_removal_follows_the_rule_with_cold_fits():
    table = climate_sites()
    model = fitted(table, CONTINUOUS)
    selection, names = decorrelated(model), list(CONTINUOUS)
    rho = table[table["pa"] == 0][CONTINUOUS].corr("spearman").abs()
    for step, importance in enumerate(selection.importances[:-1], 1):
        groups = ({other for other in names if rho[name][other] >= 0.7} for name in importance)
        training = {}
        for name in next(group for group in groups if len(group) > 1):
            without = fitted(table, [each for each in names if each != name])
            training[name] = np.mean(
                [
                    EvaluationSet.training(without.samples, without.samples.without(fit.fold)).metric("auc", fit.score)
                    for fit in without.fold_fits(Feedback())
                ]
            )
        warm = {each.without: each.score.training for each in selection.attempts if each.step == step}
        assert warm == pytest.approx(training, abs=1e-4)
        names.remove(max(training, key=training.get))
    assert selection.result.names == tuple(names)
    assert (rho.loc[names, names] >= 0.7).sum().sum() == len(names) < 8


def test_reduction_keeps_the_causes_and_the_score():
    model = made_up(FEATURES="lqh")
    assert reduced(model, 5, jackknife=False).result.names == ("heat", "rain")
    assert reduced(model, 100, jackknife=False).result.names == ("heat",)
    guarded = reduced(model, 100)
    assert {"heat", "rain"} <= set(guarded.result.names) < set(model.names)
    assert guarded.result.assessment.validation.auc >= model.assessment.validation.auc - 2e-5
    assert all(each.removed or each.score.value < model.assessment.validation.auc for each in guarded.attempts[1:])


def test_the_jackknife_needs_folds_or_the_aicc():
    model = made_up(scheme="none", FEATURES="lq")
    with pytest.raises(SdmError, match="no validation folds"):
        reduced(model)
    assert {"heat", "rain"} <= set(reduced(model, metric="aicc").result.names) < set(model.names)


def test_any_method_can_select():
    model = made_up(method="boostedtrees", TREES=30, SHRINKAGE=0.1)
    assert "heat" in decorrelated(model).result.names
    with pytest.raises(SdmError, match="Maxent only"):
        decorrelated(model, importance="contribution")


def test_held_apart_records_play_no_part():
    model = made_up(test=0.3, FEATURES="lq")
    values = model.samples.values.copy()
    values[model.samples.fold == TEST, :5] *= -1
    altered = fit_model(replace(model.samples, values=values), model.method, model.settings, 0, Feedback())
    for select in (decorrelated, reduced):
        pd.testing.assert_frame_equal(*(pd.DataFrame(select(each).table()) for each in (model, altered)))


def test_the_algorithms_chain_and_report(run, tmp_path):
    from qgis.core import QgsProcessingException  # the other tests here run without QGIS

    start, selected, final, page = (tmp_path / name for name in ("a.sdm", "b.sdm", "c.sdm", "page.html"))
    save_model(made_up(FEATURES="lq"), start)
    results = run("selectvariables", MODEL=start, OUTPUT_MODEL=selected, OUTPUT_TABLE=tmp_path / "steps.csv")
    assert results["VARIABLES"] == f"heat,rain,{MARKUP},soil"
    assert set(pd.read_csv(tmp_path / "steps.csv").query("removed == 1")["without"]) == {"warm", "lush"}
    assert "removed 'warm'" in results.log
    results = run(
        "reducevariables", MODEL=selected, JACKKNIFE=False, KEEP="soil", OUTPUT_MODEL=final, OUTPUT_REPORT=page
    )
    assert results["VARIABLES"] == "heat,rain,soil"
    assert [step.chose_on_folds for step in load_model(final).history] == [True, True]
    assert Parsed(page).inert
    assert MARKUP in Parsed(page).text
    before = page.read_bytes()
    with pytest.raises(QgsProcessingException, match="KEEP"):
        run("reducevariables", MODEL=final, KEEP="warm", OUTPUT_REPORT=page)
    assert page.read_bytes() == before
