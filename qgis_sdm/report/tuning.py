"""The pages of a search and of a selection, while they run and once they end."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.wording import listed, show
from ..evaluation.findings import cautions, summary
from ..model.model import Model
from ..tuning.grid import described
from ..tuning.scoring import Criterion, Score
from ..tuning.search import Search, Trial
from ..tuning.selection import Selection
from .axes import Axis
from .charts import Chart, Figure, bar_chart
from .colours import BLACK, BLUE, GREY, RED
from .marks import Line, Mark, Points, Rule
from .page import Block, Bullets, Caution, Facts, Page, Section, Table

_TABLE_ROWS = 30
_MOST_SERIES = 8  # lines in one chart, each with a colour of its own


def search_page(search: Search) -> Page:
    criterion, ranked = search.criterion, search.ranked
    scored = [trial for trial in ranked if not search.problem(trial)]
    facts = [(f"{len(ranked):,}" + ("" if search.result else f" of {search.planned:,}"), "candidates tried")]
    if len(scored) < len(ranked):
        facts.append((f"{len(ranked) - len(scored):,}", "failed"))
    facts.append((_shown(criterion, search.start.score.value), f"{_axis(criterion).label} before"))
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
    if result:
        blocks += [f"Kept: {listed(result.names)}.", *_verdict(result)]
    if selection.importances:
        first, last = selection.importances[0], selection.importances[-1]
        names = [*last, *(name for name in first if name not in last)]
        series = {"At the start": [first[name] for name in names]}
        if len(last) < len(first):
            series["At the end" if result else "Now"] = [last.get(name, math.nan) for name in names]
        labels = [name if name in last else f"{name} (removed)" for name in names]
        kind = "Contribution" if selection.options.importance == "contribution" else "Permutation importance"
        removed = [at for at, attempt in enumerate(selection.attempts) if attempt.removed]
        blocks += [
            _by_step(selection),
            Figure([bar_chart(labels, series, Axis("Importance (%)", 0))], f"{kind} of each predictor."),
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


def _axis(criterion: Criterion) -> Axis:
    return Axis("AICc" if criterion.by_aicc else f"Validation {criterion.label}")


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

    start = search.start.score.value
    marks: list[Mark] = [] if math.isnan(start) else [Rule(y=start, label="Before tuning", colour=GREY)]
    worst_first = sorted(scored, key=lambda trial: search.criterion.utility(trial.score.value))
    for value in grid[split] if split else [None]:
        # Worst first, so that at each place the best of the remaining settings is the one that stays.
        own = {place(trial): trial for trial in worst_first if not split or trial.settings[split] == value}
        trials = [own[at] for at in sorted(own)]
        x, y, tips = sorted(own), [trial.score.value for trial in trials], _tips(search, trials)
        label = described({split: value}) if split else "Candidates"
        if search.options.search == "grid" and not named:
            marks.append(Line(x, y, label=label))
        marks.append(Points(x, y, tips, 1.6 if len(x) > 60 else 3, label=label))
    if not search.keeps_start:
        best = scored[0]
        marks.append(
            Points([place(best)], [best.score.value], _tips(search, [best]), 7, True, label="Best", colour=BLACK)
        )
    wide = not named and values[0] > 0 and len(values) > 2 and values[-1] > 6 * values[len(values) // 2]
    x_axis = (
        Axis(setting.label, categories=values) if named else Axis(setting.label, log=wide, whole=setting.kind is int)
    )
    caption = "Lower is better." if search.criterion.lower_is_better else "Higher is better."
    if search.options.metric == "likelihood":
        caption += " The best is the one that most surely beats the start, which need not be the highest."
    if hidden := [name for name in others if name != split]:
        caption += f" Each point is the best over {listed(hidden)}."
    return [
        Figure([Chart(marks, x_axis, _axis(search.criterion))], caption + " Point at a candidate to see its settings.")
    ]


def _by_generation(search: Search) -> list[Block]:
    if search.options.search != "genetic" or not search.populations:
        return []
    members = [(at, search.tried[each]) for at, population in enumerate(search.populations) for each in population]
    generations, trials = zip(*members, strict=True)
    best = [search.tried[population[0]] for population in search.populations]
    marks = [
        Points(
            generations, [each.score.value for each in trials], _tips(search, trials), label="Population", colour=GREY
        ),
        Line(range(len(best)), [each.score.value for each in best], dots=True, tips=_tips(search, best), label="Best"),
    ]
    chart = Chart(marks, Axis("Generation", whole=True), _axis(search.criterion), height=180)
    return [Figure([chart], "Each generation of the genetic search. Generation 0 is a random draw.")]


def _overfitting(search: Search, scored: Sequence[Trial]) -> Figure:
    x, y = [trial.score.training for trial in scored], [trial.score.value for trial in scored]
    tips, best = _tips(search, scored), search.listed[0]
    marks = [
        Points(x, y, tips, 2 if len(x) > 200 else 3, label="Candidates", colour=BLUE),
        Points([best.score.training], [best.score.value], _tips(search, [best]), 7, True, label="Chosen", colour=BLACK),
    ]
    chart = Chart(marks, Axis(f"Training {search.criterion.label}"), _axis(search.criterion), height=200)
    return Figure([chart], "Candidates at the lower right fit their own records well but predict poorly: they overfit.")


def _by_step(selection: Selection) -> Figure:
    criterion = selection.criterion
    path = [attempt for attempt in selection.attempts if attempt.removed or not attempt.step]
    tips = [_tip(criterion, f"Without {each.without}" if each.step else "All predictors", each.score) for each in path]
    series = {"Training": ("training", BLUE), "Validation (optimistic)": ("value", RED)}
    if not criterion.validated:
        series = {"AICc": ("value", RED)} if criterion.by_aicc else {"Training": series["Training"]}
    marks = [
        Line(
            range(len(path)),
            [getattr(each.score, name) for each in path],
            dots=True,
            tips=tips,
            label=label,
            colour=colour,
        )
        for label, (name, colour) in series.items()
    ]
    chart = Chart(
        marks, Axis("Predictors removed", 0, max(1, len(path) - 1), whole=True), Axis(criterion.label), height=180
    )
    return Figure([chart], "The score after each removal. Point at a step to see which predictor went.")


def _table(columns: Mapping[str, Sequence[Any]], caption: str, strong: Sequence[int]) -> Table:
    specs = {name: ".4f" for name in columns if name.startswith(("training_", "validation_", "gain_"))}
    specs |= dict.fromkeys(["aicc", "delta_aicc", "importance"], ",.1f")
    return Table(
        list(columns), list(zip(*columns.values(), strict=True)), caption, specs | {"parameters": ",d"}, strong
    )
