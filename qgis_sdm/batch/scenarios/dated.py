"""A predictor under the name that it has at another date: rain_2050 for rain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ...rasters.names import normalised, without_bioclim
from ...rasters.scenario_names import around_dates, dates


def dated_names(names: Iterable[str], wanted: Sequence[str]) -> dict[str, str]:
    """Return the `wanted` predictor that each name stands for, where just one can be meant.

    Two names are one predictor if they differ only in their dates. They may also differ in a label on the far side of
    the dates, as Normal_1991_2020_MAT and MIROC6_ssp245_2050_MAT do. That takes a pathway, and a second predictor with
    the same label: otherwise it could be the name of another variable, as in rain_ssp245_2050_sd.
    """
    found: dict[str, str] = {}
    labelled: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        parts = _parts(name)
        if len(same := [each for each in wanted if " ".join(_parts(each)) == " ".join(parts)]) == 1:
            found[name] = same[0]
        elif dates(name)[0] and len(parts) == 2:
            # What all the predictors' names share, such as Normal, names none of them.
            owners = [[each for each in wanted if part in _parts(each)] for part in parts]
            if len(sides := [j for j in (0, 1) if len(owners[j]) == 1]) == 1:
                labelled[parts[1 - sides[0]]][name] = owners[sides[0]][0]
    for alike in labelled.values():
        if len(set(alike.values())) > 1:
            found |= alike
    return found


def beside(name: str, predictor: str) -> str:
    """Return what a file's name says beside its predictor: bio12_MIROC6 gives MIROC6, and rain_2050 gives 2050."""
    for part in around_dates(name):
        if normalised(part) in _parts(predictor):
            name = name.removeprefix(part) if name.startswith(part) else "".join(name.rsplit(part, 1))
    return without_bioclim(name)


def _parts(name: str) -> list[str]:
    return [normalised(part) for part in around_dates(name)]
