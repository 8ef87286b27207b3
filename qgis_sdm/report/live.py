"""A page that can be watched in a browser while a search runs."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..core.feedback import Feedback
from .figures import load_style
from .page import Caution, Page, write_page

INTERVAL = 2.0  # seconds
TIME_SHARE = 0.05  # of the run, at most, goes into rewriting


class LivePage:
    """A page that is rewritten during a run: in a `with` block, `update` after every step and `finish` at the end.

    Without a path it does nothing. A run that stops early leaves no page at the destination. An earlier file there
    must survive such a run, so then the page to watch is a temporary file. The log gives its address.
    """

    def __init__(self, path: str | Path | None, feedback: Feedback) -> None:
        self._destination = Path(path).absolute() if path else None
        self._feedback = feedback
        self._watched: Path | None = None
        self._due = 0.0
        self._finished = False

    def __enter__(self) -> LivePage:
        return self

    def update(self, build: Callable[[], Page]) -> None:
        """Rewrite the page if that is due. `build` is called only then, so calling this often costs nothing."""
        if self._destination is None or time.monotonic() < self._due:
            return
        first = self._watched is None  # this one has no figures, so that a short run draws them only once
        if not first:
            load_style()  # not timed below, as the final page needs it anyway
        start = time.monotonic()
        if self._watched is None:
            in_place = self._destination.parent.is_dir() and not self._destination.exists()
            folder = self._destination.parent if in_place else Path(tempfile.mkdtemp(prefix="sdm-"))
            self._watched = folder / self._destination.name
        with suppress(PermissionError):  # Windows, while a browser reads the file: the next update will do
            page = replace(build(), live=True)
            write_page(page.without_figures() if first else page, self._watched)
        if first:
            self._feedback.info(f"To watch the progress, open {self._watched.as_uri()}")
        now = time.monotonic()
        self._due = now + (INTERVAL if first else max(INTERVAL, (now - start) / TIME_SHARE))

    def finish(self, write: Callable[[Path | None], None]) -> None:
        """End with the final page, which `write` writes to the path that it is given."""
        if self._destination:
            self._destination.parent.mkdir(parents=True, exist_ok=True)
        write(self._destination)
        if self._destination and self._watched and self._watched != self._destination:
            self._watched.write_bytes(self._destination.read_bytes())
        self._finished = True

    def __exit__(self, *_: object) -> None:
        if self._finished or self._watched is None:
            return
        if self._watched == self._destination:
            self._watched.unlink(missing_ok=True)
        else:
            write_page(Page("Stopped", {"": [Caution("The run stopped before its end.")]}), self._watched)
