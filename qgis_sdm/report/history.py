"""How a model came to be: its fit, selections and searches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..evaluate.performance import flattered
from ..model.model import Model, Step
from .charts import BLACK, BLUE, points
from .figures import Figure
from .page import Block, Heading, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BEST_SHOWN = 10
_WORDS = {"auc": "AUC", "tss": "TSS", "boyce": "Boyce", "aicc": "AICc"}


def history_blocks(model: Model) -> list[Block]:
    blocks: list[Block] = []
    for number, step in enumerate(model.history, 1):
        blocks += [Heading(f"Step {number}: sdm:{step.algorithm}"), step.summary]
        if step.table:
            blocks += _tried(
                step, number, " Chosen on the folds, so optimistic." * (step.chose_on_folds and flattered(model))
            )
    if not model.optimistic:
        blocks.append("No settings or predictors were chosen by their validation scores.")
    return blocks


def _tried(step: Step, number: int, caveat: str) -> list[Block]:
    rows = [dict(zip(step.table, row, strict=True)) for row in zip(*step.table.values(), strict=True)]
    columns = [name for name in step.table if name not in ("note", "removed")]
    figures: list[Block] = []
    caption = "The members."
    if "rank" in step.table:
        caption = f"The search: the best {min(BEST_SHOWN, len(rows))} of {len(rows):,} candidates."
        figures, rows = _candidates(rows, columns, f"step{number}_candidates"), rows[:BEST_SHOWN]
    elif "removed" in step.table:
        caption = f"The starting model, and the scores after each removal; {len(rows):,} fits were tried."
        rows = [row | {"without": row["without"] or "(all kept)"} for row in rows if row["removed"] or not row["step"]]
    header = [_heading(name) for name in columns]
    specs = {title: ".4f" for name, title in zip(columns, header, strict=True) if name.startswith(("train", "valid"))}
    specs["Importance"] = ".1f"
    return [Table(header, [[row[name] for name in columns] for row in rows], caption + caveat, specs), *figures]


def _heading(column: str) -> str:
    """A setting keeps the name that GRID has for it."""
    words = " ".join(_WORDS.get(word, word) for word in column.split("_"))
    return column if column.isupper() else words[0].upper() + words[1:]


def _candidates(rows: list[dict[str, Any]], columns: list[str], file_name: str) -> list[Block]:
    axes = [name for name in columns if name.startswith(("training_", "validation_"))][:2] or ["parameters", "aicc"]
    if len(axes) < 2 or len(rows) <= BEST_SHOWN:
        return []
    x, y = ([row[name] for row in rows] for name in axes)
    tips = ["\n".join(f"{name}={row[name]}" for name in columns if name.isupper()) for row in rows]

    def draw(ax: Axes) -> None:
        points(ax, x, y, "Candidates", BLUE, tips)
        points(ax, x[:1], y[:1], "Chosen", BLACK, tips[:1], 10, hollow=True)
        ax.set(xlabel=_heading(axes[0]), ylabel=_heading(axes[1]))

    return [Figure(file_name, "Every candidate of the search.", [draw], height=1.6)]
