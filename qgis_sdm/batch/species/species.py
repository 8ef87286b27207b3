"""The species in a table: which rows each has, and what its files are called."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.wording import first_few
from ...tables.coordinates import name_key
from ...tables.points import Points
from ...tables.species import binomial, species_in

MAX_SPECIES = 100_000
MODEL, MAP, RANGE, STYLE = "{}.sdm", "{}.tif", "ranges/{}.tif", "{}.qml"  # a species' files, from its stem

# No two names of these forms give the same file name, even where case is ignored.
_PLAIN = re.compile(r"[A-Z][a-z0-9]*( [a-z0-9]+)+|[a-z0-9]+")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|summary|sites|richness")  # by Windows, and by us
_STEM_BYTES = 60


def species_rows(points: Points, field: str | None, feedback: Feedback) -> dict[str, Array]:
    """Return the row numbers of each species, in the order of their names. A `field` keeps subspecies apart."""
    species = species_in(points.table, str(points.column(field).name)) if field else points.species
    if species.column is None:
        raise SdmError(f"{points.name} has no column with a usual name for species; set SPECIES_FIELD.")
    if species.genus:
        raise SdmError(
            f"{points.name}: column “{species.column}” holds epithets, and “{species.genus}” may hold their genera or "
            "something else. If genera, rename it “genus”; if each epithet is one species, set SPECIES_FIELD."
        )
    groups = species.groups(ranks=bool(field)).values()
    named = {each[0] if len(each) == 1 else binomial(each[0], bool(field)): each for each in groups}
    if not 0 < len(named) <= MAX_SPECIES:
        raise SdmError(
            f"Column '{species.column}' has {len(named):,} species names, and needs from 1 to {MAX_SPECIES:,}; check "
            "SPECIES_FIELD."
        )
    feedback.info(f"Column '{species.column}' names {len(named):,} species.")
    if len(nameless := species.spelt([""])):
        feedback.warn(
            f"{len(nameless):,} rows have no species name, and are in no species' records; the first is "
            f"{points.where(nameless[0])}."
        )
    if pooled := [" and ".join(f"'{name}'" for name in each) for each in groups if len(each) > 1]:
        feedback.warn(
            f"These names were taken as one species: {first_few(pooled, 10)}."
            + ("" if field else " To keep subspecies apart, set SPECIES_FIELD.")
        )
    return {name: species.spelt(named[name]) for name in sorted(named)}


def absence_rows(
    points: Points, field: str | None, species: Collection[str], feedback: Feedback
) -> Callable[[str], Array] | None:
    """Return a function that gives the rows of a species' absences and of nameless ones, if any name their species."""
    absent = species_in(points.table, points.find([name_key(field)]) if field else None)
    if any(map(absent.spellings_of, species)):
        feedback.note(
            f"Each species has the ABSENCES that name it in column '{absent.column}', and any that name none."
        )
        return lambda name: absent.spelt(["", *absent.spellings_of(name)])
    if len(names := absent.names()) > 1:
        raise SdmError(
            f"Column '{absent.column}' of the ABSENCES has names such as '{names[0]}', but none of the occurrences' "
            "species; spell them alike, or remove the column if every species is absent at all these points."
        )
    feedback.note("The ABSENCES name none of the species, so every species was taken to be absent at all of them.")
    return None


def file_stem(name: str) -> str:
    """Return a file name that is safe on any system, is this name's alone, and depends on no other species."""
    if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name) and len(name) <= _STEM_BYTES:
        return name.replace(" ", "_")
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    words = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", bare))) or "species"
    return f"{words.encode()[:_STEM_BYTES].decode(errors='ignore')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"
