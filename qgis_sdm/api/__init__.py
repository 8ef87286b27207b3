"""The interface for notebooks and scripts. Keywords are the toolbox's parameters in lower case.

A refusal raises `SdmError`, a reason for doubt is a Python warning, and the steps go to the ``qgis_sdm`` logger.
"""

# ruff: noqa: F401
from ..fitting.options import Options
from .fitting import add_surveys, fit, fit_many
from .model import Model, load, predict_raster, predict_table, save
from .study import Study, run_study
