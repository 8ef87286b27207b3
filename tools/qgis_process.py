"""Run qgis_process with this checkout as its plugin, in a profile of its own. The user's profile is never touched.

python tools/qgis_process.py run sdm:maxent -- OCCURRENCES=records.csv PREDICTORS=bio1.tif OUTPUT=map.tif
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".work"
PLUGIN = "sdm_toolbox"
SHIPPED = (
    "__init__.py",
    "metadata.txt",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "algorithms",
    "docs",
    "qgis_sdm",
    "resources",
)


def linked_plugin(work: Path = WORK) -> Path:
    """A plugins folder in which the checkout goes by the name that QGIS imports."""
    folder = work / "plugins" / PLUGIN
    folder.mkdir(parents=True, exist_ok=True)
    for name in SHIPPED:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(os.path.relpath(ROOT / name, folder))
    return folder.parent


def clean_profile(home: Path, plugins: Path | None = None) -> dict[str, str]:
    """The environment of a headless QGIS whose settings live under `home`, with the plugin enabled."""
    for application in ("QGIS3", "QGIS4"):
        settings = home / "profiles" / "default" / "QGIS" / f"{application}.ini"
        if not settings.exists():
            settings.parent.mkdir(parents=True, exist_ok=True)
            settings.write_text(f"[PythonPlugins]\n{PLUGIN}=true\n")
    runtime = home / "runtime"
    runtime.mkdir(mode=0o700, exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    own = {"HOME": home, "QGIS_CUSTOM_CONFIG_PATH": home, "XDG_RUNTIME_DIR": runtime, "QGIS_PLUGINPATH": plugins or ""}
    return inherited | {name: str(value) for name, value in own.items()} | {"QT_QPA_PLATFORM": "offscreen"}


if __name__ == "__main__":
    sys.exit(subprocess.call(["qgis_process", *sys.argv[1:]], env=clean_profile(WORK / "home", linked_plugin())))
