"""Rasters and polygons on one grid, read and written window by window."""
