"""What the name of a file or a folder says of its climate model, pathway and period."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .cmip import is_climate_model

PAST = "past"  # the pathway of a date that has none

_PATHWAY, _YEARS = r"(?P<pathway>(ssp|rcp)\d+)", r"(?P<period>\d{4}-\d{4})"
_PUBLISHED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"wc2\.1_[^_]+_[a-z]+_(?P<model>[^_]+)_{_PATHWAY}_{_YEARS}",
        rf"chelsa_bio_mon_(?P<model>[^_]+)_{_PATHWAY}_.*_{_YEARS}",  # CHELSA 1.2
        rf"chelsa_(?P<model>[^_]+)_{_PATHWAY}_\w+?_{_YEARS}",
        rf"chelsa_\w+?_{_YEARS}_(?P<model>[^_]+)_{_PATHWAY}",
        r"chelsa_(?P<model>trace21k)_[^_]+_(?P<century>-?\d+)_v",
        r"^(?P<model>[a-z]{2})(?P<rcp>26|45|60|85)bi(?P<year>[57]0)\d",  # WorldClim 1.4
        r"^(?P<model>[a-z]{2})(?P<age>lgm|mid)bi\d",
    )
]
_DEPTH = 4  # climate model, pathway, period and file
_SOONEST = 2030  # a folder above the scenarios with an earlier year tells when the work was done
_AGES = {"lgm": 22, "mid": 6}  # thousands of years ago
_ANY_PATHWAY = re.compile(r"(?<![a-z])(ssp|rcp)[ _-]?(\d[ _-]?\d\.\d|\d\.\d|\d{2,3})(?!\d)", re.IGNORECASE)
_ANY_PERIOD = re.compile(r"(?<![^\W_])(19\d\d|2[0-3]\d\d)(?:\s*[-–_]\s*(19\d\d|2[0-3]\d\d)|-(\d\d)|(s))?(?![^\W_])")


class Identity(NamedTuple):
    """A scenario's climate model, pathway and period. One that has just a name has it as its pathway."""

    climate_model: str
    pathway: str
    period: str

    @property
    def label(self) -> str:
        return " ".join(filter(None, self))


def published(name: str) -> Identity | None:
    """Return the scenario in a file name of WorldClim's or CHELSA's, or None for any other name."""
    found = next((match.groupdict() for pattern in _PUBLISHED if (match := pattern.search(name))), None)
    if found is None:
        return None
    model = found["model"].upper()  # CHELSA's files have it in lower case
    if "century" in found:
        return Identity("TraCE21k", PAST, f"{(20 - int(found['century'])) / 10:g} ka")
    if "age" in found:
        return Identity(model, PAST, f"{_AGES[found['age'].lower()]} ka")
    if "rcp" in found:
        return Identity(model, f"rcp{found['rcp']}", "2041-2060" if found["year"] == "50" else "2061-2080")
    return Identity(model if found["model"].islower() else found["model"], found["pathway"].lower(), found["period"])


def dates(text: str) -> tuple[str, str]:
    """Return the pathway and the period in any text, in our spelling; empty where it names none, or several."""
    pathways = {(kind + re.sub(r"\D", "", number)).lower() for kind, number in _ANY_PATHWAY.findall(text)}
    periods = {f"{a}-{b or a[:2] + c}" if b or c else a + s for a, b, c, s in _ANY_PERIOD.findall(text)}
    return pathways.pop() if len(pathways) == 1 else "", periods.pop() if len(periods) == 1 else ""


def around_dates(text: str) -> list[str]:
    """Return the pieces that are left of a name without its pathways and periods."""
    pieces = _ANY_PERIOD.sub("/", _ANY_PATHWAY.sub("/", text)).split("/")
    return [stripped for piece in pieces if (stripped := piece.strip(" _.-"))]


def spelt(climate_model: str, pathway: str, period: str) -> Identity:
    """Return a scenario that a user typed in our spelling, in which SSP5-8.5 is ssp585."""
    pathway = dates(pathway)[0] if _ANY_PATHWAY.fullmatch(pathway) else pathway
    return Identity(climate_model, pathway, dates(period)[1] if _ANY_PERIOD.fullmatch(period) else period)


def from_paths(paths: Sequence[tuple[str, ...]], root: int | None) -> list[Identity]:
    """Name scenarios from their paths, given as parts. The first `root` parts are the folder that was searched.

    What all the paths share is left out, unless it says the pathway, the period or the climate model.
    """
    if len(paths) > 1 and len({path[-1] for path in paths}) == 1 and not any(dates(paths[0][-1])):
        paths = [path[:-1] for path in paths]

    def after(start: int) -> list[Identity]:
        return [_own_name("/".join(path[start:])) for path in paths]

    start = len(os.path.commonprefix([path[:-1] for path in paths]))
    if not all(dates("/".join(path[-_DEPTH:]))[0] for path in paths):
        return after(start)
    near = [(j, part) for path in paths for j, part in list(enumerate(path))[-_DEPTH:]]
    start = min([start, *(j for j, part in near if dates(part)[0] or (year_of(part) or 0) >= _SOONEST)])
    lack_model = all(each.period and not each.climate_model for each in after(start))
    return after(min(start, root) if lack_model and root is not None else start)


def _own_name(name: str) -> Identity:
    """Return the scenario in a name that the user made up.

    Beside a pathway and a period, the rest is the climate model. With no period it may be a date, unless CMIP's.
    """
    (pathway, period), rest = dates(name), "_".join(dict.fromkeys(around_dates(name))).replace(" ", "_")
    if pathway and (period or is_climate_model(rest)):
        return Identity(rest, pathway, period)
    return Identity("", "", period) if _ANY_PERIOD.fullmatch(name) else spelt("", name, "")


def year_of(period: str) -> float | None:
    """Return the middle of a period, if it is a date."""
    if ago := re.fullmatch(r"(\d+(\.\d+)?) ?ka", period):
        return 1950 - 1000 * float(ago[1])
    years = re.findall(r"\d+", dates(period)[1]) if _ANY_PERIOD.fullmatch(period) else []
    return sum(map(int, years)) / len(years) if years else None
