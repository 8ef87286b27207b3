"""The engine of SDM for QGIS. It knows nothing of QGIS. The names here are its interface for scripts."""

from importlib import import_module
from typing import Any

from .core.errors import SdmError
from .core.version import VERSION as __version__

# A star import must not need scikit-learn, so this leaves out SdmClassifier.
__all__ = ["Model", "Options", "SdmError", "Study", "__version__", "add_surveys", "fit", "fit_many", "load"]
__all__ += ["predict_raster", "predict_table", "run_study", "save"]


def __getattr__(name: str) -> Any:
    """Import the interface on first use, as loading the plugin imports this package and must not wait for pandas."""
    if name not in (*__all__, "SdmClassifier"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(".api" if name in __all__ else ".api.classifier", __name__), name)


def __dir__() -> list[str]:
    return __all__
