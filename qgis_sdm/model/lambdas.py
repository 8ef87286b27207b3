"""Java Maxent's .lambdas file: a line `name, coefficient, low, high` for each feature, then four constants."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import Ledger, RecordCount
from ..core.samples import Variable
from ..methods.maxent.imported import ImportedFit
from ..methods.maxent.terms import CATEGORY, HINGE, LINEAR, PRODUCT, QUADRATIC, THRESHOLD, MaxentFit, Terms
from ..tables.text import as_utf8
from .classes import label
from .model import Model, Step
from .scales import Scaling
from .training import Domain, Estimator

MAX_BYTES = 10 * 1024**2

_CONSTANTS = ("linearPredictorNormalizer", "densityNormalizer", "numBackgroundPoints", "entropy")
# Java tells the kind of a feature from its name, in this order.
_NAMES = (
    (PRODUCT, re.compile(r"(?P<x>[^*]+)\*(?P<y>.+)")),
    (QUADRATIC, re.compile(r"(?P<x>.+)\^2")),
    (CATEGORY, re.compile(r"\((?P<x>[^=]+)=(?P<at>.+)\)")),
    (THRESHOLD, re.compile(r"\((?P<at>[^<]+)<(?P<x>.+)\)")),
    (HINGE, re.compile(r"['`](?P<x>.+)")),
    (LINEAR, re.compile(r"(?P<x>.+)")),
)
_SYNTAX = re.compile(r"""[*^=<'`",\x00-\x1f]""")


class _Feature(NamedTuple):
    kind: int
    first: str
    second: str
    coefficient: float
    low: float  # for a threshold or a class, its value
    high: float
    reverse: bool = False  # a hinge that rises towards low values


def read_lambdas(path: str | os.PathLike[str], parameters: dict[str, object], feedback: Feedback) -> Model:
    """Read a .lambdas file as a model without records. `parameters` go into its history."""
    path = Path(path)
    features, (centre, total, background, entropy) = _parse(path, feedback)
    variables = _variables(features, path.name)
    ranges = {each.first: (each.low, each.high) for each in features if each.kind == LINEAR}
    lower, upper = np.array([ranges.get(variable.name, (-np.inf, np.inf)) for variable in variables]).T
    # A reverse hinge is 1 less an ordinary one, and that 1 joins the normaliser.
    log_normaliser = centre + math.log(total) - sum(each.coefficient for each in features if each.reverse)
    fit = _fit([each for each in features if each.coefficient], variables, log_normaliser)
    domain = Domain(np.arange(len(variables)), lower.copy(), upper.copy())
    names = ", ".join(f"{each.name} (categorical)" if each.categorical else each.name for each in variables)
    feedback.info(f"Read {fit.parameter_count:,} features of: {names}.")
    feedback.note("A .lambdas file holds no records, so the model has no thresholds, scores or cumulative scale.")
    if any(variable.categorical for variable in variables):
        feedback.note("Java lists only the classes that have an effect, so other codes pass without a warning.")
    return Model(
        "maxent",
        {},
        variables,
        Estimator(fit, domain, Scaling("cloglog", log_normaliser, entropy)),
        name=path.stem,
        ledger=Ledger((RecordCount("background", path.name, round(background), {}),)).with_messages(feedback),
        history=(Step("importlambdas", f"Imported from Java Maxent's {path.name}.", parameters),),
    )


def _parse(path: Path, feedback: Feedback) -> tuple[list[_Feature], list[float]]:
    if path.stat().st_size > MAX_BYTES:
        raise SdmError(
            f"'{path.name}' is over the {MAX_BYTES >> 20} MB limit of a .lambdas file; is it the right file?"
        )
    features, constants = [], {}
    for number, line in enumerate(as_utf8(path.read_bytes(), path.name, feedback).splitlines(), 1):
        try:
            name, *cells = (cell.strip() for cell in line.decode().split(","))
            if name in _CONSTANTS and len(cells) == 1:
                constants[name] = _finite(cells[0])
            elif name or cells:
                features.append(_feature(name, cells))
        except ValueError as error:
            raise SdmError(
                f"Line {number:,} of '{path.name}' is not a Maxent feature such as 'bio1, 2.5, -3.0, 288.0'; give the "
                ".lambdas file as Java Maxent wrote it."
            ) from error
    missing = [name for name in _CONSTANTS if name not in constants]
    if not features:
        missing.append("features")
    if missing or constants["densityNormalizer"] <= 0:
        raise SdmError(
            f"'{path.name}' has no {missing[0] if missing else 'densityNormalizer above 0'}; give the whole .lambdas "
            "file, from Maxent 3 or later."
        )
    return features, [constants[name] for name in _CONSTANTS]


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _feature(name: str, cells: list[str]) -> _Feature:
    coefficient, low, high = map(_finite, cells)
    for kind, pattern in _NAMES:
        if found := pattern.fullmatch(name):
            parts = found.groupdict()
            if "at" in parts:
                low = high = _finite(parts["at"])
            elif high < low or (high == low and coefficient):
                break
            reverse = kind == HINGE and name[0] == "`"
            return _Feature(kind, parts["x"], parts.get("y", parts["x"]), coefficient, low, high, reverse)
    raise ValueError(name)


def _variables(features: list[_Feature], source: str) -> tuple[Variable, ...]:
    levels: dict[str, dict[str, None]] = {}
    for each in features:
        if each.kind == CATEGORY:
            levels.setdefault(each.first, {})[label(each.low)] = None
    measured = dict.fromkeys(name for each in features if each.kind != CATEGORY for name in (each.first, each.second))
    if both := sorted(levels.keys() & measured.keys()):
        raise SdmError(f"'{source}' uses '{both[0]}' as both classes and a number; give the file as Maxent wrote it.")
    return (*map(Variable, measured), *(Variable(name, tuple(codes)) for name, codes in levels.items()))


def _fit(features: list[_Feature], variables: tuple[Variable, ...], ceiling: float) -> ImportedFit:
    position = {variable.name: j for j, variable in enumerate(variables)}
    rows = []
    for each in sorted(features, key=lambda each: each.kind):
        first, low, high, sign = position[each.first], each.low, each.high, -1 if each.reverse else 1
        if each.kind == CATEGORY:
            low = high = (variables[first].levels or ()).index(label(low))
        opening = sign if each.kind == HINGE else 0
        rows.append((each.kind, first, position[each.second], opening, low, high, sign * each.coefficient))
    table = np.array(rows, float).reshape(-1, 7).T.copy()
    kind, first_of, second_of, openings = table[:4].astype(np.int32)
    return ImportedFit(MaxentFit(Terms(kind, first_of, second_of, table[4], table[5]), table[6]), openings, ceiling)


def lambdas_text(model: Model, feedback: Feedback) -> str:
    """Return the text of a .lambdas file, which Java Maxent, with clamping on, projects as we predict the model."""
    fit, domain, scaling = model.estimator.fit, model.estimator.domain, model.estimator.scaling
    formula = fit.formula if isinstance(fit, ImportedFit) else fit
    if not isinstance(formula, MaxentFit):
        raise SdmError(
            f"Only a Maxent model has a .lambdas file, and this is: {model.method.label}. Leave OUTPUT_LAMBDAS empty."
        )
    if model.estimator.place is not None:
        feedback.warn("A .lambdas file cannot hold the effect of place, so Java will map the predictors' part alone.")
    if model.priors:
        raise SdmError(
            "A .lambdas file cannot hold the model's prior or expert map, so Java would draw another map; leave "
            "OUTPUT_LAMBDAS empty, or fit without the prior."
        )
    variables, terms = [model.variables[j] for j in domain.columns], formula.terms
    _check_expressible(variables)
    reverse = (terms.kind == HINGE) & (terms.upper < domain.upper[terms.first])
    if isinstance(fit, ImportedFit):
        reverse = fit.opening < 0
    elif (terms.kind == HINGE).any():
        feedback.warn(
            "Project the .lambdas file with clamping on, as is Java's default. Without it Java's hinges keep rising "
            "beyond the training range, where this model's stay level."
        )
    # Java takes the range for clamping from the plain lines, so each variable has one, and they come first.
    lines = {
        variable.name: (0.0, low, high)
        for variable, low, high in zip(variables, domain.lower, domain.upper, strict=True)
        if np.isfinite(low)
    }
    lines |= {f"({each.name}={float(level)!r})": (0.0, 0.0, 1.0) for each in variables for level in each.levels or ()}
    listed = list(lines.items())
    for k, coefficient in enumerate(np.where(reverse, -1, 1) * formula.coefficient):
        name = _name(terms, k, variables, reverse[k])
        bounds = (terms.lower[k], terms.upper[k]) if terms.kind[k] < THRESHOLD else (0, 1)
        if lines.pop(name, None):
            listed[[each for each, _ in listed].index(name)] = name, (coefficient, *bounds)
        else:
            listed.append((name, (coefficient, *bounds)))
    background = sum(count.used for count in model.ledger.records if count.role != "occurrences")
    constants = float(scaling.log_normaliser - formula.coefficient[reverse].sum()), 1.0, background, scaling.entropy
    text = [", ".join([name, *(repr(float(number)) for number in numbers)]) for name, numbers in listed]
    return "\n".join([*text, *(f"{name}, {value}" for name, value in zip(_CONSTANTS, constants, strict=True)), ""])


def _name(terms: Terms, k: int, variables: list[Variable], reverse: bool) -> str:
    first, at = variables[terms.first[k]], float(terms.lower[k])
    if terms.kind[k] == CATEGORY:
        return f"({first.name}={float((first.levels or ())[int(at)])!r})"
    return {
        LINEAR: first.name,
        QUADRATIC: f"{first.name}^2",
        PRODUCT: f"{first.name}*{variables[terms.second[k]].name}",
        HINGE: ("`" if reverse else "'") + first.name,
        THRESHOLD: f"({at!r}<{first.name})",
    }[int(terms.kind[k])]


def _check_expressible(variables: list[Variable]) -> None:
    for variable in variables:
        if _SYNTAX.search(variable.name) or variable.name in _CONSTANTS:
            raise SdmError(
                f"Java Maxent would misread the predictor name '{variable.name}'; fit again with NAMES that are free "
                "of commas, quotes and * ^ = <."
            )
        for level in variable.levels or ():
            try:
                _finite(level)
            except ValueError as error:
                raise SdmError(
                    f"'{variable.name}' has the class '{level}', but Java Maxent takes only numbers as classes; fit "
                    "again with numeric codes, or leave OUTPUT_LAMBDAS empty."
                ) from error
