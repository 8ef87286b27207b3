"""The methods paragraph of a model's report, worded from the facts that the model holds."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.arrays import Array
from ..core.samples import Samples
from ..core.wording import listed, show
from ..evaluate.performance import Outcome, flattered
from ..evaluate.report_data import ReportData
from ..geo.crs import crs_name
from ..methods.auto import labelled_parts
from ..methods.auto.blend import AutoFit, GradedFit
from ..methods.base import Method
from ..methods.maxent.terms import MaxentFit
from ..methods.settings import Settings
from ..model.file import HOLDS_LOCATIONS, fingerprint
from ..model.surveyed import Surveyed
from ..model.training import Estimator, Member
from .page import Block, Bullets, Heading, Table
from .preparation import dropped_text, place_tests, preparation, study_area
from .scores import others_name

_SCHEMES = {
    "spatial": "cross-validation on {} spatial blocks with equal numbers of records (Muscarella et al. 2014)",
    "random": "cross-validation on {} random folds",
    "checkerboard": "cross-validation on the {} colours of a checkerboard (Muscarella et al. 2014)",
    "environmental": "cross-validation on {} clusters of the records' predictor values",
    "leave-one-out": "leave-one-out cross-validation ({} folds)",
    "holdout": "holding out a random part of the records",
    "field": "cross-validation on {} given groups",
}
_TRANSFORMS = {
    "cloglog": "the complementary log-log of the relative occurrence rate",
    "rank": "the share of the background that scores lower",
    "odds": "the classifier's probability",
    "share": "the method's own output",
}
_FEATURE_CLASSES = ("linear", "quadratic", "product", "hinge", "threshold", "categorical")  # in the order of Terms.kind
_LIBRARIES = {"osgeo": "GDAL", "numpy": "NumPy", "scipy": "SciPy", "sklearn": "scikit-learn"}
# Listed where the paragraph cites them.
_REFERENCES = {
    "Allouche et al. 2006": "Allouche et al. (2006) Journal of Applied Ecology 43: 1223–1232",
    "Hijmans 2012": "Hijmans (2012) Ecology 93: 679–688",
    "Hirzel et al. 2006": "Hirzel et al. (2006) Ecological Modelling 199: 142–152",
    "Merow et al. 2016": "Merow et al. (2016) Global Ecology and Biogeography 25: 1022–1036",
    "Muscarella et al. 2014": "Muscarella et al. (2014) Methods in Ecology and Evolution 5: 1198–1205",
    "Phillips et al. 2009": "Phillips et al. (2009) Ecological Applications 19: 181–197",
    "Vignali et al. 2020": "Vignali et al. (2020) Ecology and Evolution 10: 11488–11506",
    "Zizka et al. 2019": "Zizka et al. (2019) Methods in Ecology and Evolution 10: 744–751",
    "Zurell et al. 2020": "Zurell et al. (2020) Ecography 43: 1261–1277",
}
_SPATIAL = (
    "An effect of place was added to the log rate: the log of the records near each place over the number that Maxent "
    "expected there, averaged over exponential kernels of three widths."
)
_UNKNOWN = (
    "The paragraph follows the ODMAP protocol (Zurell et al. 2020) as far as the program can. You must add: the aim of "
    "the study; the sources, dates and taxonomy of the records; the sources and period of the predictors, and why they "
    "and the study area were chosen."
)


def methods_blocks(
    data: ReportData,
    software: Mapping[str, str],
    commands: Sequence[Block],
    further: Sequence[str] = (),
    to_add: str = _UNKNOWN,
) -> list[Block]:
    """Return the methods section. `further` sentences end its paragraph, and `to_add` says what that still lacks."""
    model = data.model
    paragraph = " ".join([*_inputs(data), *_fitting(data), *_scoring(data), *further])
    references = {entry for key, entry in _REFERENCES.items() if key in paragraph + to_add}
    references |= set(filter(None, model.method.citation.split("; ")))
    loaded = {name: sys.modules[module].__version__ for module, name in _LIBRARIES.items() if sys.modules.get(module)}
    software = {**software, "Python": platform.python_version(), **loaded}
    versions = ", ".join(f"{name} {version}" for name, version in software.items())
    blocks: list[Block] = [paragraph, to_add]
    if model.settings:
        values = _setting_values(model.settings, model.estimator)
        rows = [[model.method.setting(name).label, name, value] for name, value in values.items()]
        blocks.append(Table(["Setting", "Parameter", "Value"], rows, f"Settings of {model.method.label}."))
    return [
        *blocks,
        Heading("References"),
        Bullets(sorted(references)),
        Heading("To repeat the run"),
        *commands,
        *filter(None, [model.caveat]),
        HOLDS_LOCATIONS,
        f"Model {fingerprint(model)}, fitted by SDM for QGIS {model.version}. This report: {versions}.",
    ]


def _setting_values(settings: Settings, estimator: Estimator) -> dict[str, str]:
    """Return the settings as the fit used them, with automatic ones filled in."""
    texts = {}
    for name, given in settings.items():
        value, automatic = estimator.chosen.get(name, given), given in (None, "auto")
        if value in (None, "auto"):
            texts[name] = "automatic"
        else:
            texts[name] = show(value, ",.4g") + ", chosen automatically" if automatic else show(value, ",.10g")
    return texts


def _features(fit: MaxentFit) -> str:
    """Word the features that regularisation left, which may be of only some of the classes that were allowed."""
    counts = np.bincount(fit.terms.kind.astype(int), minlength=len(_FEATURE_CLASSES))
    kept = [f"{count:,} {name}" for name, count in zip(_FEATURE_CLASSES, counts, strict=True) if count]
    return f"The features left after regularisation were: {listed(kept)}."


def _cited(citation: str) -> str:
    """Shorten 'Name (2017) Journal 40: 1–9; ...' to '(Name 2017; ...)'."""
    short = [f"{authors} {year}" for authors, year in re.findall(r"(?:^|; )([^;]+?) \((\d{4}\w?)\)", citation)]
    return f" ({'; '.join(dict.fromkeys(short))})" if short else ""


def _inputs(data: ReportData) -> Iterator[str]:
    model, samples = data.model, data.samples
    used = [model.variables[j] for j in model.estimator.domain.columns]
    names = listed(f"{each.name} (categorical)" if each.categorical else each.name for each in used)
    # Surveys may have been added to an imported model, which does not know its records.
    count = next((count for count in data.ledger.records if count.role == "occurrences"), None)
    species = model.name if count and model.name != count.source else "[name of the species]"  # not a file's name
    rows = model.training_rows
    records, contrast = int((rows & samples.presence).sum()), _contrast(samples, rows)
    basis = f"{records:,} occurrence records and {contrast}"
    if fit := model.survey_fit:
        basis = f"{len(rows):,} surveyed sites, where it was found at {records:,}"
        if fit.uses_records:
            basis = f"{f'{count.used:,} occurrence records' if count else 'an imported model'} and {basis}"
    yield f"We modelled the distribution of {species} from {basis}."
    yield from preparation(model.history, ["OCCURRENCES"])
    if count:
        kept = f"{count.used:,} (left out, {dropped_text(count.dropped)})" if count.dropped else "all"
        yield f"The fit read {count.read:,} records of the species and kept {kept}."
        yield from place_tests(count.dropped)
    yield from preparation(model.history, ["ABSENCES", "BACKGROUND"])
    yield f"The model was given {len(used)} {'predictors' if len(used) > 1 else 'predictor'}: {names}."
    yield from preparation(model.history, ["PREDICTORS"])
    if count and not rows.all():
        further = f"{count.used - records:,} records and {(~rows & ~samples.presence).sum():,} other points"
        yield f"A further {further} were held apart for testing, and are not in this fit."
    yield from study_area(model.history)
    if (maps := data.maps) and (grid := maps.source):
        yield f"The map has cells of {grid.dx:.6g} × {grid.dy:.6g} {maps.frame.unit} ({crs_name(grid.crs)})."


def _contrast(samples: Samples, rows: Array) -> str:
    others = int((rows & ~samples.presence).sum())
    if samples.absences:
        return f"{others:,} absences"
    text = f"{others:,} background points"
    if samples.drawn:
        cells = "cells drawn at random from" if samples.drawn.inflation > 1 else "every cell of"
        text += f" ({cells} the study area, weighted by true area)"
    area = samples.landscape(rows)[1]
    if len(area) > others:
        text += f", to which {len(area) - others:,} of the records were added"
        if not samples.drawn:
            text += f", with on average {area[others:].mean() / area[0]:.2g} times the weight of a background point"
    return text


def _fitting(data: ReportData) -> Iterator[str]:
    model, method, fit = data.model, data.model.method, data.model.estimator.fit
    settings = "; ".join(_settings(method, model.settings, model.estimator))
    with_settings = f", with these settings: {settings}" if settings else ""
    yield f"The method was {method.label}{_cited(method.citation)}{with_settings}."
    if isinstance(fit, MaxentFit):
        yield _features(fit)
    if isinstance(fit, AutoFit):
        graded = ", with more weight on the smooth ones where data are thin" if isinstance(fit, GradedFit) else ""
        parts = listed(label for label, *_ in labelled_parts(fit))
        yield f"It is a weighted mean of the log odds of these models{graded}: {parts}."
    yield f"It was run in SDM for QGIS {model.version}, with random seed {model.seed}."
    if not fit.uses_background:
        others = others_name(data.scores.summaries[0])
        yield f"It learns from the records alone, so the {others} served only for scoring."
    for role in dict.fromkeys(entry.role for entry in data.ledger.offsets):
        use = "a nuisance offset, left out of predictions" if role == "bias" else "an informative offset"
        yield f"The {role} entered as {use} (Merow et al. 2016)."
    if data.samples.saturation is not None:
        yield "As each cell counted once, an offset allowed for the records that well-filled cells lost."
    yield from preparation(model.history, ["BIAS", "PRIOR", "EXPERT_MAP"])
    yield from (f"A prior was the map of the model {made.split('/')[0]}." for made in model.priors.rates if made)
    yield from (f"We {step.summary[0].lower()}{step.summary[1:]}" for step in model.history if step.table)
    if any(step.chose_on_folds and step.algorithm != "ensemble" for step in model.history):
        yield "Such choices were made on fixed folds (Vignali et al. 2020)."
    if surveyed := model.survey_fit:
        yield from _surveys(surveyed, model.estimator.place is not None)
        return
    if model.estimator.surfaces:
        yield _SPATIAL
    if len(members := model.estimator.members) > 1:
        yield f"Suitability, from 0 to 1, is the weighted mean of {listed(map(_member, members))}."
    else:
        yield f"Suitability, from 0 to 1, is {_TRANSFORMS[model.estimator.scaling.transform]}."


def _surveys(fit: Surveyed, placed: bool) -> Iterator[str]:
    records, processes = fit.members[0], "a Gaussian process on the predictors"
    processes += " and one on location" if placed else ""
    meaning = "The map is the probability of presence at a survey. Its log odds are an intercept, plus"
    if not fit.uses_records:
        yield "Nearly all the records were at the surveyed sites, so the surveys were used alone."
        yield f"{meaning} {processes}."
        return
    settings = "; ".join(_settings(records.method, records.settings, records.estimator))
    yield f"The records were fitted first, with {records.method.label}{f' ({settings})' if settings else ''}."
    if records.estimator.surfaces:
        yield _SPATIAL
    yield f"{meaning} a slope times the records model's log rate, plus {processes}."
    yield "These were fitted to the surveys as the posterior mode."
    yield f"The slope came to {fit.slope:.2f}, from a prior of 1 ± 0.5."
    yield "Validation held out surveys, and kept the records model as it was."


def _member(member: Member) -> str:
    details = [f"weight: {member.weight:.0%}", *_settings(member.method, member.settings, member.estimator)]
    return f"{member.method.label} ({'; '.join(details)})"


def _settings(method: Method, settings: Settings, estimator: Estimator) -> list[str]:
    values = _setting_values(settings, estimator)
    return [f"{method.setting(name).label.lower()}: {text}" for name, text in values.items()]


def _scoring(data: ReportData) -> Iterator[str]:
    def scores(outcome: Outcome) -> str:
        auc, tss, boyce = (show(score, ".3f") for score in vars(outcome.scores).values())
        return f"AUC {auc}, maximum TSS {tss} and Boyce index {boyce}"

    model, verdict = data.model, data.verdict
    yield (
        "We scored the model by the area under the ROC curve (AUC), the true skill statistic (TSS; Allouche et al. "
        "2006) and the continuous Boyce index (Hirzel et al. 2006)."
    )
    if data.samples.bias is not None:
        yield "In these scores the background was weighted by the sampling bias."
    if validation := data.scores.validation:
        scheme = _SCHEMES[model.partition.scheme].format(model.partition.folds)
        caveat = "; these are optimistic, as the model was chosen on the same folds" if flattered(model) else ""
        yield f"{scheme[0].upper()}{scheme[1:]} gave {scores(validation)}{caveat}."
    else:
        yield f"Without cross-validation, the training data gave {scores(data.scores.summaries[0])}."
    if verdict.near or verdict.without_place:
        where = " against the background near the records" if verdict.near else ""
        yield f"The predictors alone gave a held-out AUC of {verdict.auc:.3f}{where}."
    for name, auc in verdict.baselines.items():
        alone = "the prior alone" if name == "prior" else "distance from the training records alone (Hijmans 2012)"
        yield f"As a baseline on the same points, {alone} gave AUC {auc:.3f}."
    if test := data.scores.test:
        held = f"{test.presences:,} records held apart from validation, selection and tuning"
        yield f"On {held}, a fit without them had {scores(test)}."
        if model.training_rows.all():
            yield "The final model and its maps come from a fit to all records."
    if model.out_of_fold_thresholds:
        yield "Range thresholds came from out-of-fold scores, from fits that each left out some records."
    yield "Predictors' importance is the training AUC lost by permutation."
