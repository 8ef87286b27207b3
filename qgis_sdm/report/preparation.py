"""The sentences of the methods paragraph on what was done to a fit's inputs beforehand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ..core.history import EDITED, SELECTED, Source, Step
from ..core.reasons import MISPLACED
from ..core.wording import listed
from ..prepare.outliers import ISOLATION

_ROLES = {
    "OCCURRENCES": "records",
    "ABSENCES": "absences",
    "BACKGROUND": "background points",
    "BIAS": "sampling bias",
    "PRIOR": "prior",
    "EXPERT_MAP": "expert map",
    "PREDICTORS": "predictor",
}
_POINT_STEPS = ("importoccurrences", "thin", "outliers", "samples")  # they pass on some of the rows that they read


def preparation(history: Sequence[Step], roles: Sequence[str]) -> list[str]:
    """Return the sentences on the inputs that have these parameter names."""
    texts = (
        " ".join(_sentences(source, _ROLES[role]))
        for role in roles
        for step in history
        for source in step.sources(role)
    )
    return list(filter(None, dict.fromkeys(texts)))


def study_area(history: Sequence[Step]) -> list[str]:
    """Return the sentence on what limited the fit's study area, if anything did."""
    limits = [_area(area) for step in history for area in step.sources("STUDY_AREA")]
    limits += [
        f"the cells within about {km:g} km of the records" for s in history if (km := s.parameters.get("BUFFER_KM"))
    ]
    return [f"The study area was {', limited to '.join(dict.fromkeys(limits))}."] if limits else []


def _area(source: Source) -> str:
    if not source.steps or source.change or (step := source.steps[-1]).algorithm != "studyarea":
        return f"'{source.name}'"
    (used,) = step.sources("OCCURRENCES")
    km, which = step.facts["BUFFER_KM"], "kept records" if used.output == "OUTPUT_KEPT" else "records"
    records = f"the {which} of {_origin(used)}"
    if regions := step.sources("REGIONS"):
        return f"the polygons of '{regions[0].name}' that {f'come within {km:g} km of' if km else 'hold'} {records}"
    if step.facts["SHAPE"] == "hull":
        return f"the convex hull of {records}" + (f", widened by {km:g} km" if km else "")
    return f"the area within about {km:g} km of {records}"


def place_tests(dropped: Mapping[str, int]) -> list[str]:
    """Return the sentence on where the tests of coordinates come from, if they left a record out."""
    cited = "The tests of the coordinates follow CoordinateCleaner (Zizka et al. 2019)."
    return [] if MISPLACED.isdisjoint(dropped) else [cited]


def dropped_text(dropped: Mapping[str, int]) -> str:
    """Word the counts of the records that were left out, by reason."""
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items())


def _sentences(source: Source, role: str) -> Iterator[str]:
    step = source.steps[-1] if source.steps else None
    if step and step.algorithm in _POINT_STEPS and source.output in ("OUTPUT", "OUTPUT_KEPT"):
        (given,) = step.sources("INPUT", "OCCURRENCES")
        if not given.steps and "READ" in step.facts:
            selected = " that were selected or edited in QGIS" if given.change == SELECTED else ""
            yield f"The {role} came from {step.facts['READ']:,} rows of '{given.name}'{selected}."
        else:
            yield from _sentences(given, role)
        yield _WORDING[step.algorithm](step, source.output)
    elif step and step.algorithm == "background":
        yield _background(step)
    elif step:
        yield f"The {role} was made with {_made(source)}."
    elif role in ("sampling bias", "prior", "expert map") and not source.temporary:
        yield f"The {role} was read from '{source.name}'."
    if source.change in (SELECTED, EDITED) and (step or role in ("records", "absences", "background points")):
        how = "selected or edited in QGIS" if source.change == SELECTED else "changed outside the toolbox"
        yield f"The layer of the {role} was {'then ' if step else ''}{how} [say how]."
    elif step and "subset=" in source.form:
        yield f"The layer of the {role} was then filtered [say how]."


def _kept(step: Step) -> str:
    dropped = dropped_text(step.facts["DROPPED"])
    return f"kept {step.facts['KEPT']:,} of {step.facts['READ']:,}" + (f" (left out, {dropped})" if dropped else "")


def _thin(step: Step, _: str) -> str:
    km = step.facts.get("DISTANCE_KM")
    rule = f"to at least {km:g} km apart" if km else f"to one per cell of '{step.sources('TEMPLATE')[0].name}'"
    return f"Thinning {rule} {_kept(step)}."


def _outliers(step: Step, output: str) -> str:
    facts = step.facts
    kind = "sample" if facts["COVARIANCE"] == "sample" else facts["COVARIANCE"].upper()
    test = f"Mahalanobis distance, {kind} covariance, level {facts['LEVEL']:g}"
    if facts.get("ISOLATED_ONLY"):
        test += f"; only records over {ISOLATION} times the median distance from their second nearest neighbour"
        test += "; a pair only if far outside the others' range; repeated until none was left"
    if output != "OUTPUT_KEPT":
        return f"{facts['OUTLIERS']:,} environmental outliers ({test}) were marked, but not removed."
    return f"Removing environmental outliers ({test}) {_kept(step)}."


_WORDING: dict[str, Callable[[Step, str], str]] = {
    "importoccurrences": lambda step, _: " ".join([f"Import {_kept(step)}.", *place_tests(step.facts["DROPPED"])]),
    "thin": _thin,
    "outliers": _outliers,
    "samples": lambda step, _: f"Reading the predictors' values at the points {_kept(step)}.",
}


def _background(step: Step) -> str:
    limits = [f"inside '{area.name}'" for area in step.sources("STUDY_AREA")]
    limits += [
        f"within about {step.facts['BUFFER_KM']:g} km of the records of {_origin(s)}"
        for s in step.sources("OCCURRENCES")
        if step.facts.get("BUFFER_KM")
    ]
    where = f" {listed(limits)}" if limits else " from all cells that have every predictor"
    if group := step.sources("TARGET_GROUP"):
        return (
            "To correct for sampling effort (Phillips et al. 2009), the background was the cells where a target group "
            f"was recorded ('{group[0].name}'), repeated by their effort, with some drawn at random{where}."
        )
    return f"Background points were drawn at random, evenly per km²,{where}."


def _made(source: Source) -> str:
    """Name the tool that made an input, with its numbers and its main inputs, and so on back to the first files."""
    step = source.steps[-1]
    if source.output == "OUTPUT_MODEL":
        records = listed(dict.fromkeys(_origin(each) for fit in source.steps for each in fit.sources("OCCURRENCES")))
        return f"{' and then '.join(f'sdm:{each.algorithm}' for each in source.steps)} on the records of {records}"
    given = [f"{name}={value:g}" for name, value in step.facts.items() if _is_worth_stating(step, name, value)]
    inputs = [
        f"the result of {_made(each)}" if each.steps else f"'{each.name}'"
        for name in step.parameters
        if name not in ("TEMPLATE", "PREDICTORS", "STUDY_AREA")
        for each in step.sources(name)
    ] or [f"'{each.name}'" for each in step.sources()]
    origin = f", from {listed(inputs)}" if inputs else ""
    return f"sdm:{step.algorithm}" + (f" ({', '.join(given)})" if given else "") + origin


def _origin(points: Source) -> str:
    """Return the name of the file or layer that these points first came from."""
    earlier = points.steps[-1].sources("INPUT", "OCCURRENCES") if points.steps else []
    return _origin(earlier[0]) if earlier else f"'{points.name}'"


def _is_worth_stating(step: Step, name: str, value: object) -> bool:
    """Tell whether a fact is a number that the user set, or a distance that the tool chose."""
    return type(value) in (int, float) and (name in step.parameters or name.endswith("_KM"))
