"""Whether a cluster's worker can use a run's paths. Workers import this while they serve others, so it stays light."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import PureWindowsPath


def why_unusable(inputs: Sequence[str], scratch: str) -> str:
    """Return why a worker cannot use these paths and the remedy, or nothing if it can.

    `scratch` is the run's own folder, two levels inside OUTPUT_FOLDER.
    """
    for path in (*inputs, scratch):
        if os.name != "nt" and PureWindowsPath(path).drive and not os.path.exists(path):
            return (
                f"'{path}' is a Windows path, and the worker does not run Windows; start the run on a machine that "
                "has the workers' paths, or leave SCHEDULER empty."
            )
    for path in inputs:
        if not os.access(path, os.R_OK):
            cause = "may not be read" if os.path.exists(path) else "is not there"
            return f"'{path}' {cause}; share the input files with the workers, under the same paths."
    if not os.access(scratch, os.R_OK | os.W_OK):
        cause = "may not be written to" if os.path.exists(scratch) else "is not there, or is another folder"
        folder = os.path.dirname(os.path.dirname(scratch))
        return f"'{folder}' {cause}; share OUTPUT_FOLDER with the workers, under the same path."
    return ""
