"""The Python packages that a run imports, and what to say when one cannot be had."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from traceback import walk_tb

from .errors import SdmError

_PIP_NAMES = {
    **{name: name for name in ("numpy", "scipy", "pandas", "matplotlib", "jinja2", "openpyxl")},
    "charset_normalizer": "charset-normalizer",
    "sklearn": "scikit-learn",
    "PIL": "pillow",
}


def require(needed_by: str, *modules: str) -> None:
    """Raise SdmError if any of these packages is not installed. It imports none, so it is quick."""
    if absent := [_PIP_NAMES[module] for module in modules if find_spec(module) is None]:
        raise SdmError(_not_installed(needed_by, absent))


@contextmanager
def explained_imports(needed_by: str = "This run") -> Iterator[None]:
    """Turn the failed import of a package into an SdmError. A fault in our own imports stays what it is."""
    try:
        yield
    except ImportError as error:
        importers = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
        packages = [name.partition(".")[0] for name in (*importers, error.name or "")]
        package = next((name for name in packages if name in _PIP_NAMES), None)
        if package is None:
            raise
        if find_spec(package) is None:
            raise SdmError(_not_installed(needed_by, [_PIP_NAMES[package]])) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise SdmError(
            f"{needed_by} needs {_PIP_NAMES[package]}, which is installed but does not load ({cause}); remove any copy "
            "of it or of NumPy that pip or another plugin added, or install QGIS again."
        ) from error


def _not_installed(needed_by: str, packages: list[str]) -> str:
    """Return the message for missing packages.

    Its command pins the NumPy in use, for which GDAL and SciPy were built.
    """
    numpy = sys.modules.get("numpy")
    command = " ".join(["python -m pip install", *packages, *([f"numpy=={numpy.__version__}"] if numpy else [])])
    if "qgis.core" not in sys.modules:
        remedy = f"run '{command}'"
    elif sys.platform == "win32":
        remedy = f"open the OSGeo4W Shell from the Start menu, run '{command}', and restart QGIS"
    elif sys.platform == "darwin":
        remedy = f"update QGIS, or run '{command}' with the Python inside QGIS.app, and restart QGIS"
    else:
        remedy = f"use the package manager that installed QGIS, or run '{command}', and restart QGIS"
    return f"{needed_by} needs {' and '.join(packages)}, which Python cannot find; {remedy}."
