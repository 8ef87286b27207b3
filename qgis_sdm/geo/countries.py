"""Which state a name means, whose land a place is on, and where the centres of countries and provinces are.

A territory counts as its state, because records name either, and the borders file lacks some territories.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Array
from .borders import PROVINCES, Box, territories
from .crs import WGS84
from .distances import in_space
from .grid import Grid
from .libgdal import gdal, ogr
from .shapes import parts, rings

NO_STATE = ""  # the sea, Antarctica, and land that the file gives to no country

_GRID = Grid(-180, 90, 0.1, 0.1, 1800, 3600, WGS84)
_LARGE_KM2 = 5000  # in a smaller unit, too many true records lie near the centre
# Further names of states, and their territories that the file has no name or code for.
_OTHER_NAMES = {
    "AU": "CX, CC, CXR, CCK, Christmas Island, Cocos Islands, Cocos (Keeling) Islands",
    "BR": "Brasil",
    "CD": "Congo, Zaire, DRC, DR Congo",
    "DE": "Deutschland",
    "ES": "España",
    "FR": "GF, GP, MQ, RE, YT, GUF, GLP, MTQ, REU, MYT, French Guiana, Guadeloupe, Martinique, Réunion, Mayotte",
    "GB": "UK, Great Britain, England, Scotland, Wales, United Kingdom of Great Britain and Northern Ireland",
    "KR": "Republic of Korea",
    "LA": "Lao People's Democratic Republic",
    "MK": "North Macedonia",
    "NL": "BQ, BES, Bonaire",
    "NO": "SJ, BV, SJM, BVT, Svalbard, Svalbard and Jan Mayen, Bouvet Island",
    "RU": "Russian Federation",
    "TR": "Türkiye",
    "US": "United States",
}
# Records of the second are often labelled with the first, which claims it or once held it.
_JOINED = (("MA", "EH"), ("RS", "XK"), ("RS", "ME"), ("CN", "TW"), ("SD", "SS"), ("CD", "CG"))
_FORM_OF_STATE = re.compile(r"[,(].*\b(republic|states?)\b.*")  # as in "Bolivia (Plurinational State of)"


class Countries:
    """The states of a borders file, by name and by place."""

    def __init__(self, path: str) -> None:
        self._path = path
        provinces = self._rows("SELECT DISTINCT iso_a2, admin, sov_a3 FROM states_provinces")
        state = {code: sovereign for code, _, sovereign in provinces if code != "-1"}
        self._joined = {state[second]: state[first] for first, second in _JOINED if {first, second} <= state.keys()}
        state = {code: self._joined.get(sovereign, sovereign) for code, sovereign in state.items()}
        countries = self._rows("SELECT iso_a2, name, iso_a3, rowid + 0 FROM countries")
        named = [(code, name) for code, *names, _ in (*provinces, *countries) for name in (code, *names) if name]
        named += [(code, name) for code, names in _OTHER_NAMES.items() for name in names.split(", ")]
        self._states = {_key(name): state[code] for code, name in named if code in state}
        for missing in ("", "na"):  # R writes NA for no value, far more often than anyone means Namibia
            self._states.pop(missing, None)
        self._owners = np.full(1 + max(row[-1] for row in countries), NO_STATE, "U3")
        for code, *_, number in countries:
            self._owners[number] = NO_STATE if code == "AQ" else state.get(code, NO_STATE)

    def state_named(self, text: str) -> str:
        """Return the state that a name or an ISO code means, or NO_STATE if it is not known."""
        return self._states.get(_key(text), NO_STATE)

    def state_at(self, lonlat: Array) -> Array:
        """Return the state at each of (n, 2) longitudes and latitudes, to about 10 km."""
        cells = _GRID.cells(lonlat)
        return self._owners[np.where(cells[:, 0] < 0, 0, self._land[cells[:, 0], cells[:, 1]])]

    def outline(self, state: str) -> Array:
        """Return the (n, 3) places in space, about 10 km apart, along a state's borders and all its coasts."""
        members = ", ".join(f"'{each}'" for each in (state, *(k for k, v in self._joined.items() if v == state)))
        source, vertices = ogr.Open(self._path), []
        units = source.GetLayerByName(PROVINCES)
        units.SetAttributeFilter(f"sov_a3 IN ({members})")
        for unit in units:
            unit.GetGeometryRef().Segmentize(_GRID.dx)
            vertices += [ring for part in parts(unit.GetGeometryRef()) for ring in rings(part)]
        return in_space(*np.vstack(vertices).T)

    @cached_property
    def _land(self) -> Array:
        """The number of the country in each cell of the grid; 0 at sea."""
        raster = gdal.Rasterize(
            "",
            self._path,
            format="MEM",
            outputType=gdal.GDT_UInt16,
            outputBounds=(-180, -90, 180, 90),
            width=_GRID.width,
            height=_GRID.height,
            SQLStatement="SELECT *, rowid + 0 AS number FROM countries",
            attribute="number",
        )
        return raster.ReadAsArray()

    def _rows(self, query: str) -> list[list[Any]]:
        source = ogr.Open(self._path)
        result = source.ExecuteSQL(query)
        rows = [list(row.items().values()) for row in result]
        source.ReleaseResultSet(result)
        return rows


@lru_cache(maxsize=1)
def countries_in(path: str) -> Countries:
    return Countries(path)


def unit_centres(layer: str, box: Box) -> Array:
    """Return the (n, 2) centroids of the large units in a box. Gazetteers give that of the whole, or the mainland."""
    found = []
    for _, _, shape in territories(layer, box):
        mainland = max(shape, key=ogr.Geometry.GetArea) if shape.GetGeometryName() == "MULTIPOLYGON" else shape
        centre = mainland.Centroid().GetPoint_2D()
        if mainland.GetArea() * 111.2**2 * np.cos(np.radians(centre[1])) >= _LARGE_KM2:
            found += [centre, shape.Centroid().GetPoint_2D()]
    return np.array(found).reshape(-1, 2)


def _key(name: str) -> str:
    """Return a name's letters alone, without accents."""
    return re.sub(r"[^a-z]", "", _FORM_OF_STATE.sub("", unicodedata.normalize("NFKD", name).casefold()))
