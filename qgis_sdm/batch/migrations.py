"""All that is known of the folders that version 0.2.0 wrote."""

from __future__ import annotations

import json
import sqlite3
from pathlib import Path
from typing import Any

from ..core.feedback import Feedback
from .keys import content_digest

EARLIER = "0.2.0"  # the key of its steps, which no run of today asks for

_BEFORE, _AFTER = 3600, 10  # seconds round a folder's mark. A file of another time may be the user's, so it is kept
_STUDY = (
    *("records.gpkg*", "left_out.gpkg*", "study_area.gpkg*", "background.gpkg*"),
    *("suitability.tif*", "range.tif*", "uncertainty.tif*"),
    *(
        "model.sdm",
        "report.html",
        "assessment.html",
        "summary.csv",
        "figures/*",
        "scenarios/[!.]*",
        "scenarios/[!.]*/*",
        "downloads/**/*",
    ),
)
# These tools kept no journal. For each: a late file and a text in it, which mark its folder, and its files.
_MARKS = {
    "study": ("left_out.qml", b"sdm_toolbox", _STUDY),
    "exampledata": ("README.txt", b"A made-up island", ("*", "future/*")),
    "getclimate": ("credits.txt", b", where the present is ", ("credits.txt", "present/*", "future/*")),
}


def earlier_steps(path: Path, tool: str | None, journal: sqlite3.Connection, feedback: Feedback) -> list[Any]:
    """Return an entry of today's journal for each file that 0.2.0 wrote here: its step, key, files and details."""
    if journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'files'").fetchone():
        rows = journal.execute("SELECT * FROM files ORDER BY rowid").fetchall()
        return [(name, EARLIER, {name: version}, json.loads(details)) for name, _, *version, details in rows]
    if tool not in _MARKS:
        return []
    mark, text, patterns = _MARKS[tool]
    if not (path / mark).is_file() or text not in (path / mark).read_bytes():
        return []
    steps: list[Any] = []
    marked = (path / mark).stat().st_mtime
    for file in {file for pattern in patterns for file in path.glob(pattern) if file.is_file()}:
        name, status = file.relative_to(path).as_posix(), file.stat()
        ours = -_AFTER <= marked - status.st_mtime <= _BEFORE
        version = [status.st_size, status.st_mtime_ns, content_digest(file, feedback)] if ours else [0, 0, ""]
        steps.append((name, EARLIER, {name: version}, {}))
    return steps
