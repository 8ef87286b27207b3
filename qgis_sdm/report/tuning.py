"""The pages of a search and of a selection, while they run and once they end."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..core.wording import listed, show
from ..evaluate.tuning.grid import described
from ..evaluate.tuning.scoring import Criterion, Score
from ..evaluate.tuning.search import Search, Trial
from ..evaluate.tuning.selection import Selection
from ..evaluate.verdict_text import cautions, summary
from ..model.model import Model
from .charts import BLACK, BLUE, GREY, PALETTE, RED, REFERENCE_LINE, bars, column_names, number_axis, points, row_names
from .figures import Figure
from .page import Block, Bullets, Caution, Facts, Page, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE_ROWS = 30
_MOST_SERIES = 8  # lines in one chart, each with a colour of its own


def search_page(search: Search) -> Page:
    criterion, ranked = search.criterion, search.ranked
    scored = [trial for trial in ranked if not search.problem(trial)]
    facts = [(f"{len(ranked):,}" + ("" if search.result else f" of {search.planned:,}"), "candidates tried")]
    if len(scored) < len(ranked):
        facts.append((f"{len(ranked) - len(scored):,}", "failed"))
    facts.append((_shown(criterion, search.start.score.value), f"{_score_label(criterion)} before"))
    blocks: list[Block] = []
    if scored:
        best, so_far = search.listed[0], "" if search.result else " so far"
        if search.keeps_start:
            blocks.append(f"No candidate{so_far} is clearly better than the start: {described(best.settings)}.")
        else:
            facts.append((_shown(criterion, best.score.value), "of the best" + " (optimistic)" * criterion.validated))
            blocks.append(f"The best settings{so_far}: {described(best.settings)}.")
        blocks += _verdict(search.result)
        blocks += [*_by_setting(search, scored), *_by_generation(search)]
        if not criterion.lower_is_better:
            blocks.append(_overfitting(search, scored))
        table = {name: column[:_TABLE_ROWS] for name, column in search.table().items()}
        caption = "The candidates, best first." if len(ranked) <= _TABLE_ROWS else f"The best {_TABLE_ROWS} candidates."
        blocks.append(_table(table, caption, [0]))
    return _page(
        f"Tuning by {search.options.search} search",
        search.model,
        search.result,
        [*_facts(facts, search.result), *blocks],
    )


def selection_page(selection: Selection) -> Page:
    result = selection.result
    count = len(selection.model.names)
    blocks = _facts([(f"{count - len(selection.removed)} of {count}", "predictors kept")], result)
    blocks.append(f"Looking for predictors {selection.purpose}.")
    if selection.guided:
        blocks.append(selection.guided)
    if result:
        blocks += [f"Kept: {listed(result.names)}.", *_verdict(result)]
    if selection.importances:
        removed = [at for at, attempt in enumerate(selection.attempts) if attempt.removed]
        blocks += [
            _by_step(selection),
            _importance(selection),
            _table(selection.table(), "Every fit that was tried. Removals are in bold.", removed),
        ]
    return _page(selection.title, selection.model, result, blocks)


def _page(title: str, start: Model, result: Model | None, blocks: Sequence[Block]) -> Page:
    sections = [Section("", blocks)]
    if result:
        verdict = result.verdict
        sections.append(Section("Verdict", [summary(verdict), *map(Caution, cautions(verdict))]))
        known = {*start.ledger.warnings, *start.ledger.notes}
        if remarks := [line for line in (*result.ledger.warnings, *result.ledger.notes) if line not in known]:
            sections.append(Section("Notes", [Bullets(remarks)]))
    folds = f", {start.partition.scheme} validation with {start.partition.folds} folds" if start.partition.folds else ""
    return Page(title, sections, f"{start.name}: {start.method.label}{folds}")


def _facts(facts: list[tuple[str, str]], result: Model | None) -> list[Block]:
    if result and result.assessment.test:
        facts.append((show(result.assessment.test.auc, ".4f"), "AUC on the records held apart"))
    return [Facts(facts)]


def _verdict(result: Model | None) -> list[Block]:
    if result is None or not result.optimistic:
        return []
    if result.assessment.test:
        return ["The records held apart played no part in this choice, so theirs is the score to report."]
    scores = "validation scores" if result.partition.folds else "scores"
    return [
        Caution(
            f"The chosen model's {scores} are optimistic, as the same records chose it. For an honest score, "
            "fit with a TEST_FRACTION, or evaluate on independent records."
        )
    ]


def _shown(criterion: Criterion, value: float) -> str:
    return show(value, ",.1f" if criterion.by_aicc else ".4f")


def _score_label(criterion: Criterion) -> str:
    return "AICc" if criterion.by_aicc else f"Validation {criterion.label}"


def _tip(criterion: Criterion, heading: str, score: Score) -> str:
    return "\n".join([*heading.split("; "), *criterion.describe(score).split(", ")])


def _tips(search: Search, trials: Sequence[Trial]) -> list[str]:
    return [_tip(search.criterion, described(trial.settings), trial.score) for trial in trials]


def _by_setting(search: Search, scored: Sequence[Trial]) -> list[Block]:
    """Along the setting with the most values, with a line for each value of the next."""
    grid, method = search.grid.values, search.model.method
    along, *others = sorted(
        grid, key=lambda name: (len(grid[name]) == 1, method.setting(name).kind is str, -len(grid[name]))
    )
    others = [name for name in others if len(grid[name]) > 1]
    split = next((name for name in others if len(grid[name]) <= _MOST_SERIES), None)
    setting, values = method.setting(along), grid[along]
    named = setting.kind is str

    def place(trial: Trial) -> float:
        return values.index(trial.settings[along]) if named else trial.settings[along]

    def draw(ax: Axes) -> None:
        if not math.isnan(search.start.score.value):
            ax.axhline(search.start.score.value, label="Before tuning", **REFERENCE_LINE)
        worst_first = sorted(scored, key=lambda trial: search.criterion.utility(trial.score.value))
        for value, colour in zip(grid[split] if split else [None], PALETTE, strict=False):
            # Worst first, so that at each place the best of the remaining settings is the one that stays.
            own = {place(trial): trial for trial in worst_first if not split or trial.settings[split] == value}
            x, trials = sorted(own), [own[at] for at in sorted(own)]
            y, label = [trial.score.value for trial in trials], described({split: value}) if split else "Candidates"
            if search.options.search == "grid" and not named:
                ax.plot(x, y, color=colour)
            points(ax, x, y, label, colour, _tips(search, trials), 2.5 if len(x) > 60 else 4.5)
        if not search.keeps_start:
            best = scored[0]
            points(ax, [place(best)], [best.score.value], "Best", BLACK, _tips(search, [best]), 10, hollow=True)
        ax.set(xlabel=setting.label, ylabel=_score_label(search.criterion))
        if named:
            column_names(ax, values)
        else:
            wide = values[0] > 0 and len(values) > 2 and values[-1] > 6 * values[len(values) // 2]
            number_axis(ax, setting.label, log=wide, whole=setting.kind is int)

    caption = "Lower is better." if search.criterion.lower_is_better else "Higher is better."
    if search.options.metric == "likelihood":
        caption += " The best is the one that most surely beats the start, which need not be the highest."
    if hidden := [name for name in others if name != split]:
        caption += f" Each point is the best over {listed(hidden)}."
    return [Figure("scores_by_setting", caption + " Point at a candidate to see its settings.", [draw])]


def _by_generation(search: Search) -> list[Block]:
    if search.options.search != "genetic" or not search.populations:
        return []
    members = [(at, search.tried[each]) for at, population in enumerate(search.populations) for each in population]
    generations, trials = zip(*members, strict=True)
    best = [search.tried[population[0]] for population in search.populations]

    def draw(ax: Axes) -> None:
        points(ax, generations, [each.score.value for each in trials], "Population", GREY, _tips(search, trials))
        _steps(ax, [each.score.value for each in best], "Best", BLUE, _tips(search, best))
        number_axis(ax, "Generation", whole=True)
        ax.set_ylabel(_score_label(search.criterion))

    caption = "Each generation of the genetic search. Generation 0 is a random draw."
    return [Figure("generations", caption, [draw], height=1.7)]


def _steps(ax: Axes, scores: Sequence[float], label: str, colour: str, tips: Sequence[str]) -> None:
    ax.plot(scores, color=colour)
    points(ax, range(len(scores)), scores, label, colour, tips)


def _overfitting(search: Search, scored: Sequence[Trial]) -> Figure:
    def draw(ax: Axes) -> None:
        x, y = [trial.score.training for trial in scored], [trial.score.value for trial in scored]
        best = search.listed[0]
        points(ax, x, y, "Candidates", BLUE, _tips(search, scored), 3 if len(x) > 200 else 4.5)
        points(ax, [best.score.training], [best.score.value], "Chosen", BLACK, _tips(search, [best]), 10, hollow=True)
        ax.set(xlabel=f"Training {search.criterion.label}", ylabel=_score_label(search.criterion))

    caption = "Candidates at the lower right fit their own records well but predict poorly: they overfit."
    return Figure("overfitting", caption, [draw], height=1.8)


def _by_step(selection: Selection) -> Figure:
    criterion = selection.criterion
    path = [attempt for attempt in selection.attempts if attempt.removed or not attempt.step]
    tips = [_tip(criterion, f"Without {each.without}" if each.step else "All predictors", each.score) for each in path]

    def draw(ax: Axes) -> None:
        if not criterion.by_aicc:
            _steps(ax, [each.score.training for each in path], "Training", BLUE, tips)
        if criterion.by_aicc or criterion.validated:
            label = "AICc" if criterion.by_aicc else "Validation (optimistic)"
            _steps(ax, [each.score.value for each in path], label, RED, tips)
        number_axis(ax, "Predictors removed", whole=True)
        ax.set_ylabel(criterion.label)

    caption = "The score after each removal. Point at a step to see which predictor went."
    return Figure("scores_by_step", caption, [draw], height=1.7)


def _importance(selection: Selection) -> Figure:
    first, last = selection.importances[0], selection.importances[-1]
    names = [*last, *(name for name in first if name not in last)]
    series = {"At the start": first}
    if len(last) < len(first):
        series["At the end" if selection.result else "Now"] = last

    def draw(ax: Axes) -> None:
        for i, (label, shares) in enumerate(series.items()):
            bars(ax, [shares.get(name, 0) for name in names], (i, len(series)), label=label, color=PALETTE[i])
        row_names(ax, [name if name in last else f"{name} (removed)" for name in names])
        ax.set_xlabel("Importance (%)")

    kind = "Contribution" if selection.options.importance == "contribution" else "Permutation importance"
    return Figure("importance", f"{kind} of each predictor.", [draw], height=0.25 * len(names))


def _table(columns: Mapping[str, Sequence[Any]], caption: str, strong: Sequence[int]) -> Table:
    specs = {name: ".4f" for name in columns if name.startswith(("training_", "validation_", "gain_"))}
    specs |= dict.fromkeys(["aicc", "delta_aicc", "importance"], ",.1f")
    return Table(
        list(columns), list(zip(*columns.values(), strict=True)), caption, specs | {"parameters": ",d"}, strong
    )
