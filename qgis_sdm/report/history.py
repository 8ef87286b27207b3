"""How a model came to be: its fit, selections and searches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from ..evaluate.performance import flattered
from ..evaluate.tuning.grid import described
from ..model.model import Model
from .charts import BLACK, BLUE, points
from .figures import Axes, Figure
from .page import Block, Heading, Table

BEST_SHOWN = 10
_WORDS = {"auc": "AUC", "tss": "TSS", "boyce": "Boyce", "aicc": "AICc", "sd": "SD", "se": "SE"}
_SPECS = {"aicc": ",.1f", "delta_aicc": ",.1f", "importance": ".1f"}


def history_blocks(model: Model) -> Iterator[Block]:
    """Yield the account of each step that made a model."""
    for number, step in enumerate(model.history, 1):
        yield from (Heading(f"Step {number}: sdm:{step.algorithm}"), step.summary)
        if step.table:
            caveat = " Chosen on the folds, so optimistic." if step.chose_on_folds and flattered(model) else ""
            yield from _tried(pd.DataFrame(step.table, dtype=object), number, caveat)
    if not model.optimistic:
        yield "No settings or predictors were chosen by their validation scores."


def _tried(rows: pd.DataFrame, number: int, caveat: str) -> Iterator[Block]:
    shown, caption = rows, "The members."
    if "rank" in rows:
        shown = rows[:BEST_SHOWN]
        caption = f"The search: the best {len(shown)} of {len(rows):,} candidates."
    elif "removed" in rows:
        shown = rows[(rows["removed"] != 0) | (rows["step"] == 0)]
        shown = shown.assign(without=[name or "(all kept)" for name in shown["without"]])
        caption = f"The starting model, and the scores after each removal; {len(rows):,} fits were tried."
    yield step_table(shown.drop(columns=["note", "removed"], errors="ignore"), caption + caveat)
    if "rank" in rows and len(rows) > BEST_SHOWN:
        yield from candidates_figure(rows, f"step{number}_candidates", "Every candidate of the search.")


def step_table(rows: pd.DataFrame, caption: str, strong: Sequence[int] = ()) -> Table:
    """Lay out some rows of the table of a search, a selection or an ensemble."""
    specs = (".4f" if name.startswith(("train", "valid", "gain_")) else _SPECS.get(name, "") for name in rows)
    return Table(dict(zip(map(_heading, rows), specs, strict=True)), rows.to_numpy().tolist(), caption, strong)


def _heading(column: str) -> str:
    """Word a column's name. A setting keeps the name that GRID has for it."""
    words = " ".join(_WORDS.get(word, word) for word in column.split("_"))
    return column if column.isupper() else words[0].upper() + words[1:]


def candidates_figure(rows: pd.DataFrame, name: str, caption: str) -> list[Figure]:
    """Plot the first two scores of a search's table against each other, if it has two. The first row was chosen."""
    axes = [column for column in rows if column.startswith(("training_", "validation_"))][:2] or ["parameters", "aicc"]
    if len(axes) < 2:
        return []
    x, y = rows[axes].to_numpy(float).T
    settings = rows[[column for column in rows if column.isupper()]].to_dict("records")
    tips = [described(each).replace("; ", "\n") for each in settings]

    def draw(ax: Axes) -> None:
        points(ax, x, y, "Candidates", BLUE, tips, 3 if len(x) > 200 else 4.5)
        points(ax, x[:1], y[:1], "Chosen", BLACK, tips[:1], 10, hollow=True)
        ax.set(xlabel=_heading(axes[0]), ylabel=_heading(axes[1]))

    return [Figure(name, caption, [draw], height=1.8)]
