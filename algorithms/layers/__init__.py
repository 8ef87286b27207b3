"""QGIS layers in and out, and their styles."""
