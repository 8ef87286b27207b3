"""Coordinate systems, grids, and true distances and areas."""
