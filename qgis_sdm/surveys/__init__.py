"""Surveyed sites added to a model of records."""
