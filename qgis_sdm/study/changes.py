"""What differs between two runs of a study, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from ..core.history import values_of
from ..core.wording import first_few
from ..evaluate.interval_text import percent
from ..model.intervals import Interval
from .plan import CORRECTIONS, is_file
from .stored import StudyResult

_MOST_NAMED = 5  # files of one input


def changed_inputs(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each parameter that differs, from two runs' parameters as study.json holds them."""
    sentences = []
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if not is_file(name):
            if old != new:
                sentences.append(f"{name} was {_setting(old)}, and is now {_setting(new)}.")
        elif (earlier := _files(old)) != (later := _files(new)):
            sentences += (
                ["EXCLUDE or RESTORE differs."] if name == CORRECTIONS else _changed_files(name, earlier, later)
            )
    return sentences


def _files(entries: Any) -> list[tuple[str, Any]]:
    return [(PurePosixPath(each["path"]).name, (each.get("digest"), each.get("restores"))) for each in entries or ()]


def _changed_files(name: str, old: list[tuple[str, Any]], new: list[tuple[str, Any]]) -> list[str]:
    earlier, later = (Counter(file for file, _ in run) for run in (old, new))
    changed = [file for file, content in new if earlier[file] == later[file] and (file, content) not in old]
    parts = {"has changed": changed, "was added": later - earlier, "was removed": earlier - later}
    quoted = {what: [f"'{file}'" for file in dict.fromkeys(files)] for what, files in parts.items() if files}
    return [
        f"{name}: {'each of ' if files[1:] else ''}{first_few(files, _MOST_NAMED)} {what}."
        for what, files in quoted.items()
    ] or [f"{name} has the same files in another order."]


def changed_answer(before: StudyResult, after: StudyResult) -> list[str]:
    """Return sentences that compare the records, the range, the futures and the verdict of two runs."""

    def records(run: StudyResult) -> str:
        used, excluded, restored = (run.results.get(name, 0) for name in ("RECORDS", "EXCLUDED", "RESTORED"))
        return (
            f"{used:,.0f} ({excluded:,.0f} excluded by you, {restored:,.0f} restored)"
            if excluded or restored
            else f"{used:,.0f}"
        )

    old, new = before.area, after.area
    ratio = f" That is {new.value / old.value - 1:+.1%}." if old.value and _area(old) != _area(new) else ""
    sentences = [
        _compared("Records used", records(before), records(after)),
        _compared("Range", _area(old), _area(new)) + ratio,
    ]
    for label in dict.fromkeys([*after.futures, *before.futures]):
        sentences.append(_compared(f"Change in {label}", *(_future(run.futures.get(label)) for run in (before, after))))
    return [*sentences, _compared("Verdict", before.verdict, after.verdict)]


def _compared(title: str, old: str, new: str) -> str:
    return f"{title}: {new}, as before." if old == new else f"{title}: was {old}, and is now {new}."


def _area(area: Interval) -> str:
    value, low, high = (f"{km2:,.0f}" if km2 >= 100 else f"{km2:.3g}" for km2 in area)
    return f"{value} km² (90% interval {low} to {high})" if area.known else f"{value} km²"


def _future(change: Interval | None) -> str:
    if change is None:
        return "not projected"
    return percent(change.value) + (f" ({percent(change.low)} to {percent(change.high)})" if change.known else "")


def _setting(value: Any) -> str:
    return "not set" if value is None else "'" + ", ".join(map(str, values_of(value)))[:60] + "'"
