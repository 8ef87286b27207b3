"""A species' name and records, from GBIF."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.sources import PointSource, PolygonSource
from ..geo.crs import WGS84
from ..geo.shapes import box
from .area import WORLD, box_around, inside
from .services import Credit, Service, Services

CHECKLIST = "7ddf754f-d193-4cc9-b351-99906754a03b"  # the Catalogue of Life, which GBIF's own pages use
FRESH_DAYS = 7
X, Y = "decimalLongitude", "decimalLatitude"

_PAGE, _DEEPEST = 300, 100_000  # GBIF's limits
_SPECIES_OR_BELOW = ("SPECIES", "SUBSPECIES", "VARIETY", "SUBVARIETY", "FORM", "SUBFORM", "INFRASPECIFIC_NAME")
_COLUMNS = (
    *("gbifID", "species", "scientificName", X, Y, "coordinateUncertaintyInMeters", "countryCode", "year", "eventDate"),
    *("basisOfRecord", "occurrenceStatus", "establishmentMeans", "degreeOfEstablishment", "issues"),
    *("identificationVerificationStatus", "informationWithheld", "dataGeneralizations", "datasetKey", "license"),
)


@dataclass(frozen=True)
class Taxon:
    key: str
    name: str  # the accepted one, without its author
    lineage: Mapping[str, tuple[str, str]]  # the key and the name at each rank, such as "family"


@dataclass(frozen=True, eq=False)
class Records:
    taxon: Taxon
    table: pd.DataFrame  # under GBIF's own column names
    available: int  # if the download was capped, in the whole box round the area
    sample: str  # "all", "random", or "first" where GBIF would not shuffle them
    accessed: date

    def points(self, world_map: str | None = None, keep_doubtful: bool = False) -> PointSource:
        x, y = self.table[X].to_numpy(float), self.table[Y].to_numpy(float)
        name = self.taxon.name
        return PointSource(name, None, self.table, x, y, WGS84, keep_doubtful=keep_doubtful, world_map=world_map)

    @property
    def credit(self) -> Credit:
        part = {"random": "a random sample of", "first": "not a fair sample, but the first of"}.get(self.sample)
        return Credit(
            f"Records of {self.taxon.name} from {self.table['datasetKey'].nunique():,} data sets in GBIF"
            + (f" ({part} {self.available:,})" if part else ""),
            "each record's own (CC0, CC BY or CC BY-NC), in its column 'license'",
            f"GBIF.org, occurrence search, accessed {self.accessed}. A search has no DOI: get one by registering the "
            "count per data set at https://www.gbif.org/derived-dataset.",
        )


def dataset_counts(table: pd.DataFrame) -> pd.DataFrame:
    """The two columns that GBIF's form for a derived dataset takes."""
    return table["datasetKey"].value_counts().rename_axis("datasetKey").reset_index(name="count")


def match_species(name: str, services: Services, feedback: Feedback) -> Taxon:
    """The accepted species, or lower taxon, of a name. Never a genus."""
    name = " ".join(name.replace("_", " ").split())
    query = {"scientificName": name[:1].upper() + name[1:]}
    match, _ = _ask(services["GBIF"], "/v2/species/match", query, "diagnostics", feedback)
    kind, used = match["diagnostics"].get("matchType"), match.get("usage")
    if kind == "NONE" or not used:
        raise SdmError(
            f"GBIF knows no single species called '{name}'. Check the spelling of the scientific name. If two species "
            "share it, add its author."
        )
    accepted = match.get("acceptedUsage", used)
    if kind == "HIGHERRANK" or accepted["rank"] not in _SPECIES_OR_BELOW:
        raise SdmError(
            f"GBIF matches '{name}' only to the {used['rank'].lower()} {used['canonicalName']}. Give the scientific "
            "name of one species, and check its spelling."
        )
    if kind != "EXACT":
        feedback.warn(f"GBIF has no '{name}', and took it for '{used['name']}'. Check that this is your species.")
    if accepted is not used:
        feedback.warn(f"GBIF treats '{used['name']}' as a synonym: the records are all those of '{accepted['name']}'.")
    lineage = {each["rank"].lower(): (each["key"], each["name"]) for each in match.get("classification", ())}
    feedback.info(f"GBIF's name: {accepted['name']} ({', '.join(name for _, name in lineage.values())}).")
    return Taxon(accepted["key"], accepted["canonicalName"], lineage)


def get_records(
    taxon: Taxon,
    area: PolygonSource | None,
    services: Services,
    feedback: Feedback,
    max_records: int = 10_000,
    seed: int = 0,
) -> Records:
    """Its presences with coordinates, uncleaned: all of them, or a random sample of `max_records`."""
    service, bounds = services["GBIF"], box_around(area)
    query: dict[str, Any] = {"taxonKey": taxon.key, "hasCoordinate": "true", "occurrenceStatus": "PRESENT"}
    if bounds != WORLD:
        query["geometry"] = [box(*half).ExportToWkt() for half in bounds.halves()]

    def page(offset: int, **more: Any) -> tuple[dict[str, Any], date]:
        paging = {"limit": min(_PAGE, _DEEPEST - offset), "offset": offset}
        return _ask(service, "/v1/occurrence/search", query | paging | more, "results", feedback, _trimmed)

    first, accessed = page(0)
    total = first["count"]
    order = {"shuffle": f"sdm{seed}"} if total > max_records else {}
    rows: dict[str, dict[str, Any]] = {}
    seen: set[str] = set()
    offset, ended, shuffled = 0, False, False
    while not ended and len(rows) < max_records and offset < _DEEPEST:
        reply, _ = page(offset, **order)
        found = reply["results"]
        shuffled = shuffled or (not offset and found != first["results"])  # the option is experimental
        within = inside(area, pd.DataFrame(found, columns=[X, Y]).to_numpy(float))
        rows |= {row["gbifID"]: row for row, wanted in zip(found, within, strict=True) if wanted}
        seen |= {row["gbifID"] for row in found}
        offset, ended = offset + len(found), reply["endOfRecords"] or not found
        feedback.progress(min(1, max(len(rows) / max_records, offset / max(1, min(total, _DEEPEST)))))
    if not rows:
        where = f" in '{area.name}'" if area else ""
        raise SdmError(f"GBIF gave no records of {taxon.name} with coordinates{where}.")
    if ended and len(seen) < total:
        feedback.warn(f"GBIF counts {total:,} records but gave {len(seen):,}: its index may have changed meanwhile.")
    table = pd.DataFrame(list(rows.values())[:max_records], columns=_COLUMNS)
    table = table.assign(species=taxon.name, year=table["year"].astype("Int64"))
    available = len(rows) if ended else total
    sample = "all" if available == len(table) else "random" if shuffled else "first"
    share = f"{len(table):,} of GBIF's {available:,} records" + (" in and near the area" if area and not ended else "")
    if sample == "first":
        feedback.warn(
            f"These are the first {share}, mostly the newest, and not a fair sample: GBIF did not shuffle them. Raise "
            "MAX_RECORDS in sdm:getoccurrences, or download them all at gbif.org."
        )
    else:
        feedback.note(f"A random sample of {share}." if sample == "random" else f"All {available:,} records in GBIF.")
    return Records(taxon, table, available, sample, accessed)


def _trimmed(page: dict[str, Any]) -> dict[str, Any]:
    """Only the columns that we keep, which are a twentieth of a page."""

    def cell(value: Any) -> Any:
        return ";".join(value) or None if isinstance(value, list) else value

    rows = ({"gbifID": str(row["key"])} | row for row in page["results"])
    return page | {"results": [{name: cell(row.get(name)) for name in _COLUMNS} for row in rows]}


def _ask(
    service: Service,
    path: str,
    query: Mapping[str, Any],
    expected: str,
    feedback: Feedback,
    keep: Callable[[Any], Any] = dict,
) -> tuple[dict[str, Any], date]:
    """A reply that has the `expected` key, and the day on which it came."""
    address = f"{path}?{urlencode({**query, 'checklistKey': CHECKLIST}, doseq=True)}"

    def write(file: Path) -> None:
        try:
            reply = json.loads(service.read(address, feedback))
            reply[expected]
        except (ValueError, KeyError, TypeError) as error:
            raise service.unexpected("sent something other than GBIF's data, or only a part of it") from error
        file.write_text(json.dumps(keep(reply)))

    file = service.cached(address, write, FRESH_DAYS)
    return json.loads(file.read_text()), date.fromtimestamp(file.stat().st_mtime)
