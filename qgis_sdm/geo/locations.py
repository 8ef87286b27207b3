"""Points that keep their CRS with them, for whatever needs them in its own."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..core.arrays import Array
from .crs import transform


@dataclass(frozen=True, eq=False)
class Locations:
    """Points with their CRS, which remember their coordinates in others."""

    xy: Array  # (n, 2); NaN where unknown
    crs: str | None
    _converted: dict[str | None, Array] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, rows: Array | slice) -> Locations:
        return Locations(self.xy[rows], self.crs)

    def to(self, crs: str | None) -> Array:
        """Return the (n, 2) coordinates in this CRS. Cached, as every member and refit of a model asks for them."""
        if crs not in self._converted:
            self._converted[crs] = transform(self.xy, self.crs, crs)
        return self._converted[crs]
