"""The island's fields, as smooth functions of position, so that any raster size shows the same place."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array

WIDTH_KM, HEIGHT_KM = 400.0, 300.0
LAND_COVER = {1: "forest", 2: "shrubland", 3: "grassland", 4: "farmland", 5: "bare rock"}

_COVER_SUITABILITY = np.array([0, 1.0, 0.5, 0.25, 0.08, 0.02])  # by code
_TERRAIN, _RAIN, _COVER, _SEASONS, _COAST = range(5)
# The island's ridges: centre, length, breadth (km), bearing (radians) and height (m).
_RIDGES = ((140, 150, 85, 30, 1.05, 1900), (285, 115, 55, 32, -0.35, 1500))
_TOWNS = np.array([(70, 170), (115, 235), (205, 215), (300, 200), (335, 150), (215, 130), (200, 70), (95, 90)], float)
_ROAD_ENDS = ((0, 1), (1, 2), (2, 3), (3, 4), (2, 5), (5, 6), (0, 7), (5, 0))


class Island:
    """A made-up island, in km east and south of its north-west corner. The seed changes only its detail."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 3])
        self._lattices = [
            [rng.normal(size=(3 * 2**octave + 2, 4 * 2**octave + 2)) for octave in range(7)] for _ in range(5)
        ]
        along = np.linspace(0, 1, 9)[:, None]
        self.roads = [
            _TOWNS[a] + along * (_TOWNS[b] - _TOWNS[a]) + np.sin(np.pi * along) * rng.normal(0, 3.5, (9, 2))
            for a, b in _ROAD_ENDS
        ]

    def fields(self, east: Array, south: Array) -> dict[str, Array]:
        """Return every raster's values on the lattice of these coordinates; NaN at sea."""
        x, y = east[None, :], south[:, None]
        ridges, shelter = _ridges(x, y), _ridges(x - 35, y)  # the wind is westerly
        shore = 1 - np.hypot((x - 200) / 180, (y - 150) / 128) ** 3 + 0.16 * self._noise(_COAST, east, south, 0.55)
        rough = self._noise(_TERRAIN, east, south, 0.62)
        elevation = np.clip(shore * 2.5, 0, 1) * (ridges * (1 + 0.22 * rough) + 260 * np.exp(0.55 * rough))
        temperature = 22.5 - 0.0062 * elevation - 0.012 * y + 0.002 * x
        rainfall = np.exp(
            7.15 - 0.0016 * x + 0.00042 * elevation - 0.0004 * shelter + 0.16 * self._noise(_RAIN, east, south, 0.45)
        )
        seasonality = 9 + 5 * np.tanh(shore) + 0.008 * x + 1.1 * self._noise(_SEASONS, east, south, 0.35)
        road = self._road_distance(x, y)
        patches = self._noise(_COVER, east, south, 0.85)
        moisture = np.log(rainfall / 880) + 0.16 * patches
        farmed = (road < 9 - 4 * patches) & (elevation < 600)
        cover = np.select([temperature < 8.5 + patches, farmed, moisture > 0.1, moisture > -0.15], [5, 4, 1, 2], 3)
        later = temperature + 2.2 + 0.002 * x, rainfall * (0.97 - 0.0004 * x)
        fields = {
            "elevation": elevation,
            "temperature": temperature,
            "rainfall": rainfall,
            "seasonality": seasonality,
            "landcover": cover,
            "road_distance": road,
            "effort": 0.03 + np.exp(-road / 9),
            "truth": _suitability(temperature, rainfall, cover),
            "future/temperature": later[0],
            "future/rainfall": later[1],
            "future/truth": _suitability(*later, cover),
        }
        return {name: np.where(shore > 0, values, np.nan).astype(np.float32) for name, values in fields.items()}

    def _noise(self, field: int, east: Array, south: Array, roughness: float) -> Array:
        """Return fractal noise of variance near 1. Each octave is twice as fine and `roughness` times as strong."""
        total = np.zeros((len(south), len(east)))
        for octave, lattice in enumerate(self._lattices[field]):
            down, across = map(_smoothstep, (south / HEIGHT_KM, east / WIDTH_KM), lattice.shape)
            total += roughness**octave * down @ lattice @ across.T
        return total * 1.3 * np.sqrt(1 - roughness**2)

    def _road_distance(self, x: Array, y: Array) -> Array:
        x, y = x.astype(np.float32), y.astype(np.float32)
        nearest = np.full((len(y), x.shape[1]), np.inf, np.float32)
        for road in self.roads:
            for (ax, ay), (dx, dy) in zip(road[:-1].tolist(), np.diff(road, axis=0).tolist(), strict=True):
                along = np.clip(((x - ax) * dx + (y - ay) * dy) / (dx**2 + dy**2), 0, 1)
                np.minimum(nearest, (x - ax - along * dx) ** 2 + (y - ay - along * dy) ** 2, out=nearest)
        return np.sqrt(nearest)


def _suitability(temperature: Array, rainfall: Array, cover: Array) -> Array:
    """Return the true suitability for a bird of cool, wet forest."""
    warmth = np.exp(-0.5 * ((temperature - 14.5) / 2.4) ** 2)
    return warmth / (1 + np.exp(-(rainfall - 1000) / 130)) * _COVER_SUITABILITY[cover]


def _ridges(x: Array, y: Array) -> Array:
    height = np.zeros(np.broadcast_shapes(x.shape, y.shape))
    for east, south, length, breadth, bearing, top in _RIDGES:
        along = (x - east) * np.cos(bearing) - (y - south) * np.sin(bearing)
        across = (x - east) * np.sin(bearing) + (y - south) * np.cos(bearing)
        height += top * np.exp(-((along / length) ** 2) - (across / breadth) ** 2)
    return height


def _smoothstep(position: Array, knots: int) -> Array:
    """Return the (positions, knots) weights that pass smoothly from each knot to the next."""
    near = np.clip(1 - np.abs(position[:, None] * (knots - 2) + 0.37 - np.arange(knots)), 0, 1)
    return near**2 * (3 - 2 * near)
