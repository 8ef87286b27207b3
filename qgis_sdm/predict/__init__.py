"""Predictions on rasters and at points, and what is derived from maps: ranges, change, novelty and overlap."""
