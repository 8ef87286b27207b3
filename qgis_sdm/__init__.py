"""The engine of SDM for QGIS. It knows nothing of QGIS. The names in `__all__` are its interface for scripts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import SdmError
from .core.version import VERSION as __version__

if TYPE_CHECKING:
    from .api import Model, Options, add_surveys, fit, fit_many, load, predict_raster, predict_table, save

__all__ = [
    "Model",
    "Options",
    "SdmError",
    "__version__",
    "add_surveys",
    "fit",
    "fit_many",
    "load",
    "predict_raster",
    "predict_table",
    "save",
]


def __getattr__(name: str) -> Any:
    """On first use, as loading the plugin imports this package and must not wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(".api", __name__), name)


def __dir__() -> list[str]:
    return __all__
