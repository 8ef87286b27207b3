"""What CHELSA 2.1 and WorldClim 2.1 offer, and in which files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..scenarios.naming import Identity, spelt
from .area import WORLD, Box
from .services import Credit, Service

CELLS_PER_DEGREE = {"30s": 120, "2.5m": 24, "5m": 12, "10m": 6}
VARIABLES = tuple(range(1, 20))
MODELS = ("GFDL-ESM4", "IPSL-CM6A-LR", "MPI-ESM1-2-HR", "MRI-ESM2-0", "UKESM1-0-LL")  # both sources have these
USUAL_PATHWAYS = ("ssp126", "ssp370")


class Remote(NamedTuple):
    """A raster on a server."""

    path: str
    bands: dict[int, int]  # of each wanted variable
    member: str = ""  # of a ZIP file
    covers: Box = WORLD


def _chelsa(variables: Sequence[int], _resolution: str, future: Identity | None) -> list[Remote]:
    def path(bio: str) -> str:
        if future is None:
            return f"/bioclim/{bio}/1981-2010/CHELSA_{bio}_1981-2010_V.2.1.tif"
        model, ssp, period = future
        return f"/bioclim/{bio}/{period}/{model}/{ssp}/CHELSA_{model.lower()}_{ssp}_{bio}_{period}_V.2.1.tif"

    return [Remote(path(f"bio{number:02}"), {number: 1}) for number in variables]


def _worldclim(variables: Sequence[int], resolution: str, future: Identity | None) -> list[Remote]:
    stacked, base = {number: number for number in variables}, "/climate/worldclim/2_1"
    if future:
        model, ssp, period = future
        return [
            Remote(f"/cmip6/{resolution}/{model}/{ssp}/wc2.1_{resolution}_bioc_{model}_{ssp}_{period}.tif", stacked)
        ]
    if resolution == "30s":
        tiles = [Box(x, y - 30, x + 30, y) for y in range(90, -90, -30) for x in range(-180, 180, 30)]
        return [
            Remote(f"{base}/tiles/tile/tile_{n}_wc2.1_30s_bio.tif", stacked, "", at) for n, at in enumerate(tiles, 1)
        ]
    stem = f"wc2.1_{resolution}_bio"
    return [Remote(f"{base}/base/{stem}.zip", {number: 1}, f"{stem}_{number}.tif") for number in variables]


@dataclass(frozen=True)
class Source:
    name: str
    files: Callable[[Sequence[int], str, Identity | None], list[Remote]]
    future_name: str  # of our file, in the style that tells sdm:scenarios which future it is
    pathways: tuple[str, ...]
    periods: tuple[str, ...]  # the second is the default
    credit: Credit
    listing: str = ""  # of the futures that exist, where not all do
    has_sea: bool = False


SOURCES = {
    "chelsa": Source(
        "CHELSA",
        _chelsa,
        "CHELSA_{climate_model}_{pathway}_bioclim_{period}.tif",
        ("ssp126", "ssp370", "ssp585"),
        ("2011-2040", "2041-2070", "2071-2100"),
        Credit(
            "Climate from CHELSA 2.1, where the present is 1981-2010",
            "CC0",
            "Karger et al. (2017) Climatologies at high resolution for the earth's land surface areas. Scientific Data "
            "4, 170122; and the data, https://doi.org/10.16904/envidat.228.",
        ),
        has_sea=True,
    ),
    "worldclim": Source(
        "WorldClim",
        _worldclim,
        "wc2.1_{resolution}_bioc_{climate_model}_{pathway}_{period}.tif",
        ("ssp126", "ssp245", "ssp370", "ssp585"),
        ("2021-2040", "2041-2060", "2061-2080", "2081-2100"),
        Credit(
            "Climate from WorldClim 2.1, where the present is 1970-2000",
            "non-commercial use only, and no redistribution",
            "Fick and Hijmans (2017) WorldClim 2: new 1-km spatial resolution climate surfaces for global land areas. "
            "International Journal of Climatology 37, 4302-4315.",
        ),
        listing="/cmip6/files.txt",
    ),
}


def variable_numbers(names: Sequence[str]) -> list[int]:
    """From bio1, BIO01 or 1. All 19 if there are no names."""
    numbers = set()
    for name in re.findall(r"(?:bio[ _]?)?\S+", " ".join(names), re.IGNORECASE):
        found = re.fullmatch(r"(?:bio[ _]?)?0?([1-9]|1\d)", name, re.IGNORECASE)
        if not found:
            raise SdmError(f"VARIABLES has '{name}', but takes bio1 to bio19, separated by commas.")
        numbers.add(int(found[1]))
    return sorted(numbers or VARIABLES)


def chosen_futures(
    source: Source,
    service: Service,
    resolution: str,
    models: Sequence[str],
    pathways: Sequence[str],
    periods: Sequence[str],
    feedback: Feedback,
) -> list[Identity]:
    """Every combination that exists. None if all three lists are empty; otherwise an empty one has its default."""
    if not (models or pathways or periods):
        return []

    def among(parameter: str, given: Sequence[str], offered: Sequence[str]) -> list[str]:
        known = {each.casefold(): each for each in offered}
        for each in given:
            if each.casefold() not in known:
                raise SdmError(f"{parameter} has '{each}', but {source.name} offers {', '.join(offered)}.")
        return list(dict.fromkeys(known[each.casefold()] for each in given))

    pathways = among("PATHWAYS", [spelt("", each, "").pathway for each in pathways], source.pathways) or USUAL_PATHWAYS
    periods = among("PERIODS", [spelt("", "", each).period for each in periods], source.periods) or source.periods[1:2]
    existing = _listed(source, service, resolution, feedback)
    models = among("CLIMATE_MODELS", models, sorted({each.climate_model for each in existing})) or MODELS
    wanted = [Identity(*each) for each in product(models, pathways, periods)]
    missing = ", ".join(each.label for each in wanted if each not in existing)
    if not existing.intersection(wanted):
        raise SdmError(f"{source.name} does not have {missing}; choose other CLIMATE_MODELS or PATHWAYS.")
    if missing:
        feedback.warn(f"Left out, as {source.name} does not have them: {missing}.")
    return [each for each in wanted if each in existing]


def _listed(source: Source, service: Service, resolution: str, feedback: Feedback) -> set[Identity]:
    if not source.listing:
        return {Identity(*each) for each in product(MODELS, source.pathways, source.periods)}
    pattern = re.compile(rf"_{resolution}_bioc_([\w-]+?)_(ssp\d+)_(\d{{4}}-\d{{4}})\.tif")

    def checked() -> bytes:
        if not pattern.search((text := service.read(source.listing, feedback)).decode(errors="replace")):
            raise service.unexpected(f"lists no futures at {resolution}")
        return text

    file = service.cached((source.listing, resolution), lambda part: part.write_bytes(checked()), days=90)
    return {Identity(*each) for each in pattern.findall(file.read_text("utf-8", "replace"))}
